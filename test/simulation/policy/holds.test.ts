import { expect, test } from "vitest";
import { LAUNCH_FIRST } from "../fixture.ts";
import { OUR_TAGS } from "../scenario.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { pause, release } from "../world/controls.ts";
import { ABANDONED, app, CONTINUED, group, policyFixture } from "./fixture.ts";

const SIX = [0, 1, 2, 3, 4, 5];
const BLUE_AND_GREEN = [group("blue"), group("green")];
const database = (changes = {}) => app("db", [0, 1, 2], { kind: "StatefulSet", disk: "local", ...changes });
const liftedBy = (s) => [...new Set(s.said("HoldLifted").map(({ exception }) => exception))];
const statusOf = (s) => s.onBlue("DescribeInstanceRefreshes").InstanceRefreshes[0].Status;
const untilRefreshed = (s) =>
  s.until(() => statusOf(s) === "Successful" && s.ids.every((id) => !s.world.api.nodeOf(id)), 2 * HOUR);

test.for([
  ["local volumes", {}],
  ["local volumes, under a PDB", { budgets: [1] }],
  ["a hostPath", { disk: "host-path" }],
])("a refresh destroys no disk of a StatefulSet on %s", async ([, changes]) => {
  const s = await policyFixture({ apps: [database(changes)] });

  s.startRefresh(LAUNCH_FIRST);
  await s.pass(7 * HOUR);

  expect([s.world.disks.lost(), s.lowestReady.db]).toEqual([[], 3]);
  expect(s.logged("Blocked", { blocker: "local-data" })[0]).toMatchObject({ app: "StatefulSet default/db" });
});

test("a node with local data is retained at its deadline, with its pod", async () => {
  const groups = [group("blue", { retain: true })];
  const s = await policyFixture({ groups, apps: [database()], flags: { drainDeadline: "1h" } });

  s.cloud.scaleIn(s.ids[0]);
  await s.pass(2 * HOUR);

  expect([s.closedHooks, s.world.disks.lost(), s.lowestReady.db]).toMatchObject([[ABANDONED], [], 3]);
});

test("a member that restarts on a held node is taken back, and its disk is kept", async () => {
  const s = await policyFixture({ apps: [database()] });
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(MINUTE);

  s.world.api.deletePod(s.podNamed("db-0").uid);
  await s.pass(HOUR);

  expect([s.world.disks.lost(), s.readyCount("db"), s.isFenced(s.ids[0])]).toEqual([[], 3, true]);
});

test("a member that restarts while its node is paused is taken back too", async () => {
  const s = await policyFixture({ apps: [database()] });
  pause(s.world);
  await s.pass(10 * SECOND);
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(MINUTE);

  s.world.api.deletePod(s.podNamed("db-0").uid);
  await s.pass(10 * MINUTE);

  expect(s.readyCount("db")).toBe(3);
});

test("a hostPath holds its node after its pod has started again elsewhere", async () => {
  const s = await policyFixture({ apps: [database({ disk: "host-path" })] });
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(MINUTE);

  s.world.api.deletePod(s.podNamed("db-0").uid);
  await s.pass(HOUR);

  expect([s.world.disks.lost(), s.isWaiting(s.ids[0])]).toEqual([[], true]);
});

test("replaceable members are rebuilt one at a time", async () => {
  const changes = { annotations: { "lastcall/local-data": "replaceable" }, rebuildMs: MINUTE, budgets: [3] };
  const s = await policyFixture({ groups: BLUE_AND_GREEN, apps: [database({ ...changes, startMs: 20 * SECOND })] });
  await s.pass(2 * MINUTE);
  s.lowestReady.db = 3;

  s.cloud.setDesired("blue", 0);
  await s.until(() => s.world.disks.lost().length === 3 && s.readyCount("db") === 3, HOUR);

  expect(s.lowestReady.db).toBe(2);
});

test("when no new pod starts anywhere, 9 of 12 stay, and the refresh finishes once pods start again", async () => {
  const apps = [app("web", [...SIX, ...SIX], { broken: { as: "crash", newPods: true } })];
  const s = await policyFixture({ groups: [group("blue", { desired: 6 })], apps, nodeSize: { podsPerNode: 20 } });

  s.startRefresh(LAUNCH_FIRST);
  await s.pass(6 * HOUR);
  expect(s.lowestReady.web).toBeGreaterThanOrEqual(9);
  s.world.workloads.apply({ name: "web", broken: undefined });
  await untilRefreshed(s);

  expect(s.lowestReady.web).toBeGreaterThanOrEqual(9);
  expect(liftedBy(s)).toEqual([]);
});

test("the only working pod stays while its copy fails, and a person is told what to do", async () => {
  const s = await policyFixture({ apps: [app("web", [0], { broken: { as: "crash", newPods: true } })] });

  s.cloud.scaleIn(s.ids[0]);
  await s.pass(7 * HOUR);

  expect(s.lowestReady.web).toBe(1);
  expect(s.logged("Blocked").map(({ text }) => text)).toEqual([
    expect.stringMatching(
      /Deployment default\/web.*CrashLoopBackOff; the deadline is in 8h.*best-effort.*lastcall release/,
    ),
  ]);
  expect(await s.metric('held_app_seconds_left{app="Deployment default/web",blocker="surge"}')).toBeGreaterThan(3600);
  release(s.world, s.ids[0]);
  await s.untilGone(s.ids[0]);
  expect(liftedBy(s)).toEqual(["operator"]);
});

test("with room for one of eight pods, the others stay until there is room", async () => {
  const apps = [app("web", [0, 0, 0, 0, 1, 1, 1, 1], { cpuMillis: 1000 }), app("api", [2], { cpuMillis: 3000 })];
  const s = await policyFixture({ groups: [group("blue", { desired: 2 }), group("green", { desired: 1 })], apps });

  s.cloud.setDesired("blue", 0);
  await s.pass(7 * HOUR);
  expect(s.lowestReady.web).toBeGreaterThanOrEqual(6);
  s.cloud.setDesired("green", 3);
  await s.untilGone(s.ids[0], s.ids[1]);

  expect(s.lowestReady.web).toBeGreaterThanOrEqual(6);
  expect(liftedBy(s)).toEqual([]);
});

test.for(["10m", "0s"])("blue may be lowered 15 s before green is raised (--room-timeout %s)", async (roomTimeout) => {
  const groups = [group("blue"), group("green", { desired: 0 })];
  const s = await policyFixture({ groups, apps: [app("web", [0, 0, 1, 1, 2, 2])], flags: { roomTimeout } });

  s.cloud.setDesired("blue", 0);
  await s.pass(15 * SECOND);
  s.cloud.setDesired("green", 3);
  await s.untilGone(...s.ids);

  expect(s.lowestReady.web).toBeGreaterThanOrEqual(5);
});

test("a StatefulSet with a member down waits for it", async () => {
  const db = app("db", [0, 1, 2], { kind: "StatefulSet", broken: { as: "crash", replicas: 1 } });
  const s = await policyFixture({ apps: [db] });
  await s.pass(HOUR);

  s.cloud.scaleIn(s.ids[2]);
  await s.pass(7 * HOUR);
  expect(s.evicted()).toEqual([]);
  s.world.workloads.apply({ name: "db", broken: undefined });
  await s.untilGone(s.ids[2]);

  expect(s.lowestReady.db).toBe(2);
});

test.for([
  ["a Deployment of 2 keeps both", app("web", [0, 1]), 2, 3],
  [
    "one replica with maxSurge: 0 never runs twice",
    app("web", [0], { maxSurge: { count: 0 }, maxUnavailable: { count: 1 } }),
    0,
    1,
  ],
  ["a Rollout of 1 keeps its pod", app("web", [0], { kind: "Rollout", maxUnavailable: { count: 0 } }), 1, 2],
  ["and does so under a PDB", app("web", [0], { kind: "Rollout", budgets: [1] }), 1, 2],
  [
    "a replica whose template says safe-to-evict: false gets a copy, and moves",
    app("web", [0], { annotations: { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" } }),
    1,
    2,
  ],
])("%s", async ([, web, lowest, most]) => {
  const s = await policyFixture({ apps: [web] });

  s.cloud.scaleIn(s.ids[0]);
  await s.until(() => s.endings(s.ids[0]).length > 0, MINUTE);

  expect([s.lowestReady.web, s.mostPods.web]).toEqual([lowest, most]);
});

test("two StatefulSets of one under one PDB are never both down, even across a restart", async () => {
  const shard = { kind: "StatefulSet", recreateMs: MINUTE, sharedBudget: { name: "shards", budget: 1 } } as const;
  const s = await policyFixture({ groups: BLUE_AND_GREEN, apps: [app("one", [0], shard), app("two", [1], shard)] });
  let fewest = 2;
  s.world.api.pods.listeners.add(() => {
    fewest = Math.min(fewest, s.readyCount("one") + s.readyCount("two"));
  });

  s.cloud.setDesired("blue", 0);
  await s.until(() => s.evicted().length > 0);
  s.world.leader().kill();
  await s.until(() => s.evicted().length === 2, 10 * MINUTE);

  expect(fewest).toBe(1);
});

test("a PDB that has just forgotten a controller is not believed", async () => {
  const shard = { kind: "StatefulSet", recreateMs: 10 * SECOND, sharedBudget: { name: "shards", budget: 1 } } as const;
  const s = await policyFixture({ apps: [app("one", [0], shard), app("two", [1], { ...shard, stopMs: 20 * SECOND })] });
  s.world.api.deletePod(s.podNamed("two-0").uid);

  s.cloud.scaleIn(s.ids[0]);
  await s.until(() => s.evicted().length > 0);

  expect(s.readyCount("two")).toBe(1);
});

test.for([
  ["a bare build pod", { kind: "Bare", workMs: 50 * MINUTE }],
  ["a Job with no retry", { kind: "Job", workMs: 5 * HOUR, backoffLimit: 0 }],
])("%s is left to finish", async ([, work]) => {
  const s = await policyFixture({ apps: [app("build", [0], work)] });

  s.cloud.scaleIn(s.ids[0]);
  await s.until(() => s.endings(s.ids[0]).length > 0, 6 * HOUR);

  expect(s.evicted()).toEqual([]);
});

test.for([
  ["scaled to zero", { replicas: 0 }],
  ["rolled", { revision: 2, startMs: SECOND }],
])("under a pause, a surged pod ends when its Deployment is %s", async ([, changes]) => {
  const s = await policyFixture({ apps: [app("web", [0])] });
  s.world.workloads.apply({ name: "web", startMs: MINUTE });
  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Surged");
  pause(s.world);
  await s.pass(10 * SECOND);

  s.world.workloads.apply({ name: "web", ...changes });
  await s.pass(MINUTE);

  expect([s.podNamed("web-1"), s.isWaiting(s.ids[0])]).toEqual([undefined, true]);
});

test("--room-timeout 0s lifts no limit, and a slow start trips no brake", async () => {
  const apps = [app("web", [...SIX, ...SIX])];
  const setup = { groups: [group("blue", { desired: 6 })], apps, nodeSize: { podsPerNode: 20 } };
  const s = await policyFixture({ ...setup, flags: { roomTimeout: "0s" } });
  s.world.workloads.apply({ name: "web", startMs: 45 * SECOND });

  s.startRefresh({ MinHealthyPercentage: 100, MaxHealthyPercentage: 200 });
  await untilRefreshed(s);

  expect([s.lowestReady.web >= 9, s.said("BrakeApplied")]).toEqual([true, []]);
});

test.for([
  ["--surge annotated", { surge: "annotated" }, [1]],
  ["a PDB that forbids every disruption", {}, [0]],
])("the brake makes no copy under %s", async ([, flags, later]) => {
  const apps = [app("web", [...SIX, ...SIX], { budgets: [1] })];
  const s = await policyFixture({
    groups: [group("blue", { desired: 6 })],
    apps,
    flags,
    nodeSize: { podsPerNode: 20 },
  });
  s.world.kubelets.podFault = { as: "crash", afterMs: 20 * SECOND, apps: ["web"] };
  s.startRefresh(LAUNCH_FIRST);
  await s.untilLogged("Waiting", { blocker: "probation" });
  s.world.workloads.apply({ name: "web", budgets: later });

  await s.pass(HOUR);

  expect(s.said("BrakeApplied")).toHaveLength(1);
  expect(s.said("MovedBack").filter(({ text }) => text.includes("gets a copy"))).toEqual([]);
});

test("a DaemonSet behind a Service keeps an endpoint while its successors start", async () => {
  const apps = [{ name: "edge", kind: "DaemonSet", service: "cluster-ip", avoidsTaints: true }];
  const s = await policyFixture({ groups: [group("blue"), group("green", { desired: 0 })], apps });
  s.world.workloads.apply({ name: "edge", startMs: 100 * SECOND });

  s.cloud.setDesired("green", 3);
  s.cloud.setDesired("blue", 0);
  await s.untilGone(...s.ids);

  expect(s.lowestReady.edge).toBeGreaterThan(0);
});

test("a pod that finds no place is taken back, and moves once a node arrives", async () => {
  const s = await policyFixture({ apps: [app("db", [0], { kind: "StatefulSet" })] });
  s.world.workloads.apply({ name: "db", fits: ({ instanceId }) => !s.ids.slice(1).includes(instanceId) });

  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Reopened");
  await s.pass(4 * HOUR);
  expect([s.readyCount("db"), s.isFenced(s.ids[0]), s.evicted()]).toEqual([1, true, ["db-0"]]);
  s.cloud.setDesired("blue", 3);
  await s.untilGone(s.ids[0]);

  expect(s.cutOff).toEqual([]);
  await s.until(() => s.readyCount("db") === 1);
});

test("best-effort on a pod is reported when it costs a replica", async () => {
  const s = await policyFixture({ apps: [app("web", [0], { annotations: { "lastcall/drain": "best-effort" } })] });

  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);

  expect([s.lowestReady.web, await s.metric('lifted_holds_total{exception="best-effort"}')]).toEqual([0, 1]);
});

test("a misspelt best-effort lifts nothing, and is named", async () => {
  const word = { "lastcall/drain": "best_effort" };
  const groups = [group("blue", { tags: { ...OUR_TAGS, ...word } })];
  const s = await policyFixture({ groups, apps: [database()] });
  s.world.api.namespace = { labels: word, annotations: {} };

  s.cloud.scaleIn(s.ids[0]);
  await s.pass(MINUTE);

  expect(s.evicted()).toEqual([]);
  for (const event of ["InvalidTag", "InvalidAnnotation"] as const)
    expect(s.said(event)).toMatchObject([
      { text: expect.stringContaining('"best_effort", which is not "best-effort"') },
    ]);
});

test("pods that tolerate every taint, and come back, go with one node at a time", async () => {
  const sticky = app("sticky", [0, 1], {
    kind: "StatefulSet",
    parallel: true,
    toleratesAll: true,
    startMs: 20 * SECOND,
  });
  const s = await policyFixture({ groups: [group("blue", { desired: 2 }), group("green")], apps: [sticky] });
  await s.pass(MINUTE);
  const { scheduler } = s.world.workloads;
  const schedule = scheduler.schedule.bind(scheduler);
  scheduler.schedule = (pod, spec) => {
    const home = s.world.api.nodeOf(s.ids[Number(pod.name.at(-1))]);
    return schedule(pod, {
      ...spec,
      fits: ({ name }) => (home ? name === home.name : !s.world.api.nodeNamed(name).cordoned),
    });
  };
  s.lowestReady.sticky = 2;

  s.cloud.setDesired("blue", 0);
  await s.until(
    () =>
      s.closedHooks.length === 2 &&
      s.readyCount("sticky") === 2 &&
      !s.world.api.nodeOf(s.ids[1]) &&
      !s.world.api.nodeOf(s.ids[0]),
    HOUR,
  );

  expect([s.lowestReady.sticky, s.logged("ReleaseException", { exception: "returned-pod" }).length]).toEqual([1, 2]);
});

test("an app's pods are not counted from a list that can no longer be kept up to date", async () => {
  const s = await policyFixture({
    groups: [group("blue", { desired: 4 })],
    apps: [app("db", [0, 1, 2, 3], { kind: "StatefulSet", parallel: true, minReadyMs: 2 * MINUTE })],
  });
  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Waiting", { blocker: "max-unavailable" });

  s.world.faults.throttleLookups(10 * MINUTE);
  s.world.faults.disturbWatches("expire", 10 * SECOND);
  await s.pass(MINUTE / 2);
  s.world.api.pods.update(s.podNamed("db-3").uid, { ready: false });
  await s.pass(5 * MINUTE);

  expect(s.evicted()).toEqual([]);
});

test("a node that has reopened for a pod that still finds no place says so", async () => {
  const s = await policyFixture({ apps: [app("web", [0], { recreates: true })], flags: { roomTimeout: "1m" } });
  s.world.workloads.apply({ name: "web", fits: () => false });
  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Reopened");
  await s.pass(5 * MINUTE);

  const { progress } = JSON.parse(s.world.api.nodeOf(s.ids[0]).annotations["lastcall/departure"]);
  expect(progress.blockers).toMatchObject([{ app: "Deployment default/web", advice: expect.any(String) }]);
});

test("a replaceable member that Kubernetes deletes keeps its disk while another member is down", async () => {
  const annotations = { "lastcall/local-data": "replaceable" };
  const s = await policyFixture({
    apps: [database({ annotations, parallel: true, stopMs: HOUR, graceMs: 5 * MINUTE })],
  });
  s.world.api.pods.update(s.podNamed("db-1").uid, { ready: false });
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(MINUTE);

  s.world.api.deletePod(s.podNamed("db-0").uid);
  await s.pass(HOUR);

  expect(s.world.disks.lost()).toEqual([]);
});

test("so does one that lastcall has evicted from a silent node, if another goes down afterwards", async () => {
  const annotations = { "lastcall/local-data": "replaceable" };
  const s = await policyFixture({
    groups: [group("blue", { retain: true })],
    apps: [database({ annotations, parallel: true })],
  });
  s.world.kubelets.kill(s.ids[0]);
  s.cloud.scaleIn(s.ids[0]);
  await s.untilStopping("db-0");

  s.world.api.pods.update(s.podNamed("db-1").uid, { ready: false });
  await s.pass(HOUR);

  expect(s.world.disks.lost()).toEqual([]);
});

test("a pod that needs its node to go stays while another pod holds that node, and the plan settles", async () => {
  const apps = [app("db", [0], { kind: "StatefulSet" }), app("web", [0], { budgets: [1, 1] })];
  const s = await policyFixture({ groups: [group("blue", { desired: 1 })], apps });
  s.onBlue("SuspendProcesses", { ScalingProcesses: ["Launch"] });

  s.cloud.scheduleHealthEvent(s.ids[0], { startsInMs: 10 * MINUTE });
  await s.pass(8 * MINUTE);

  expect([s.isFenced(s.ids[0]), s.evicted()]).toEqual([true, []]);
});

test("an operator's app keeps its Ready pod while one that had failed is being replaced", async () => {
  const flock = app("flock", [0, 1], { kind: "Custom", recreateMs: MINUTE, broken: { as: "crash", replicas: 1 } });
  const s = await policyFixture({ groups: BLUE_AND_GREEN, apps: [flock] });

  s.cloud.scaleIn(s.ids[0]);
  await s.until(() => s.evicted().length > 0 && !s.podNamed("flock-1"));
  s.cloud.scaleIn(s.ids[1]);
  await s.pass(5 * MINUTE);

  expect([s.evicted(), s.readyCount("flock")]).toEqual([["flock-1"], 1]);
});

const MIXED = [app("web", [0, 1, 2]), app("solo", [0]), database()];

test("a cluster that is turned off goes after --room-timeout", async () => {
  const s = await policyFixture({ apps: MIXED });

  s.cloud.setDesired("blue", 0);
  await s.pass(9 * MINUTE);
  expect(s.lowestReady).toEqual({ web: 3, solo: 1, db: 3 });
  await s.until(() => s.closedHooks.length === 3, 2 * MINUTE);

  expect([s.closedHooks, s.cutOff, liftedBy(s)]).toMatchObject([Array(3).fill(CONTINUED), [], ["cluster-off"]]);
});

test.for(["its ASG's tag", "its Namespace"])(
  "a group with nowhere to go finishes at once, given best-effort in %s",
  async (where) => {
    const word = { "lastcall/drain": "best-effort" };
    const tags = where === "its Namespace" ? OUR_TAGS : { ...OUR_TAGS, ...word };
    const apps = [...MIXED.map((each) => ({ ...each, cpuMillis: 500 })), app("main", [3], { cpuMillis: 4000 })];
    const s = await policyFixture({ groups: [group("blue", { tags }), group("main", { desired: 1 })], apps });
    if (where === "its Namespace") s.world.api.namespace = { labels: {}, annotations: word };

    s.cloud.setDesired("blue", 0);
    await s.until(() => s.closedHooks.length === 3, 30 * SECOND);

    expect([s.cutOff, liftedBy(s)]).toEqual([[], ["best-effort"]]);
  },
);
