/** How an app stands while its pods are being moved, and which of its missing replicas are worth waiting for. */

import type { Owner, PodView } from "../../model/cluster.ts";
import type { Policy } from "../../model/policy.ts";
import { earliest, latest } from "../../model/time.ts";
import { patienceMs } from "../../rollout/taint-effect.ts";
import { type Baseline, recordOf } from "../record.ts";
import { needsNodeRemoval } from "../room.ts";
import { ownerOf, surgeOf } from "../surge-record.ts";
import type { PlanContext, PodContext } from "../view.ts";
import type { App } from "./app.ts";
import { baselineOf, isCreatedSince, shortfallOf, wasBroken } from "./baseline.ts";
import { givenNewNodes, goesWithItsNode } from "./prospects.ts";

export interface AppHealth {
  replicas: number;
  /** Ready for `minReadySeconds`, and not asked to go. */
  available: readonly PodView[];
  /** Neither available nor on the way out. */
  down: readonly PodView[];
  /** Those of `down` that waiting will not bring back. */
  writtenOff: readonly PodView[];
  /** Whether any of the others shows no sign of trouble, and so is likely to turn Ready. */
  isAnyStarting: boolean;
  /** Its controller has yet to replace a pod that has gone or is surged, or cannot. */
  lacksPods: boolean;
  /** How many can be available without those that are written off, and those that it cannot create. */
  attainable: number;
  /** It has lost replicas for good through no doing of a drain's. */
  isBroken: boolean;
  /** Set once successors have shown that they do not come up, and why waiting for more is futile. */
  futility: "broken" | "no-room" | undefined;
  baseline: Baseline;
  /** When time alone changes any of this. */
  recheckAtMs: number;
}

/** Reasons for which a container waits in the ordinary course of starting. */
const STARTING_REASONS = ["ContainerCreating", "PodInitializing"];

/** It has said that something is wrong. A pod that is merely not Ready may only be slow. */
export function isFailing({ waitingReason, unschedulable, ready }: PodView, isCapacityComing: boolean): boolean {
  if (unschedulable !== undefined) return !isCapacityComing;
  return !ready && waitingReason !== undefined && !STARTING_REASONS.includes(waitingReason);
}

function changedAtMs({ readyChangedAtMs, createdAtMs }: PodView): number {
  return readyChangedAtMs || createdAtMs;
}

function overdueAtMs(pod: PodView, { roomTimeoutMs }: Policy): number {
  return pod.ready ? Infinity : changedAtMs(pod) + roomTimeoutMs;
}

interface PodStates {
  available: readonly PodView[];
  down: readonly PodView[];
  /** Those of `down` that are failing or overdue. */
  broken: readonly PodView[];
  /** Those of `broken` that are a drain's doing. */
  failed: readonly PodView[];
  baseline: Baseline;
}

/** How many more pods are broken than before the drain. One that was missing then never served, so it is no more. */
function newlyBrokenCount(
  broken: readonly PodView[],
  baseline: Baseline,
  stillMissing: number,
  policy: Policy,
): number {
  // The baseline left out an old pod that was merely not Ready then, so this count must too.
  const comparable = broken.filter(
    (pod) => isCreatedSince(baseline.at, pod) || isFailing(pod, false) || overdueAtMs(pod, policy) <= baseline.at,
  );
  return comparable.length - (baseline.broken ?? 0) - ((baseline.missing ?? 0) - stillMissing);
}

/** The pods that a drain has failed to replace one of `owner`'s with. Any other that is down is so for its own reasons. */
function failedSuccessors(
  owner: Owner | undefined,
  { available, broken, baseline }: Omit<PodStates, "down" | "failed">,
  newlyBroken: number,
): PodView[] {
  const isSuccessor = (pod: PodView): boolean => pod.owner?.uid === owner?.uid && isCreatedSince(baseline.at, pod);
  const lastSuccessAtMs = latest(available.filter(isSuccessor).map(({ createdAtMs }) => createdAtMs));
  const failed = broken.filter((pod) => isSuccessor(pod) && pod.createdAtMs >= lastSuccessAtMs);
  // No more have failed than it has lost. A surged pod is as good as lost, and a broken pod's successor is no loss.
  const lost = (baseline.available ?? Infinity) - available.filter((pod) => !surgeOf(pod)).length;
  return failed.sort((a, b) => b.createdAtMs - a.createdAtMs).slice(0, Math.max(0, Math.min(lost, newlyBroken)));
}

/** Pending pods for which there will be no room until this node has gone. An autoscaler gets its chance first. */
function awaitingThisNode(down: readonly PodView[], context: PlanContext): PodView[] {
  const { view, policy, nowMs } = context;
  const pending = down.filter(({ unschedulable }) => unschedulable);
  const dueAtMs =
    earliest(pending.map(({ unschedulable }) => unschedulable?.sinceMs)) + patienceMs(policy.roomTimeoutMs);
  if (view.isReplacedAfterDrain && !view.outlook.capacityComing && nowMs >= dueAtMs) return pending;
  return pending.filter((pod) => needsNodeRemoval(pod, context));
}

/** Those of `down` that were lost before the drain, or have been lost since for reasons of their own. */
function lostForGood(
  owner: Owner | undefined,
  { down, broken, failed, baseline }: Omit<PodStates, "available">,
  { policy, nowMs }: PlanContext,
): PodView[] {
  const overdue = broken.filter((pod) => nowMs >= overdueAtMs(pod, policy) && !failed.includes(pod));
  const stuckRevisions = new Set(overdue.flatMap((pod) => (pod.owner?.uid === owner?.uid ? [] : pod.owner?.uid)));
  const lost = down.filter(
    (pod) =>
      (wasBroken(baseline) ? broken : overdue).includes(pod) || (!pod.ready && stuckRevisions.has(pod.owner?.uid)),
  );
  // A broken pod's successor may be as silent about it as that pod was.
  const presumed = down
    .filter((pod) => !pod.ready && !lost.includes(pod) && nowMs >= changedAtMs(pod) + patienceMs(policy.roomTimeoutMs))
    .sort((a, b) => changedAtMs(a) - changedAtMs(b))
    .slice(0, Math.max(0, (baseline.broken ?? 0) - lost.length));
  return [...lost, ...presumed];
}

function assess(app: App, owner: Owner | undefined, context: PlanContext): AppHealth {
  const { view, policy, nowMs } = context;
  const { capacityComing } = view.outlook;
  const availableAtMs = (pod: PodView): number =>
    pod.ready ? app.minReadyMs && changedAtMs(pod) + app.minReadyMs : Infinity;
  const staying = app.pods
    .filter((pod) => !pod.stopping && !view.isEvicted(pod))
    .map((pod) => givenNewNodes(pod, context));
  const { available = [], down = [] } = Object.groupBy(staying, (pod) =>
    nowMs >= availableAtMs(pod) ? "available" : "down",
  );
  const broken = down.filter((pod) => nowMs >= overdueAtMs(pod, policy) || isFailing(pod, capacityComing));
  // A Terminating pod keeps its place in a quota, and its name in a StatefulSet, until it has gone.
  const uncreated = app.deployment?.creationFailure ? Math.max(0, app.deployment.replicas - app.pods.length) : 0;
  const stuck = app.pods
    .filter(({ stopping }) => nowMs >= (stopping?.dueAtMs ?? Infinity) + policy.roomTimeoutMs)
    .filter((pod) => !goesWithItsNode(pod, context));
  const blocked = uncreated + (app.kind === "StatefulSet" ? stuck.length : 0);

  const facts = {
    broken,
    blocked,
    known: view.baselineOf(app.key),
    fencedAtMs: recordOf(view.node)?.fencedAt ?? nowMs,
  };
  const baseline = baselineOf(app, { ...facts, available: available.filter((pod) => !surgeOf(pod)).length }, nowMs);
  context.remember(app.key, baseline);
  const missing = Math.min(blocked, baseline.missing ?? 0);
  const newlyBroken = newlyBrokenCount(broken, baseline, missing, policy);
  const failed = failedSuccessors(owner, { available, broken, baseline }, newlyBroken);
  const lost = lostForGood(owner, { down, broken, failed, baseline }, context);
  const writtenOff = [...new Set([...lost, ...awaitingThisNode(down, context)])];
  const isBroken = wasBroken(baseline) || lost.length > 0;

  // Evicted pods may get no successor at all, as behind the unready first pod of an ordered StatefulSet.
  const giveUpAtMs = baseline.at + policy.roomTimeoutMs;
  const isUnreplaced =
    nowMs >= giveUpAtMs &&
    shortfallOf(app, app.pods.length) > missing &&
    !available.some((pod) => isCreatedSince(baseline.at, pod));
  const hasNoRoom = failed.some((pod) => pod.unschedulable && nowMs >= overdueAtMs(pod, policy));
  const isBeyondHelp = wasBroken(baseline) && (failed.length > 0 || isUnreplaced);
  const replicas = app.replicas ?? baseline.pods ?? 0;
  // The app's watch may not show a surge yet.
  const lacksPods = staying.filter((pod) => !surgeOf(pod) && !view.isSurging(pod)).length < replicas;
  const timesOf = (pod: PodView): number[] => [
    availableAtMs(pod),
    overdueAtMs(pod, policy),
    ...[pod.createdAtMs, changedAtMs(pod), pod.unschedulable?.sinceMs ?? 0].map(
      (atMs) => atMs + patienceMs(policy.roomTimeoutMs),
    ),
  ];
  return {
    ...{ replicas, available, down, writtenOff, lacksPods, baseline, isBroken },
    isAnyStarting: down.some((pod) => !writtenOff.includes(pod) && !isFailing(pod, capacityComing)),
    attainable: Math.max(replicas, app.expectedPods) - writtenOff.length - missing,
    futility: hasNoRoom ? "no-room" : isBeyondHelp ? "broken" : undefined,
    recheckAtMs: earliest([...down.flatMap(timesOf), giveUpAtMs].filter((atMs) => atMs > nowMs)),
  };
}

/** An `App` is looked up anew for each plan and each owner, and a plan asks about each of that owner's pods. */
const assessed = new WeakMap<App, AppHealth>();

/** How `pod`'s app stands, once the pods that this plan has already let go have gone. */
export function healthOf(pod: PodView, app: App, context: PodContext): AppHealth {
  const health = assessed.get(app) ?? assess(app, ownerOf(pod), context);
  assessed.set(app, health);
  const going = new Set(context.going.filter((other) => other.namespace === pod.namespace).map(({ uid }) => uid));
  if (going.size === 0) return health;
  const stays = ({ uid }: PodView): boolean => !going.has(uid);
  const writtenOff = health.writtenOff.filter(stays);
  const attainable = health.attainable + health.writtenOff.length - writtenOff.length;
  return {
    ...health,
    writtenOff,
    attainable,
    available: health.available.filter(stays),
    down: health.down.filter(stays),
  };
}
