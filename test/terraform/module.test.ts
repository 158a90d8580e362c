import {
  expect,
  expectUnharmed,
  groupsLike,
  hooksOf,
  populate,
  startController,
  succeeds,
  test,
  until,
  untilProtected,
} from "./support/fixture.ts";
import { copyModule, useModule } from "./support/module.ts";
import { DESTROYS_FIRST, fixedName, group, template, UNTAGGED } from "./support/recipes.ts";

const listed = (name: string) => group(name, fixedName(name), UNTAGGED, DESTROYS_FIRST);
const listing = (...names: string[]) =>
  `{ ${names.map((name) => `${name} = { name = aws_autoscaling_group.${name}.name }`).join(", ")} }`;

test("the module's groups are drained through its upgrade, a replacement and a removal, and it can be destroyed", async ({
  lab,
  terraform,
}) => {
  const module = useModule(lab);
  const applyWith = (...names: string[]) =>
    terraform.apply(template(), ...names.map(listed), module(listing(...names)));
  copyModule(terraform, "released");
  await applyWith("blue", "other");
  const controller = await startController(lab);
  const blue = await populate(lab, "blue");

  copyModule(terraform);
  await applyWith("green", "other");
  await expectUnharmed(lab, blue.machines);
  const first = await untilProtected(lab, "green");
  expect(groupsLike(lab, "").map((name) => hooksOf(lab, name))).toEqual(
    Array(2).fill(["lastcall-drain", "lastcall-enroll"]),
  );

  await terraform.replace("aws_autoscaling_group.green");
  await expectUnharmed(lab, first);
  const second = await untilProtected(lab, "green");

  await applyWith("other");
  await expectUnharmed(lab, second);
  await terraform.expectNoDrift();

  // Whatever depends on an ASG is destroyed before it, and here that includes the controller's role.
  const destroy = terraform.start("destroy", "-auto-approve");
  await destroy.until(() => destroy.stdout.includes("attachment.controller: Destroying"), "the role's end", 180_000);
  await controller.kill();
  const { timeoutSeconds } = lab.cloud.group("other").hooks.get("lastcall-drain");
  expect(timeoutSeconds).toBeLessThan(300);

  const last = lab.machinesOf("other");
  await until(() => last.every(lab.isWaiting));
  for (const { id } of last) lab.cloud.instance(id).actions.get("lastcall-drain").close("timeout", "CONTINUE");
  await succeeds(destroy);
  expect(lab.cloud.groups()).toEqual([]);
});
