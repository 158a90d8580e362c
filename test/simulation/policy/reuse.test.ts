import { expect, test } from "vitest";
import { DRAIN, READY } from "../fixture.ts";
import { HOUR, MINUTE } from "../world/clock.ts";
import { app, CONTINUED, group, policyFixture } from "./fixture.ts";

const BALANCER_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";
const THEIR_TAINT = { key: "team/reserved", effect: "PreferNoSchedule" };

const untilState = (s, id: string, state: string) => s.until(() => s.cloud.instance(id).state === state);
const recordOn = ({ world }, id: string) =>
  JSON.parse(world.api.nodeOf(id).annotations["lastcall/departure"] ?? "null");

async function expectBackInService(s, id: string, taints: object[] = []) {
  await untilState(s, id, "InService");
  await s.until(() => recordOn(s, id) === null);
  expect(s.world.api.nodeOf(id)).toMatchObject({ taints, cordoned: false });
  expect(s.world.api.nodeOf(id).labels).not.toHaveProperty([BALANCER_LABEL]);
}

test("with a launch hook, an instance is drained into the warm pool, loses our marks on reuse, and is drained again", async () => {
  const blue = group("blue", { desired: 1, max: 1, warmPool: { reuse: true }, hooks: [DRAIN, READY] });
  const s = await policyFixture({ groups: [blue, group("green", { desired: 1 })], apps: [] });
  const [a] = s.ids;
  s.world.api.nodes.update(s.world.api.nodeOf(a).uid, { taints: [THEIR_TAINT] });

  for (const name of ["web", "api"]) {
    s.world.workloads.apply(app(name, [0]));
    await s.until(() => s.readyCount(name));
    s.cloud.setDesired("blue", 0);
    await untilState(s, a, "Warmed:Stopped");
    await s.pass(MINUTE);
    expect(recordOn(s, a)).toMatchObject({ cause: "hook" });

    s.cloud.setDesired("blue", 1);
    await expectBackInService(s, a, [THEIR_TAINT]);
  }
  expect(s.evicted()).toEqual(["web-1", "api-1"]);
  expect(s.cutOff).toEqual([]);
});

test("with no launch hook, a root volume replacement drains each node and gives it back unmarked", async () => {
  const blue = group("blue", { desired: 2, overrides: [{ InstanceType: "m5.large", ImageId: "ami-1" }] });
  const s = await policyFixture({ groups: [blue], apps: [app("web", [0, 1], { budgets: [1] })] });

  s.onBlue("StartInstanceRefresh", { Strategy: "ReplaceRootVolume", Preferences: { InstanceWarmup: 0 } });
  await s.until(() => s.cloud.group("blue").refreshes[0].Status === "Successful", HOUR);

  for (const id of s.ids) await expectBackInService(s, id);
  expect(s.closedHooks).toMatchObject([CONTINUED, CONTINUED]);
  expect(s.cutOff).toEqual([]);
});

test("no Node is expected on the way into a warm pool, and promotion waits for a Ready one", async () => {
  const s = await policyFixture({
    groups: [group("blue", { desired: 1, max: 1, warmPool: {}, hooks: [DRAIN, READY] })],
  });
  s.stallBoots();

  s.onBlue("UpdateAutoScalingGroup", { MaxSize: 2 });
  const w = await s.untilLaunched();
  await untilState(s, w, "Warmed:Stopped");
  s.cloud.setDesired("blue", 2);
  await s.until(() => s.logged("Waiting", { instanceId: w }).some(({ text }) => text.includes("not Ready")));
  expect(s.cloud.instance(w).state).toBe("Pending:Wait");

  s.markReady(w);
  await untilState(s, w, "InService");
  expect(s.endings(w)).toMatchObject([CONTINUED, CONTINUED]);
});
