import type { Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { expect, test, until } from "./support/fixture.ts";
import { CONTINUED, endingsOf, readyHook, recordOn, untilLaunched } from "./support/hooks.ts";

const BALANCER_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";
const THEIR_TAINT = { key: "team/reserved", effect: "PreferNoSchedule" };

const untilState = (lab: Lab, { id }: Machine, state: string) => until(() => lab.cloud.instance(id).state === state);

const setMax = (lab: Lab, MaxSize: number) =>
  lab.cloud.apply("autoscaling", "UpdateAutoScalingGroup", { AutoScalingGroupName: "blue", MaxSize });

async function expectBackInService(lab: Lab, machine: Machine, taints: object[] = []) {
  await untilState(lab, machine, "InService");
  await until(() => recordOn(lab, machine) === null, { what: `our marks to come off ${machine.node}` });
  await expect.poll(() => lab.node(machine).spec.taints ?? []).toEqual(taints);
  expect(lab.node(machine).spec.unschedulable).toBeUndefined();
  expect(lab.node(machine).metadata.labels).not.toHaveProperty([BALANCER_LABEL]);
}

test("a stopped member of a warm pool is released at once", async ({ lab }) => {
  await lab.group("blue", { desired: 1, max: 1, warmPool: {} });
  setMax(lab, 2);
  const w = await untilLaunched(lab, "blue", 1);
  await untilState(lab, w, "Warmed:Stopped");
  await lab.startController();

  setMax(lab, 1);
  await lab.untilGone(w);

  expect(endingsOf(lab, w)).toMatchObject([CONTINUED]);
});

test("with no launch hook, an instance is drained into the warm pool, loses our marks on reuse, and is drained again", async ({
  lab,
}) => {
  const [a] = await lab.group("blue", { desired: 1, max: 1, warmPool: { reuse: true } });
  await lab.group("green", { desired: 1 });
  await lab.cluster.taint(a.node, THEIR_TAINT);
  await lab.startController();

  for (const app of ["web", "api"]) {
    await lab.apps.deployment(app, { on: [a.node] });
    lab.cloud.setDesired("blue", 0);
    await untilState(lab, a, "Warmed:Stopped");
    await lab.machines.settled();
    expect(recordOn(lab, a)).toMatchObject({ cause: "hook" });

    lab.cloud.setDesired("blue", 1);
    await expectBackInService(lab, a, [THEIR_TAINT]);
  }
  expect(lab.observer.cutOff).toEqual([]);
});

test("with a launch hook, a root volume replacement drains each node and gives it back unmarked", async ({ lab }) => {
  const overrides = [{ InstanceType: "m5.large", ImageId: "ami-1" }];
  const blue = await lab.group("blue", { desired: 2, overrides, hooks: [lab.drainHook(), readyHook(lab)] });
  await lab.apps.deployment("web", { on: blue.map(({ node }) => node), budget: { maxUnavailable: 1 } });
  await lab.startController();

  lab.cloud.apply("autoscaling", "StartInstanceRefresh", {
    AutoScalingGroupName: "blue",
    Strategy: "ReplaceRootVolume",
    Preferences: { InstanceWarmup: 0 },
  });
  await until(() => lab.cloud.group("blue").refreshes[0].Status === "Successful");

  for (const machine of blue) await expectBackInService(lab, machine);
  expect(lab.observer.closedHooks.filter(({ hookName }) => hookName === "lastcall-drain")).toMatchObject([
    CONTINUED,
    CONTINUED,
  ]);
  expect(lab.observer.cutOff).toEqual([]);
});
