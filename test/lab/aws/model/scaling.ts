import { checkHealth, UNHEALTHY } from "./health.ts";
import { deleteHook } from "./hooks.ts";
import { launch, launchFromPool, returnToPool, terminate } from "./lifecycle.ts";
import { endActivity, readyCount, startActivity } from "./members.ts";
import { buildKey, buildsOf } from "./templates.ts";
import type { Group, Instance } from "./types.ts";
import type { World } from "./world.ts";
import { overfullZones, shiftedZoneOf } from "./zones.ts";

const DIFFERENCE = "in response to a difference between desired and actual capacity";
export const REBALANCED = "an instance was taken out of service to aid in balancing the group's zones";

const awaitingRebalance = new WeakSet<Group>();

/** Brings a group one step closer to what it has been asked for. */
export function reconcile(world: World, group: Group) {
  if (group.isBeingDeleted) {
    if (group.members.size === 0 && world.groups.get(group.name) === group) world.groups.delete(group.name);
    return;
  }
  checkHealth(world, group);
  const surge = (group.refresh?.step() ?? 0) + replaceMarked(world, group);
  const missing = group.desired + surge - group.active.size;
  if (missing > 0) scaleOut(world, group, missing);
  if (missing < 0) scaleIn(world, group, -missing);
  sizeWarmPool(world, group);
  rebalance(world, group);
}

/** One instance at a time, and it goes only when its replacement is ready. The maximum size is no obstacle. */
function rebalance(world: World, group: Group) {
  const { rebalanceAfterMs } = world.switches;
  if (rebalanceAfterMs === Infinity || awaitingRebalance.has(group) || !overfullZones(world, group).length) return;
  awaitingRebalance.add(group);
  world.after(rebalanceAfterMs, () => {
    awaitingRebalance.delete(group);
    const [zone] = overfullZones(world, group);
    const victim = byTerminationPolicy(world, group).find((instance) => instance.zone === zone);
    if (victim === undefined) return;
    group.awaitingReplacement.set(victim, REBALANCED);
    world.touch(group);
  });
}

/** Whatever instances are left go with no hook, and the actions that are open end. */
export function deleteGroup(world: World, group: Group) {
  Object.assign(group, { min: 0, max: 0, desired: 0, isBeingDeleted: true });
  for (const name of [...group.hooks.keys()]) deleteHook(group, name);
  for (const instance of group.members) {
    if (!group.leaving.has(instance)) terminate(world, instance, "a user request force-deleted the AutoScalingGroup");
  }
  world.touch(group);
}

/** Returns how many marked instances stay until their replacements are ready. */
function replaceMarked(world: World, group: Group) {
  const minPercent = group.settings.InstanceMaintenancePolicy?.MinHealthyPercentage ?? 0;
  const ignoresShifted =
    group.settings.AvailabilityZoneImpairmentPolicy?.ImpairedZoneHealthCheckBehavior === "IgnoreUnhealthy";
  const ignoresHealth = ({ zone }: Instance) =>
    group.suspended.has("ReplaceUnhealthy") || (ignoresShifted && zone === shiftedZoneOf(world, group));
  let staying = 0;
  for (const [instance, cause] of group.awaitingReplacement) {
    if (group.suspended.has("Terminate") || (ignoresHealth(instance) && cause === UNHEALTHY)) continue;
    const floor = cause === UNHEALTHY ? Math.ceil((group.desired * minPercent) / 100) : group.desired;
    if (instance.ec2State === "running" && floor > 0 && readyCount(group) <= floor) staying++;
    else terminate(world, instance, cause);
  }
  return staying;
}

function scaleOut(world: World, group: Group, count: number) {
  if (group.suspended.has("Launch")) return;
  const from = group.active.size;
  const cause = `an instance was started ${DIFFERENCE}, increasing the capacity from ${from} to ${from + count}`;
  for (let started = 0; started < count; started++) {
    const warm = group.pooled.values().find((instance) => !instance.state.includes("Pending"));
    if (warm && !group.refresh) launchFromPool(world, warm, cause);
    else if (group.launchFailure) return failLaunch(world, group, cause);
    else launch(world, group, cause);
  }
}

function failLaunch(world: World, group: Group, cause: string) {
  if (world.clock.now() < group.launchRetryAtMs) return;
  const description = `Launching a new EC2 instance.  Status Reason: ${group.launchFailure}`;
  endActivity(world, startActivity(world, group, description, cause), "Failed", group.launchFailure);
  group.launchRetryAtMs = world.clock.now() + world.switches.launchRetryMs;
  world.after(world.switches.launchRetryMs, () => {
    group.launchRetryAtMs = 0;
    world.touch(group);
  });
}

/** The default termination policy within a zone: an outdated build, then age. */
function byTerminationPolicy(world: World, group: Group) {
  const current = new Set(buildsOf(world, group.refresh?.source() ?? group.source).map(buildKey));
  const unprotected = inVictimOrder(world, group.inService).filter((instance) => !instance.protected);
  const { outdated = [], fresh = [] } = Object.groupBy(unprotected, (i) =>
    current.has(buildKey(i)) ? "fresh" : "outdated",
  );
  return [...outdated, ...fresh];
}

/** From the fullest zone first. */
function scaleIn(world: World, group: Group, count: number) {
  if (group.suspended.has("Terminate")) return;
  const from = group.active.size;
  const cause = `an instance was taken out of service ${DIFFERENCE}, shrinking the capacity from ${from} to ${from - count}`;
  const unprotected = byTerminationPolicy(world, group);
  const queues = [...Map.groupBy(unprotected, (instance) => instance.zone).values()];
  const population = (queue: Instance[]) => (queue.length ? (group.activeByZone.get(queue[0].zone) ?? 0) : -1);
  for (let left = Math.min(count, unprotected.length); left > 0; left--) {
    const victim = queues
      .reduce((best, next) => (population(next) > population(best) ? next : best))
      .shift() as Instance;
    const reuse = group.warmPool?.InstanceReusePolicy?.ReuseOnScaleIn && group.pooled.size < warmPoolSize(group);
    (reuse ? returnToPool : terminate)(world, victim, cause);
  }
}

export function inVictimOrder(world: World, instances: Iterable<Instance>) {
  const oldestFirst = [...instances].sort((a, b) => a.launchedAtMs - b.launchedAtMs);
  return world.switches.victimOrder === "oldestFirst" ? oldestFirst : oldestFirst.reverse();
}

export function warmPoolSize({ warmPool, max, desired }: Group) {
  if (!warmPool) return 0;
  const prepared = warmPool.MaxGroupPreparedCapacity ?? -1;
  return Math.max(warmPool.MinSize ?? 0, (prepared < 0 ? max : prepared) - desired);
}

function sizeWarmPool(world: World, group: Group) {
  const size = warmPoolSize(group);
  while (group.pooled.size < size && !group.launchFailure && !group.suspended.has("Launch")) {
    launch(world, group, "an instance was launched in response to a change in warm pool size", { intoPool: true });
  }
  for (const instance of group.pooled) {
    if (group.pooled.size <= size || group.suspended.has("Terminate")) return;
    if (!instance.state.includes("Pending"))
      terminate(world, instance, "an instance was terminated in response to a change in warm pool size");
  }
}
