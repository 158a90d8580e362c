import { mayUse } from "../world/app.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { controlsOf } from "../world/controls.ts";
import type { World } from "../world/world.ts";
import type { Rule } from "./rule.ts";

/** A renewal, and a request on its way. */
const UPTAKE_MS = 15 * SECOND;

const pausesOf = (world: World, id: string) =>
  controlsOf(world).pauses.filter(({ instanceId = id }) => instanceId === id);

export const pausedUntilMs = (world: World, id: string) =>
  Math.max(...pausesOf(world, id).map(({ until = Infinity }) => until));

export const isReleasedByOperator = (world: World, id: string) =>
  controlsOf(world).releases.some(({ instanceId }) => instanceId === id);

/** Nothing is evicted or started under a pause, until AWS leaves no choice. */
export const pauses: Rule = ({ world, facts, breach, count }) => {
  world.on("call", ({ action, input, atMs, replica }) => {
    const pod = action === "evict pods" ? world.api.pods.get(input.uid) : undefined;
    const id =
      action === "TerminateInstanceInAutoScalingGroup"
        ? input.InstanceId
        : pod && world.api.nodeNamed(pod.nodeName)?.instanceId;
    if (!id || !world.replicas.includes(replica) || pod?.owner?.kind === "DaemonSet") return;
    if (!pausesOf(world, id).some(({ at, until = Infinity }) => at + UPTAKE_MS < atMs && atMs < until - SECOND)) return;
    const hook = facts.lastDrainHook.get(id);
    const isNearCap = hook && atMs >= hook.openedAtMs + hook.capMs / 2 - 6 * MINUTE;
    const isForced =
      isNearCap || facts.powerEndsAtMs.has(id) || facts.maintenanceAtMs.has(id) || isReleasedByOperator(world, id);
    const couldNotKnow = !facts.hasBeenCalmFor(UPTAKE_MS) || world.faults.wasLeaseSplitWithin(UPTAKE_MS);
    if (isForced || couldNotKnow) count("disruptions excused under a pause");
    else breach("budgets-hold", `${action} was called for ${id}, which is paused`);
  });
  return undefined;
};

/** The brake needs a pod that is failing on a node. */
export const brakes: Rule = ({ world, facts, lag, breach, count }) => {
  world.on("report", ({ event, group }, replica) => {
    if (event !== "BrakeApplied") return;
    count("brakes applied");
    const ids = world.cloud.instancesOf(group ?? "").map(({ id }) => id);
    const hasCause =
      world.kubelets.outage !== undefined ||
      world.workloads.apps.values().some(({ cpuMillis }) => cpuMillis > world.kubelets.cpuMillis) ||
      world.workloads.apps
        .values()
        .some((app) => ids.some((id) => world.api.nodeOf(id) && !mayUse(app, world.api.nodeOf(id)))) ||
      ids.some((id) => !world.workloads.gates.reaches(world.api.nodeOf(id)?.name)) ||
      ids.some((id) => world.kubelets.podFaults.has(id) || world.kubelets.everFailed.has(id)) ||
      [...world.workloads.apps.values()]
        .flatMap((app) => [app, ...lag.earlierSpecs(replica, app)])
        .some(
          ({ broken, neverReady, startMs = 0 }) =>
            broken?.newPods || broken?.replicas || neverReady || startMs > world.policy.roomTimeoutMs,
        );
    if (!hasCause && facts.hasBeenCalmFor(MINUTE))
      breach("only-ours", `the brake was applied to ${group}, whose nodes are sound`);
  });
  return undefined;
};
