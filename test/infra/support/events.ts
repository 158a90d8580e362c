import { ec2Event, event, HOOK_FIELDS, healthEvent, LAUNCHING } from "../../unit/samples.ts";

const stateChange = (state: string) => ec2Event("EC2 Instance State-change Notification", { state });
const refresh = (stage: string) =>
  event("aws.autoscaling", `EC2 Auto Scaling Instance Refresh ${stage}`, {
    InstanceRefreshId: "3b1f6c0e-52d4-4a87-b9e3-0c7d1a2f5e68",
    AutoScalingGroupName: "batch-large",
  });
const hookEvent = (verb: string, fields = {}) =>
  event("aws.autoscaling", `EC2 Instance-${verb} Lifecycle Action`, { ...HOOK_FIELDS, ...fields });
const each = (names: string[], make: (name: string) => object) =>
  Object.fromEntries(names.map((name) => [name, make(name)]));

export const WANTED_EVENTS = {
  spot: ec2Event("EC2 Spot Instance Interruption Warning", { "instance-action": "terminate" }),
  rebalance: ec2Event("EC2 Instance Rebalance Recommendation"),
  drain: hookEvent("terminate"),
  launch: hookEvent("launch", { ...LAUNCHING, LifecycleHookName: "lastcall-ready" }),
  retirement: healthEvent(),
  "retirement in China": { ...healthEvent(), "detail-type": "Amazon Health Event" },
  ...each(["stopping", "stopped", "shutting-down", "terminated"], stateChange),
  ...each(
    ["Started", "Checkpoint Reached", "Succeeded", "Failed", "Cancelled", "Rollback Started", "Started Baking"],
    refresh,
  ),
};

export const UNWANTED_EVENTS = {
  ...each(["pending", "running"], stateChange),
  "database maintenance": healthEvent({ service: "RDS" }),
  "service issue": healthEvent({ eventTypeCategory: "issue" }),
  "spot request": ec2Event("EC2 Spot Instance Request Fulfillment"),
  "launch success": event("aws.autoscaling", "EC2 Instance Launch Successful", HOOK_FIELDS),
  "another tool's hook": hookEvent("terminate", { LifecycleHookName: "backup" }),
  "a hook that sends its own message": hookEvent("terminate", { LifecycleHookName: "lastcall-enroll" }),
  "spot warning from an application": { ...WANTED_EVENTS.spot, source: "shop.checkout" },
};
