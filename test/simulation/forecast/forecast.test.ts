import { expect, test } from "vitest";
import { group, outcomeOf, rolloutFixture } from "../rollouts/fixture.ts";
import { cutover, Operator, pass, refresh, run } from "../rollouts/operator.ts";
import type { App } from "../world/app.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { judgeForecasts } from "./judge.ts";
import { dryRun, STATUS } from "./play.ts";

const REFRESH = refresh(["blue"], { version: "2", force: "true" });

test("in random sound fleets, every app keeps what was forecast, and nine durations in ten are within 25%", async () => {
  const { faults, apps, exactApps, plans, closePlans } = await judgeForecasts("sound", 5000, 10);

  expect([faults, plans]).toEqual([[], 10]);
  expect(closePlans).toBeGreaterThanOrEqual(9);
  // A forecast that promised nothing would never be wrong.
  expect(exactApps).toBeGreaterThan(0.7 * apps);
});

test("in random troubled fleets, every app keeps what was forecast, and every hold was forecast", async () => {
  const { faults, holds } = await judgeForecasts("troubled", 5000, 20);

  expect(faults).toEqual([]);
  expect(holds).toBeGreaterThan(3);
});

async function planFor(apps: App[]) {
  const world = await rolloutFixture([group("blue")], { apps: [] });
  for (const app of apps) world.workloads.apply(app);
  await pass(world, 30 * MINUTE);
  return { world, plan: await run(world, dryRun(REFRESH)) };
}

test("a plan lists the apps worst first, with what each keeps, its copies and its holds", async () => {
  const { plan } = await planFor([
    { name: "whole", replicas: 2 },
    { name: "dips", replicas: 4, budgets: [1] },
    { name: "down", kind: "StatefulSet", replicas: 1, volume: true },
    { name: "full", replicas: 1, quota: 1 },
    { name: "held", kind: "StatefulSet", replicas: 2, budgets: [0] },
  ]);

  expect(plan.apps).toMatchObject([
    { kind: "StatefulSet", name: "held", waitsFor: [{ blocker: "budget", prospect: "held" }] },
    { kind: "StatefulSet", name: "down", replicas: 1, keeps: 0, copies: 0, waitsFor: [] },
    { kind: "Deployment", name: "full", keeps: 0, copies: 0, because: expect.stringContaining("quota") },
    { kind: "Deployment", name: "dips", replicas: 4, keeps: 3 },
    { kind: "Deployment", namespace: "default", name: "whole", replicas: 2, keeps: 2, copies: 1, because: null },
  ]);
  expect(plan.estimate.excludesHolds).toBe(true);
});

test.for([
  [2 * SECOND, "AWS"],
  [5 * MINUTE, "StatefulSet default/db"],
] as const)("where members take %i ms to start, the bottleneck is %s", async ([startMs, bottleneck]) => {
  const { plan } = await planFor([{ name: "db", kind: "StatefulSet", replicas: 3, startMs }]);

  expect(plan.estimate).toMatchObject({ bottleneck, excludesHolds: false });
});

test("status counts a rollout's nodes as they go, and its estimate falls and then ends", async () => {
  const { world, plan } = await planFor([{ name: "web", replicas: 6, startMs: 20 * SECOND }]);
  const operator = new Operator(world, REFRESH);
  await pass(world, 30 * SECOND);
  const early = await run(world, STATUS);
  await pass(world, 60 * MINUTE, () => world.firstIds.filter((id) => world.api.nodeOf(id)).length === 1);
  const late = await run(world, STATUS);
  await operator.ended();
  await outcomeOf(world);

  expect([early, late].map(({ groups }) => groups[0].rollout)).toMatchObject([
    { nodesDone: 0, nodesLeft: 3 },
    { nodesDone: 2, nodesLeft: 1 },
  ]);
  expect(early.estimate.seconds).toBeLessThanOrEqual(plan.estimate.seconds);
  expect(late.estimate.seconds).toBeLessThan(early.estimate.seconds / 2);
  expect((await run(world, STATUS)).estimate).toBeNull();
});

test("status goes without its estimate rather than wait for a read that hangs", async () => {
  const { world } = await planFor([{ name: "web", replicas: 6 }]);
  new Operator(world, REFRESH);
  await pass(world, 30 * SECOND);
  const start = (flags, session, terminal) =>
    STATUS.start(flags, { ...session, cluster: { ...session.cluster, quotas: () => new Promise(() => {}) } }, terminal);
  const askedAtMs = world.clock.now();

  expect(await run(world, { ...STATUS, start })).toMatchObject({ estimate: null, groups: [{ name: "blue" }] });
  expect(world.clock.now() - askedAtMs).toBeLessThan(7 * SECOND);
});

test("a cutover from nodes that run only DaemonSets gives green as many", async () => {
  const apps: App[] = [{ name: "ingress", kind: "DaemonSet" }];
  const world = await rolloutFixture([group("blue"), group("green", { desired: 0 })], { apps });

  expect(await run(world, cutover())).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toMatchObject({ blue: "0/0/0", green: "0/10/3 v1 v1 v1" });
});
