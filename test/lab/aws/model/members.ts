import type { Activity } from "@aws-sdk/client-auto-scaling";
import type { Group, Instance } from "./types.ts";
import type { World } from "./world.ts";

const COUNTS_AS_CAPACITY = /^(Pending|InService|ReplacingRootVolume|RootVolumeReplaced)/;
const LEAVING = /^(Warmed:)?Terminating(:Wait|:Proceed)?$/;
const POOLED = /^Warmed:(Pending|Stopped|Running|Hibernated)/;

function keep(index: Set<Instance>, instance: Instance, belongs: boolean) {
  if (belongs) index.add(instance);
  else index.delete(instance);
}

/** The one place where a lifecycle state changes, so that the group's indexes stay true. */
export function setState(world: World, instance: Instance, state: string) {
  const group = world.group(instance.groupName);
  const active = COUNTS_AS_CAPACITY.test(state);
  const change = Number(active) - Number(group.active.has(instance));
  group.activeByZone.set(instance.zone, (group.activeByZone.get(instance.zone) ?? 0) + change);
  instance.state = state;
  keep(group.members, instance, !state.endsWith("Terminated"));
  keep(group.active, instance, active);
  keep(group.inService, instance, state === "InService");
  keep(group.leaving, instance, LEAVING.test(state));
  keep(group.pooled, instance, POOLED.test(state));
  group.warmingUp.delete(instance);
  if (!active) group.awaitingReplacement.delete(instance);
  world.events.emit("stateChanged", instance);
  world.touch(group);
}

export function readyCount(group: Group) {
  return group.inService.size - group.warmingUp.size;
}

export function startActivity(world: World, group: Group, description: string, cause: string, zone?: string) {
  const activity: Activity = {
    ActivityId: world.uuid(),
    AutoScalingGroupName: group.name,
    AutoScalingGroupARN: group.arn,
    Description: description,
    Cause: `At ${world.date().toISOString().replace(/\.\d+/, "")} ${cause}.`,
    StartTime: world.date(),
    StatusCode: "InProgress",
    Progress: 0,
    Details: JSON.stringify({ "Availability Zone": zone }),
  };
  group.activities.push(activity);
  return activity;
}

export function updateActivity(instance: Instance, StatusCode: Activity["StatusCode"], Progress: number) {
  if (instance.activity) Object.assign(instance.activity, { StatusCode, Progress });
}

export function endActivity(
  world: World,
  activity: Activity | undefined,
  StatusCode = "Successful",
  StatusMessage?: string,
) {
  if (!activity || activity.EndTime) return;
  Object.assign(activity, { StatusCode, StatusMessage, EndTime: world.date(), Progress: 100 });
}
