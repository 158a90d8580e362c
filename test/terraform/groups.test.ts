import { UNTIL_TOLD, untilStopping } from "../e2e/support/fixture.ts";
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
import { DESTROYS_FIRST, type Edit, fixedName, group, template } from "./support/recipes.ts";

test("blue/green in one apply drains every blue node, though green joins late", async ({ lab, terraform }) => {
  await Promise.all([startController(lab), terraform.apply(template(), group("blue", DESTROYS_FIRST))]);
  const blue = await populate(lab, "blue");
  await terraform.expectNoDrift();
  lab.machines.configure("green", { joinMs: 8000 });

  await terraform.apply(template(), group("green", fixedName("green")));

  await expectUnharmed(lab, blue.machines);
  expect([groupsLike(lab, ""), hooksOf(lab, "green")]).toEqual([["green"], ["lastcall-drain"]]);
});

test("replacing the only ASG with create_before_destroy drains every node", async ({ lab, terraform }) => {
  await Promise.all([startController(lab), terraform.apply(template(), group("web"))]);
  const old = await populate(lab, "web");

  await terraform.apply(template(), group("web", ['"web-"', '"web-next-"']));

  await expectUnharmed(lab, old.machines);
  expect(groupsLike(lab, "").map((name) => hooksOf(lab, name))).toEqual([["lastcall-drain"]]);
});

test("an ASG that is replaced under its own name is drained, and so is its successor when it is removed", async ({
  lab,
  terraform,
}) => {
  const others = [template(), group("other")];
  const blocks = [...others, group("web", fixedName("web"), DESTROYS_FIRST)];
  await Promise.all([startController(lab), terraform.apply(...blocks)]);
  const first = await populate(lab, "web");

  await terraform.replace("aws_autoscaling_group.web");
  await expectUnharmed(lab, first.machines);

  const second = await untilProtected(lab, "web");
  await lab.apps.deployment("late", { on: second.map(({ node }) => node) });
  await terraform.apply(...others);

  await expectUnharmed(lab, second);
  expect([groupsLike(lab, "web"), lab.observer.app("late").lowestReady]).toEqual([[], 3]);
});

test("a drain that outlasts the delete timeout fails the apply and goes on, and the next apply ends it", async ({
  lab,
  terraform,
}) => {
  const others = [template(), group("other")];
  const impatient: Edit = ['"2h"', '"10s"'];
  await Promise.all([startController(lab), terraform.apply(...others, group("web", impatient))]);
  const { name, machines } = await populate(lab, "web");
  await lab.apps.deployment("slow", { on: [machines[0].node], ...UNTIL_TOLD });

  const { code, stderr } = await (await terraform.startApply(...others)).exited;
  expect([code, stderr]).toEqual([1, expect.stringMatching(/waiting for Auto Scaling Group .* drain/)]);
  const slow = await untilStopping(lab, "slow-0");
  expect([lab.isWaiting(machines[0]), hooksOf(lab, name)]).toEqual([true, ["lastcall-drain"]]);

  const early = await (await terraform.startApply(...others)).exited;
  expect([early.code, lab.isWaiting(machines[0])]).toEqual([1, true]);

  lab.cluster.kubelet.finish(slow);
  await expectUnharmed(lab, machines);
  await terraform.apply(...others);
  expect(groupsLike(lab, "web")).toEqual([]);
});
