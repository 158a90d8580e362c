import type { NodeView } from "../cluster.ts";
import { INTERRUPTION_KINDS, type Interruption } from "../notices.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../time.ts";
import { losesPowerNow } from "./deadline.ts";

/** This close to a maintenance date, an instance no longer waits for its turn. */
export const MAINTENANCE_LEAD_MS = DAY_MS;
/** This close, one that its group has still not taken is drained where it stands. */
export const DRAIN_IN_PLACE_LEAD_MS = 15 * MINUTE_MS;

const LIFETIMES_MS: Readonly<Record<Interruption["kind"], number>> = {
  spot: 5 * MINUTE_MS,
  stopped: 5 * MINUTE_MS,
  maintenance: HOUR_MS,
  rebalance: 2 * HOUR_MS,
};

export function expiresAtMs({ kind, atMs }: Interruption): number {
  return atMs + LIFETIMES_MS[kind];
}

/** A stopped or hibernated instance can come back under the same Node, which must then serve again. */
export function isOver(interruption: Interruption, node: NodeView | undefined, nowMs: number): boolean {
  const isBack = losesPowerNow(interruption) && !!node?.ready && node.readyChangedAtMs > interruption.atMs;
  return isBack || nowMs >= expiresAtMs(interruption);
}

/** A warning of something that has already happened must not start a drain. A stop is checked against EC2 instead. */
export function isLate(interruption: Interruption, nowMs: number): boolean {
  if (interruption.kind === "stopped") return false;
  return nowMs >= (interruption.kind === "rebalance" ? expiresAtMs(interruption) : interruption.atMs);
}

/** Several notices for one instance merge under the earliest deadline. A recommendation has none. */
export function mostUrgent(candidates: readonly (Interruption | undefined)[]): Interruption | undefined {
  const isAdvice = ({ kind }: Interruption): number => Number(kind === "rebalance");
  const order = ({ kind }: Interruption): number => INTERRUPTION_KINDS.indexOf(kind);
  return candidates
    .filter((candidate) => candidate !== undefined)
    .sort((a, b) => isAdvice(a) - isAdvice(b) || a.atMs - b.atMs || order(a) - order(b))[0];
}
