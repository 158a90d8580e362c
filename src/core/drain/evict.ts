import type { Blocker } from "../model/blockers.ts";
import { podBlocker } from "../model/blockers.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import type { Report } from "../model/reports.ts";
import { earliest, formatDuration, SECOND_MS } from "../model/time.ts";
import type { Action } from "./actions.ts";
import { annotationWarnings } from "./annotations.ts";
import { neverAllows } from "./budget-queue.ts";
import { cutOffAtMs, forceAtMs, wholeGraceAtMs } from "./deadline.ts";
import { unlessLifted } from "./exceptions.ts";
import type { Hold } from "./hold.ts";
import { unlessOver } from "./hold.ts";
import type { Stage } from "./plan.ts";
import { appLimit } from "./rules/app-limit.ts";
import { onceLasting, refusedLately, withinBudget } from "./rules/budget.ts";
import { localData, untilNodeCanGo } from "./rules/data.ts";
import { heldJob, optional, ownerless, unclearSurge } from "./rules/pods.ts";
import { primaryLast, untilFollowed } from "./rules/primary.ts";
import { withCopy } from "./rules/surge.ts";
import { localTraffic } from "./rules/traffic.ts";
import { appTrial } from "./rules/trial.ts";
import { afterOthers, RANKS, rankOf } from "./stop-order.ts";
import { surgeOf } from "./surge-record.ts";
import { DEAD_KUBELET_WAIT_MS } from "./verdict.ts";
import type { DrainView, PlanContext, PodContext, PodRule } from "./view.ts";

type Removal = Extract<Action, { kind: "evict" | "force-delete" }>;

/** What would be harmed by the pod's eviction. Only an exception lifts these. */
const PROTECTIONS: readonly PodRule[] = [localData, ownerless, heldJob, unclearSurge, appLimit];

/** When its turn comes. The budget is last, so that a held pod takes no place in its line. */
const TURN_RULES: readonly PodRule[] = [
  optional(appTrial),
  optional(primaryLast),
  untilFollowed,
  optional(localTraffic),
  refusedLately,
  withinBudget,
];

/** A healthy kubelet removes a pod within moments of the end of its grace period. */
const OVERDUE_AFTER_MS = 10 * SECOND_MS;

export function stoppingBlocker(pod: PodView, node: NodeView, nowMs: number): Blocker {
  if (!node.ready) return podBlocker("dead-kubelet", pod, "is Terminating, but its node is not Ready");
  if (nowMs < (pod.stopping?.dueAtMs ?? Infinity) + OVERDUE_AFTER_MS) {
    return podBlocker("stopping", pod, `is Terminating, with a grace period of ${formatDuration(pod.graceMs)}`);
  }
  return pod.finalizers.length > 0
    ? podBlocker("finalizer", pod, `is past its grace period, and has the finalizer ${pod.finalizers.join(", ")}`)
    : podBlocker("stuck-pod", pod, "is past its grace period, and its kubelet has not stopped it");
}

/** When nothing holds the pod any longer. On Spot with no node to go to, its grace period is all that there is to save. */
function releasedAtMs(pod: PodView, { deadline, outlook }: DrainView): number {
  return deadline?.cutsPower && !outlook.somewhereToGo ? wholeGraceAtMs(pod, deadline) : forceAtMs(pod, deadline);
}

function stoppingHold(pod: PodView, { view, nowMs }: PlanContext): Hold | undefined {
  if (pod.stopping !== undefined) {
    const milestonesMs = [OVERDUE_AFTER_MS, DEAD_KUBELET_WAIT_MS].map((ms) => ms + (pod.stopping?.dueAtMs ?? 0));
    const recheckAtMs = earliest(milestonesMs.filter((atMs) => atMs > nowMs));
    return { blocker: stoppingBlocker(pod, view.node, nowMs), untilMs: "deadline", recheckAtMs };
  }
  const answer = view.attempts.get(pod.uid)?.answer.kind;
  const isAsked = answer === "accepted" || answer === "gone" || answer === "pending";
  return isAsked
    ? { blocker: podBlocker("stopping", pod, "is being evicted"), untilMs: "deadline", isLetGo: answer !== "pending" }
    : undefined;
}

/** It has been asked for, and a webhook has refused, or a PDB that no amount of waiting would satisfy. */
function isLeftToOperator(pod: PodView, view: DrainView): boolean {
  const answer = view.attempts.get(pod.uid)?.answer.kind;
  return answer === "refused" || (answer === "budget" && view.budgetsOf(pod).some(neverAllows));
}

/** A hold, or else the way in which the pod goes now. */
function decide(pod: PodView, ahead: readonly (Hold | undefined)[], context: PodContext): Hold | Removal {
  const { view, nowMs } = context;
  const stopping = stoppingHold(pod, context);
  if (stopping !== undefined) return stopping;
  const dueAtMs = releasedAtMs(pod, view);
  let lifted: Report | undefined;
  for (const rule of PROTECTIONS) {
    const found = rule(pod, context);
    // The deadline's end of such a hold is an exception like any other, and is reported as one.
    const current = found?.untilMs === "deadline" ? found : unlessOver(found, context);
    const outcome = current && unlessLifted(current, context, pod, dueAtMs);
    if (outcome?.hold) return withCopy(pod, outcome.hold, context);
    lifted ??= outcome?.lifted;
  }
  const inOrder = unlessOver(afterOthers(pod, ahead, context), context);
  if (inOrder !== undefined) return inOrder;
  // Ask first even now: an eviction that is granted keeps the budget's books right.
  if (nowMs >= dueAtMs) return { kind: view.attempts.has(pod.uid) ? "force-delete" : "evict", pod, lifted };
  for (const rule of TURN_RULES) {
    const hold = unlessOver(rule(pod, context), context);
    if (hold === undefined) continue;
    return { ...withCopy(pod, onceLasting(pod, hold, context), context), isLetGo: isLeftToOperator(pod, view) };
  }
  return { kind: "evict", pod, lifted };
}

/**
 * A pod that is not Ready goes first, since its successor may come up and spare a Ready pod's app a dip. A surged pod
 * is next, which frees its place under `maxSurge`. One whose eviction fails goes last, or it would take its app's turn
 * every time.
 */
function turnOf(pod: PodView, { attempts }: DrainView): number {
  if (attempts.get(pod.uid)?.answer.kind === "failed") return 3;
  return pod.ready ? 2 - Number(surgeOf(pod) !== undefined) : 0;
}

function isHold(decision: Hold | Removal): decision is Hold {
  return "blocker" in decision;
}

/** The decisions for the pods of one rank, once each is known to the others. */
function together(decisions: ReadonlyMap<PodView, Hold | Removal>, context: PlanContext): (Hold | Removal)[] {
  const staying = [...decisions].flatMap(([pod, each]) => (isHold(each) && !stoppingHold(pod, context) ? each : []));
  return [...decisions].map(([pod, decision]) => {
    if (isHold(decision) || decision.lifted || context.nowMs >= releasedAtMs(pod, context.view)) return decision;
    return untilNodeCanGo(pod, staying, context) ?? decision;
  });
}

export function planEvictions(context: PlanContext): Stage | undefined {
  const { view, nowMs } = context;
  if (view.workload.length === 0) return undefined;
  // Asked for now, the volumes are known by the time that the pods have gone.
  context.prefetch("attachments");
  const going = new Map<string, PodView>();
  const surging = new Set<string>();
  const takenBudgets = new Set<string | undefined>();
  const podContext = { ...context, going, surging, takenBudgets };
  const planned: (Hold | Removal)[] = [];
  const inTurn = view.workload.toSorted((a, b) => turnOf(a, view) - turnOf(b, view));
  for (const rank of Object.values(RANKS)) {
    const ahead = planned.map((decision) => (isHold(decision) ? decision : undefined));
    const decisions = new Map<PodView, Hold | Removal>();
    for (const pod of inTurn.filter((each) => rankOf(each, view.node) === rank)) {
      for (const warning of annotationWarnings(pod)) context.note(warning);
      const decision = decide(pod, ahead, podContext);
      decisions.set(pod, decision);
      if (isHold(decision)) {
        if (decision.action?.kind === "surge") surging.add(pod.uid);
        continue;
      }
      if (decision.kind === "evict" && pod.ready) takenBudgets.add(view.budgetsOf(pod)[0]?.uid);
      going.set(pod.uid, pod);
    }
    planned.push(...together(decisions, context));
  }
  const timesMs = view.workload.flatMap((pod) => [releasedAtMs(pod, view), cutOffAtMs(pod, view.deadline)]);
  return {
    phase: "evict",
    holds: planned.filter(isHold),
    actions: planned.filter((decision): decision is Removal => !isHold(decision)),
    recheckAtMs: earliest(timesMs.filter((atMs) => atMs > nowMs)),
  };
}
