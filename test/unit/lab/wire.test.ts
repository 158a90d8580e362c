import { AutoScaling, paginateDescribeAutoScalingInstances } from "@aws-sdk/client-auto-scaling";
import { EC2 } from "@aws-sdk/client-ec2";
import { ElasticLoadBalancing } from "@aws-sdk/client-elastic-load-balancing";
import { ElasticLoadBalancingV2 } from "@aws-sdk/client-elastic-load-balancing-v2";
import { afterAll, beforeEach, expect, test } from "vitest";
import { VirtualClock } from "../../lab/aws/clock.ts";
import { Cloud } from "../../lab/aws/cloud.ts";
import { startAwsServer } from "../../lab/aws/server.ts";
import { decodeInput } from "../../lab/aws/wire.ts";

const clock = new VirtualClock();
const cloud = new Cloud({ clock });
const server = await startAwsServer(cloud);
const config = {
  endpoint: server.url,
  region: "us-east-1",
  maxAttempts: 1,
  credentials: { accessKeyId: "tester", secretAccessKey: "dummy" },
};
const autoScaling = new AutoScaling(config);
const ec2 = new EC2(config);
const workers = { AutoScalingGroupName: "workers" };
const ids = () => cloud.instancesOf("workers").map(({ id }) => id);

beforeEach(() => {
  cloud.reset();
  cloud.createGroup({ name: "workers", desired: 2, max: 200, tags: { team: "a" }, hooks: [{ name: "drain" }] });
});
afterAll(() => server.close());

test("numbers, booleans, lists, dates and awkward text survive the round trip", async () => {
  const Tags = [
    { Key: "note", Value: '<a & "b"> é', PropagateAtLaunch: false },
    { Key: "size", Value: "007" },
    { Key: "blank", Value: "" },
  ];
  await autoScaling.createAutoScalingGroup({
    AutoScalingGroupName: "123",
    MinSize: 1,
    MaxSize: 3,
    Tags,
    TargetGroupARNs: [],
    LaunchTemplate: { LaunchTemplateName: "workers", Version: "1" },
  });
  clock.advance();
  const { AutoScalingGroups } = await autoScaling.describeAutoScalingGroups({
    Filters: [{ Name: "tag:blank", Values: [""] }],
  });
  expect(AutoScalingGroups).toMatchObject([
    {
      AutoScalingGroupName: "123",
      DesiredCapacity: 1,
      Tags,
      CreatedTime: new Date(clock.now()),
      Instances: [{ LifecycleState: "InService", ProtectedFromScaleIn: false }],
    },
  ]);
  const slim = await autoScaling.describeAutoScalingGroups({ AutoScalingGroupNames: ["123"], IncludeInstances: false });
  expect(slim.AutoScalingGroups?.map((group) => group.Instances)).toEqual([undefined]);
  expect(cloud.calls.map((call) => call.accessKeyId)).toEqual(["tester", "tester", "tester"]);
});

test("the SDK's paginator sees every instance, and 51 ids are refused", async () => {
  cloud.setDesired("workers", 120);
  clock.advance();
  const pages = await Array.fromAsync(paginateDescribeAutoScalingInstances({ client: autoScaling }, {}));
  expect(pages.map((page) => page.AutoScalingInstances?.length)).toEqual([50, 50, 20]);
  expect(pages.flatMap((page) => page.AutoScalingInstances?.map((i) => i.InstanceId))).toEqual(ids());
  await expect(autoScaling.describeAutoScalingInstances({ InstanceIds: ids().slice(0, 51) })).rejects.toMatchObject({
    name: "ValidationError",
  });
});

test("a refresh keeps its preferences, and its errors reach the SDK under their real names", async () => {
  await expect(autoScaling.cancelInstanceRefresh(workers)).rejects.toMatchObject({
    name: "ActiveInstanceRefreshNotFoundFault",
  });
  const Preferences = {
    MinHealthyPercentage: 50,
    MaxHealthyPercentage: 150,
    CheckpointPercentages: [9, 100],
    SkipMatching: false,
  };
  await autoScaling.startInstanceRefresh({ ...workers, Preferences });
  expect((await autoScaling.describeInstanceRefreshes(workers)).InstanceRefreshes).toMatchObject([
    { Status: "Pending", Preferences },
  ]);
  await expect(autoScaling.startInstanceRefresh(workers)).rejects.toMatchObject({
    name: "InstanceRefreshInProgressFault",
  });
  await expect(autoScaling.rollbackInstanceRefresh(workers)).rejects.toMatchObject({
    name: "IrreversibleInstanceRefreshFault",
  });
});

test("a completion whose reply is lost has still happened", async () => {
  const [InstanceId] = ids();
  const { Activity } = await autoScaling.terminateInstanceInAutoScalingGroup({
    InstanceId,
    ShouldDecrementDesiredCapacity: true,
  });
  expect(Activity?.Description).toBe(`Terminating EC2 instance: ${InstanceId}`);
  clock.advance();
  cloud.faults.loseReply("CompleteLifecycleAction", { times: 1 });
  const complete = () =>
    autoScaling.completeLifecycleAction({
      ...workers,
      InstanceId,
      LifecycleHookName: "drain",
      LifecycleActionResult: "CONTINUE",
    });
  await expect(complete()).rejects.toMatchObject({ code: "ECONNRESET" });
  await expect(complete()).rejects.toMatchObject({
    name: "ValidationError",
    message: `No active Lifecycle Action found with instance ID ${InstanceId}`,
  });
});

test("a denial lasts until cleared and spares other callers", async () => {
  const allow = cloud.faults.deny("DescribeLifecycleHooks", { accessKeyId: "tester" });
  await expect(autoScaling.describeLifecycleHooks(workers)).rejects.toMatchObject({
    name: "AccessDenied",
    $metadata: { httpStatusCode: 403 },
  });
  await cloud.call("autoscaling", "DescribeLifecycleHooks", workers);
  allow();
  expect((await autoScaling.describeLifecycleHooks(workers)).LifecycleHooks).toMatchObject([
    { GlobalTimeout: 172_800 },
  ]);
});

test("a hung call takes no effect and ends only when its caller gives up", async () => {
  const caller = new AbortController();
  cloud.faults.hang("*");
  cloud.once("call", () => caller.abort());
  const call = autoScaling.setDesiredCapacity({ ...workers, DesiredCapacity: 5 }, { abortSignal: caller.signal });
  await expect(call).rejects.toMatchObject({ name: "AbortError" });
  expect(cloud.group("workers").desired).toBe(2);
});

test("EC2's filter skips an unknown id, while its id list fails on one", async () => {
  const known = cloud.instance(ids()[0]);
  const Values = [known.id, "i-0123456789abcdef0"];
  const { Reservations } = await ec2.describeInstances({ Filters: [{ Name: "instance-id", Values }] });
  expect(Reservations?.flatMap((reservation) => reservation.Instances)).toMatchObject([
    {
      State: { Name: "running" },
      PrivateIpAddress: known.privateIp,
      LaunchTime: new Date(known.launchedAtMs),
      Tags: [{ Key: "team" }, { Value: "workers" }],
    },
  ]);
  await expect(ec2.describeInstances({ InstanceIds: Values })).rejects.toMatchObject({
    name: "InvalidInstanceID.NotFound",
  });
});

test("launch template aliases follow new versions", async () => {
  const template = { LaunchTemplateName: "workers" };
  for (const ImageId of ["ami-2", "ami-3"])
    await ec2.createLaunchTemplateVersion({ ...template, LaunchTemplateData: { ImageId } });
  await ec2.modifyLaunchTemplate({ ...template, DefaultVersion: "2" });
  const { LaunchTemplates } = await ec2.describeLaunchTemplates({ LaunchTemplateNames: ["workers"] });
  expect(LaunchTemplates).toMatchObject([{ DefaultVersionNumber: 2, LatestVersionNumber: 3 }]);
  const { LaunchTemplateVersions } = await ec2.describeLaunchTemplateVersions({ ...template, Versions: ["$Default"] });
  expect(LaunchTemplateVersions).toMatchObject([{ VersionNumber: 2, LaunchTemplateData: { ImageId: "ami-2" } }]);
});

test("a target goes from initial to healthy to draining to unused", async () => {
  const elb = new ElasticLoadBalancingV2(config);
  cloud.createTargetGroup({ name: "web", healthyAfterMs: 1000, deregistrationDelaySeconds: 20 });
  const { TargetGroups = [] } = await elb.describeTargetGroups({});
  const target = { TargetGroupArn: TargetGroups[0].TargetGroupArn, Targets: [{ Id: ids()[0], Port: 30_080 }] };
  const stateAfter = async (ms: number) => {
    clock.advance(ms);
    return (await elb.describeTargetHealth(target)).TargetHealthDescriptions?.[0].TargetHealth?.State;
  };
  await elb.registerTargets(target);
  expect([await stateAfter(0), await stateAfter(1000)]).toEqual(["initial", "healthy"]);
  await elb.deregisterTargets(target);
  expect([await stateAfter(19_999), await stateAfter(1)]).toEqual(["draining", "unused"]);
  expect((await elb.describeTargetGroupAttributes(target)).Attributes?.[0].Value).toBe("20");
});

test("a Classic balancer drains too", async () => {
  const elb = new ElasticLoadBalancing(config);
  const { name: LoadBalancerName } = cloud.createClassicBalancer({ name: "old", deregistrationDelaySeconds: 5 });
  const request = { LoadBalancerName, Instances: [{ InstanceId: ids()[0] }] };
  await elb.registerInstancesWithLoadBalancer(request);
  expect((await elb.describeLoadBalancers({})).LoadBalancerDescriptions).toMatchObject([request]);
  await elb.deregisterInstancesFromLoadBalancer(request);
  expect((await elb.describeInstanceHealth(request)).InstanceStates?.[0].Description).toContain("deregistration");
  const { LoadBalancerAttributes } = await elb.describeLoadBalancerAttributes(request);
  expect(LoadBalancerAttributes?.ConnectionDraining).toEqual({ Enabled: true, Timeout: 5 });
});

test("the On-Demand shares of a mixed instances policy are numbers", () => {
  const form = new URLSearchParams({ OnDemandBaseCapacity: "1", OnDemandPercentageAboveBaseCapacity: "25" });
  expect(decodeInput("autoscaling", form)).toEqual({
    OnDemandBaseCapacity: 1,
    OnDemandPercentageAboveBaseCapacity: 25,
  });
});
