import type { NodeView, PodView } from "../model/cluster.ts";
import { isFenced, isHardFenced } from "./marks.ts";
import type { Phase } from "./record.ts";
/** Since when this process has seen each thing hold. None of it is worth carrying over a restart. */
export interface Observations {
  fenceSeenAtMs: number | undefined;
  hardFenceSeenAtMs: number | undefined;
  emptySinceMs: number | undefined;
  /** Since when the drain has been under way with no pod stopping. */
  idleSinceMs: number | undefined;
  /** A consistent list has shown the node empty, and nothing has changed that since. */
  verifiedEmpty: boolean;
}

export const NOTHING_OBSERVED: Observations = {
  fenceSeenAtMs: undefined,
  hardFenceSeenAtMs: undefined,
  emptySinceMs: undefined,
  idleSinceMs: undefined,
  verifiedEmpty: false,
};

export function observe(
  before: Observations,
  { node, workload, phase }: { node: NodeView | undefined; workload: readonly PodView[] | undefined; phase: Phase },
  nowMs: number,
): Observations {
  const since = (holds: boolean, sinceMs: number | undefined): number | undefined =>
    holds ? (sinceMs ?? nowMs) : undefined;
  const hasFence = node !== undefined && isFenced(node);
  const hasHardFence = node !== undefined && isHardFenced(node);
  const isEmpty = workload?.length === 0;
  // Nodes that wait on their balancers keep their slots, or they would all start together when the wait ended.
  const hasBegun = !["fence", "queue", "traffic"].includes(phase);
  const isIdle = hasBegun && !workload?.some(({ stopping }) => stopping && nowMs < stopping.dueAtMs);
  return {
    fenceSeenAtMs: since(hasFence, before.fenceSeenAtMs),
    hardFenceSeenAtMs: since(hasHardFence, before.hardFenceSeenAtMs),
    emptySinceMs: since(isEmpty, before.emptySinceMs),
    idleSinceMs: since(isIdle, before.idleSinceMs),
    verifiedEmpty: before.verifiedEmpty && isEmpty && hasHardFence,
  };
}
