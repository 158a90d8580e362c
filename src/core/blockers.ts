import type { Report } from "./reports.ts";

/** Every reason for which lastcall waits. A routine one is part of any healthy drain, and raises no warning. */
const BLOCKERS = {
  "api-error": "unusual",
  "unidentified-node": "unusual",
  slot: "routine",
  room: "routine",
  "failed-join": "unusual",
  "pending-pods": "unusual",
  "outdated-taint": "routine",
  fencing: "routine",
  balancer: "routine",
  "last-target": "unusual",
  budget: "unusual",
  "overlapping-budgets": "unusual",
  "unhealthy-pod": "unusual",
  "eviction-refused": "unusual",
  ownerless: "unusual",
  "held-job": "unusual",
  "last-replica": "routine",
  surge: "routine",
  stopping: "routine",
  finalizer: "unusual",
  "stuck-pod": "unusual",
  "dead-kubelet": "unusual",
  volume: "routine",
  settle: "routine",
  "release-delay": "routine",
  "own-node": "routine",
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
}

export function isRoutine({ kind }: { kind: string }): boolean {
  return BLOCKERS[kind as BlockerKind] === "routine";
}

export function cappedWait({ kind, text, pod }: Blocker): Report {
  return { event: "WaitCapped", text: `no longer waiting: ${text}`, blocker: kind, pod };
}
