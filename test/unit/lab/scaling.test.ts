import { expect, test } from "vitest";
import { DRAIN, READY, simulate } from "./simulation.ts";

test("zones stay balanced on the way out and on the way in", () => {
  const { api, inState } = simulate({ zones: ["a", "b", "c"], desired: 1 });
  const zones = () =>
    inState("InService")
      .map(({ zone }) => zone)
      .sort()
      .join("");
  api("SetDesiredCapacity", { DesiredCapacity: 6 });
  expect(zones()).toBe("aabbcc");
  api("SetDesiredCapacity", { DesiredCapacity: 3 });
  expect(zones()).toBe("abc");
});

test("protection and a suspended Terminate each hold off a scale-in", () => {
  const { api, inState, first } = simulate();
  api("SetInstanceProtection", { InstanceIds: [first.id], ProtectedFromScaleIn: true });
  api("SuspendProcesses", { ScalingProcesses: ["Terminate"] });
  api("SetDesiredCapacity", { DesiredCapacity: 0 });
  expect(inState("InService")).toHaveLength(2);
  api("ResumeProcesses");
  expect(inState("InService")).toEqual([first]);
});

test("standby runs no hooks", () => {
  const { api, first, group } = simulate({ hooks: [DRAIN, READY] });
  api("EnterStandby", { InstanceIds: [first.id], ShouldDecrementDesiredCapacity: true });
  expect([first.state, group.desired]).toEqual(["Standby", 1]);
  api("ExitStandby", { InstanceIds: [first.id] });
  expect([first.state, group.desired]).toEqual(["InService", 2]);
});

test("a stopped instance is replaced without waiting for its hook", () => {
  const { cloud, first, pass, inState } = simulate({ hooks: [DRAIN] });
  cloud.stopInstance(first.id);
  pass();
  expect([first.state, inState("InService").length]).toEqual(["Terminating:Wait", 2]);
});

test("a maintenance policy of 100% and Capacity Rebalancing both launch first", () => {
  const { cloud, api, instances, inState, complete, pass } = simulate({
    hooks: [DRAIN, READY],
    maintenancePolicy: { min: 100, max: 200 },
    capacityRebalance: true,
  });
  api("SetInstanceHealth", { InstanceId: instances[0].id, HealthStatus: "Unhealthy" });
  cloud.recommendRebalance(instances[1].id);
  pass();
  expect(inState("InService")).toEqual(instances);
  for (const { id } of inState("Pending:Wait")) complete(id, "ready");
  expect(inState("Terminating:Wait")).toEqual(instances);
});

test("a reused instance stops in the warm pool and comes back under the same id", () => {
  const { api, first, complete, messages } = simulate({
    desired: 1,
    max: 1,
    hooks: [DRAIN, READY],
    warmPool: { reuse: true },
  });
  api("SetDesiredCapacity", { DesiredCapacity: 0 });
  expect([first.state, messages.at(-1)?.Destination]).toEqual(["Warmed:Pending:Wait", "WarmPool"]);
  complete(first.id);
  expect(api("DescribeWarmPool").Instances).toMatchObject([{ InstanceId: first.id, LifecycleState: "Warmed:Stopped" }]);
  api("SetDesiredCapacity", { DesiredCapacity: 1 });
  expect(first).toMatchObject({ state: "Pending:Wait", ec2State: "running" });
});

test("launches without capacity leave failed activities, newest first, and recover", () => {
  const { cloud, api, pass, inState } = simulate({ desired: 1 });
  const restore = cloud.failLaunches("workers", "No capacity.");
  api("SetDesiredCapacity", { DesiredCapacity: 2 });
  pass(60);
  const failed = { StatusCode: "Failed", StatusMessage: "No capacity." };
  expect(api("DescribeScalingActivities").Activities).toMatchObject([failed, failed, { StatusCode: "Successful" }]);
  restore();
  pass();
  expect(inState("InService")).toHaveLength(2);
});

test("the rate limit is shared by all Auto Scaling actions, and refills", async () => {
  const { cloud, pass } = simulate();
  cloud.faults.rateLimit(1);
  await cloud.call("autoscaling", "DescribeAutoScalingGroups");
  await expect(cloud.call("autoscaling", "DescribeScalingActivities")).rejects.toMatchObject({ code: "Throttling" });
  await cloud.call("ec2", "DescribeInstances");
  pass(1);
  await cloud.call("autoscaling", "DescribeScalingActivities");
});

test("reset stops the old timers and never reuses an id", () => {
  const { cloud, first, scaleIn, pass, closed } = simulate({ hooks: [DRAIN] });
  scaleIn(first.id);
  cloud.reset();
  pass(60);
  expect([closed, cloud.groups()]).toEqual([[], []]);
  expect(cloud.createInstance().id).not.toBe(first.id);
});

const ZONES = ["a", "b", "c"];
const zonesOf = (instances: { zone: string }[]) =>
  instances
    .map(({ zone }) => zone)
    .sort()
    .join("");

test("zones that differ by two are rebalanced, past the maximum, unless AZRebalance is suspended", () => {
  const { api, cloud, first, instances, inState, pass } = simulate({ zones: ZONES, desired: 4 });
  cloud.switches.rebalanceAfterMs = 0;
  api("SuspendProcesses", { ScalingProcesses: ["AZRebalance"] });
  cloud.scaleIn(instances[1].id);
  api("UpdateAutoScalingGroup", { MaxSize: 3 });
  pass();
  expect(zonesOf(inState("InService"))).toBe("aac");
  api("ResumeProcesses");
  pass();
  expect([zonesOf(inState("InService")), first.state]).toEqual(["abc", "Terminated"]);
});

test("a zonal shift keeps launches and rebalancing out of its zone, and may leave unhealthy instances there", () => {
  const { api, cloud, first, inState, pass } = simulate({ zones: ZONES, desired: 3, zonalShift: "IgnoreUnhealthy" });
  cloud.switches.rebalanceAfterMs = 0;
  const end = cloud.startZonalShift("a");
  api("SetInstanceHealth", { InstanceId: first.id, HealthStatus: "Unhealthy" });
  api("SetDesiredCapacity", { DesiredCapacity: 6 });
  pass();
  expect([zonesOf(inState("InService")), first.state]).toEqual(["abbbcc", "InService"]);
  end();
  pass();
  expect([zonesOf(inState("InService")), first.state]).toEqual(["aabbcc", "Terminated"]);
});
