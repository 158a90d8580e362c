import { nodePath } from "../lab/kube/api.ts";
import { mounting } from "../lab/kube/attacher.ts";
import type { Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { nodeWrites } from "../lab/observer/node-history.ts";
import { evictions, expect, sleep, test, until } from "./support/fixture.ts";
import {
  HARD,
  outdatedEffect,
  routeRefreshEvents,
  SHIELD,
  SOFT,
  startRefresh,
  untilUnschedulable,
  untilWhole,
} from "./support/replacement.ts";

/** Launches new machines, and terminates none within the test's time. */
const LAUNCH_ONLY = { MinHealthyPercentage: 100, MaxHealthyPercentage: 200, InstanceWarmup: 600 };
/** Replaces one machine, and no other within the test's time. */
const FIRST_ONLY = { InstanceWarmup: 600 };

const effectsOn = (lab: Lab, machines: Machine[]) => machines.map((machine) => outdatedEffect(lab.node(machine)));
const annotationsOn = (lab: Lab, machine: Machine) => lab.node(machine).metadata.annotations ?? {};

function newMachines(lab: Lab, old: Machine[], count: number) {
  return until(() => {
    const fresh = lab.machinesOf("blue").filter((each) => lab.node(each) && !old.some(({ id }) => id === each.id));
    return fresh.length === count && fresh;
  });
}

function addTemplateVersion(lab: Lab) {
  const input = { LaunchTemplateName: "blue", LaunchTemplateData: { ImageId: "ami-0000000000000002" } };
  lab.cloud.apply("ec2", "CreateLaunchTemplateVersion", input);
}

test("a refresh known only from its first hook taints every old node before any eviction, so each pod moves once", async ({
  lab,
}) => {
  const old = await lab.group("blue", { nodes: { joinMs: 300 } });
  const on = old.map(({ node }) => node);
  await lab.apps.deployment("web", { on: [...on, ...on, ...on] });
  await lab.startController();

  await startRefresh(lab, { InstanceWarmup: 2 });
  const first = await until(async () => (await evictions(lab))[0]);
  routeRefreshEvents(lab);
  await lab.untilGone(...old);
  await untilWhole(lab);

  const before = nodeWrites(await lab.plane.audit.calls()).filter(({ atMs }) => atMs <= first.atMs);
  for (const name of on) {
    const { spec } = before.findLast(({ response }) => response.metadata.name === name).response;
    expect(spec.taints, name).toContainEqual(expect.objectContaining({ effect: HARD }));
  }
  expect(lab.observer.app("web").moves).toHaveLength(9);
  const fresh = await newMachines(lab, old, 3);
  await expect.poll(() => fresh.map((machine) => annotationsOn(lab, machine))).toEqual([{}, {}, {}]);
  expect(effectsOn(lab, fresh)).toEqual([undefined, undefined, undefined]);
});

test.for(["CancelInstanceRefresh", "RollbackInstanceRefresh"])(
  "the taint is soft until a replacement is Ready, and %s takes off our marks and no others",
  async (ending, { lab }) => {
    const old = await lab.group("blue", { launchTemplate: { version: "1" } });
    const balancer = await lab.balancer("ingress");
    const foreign = { key: "team", value: "search", effect: SOFT };
    await lab.cluster.taint(old[0].node, foreign);
    lab.machines.configure("blue", { readyMs: "never" });
    addTemplateVersion(lab);
    routeRefreshEvents(lab);
    await startRefresh(lab, LAUNCH_ONLY, {
      DesiredConfiguration: { LaunchTemplate: { LaunchTemplateName: "blue", Version: "2" } },
    });
    const fresh = await newMachines(lab, old, 3);
    const annotate = ({ node }: Machine, value: string) =>
      lab.cluster.api.patch(nodePath(node), { metadata: { annotations: { [SHIELD]: value } } });
    await Promise.all([annotate(fresh[1], "true"), annotate(fresh[2], "false")]);
    await lab.startController();

    await expect.poll(() => effectsOn(lab, old)).toEqual([SOFT, SOFT, SOFT]);
    await lab.cluster.markReady(fresh[0].node);
    await expect.poll(() => effectsOn(lab, old)).toEqual([HARD, HARD, HARD]);
    await expect.poll(() => fresh.map((each) => annotationsOn(lab, each)[SHIELD])).toEqual(["true", "true", "true"]);
    expect(effectsOn(lab, fresh)).toEqual([undefined, undefined, undefined]);
    expect(old.map(balancer.stateOf)).toEqual(["healthy", "healthy", "healthy"]);
    expect(old.map((each) => lab.node(each).spec.unschedulable)).toEqual([undefined, undefined, undefined]);

    // Keeps the surplus machines, so that what is left on them can be seen.
    lab.cloud.apply("autoscaling", "SuspendProcesses", {
      AutoScalingGroupName: "blue",
      ScalingProcesses: ["Terminate"],
    });
    lab.cloud.apply("autoscaling", ending, { AutoScalingGroupName: "blue" });
    await expect.poll(() => old.map((each) => lab.node(each).spec.taints)).toEqual([[foreign], undefined, undefined]);
    await expect
      .poll(() => fresh.map((each) => annotationsOn(lab, each)))
      .toEqual([{}, { [SHIELD]: "true" }, { [SHIELD]: "false" }]);
  },
);

test("a refresh that skips matching instances leaves them untainted", async ({ lab }) => {
  const old = await lab.group("blue", { desired: 2 });
  addTemplateVersion(lab);
  lab.cloud.setDesired("blue", 3);
  const [current] = await newMachines(lab, old, 1);
  routeRefreshEvents(lab);
  await lab.startController();

  await startRefresh(lab, { ...LAUNCH_ONLY, SkipMatching: true });

  await expect.poll(() => effectsOn(lab, [...old, current])).toEqual([HARD, HARD, undefined]);
});

test("the taint softens while the refresh waits at a checkpoint", async ({ lab }) => {
  const old = await lab.group("blue");
  await lab.apps.deployment("web", { on: old.map(({ node }) => node), stopMs: 1000 });
  routeRefreshEvents(lab);
  await lab.startController();

  await startRefresh(lab, { InstanceWarmup: 0, CheckpointPercentages: [30, 100], CheckpointDelay: 600 });
  const leaving = await until(() => old.find(lab.isWaiting));
  const staying = old.filter((each) => each !== leaving);

  await expect.poll(() => effectsOn(lab, staying)).toEqual([HARD, HARD]);
  await expect.poll(() => effectsOn(lab, staying)).toEqual([SOFT, SOFT]);
});

test("the taint softens while the refresh is suspended, and hardens when it resumes", async ({ lab }) => {
  // Nothing announces a suspension, and a short hook makes the sweeps frequent.
  const old = await lab.group("blue", { hooks: [lab.drainHook({ timeoutSeconds: 4 })] });
  const processes = { AutoScalingGroupName: "blue", ScalingProcesses: ["InstanceRefresh"] };
  await lab.startController();
  await startRefresh(lab, LAUNCH_ONLY);
  await expect.poll(() => effectsOn(lab, old)).toEqual([HARD, HARD, HARD]);

  lab.cloud.apply("autoscaling", "SuspendProcesses", processes);
  await expect.poll(() => effectsOn(lab, old)).toEqual([SOFT, SOFT, SOFT]);
  lab.cloud.apply("autoscaling", "ResumeProcesses", processes);
  await expect.poll(() => effectsOn(lab, old)).toEqual([HARD, HARD, HARD]);
});

test("a pod that the new node cannot hold goes Pending for the autoscaler to see, and then one zone is softened", async ({
  lab,
}) => {
  const old = await lab.group("blue", { desired: 4 });
  await lab.apps.deployment("web", { on: old.map(({ node }) => node), cpu: "1" });
  lab.machines.configure("blue", { cpu: "500m" });
  await lab.startController({ flags: ["--room-timeout", "8s"] });

  await startRefresh(lab, FIRST_ONLY);
  const leaving = await until(() => old.find(lab.isWaiting));
  const staying = old.filter((each) => each !== leaving);
  await untilUnschedulable(lab, "web");
  expect(effectsOn(lab, staying)).toEqual([HARD, HARD, HARD]);
  await untilWhole(lab);
  await sleep(1500); // Past the time at which a second zone would be opened.

  const isInFirstZone = ({ id }: Machine) => lab.cloud.instance(id).zone === "us-east-1a";
  expect(effectsOn(lab, staying)).toEqual(staying.map((each) => (isInFirstZone(each) ? SOFT : HARD)));
});

test("the zone of a stuck pod's disk is the one softened, and not while capacity is on its way", async ({ lab }) => {
  const old = await lab.group("blue", { desired: 2 });
  const [slow] = await lab.group("slow", { desired: 1, nodes: { readyMs: "never", cpu: "500m" } });
  await lab.disks.create("data", { zone: lab.cloud.instance(old[1].id).zone });
  lab.machines.configure("blue", { cpu: "500m" });
  await startRefresh(lab, LAUNCH_ONLY);
  await lab.startController({ flags: ["--room-timeout", "8s"] });
  await expect.poll(() => effectsOn(lab, old)).toEqual([HARD, HARD]);

  const started = lab.apps.deployment("db", { cpu: "1", spec: mounting("data") });
  await untilUnschedulable(lab, "db");
  await sleep(3000); // A quarter of --room-timeout is the wait with nothing on its way.
  expect(effectsOn(lab, old)).toEqual([HARD, HARD]);
  await lab.cluster.markReady(slow.node);
  await started;

  expect(effectsOn(lab, old)).toEqual([HARD, SOFT]);
});
