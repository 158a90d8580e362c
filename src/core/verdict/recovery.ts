/** Bringing the failed pods back to the old nodes, and finding that they have recovered. */

import type { App } from "../drain/apps/app.ts";
import { appOwnedBy, asOwner } from "../drain/apps/app.ts";
import { copyRefusalOf } from "../drain/apps/copies.ts";
import { mostCopies } from "../drain/apps/limits.ts";
import { movedApp } from "../drain/apps/moves.ts";
import { isCreatedSince, isFailing } from "../drain/apps/pod-state.ts";
import { localDataOf } from "../drain/local-data.ts";
import { isFenced, LEAVING_TAINT } from "../drain/marks.ts";
import { recordOf } from "../drain/record.ts";
import { hasOutlivedItsReplicaSet } from "../drain/rules/surge.ts";
import { surgeOf, surgeRecordOf } from "../drain/surge-record.ts";
import { isToBeDrained } from "../drain/verdict.ts";
import type { BudgetView, NodeView, Owner, PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask, Looked } from "../model/queries.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { timingMs } from "../model/timings.ts";
import { CORDON_TAINT } from "../scheduling/daemon-sets.ts";
import { findRoom } from "../scheduling/search.ts";
import { toleratesAll } from "../scheduling/selectors.ts";
import { isUsable } from "../scheduling/usable.ts";
import type { Brake, FailedWorkload } from "./brake.ts";
import { closesSuspects, isApplied } from "./brake.ts";
import { misfitOn } from "./misfit.ts";
import { hasBeenReady, startOf, troubleOf } from "./trouble.ts";

export interface RecoveryFacts {
  brake: Brake;
  nodes: readonly NodeView[];
  /** By name. */
  suspects: ReadonlySet<string>;
  /** Someone is cancelling the refresh, and so has judged it. */
  isCalledOff: boolean;
  isEvicted(pod: PodView): boolean;
  /** Undefined until the PDBs have been listed. */
  budgetsOf(pod: PodView): readonly BudgetView[] | undefined;
}

export interface Move {
  pod: PodView;
  /** Set if it may have a copy. */
  deployment: Owner | undefined;
  /** It only gets its copy, and stays to show whether it recovers. */
  isWitness?: boolean;
}

export interface Recovery {
  /** Not serving, with room elsewhere, and unable to land on a suspect again. */
  toMove: Move[];
  /** Surged pods whose copies are no longer wanted. */
  toGiveBack: PodView[];
  /** The brake's, with what has been learnt of them. */
  workloads: FailedWorkload[];
  hasRecovered: boolean;
  /** Every app has been read, and none has a surged pod that is the brake's to give back. */
  isTidy: boolean;
  wakeAtMs: number;
}

interface Context extends RecoveryFacts {
  ask: Ask;
  policy: Policy;
  nowMs: number;
  closed: readonly NodeView[];
  plan: Pick<Recovery, "toMove" | "toGiveBack">;
  /** Whether the time has come. If it has not, the plan is made again then. */
  isPast(atMs: number): boolean;
}

/** One workload's living pods. */
interface Patient {
  workload: FailedWorkload;
  app: App;
  onSuspects: readonly PodView[];
  elsewhere: readonly PodView[];
}

/** A start that takes this much longer than twice the usual has waited for something. */
const START_JITTER_MS = 10 * SECOND_MS;

/** A leaving node's soft taint becomes NoSchedule as soon as a pod gets in. */
function keepsOff(node: NodeView, { tolerations }: PodView): boolean {
  const closing = [...(node.cordoned ? [CORDON_TAINT] : []), ...(isFenced(node) ? [LEAVING_TAINT] : [])];
  return !toleratesAll(tolerations, [...node.taints, ...closing]);
}

function hasRoom(pod: PodView, { nodes, suspects, isEvicted, plan, ask }: Context): boolean {
  const candidates = nodes.filter((each) => !suspects.has(each.name) && isUsable(each));
  const ahead = plan.toMove.map((move) => move.pod);
  const { room } = findRoom(pod, { nodes, candidates, isGone: isEvicted, ahead }, ask);
  return room === "fits" || room === "unknown";
}

function mayMove(pod: PodView, context: Context): boolean {
  const { brake, closed, ask } = context;
  // Where the suspects stay open, a pod gets one try at landing on an old node.
  if (closesSuspects(brake) ? !closed.every((node) => keepsOff(node, pod)) : isCreatedSince(brake.at, pod))
    return false;
  const node = closed.find(({ name }) => name === pod.nodeName);
  if (node && localDataOf(pod, node, [pod], ask) !== undefined) return false;
  // A surged pod already has its successor.
  return surgeOf(pod) !== undefined || hasRoom(pod, context);
}

/**
 * An outage elsewhere may end just as the pods are moved back, and they would seem to have been cured by the move. The
 * question is open until one that has started on an old node since has outlasted the longest back-off of a failed one.
 */
function isInQuestion({ elsewhere }: Patient, { brake, isCalledOff, policy, isPast }: Context): boolean {
  const isControl = (pod: PodView): boolean =>
    pod.ready && isCreatedSince(brake.at, pod) && isPast(pod.readyChangedAtMs + timingMs("slowStart", policy));
  return brake.stage === "stopped" && !isCalledOff && !elsewhere.some(isControl);
}

/** Meanwhile one failed pod that has never served stays to show whether it recovers, if its app can be whole without it. */
function witnessOf(patient: Patient, context: Context): PodView | undefined {
  const silent = isInQuestion(patient, context) ? patient.onSuspects.filter((pod) => !hasBeenReady(pod)) : [];
  return silent.find(surgeOf) ?? silent.toSorted((a, b) => a.name.localeCompare(b.name))[0];
}

function planMoves(patient: Patient, context: Context): void {
  const { app, onSuspects, elsewhere } = patient;
  const { budgetsOf, plan, ask, policy, nowMs } = context;
  const witness = witnessOf(patient, context);
  const isSpare = [...elsewhere, ...onSuspects].some(surgeOf);
  const surged = app.pods.filter((pod) => surgeOf(pod) && !pod.stopping);
  let spareCopies = app.deployment ? mostCopies(app.deployment) - surged.length : 0;
  for (const pod of onSuspects.toSorted((a, b) => Number(b === witness) - Number(a === witness))) {
    const stays = pod.ready || (pod === witness && isSpare) || plan.toGiveBack.includes(pod);
    if (stays || !isToBeDrained(pod) || !mayMove(pod, context)) continue;
    const budgets = budgetsOf(pod);
    const hasCopy =
      spareCopies > 0 && !!budgets && !surgeRecordOf(pod) && !copyRefusalOf(pod, app, { budgets, policy, ask, nowMs });
    if (hasCopy) spareCopies--;
    if (pod === witness && surgeOf(pod)) continue;
    plan.toMove.push({ pod, deployment: hasCopy ? asOwner(app) : undefined, isWitness: hasCopy && pod === witness });
  }
}

/**
 * Outside a drain, the brake answers for its apps' surged pods. A ReplicaSet that gets one back removes a pod that is not
 * Ready, which must be neither the witness, nor a sound one while a failing one happens to be Ready.
 */
function planHandBacks(patient: Patient, context: Context): void {
  const { onSuspects, elsewhere } = patient;
  const { brake, nodes, plan, ask, policy, isPast } = context;
  // A drain that is about to go on counts on its surged pods, and would not know that one is being given back.
  const isDrained = (node: NodeView): boolean => isFenced(node) || (brake.stage !== "stopped" && !!recordOf(node));
  const surged = [...onSuspects, ...elsewhere].filter(
    (pod) => surgeOf(pod) && !nodes.some((node) => node.name === pod.nodeName && isDrained(node)),
  );
  if (surged.length === 0) return;
  const witness = witnessOf(patient, context);
  const isStranded = (pod: PodView): boolean => hasBeenReady(pod) && !hasRoom(pod, context);
  const isNeeded = (pod: PodView): boolean => {
    if (onSuspects.includes(pod))
      return pod === witness || !isPast((surgeOf(pod)?.at ?? 0) + timingMs("routine", policy));
    return onSuspects.some(({ ready }) => ready) || (isInQuestion(patient, context) && !onSuspects.some(isStranded));
  };
  plan.toGiveBack.push(
    ...surged.filter((pod) => !isApplied(brake) || hasOutlivedItsReplicaSet(pod, ask) || !isNeeded(pod)),
  );
}

/** The pods that were moved back have failed there too, if only for a while. After a wrong acquittal, that has to be sure. */
function failsElsewhere({ workload, elsewhere }: Patient, { brake, policy, nowMs, isPast }: Context): boolean {
  const usualMs = (workload.startSeconds ?? Infinity) * SECOND_MS;
  const returned = elsewhere.filter((pod) => isCreatedSince(brake.at, pod) && pod.startedAtMs !== undefined);
  const hasFailed = (pod: PodView): boolean => {
    if (isPast(troubleOf(pod, policy, nowMs)?.provenAtMs ?? Infinity)) return true;
    if (brake.wasCleared) return false;
    const lateAtMs = startOf(pod) + 2 * usualMs + START_JITTER_MS;
    return pod.ready ? pod.readyChangedAtMs > lateAtMs : isFailing(pod, false) || isPast(lateAtMs);
  };
  return returned.length > (workload.failingBefore ?? 0) && returned.every(hasFailed);
}

/** The brake lifts when the failed pods recover, and never because they fail elsewhere too. */
function hasRecovered({ workload, app, onSuspects }: Patient, context: Context): boolean {
  const { brake, suspects, closed, policy, isPast } = context;
  const living = app.pods.filter(({ stopping }) => !stopping);
  if (living.length === 0) return app.replicas === 0;
  if (workload.doesNotFit) return living.every((pod) => closed.some((node) => !misfitOn(node, pod)));
  const steadyMs = timingMs(brake.wasCleared ? "slowStart" : "confirmation", policy) * (brake.wasCleared ? 2 : 1);
  const recovered = living.filter(
    (pod) =>
      (workload.failsElsewhere || suspects.has(pod.nodeName ?? "")) &&
      pod.ready &&
      pod.readyChangedAtMs > brake.at - SECOND_MS &&
      isPast(pod.readyChangedAtMs + steadyMs),
  );
  return recovered.length > 0 && onSuspects.every(({ ready }) => ready);
}

function appOfFailed({ namespace, owner, deployment }: FailedWorkload, ask: Ask): Looked<App | undefined> {
  return deployment ? movedApp({ namespace, owner, deployment, pods: 0 }, ask) : appOwnedBy(namespace, owner, ask);
}

export function planRecovery(facts: RecoveryFacts, ask: Ask, policy: Policy, nowMs: number): Recovery {
  const { brake, nodes, suspects, isEvicted } = facts;
  const timesMs: number[] = [];
  const isPast = (atMs: number): boolean => {
    if (nowMs >= atMs) return true;
    timesMs.push(atMs);
    return false;
  };
  const plan: Context["plan"] = { toMove: [], toGiveBack: [] };
  const closed = nodes.filter(({ name }) => suspects.has(name));
  const context = { ...facts, ask, policy, nowMs, closed, plan, isPast };

  const outcomes = brake.workloads.map((known) => {
    const app = appOfFailed(known, ask);
    if (typeof app !== "object") return { workload: known, hasRecovered: app === undefined, isRead: app === undefined };
    const pods = app.pods.filter((pod) => !pod.stopping && !isEvicted(pod));
    const { onSuspects = [], elsewhere = [] } = Object.groupBy(pods, ({ nodeName = "" }) =>
      suspects.has(nodeName) ? "onSuspects" : "elsewhere",
    );
    const seen = { workload: known, app, onSuspects, elsewhere };
    const isNews = !known.doesNotFit && known.owner.kind !== "DaemonSet" && failsElsewhere(seen, context);
    const patient = isNews ? { ...seen, workload: { ...known, failsElsewhere: true as const } } : seen;
    planHandBacks(patient, context);
    if (isApplied(brake)) planMoves(patient, context);
    return { workload: patient.workload, hasRecovered: hasRecovered(patient, context), isRead: true };
  });
  return {
    ...plan,
    workloads: outcomes.map(({ workload }) => workload),
    hasRecovered: outcomes.every((each) => each.hasRecovered),
    isTidy: plan.toGiveBack.length === 0 && outcomes.every(({ isRead }) => isRead),
    wakeAtMs: earliest(timesMs),
  };
}
