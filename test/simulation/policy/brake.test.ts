import { expect, test } from "vitest";
import { ApiError } from "../../../src/core/model/errors.ts";
import { around, LAUNCH_FIRST } from "../fixture.ts";
import { newVersion } from "../rollouts/fixture.ts";
import { OUR_TAGS } from "../scenario.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { brakesOf, historyOf, overrule, pause } from "../world/controls.ts";
import type { PodFault } from "../world/kubelets.ts";
import { app, group, policyFixture } from "./fixture.ts";

const SIX = [0, 1, 2, 3, 4, 5];
const WEB = app("web", [...SIX, ...SIX]);
const NEVER_READY: PodFault = { as: "unready", apps: ["web"] };
const CRASHES: PodFault = { as: "crash", apps: ["web"] };

/** Six nodes with twelve replicas and no PDB, all at the defaults, and a plain refresh onto an image with this fault. */
async function refreshOnto(fault: PodFault | undefined, setup = {}, preferences: object = LAUNCH_FIRST) {
  const fixture = await policyFixture({
    groups: [group("blue", { desired: 6 })],
    apps: [WEB],
    nodeSize: { podsPerNode: 20 },
    ...setup,
  });
  const { world, cloud, onBlue, ids } = fixture;
  world.kubelets.podFault = fault;
  fixture.startRefresh(preferences);
  return {
    ...fixture,
    refreshStatus: () => onBlue("DescribeInstanceRefreshes").InstanceRefreshes[0].Status,
    suspended: () => [...cloud.group("blue").suspended],
    onNewNodes: () =>
      world.workloads
        .podsOf("web")
        .filter((pod) => !ids.includes(world.api.nodeNamed(pod.nodeName)?.instanceId))
        .map(({ name }) => name),
  };
}

const FAULTS = { "never turn Ready": NEVER_READY, "crash at once": CRASHES };
const CASES = Object.entries(FAULTS).flatMap(([name, fault]) => [true, false].map((waits) => ({ name, fault, waits })));

test.each(CASES)(
  "pods that $name stop the refresh, within the app's limit, and come back (AWS waits for hooks: $waits)",
  async ({ fault, waits }) => {
    const { pass, lowestReady, readyCount, refreshStatus, suspended, logged, onNewNodes, cutOff, metric } =
      await refreshOnto(fault, { switches: { refreshWaitsForHooks: waits } });

    await pass(HOUR);

    expect(lowestReady.web).toBeGreaterThanOrEqual(9);
    expect([readyCount("web"), onNewNodes(), cutOff]).toEqual([12, [], []]);
    if (waits) expect([refreshStatus(), suspended()]).toEqual(["InProgress", ["InstanceRefresh"]]);
    expect(logged("BrakeApplied").map(({ text }) => text)).toEqual([
      expect.stringMatching(/Deployment default\/web.*resume --brake blue/),
    ]);
    expect(await metric("brakes")).toBe(1);
  },
);

test.each(["crash", "unready"] as const)(
  "pods that are Ready for a while and then fail (%s) are brought back too",
  async (as) => {
    const { pass, readyCount, lowestReady, onNewNodes } = await refreshOnto({
      as,
      afterMs: 20 * SECOND,
      apps: ["web"],
    });

    await pass(HOUR);

    expect([readyCount("web"), lowestReady.web, onNewNodes()]).toEqual([12, 9, []]);
  },
);

/** So that the drain has no copy left, and more pods fail than a PDB allows. */
async function failAfterTheTrial(apps: object[]) {
  const fault = { as: "crash", afterMs: 100 * SECOND, apps: ["web"] } as const;
  const s = await refreshOnto(fault, { apps }, { ...LAUNCH_FIRST, InstanceWarmup: 300 });
  await s.until(() => s.world.workloads.podsOf("web").some(({ waitingReason }) => waitingReason), HOUR);
  return s;
}

test("failed pods that their PDB keeps get copies on the old nodes, and then go", async () => {
  const { pass, readyCount, onNewNodes, calls, logged } = await failAfterTheTrial([{ ...WEB, budgets: [1] }]);

  await pass(HOUR);

  expect(logged("MovedBack").some(({ text }) => text.includes("gets a copy"))).toBe(true);
  expect([readyCount("web"), onNewNodes(), calls("delete pods")]).toEqual([12, [], []]);
});

test("failed pods get no more copies at once than their maxSurge", async () => {
  const apps = [{ ...WEB, budgets: [3], maxSurge: { count: 1 } }];
  const s = await failAfterTheTrial(apps);
  s.world.api.evict = () => ({ kind: "budget" });
  const failed = () => s.world.workloads.podsOf("web").filter(({ ready, stopping }) => !ready && !stopping);

  await s.untilLogged("MovedBack");
  await s.pass(MINUTE);

  expect(failed().length).toBeGreaterThan(1);
  expect(failed().filter(({ owner }) => owner.kind === "Deployment")).toHaveLength(1);
});

test.for(["--room-timeout", "an overrule"])(
  "after %s, a failed pod that a PDB still keeps goes back to its ReplicaSet",
  async (end) => {
    const s = await failAfterTheTrial([{ ...WEB, budgets: [1] }]);
    const surged = () =>
      s.world.api.pods.all().filter(({ owner, ready, stopping }) => owner.kind === "Deployment" && !ready && !stopping);
    s.world.api.evict = () => ({ kind: "budget" });
    await s.until(() => s.logged("MovedBack").length > 0 && surged().length > 0);

    if (end === "an overrule") {
      pause(s.world);
      overrule(s.world, "blue");
    }
    await s.pass(end === "an overrule" ? 30 * SECOND : 11 * MINUTE);

    expect(surged()).toEqual([]);
  },
);

test("a DaemonSet that fails on the new nodes stops the refresh, and is not evicted", async () => {
  const apps = [WEB, { name: "agent", kind: "DaemonSet" as const }];
  const { pass, suspended, evicted, world } = await refreshOnto({ as: "crash", apps: ["agent"] }, { apps });

  await pass(20 * MINUTE);

  expect([brakesOf(world)[0].workloads[0].name, suspended()]).toEqual(["DaemonSet default/agent", ["InstanceRefresh"]]);
  expect(evicted().filter((name) => name.startsWith("agent"))).toEqual([]);
});

test("a StatefulSet's only replica is brought back, though none is left to compare it with", async () => {
  const apps = [app("web", [0], { kind: "StatefulSet" }), app("other", SIX, { stopMs: 20 * SECOND })];
  const { pass, readyCount, logged } = await refreshOnto(CRASHES, { apps });

  await pass(HOUR);

  expect([logged("BrakeApplied").length, readyCount("web")]).toEqual([1, 1]);
});

test("an ASG that is scaled to zero keeps its pods when they fail on the newer ASG", async () => {
  const { cloud, world, pass, lowestReady, readyCount, logged } = await policyFixture({
    groups: [group("blue", { desired: 6 }), group("green", { desired: 0 })],
    apps: [WEB],
  });
  world.kubelets.podFault = CRASHES;
  cloud.setDesired("green", 6);
  await pass(2 * MINUTE);

  cloud.setDesired("blue", 0);
  await pass(HOUR);

  expect(logged("BrakeApplied")[0].text).toContain("raise blue again and scale green to zero");
  expect([lowestReady.web, readyCount("web")]).toEqual([9, 12]);
});

test.each([
  ["is sound", {}],
  ["starts slowly", { startMs: 7 * MINUTE }],
  ["was crashing already", { broken: { as: "crash", replicas: 4 }, maxUnavailable: { count: 6 } }],
  ["had one replica crashing already", { broken: { as: "crash", replicas: 1 } }],
  ["was never Ready", { neverReady: true }],
])("the brake stays off for an app that %s", async (_, changes) => {
  const fixture = await policyFixture({ groups: [group("blue", { desired: 6 })], apps: [{ ...WEB, ...changes }] });
  await fixture.pass(15 * MINUTE);

  fixture.startRefresh(LAUNCH_FIRST);
  await fixture.until(() => fixture.ids.every((id) => !fixture.world.api.nodeOf(id)), 3 * HOUR);

  expect(fixture.logged("BrakeApplied")).toEqual([]);
});

test("the brake stays off for an app that is rolling out a bad revision of its own", async () => {
  const { world, pass, until, ids, logged } = await refreshOnto(undefined);
  await pass(40 * SECOND);

  world.workloads.apply({ name: "web", revision: 2, broken: { as: "crash", revision: 2 } });
  await until(() => ids.every((id) => !world.api.nodeOf(id)), 3 * HOUR);

  expect(logged("BrakeApplied")).toEqual([]);
});

test("the brake stays on while the pods that it moves back fail there too, and lifts when they recover", async () => {
  const { world, pass, until, logged, suspended } = await refreshOnto(undefined, {
    apps: [{ ...WEB, broken: { as: "crash", newPods: true } }],
  });
  await pass(6 * HOUR);
  expect(brakesOf(world)).toMatchObject([{ stage: "stopped", workloads: [{ failsElsewhere: true }] }]);

  world.workloads.apply({ name: "web", broken: undefined });
  await until(() => logged("BrakeLifted")[0], HOUR);
  await until(() => suspended().length === 0);

  expect(brakesOf(world)).toMatchObject([{ stage: "cleared" }]);
});

test("a new leader keeps the brake on, and says nothing twice", async () => {
  const { world, pass, until, logged, evicted, readyCount, suspended } = await refreshOnto(CRASHES, {
    switches: { refreshWaitsForHooks: false },
  });
  await until(() => brakesOf(world).length > 0, HOUR);

  world.leader().kill();
  await pass(10 * MINUTE);
  const count = evicted().length;
  world.leader().kill();
  await pass(HOUR);

  expect([readyCount("web"), evicted().length, logged("BrakeApplied").length]).toEqual([12, count, 1]);
  expect(suspended().length).toBeLessThanOrEqual(1);
});

test("a refresh onto a sound image takes the failed nodes away, and leaves nothing of the brake", async () => {
  const { world, cloud, pass, onBlue, startRefresh, refreshStatus, suspended, until, lowestReady, readyCount } =
    await refreshOnto(CRASHES);
  await pass(30 * MINUTE);
  world.kubelets.podFault = undefined;

  onBlue("CancelInstanceRefresh", { WaitForTransitioningInstances: false });
  await until(() => suspended().length === 0);
  startRefresh(LAUNCH_FIRST);
  await pass(HOUR);

  expect([refreshStatus(), brakesOf(world), readyCount("web")]).toEqual(["Successful", [], 12]);
  expect(cloud.instancesOf("blue").filter(({ id }) => world.kubelets.podFaults.has(id))).toEqual([]);
  expect(world.api.nodes.all().flatMap(({ taints }) => taints)).toEqual([]);
  expect(lowestReady.web).toBeGreaterThanOrEqual(9);
  expect(historyOf(world).events.map(({ event }) => event)).toEqual([
    "BrakeApplied",
    "RefreshSuspended",
    "BrakeLifted",
  ]);
});

const BEST_EFFORT = [{ ...WEB, annotations: { "lastcall/drain": "best-effort" } }];

test("an overruled brake lets the refresh finish, and does not stop it again", async () => {
  const { world, pass, until, refreshStatus, logged } = await refreshOnto(CRASHES, { apps: BEST_EFFORT });
  await pass(30 * MINUTE);

  overrule(world, "blue");

  await until(() => refreshStatus() === "Successful", 6 * HOUR);
  expect(logged("BrakeApplied")).toHaveLength(1);
});

test("a role that may not suspend is told so, and the brake still holds the old nodes", async () => {
  const denial = new ApiError(
    { service: "aws", action: "autoscaling:SuspendProcesses", kind: "denied", code: "AccessDenied" },
    "no",
  );
  const { pass, refreshStatus, readyCount, logged } = await refreshOnto(CRASHES, {
    tamper: around("fleet", "suspend", () => Promise.reject(denial)),
  });

  await pass(HOUR);

  expect([refreshStatus(), readyCount("web")]).toEqual(["InProgress", 12]);
  expect(logged("CallFailed")[0].text).toContain("autoscaling:SuspendProcesses");
});

test("--on-bad-image alert reports, and suspends and moves back nothing", async () => {
  const { pass, logged, calls } = await refreshOnto(CRASHES, { flags: { onBadImage: "alert" } });

  await pass(HOUR);

  expect([logged("BrakeApplied").length, calls("SuspendProcesses"), logged("MovedBack")]).toEqual([1, [], []]);
});

test("a node that the brake holds is still drained before AWS takes it", async () => {
  const groups = [
    group("blue", { desired: 6, hooks: [{ name: "lastcall-drain", timeoutSeconds: 30, defaultResult: "CONTINUE" }] }),
  ];
  const { pass, logged, cutOff, closedHooks } = await refreshOnto(CRASHES, {
    groups,
    switches: { refreshWaitsForHooks: false },
  });

  await pass(HOUR);

  expect(logged("Reopened").length).toBeGreaterThan(0);
  expect([cutOff, [...new Set(closedHooks.map(({ outcome }) => outcome))]]).toEqual([[], ["completed CONTINUE"]]);
});

test("under a pause the brake still stops the refresh, and moves no pod", async () => {
  const { world, until, pass, evicted, suspended, logged } = await refreshOnto(CRASHES);
  await until(() => evicted().length > 0);

  pause(world);
  await pass(30 * MINUTE);

  expect([suspended(), logged("MovedBack")]).toEqual([["InstanceRefresh"], []]);
});

test("two ASGs that are refreshed together do not hide a bad image from each other", async () => {
  const groups = ["blue", "green"].map((name) => group(name));
  const { cloud, pass, readyCount, logged } = await refreshOnto({ ...CRASHES, afterMs: 20 * SECOND }, { groups });
  cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: "green", Preferences: LAUNCH_FIRST });

  await pass(HOUR);

  expect([logged("BrakeApplied").length, readyCount("web")]).toEqual([2, 12]);
});

test("one replica that was broken already does not turn the brake off for the rest", async () => {
  const apps = [app("web", [...SIX, 0, 1], { broken: { as: "crash", replicas: 1 } })];
  const { pass, readyCount, logged } = await refreshOnto(CRASHES, { apps });

  await pass(HOUR);

  expect([logged("BrakeApplied").length, readyCount("web") >= 7]).toEqual([1, true]);
});

test("a new leader still knows that the only replica was Ready before it moved", async () => {
  const { world, pass, until, evicted, readyCount, logged } = await refreshOnto(CRASHES, {
    apps: [app("web", [0], { kind: "StatefulSet" })],
  });
  await until(() => evicted().length > 0);
  await pass(30 * SECOND);

  world.leader().kill();
  await pass(HOUR);

  expect([logged("BrakeApplied").length, readyCount("web")]).toEqual([1, 1]);
});

test("the trial period waits for a first pod that is slow to stop", async () => {
  const slow = { kind: "StatefulSet", stopMs: 90 * SECOND, graceMs: 2 * MINUTE } as const;
  const apps = SIX.map((index) => app(`db${index}`, [index], slow));
  const { pass, evicted } = await refreshOnto(
    { as: "crash", apps: apps.map(({ name }) => name) },
    { apps: [...apps, app("web", [])] },
  );

  await pass(HOUR);

  expect(new Set(evicted()).size).toBe(1);
});

test("the brake stays off for an only replica that always took long to start", async () => {
  const fixture = await policyFixture({ apps: [app("web", [0], { kind: "StatefulSet", startMs: 7 * MINUTE })] });
  await fixture.pass(10 * MINUTE);

  fixture.startRefresh(LAUNCH_FIRST);
  await fixture.pass(HOUR);

  expect([fixture.logged("BrakeApplied"), fixture.evicted()]).toEqual([[], ["web-0"]]);
});

test("an ASG that goes to zero does not put a newer one on trial for what has long failed there", async () => {
  const groups = [group("blue"), group("spare", { desired: 1 }), group("green", { desired: 0 })];
  const { world, cloud, pass, logged } = await policyFixture({
    groups,
    apps: [app("web", [0, 1]), { name: "agent", kind: "DaemonSet" }],
  });
  world.kubelets.podFault = { as: "crash", apps: ["agent"] };
  cloud.setDesired("green", 2);
  await pass(HOUR);

  cloud.setDesired("spare", 0);
  await pass(20 * MINUTE);

  expect(logged("BrakeApplied")).toEqual([]);
});

test("auto-refresh does not try the failed image again, and takes the next one", async () => {
  const groups = [
    group("blue", { tags: { ...OUR_TAGS, "lastcall/auto-refresh": "true" }, launchTemplate: { version: "$Latest" } }),
  ];
  const { world, pass, startRefresh, onBlue, logged } = await policyFixture({ groups, apps: [app("web", [0, 1, 2])] });
  world.kubelets.podFault = CRASHES;
  newVersion(world, "blue");
  startRefresh({ ...LAUNCH_FIRST, InstanceWarmup: 600 });
  await pass(15 * MINUTE);

  onBlue("CancelInstanceRefresh", { WaitForTransitioningInstances: false });
  await pass(20 * MINUTE);
  expect([logged("RefreshStarted"), brakesOf(world)[0].stage]).toEqual([[], "stopped"]);

  world.kubelets.podFault = undefined;
  newVersion(world, "blue");
  await pass(HOUR);
  expect([logged("RefreshStarted").length, brakesOf(world)]).toEqual([1, []]);
});

test("a failed pod with local data is not moved back, even if that data is replaceable", async () => {
  const annotations = { "lastcall/local-data": "replaceable" };
  const db = app("db", [0, 1, 2], { kind: "StatefulSet", disk: "host-path", annotations });
  const { pass, said } = await refreshOnto({ as: "crash", apps: ["db"] }, { apps: [db] });

  await pass(30 * MINUTE);

  expect([said("BrakeApplied").length, said("MovedBack")]).toEqual([1, []]);
});
