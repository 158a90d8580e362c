import type { PodView } from "../model/cluster.ts";
import type { Interruption } from "../model/notices.ts";
import { losesPowerNow, takenAwayAtMs } from "../model/notices.ts";
import { earliest, LAST_TIME_MS, latest, MINUTE_MS, SECOND_MS } from "../model/time.ts";

export interface Deadline {
  atMs: number;
  /** When AWS acts whatever we do. Later than `atMs` only under `--drain-deadline`. */
  hardAtMs: number;
  windowMs: number;
  /** Pods that remain are kept, with their instance, instead of deleted. */
  retains: boolean;
  /** The ASG retains an abandoned instance, which is what saves local data. */
  mayRetain?: boolean;
  /** The deadline is a power cut, which leaves the pods' objects behind. */
  cutsPower?: boolean;
  /** An operator has ended the wait, with `lastcall release`. */
  isOperators?: boolean;
}

export interface DeadlineFacts {
  startedAtMs: number;
  hook: { openedAtMs: number; capMs: number; retains: boolean; mayRetain?: boolean } | undefined;
  interruption: Interruption | undefined;
  drainDeadlineMs: number | undefined;
  /** When the last pause ends, or ended. `--drain-deadline` counts from then. */
  resumesAtMs?: number | undefined;
}

const CLOCK_SKEW_MS = 5 * SECOND_MS;
/** By default Kubernetes evicts the pods of an unreachable node after this long. */
const UNREACHABLE_TOLERATION_MS = 5 * MINUTE_MS;

/**
 * When a hook opened: the earliest time known. One that precedes `notBeforeMs` belongs to an earlier life of the same
 * instance, and would bring the deadline forward by days.
 */
export function hookOpenedAtMs(
  recordedMs: readonly (number | undefined)[],
  notBeforeMs: number | undefined,
  foundAtMs: number,
): number {
  const plausible = recordedMs.filter((atMs) => atMs !== undefined && atMs >= (notBeforeMs ?? 0) - CLOCK_SKEW_MS);
  return Math.min(foundAtMs, plausible.length > 0 ? earliest(plausible) : (notBeforeMs ?? foundAtMs));
}

/** Time in hand for the last calls to get through before AWS's cap. */
export function usableCapMs(capMs: number): number {
  return capMs - Math.min(MINUTE_MS, capMs / 100);
}

/** Undefined for a drain that was only asked for: nothing takes its instance away. */
export function deadlineOf(facts: DeadlineFacts): Deadline | undefined {
  const { startedAtMs, hook, interruption, drainDeadlineMs = Infinity, resumesAtMs = -Infinity } = facts;
  const hardAtMs = earliest([hook && hook.openedAtMs + usableCapMs(hook.capMs), takenAwayAtMs(interruption)]);
  if (hardAtMs === Infinity) return undefined;
  const atMs = Math.min(hardAtMs, Math.max(hook?.openedAtMs ?? startedAtMs, resumesAtMs) + drainDeadlineMs);
  const fromMs = atMs < hardAtMs ? Math.max(startedAtMs, resumesAtMs) : startedAtMs;
  const cutsPower = losesPowerNow(interruption);
  const retains = !!hook?.retains && !cutsPower;
  const mayRetain = !!hook?.mayRetain && !cutsPower;
  return { atMs, hardAtMs, windowMs: Math.max(atMs - fromMs, 0), retains, mayRetain, cutsPower };
}

/** Nothing holds a pod from then on, and each still gets its grace period unless AWS will not wait. */
export function deadlineOfRelease(atMs: number, replaced: Deadline | undefined, isOperators = true): Deadline {
  const { hardAtMs = Infinity, cutsPower = false } = replaced ?? {};
  return {
    atMs: Math.min(atMs, hardAtMs),
    hardAtMs,
    windowMs: LAST_TIME_MS,
    retains: false,
    cutsPower,
    isOperators,
  };
}

/** However long a grace period is, PDBs and the apps' limits hold for the first half of the time to the deadline. */
function halfwayMs({ atMs, windowMs }: Deadline): number {
  return atMs - windowMs / 2;
}

function marginMs({ windowMs }: Deadline): number {
  return Math.min(5 * SECOND_MS, windowMs / 10);
}

/** The last moment at which deleting the pod still leaves it its whole grace period. */
export function wholeGraceAtMs(pod: PodView, deadline: Deadline): number {
  return deadline.atMs - pod.graceMs - marginMs(deadline);
}

/** When a pod stops waiting for those that need it. Any sooner, and they would lose it while they still had time. */
export function lastMomentMs(deadline: Deadline | undefined): number {
  return deadline === undefined || deadline.retains ? Infinity : deadline.hardAtMs - marginMs(deadline);
}

/** The deadline as AWS alone would set it. */
export function hardDeadlineOf(view: { deadline: Deadline | undefined; startedAtMs: number }): Deadline | undefined {
  const { deadline, startedAtMs } = view;
  return deadline && { ...deadline, atMs: deadline.hardAtMs, windowMs: deadline.hardAtMs - startedAtMs };
}

/** From then on, nothing holds the pod. */
export function forceAtMs(pod: PodView, deadline: Deadline | undefined): number {
  if (deadline === undefined || deadline.retains) return Infinity;
  return Math.max(wholeGraceAtMs(pod, deadline), halfwayMs(deadline));
}

/** A pod that was told late, because Kubernetes was down, still gets its time unless AWS will not wait. */
export function cutOffAtMs(pod: PodView, deadline: Deadline | undefined): number {
  if (deadline === undefined || deadline.retains) return Infinity;
  // A dead machine's pod is not replaced until it is evicted, so that is still worth doing after the deadline.
  if (deadline.cutsPower && pod.stopping === undefined) return deadline.hardAtMs + UNREACHABLE_TOLERATION_MS;
  const fairAtMs = (pod.stopping?.sinceMs ?? Infinity) + Math.min(pod.graceMs, deadline.windowMs);
  return Math.min(deadline.hardAtMs, Math.max(deadline.atMs, fairAtMs));
}

/** When a node has to start draining, slot or no slot, for its pods to have a chance of leaving by eviction. */
export function mustStartAtMs(pods: readonly PodView[], deadline: Deadline | undefined): number {
  if (deadline === undefined || deadline.atMs === Infinity) return Infinity;
  const longestGraceMs = Math.max(0, latest(pods.map((pod) => pod.graceMs)));
  return Math.max(deadline.atMs - longestGraceMs, halfwayMs(deadline)) - Math.min(5 * MINUTE_MS, deadline.windowMs / 4);
}
