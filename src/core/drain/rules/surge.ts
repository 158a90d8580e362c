/** When a surge begins, and when one is ended other than by the pod's eviction. */

import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import type { Ask } from "../../model/queries.ts";
import { earliest, MINUTE_MS, SECOND_MS } from "../../model/time.ts";
import { timingMs } from "../../model/timings.ts";
import { SURGE_ANNOTATION } from "../annotations.ts";
import type { App } from "../apps/app.ts";
import { appOf, appText, asOwner } from "../apps/app.ts";
import { copyRefusalOf } from "../apps/copies.ts";
import { isMetWithoutCopies, mostCopies } from "../apps/limits.ts";
import { isCreatedSince } from "../apps/pod-state.ts";
import { standingOf } from "../apps/standing.ts";
import type { Hold } from "../hold.ts";
import type { Stage } from "../plan.ts";
import { protect } from "../protection.ts";
import { placeFor } from "../room.ts";
import type { HandBack, SurgeRecord } from "../surge-record.ts";
import { ownerOf, surgeOf, surgeRecordOf } from "../surge-record.ts";
import type { PlanContext, PodContext } from "../view.ts";

/** Nothing tells of a change to an admission policy. */
const PATCH_AGAIN_MS = MINUTE_MS;
/** By then the Deployment has been read again, so that a refusal is not one from before the surge. */
const FRESH_STATUS_MS = 4 * SECOND_MS;

/** Its revision has been rolled away, scaled to zero or deleted, and would have taken the pod with it. */
export function hasOutlivedItsReplicaSet(pod: PodView, ask: Ask): boolean {
  const owner = ownerOf(pod);
  const replicaSet = owner && ask("workload", pod.namespace, owner);
  if (typeof replicaSet === "string") return false;
  if (replicaSet === undefined || replicaSet.replicas === 0) return true;
  const app = appOf(pod, ask);
  return typeof app === "object" && (app.deployment === undefined || app.replicas === 0);
}

function hasPlaceOnlyOnceGone(pod: PodView, context: PlanContext): boolean | "pending" {
  const place = placeFor(pod, context, true);
  return place === "pending" ? place : place === "after-pod" || place === "after-node";
}

/** A pod keeps its place until it is Terminating, since its eviction may be refused. */
function hasRoomUnderMaxSurge(next: PodView, { deployment, pods }: App, { view, surging }: PodContext): boolean {
  const isRetired = (pod: PodView): boolean => view.isEvicted(pod) && surgeRecordOf(pod) !== undefined;
  const isSurged = (pod: PodView): boolean =>
    !!surgeOf(pod) || view.isSurging(pod) || isRetired(pod) || surging.has(pod.uid);
  // A list that has yet to show this pod would not count its copy against the next.
  const most = deployment && pods.some(({ uid }) => uid === next.uid) ? mostCopies(deployment) : 0;
  return pods.filter((pod) => pod.uid !== next.uid && !pod.stopping && isSurged(pod)).length < most;
}

/** The wait, with a copy begun if one would end it sooner and the app may have another. */
export function withCopy(pod: PodView, hold: Hold, context: PodContext): Hold {
  const { view, nowMs, ask } = context;
  const app = hold.wantsCopy && pod.ready && !surgeOf(pod) && !view.isEvicted(pod) ? appOf(pod, ask) : undefined;
  if (typeof app !== "object" || hasOutlivedItsReplicaSet(pod, ask)) return hold;
  if (copyRefusalOf(pod, app, { ...context, budgets: view.budgetsOf(pod) }) !== undefined) return hold;

  const refusal = view.patchRefusals.get(pod.uid);
  // A ReplicaSet that has been handed a pod back needs a moment to drop its last refusal.
  const handedBackAtMs = surgeRecordOf(pod)?.at ?? -Infinity;
  const dueAtMs = Math.max((refusal?.atMs ?? -Infinity) + PATCH_AGAIN_MS, handedBackAtMs + FRESH_STATUS_MS);
  const recheckAtMs = earliest([hold.recheckAtMs, nowMs < dueAtMs ? dueAtMs : undefined]);
  const isDue =
    nowMs >= dueAtMs && hasRoomUnderMaxSurge(pod, app, context) && hasPlaceOnlyOnceGone(pod, context) === false;
  const begun = isDue && ({ action: { kind: "surge", pod, deployment: asOwner(app) } } as const);
  if (refusal === undefined) return { ...hold, recheckAtMs, ...begun };
  const blocker = podBlocker("surge", pod, `cannot be handed to its ${app.kind}, to get a copy: ${refusal.message}`);
  const remedy = `allow lastcall to change the pod's ownerReferences, or annotate the pod ${SURGE_ANNOTATION}=false`;
  const protection = { blocker, app: appText(app), namespace: app.namespace, remedy, recheckAtMs };
  return { ...protect({ ...protection, routineUntilMs: -Infinity }, context), ...begun };
}

/**
 * Kubernetes keeps the message of a ReplicaSet's first refusal, and tries ever more slowly. So a surge whose copy is
 * refused is begun again, and a quota is believed to be full only if it has let no pod in since the surge began.
 */
function afterRefusal(
  { deployment, namespace, pods: all }: App,
  { at, replicaSet }: SurgeRecord,
  { policy, ask }: PlanContext,
): { how: HandBack; atMs: number } | undefined {
  const workload = ask("workload", namespace, { kind: "ReplicaSet", ...replicaSet });
  if (deployment?.creationFailure === undefined || typeof workload !== "object") return undefined;
  const pods = all.filter((pod) => ownerOf(pod)?.uid === replicaSet.uid);
  if (pods.filter((pod) => !pod.stopping && !surgeOf(pod)).length >= workload.replicas) return undefined;
  if (!deployment.isQuotaFull) return { how: "undone", atMs: at + timingMs("confirmation", policy) };
  // A Terminating pod, or a copy that got in, is about to free a place.
  if (pods.length > workload.replicas || all.some(({ stopping }) => stopping)) return undefined;
  return { how: pods.some((pod) => isCreatedSince(at, pod)) ? "undone" : "quota-full", atMs: at + FRESH_STATUS_MS };
}

function handBackOf(
  pod: PodView,
  isStopped: boolean,
  context: PlanContext,
): { how: HandBack; atMs?: number } | undefined {
  const { view, ask } = context;
  const record = pod.stopping || pod.phase === "finished" ? undefined : surgeOf(pod);
  if (record === undefined) return undefined;
  if (hasOutlivedItsReplicaSet(pod, ask)) return { how: "undone" };
  const app = appOf(pod, ask);
  if (typeof app !== "object" || isStopped) return undefined;
  const { replicas, available, down, uncreated } = standingOf(app, context);
  if (down.some(({ unschedulable }) => unschedulable) && hasPlaceOnlyOnceGone(pod, context) === true)
    return { how: "undone" };

  // A PDB expects a Rollout's replicas once for its ReplicaSet and once more for a surged pod, and so allows nothing.
  const [budget] = view.budgetsOf(pod);
  const isMiscounted = app.kind === "Rollout" && budget !== undefined && budget.minAvailable === undefined;
  const isWhole = down.length === 0 && uncreated === 0 && available.length > replicas;
  if (isMiscounted && isWhole && budget.disruptionsAllowed <= 0 && isMetWithoutCopies(budget, app, context))
    return { how: "retired" };
  // A pod that was retired counts as gone for a while, and no watch tells that its ReplicaSet has kept it.
  const later = isMiscounted ? ({ how: "retired", atMs: context.nowMs + PATCH_AGAIN_MS } as const) : undefined;
  return afterRefusal(app, record, context) ?? later;
}

/** Beside whatever else the node is doing. Under a pause or the brake, a pod still follows its Deployment. */
export function handBacks(context: PlanContext, isStopped: boolean): Pick<Stage, "actions" | "recheckAtMs"> {
  const { view, nowMs } = context;
  const wanted = view.pods.flatMap((pod) => {
    const { how, atMs = -Infinity } = handBackOf(pod, isStopped, context) ?? {};
    const retryAtMs = (view.patchRefusals.get(pod.uid)?.atMs ?? -Infinity) + PATCH_AGAIN_MS;
    return how ? { pod, how, atMs: Math.max(atMs, retryAtMs) } : [];
  });
  return {
    actions: wanted.filter(({ atMs }) => nowMs >= atMs).map(({ pod, how }) => ({ kind: "hand-back", pod, how })),
    recheckAtMs: earliest(wanted.map(({ atMs }) => atMs).filter((atMs) => atMs > nowMs)),
  };
}
