import { describe, expect, test } from "vitest";
import { decodeMessage } from "../../src/aws/envelopes.ts";
import { direct, ec2Event, event, HOOK_FIELDS, healthEvent, ID, LAUNCHING, SENT_MS, viaSns } from "./samples.ts";

const NOW_MS = SENT_MS + 4000;
const decode = (message: object) => decodeMessage(JSON.stringify(message), NOW_MS);
const notices = (...list: object[]) => ({ kind: "notices", notices: list });
const interruption = (kind: string, atMs: number, instanceId = ID) => ({
  kind: "interruption",
  instanceId,
  interruption: { kind, atMs },
});
const HOOK = { kind: "hook", groupName: "batch-large", hookName: "lastcall-drain", instanceId: ID, sentAtMs: SENT_MS };

describe.for([
  ["a termination", "terminate", { Origin: "AutoScalingGroup", Destination: "EC2" }],
  ["a termination with no origin", "terminate", {}],
  ["a termination with metadata", "terminate", { NotificationMetadata: '{"team":"data"}' }],
  ["a return to the warm pool", "terminate", { Origin: "AutoScalingGroup", Destination: "WarmPool" }],
  ["a root volume replacement", "terminate", { Destination: "AutoScalingGroup", Action: "ReplaceRootVolume" }],
  ["a launch", "launch", { ...LAUNCHING, Origin: "EC2", Destination: "AutoScalingGroup" }],
  ["a launch from the warm pool", "launch", { ...LAUNCHING, Origin: "WarmPool", Destination: "AutoScalingGroup" }],
] as const)("%s", ([, transition, extra]) => {
  const fields = { ...HOOK_FIELDS, ...extra };
  const bridged = event("aws.autoscaling", `EC2 Instance-${transition} Lifecycle Action`, fields);
  test.for([
    ["directly", direct(fields)],
    ["through SNS", viaSns(direct(fields))],
    ["through EventBridge", bridged],
    ["through EventBridge and SNS", viaSns(bridged)],
  ] as const)("reads the same when it comes %s", ([, message]) => {
    expect(decode(message)).toEqual(notices({ ...HOOK, transition }));
  });
});

test("a hook's message counts even if its time cannot be read", () => {
  expect(decode(direct({ ...HOOK_FIELDS, Time: "soon" }))).toEqual(
    notices({ ...HOOK, transition: "terminate", sentAtMs: undefined }),
  );
});

test("a test notification is known for what it is", () => {
  const message = direct({ Event: "autoscaling:TEST_NOTIFICATION", AutoScalingGroupName: "batch-large" });
  for (const each of [message, viaSns(message)])
    expect(decode(each)).toEqual({ kind: "test", groupName: "batch-large" });
});

test("a Spot warning gives two minutes from when it was sent, and never more than two from now", () => {
  const warning = ec2Event("EC2 Spot Instance Interruption Warning", { "instance-action": "terminate" });
  expect(decode(warning)).toEqual(notices(interruption("spot", SENT_MS + 120_000)));
  expect(decode({ ...warning, time: "2031-01-01T00:00:00Z" })).toEqual(notices(interruption("spot", NOW_MS + 120_000)));
});

test("a rebalance recommendation is dated by its event", () => {
  expect(decode(ec2Event("EC2 Instance Rebalance Recommendation"))).toEqual(
    notices(interruption("rebalance", SENT_MS)),
  );
});

test.for(["stopping", "stopped", "shutting-down", "terminated"])("the state %s means that power is lost", (state) => {
  expect(decode(ec2Event("EC2 Instance State-change Notification", { state }))).toEqual(
    notices(interruption("stopped", SENT_MS)),
  );
});

test("a Health event gives a notice for each instance that it names, and none for other resources", () => {
  const affectedEntities = [ID, "vol-0b1d", "i-0ff1ce"].map((entityValue) => ({ entityValue }));
  const atMs = Date.UTC(2026, 2, 18, 6);
  expect(decode(healthEvent({ affectedEntities }))).toEqual(
    notices(interruption("maintenance", atMs), interruption("maintenance", atMs, "i-0ff1ce")),
  );
});

test.for(["Started", "Checkpoint Reached", "Succeeded", "Failed", "Cancelled"])(
  "a refresh's event %s names its group",
  (what) => {
    const message = event("aws.autoscaling", `EC2 Auto Scaling Instance Refresh ${what}`, {
      AutoScalingGroupName: "batch-large",
    });
    expect(decode(message)).toEqual(notices({ kind: "refresh", groupName: "batch-large" }));
  },
);

test.for([
  ["an instance that starts", ec2Event("EC2 Instance State-change Notification", { state: "running" })],
  ["a group's own notification", direct({ Event: "autoscaling:EC2_INSTANCE_LAUNCH", EC2InstanceId: ID })],
  ["a finished launch", event("aws.autoscaling", "EC2 Instance Launch Successful", { EC2InstanceId: ID })],
  ["a Health issue", healthEvent({ eventTypeCategory: "issue" })],
  ["a Health event that has closed", healthEvent({ statusCode: "closed" })],
  ["another service's maintenance", healthEvent({ service: "RDS" })],
  ["a Spot warning from another source", { ...ec2Event("EC2 Spot Instance Interruption Warning"), source: "custom" }],
] as const)("%s asks nothing of us", ([, message]) => {
  expect(decode(message)).toEqual({ kind: "irrelevant" });
});

test.for([
  ["", "it is not JSON"],
  ["[]", "it is not a JSON object"],
  ["null", "it is not a JSON object"],
  ["{}", "neither a lifecycle message nor an EventBridge event"],
  ['{"Type":"Notification","Message":"hello"}', "it is not JSON"],
  [JSON.stringify({ ...HOOK_FIELDS, EC2InstanceId: "../nodes" }), "EC2InstanceId"],
  [JSON.stringify({ ...HOOK_FIELDS, AutoScalingGroupName: "a\u001b[2J" }), "AutoScalingGroupName"],
  [JSON.stringify(healthEvent({ startTime: "next week" })), "startTime"],
])("an unreadable body says why: %#", ([body, reason]) => {
  expect(decodeMessage(body, NOW_MS)).toEqual({ kind: "unreadable", reason: expect.stringContaining(reason) });
});

test("the complaint about a broken body never quotes its token", () => {
  const { LifecycleActionToken } = HOOK_FIELDS;
  const decoded = decodeMessage(`{"t":x${LifecycleActionToken}}`, NOW_MS);
  expect(decoded.kind).toBe("unreadable");
  expect(JSON.stringify(decoded)).not.toContain(LifecycleActionToken.slice(0, 6));
});

test("a launch into the warm pool carries no time, which could date the instance's later launch out of it", () => {
  const fields = { ...HOOK_FIELDS, ...LAUNCHING, Origin: "EC2", Destination: "WarmPool" };
  expect(decode(direct(fields))).toEqual(
    notices(expect.objectContaining({ transition: "launch", sentAtMs: undefined })),
  );
});
