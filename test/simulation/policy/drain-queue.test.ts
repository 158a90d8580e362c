import { expect, test } from "vitest";
import { DRAIN } from "../fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { app, group, policyFixture, UNTIL_TOLD } from "./fixture.ts";

test.for(["roomTimeout", "drainDeadline"])("%s ends the wait for a replacement", async (flag) => {
  const s = await policyFixture({ apps: [app("web", [0], { graceMs: SECOND })], flags: { [flag]: "2m" } });
  s.stallBoots();

  s.replace(s.ids[0]);
  await s.untilGone(s.ids[0]);

  expect(s.logged("Waiting", { blocker: "room" })).toHaveLength(1);
  expect(s.evicted()).toEqual(["web-1"]);
});

test("a Pending pod that no drain displaced holds nothing up", async () => {
  const apps = [app("web", [0, 1]), { name: "giant", cpuMillis: 64_000 }];
  const s = await policyFixture({ apps, flags: { maxDraining: "1" } });
  const [a, b] = s.ids;
  expect(s.podNamed("giant-1").unschedulable).toBeDefined();

  for (const id of [a, b]) s.cloud.scaleIn(id);
  await s.untilGone(a, b);

  expect(s.said("Blocked")).toEqual([]);
});

test("the limits hold across ASGs and in each zone, queued hooks are kept alive, and Spot skips the line", async () => {
  const groups = ["a", "b", "c"].map((zone) => group(zone, { desired: 2, zones: [`us-east-1${zone}`] }));
  const apps = Object.entries({ a1: 0, a2: 1, b1: 2, c1: 4, spot: 5 }).map(([name, on]) =>
    app(name, [on], { ...UNTIL_TOLD, ...(name === "spot" && { graceMs: MINUTE }) }),
  );
  const s = await policyFixture({
    groups,
    apps,
    flags: { maxDraining: "2", maxDrainingPerZone: "1", trialPeriod: "0s" },
  });
  const [a1, a2, b1, , c1, spot] = s.ids;
  const untilQueued = (instanceId: string) => s.untilLogged("Waiting", { blocker: "slot", instanceId });

  s.cloud.scaleIn(a1);
  await s.untilStopping("a1-1");
  s.cloud.scaleIn(a2);
  expect((await untilQueued(a2)).text).toMatch(/--max-draining-per-zone.*us-east-1a/);
  s.cloud.scaleIn(b1);
  await s.untilStopping("b1-1");
  s.cloud.scaleIn(c1);
  expect((await untilQueued(c1)).text).toMatch(/--max-draining(?!-)/);
  s.cloud.interruptSpot(spot);
  await s.untilStopping("spot-1");
  await s.pass(2 * DRAIN.timeoutSeconds * SECOND);
  expect(s.isWaiting(c1)).toBe(true);

  s.finish("a1-1");
  await s.untilStopping("a2-1");
  // The scheduler may put a replacement pod on a node that this test drains later.
  expect(s.evicted().filter((name) => name.endsWith("-1"))).toEqual(["a1-1", "b1-1", "spot-1", "a2-1"]);
});

test("scarce PDBs go to the node that is closest to its deadline, so nodes finish one after another", async () => {
  // A hook's global timeout is a hundred times its heartbeat timeout, so the last ASG has the earliest deadline.
  const groups = Object.entries({ a: 300, b: 200, c: 100 }).map(([zone, timeoutSeconds]) =>
    group(zone, { desired: 1, zones: [`us-east-1${zone}`], hooks: [{ ...DRAIN, timeoutSeconds }] }),
  );
  const names = ["web", "api"];
  const apps = names.map((name) => app(name, [0, 1, 2], { budgets: [0], startMs: 10 * SECOND, volume: true }));
  const s = await policyFixture({ groups: [...groups, group("green")], apps });
  const leaving = s.ids.slice(0, 3);

  for (const id of leaving) s.replace(id);
  for (const instanceId of leaving) await s.untilLogged("Blocked", { blocker: "budget", instanceId });
  for (const name of names) s.world.workloads.apply({ name, budgets: [1] });
  await s.untilGone(...leaving);

  for (const name of names) {
    const origins = s.evictions.filter(({ pod }) => pod.startsWith(name)).map(({ from }) => from);
    expect(origins).toEqual(leaving.toReversed());
  }
  expect(s.closedHooks.map(({ groupName }) => groupName)).toEqual(["c", "b", "a"]);
});

test("nothing is evicted until the replacement is Ready", async () => {
  const s = await policyFixture({
    apps: ["a", "b", "c"].map((name, index) => app(name, [index], { cpuMillis: 3000 })),
  });
  s.stallBoots();

  s.replace(s.ids[0]);
  await s.untilLogged("Waiting", { blocker: "room", instanceId: s.ids[0] });
  await s.pass(5 * MINUTE);
  expect(s.calls("evict pods")).toEqual([]);
  const replacement = await s.untilLaunched();
  s.markReady(replacement);
  await s.untilGone(s.ids[0]);

  expect(s.evicted()).toEqual(["a-1"]);
  expect(s.podsOn(replacement)).toMatchObject([{ name: "a-2", ready: true }]);
});

test("many nodes drain at once, and each is released as soon as it is empty", async () => {
  const apps = Array.from({ length: 8 }, (_, index) => app(`app${index}`, [index], UNTIL_TOLD));
  const s = await policyFixture({ groups: [group("blue", { desired: 8 }), group("green")], apps });
  const [slowest, ...others] = apps.map(({ name }) => `${name}-1`);

  s.cloud.setDesired("blue", 0);
  for (const pod of [slowest, ...others]) await s.untilStopping(pod);
  for (const pod of others) s.finish(pod);
  await s.untilGone(...s.ids.slice(1, 8));

  expect(s.isWaiting(s.ids[0])).toBe(true);
  s.finish(slowest);
  await s.untilGone(s.ids[0]);
  expect(s.calls("evict pods")).toHaveLength(8);
});
