import { nodePath } from "../lab/kube/api.ts";
import { mounting } from "../lab/kube/attacher.ts";
import type { Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { expect, test, until } from "./support/fixture.ts";
import { HARD, outdatedEffect, routeRefreshEvents, SHIELD, SOFT, startRefresh } from "./support/replacement.ts";

/** Launches new machines, and terminates none within the test's time. */
const LAUNCH_ONLY = { MinHealthyPercentage: 100, MaxHealthyPercentage: 200, InstanceWarmup: 600 };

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

test("the zone of a stuck pod's disk is the one softened", async ({ lab }) => {
  const old = await lab.group("blue", { desired: 2 });
  await lab.disks.create("data", { zone: lab.cloud.instance(old[1].id).zone });
  lab.machines.configure("blue", { cpu: "500m" });
  await startRefresh(lab, LAUNCH_ONLY);
  await lab.startController({ flags: ["--room-timeout", "8s"] });
  await expect.poll(() => effectsOn(lab, old)).toEqual([HARD, HARD]);

  await lab.apps.deployment("db", { cpu: "1", spec: mounting("data") });

  expect(effectsOn(lab, old)).toEqual([HARD, SOFT]);
});
