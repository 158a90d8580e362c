import { startupAmong } from "../join/startup.ts";
import { type JoinVerdict, joinVerdictOf } from "../join/verdict.ts";
import type { Startup } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { formatDuration } from "../model/time.ts";
import type { Pool, PoolMachine } from "./pools.ts";

export interface MachineState {
  firstSeenAtMs: number;
  lastReadyAtMs: number | undefined;
  verdict: JoinVerdict;
  /** False if it had already joined or failed when we first looked, which says nothing about today's launches. */
  isNew: boolean;
}

/** By machine id, in the order first seen. */
export type MachineStates = ReadonlyMap<string, MachineState>;

export interface MachineFacts {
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

function machineVerdictOf(
  machine: PoolMachine,
  startup: Startup | undefined,
  { firstSeenAtMs, lastReadyAtMs }: Pick<MachineState, "firstSeenAtMs" | "lastReadyAtMs">,
  { nodes, nowMs, joinTimeoutMs, mayBlameAtMs }: MachineFacts,
): JoinVerdict {
  const node = nodes.get(machine.id);
  // A taint has no date, and may have come back to a node that joined long ago.
  const sinceMs = node?.ready
    ? Math.max(node.readyChangedAtMs, lastReadyAtMs ?? firstSeenAtMs)
    : node?.readyChangedAtMs || (lastReadyAtMs ?? machine.createdAtMs ?? firstSeenAtMs);
  const missing = node?.ready ? startup?.text : "no Ready Node";
  // A machine that has registered a Node has outlived whatever the cloud saw fail.
  const failure = node === undefined ? machine.failure : undefined;
  const verdict = joinVerdictOf(
    { missing, failure, sinceMs, timeoutMs: joinTimeoutMs, notBeforeMs: mayBlameAtMs },
    nowMs,
  );
  if (verdict.state !== "failed" || failure !== undefined) return verdict;
  const reasons = [`${missing} after ${formatDuration(joinTimeoutMs)}`, machine.failure ?? machine.complaint];
  return { ...verdict, reason: reasons.filter(Boolean).join("; ") };
}

/** `before` is undefined on the first look. A machine that vanishes while joining was given up on by someone else. */
export function machineStatesOf(pool: Pool, before: MachineStates | undefined, facts: MachineFacts): MachineStates {
  const present = new Set(pool.machines.map(({ id }) => id));
  const departed = [...(before ?? [])].filter(([id]) => !present.has(id));
  const forgotten = new Set(departed.slice(0, -MOST_DEPARTED_KEPT).map(([id]) => id));
  const machines = new Map([...(before ?? [])].filter(([id]) => !forgotten.has(id)));
  for (const [id, state] of departed) {
    const verdict = { state: "failed", reason: pool.trouble ?? "it was terminated before it joined" } as const;
    const neverJoined = state.verdict.state === "joining" && state.lastReadyAtMs === undefined;
    if (neverJoined && machines.has(id)) machines.set(id, { ...state, verdict });
  }
  const nodes = pool.machines.flatMap(({ id }) => facts.nodes.get(id) ?? []);
  const startupOf = startupAmong(nodes, facts.joinTimeoutMs, facts.nowMs);
  for (const machine of pool.machines) {
    const known = before?.get(machine.id);
    const node = facts.nodes.get(machine.id);
    const startup = node && startupOf(node);
    const times = {
      firstSeenAtMs: known?.firstSeenAtMs ?? facts.nowMs,
      lastReadyAtMs: node?.ready && !startup ? facts.nowMs : known?.lastReadyAtMs,
    };
    const isNew =
      known?.isNew ??
      (before !== undefined ||
        machineVerdictOf(machine, startup, times, { ...facts, mayBlameAtMs: 0 }).state === "joining");
    machines.set(machine.id, { ...times, isNew, verdict: machineVerdictOf(machine, startup, times, facts) });
  }
  return machines;
}

/**
 * Why to stop, if most of the latest machines failed. Those still joining count as well: failures show in seconds and
 * successes in minutes. Those launched after the newest failure do not, or each replacement would hide what it replaced.
 */
export function massFailure(machines: MachineStates, step: number): string | undefined {
  const launched = [...machines.values()].filter(({ isNew }) => isNew);
  const lastFailureAtMs = launched.findLast(({ verdict }) => verdict.state === "failed")?.firstSeenAtMs ?? -Infinity;
  const sample = launched
    .filter(({ firstSeenAtMs }) => firstSeenAtMs <= lastFailureAtMs)
    .slice(-Math.max(step, SMALLEST_SAMPLE));
  const reasons = sample.flatMap(({ verdict }) => (verdict.state === "failed" ? verdict.reason : []));
  if (reasons.length < FEWEST_FAILURES_TO_STOP || reasons.length * 2 <= sample.length) return undefined;
  const [commonest] = [...Map.groupBy(reasons, (reason) => reason).values()].sort((a, b) => b.length - a.length);
  return `${reasons.length} of its last ${sample.length} new machines failed: ${commonest?.[0]}`;
}
