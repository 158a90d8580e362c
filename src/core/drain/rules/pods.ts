import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { losesPowerNow } from "../../model/notices.ts";
import { formatDuration } from "../../model/time.ts";
import { hasUnclearSurge, SURGE_ANNOTATION } from "../annotations.ts";
import { ownerText } from "../apps/app.ts";
import { heldJobObstacle, ownerlessObstacle } from "../obstacles.ts";
import { protect, unlessPowerCut, untilKnown } from "../protection.ts";
import type { PodRule } from "../view.ts";

/** A wait for the application's sake. An instance that is about to lose power has no time for it. */
export function optional(rule: PodRule): PodRule {
  return (pod, context) => (losesPowerNow(context.view.interruption) ? undefined : rule(pod, context));
}

export const heldJob: PodRule = (pod, context) => {
  const { view, policy, nowMs, ask, going } = context;
  const isGoing = (other: PodView): boolean => view.isEvicted(other) || going.has(other.uid);
  const obstacle = heldJobObstacle(pod, { ask, nowMs, isGoing, policy });
  if (obstacle === undefined) return undefined;
  if (obstacle === "unknown") return unlessPowerCut(untilKnown("its work", pod, context), context);
  const { reason, remedy, limitMs, endsAtMs } = obstacle;
  const time = limitMs === Infinity ? "until the deadline" : `up to ${formatDuration(limitMs)}`;
  const hold = protect(
    {
      blocker: podBlocker(obstacle.kind, pod, `${reason}, and gets ${time} to finish`),
      app: ownerText(pod),
      ...{
        namespace: pod.namespace,
        remedy: `let it finish, or ${remedy}`,
        recheckAtMs: endsAtMs,
        isForeseeable: true,
      },
    },
    context,
  );
  const untilMs = (view.drainStartedAtMs ?? nowMs) + limitMs;
  return unlessPowerCut(untilMs === Infinity ? hold : { ...hold, untilMs }, context);
};

export const ownerless: PodRule = (pod, context) => {
  const { blocker } = ownerlessObstacle(pod, context.policy) ?? {};
  const protection = { app: ownerText(pod), namespace: pod.namespace, remedy: "delete the pod yourself" };
  return blocker && protect({ ...protection, blocker, isForeseeable: true }, context);
};

/** A copy could be a second writer, and doing without could be an outage. */
export const unclearSurge: PodRule = (pod, context) => {
  if (!pod.ready || pod.owner?.kind !== "ReplicaSet" || !hasUnclearSurge(pod)) return undefined;
  const blocker = podBlocker("surge", pod, `has a ${SURGE_ANNOTATION} that neither asks for a copy nor forbids one`);
  const remedy = `annotate the pod and its template ${SURGE_ANNOTATION}=true or ${SURGE_ANNOTATION}=false`;
  const protection = { blocker, app: ownerText(pod), namespace: pod.namespace, remedy, routineUntilMs: -Infinity };
  return unlessPowerCut(protect(protection, context), context);
};
