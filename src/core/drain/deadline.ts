import type { PodView } from "../cluster.ts";
import type { Interruption } from "../notices.ts";
import { earliest, latest, MINUTE_MS, SECOND_MS } from "../time.ts";

export interface Deadline {
  atMs: number;
  /** When AWS acts whatever we do. Later than `atMs` only under `--drain-deadline`. */
  hardAtMs: number;
  windowMs: number;
  /** Pods that remain are kept, with their instance, instead of deleted. */
  retains: boolean;
  /** The deadline is a power cut, which leaves the pods' objects behind. */
  cutsPower?: boolean;
}

export interface DeadlineFacts {
  startedAtMs: number;
  hook: { openedAtMs: number; capMs: number; retains: boolean } | undefined;
  interruption: Interruption | undefined;
  drainDeadlineMs: number | undefined;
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

export function losesPowerNow(interruption: Interruption | undefined): boolean {
  return interruption?.kind === "spot" || interruption?.kind === "stopped";
}

/** Undefined for a drain that was only asked for: nothing takes its instance away. */
export function deadlineOf({ startedAtMs, hook, interruption, drainDeadlineMs }: DeadlineFacts): Deadline | undefined {
  const hardAtMs = earliest([
    hook && hook.openedAtMs + usableCapMs(hook.capMs),
    interruption?.kind === "rebalance" ? undefined : interruption?.atMs,
  ]);
  if (hardAtMs === Infinity) return undefined;
  const atMs = Math.min(hardAtMs, (hook?.openedAtMs ?? startedAtMs) + (drainDeadlineMs ?? Infinity));
  const cutsPower = losesPowerNow(interruption);
  const retains = !!hook?.retains && !cutsPower;
  return { atMs, hardAtMs, windowMs: Math.max(atMs - startedAtMs, 0), retains, cutsPower };
}

/** The last moment at which deleting the pod still leaves it its whole grace period. */
export function forceAtMs(pod: PodView, deadline: Deadline | undefined): number {
  if (deadline === undefined || deadline.retains) return Infinity;
  return deadline.atMs - pod.graceMs - Math.min(5 * SECOND_MS, deadline.windowMs / 10);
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
  if (deadline === undefined) return Infinity;
  const longestGraceMs = Math.max(0, latest(pods.map((pod) => pod.graceMs)));
  return deadline.atMs - longestGraceMs - Math.min(5 * MINUTE_MS, deadline.windowMs / 4);
}
