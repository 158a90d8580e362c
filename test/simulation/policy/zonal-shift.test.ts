/** A zone that traffic has been shifted away from looks healthy: its nodes and pods are Ready, and so are its targets. */
import { expect, test } from "vitest";
import { buildFixture, LAUNCH_FIRST } from "../builds/fixture.ts";
import { READY } from "../fixture.ts";
import { leftoversIn, refreshesOf, rolloutFixture } from "../rollouts/fixture.ts";
import { aborting, cutover, Operator, pass, rotate, run } from "../rollouts/operator.ts";
import { OUR_TAGS } from "../scenario.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { shiftClusterFrom } from "../world/zonal-shift.ts";
import { targetGroup } from "./balancer.ts";
import { app, group, policyFixture } from "./fixture.ts";

const [A, B, C] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const zones = [A, B, C];

/** The fewest Ready pods that the app has had outside zone A. */
function watchServing({ api, workloads }, name: string) {
  const serves = ({ ready, stopping, nodeName }) => ready && !stopping && api.nodeNamed(nodeName)?.zone !== A;
  let lowest = workloads.podsOf(name).filter(serves).length;
  api.pods.listeners.add(() => {
    lowest = Math.min(lowest, workloads.podsOf(name).filter(serves).length);
  });
  return () => lowest;
}

test("a Deployment gets a copy first when its other replica is in the shifted zone, whatever its PDB allows", async () => {
  const s = await policyFixture({ groups: [group("blue", { zones })], apps: [app("web", [0, 1], { budgets: [1] })] });
  shiftClusterFrom(s.world, A);
  const lowest = watchServing(s.world, "web");

  s.cloud.scaleIn(s.ids[1]);
  await s.untilGone(s.ids[1]);

  expect(lowest()).toBe(1);
});

test("a StatefulSet with a member in the shifted zone loses no other until the shift ends", async () => {
  const apps = [app("db", [0, 1, 2], { kind: "StatefulSet" })];
  const s = await policyFixture({ groups: [group("blue", { zones })], apps });
  const end = shiftClusterFrom(s.world, A);

  s.cloud.scaleIn(s.ids[1]);
  await s.pass(HOUR);
  expect(s.evicted()).toEqual([]);
  expect(s.logged("Blocked").at(-1).text).toContain("zonal shift");

  end();
  await s.untilGone(s.ids[1]);
  expect(s.lowestReady.db).toBe(2);
});

test("pods leave the shifted zone as they would any other", async () => {
  const apps = [app("db", [0, 0, 1], { kind: "StatefulSet" })];
  const s = await policyFixture({ groups: [group("blue", { zones })], apps });
  shiftClusterFrom(s.world, A);
  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);
  expect([s.lowestReady.db, s.cutOff]).toEqual([2, []]);
});

test("a node that an autoscaler could add in the shifted zone is no room", async () => {
  const tags = { ...OUR_TAGS, "k8s.io/cluster-autoscaler/enabled": "true" };
  const apps = [app("db", [1], { kind: "StatefulSet", nodeSelector: { "topology.kubernetes.io/zone": A } })];
  const s = await policyFixture({ groups: [group("blue", { zones: [B, A], desired: 2, tags })], apps });
  shiftClusterFrom(s.world, A);

  s.cloud.scaleIn(s.ids[1]);
  await s.pass(HOUR);

  expect([s.evicted(), s.isWaiting(s.ids[1])]).toEqual([[], true]);
});

test("a DaemonSet's pod in the shifted zone is not the endpoint that remains", async () => {
  const apps = [{ name: "ingress", kind: "DaemonSet", service: "cluster-ip", startMs: 100 * SECOND } as const];
  const groups = [group("blue", { zones: [A, B], desired: 2 })];
  const s = await policyFixture({ groups, apps });
  await s.pass(3 * MINUTE);
  shiftClusterFrom(s.world, A);
  const lowest = watchServing(s.world, "ingress");

  s.replace(s.ids[1]);
  await s.untilGone(s.ids[1]);

  expect(lowest()).toBe(1);
});

test.for([
  ["targets", "shiftedTargets", true],
  ["dns", "shiftedTargets", true],
  // ELB then does not say which zone it is.
  ["dns", "everyTarget", false],
] as const)("a target is the last if the other is shifted away (by %s, shown on %s): %s", async (row) => {
  const [zonalShift, dnsOverrideOn, waits] = row;
  const s = await policyFixture({ groups: [group("blue", { desired: 2 })], apps: [], switches: { dnsOverrideOn } });
  const { model, register } = targetGroup(s.world, s.ids, 0);
  await s.pass(SECOND);
  Object.assign(model, { zonalShift, healthyAfterMs: 2 * MINUTE });
  s.cloud.on("poweredOn", ({ id }) => s.world.clock.after(0, () => register(id)));
  s.cloud.startZonalShift(A);

  s.replace(s.ids[1]);
  await s.untilGone(s.ids[1]);

  expect(s.endings(s.ids[1])[0].at >= 120).toBe(waits);
});

test("a target that is shifted away is still deregistered", async () => {
  const s = await policyFixture({ apps: [] });
  const { model, statesAtRelease } = targetGroup(s.world, s.ids, 30);
  model.zonalShift = "targets";
  s.cloud.startZonalShift(A);
  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);
  expect(statesAtRelease).toEqual([undefined]);
});

test("a rotation drains no node onto a spare whose target is shifted away", async () => {
  const world = await rolloutFixture([group("blue", { desired: 2, targetGroups: ["ingress"] })]);
  for (const balancer of world.cloud.group("blue").balancers) balancer.zonalShift = "targets";
  world.cloud.startZonalShift(A);

  const ending = await run(world, rotate({}, [world.firstIds[1]]));

  expect(ending).toMatchObject({ result: "halted", reason: expect.stringContaining("zonal shift") });
  expect(world.cloud.healthyTargets("ingress")).toContain(world.firstIds[1]);
});

test("a node of the shifted zone is not replaced by policy until the shift ends", async () => {
  const s = await policyFixture({ groups: [group("blue", { zones })], apps: [], flags: { repairAfter: "5m" } });
  const end = shiftClusterFrom(s.world, A);
  s.world.kubelets.kill(s.ids[0]);

  await s.pass(HOUR);
  expect(s.calls("TerminateInstanceInAutoScalingGroup")).toEqual([]);
  expect(s.logged("PassedOver")[0].text).toContain("zonal shift");

  end();
  await s.until(() => s.calls("TerminateInstanceInAutoScalingGroup").length > 0, HOUR);
});

test("an aborted cutover leaves the cordons that a shift now wants", async () => {
  const world = await rolloutFixture([group("blue"), group("green", { desired: 0, zones: [B] })]);
  const operator = new Operator(world, cutover({ soak: "1h" }));
  await pass(world, 15 * MINUTE);
  operator.kill();
  const end = shiftClusterFrom(world, A);

  expect(await run(world, aborting(cutover()))).toMatchObject({ result: "done" });

  expect(world.firstIds.map((id) => world.api.nodeOf(id).cordoned)).toEqual([true, false, true]);
  end();
  expect(leftoversIn(world)).toEqual([]);
});

test("a node that is being drained is cordoned again when the shift's end uncordons it", async () => {
  const s = await policyFixture({ apps: [app("web", [0], { budgets: [0] })] });
  const end = shiftClusterFrom(s.world, A);
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(MINUTE);
  end();
  await s.pass(5 * SECOND);
  expect(s.isFenced(s.ids[0])).toBe(true);
});

const WEB = { name: "web", replicas: 4 };

test("a refresh whose canary is in the shifted zone takes no old node and blames no build, and goes on afterwards", async () => {
  const s = await buildFixture({ zones: [B, C], desired: 2 }, { apps: [WEB] });
  s.onBlue("UpdateAutoScalingGroup", { AvailabilityZones: zones });
  const end = shiftClusterFrom(s.world, A);

  s.apply(LAUNCH_FIRST, "2");
  await pass(s.world, HOUR);
  expect(s.versions()).toEqual([1, 1, 2]);
  end();
  await pass(s.world, HOUR);

  expect([s.said("BrakeApplied"), refreshesOf(s.world)]).toEqual([[], ["Successful"]]);
});

test("pods that fail in the shifted zone are no fault of its build", async () => {
  const agent = { name: "agent", kind: "DaemonSet" } as const;
  const s = await buildFixture({ zones }, { apps: [WEB, agent] });
  const { kubelets, workloads } = s.world;
  const end = shiftClusterFrom(s.world, A);
  let isImpaired = true;
  s.spoil({ as: "crash", apps: ["agent"] }, ({ zone }) => isImpaired && zone === A);

  s.apply(LAUNCH_FIRST, "2");
  await pass(s.world, HOUR);
  isImpaired = false;
  kubelets.podFaults.clear();
  kubelets.retry(workloads.podsOf("agent"));
  await pass(s.world, MINUTE);
  end();
  await pass(s.world, HOUR);

  expect([s.said("BrakeApplied"), refreshesOf(s.world)]).toEqual([[], ["Successful"]]);
});

test("a build that fails in the other zones is still stopped", async () => {
  const s = await buildFixture({ zones, zonalShift: "IgnoreUnhealthy" }, { apps: [WEB] });
  shiftClusterFrom(s.world, A);
  s.world.cloud.startZonalShift(A);
  s.spoil({ as: "crash", apps: ["web"] });

  s.apply(LAUNCH_FIRST, "2");
  await s.untilSaid("BrakeApplied");

  expect(s.lowestReady.web).toBeGreaterThanOrEqual(3);
});

test.for([[[]], [[READY]]])("instances that do not join in the shifted zone are no bad image (%#)", async ([hooks]) => {
  const s = await buildFixture({ zones, hooks: [...group("blue").hooks, ...hooks] }, { apps: [WEB] });
  shiftClusterFrom(s.world, A);
  s.world.cloud.on("poweredOn", ({ id, zone }) => zone === A && s.world.kubelets.kill(id));

  s.apply(LAUNCH_FIRST, "2");
  await pass(s.world, 50 * MINUTE);

  expect([s.said("BadImage"), s.versions().filter((version) => version === 1).length]).toEqual([[], 3]);
});

test("a rotation whose spare is in the shifted zone adds another, and takes no pod down for it", async () => {
  const apps = [app("db", [0, 1, 2], { kind: "StatefulSet", cpuMillis: 3000 })];
  const world = await rolloutFixture([group("blue", { zones: [B, C] })], { apps });
  world.cloud.apply("autoscaling", "UpdateAutoScalingGroup", {
    AutoScalingGroupName: "blue",
    AvailabilityZones: zones,
  });
  shiftClusterFrom(world, A);
  const lowest = watchServing(world, "db");

  expect(await run(world, rotate({}, [world.firstIds[0]]))).toMatchObject({ result: "done" });

  await pass(world, 5 * MINUTE);
  expect([lowest(), world.workloads.podsOf("db").filter(({ ready }) => ready).length]).toEqual([2, 3]);
});
