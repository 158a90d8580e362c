/** What a rollout leaves on record, and tells its apps' teams. */
import { expect, test } from "vitest";
import { buildFixture, HALF_AT_ONCE } from "../builds/fixture.ts";
import { ROLLBACK } from "../builds/rollouts.ts";
import { app, policyFixture } from "../policy/fixture.ts";
import { group, rolloutFixture, web } from "../rollouts/fixture.ts";
import { aborting, cutover, Operator, pass, refresh, rotate, run } from "../rollouts/operator.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { historyOf, pause, release, resume } from "../world/controls.ts";
import { watchLowestReady } from "./play.ts";

const REFRESH = refresh(["blue"], { version: "2", force: "true" });
const WEB = "Deployment default/web";
const said = ({ simulation }, event: string) => simulation.reports.filter((report) => report.event === event);

test.for([
  ["refresh", REFRESH, ["blue"]],
  ["rotate", rotate({ group: "blue" }), ["blue"]],
  ["cutover", cutover(), ["green"]],
] as const)(
  "a %s has one summary, which agrees with the cluster and is told once",
  async ([cause, command, groups]) => {
    const world = await rolloutFixture([group("blue"), group("green", { desired: 0 })]);
    const lowest = watchLowestReady(world);

    await run(world, command);
    await pass(world, HOUR);

    const apps = { [WEB]: [lowest.get("web"), 4, 3, 0] };
    const [from, to] = [[{ image: expect.stringMatching(/^ami-/) }], [{ image: expect.stringMatching(/^ami-/) }]];
    const { rollouts, departures } = historyOf(world);
    const podsMoved = departures.reduce((sum, left) => sum + left.podsMoved, 0);
    expect(rollouts).toMatchObject([
      { cause, outcome: "succeeded", holds: ["blue"], groups, nodes: 3, podsMoved, apps, from, to },
    ]);
    expect(said(world, "RolloutEnded")).toMatchObject([
      { rollout: { cause, outcome: "succeeded", nodes: 3, watchedThroughout: true } },
    ]);
    expect(["PodsMoving", "HoldingNode", "BelowLimit"].map((event) => said(world, event).length)).toEqual([1, 0, 0]);
  },
);

test("a summary goes on under a new leader, and has the operators' actions and their exceptions", async () => {
  const held = { name: "held", kind: "StatefulSet", replicas: 1, on: [2], budgets: [0] } as const;
  const world = await rolloutFixture([group("blue")], { apps: [web(4), held] });
  const operator = new Operator(world, REFRESH);
  const { instanceId } = world.api.nodeNamed(world.workloads.podsOf("held")[0].nodeName);
  await pass(world, HOUR, () => said(world, "HoldingNode").length > 0);
  await pass(world, MINUTE);
  pause(world);
  await pass(world, MINUTE);
  resume(world);
  await pass(world, MINUTE);
  world.leader().kill();
  await pass(world, 2 * MINUTE);
  release(world, instanceId);
  await operator.ended();
  await pass(world, 15 * MINUTE);

  const [summary, ...others] = historyOf(world).rollouts;
  expect([summary.outcome, summary.nodes, summary.hasGaps, others]).toEqual(["succeeded", 3, true, []]);
  expect(summary.actions.map(({ action }) => action)).toEqual(["pause", "resume", "release"]);
  expect(summary.exceptions).toContainEqual({
    exception: "operator",
    app: "StatefulSet default/held",
    count: 1,
    nodes: ["node-3"],
  });
  expect(summary.apps["StatefulSet default/held"][0]).toBe(0);
});

test("a rotation that is aborted has stopped", async () => {
  const world = await rolloutFixture();
  const command = rotate({ group: "blue" });
  const first = new Operator(world, command);
  await pass(world, HOUR, () => historyOf(world).departures.length > 0);
  first.kill();

  await run(world, aborting(command));
  await pass(world, 15 * MINUTE);

  expect(historyOf(world).rollouts).toMatchObject([{ cause: "rotate", outcome: "stopped" }]);
});

test("a bad AMI's summary has failed, and says how far the app fell and for how long", async () => {
  const setup = { apps: [{ name: "web", replicas: 18 }], nodeSize: { podsPerNode: 4 } };
  const s = await buildFixture({ desired: 6, max: 6 }, setup);
  s.spoil({ as: "crash", afterMs: 20 * SECOND, apps: ["web"] });
  s.apply(HALF_AT_ONCE, "2");
  await s.untilSaid("BrakeApplied");
  expect(historyOf(s.world).rollouts).toMatchObject([{ outcome: "failed", to: [{ template: { version: "2" } }] }]);

  await run(s.world, ROLLBACK);
  await pass(s.world, 15 * MINUTE);

  const [failed] = historyOf(s.world).rollouts;
  expect([failed.outcome, failed.apps[WEB]]).toEqual(["failed", [s.lowestReady.web, 18, 14, 0]]);
  expect(historyOf(s.world).rollouts.filter(({ endedAt }) => endedAt === undefined)).toEqual([]);
});

test.for([90, 240])(
  "pods that crash %i s after their move, when no node is draining, fail the summary",
  async (seconds) => {
    const setup = { apps: [{ name: "web", replicas: 18 }], nodeSize: { podsPerNode: 4 } };
    const s = await buildFixture({ desired: 6, max: 6 }, setup);
    s.spoil({ as: "crash", afterMs: seconds * SECOND, apps: ["web"] });

    s.apply(HALF_AT_ONCE, "2");
    await pass(s.world, 20 * MINUTE);

    const [{ outcome, apps }] = historyOf(s.world).rollouts;
    expect(s.lowestReady.web).toBeLessThan(14);
    expect([outcome, apps[WEB][0], apps[WEB][3] > 60]).toEqual(["failed", s.lowestReady.web, true]);
    expect(said(s.world, "BelowLimit")).toHaveLength(1);
  },
);

test("a fall after a sound rollout has ended is no part of it", async () => {
  const world = await rolloutFixture();
  await run(world, REFRESH);
  await pass(world, 2 * MINUTE);

  for (const { uid } of world.workloads.podsOf("web")) world.api.pods.remove(uid);
  await pass(world, 15 * MINUTE);

  expect(historyOf(world).rollouts).toMatchObject([{ outcome: "succeeded", apps: { [WEB]: [3, 4, 3, 0] } }]);
  expect(said(world, "BelowLimit")).toEqual([]);
});

test("an app that falls below its limit is told so, and its summary has the time", async () => {
  const world = await rolloutFixture([group("blue")], { apps: [{ ...web(6), startMs: 2 * MINUTE }] });
  await pass(world, 5 * MINUTE);
  const lowest = watchLowestReady(world);
  const operator = new Operator(world, REFRESH);
  await pass(world, HOUR, () => lowest.get("web") < 6);
  await pass(world, 10 * SECOND);
  let belowSeconds = 0;
  const ready = () => world.workloads.podsOf("web").filter((pod) => pod.ready && !pod.stopping);
  for (const { uid } of ready().slice(0, 2)) world.api.pods.remove(uid);
  await pass(world, HOUR, () => {
    belowSeconds += Number(ready().length < 5);
    return operator.isDead;
  });
  await pass(world, 15 * MINUTE);

  const [fewest, , keeps, seconds] = historyOf(world).rollouts[0].apps[WEB];
  expect([fewest, keeps]).toEqual([lowest.get("web"), 5]);
  expect(belowSeconds).toBeGreaterThan(100);
  expect(Math.abs(seconds - belowSeconds)).toBeLessThan(5);
  expect(said(world, "BelowLimit")).toMatchObject([{ object: { kind: "Deployment", name: "web" } }]);
});

test("an app that holds a node is told again before its Event would expire", async () => {
  const s = await policyFixture({ apps: [app("db", [0, 1], { kind: "StatefulSet", budgets: [0] })] });

  s.replace(s.ids[0]);
  await s.pass(2 * HOUR);

  const told = s.logged("HoldingNode");
  expect(told).toMatchObject(Array(3).fill({ blocker: "budget", object: { kind: "StatefulSet", name: "db" } }));
  expect(told[0].text).toContain(s.world.api.nodeOf(s.ids[0]).name);
});

test("nodes that the policy replaces one after another are one rollout", async () => {
  const s = await policyFixture({ flags: { maxNodeAge: "1d" } });

  await s.until(() => s.logged("RolloutEnded").length > 0 && s.ids.every((id) => !s.world.api.nodeOf(id)), 30 * HOUR);

  const rollouts = historyOf(s.world).rollouts;
  expect(rollouts.every(({ cause, outcome }) => cause === "policy" && outcome !== "failed")).toBe(true);
  expect(rollouts.reduce((sum, { nodes }) => sum + nodes, 0)).toBe(3);
});
