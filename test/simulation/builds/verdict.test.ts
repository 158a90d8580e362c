/** The verdict is right in both directions, whatever kind of rollout it is asked about. */
import { expect, test } from "vitest";
import { BRAKES } from "../../../src/core/verdict/brake.ts";
import { group, leftoversIn, newVersion, refreshesOf } from "../rollouts/fixture.ts";
import { pass, run } from "../rollouts/operator.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { brakesOf, historyOf, overrule, rolloutsOf } from "../world/controls.ts";
import { buildFixture, LAUNCH_FIRST } from "./fixture.ts";
import { ROLLBACK, ROLLOUTS, useVersion } from "./rollouts.ts";
import { BAD_BUILDS, POOL } from "./troubles.ts";

const WEB = { name: "web", replicas: 6 };
const FAILS_LATER = { as: "crash", afterMs: 30 * SECOND, apps: ["web"] } as const;
const LATEST = { launchTemplate: { version: "$Latest" } };

test.for(["oldestFirst", "newestFirst"] as const)(
  "an app that the first node does not run has a trial of its own (%s)",
  async (victimOrder) => {
    const apps = [
      { name: "other", replicas: 2, on: [0, 3] },
      { ...WEB, on: [1, 1, 1, 2, 2, 2] },
    ];
    const s = await buildFixture({ desired: 4 }, { apps, switches: { victimOrder } });
    s.spoil(FAILS_LATER);

    s.apply(LAUNCH_FIRST, "2");
    await s.untilSaid("BrakeApplied");
    await pass(s.world, HOUR);

    expect([s.lowestReady.web, s.readyCount("web")]).toEqual([5, 6]);
    expect(s.said("RolloutVerdict").map(({ text }) => text)).toContainEqual(expect.stringContaining("have passed"));
    expect(rolloutsOf(s.world)).toMatchObject([{ cause: "refresh", verdict: "failed" }]);
  },
);

test("apps are tried side by side, so that ten cost a refresh no more time than one", async () => {
  async function minutesFor(count: number) {
    const apps = Array.from({ length: count }, (_, index) => ({ ...WEB, name: `app${index}` }));
    const { world, apply } = await buildFixture({}, { apps, nodeSize: { podsPerNode: 60 } });
    const startMs = world.clock.now();
    apply(LAUNCH_FIRST, "2");
    await pass(world, HOUR, () => refreshesOf(world)[0] === "Successful");
    return (world.clock.now() - startMs) / MINUTE;
  }

  expect(await minutesFor(10)).toBeLessThan((await minutesFor(1)) + 0.5);
});

test.for([
  ["a launch template version", LATEST, (world) => newVersion(world, "blue")],
  [
    "the AMI behind a parameter",
    { launchTemplate: { version: "1", imageId: "resolve:ssm:/eks/ami" } },
    ({ cloud }) => cloud.apply("ssm", "PutParameter", { Name: "/eks/ami", Value: "ami-2" }),
  ],
] as const)("a node of the old build that joins after the start does not vouch for %s", async ([, blue, change]) => {
  const s = await buildFixture(blue, { apps: [WEB] });
  s.world.cloud.setDesired("blue", 4);
  await pass(s.world, 5 * SECOND);
  const earlier = s.world.instances().map(({ id }) => id);
  s.spoil(FAILS_LATER, ({ id }) => !earlier.includes(id));

  change(s.world);
  s.apply({ ...LAUNCH_FIRST, InstanceWarmup: 120 });
  await s.untilSaid("BrakeApplied");

  await pass(s.world, 10 * MINUTE);
  expect([s.lowestReady.web, s.readyCount("web")]).toEqual([5, 6]);
  expect(rolloutsOf(s.world)).toMatchObject([{ late: [earlier[3]] }]);
});

test("a node that is launched while its refresh is still known as Pending is a new node", async () => {
  const s = await buildFixture({}, { apps: [WEB] });
  s.spoil(FAILS_LATER);
  s.onBlue("SuspendProcesses", { ScalingProcesses: ["Launch"] });
  s.apply(LAUNCH_FIRST, "2");
  await s.world.clock.advance(0);
  const [refresh] = s.world.cloud.group("blue").refreshes;
  refresh.StartTime = undefined;
  await pass(s.world, MINUTE);

  const StartTime = new Date(s.world.clock.now());
  s.onBlue("ResumeProcesses", { ScalingProcesses: ["Launch"] });
  await pass(s.world, 10 * SECOND);
  Object.assign(refresh, { StartTime });
  await pass(s.world, 15 * MINUTE);

  expect(rolloutsOf(s.world)).toMatchObject([{ verdict: "failed" }]);
  expect(rolloutsOf(s.world)[0].late).toBeUndefined();
  expect(s.lowestReady.web).toBe(5);
});

test("when $Latest moves during a refresh, what has passed on the one version is tried on the next", async () => {
  const s = await buildFixture({ desired: 6, ...LATEST }, { apps: [{ ...WEB, replicas: 12 }] });
  s.spoil(FAILS_LATER, ({ template }) => template.version === 4);
  newVersion(s.world, "blue");
  s.apply(LAUNCH_FIRST);
  await pass(s.world, HOUR, () => rolloutsOf(s.world)[0]?.verdict === "passed");

  newVersion(s.world, "blue");
  await s.untilSaid("BrakeApplied");

  expect(s.said("BrakeApplied")[0].text).toMatch(/fail on the new nodes of blue \(version 4 of blue/);
  expect([s.lowestReady.web >= 9, s.readyCount("web")]).toEqual([true, 12]);
});

test("a pod that had a rough start, served well and misses one probe stops nothing", async () => {
  const s = await buildFixture({}, { apps: [{ name: "web", replicas: 1, on: [0] }] });
  const { api, kubelets, workloads } = s.world;
  const moved = () =>
    workloads
      .podsOf("web")
      .find((pod) => pod.ready && !s.world.firstIds.includes(api.nodeNamed(pod.nodeName).instanceId));
  s.apply({ ...LAUNCH_FIRST, InstanceWarmup: 600 }, "2");
  await pass(s.world, HOUR, () => !!moved());
  const { uid, startedAtMs } = moved();
  api.pods.update(uid, { restarts: 3, lastRun: { endedAtMs: startedAtMs + SECOND, lastedMs: SECOND } });
  await pass(s.world, 4 * MINUTE);

  kubelets.blip(moved(), 10 * SECOND);
  await pass(s.world, 2 * HOUR);

  expect([s.said("BrakeApplied"), refreshesOf(s.world)]).toEqual([[], ["Successful"]]);
});

test.for(["web", "agent"])(
  "the brake lifts by itself after %s has been unable to start for three minutes",
  async (name) => {
    const s = await buildFixture({}, { apps: [WEB, { name: "agent", kind: "DaemonSet" }] });
    s.world.kubelets.outage = { as: "crash", apps: [name], untilMs: s.world.clock.now() + 4 * MINUTE };

    s.apply(LAUNCH_FIRST, "2");
    await pass(s.world, HOUR);

    expect([s.said("BrakeApplied").length, s.said("BrakeLifted").length]).toEqual([1, 1]);
    expect([refreshesOf(s.world), s.lowestReady.web, leftoversIn(s.world)]).toEqual([["Successful"], 5, []]);
  },
);

test("a pod that fails on an ASG that has long served others holds its own node, and closes none", async () => {
  const apps = [{ name: "web", replicas: 1, on: [0] }];
  const s = await buildFixture({ desired: 1 }, { apps }, [group("main", { desired: 0 })]);
  const { cloud, api, kubelets, workloads } = s.world;
  cloud.setDesired("main", 5);
  await pass(s.world, 2 * MINUTE);
  workloads.apply({ name: "shop", replicas: 10 });
  await pass(s.world, HOUR);
  const main = cloud.instancesOf("main").map(({ id }) => id);
  for (const id of main) kubelets.podFaults.set(id, { as: "crash", apps: ["web"] });

  cloud.setDesired("blue", 0);
  await s.untilSaid("BrakeApplied");

  expect(main.flatMap((id) => api.nodeOf(id).taints)).toEqual([]);
  expect([s.openHooks(), s.lowestReady.web]).toEqual([1, 1]);
  expect(s.said("BrakeApplied")[0].text).toMatch(/raise blue again, with the pods kept off main;/);
});

test.for([
  ["rolling update", "rolling-update"],
  ["policy", "policy"],
] as const)("a %s is a rollout like any other: tainted, tried and recorded", async ([kind, cause]) => {
  const s = await buildFixture({ desired: 4 }, { apps: [{ ...WEB, replicas: 8 }] });

  ROLLOUTS[kind].start(s.world);
  await pass(s.world, HOUR, () => s.said("Waiting").some(({ blocker }) => blocker === "trial-period"));
  await pass(s.world, 10 * SECOND);

  const staying = s.world.firstIds.filter((id) => s.world.cloud.instance(id).state === "InService");
  expect(staying.map((id) => s.world.api.nodeOf(id).taints.map(({ key }) => key.split("/")[1]))).toEqual(
    Array(3).fill(["lastcall-outdated"]),
  );
  expect(rolloutsOf(s.world)).toMatchObject([{ cause, verdict: "proving", from: [{ template: { version: "1" } }] }]);
  await pass(s.world, HOUR);
  expect([s.versions(), leftoversIn(s.world)]).toEqual([[2, 2, 2, 2], []]);
  expect(new Set(historyOf(s.world).departures.map((each) => each.cause))).toEqual(
    new Set([cause === "policy" ? "age" : cause]),
  );
});

test("a build that lacks an app's label is stopped at its first node, before that app's turn", async () => {
  const apps = [{ ...WEB, on: Array(6).fill(3), nodeSelector: POOL }];
  const s = await buildFixture({ desired: 4 }, { apps, nodeLabels: () => POOL });
  BAD_BUILDS["a label is missing"](s.world);

  ROLLOUTS.policy.start(s.world);
  await s.untilSaid("BrakeApplied");
  await pass(s.world, HOUR);

  expect(s.said("BrakeApplied")[0].text).toContain("Deployment default/web (needs a label that they lack)");
  expect(s.versions()).toEqual([1, 1, 1, 2]);
});

test("the brake brings back every app that fails, however many", async () => {
  const apps = Array.from({ length: 26 }, (_, index) => ({
    name: `app${index}`,
    replicas: 2,
    on: [0, 1],
    budgets: [1],
  }));
  const s = await buildFixture({ desired: 2 }, { apps, nodeSize: { podsPerNode: 110 } });
  s.spoil({ as: "crash", afterMs: 45 * SECOND, apps: apps.map(({ name }) => name) });

  s.apply(LAUNCH_FIRST, "2");
  await s.untilSaid("BrakeApplied");
  await pass(s.world, 20 * MINUTE);

  expect(apps.map(({ name }) => s.readyCount(name))).toEqual(Array(26).fill(2));
});

/** Two nodes of version 1 with `web`, beside six of version 2 that have served `shop` for hours and would break `web`. */
async function withStragglers() {
  const s = await buildFixture({ desired: 2 }, { apps: [{ name: "web", replicas: 2, on: [0, 1] }] });
  s.spoil({ as: "crash", apps: ["web"] });
  useVersion(s.world, "2");
  s.world.cloud.setDesired("blue", 8);
  await pass(s.world, 5 * MINUTE);
  s.world.workloads.apply({ name: "shop", replicas: 24 });
  await pass(s.world, 6 * HOUR);
  const taints = () =>
    s.world.api.nodes
      .all()
      .filter(({ instanceId }) => !s.world.firstIds.includes(instanceId))
      .flatMap((node) => node.taints);
  return { ...s, taints };
}

test("a scale-in that takes an outdated node is no rollout, and its app keeps its limit all the same", async () => {
  const s = await withStragglers();

  s.world.cloud.scaleIn(s.world.firstIds[0]);
  await pass(s.world, 30 * MINUTE);

  expect([rolloutsOf(s.world), s.taints(), s.lowestReady.web]).toEqual([[], [], 2]);
});

test("nodes of the failed build that have long served other apps stay open, until they are rolled back", async () => {
  const s = await withStragglers();

  s.onBlue("TerminateInstanceInAutoScalingGroup", {
    InstanceId: s.world.firstIds[0],
    ShouldDecrementDesiredCapacity: false,
  });
  await s.untilSaid("BrakeApplied");
  expect([s.taints(), s.openHooks()]).toEqual([[], 1]);

  expect(await run(s.world, ROLLBACK)).toMatchObject({ result: "done" });
  expect([s.versions(), s.lowestReady.web]).toEqual([Array(8).fill(1), 2]);
});

test("--on-bad-image alert does not stop replacement by policy", async () => {
  const apps = [WEB, { name: "agent", kind: "DaemonSet" }] as const;
  const s = await buildFixture({}, { apps, policy: { onBadImage: "alert" } });
  s.spoil({ as: "crash", afterMs: 20 * SECOND, apps: ["agent"] });

  ROLLOUTS.policy.start(s.world);
  await pass(s.world, 2 * HOUR);

  expect(s.versions()).toEqual([2, 2, 2]);
});

test("while a node is held for room, the refresh opens no hook on that app's other nodes, and goes on when it ends", async () => {
  const apps = [{ ...WEB, replicas: 3, on: [0, 1, 2], broken: { as: "no-image", newPods: true } }] as const;
  const s = await buildFixture(
    {},
    { apps, switches: { refreshWaitsForHooks: false }, policy: { onBadImage: "alert" } },
  );

  s.apply({ ...LAUNCH_FIRST, InstanceWarmup: 300 }, "2");
  await pass(s.world, 2 * HOUR);

  expect([s.openHooks(), s.suspended()]).toEqual([1, ["InstanceRefresh"]]);
  expect(s.said("RefreshSuspended")[0].text).toContain("has pods on the nodes that are next");
  s.world.workloads.apply({ name: "web", broken: undefined });
  await pass(s.world, HOUR);
  expect([s.versions(), s.suspended()]).toEqual([[2, 2, 2], []]);
});

test("the brake stays on when its only failed node is ended, and the ASG launches the same build again", async () => {
  const s = await buildFixture({}, { apps: [WEB], switches: { pendingMs: 20 * SECOND } });
  s.spoil(FAILS_LATER);
  ROLLOUTS.policy.start(s.world);
  await s.untilSaid("BrakeApplied");

  s.world.cloud.terminateInstance(s.world.instances().at(-1).id);
  await pass(s.world, HOUR);

  expect([s.said("BrakeLifted"), s.openHooks(), s.readyCount("web")]).toEqual([[], 1, 6]);
});

test("a brake that the last release stored is kept, and the suspension that it made is ended with it", async () => {
  const s = await buildFixture({}, { apps: [WEB] });
  const { api } = s.world;
  s.spoil(FAILS_LATER);
  s.apply(LAUNCH_FIRST, "2");
  await s.untilSaid("BrakeApplied");
  const { group: name, holds, trial, stage, at, builds, since, workloads } = brakesOf(s.world)[0];
  const released = workloads.map(({ namespace, owner, name, symptom }) => ({ namespace, owner, name, symptom }));
  const brakes = [{ group: name, holds, trial, stage, at, builds, since, suspended: true, workloads: released }];

  for (const replica of s.world.running()) replica.kill();
  const lease = api.leases.get("lastcall");
  const { "lastcall/rollouts": _, "lastcall/suspensions": __, ...annotations } = lease.annotations;
  api.writeLease(
    "lastcall",
    { ...lease, annotations: { ...annotations, [BRAKES.key]: BRAKES.write({ v: 1, brakes }) } },
    lease,
  );
  await pass(s.world, 30 * MINUTE);

  expect([s.suspended(), s.openHooks(), brakesOf(s.world)[0].stage]).toEqual([["InstanceRefresh"], 1, "stopped"]);
  s.world.kubelets.podFaults.clear();
  overrule(s.world, "blue");
  await pass(s.world, MINUTE);
  expect(s.said("RefreshResumed").at(-1).atMs).toBeGreaterThan(at + 30 * MINUTE);
});
