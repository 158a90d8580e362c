import { expect, test } from "vitest";
import { MINUTE, SECOND } from "../world/clock.ts";
import { app, group, policyFixture } from "./fixture.ts";

const OUTDATED_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/lastcall-outdated";
const [SOFT, HARD] = ["PreferNoSchedule", "NoSchedule"];
/** Launches new machines, and terminates none within the test's time. */
const LAUNCH_ONLY = { MinHealthyPercentage: 100, MaxHealthyPercentage: 200, InstanceWarmup: 3600 };

const effectsOn = ({ world }, ids: string[]) =>
  ids.map((id) => world.api.nodeOf(id).taints.find(({ key }) => key === OUTDATED_TAINT)?.effect);
const untilAll = (s, ids: string[], effect: string) =>
  s.until(() => effectsOn(s, ids).every((each) => each === effect));

test("a refresh known only from its first hook taints every old node before any eviction, so each pod moves once", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1, 2, 0, 1, 2])] });
  const { queue, api } = s.world;
  const hardTaintOn = (id: string) => api.nodeOf(id).taints.find(({ effect }) => effect === HARD)?.effect;
  const send = queue.send.bind(queue);
  let effectsAtFirstEviction: string[] | undefined;
  queue.send = (body) => (effectsAtFirstEviction || !body.includes("Instance Refresh")) && send(body);
  s.world.on("call", ({ action }) => {
    if (action === "evict pods") effectsAtFirstEviction ??= s.ids.map((id) => hardTaintOn(id));
  });

  s.startRefresh({ InstanceWarmup: 60 });
  for (const id of s.ids) await s.untilGone(id);
  await s.until(() => s.cloud.group("blue").refreshes[0].Status === "Successful" && s.readyCount("web") === 6);
  await s.pass(MINUTE);

  expect(effectsAtFirstEviction).toEqual([HARD, HARD, HARD]);
  expect(s.evicted()).toHaveLength(6);
  expect(api.nodes.all().map(({ taints, annotations }) => [taints, annotations])).toEqual(Array(3).fill([[], {}]));
});

test("the taint softens while the refresh waits at a checkpoint", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1, 2], { stopMs: 20 * SECOND })] });

  s.startRefresh({ InstanceWarmup: 0, CheckpointPercentages: [30, 100], CheckpointDelay: 3600 });
  const leaving = await s.until(() => s.ids.find(s.isWaiting));
  const staying = s.ids.filter((id) => id !== leaving);
  await untilAll(s, staying, HARD);
  await s.pass(5 * MINUTE);

  expect(effectsOn(s, staying)).toEqual([SOFT, SOFT]);
});

test("the taint softens while the refresh is suspended, and hardens when it resumes", async () => {
  const s = await policyFixture();
  s.startRefresh(LAUNCH_ONLY);
  await untilAll(s, s.ids, HARD);

  s.onBlue("SuspendProcesses", { ScalingProcesses: ["InstanceRefresh"] });
  await s.pass(MINUTE);
  expect(effectsOn(s, s.ids)).toEqual([SOFT, SOFT, SOFT]);
  s.onBlue("ResumeProcesses", { ScalingProcesses: ["InstanceRefresh"] });
  await s.pass(MINUTE);
  expect(effectsOn(s, s.ids)).toEqual([HARD, HARD, HARD]);
});

test("a pod that the new node cannot hold goes Pending for the autoscaler to see, and then one zone is softened", async () => {
  const apps = [app("web", [0, 1, 2, 3], { cpuMillis: 1000 })];
  // Otherwise the brake would stop a build that is too small for the app.
  const s = await policyFixture({ groups: [group("blue", { desired: 4 })], apps, flags: { onBadImage: "alert" } });
  s.world.kubelets.cpuMillis = 500;

  s.startRefresh({ InstanceWarmup: 3600 });
  const leaving = await s.until(() => s.ids.find(s.isWaiting));
  const staying = s.ids.filter((id) => id !== leaving);
  await s.until(() => s.podNamed("web-5")?.unschedulable);
  expect(effectsOn(s, staying)).toEqual([HARD, HARD, HARD]);
  await s.until(() => s.readyCount("web") === 4);
  await s.pass(10 * MINUTE);

  const isInFirstZone = (id: string) => s.cloud.instance(id).zone === "us-east-1a";
  expect(effectsOn(s, staying)).toEqual(staying.map((id) => (isInFirstZone(id) ? SOFT : HARD)));
});

test("no zone is softened for a stuck pod while capacity is on its way", async () => {
  const s = await policyFixture({ groups: [group("blue", { desired: 2 }), group("slow", { desired: 0 })], apps: [] });
  s.world.kubelets.cpuMillis = 500;
  s.startRefresh(LAUNCH_ONLY);
  await untilAll(s, s.ids, HARD);
  await s.pass(MINUTE);
  s.stallBoots();
  s.cloud.setDesired("slow", 1);

  s.world.workloads.apply({ name: "db", cpuMillis: 1000 });
  // A quarter of --room-timeout is the wait with nothing on its way.
  await s.pass(s.world.policy.roomTimeoutMs / 2);
  expect(effectsOn(s, s.ids)).toEqual([HARD, HARD]);

  s.markReady(s.cloud.instancesOf("slow")[0].id);
  await s.until(() => s.readyCount("db") === 1);
  expect(effectsOn(s, s.ids)).toContain(SOFT);
});
