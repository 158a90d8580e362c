import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { losesPowerNow } from "../../model/notices.ts";
import { formatDuration, latest, SECOND_MS } from "../../model/time.ts";
import { heldJobObstacle, ownerlessObstacle } from "../obstacles.ts";
import type { PodRule } from "../view.ts";

const LONGEST_SPOT_TURN_MS = 30 * SECOND_MS;

/** A wait for the application's sake. An instance that is about to lose power has no time for it. */
export function optional(rule: PodRule): PodRule {
  return (pod, context) => (losesPowerNow(context.view.interruption) ? undefined : rule(pod, context));
}

export const heldJob: PodRule = (pod, { view, policy, nowMs, ask, awaitAnswer, going }) => {
  if (policy.holdTimeoutMs === 0) return undefined;
  const untilMs = (view.drainStartedAtMs ?? nowMs) + policy.holdTimeoutMs;
  const isGoing = (other: PodView): boolean => view.isEvicted(other) || going.some(({ uid }) => uid === other.uid);
  const obstacle = heldJobObstacle(pod, { ask, nowMs, isGoing });
  if (obstacle === undefined) return undefined;
  if (obstacle === "pending")
    return nowMs < untilMs ? { ...awaitAnswer("its Job", pod), recheckAtMs: untilMs } : undefined;
  const predicate = `${obstacle.reason}, and gets up to ${formatDuration(policy.holdTimeoutMs)} to finish`;
  return { blocker: podBlocker(obstacle.kind, pod, predicate), untilMs, recheckAtMs: obstacle.endsAtMs };
};

export const ownerless: PodRule = (pod, { policy }) => {
  const obstacle = ownerlessObstacle(pod, policy);
  return obstacle && { blocker: obstacle.blocker, untilMs: "deadline" };
};

/** The others may need DNS and the like in order to stop cleanly. */
export const criticalLast: PodRule = (pod, { view, policy, nowMs }) => {
  const others = pod.critical ? view.workload.filter((other) => !other.critical) : [];
  if (others.length === 0) return undefined;
  const blocker = podBlocker("critical-last", pod, "is system-critical, so it leaves after the node's other pods");
  // Otherwise a pod that waits for its copy would leave these no time to go one by one.
  if (losesPowerNow(view.interruption))
    return { blocker, untilMs: (view.drainStartedAtMs ?? nowMs) + LONGEST_SPOT_TURN_MS };
  // The others may be blocked for good, perhaps by this very pod.
  const progress = String(others.length);
  const stalledUntilMs = (view.heldSinceMs(blocker.kind, pod, progress) ?? nowMs) + policy.roomTimeoutMs;
  return { blocker, progress, untilMs: latest([stalledUntilMs, ...others.map(({ stopping }) => stopping?.dueAtMs)]) };
};
