import type { Lab } from "../lab/lab.ts";
import type { NodeOptions } from "../lab/machines.ts";
import { evictions, expect, test, until } from "./support/fixture.ts";
import { ABANDONED, CONTINUED, endingsOf, readyHook, untilHeartbeats, untilLaunched } from "./support/hooks.ts";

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
const TERMINATE_FIRST = { MinHealthyPercentage: 60, InstanceWarmup: 600 };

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

test("an instance that never joins is abandoned after --join-timeout, with the reason", async ({ lab }) => {
  await gatedGroup(lab, { joinMs: "never" });
  const controller = await lab.startController({ flags: ["--join-timeout", "2s"] });
  const launchedAtMs = Date.now();

  const d = await launchOne(lab);

  expect((await controller.untilLogged("JoinFailed", { instanceId: d.id })).msg).toContain("has not registered");
  expect(endingsOf(lab, d)[0]).toMatchObject(ABANDONED);
  expect(endingsOf(lab, d)[0].atMs - launchedAtMs).toBeGreaterThanOrEqual(2000);
});

test("a launch is not abandoned while Nodes cannot be read", async ({ lab }) => {
  await gatedGroup(lab, { readyMs: "never" });
  let isDown = false;
  const controller = await lab.startController({
    flags: ["--join-timeout", "1s"],
    intercept: ({ url }) => (isDown && url.startsWith("/api/v1/nodes") ? 503 : undefined),
  });
  isDown = true;

  const d = await launchOne(lab);
  await untilHeartbeats(lab, 3, d);
  expect(lab.isWaiting(d)).toBe(true);

  await lab.cluster.markReady(d.node);
  await controller.untilLogged("Joined", { instanceId: d.id });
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

test("with --on-bad-image alert, the refresh is reported once and left running", async ({ lab }) => {
  await gatedGroup(lab);
  const controller = await lab.startController({ flags: ["--join-timeout", "2s", "--on-bad-image", "alert"] });

  refreshToBadImage(lab, LAUNCH_FIRST);
  await controller.untilLogged("BadImage", { group: "blue" });
  const failures = controller.logged("JoinFailed").length;
  await until(() => controller.logged("JoinFailed").length > failures);

  expect(controller.logged("BadImage")).toHaveLength(1);
  expect(refreshStatus(lab)).toBe("InProgress");
});

test("a node already waiting on a bad image keeps its pods past --room-timeout, until there is room", async ({
  lab,
}) => {
  const [a, b] = await lab.group("blue", { hooks: [lab.drainHook({ timeoutSeconds: 8 })] });
  await lab.apps.deployment("web", { on: [a.node, b.node] });
  const controller = await lab.startController({ flags: ["--join-timeout", "2s", "--room-timeout", "6s"] });

  refreshToBadImage(lab, TERMINATE_FIRST);
  await controller.untilLogged("RefreshCancelled");
  await controller.untilLogged("Blocked", { blocker: "failed-join", instanceId: a.id });
  await untilHeartbeats(lab, 3, a);
  expect(await evictions(lab)).toEqual([]);
  expect(refreshStatus(lab), "a refresh that is still cancelling bars the next").toBe("Cancelled");

  await lab.cluster.markReady((await untilLaunched(lab, "blue", 3)).node);
  await lab.untilGone(a);
  expect(lab.observer.closedHooks).toMatchObject([CONTINUED]);
});
