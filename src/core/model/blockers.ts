import type { PodView } from "./cluster.ts";
import { nameOf } from "./cluster.ts";

/**
 * Every reason for which lastcall waits. An unusual one raises a warning, and the others are part of any healthy drain.
 * A timed one only lets time pass, so that reaching its end is no news either.
 */
const BLOCKERS = {
  "api-error": "unusual",
  "api-queue": "routine",
  "unidentified-node": "unusual",
  lookup: "timed",
  paused: "routine",
  "trial-period": "timed",
  probation: "routine",
  brake: "unusual",
  scheduled: "routine",
  "control-plane": "routine",
  slot: "routine",
  room: "routine",
  "failed-join": "unusual",
  "pending-pods": "unusual",
  "outdated-taint": "routine",
  fencing: "routine",
  balancer: "timed",
  "last-target": "unusual",
  budget: "unusual",
  "overlapping-budgets": "unusual",
  "unhealthy-pod": "unusual",
  "eviction-refused": "unusual",
  ownerless: "unusual",
  "held-job": "unusual",
  "last-replica": "routine",
  "max-unavailable": "routine",
  surge: "routine",
  "local-data": "routine",
  successor: "routine",
  "last-endpoint": "routine",
  "primary-last": "routine",
  "critical-last": "routine",
  stopping: "routine",
  finalizer: "unusual",
  "stuck-pod": "unusual",
  "dead-kubelet": "unusual",
  volume: "routine",
  settle: "timed",
  "release-delay": "timed",
  "daemon-pod": "routine",
  "own-node": "timed",
  joining: "routine",
} as const;

export type BlockerKind = keyof typeof BLOCKERS;
export const BLOCKER_KINDS = Object.keys(BLOCKERS) as BlockerKind[];

export interface Blocker {
  kind: BlockerKind;
  /** One sentence that stays the same while the wait lasts: no countdowns. */
  text: string;
  /** `namespace/name`, where one pod is the cause. */
  pod?: string | undefined;
  /** A wait of an unusual kind that is no cause for a warning before then. */
  routineUntilMs?: number | undefined;
  /** What it protects, such as `Deployment shop/web`. */
  app?: string | undefined;
  /** The ways out. Set once a wait that no timer ends has stopped being routine, whatever its kind. */
  advice?: string | undefined;
}

export function isRoutine({ kind, advice }: { kind: string; advice?: string | undefined }): boolean {
  return advice === undefined && ["routine", "timed"].includes(BLOCKERS[kind as BlockerKind]);
}

export function isTimed({ kind }: Blocker): boolean {
  return BLOCKERS[kind] === "timed";
}

export function podBlocker(kind: BlockerKind, pod: PodView, predicate: string): Blocker {
  return { kind, pod: nameOf(pod), text: `pod ${nameOf(pod)} ${predicate}` };
}
