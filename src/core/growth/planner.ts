import type { NodeView } from "../model/cluster.ts";
import { countOf } from "../model/text.ts";
import { formatTime, latest } from "../model/time.ts";
import type { Goal, PoolProgress } from "./goal.ts";
import { type GrowthLook, type PoolMemory, type PoolState, sparedText, stateOf, whyStop } from "./pool-state.ts";

/** Only pace and statistics. A new process that starts without it reaches the same sizes. */
export interface GrowthMemory {
  pools: ReadonlyMap<string, PoolMemory>;
  slowdown: { factor: number; sinceMs: number };
  /** From here on, only repair: a later change of size is someone else's decision. */
  hasArrived: boolean;
}

export const FRESH_MEMORY: GrowthMemory = { pools: new Map(), slowdown: { factor: 1, sinceMs: 0 }, hasArrived: false };

export type GrowthAction =
  | { kind: "resize" | "restore"; poolName: string; size: number }
  | { kind: "remove"; poolName: string; machineIds: string[] };

export interface GrowthPlan {
  actions: GrowthAction[];
  /** Nodes whose pods must be read before their machines can be removed. */
  inspect: NodeView[];
  progress: PoolProgress[];
  outcome:
    | { kind: "working"; waitingFor: string | undefined }
    | { kind: "arrived" }
    | { kind: "stopped"; reason: string };
  memory: GrowthMemory;
}

const GREATEST_SLOWDOWN = 8;

/** Doubles on each throttle, and halves after each quiet interval. */
export function slowedDown(
  { factor, sinceMs }: GrowthMemory["slowdown"],
  wasThrottled: boolean,
  intervalMs: number,
  nowMs: number,
): GrowthMemory["slowdown"] {
  if (wasThrottled) return { factor: Math.min(factor * 2, GREATEST_SLOWDOWN), sinceMs: nowMs };
  return factor > 1 && nowMs >= sinceMs + intervalMs ? { factor: factor / 2, sinceMs: nowMs } : { factor, sinceMs };
}

/** The memory once the cloud has accepted an action. A step that it did not take stays due. */
export function afterAction(memory: GrowthMemory, { kind, poolName }: GrowthAction, nowMs: number): GrowthMemory {
  const pool = memory.pools.get(poolName);
  if (pool === undefined || kind === "remove") return memory;
  const asked = { ...pool.asked, times: pool.asked.times + 1 };
  const steppedAtMs = kind === "resize" ? nowMs : pool.steppedAtMs;
  return { ...memory, pools: new Map(memory.pools).set(poolName, { ...pool, asked, steppedAtMs }) };
}

/** Removal first, so that one restoration covers all of it. */
function repair({ pool, memory, removable }: PoolState, { shrinksOnRemoval }: Goal): GrowthAction | undefined {
  if (pool.busy) return undefined;
  const poolName = pool.name;
  if (removable.length === 0)
    return memory.owedSize === undefined ? undefined : { kind: "restore", poolName, size: memory.owedSize };
  if (shrinksOnRemoval && !pool.autoscaled) memory.owedSize = Math.max(pool.size, memory.owedSize ?? 0);
  return { kind: "remove", poolName, machineIds: removable };
}

/** One pool takes one step, or the reason why none does. */
function grow(
  states: readonly PoolState[],
  repairing: readonly GrowthAction[],
  goal: Goal,
  slowdown: number,
  nowMs: number,
): GrowthAction | string | undefined {
  const short = states
    .filter(({ size, target }) => size < target)
    .sort((a, b) => Math.sign(a.memory.steppedAtMs - b.memory.steppedAtMs) || 0);
  const next = short.find(({ pool }) => !pool.busy && !repairing.some(({ poolName }) => poolName === pool.name));
  if (next === undefined) return short[0]?.pool.busy;
  const intervalMs = goal.intervalMs * slowdown;
  const growing = states.filter(({ size, target, memory }) => size < target || memory.steppedAtMs + intervalMs > nowMs);
  const dueAtMs = Math.max(
    next.memory.steppedAtMs + intervalMs,
    latest(states.map(({ memory }) => memory.steppedAtMs)) + intervalMs / growing.length,
  );
  if (nowMs < dueAtMs)
    return `the next step is at ${formatTime(dueAtMs)}${slowdown > 1 ? ", slowed by throttling" : ""}`;
  const size = Math.min(next.size + goal.step, next.target);
  const joining = states.reduce((sum, state) => sum + state.joining, 0);
  if (joining > 0 && joining + size - next.size > goal.maxJoining)
    return `paused while ${countOf(joining, "machine")} join`;
  return { kind: "resize", poolName: next.name, size };
}

/** The next moves towards each pool's target, on any cloud. `memory` is not changed; the plan carries the next one. */
export function planGrowth(look: GrowthLook, memory: GrowthMemory, goal: Goal): GrowthPlan {
  const { nowMs } = look;
  const slowdown = slowedDown(memory.slowdown, look.wasThrottled, goal.intervalMs, nowMs);
  const states = look.pools.map((pool) => stateOf(pool, memory.pools.get(pool.name), look, goal, memory.hasArrived));
  const reason = states
    .values()
    .map((state) => ({ state, why: whyStop(state, goal, memory.hasArrived, nowMs) }))
    .find(({ why }) => why !== undefined);

  const repairs = reason ? [] : states.flatMap((state) => repair(state, goal) ?? []);
  const growth = reason ? undefined : grow(states, repairs, goal, slowdown.factor, nowMs);
  const inspect = [...new Set(states.flatMap((state) => state.inspect))];
  const isOwed = states.some((state) => state.memory.owedSize !== undefined);
  const isThere =
    repairs.length + inspect.length === 0 &&
    !isOwed &&
    states.every(({ ready, target, pool }) => ready >= target && !pool.busy);
  const sparing = states.find(({ spared }) => spared.length > 0);
  const waitingFor =
    typeof growth === "string"
      ? growth
      : (states.find(({ pool }) => pool.busy)?.pool.busy ?? (sparing && sparedText(sparing)));
  return {
    inspect,
    actions: typeof growth === "object" ? [...repairs, growth] : repairs,
    progress: states.map(({ name, target, size, ready, joining, failed }) => ({
      name,
      target,
      size,
      ready,
      joining,
      failed,
    })),
    outcome: reason
      ? { kind: "stopped", reason: `${reason.state.name}: ${reason.why}` }
      : isThere
        ? { kind: "arrived" }
        : { kind: "working", waitingFor },
    memory: {
      slowdown,
      hasArrived: memory.hasArrived || isThere,
      pools: new Map(states.map(({ name, memory }) => [name, memory])),
    },
  };
}
