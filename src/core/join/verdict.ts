/** The one rule for whether a new instance has failed to join. Its callers differ only in what they wait for. */
export type JoinVerdict =
  | { state: "joined" /** What it still lacks, through no fault of the machine's. */; despite?: string }
  | { state: "joining"; reason: string; untilMs: number }
  | { state: "failed"; reason: string };

export interface JoinFacts {
  /** What the instance still lacks. Undefined if nothing. */
  missing: string | undefined;
  /** The cloud's own word that it will never work. */
  failure?: string | undefined;
  sinceMs: number;
  timeoutMs: number;
  /** No timeout ends before this. See `joinVerdictNotBeforeMs`. */
  notBeforeMs?: number;
}

export function joinVerdictOf(facts: JoinFacts, nowMs: number): JoinVerdict {
  const { missing, failure, sinceMs, timeoutMs, notBeforeMs = -Infinity } = facts;
  if (failure !== undefined) return { state: "failed", reason: failure };
  if (missing === undefined) return { state: "joined" };
  const untilMs = Math.max(sinceMs + timeoutMs, notBeforeMs);
  return nowMs < untilMs ? { state: "joining", reason: missing, untilMs } : { state: "failed", reason: missing };
}
