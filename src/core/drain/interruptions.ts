import type { NodeView } from "../model/cluster.ts";
import { INTERRUPTION_KINDS, type Interruption, isAdvice, losesPowerNow, traitsOf } from "../model/notices.ts";
import { DAY_MS, MINUTE_MS } from "../model/time.ts";

/** This close to a maintenance date, an instance no longer waits for its turn. */
export const MAINTENANCE_LEAD_MS = DAY_MS;
/** This close, one that its group has still not taken is drained where it stands. */
export const DRAIN_IN_PLACE_LEAD_MS = 15 * MINUTE_MS;

export function expiresAtMs(interruption: Interruption): number {
  return interruption.atMs + traitsOf(interruption).lifetimeMs;
}

/** A stopped or hibernated instance can come back under the same Node, which must then serve again. */
export function isOver(interruption: Interruption, node: NodeView | undefined, nowMs: number): boolean {
  const isBack = losesPowerNow(interruption) && !!node?.ready && node.readyChangedAtMs > interruption.atMs;
  return isBack || nowMs >= expiresAtMs(interruption);
}

/** A warning of something that has already happened must not start a drain. A stop is checked against EC2 instead. */
export function isLate(interruption: Interruption, nowMs: number): boolean {
  if (traitsOf(interruption).isAfterTheFact) return false;
  return nowMs >= (isAdvice(interruption) ? expiresAtMs(interruption) : interruption.atMs);
}

/** Several notices for one instance merge under the earliest deadline. A recommendation has none. */
export function mostUrgent(candidates: readonly (Interruption | undefined)[]): Interruption | undefined {
  const order = ({ kind }: Interruption): number => INTERRUPTION_KINDS.indexOf(kind);
  return candidates
    .filter((candidate) => candidate !== undefined)
    .sort((a, b) => Number(isAdvice(a)) - Number(isAdvice(b)) || a.atMs - b.atMs || order(a) - order(b))[0];
}
