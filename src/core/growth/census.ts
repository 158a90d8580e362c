import type { NodeView } from "../cluster.ts";
import { formatDuration } from "../time.ts";
import type { Pool, PoolMachine } from "./pools.ts";

export type Fate = { state: "ready" | "joining" } | { state: "failed"; reason: string };

export interface Sighting {
  firstSeenAtMs: number;
  lastReadyAtMs: number | undefined;
  fate: Fate;
  /** False if it had already joined or failed when we first looked, which says nothing about today's launches. */
  isNew: boolean;
}

/** By machine id, in the order first seen. */
export type Sightings = ReadonlyMap<string, Sighting>;

export interface CensusFacts {
  /** By machine id. */
  nodes: ReadonlyMap<string | undefined, NodeView>;
  nowMs: number;
  joinTimeoutMs: number;
  /** No machine is blamed for not joining before this: the API server may have been the trouble. */
  mayBlameAtMs: number;
}

/** Enough to tell a bad image from bad luck. */
const FEWEST_FAILURES_TO_STOP = 5;
const SMALLEST_SAMPLE = 20;
const MOST_DEPARTED_KEPT = 2000;

function fateOf(
  machine: PoolMachine,
  { firstSeenAtMs, lastReadyAtMs }: Pick<Sighting, "firstSeenAtMs" | "lastReadyAtMs">,
  { nodes, nowMs, joinTimeoutMs, mayBlameAtMs }: CensusFacts,
): Fate {
  if (machine.failure !== undefined) return { state: "failed", reason: machine.failure };
  const node = nodes.get(machine.id);
  if (node?.ready) return { state: "ready" };
  const sinceMs = node?.readyChangedAtMs || (lastReadyAtMs ?? machine.createdAtMs ?? firstSeenAtMs);
  if (nowMs < Math.max(sinceMs + joinTimeoutMs, mayBlameAtMs)) return { state: "joining" };
  return { state: "failed", reason: `no Ready Node after ${formatDuration(joinTimeoutMs)}` };
}

/** `before` is undefined on the first look. A machine that vanishes while joining was given up on by someone else. */
export function census(pool: Pool, before: Sightings | undefined, facts: CensusFacts): Sightings {
  const present = new Set(pool.machines.map(({ id }) => id));
  const departed = [...(before ?? [])].filter(([id]) => !present.has(id));
  const forgotten = new Set(departed.slice(0, -MOST_DEPARTED_KEPT).map(([id]) => id));
  const sightings = new Map([...(before ?? [])].filter(([id]) => !forgotten.has(id)));
  for (const [id, sighting] of departed) {
    const fate = { state: "failed", reason: pool.trouble ?? "it was terminated before it joined" } as const;
    const neverJoined = sighting.fate.state === "joining" && sighting.lastReadyAtMs === undefined;
    if (neverJoined && sightings.has(id)) sightings.set(id, { ...sighting, fate });
  }
  for (const machine of pool.machines) {
    const known = before?.get(machine.id);
    const times = {
      firstSeenAtMs: known?.firstSeenAtMs ?? facts.nowMs,
      lastReadyAtMs: facts.nodes.get(machine.id)?.ready ? facts.nowMs : known?.lastReadyAtMs,
    };
    const isNew =
      known?.isNew ??
      (before !== undefined || fateOf(machine, times, { ...facts, mayBlameAtMs: 0 }).state === "joining");
    sightings.set(machine.id, { ...times, isNew, fate: fateOf(machine, times, facts) });
  }
  return sightings;
}

/**
 * Why to stop, if most of the latest machines failed. Those still joining count as well: failures show in seconds and
 * successes in minutes. Those launched after the newest failure do not, or each replacement would hide what it replaced.
 */
export function massFailure(sightings: Sightings, step: number): string | undefined {
  const launched = [...sightings.values()].filter(({ isNew }) => isNew);
  const lastFailureAtMs = launched.findLast(({ fate }) => fate.state === "failed")?.firstSeenAtMs ?? -Infinity;
  const sample = launched
    .filter(({ firstSeenAtMs }) => firstSeenAtMs <= lastFailureAtMs)
    .slice(-Math.max(step, SMALLEST_SAMPLE));
  const reasons = sample.flatMap(({ fate }) => (fate.state === "failed" ? fate.reason : []));
  if (reasons.length < FEWEST_FAILURES_TO_STOP || reasons.length * 2 <= sample.length) return undefined;
  const [commonest] = [...Map.groupBy(reasons, (reason) => reason).values()].sort((a, b) => b.length - a.length);
  return `${reasons.length} of its last ${sample.length} new machines failed: ${commonest?.[0]}`;
}
