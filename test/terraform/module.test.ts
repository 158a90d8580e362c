import {
  expect,
  expectUnharmed,
  groupsLike,
  hooksOf,
  populate,
  startController,
  test,
  untilProtected,
} from "./support/fixture.ts";
import { copyModule, ROLE_IS_DELETED, useModule } from "./support/module.ts";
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
  await startController(lab);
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

  const last = lab.machinesOf("other");
  lab.observer.allow("forced-deletion", "broken-budget");
  const destroy = terraform.start("destroy", "-auto-approve");
  await lab.observer.watchForDeletion(lab.queue);
  await destroy.until(() => lab.cloud.groups().length === 0, "the last ASG's deletion", 120_000);

  // The rest is the provider making sure for minutes that each queue has gone, which destroy.test.ts sits through.
  expect(destroy.stdout).not.toContain(ROLE_IS_DELETED);
  expect([last.map(({ id }) => lab.cloud.instance(id).ec2State), lab.observer.cutOff]).toEqual([
    Array(3).fill("terminated"),
    [],
  ]);
});
