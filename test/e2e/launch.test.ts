import type { Lab } from "../lab/lab.ts";
import type { NodeOptions } from "../lab/machines.ts";
import { expect, test, until } from "./support/fixture.ts";
import { CONTINUED, endingsOf, readyHook, untilHeartbeats, untilLaunched } from "./support/hooks.ts";

async function gatedGroup(lab: Lab, newcomers: NodeOptions = {}) {
  const machines = await lab.group("blue", { hooks: [lab.drainHook(), readyHook(lab, { timeoutSeconds: 8 })] });
  lab.machines.configure("blue", newcomers);
  return machines;
}

function launchOne(lab: Lab) {
  lab.cloud.setDesired("blue", 4);
  return untilLaunched(lab, "blue", 3);
}

/** Its machines register a Node that never turns Ready. */
function refreshToBadImage(lab: Lab, Preferences: object) {
  lab.machines.configure("blue", { readyMs: "never" }, 2);
  const version = { LaunchTemplateName: "blue", LaunchTemplateData: { ImageId: "ami-bad" } };
  lab.cloud.apply("ec2", "CreateLaunchTemplateVersion", version);
  lab.cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: "blue", Preferences });
}

const refreshStatus = (lab: Lab) => lab.cloud.group("blue").refreshes[0].Status;
const LAUNCH_FIRST = { MinHealthyPercentage: 100, MaxHealthyPercentage: 140, InstanceWarmup: 0 };

test("a launch is held, with heartbeats, until the Node and then its DaemonSets are Ready", async ({ lab }) => {
  await gatedGroup(lab, { readyMs: "never" });
  await lab.apps.daemonSet("cni");
  const controller = await lab.startController();

  const d = await launchOne(lab);
  await untilHeartbeats(lab, 2, d);
  lab.cluster.kubelet.silence(d.node);
  await lab.cluster.markReady(d.node);
  await until(() => controller.logged("Waiting").some(({ msg }) => msg.includes("DaemonSet default/cni")));
  expect(lab.isWaiting(d)).toBe(true);

  lab.cluster.kubelet.resume(d.node);
  await controller.untilLogged("Joined", { instanceId: d.id });
  expect(endingsOf(lab, d)).toMatchObject([CONTINUED]);
});

test("a DaemonSet that fails on the other nodes too does not hold a launch", async ({ lab }) => {
  await gatedGroup(lab);
  await lab.apps.daemonSet("broken", { fault: "crash-loop" });
  const controller = await lab.startController();

  const d = await launchOne(lab);

  await controller.untilLogged("Joined", { instanceId: d.id });
  expect(endingsOf(lab, d)).toMatchObject([CONTINUED]);
});

test("a refresh that launches first is cancelled over a bad image, and loses no healthy node", async ({ lab }) => {
  const blue = await gatedGroup(lab);
  const controller = await lab.startController({ flags: ["--join-timeout", "2s"] });

  refreshToBadImage(lab, LAUNCH_FIRST);

  await controller.untilLogged("RefreshCancelled", { group: "blue" });
  await expect.poll(() => refreshStatus(lab)).toBe("Cancelled");
  expect(controller.logged("BadImage")).toHaveLength(1);
  expect(blue.map(({ id }) => lab.cloud.instance(id).state)).toEqual(Array(3).fill("InService"));
});
