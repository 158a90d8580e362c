/** A copy first: the pod is disowned, its ReplicaSet starts another, and the pod is evicted once that one is available. */

import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { nameOf } from "../../model/cluster.ts";
import { losesPowerNow } from "../../model/notices.ts";
import type { Policy } from "../../model/policy.ts";
import type { Ask } from "../../model/queries.ts";
import { earliest, MINUTE_MS, SECOND_MS } from "../../model/time.ts";
import type { Action } from "../actions.ts";
import { surgeAnnotationOf } from "../annotations.ts";
import type { App } from "../apps/app.ts";
import { appOf } from "../apps/app.ts";
import { isCreatedSince } from "../apps/baseline.ts";
import { hasItsCopy, surgeChoice } from "../apps/copies.ts";
import type { AppHealth } from "../apps/health.ts";
import { healthOf } from "../apps/health.ts";
import { fewestAvailable, mostCopies } from "../apps/limits.ts";
import type { Hold } from "../hold.ts";
import { cappedWait } from "../hold.ts";
import type { SurgeRecord } from "../surge-record.ts";
import { surgeOf, surgeRecordOf } from "../surge-record.ts";
import type { PodContext, PodRule } from "../view.ts";
import { hasNoRoomOnSpot, isWorthWaiting } from "./app-limit.ts";

const AWAITS_COPY = "serves on until its copy is Ready";
/** A patch that keeps failing, as behind a webhook that is down, is not worth more. */
const LONGEST_PATCHING_MS = 10 * SECOND_MS;
const LONGEST_ADOPTION_MS = 5 * SECOND_MS;
const FITS_NO_NODE = "its copy fits no node, and none is on its way";

/** Long enough for an autoscaler to answer a Pending copy, and for a pod to get over a first crash. */
function patienceWithCopyMs({ roomTimeoutMs }: Policy): number {
  return Math.min(2 * MINUTE_MS, roomTimeoutMs / 4);
}

function refuse(pod: PodView, why: string, { note }: PodContext): undefined {
  note({ event: "SurgeRefused", text: `pod ${nameOf(pod)} gets no copy first: ${why}`, pod: nameOf(pod) });
}

/** Patches the pod for as long as that is worth trying. */
function patching(pod: PodView, predicate: string, action: Action, context: PodContext): Hold | undefined {
  const { view, nowMs } = context;
  const failure = view.patchFailures.get(pod.uid);
  const untilMs = (view.heldSinceMs("surge", pod, action.kind) ?? nowMs) + LONGEST_PATCHING_MS;
  if (failure?.isFinal || nowMs >= untilMs)
    return refuse(pod, failure?.message ?? "the patch of its labels got no answer", context);
  return { blocker: podBlocker("surge", pod, predicate), untilMs, action, progress: action.kind };
}

/** Why no copy is going to come, if that can be told. */
function whyNoCopy(app: App, health: AppHealth, { at }: SurgeRecord, context: PodContext): string | undefined {
  const { policy, nowMs } = context;
  const copies = health.down.filter((pod) => !health.writtenOff.includes(pod));
  if (health.isAnyStarting) return undefined;
  if (app.deployment?.creationFailure) return `its copy cannot be created: ${app.deployment.creationFailure}`;
  if (health.writtenOff.some((pod) => pod.unschedulable && isCreatedSince(at, pod)))
    return health.isBroken ? FITS_NO_NODE : "its copy cannot be scheduled while this node remains";
  if (health.futility === undefined && nowMs < at + patienceWithCopyMs(policy)) return undefined;
  const [copy = health.down.at(-1)] = copies;
  // A copy that landed on another leaving node has been evicted, and the next one is about to show.
  if (copy === undefined) return app.pods.some((pod) => isCreatedSince(at, pod)) ? undefined : "no copy was created";
  return copy.unschedulable ? FITS_NO_NODE : `its copy is in ${copy.waitingReason ?? "a bad state"}`;
}

/**
 * A disowned pod counts for nothing in a PDB's expected pods, and its ReplicaSet backs off from creating a copy that
 * it cannot. So a surge that has failed is undone before the pod is evicted.
 */
function undo(pod: PodView, why: string, context: PodContext, isOrphaned = false): Hold | undefined {
  refuse(pod, why, context);
  return patching(pod, "is being given back to its ReplicaSet", { kind: "unsurge", pod, isOrphaned }, context);
}

function isDeploymentDeleted({ namespace }: PodView, { replicaSet }: SurgeRecord, ask: Ask): boolean {
  const workload = ask("workload", namespace, { kind: "ReplicaSet", ...replicaSet });
  if (typeof workload !== "object") return workload === undefined;
  return workload.owner !== undefined && ask("currentDeployment", namespace, workload.owner.name) === undefined;
}

function awaitCopy(pod: PodView, surged: SurgeRecord, context: PodContext): Hold | undefined {
  const { view, policy, nowMs, ask, awaitAnswer } = context;
  const app = appOf(pod, ask);
  const hasDeployment = typeof app === "object" && app.deployment !== undefined;
  if (app !== "pending" && !hasDeployment && isDeploymentDeleted(pod, surged, ask))
    return undo(pod, "its Deployment has been deleted", context, true);
  const hold = { blocker: podBlocker("surge", pod, AWAITS_COPY), untilMs: surged.at + policy.roomTimeoutMs };
  if (app === "pending") return awaitAnswer("its copy", pod);
  if (typeof app !== "object") return nowMs < hold.untilMs ? hold : undo(pod, "its copy cannot be looked up", context);

  const health = healthOf(pod, app, context);
  const hasBudget = view.budgetsOf(pod).length > 0;
  if (health.replicas === 0 && hasBudget) return undo(pod, "its Deployment has been scaled to zero", context);
  if (hasItsCopy(pod, health)) return undefined;
  if (!pod.ready || !isWorthWaiting(pod, context) || hasNoRoomOnSpot(health, view)) {
    const mayGetCopy = nowMs < hold.untilMs && health.down.some(({ uid }) => uid !== pod.uid);
    return mayGetCopy || !hasBudget ? undefined : undo(pod, "waiting for one would not help", context);
  }
  const why = whyNoCopy(app, health, surged, context);
  if (why !== undefined) return undo(pod, why, context);
  // A slow copy is kept where nothing else can hold the pod, since another would only start again.
  if (nowMs >= hold.untilMs && (hasBudget || health.replicas > 1)) {
    context.note(cappedWait(hold.blocker));
    return undo(pod, "its copy was not Ready within --room-timeout", context);
  }
  const timesMs = [health.recheckAtMs, surged.at + patienceWithCopyMs(policy)];
  return { ...hold, recheckAtMs: earliest(timesMs.filter((atMs) => atMs > nowMs)) };
}

/** The eviction waits for the ReplicaSet, which drops the failed copy and its backoff when it takes the pod back. */
function awaitAdoption(pod: PodView, undoneAtMs: number): Hold | undefined {
  if (pod.owner !== undefined) return undefined;
  return {
    blocker: podBlocker("surge", pod, "is being given back to its ReplicaSet"),
    untilMs: undoneAtMs + LONGEST_ADOPTION_MS,
  };
}

function begin(pod: PodView, context: PodContext): Hold | undefined {
  const { view, policy, ask, awaitAnswer, surging } = context;
  const isAuto = policy.surge === "auto";
  if (!isAuto && losesPowerNow(view.interruption)) return undefined;
  const budgets = view.budgetsOf(pod);
  const lookUp = (): Hold => awaitAnswer("whether it can have a copy", pod);

  const limited =
    isAuto && pod.ready && budgets.length === 0 && view.outlook.somewhereToGo ? appOf(pod, ask) : undefined;
  if (limited === "pending") return lookUp();
  const isShort = typeof limited === "object" && isShortForGood(limited, healthOf(pod, limited, context), policy);
  const choice = surgeChoice(pod, { budgets, mode: policy.surge, isShort }, ask);
  if (choice === "not-wanted") return undefined;
  if (choice === "pending") return lookUp();
  if (choice !== "go") return refuse(pod, choice.refusal, context);

  const app = appOf(pod, ask);
  const isWorthIt = isWorthWaiting(pod, context);
  if (app === "pending" || isWorthIt === "pending") return lookUp();
  if (!isWorthIt)
    return refuse(pod, view.outlook.somewhereToGo ? "there is no time to wait for one" : "no node is staying", context);
  if (typeof app !== "object" || !app.deployment) return refuse(pod, "its Deployment's pods cannot be read", context);
  const health = healthOf(pod, app, context);
  if (health.futility) return refuse(pod, "its Deployment's new pods do not come up", context);

  const isSurging = (other: PodView): boolean =>
    other.uid !== pod.uid &&
    (!!surgeOf(other) || view.isSurging(other) || surging.some(({ uid }) => uid === other.uid));
  const copies = health.available.filter(isSurging).length;
  if (isAuto && !view.isSurging(pod) && surgeAnnotationOf(pod) !== "true" && copies >= mostCopies(app.deployment)) {
    // Each copy ahead of it has a cap of its own.
    return {
      blocker: podBlocker("surge", pod, "waits its turn for a copy, within its Deployment's maxSurge"),
      untilMs: "deadline",
    };
  }
  return patching(pod, AWAITS_COPY, { kind: "surge", pod, available: Math.max(health.available.length, 1) }, context);
}

/** Pods that are not coming back have used up the app's limit, so that only a copy lets another pod go within it. */
function isShortForGood(
  app: App,
  { available, attainable, replicas, isBroken, futility }: AppHealth,
  policy: Policy,
): boolean {
  const fewest = fewestAvailable(app, replicas, policy.withoutPdb);
  return isBroken && !futility && available.length <= fewest && attainable <= fewest;
}

/** Comes before every other rule, so that no wait of theirs keeps a failed surge from being undone. */
export const surgeUnderWay: PodRule = (pod, context) => {
  const surged = surgeOf(pod);
  return surged && awaitCopy(pod, surged, context);
};

export const surge: PodRule = (pod, context) => {
  if (surgeOf(pod) !== undefined) return undefined;
  const undoneAtMs = surgeRecordOf(pod)?.undoneAt;
  return undoneAtMs === undefined ? begin(pod, context) : awaitAdoption(pod, undoneAtMs);
};
