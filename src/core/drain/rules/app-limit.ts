/** An app moves as in its own rolling update: what its limit allows is evicted, and the pods that must wait get copies. */

import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { nameOf } from "../../model/cluster.ts";
import { losesPowerNow } from "../../model/notices.ts";
import { earliest, latest } from "../../model/time.ts";
import { timingMs } from "../../model/timings.ts";
import { hasTopologyRules } from "../../scheduling/search.ts";
import type { App } from "../apps/app.ts";
import { appOf, appText } from "../apps/app.ts";
import { asksForCopy, copyRefusalOf, quotaFullAtMs } from "../apps/copies.ts";
import { fewestAvailable, fewestUnder, mostCopies, wouldSuccessorWait } from "../apps/limits.ts";
import { awaitsRecord, movedOf } from "../apps/moves.ts";
import { isCreatedSince, isFailing } from "../apps/pod-state.ts";
import type { Standing } from "../apps/standing.ts";
import { shortageOf, standingOf } from "../apps/standing.ts";
import { neverAllows } from "../budget-queue.ts";
import { mayHaveOperator } from "../cordon.ts";
import type { Hold } from "../hold.ts";
import { protect, unlessPowerCut, untilKnown } from "../protection.ts";
import type { Place } from "../room.ts";
import { autoscalerDueAtMs, placeFor, unplacedUntilMs } from "../room.ts";
import { ownerOf, surgeOf } from "../surge-record.ts";
import type { PlanContext, PodContext, PodRule } from "../view.ts";
import { countShiftedAway } from "../zonal-shift.ts";
import { budgetHold, faultyBudgetHold } from "./budget.ts";
import { isTiedByReplaceableData } from "./data.ts";

/** One Ready pod, and what bears on its move. */
interface Move {
  pod: PodView;
  app: App;
  standing: Standing;
  /** What its PDB keeps, if that sets the number. */
  budgeted: number | undefined;
  /** The available pods that a zonal shift keeps traffic from. They use up what may be down. */
  shifted: number;
}

function moveOf(pod: PodView, app: App, budgeted: number | undefined, context: PlanContext): Move {
  const standing = standingOf(app, context);
  return { pod, app, standing, budgeted, shifted: countShiftedAway(standing.available, context) };
}

/** A copy that crashes, finds no room or cannot be created shows what would become of an evicted pod's successor. */
function haveCopiesFailed({ pod, app, standing: { surged, available, down } }: Move): boolean {
  const isRefused = app.deployment?.creationFailure !== undefined && !app.deployment.isQuotaFull;
  if (isRefused && quotaFullAtMs(pod) === -Infinity) return true;
  if (!down.some((other) => isFailing(other, false))) return false;
  const sinceMs = earliest(surged.map((each) => surgeOf(each)?.at));
  const isCopy = (other: PodView): boolean => other.owner?.uid === ownerOf(pod)?.uid && isCreatedSince(sinceMs, other);
  const workedAtMs = latest(available.filter(isCopy).map(({ createdAtMs }) => createdAtMs));
  // A crash says nothing of the next pod once a later one has come up. A lack of room does.
  const counts = (other: PodView): boolean => other.unschedulable !== undefined || other.createdAtMs > workedAtMs;
  return down.some((other) => isCopy(other) && isFailing(other, false) && counts(other));
}

/** Until the scheduler has placed it, a copy is no proof that there is room. */
function isCopyUnplaced({ pod, standing: { uncreated, down } }: Move): boolean {
  const sinceMs = surgeOf(pod)?.at;
  if (sinceMs === undefined) return false;
  return uncreated > 0 || down.some((other) => other.nodeName === undefined && isCreatedSince(sinceMs, other));
}

function fewestOf(move: Move, hasCopy: boolean): number {
  const fewest = fewestServing(move, hasCopy);
  return Math.max(fewest, Math.min(move.standing.replicas, fewest + move.shifted));
}

function fewestServing(move: Move, hasCopy: boolean): number {
  const { pod, app, standing, budgeted } = move;
  const awaitsCopy = hasCopy && (asksForCopy(pod) || isCopyUnplaced(move));
  const own = awaitsCopy || haveCopiesFailed(move) ? standing.replicas : undefined;
  if (budgeted === undefined || wouldSuccessorWait(pod, app, standing))
    return Math.max(budgeted ?? -Infinity, own ?? fewestAvailable(app, standing.replicas, hasCopy));
  // A PDB that lets the only replica go says what may be done, and not that a copy is unwelcome.
  return Math.max(budgeted, own ?? Math.min(standing.replicas, Number(hasCopy)));
}

/** A surged pod has the first claim on its copy, so the other pods do not count on it. */
function othersAvailable({ pod, standing: { available, surged } }: Move): number {
  const uncounted = new Set([pod, ...(surgeOf(pod) ? [] : surged)].map(({ uid }) => uid));
  return available.filter(({ uid }) => !uncounted.has(uid)).length;
}

/** Pending pods that can be placed only once this node has gone. One node at a time may count on that. */
function awaitingThisNode({ standing: { down, available } }: Move, context: PodContext): number {
  const { node, outlook } = context.view;
  const pending = down.filter(({ unschedulable }) => unschedulable);
  const isAhead = ({ nodeName = "" }: PodView): boolean =>
    nodeName < node.name && !!outlook.forecast?.leaving.has(nodeName) && !outlook.forecast.held.has(nodeName);
  if (pending.length === 0 || available.some(isAhead)) return 0;
  return pending.filter((pod) => placeFor(pod, context) === "after-node").length;
}

/** Pending pods are what makes an autoscaler add a node, and two minutes leave no time to wait for one first. */
function hasNoRoomOnSpot({ pod, standing }: Move, context: PodContext): boolean {
  if (!losesPowerNow(context.view.interruption)) return false;
  if (standing.down.some(({ unschedulable }) => unschedulable)) return true;
  return !surgeOf(pod) && !["pending", "now", "after-pod"].includes(placeFor(pod, context));
}

function limitBlocker(
  { pod, app, standing, shifted }: Move,
  fewest: number,
  cause: string | undefined,
): Hold["blocker"] {
  const because = cause ? `: ${cause}` : shifted > 0 ? `: a zonal shift keeps traffic from ${shifted} of them` : "";
  if (surgeOf(pod)) return podBlocker("surge", pod, `serves on until its copy is Ready${because}`);
  if (fewest === 1) return podBlocker("last-replica", pod, `is the last Ready replica of ${appText(app)}${because}`);
  const predicate = `waits so that ${appText(app)} keeps ${fewest} of ${standing.replicas} replicas available`;
  return podBlocker("max-unavailable", pod, predicate + because);
}

function limitHold(move: Move, hasCopy: boolean, context: PodContext): Hold | undefined {
  const {
    pod,
    app: { revision },
  } = move;
  const part = revision && moveOf(pod, revision, undefined, context);
  return holdToKeep(move, hasCopy, context) ?? (part && holdToKeep(part, hasCopy, context));
}

function holdToKeep(move: Move, hasCopy: boolean, context: PodContext): Hold | undefined {
  const { pod, app, standing, budgeted } = move;
  const fewest = fewestOf(move, hasCopy);
  const lacking = fewest - othersAvailable(move);
  if (lacking <= 0) return undefined;
  const { cause, ...shortage } = shortageOf(app, standing, context);
  const [budget] = context.view.budgetsOf(pod);
  const byBudget = budget && budgeted === fewest ? budgetHold(pod, budget, context) : undefined;
  const blocker = byBudget && !surgeOf(pod) ? byBudget.blocker : limitBlocker(move, fewest, cause);
  const recheckAtMs = earliest([standing.recheckAtMs, autoscalerDueAtMs(context)].filter((ms) => ms > context.nowMs));
  // The pods that the app lacks already are not coming back, and no copy would make up for them.
  const isForeseeable = cause !== undefined && standing.replicas - standing.down.length - Number(!hasCopy) < fewest;
  const ofBudget = byBudget &&
    !cause && { remedy: `loosen the PDB (kubectl -n ${app.namespace} describe pdb ${budget?.name})` };
  const protection = {
    blocker,
    app: appText(app),
    namespace: app.namespace,
    recheckAtMs,
    isForeseeable,
    ...shortage,
    ...ofBudget,
    ...(move.shifted > 0 && !cause && { remedy: "wait for the zonal shift to end, or cancel it" }),
  };
  const hold = {
    ...protect(protection, context),
    wantsBudget: byBudget?.wantsBudget,
    wantsCopy: hasCopy,
    awaitsRoom: standing.down.some(({ unschedulable }) => unschedulable),
  };
  if (hasNoRoomOnSpot(move, context)) return { ...hold, liftedBy: "deadline" };
  return !surgeOf(pod) && awaitingThisNode(move, context) >= lacking ? { ...hold, liftedBy: "cannot-help" } : hold;
}

function roomHold({ pod, app }: Move, place: Place, hasCopy: boolean, context: PodContext): Hold | undefined {
  const { view, policy, nowMs } = context;
  // Only a Pending pod makes an autoscaler add a node. Where a copy can be that pod, no replica need be.
  if (place === "now" || place === "after-pod" || place === "after-node") return undefined;
  if (place === "autoscaler" && !hasCopy) return undefined;
  const outlook = place === "coming" ? "waits for one that is on its way" : "stays until one has room for it";
  const timesMs = [
    ...view.workload.map((other) => unplacedUntilMs(other, context)),
    ...(view.outlook.forecast?.coming ?? []).map(({ sinceMs }) => sinceMs + timingMs("routine", policy)),
    autoscalerDueAtMs(context),
  ];
  const hold = protect(
    {
      blocker: podBlocker("room", pod, `fits no other node, and ${outlook}`),
      ...{ app: appText(app), namespace: app.namespace, remedy: "add a node that it fits" },
      routineUntilMs: place === "none" ? autoscalerDueAtMs(context) : undefined,
      isForeseeable: place === "none",
      recheckAtMs: earliest(timesMs.filter((atMs) => atMs > nowMs)),
    },
    context,
  );
  const awaitsRoom = place !== "none" || hasTopologyRules(pod) || view.isReplacedAfterDrain;
  return unlessPowerCut({ ...hold, wantsCopy: hasCopy, awaitsRoom }, context);
}

function noteLackOfCopy({ pod, app, standing }: Move, reason: string, { note }: PodContext): void {
  if (asksForCopy(pod) || fewestAvailable(app, standing.replicas, true) === standing.replicas)
    note({ event: "SurgeRefused", text: `pod ${nameOf(pod)} gets no copy first: ${reason}`, pod: nameOf(pod) });
}

/** For a pod that could not go with or without a copy: a quota that has refused one is not asked again at once. */
function sparingQuota(hold: Hold | undefined, pod: PodView, { policy, nowMs }: PodContext): Hold | undefined {
  return hold && nowMs < quotaFullAtMs(pod) + timingMs("routine", policy) ? { ...hold, wantsCopy: false } : hold;
}

const NO_PLACE_FOR_COPY = "its copy cannot be scheduled while it remains";

function placeOfSuccessor(pod: PodView, mayHaveCopy: boolean, context: PlanContext): Place | "pending" {
  return isTiedByReplaceableData(pod, context) ? "after-node" : placeFor(pod, context, mayHaveCopy);
}

function suitsACopy(place: Place): boolean {
  return place !== "after-pod" && place !== "after-node";
}

/** The limit is looked at before the room, which costs more to find out. */
function holdOf(move: Move, mayHaveCopy: boolean, context: PodContext): Hold | undefined {
  const { pod } = move;
  if (surgeOf(pod)) return limitHold(move, true, context);
  if (othersAvailable(move) < fewestOf(move, false))
    return sparingQuota(limitHold(move, mayHaveCopy, context), pod, context);
  const place = placeOfSuccessor(pod, mayHaveCopy, context);
  if (place === "pending") {
    // A moment's read must not cost the pod its place in the line at its PDB.
    const hold = untilKnown("whether another node has room for it", pod, context);
    return { ...hold, wantsBudget: hold.blocker.advice ? undefined : context.view.budgetsOf(pod)[0]?.uid };
  }
  const hasCopy = mayHaveCopy && suitsACopy(place);
  if (mayHaveCopy && !hasCopy) noteLackOfCopy(move, NO_PLACE_FOR_COPY, context);
  const forRoom = roomHold(move, place, hasCopy, context);
  if (forRoom === undefined) return limitHold(move, hasCopy, context);
  return place === "autoscaler" ? forRoom : sparingQuota(forRoom, pod, context);
}

/** Until when a pod that is not Ready is protected all the same. */
function servesUntilMs(pod: PodView, { view, policy, nowMs, ask }: PodContext): number {
  const moved = movedOf(pod, view.node);
  if (pod.ready) return Infinity;
  // Its app's watch may be ahead of its node's, and another node may already have counted on the pod.
  const app = appOf(pod, ask);
  if (typeof app === "object" && app.pods.some(({ uid, ready }) => ready && uid === pod.uid)) return Infinity;
  // One that the node has taken back is still starting, and would only have to be taken back again.
  if (moved?.takenBackAt !== undefined && view.node.ready && !isFailing(pod, false)) return Infinity;
  // A pod may be held for hours, and one missed probe, or a restart of its kubelet, must not be the end of it.
  const hasJustFaltered =
    moved !== undefined &&
    pod.readyChangedAtMs > (view.drainStartedAtMs ?? nowMs) &&
    !isCreatedSince(view.startedAtMs, pod);
  return hasJustFaltered ? pod.readyChangedAtMs + timingMs("confirmation", policy) : -Infinity;
}

export const appLimit: PodRule = (pod, context) => {
  const untilMs = servesUntilMs(pod, context);
  const hold = context.nowMs < untilMs ? limitOn(pod, context) : undefined;
  return hold && { ...hold, recheckAtMs: Math.min(hold.recheckAtMs ?? Infinity, untilMs) };
};

function limitOn(pod: PodView, context: PodContext): Hold | undefined {
  const { view, ask } = context;
  const app = appOf(pod, ask);
  if (app === undefined) return undefined;
  if (typeof app === "string") return untilKnown("its workload's other pods", pod, context);
  return limitOf(pod, app, context) ?? (awaitsRecord(pod, app, view) ? recordHold(pod, app, context) : undefined);
}

function recordHold(pod: PodView, app: App, context: PodContext): Hold {
  const blocker = podBlocker("lookup", pod, "waits until its Node records its app");
  const remedy = "find out why the Node cannot be patched";
  return protect({ blocker, app: appText(app), namespace: app.namespace, remedy }, context);
}

function limitOf(pod: PodView, app: App, context: PodContext): Hold | undefined {
  const { view } = context;
  // A copy would get a pod past a PDB that forbids every disruption.
  if (!view.areBudgetsKnown) return untilKnown("the PDBs", pod, context, appText(app));
  const budgets = view.budgetsOf(pod);
  const standing = standingOf(app, context);
  const refusal = copyRefusalOf(pod, app, { ...context, budgets });
  const [budget] = budgets;
  const budgeted = budget && fewestUnder(budget, app, standing.replicas, context);
  if (typeof refusal === "string" || budgeted === "unknown")
    return untilKnown("what its app keeps", pod, context, appText(app));
  // Such a PDB stops the eviction by itself, and its operator may move the pod only when it sees one asked for.
  const isShut = budget && budget.neededPods >= budget.expectedPods && budget.disruptionsAllowed <= 0;
  const move = moveOf(pod, app, budgeted, context);
  // The PDB may be deleted while the request is under way.
  const isSafeToAsk =
    isShut && othersAvailable(move) >= fewestAvailable(app, standing.replicas, app.deployment !== undefined);
  if (isSafeToAsk && refusal && !surgeOf(pod)) return holdOf({ ...move, budgeted: undefined }, false, context);
  if (refusal && (!refusal.isChosen || asksForCopy(pod))) noteLackOfCopy(move, refusal.reason, context);
  return faultyBudgetHold(pod, appText(app), context) ?? holdOf(move, refusal === undefined, context);
}

export interface Terms {
  /** How many of the app's replicas stay available, unless an exception lifts the limit. */
  keeps: number;
  /** The same, if the app turned out to be unable to have a copy. */
  keepsWithoutCopy: number;
  /** How many it may have at once. */
  copies: number;
  /** A clause. */
  whyNoCopy: string | undefined;
}

/** What the rule above holds a pod's move to, for those who tell of it. Undefined until all of it has been read. */
export function termsOf(pod: PodView, app: App, context: PlanContext): Terms | undefined {
  const budgets = context.view.budgetsOf(pod);
  const refusal = copyRefusalOf(pod, app, { ...context, budgets });
  if (typeof refusal === "string") return undefined;
  const place = refusal || surgeOf(pod) ? "now" : placeOfSuccessor(pod, true, context);
  const { replicas } = standingOf(app, context);
  const [budget] = budgets.filter(({ fault }) => !fault);
  const budgeted = budget && fewestUnder(budget, app, replicas, context);
  if (place === "pending" || budgeted === "unknown") return undefined;
  const whyNoCopy = refusal?.reason ?? (suitsACopy(place) ? undefined : NO_PLACE_FOR_COPY);
  // Under a PDB that allows nothing, only an operator moves a pod that has no copy.
  const kept = (hasCopy: boolean): number => {
    const move = moveOf(
      pod,
      app,
      !hasCopy && budget && neverAllows(budget) && mayHaveOperator(pod) ? undefined : budgeted,
      context,
    );
    return Math.max(0, Math.min(replicas, fewestServing(move, hasCopy)));
  };
  const copies = whyNoCopy === undefined && app.deployment ? mostCopies(app.deployment) : 0;
  return { keeps: kept(copies > 0), keepsWithoutCopy: kept(false), copies, whyNoCopy };
}
