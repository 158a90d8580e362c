import type { NodeView } from "../cluster.ts";
import { countOf, listOf } from "../text.ts";
import { formatDuration, formatTime, latest } from "../time.ts";
import { type CensusFacts, census, massFailure, type Sightings } from "./census.ts";
import type { Pool, PoolReading } from "./pools.ts";

export interface Pace {
  step: number;
  /** Between two steps of one pool. The pools' steps are spread evenly over it. */
  intervalMs: number;
  maxJoining: number;
  joinTimeoutMs: number;
}

export interface Goal extends Pace {
  /** A pool that is not named here is only rid of machines that the cloud says have failed. */
  targets: ReadonlyMap<string, number>;
  shrinksOnRemoval: boolean;
}

interface PoolMemory {
  sightings: Sightings;
  steppedAtMs: number;
  /** Its size before our removals lowered it. */
  owedSize: number | undefined;
  standstill: { gist: string; sinceMs: number };
}

/** Only pace and statistics. A new process that starts without it reaches the same sizes. */
export interface GrowthMemory {
  pools: ReadonlyMap<string, PoolMemory>;
  slowdown: { factor: number; sinceMs: number };
  /** From here on, only repair: a later change of size is someone else's decision. */
  hasArrived: boolean;
}

export const FRESH_MEMORY: GrowthMemory = { pools: new Map(), slowdown: { factor: 1, sinceMs: 0 }, hasArrived: false };

export interface GrowthLook extends PoolReading, Omit<CensusFacts, "joinTimeoutMs"> {
  /** Nodes with no provider id yet. Any of them could be a machine that seems to have no Node. */
  unidentified: readonly NodeView[];
  /** By node name, from a consistent read. A node that is not here has not been looked at. */
  runsWorkload: ReadonlyMap<string, boolean>;
}

export type GrowthAction =
  | { kind: "resize" | "restore"; poolName: string; size: number }
  | { kind: "remove"; poolName: string; machineIds: string[] };

export interface PoolProgress {
  name: string;
  target: number;
  size: number;
  ready: number;
  joining: number;
  failed: number;
}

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

/** A step that the cloud did not take is due again at once. */
export function withoutStep(memory: GrowthMemory, poolName: string): GrowthMemory {
  const pool = memory.pools.get(poolName);
  return pool ? { ...memory, pools: new Map(memory.pools).set(poolName, { ...pool, steppedAtMs: -Infinity }) } : memory;
}

interface PoolState extends PoolProgress {
  pool: Pool;
  memory: PoolMemory;
  isNamed: boolean;
  removable: string[];
  /** Failed, but their Nodes run workloads. */
  spared: string[];
  inspect: NodeView[];
}

function stateOf(
  pool: Pool,
  before: PoolMemory | undefined,
  look: GrowthLook,
  goal: Goal,
  hasArrived: boolean,
): PoolState {
  const { nowMs, nodes, runsWorkload } = look;
  const asked = goal.targets.get(pool.name);
  const isNamed = asked !== undefined;
  const sightings = census(pool, before?.sightings, {
    ...look,
    joinTimeoutMs: isNamed ? goal.joinTimeoutMs : Infinity,
  });
  const inState = (state: string): string[] =>
    pool.machines.filter(({ id }) => sightings.get(id)?.fate.state === state).map(({ id }) => id);
  const failed = inState("failed");
  const couldBe = (id: string): readonly NodeView[] =>
    nodes.has(id) ? [nodes.get(id) as NodeView] : look.unidentified;
  const removable = failed.filter((id) => couldBe(id).every(({ name }) => runsWorkload.get(name) === false));
  const ready = pool.machines.filter(({ id }) => nodes.get(id)?.ready).length;
  const unlaunched = Math.max(0, pool.size - pool.machines.length);
  const gist = JSON.stringify([pool.size, pool.machines.length, ready, failed.length, pool.busy]);
  return {
    ...{ pool, isNamed, ready, removable, name: pool.name, size: pool.size, failed: failed.length },
    target: !isNamed || pool.autoscaled || hasArrived ? pool.size : asked,
    joining: inState("joining").length + unlaunched,
    spared: failed.filter((id) => couldBe(id).some(({ name }) => runsWorkload.get(name))),
    inspect: pool.busy ? [] : failed.flatMap(couldBe).filter(({ name }) => !runsWorkload.has(name)),
    memory: {
      sightings,
      steppedAtMs: before?.steppedAtMs ?? -Infinity,
      owedSize: (before?.owedSize ?? 0) > pool.size || pool.busy ? before?.owedSize : undefined,
      standstill: before?.standstill.gist === gist ? before.standstill : { gist, sinceMs: nowMs },
    },
  };
}

function whyStop(
  { pool, memory, size, target, ready, joining, spared }: PoolState,
  { step, joinTimeoutMs }: Goal,
  nowMs: number,
): string | undefined {
  const failure = massFailure(memory.sightings, step);
  if (failure !== undefined)
    return pool.trouble && !failure.includes(pool.trouble) ? `${failure}; the cloud says: ${pool.trouble}` : failure;
  if (pool.busy || nowMs < memory.standstill.sinceMs + joinTimeoutMs) return undefined;
  if (size > pool.machines.length) {
    return `it has been ${countOf(size - pool.machines.length, "machine")} short for ${formatDuration(joinTimeoutMs)}: ${pool.trouble ?? "the cloud gives no reason"}`;
  }
  const isOnlyTheSpared = spared.length > 0 && size >= target && ready < target && joining === 0;
  return isOnlyTheSpared
    ? `${listOf(spared)} is not Ready but may run workloads, so it is left for you to drain`
    : undefined;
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
  const dueAtMs = Math.max(
    next.memory.steppedAtMs + intervalMs,
    latest(states.map(({ memory }) => memory.steppedAtMs)) + intervalMs / short.length,
  );
  if (nowMs < dueAtMs)
    return `the next step is at ${formatTime(dueAtMs)}${slowdown > 1 ? ", slowed by throttling" : ""}`;
  const size = Math.min(next.size + goal.step, next.target);
  const joining = states.reduce((sum, state) => sum + (state.isNamed ? state.joining : 0), 0);
  if (joining > 0 && joining + size - next.size > goal.maxJoining)
    return `paused while ${countOf(joining, "machine")} join`;
  next.memory.steppedAtMs = nowMs;
  return { kind: "resize", poolName: next.name, size };
}

/** The next moves towards each pool's target, on any cloud. `memory` is not changed; the plan carries the next one. */
export function planGrowth(look: GrowthLook, memory: GrowthMemory, goal: Goal): GrowthPlan {
  const { nowMs } = look;
  const slowdown = slowedDown(memory.slowdown, look.wasThrottled, goal.intervalMs, nowMs);
  const states = look.pools.map((pool) => stateOf(pool, memory.pools.get(pool.name), look, goal, memory.hasArrived));
  const named = states.filter(({ isNamed }) => isNamed);
  const reason = named
    .values()
    .map((state) => ({ state, why: whyStop(state, goal, nowMs) }))
    .find(({ why }) => why !== undefined);

  const repairs = reason ? [] : states.flatMap((state) => repair(state, goal) ?? []);
  const growth = reason ? undefined : grow(states, repairs, goal, slowdown.factor, nowMs);
  const inspect = [...new Set(states.flatMap((state) => state.inspect))];
  const isOwed = states.some((state) => state.memory.owedSize !== undefined);
  const isThere =
    repairs.length + inspect.length === 0 &&
    !isOwed &&
    named.every(({ ready, target, pool }) => ready >= target && !pool.busy);
  const waitingFor = typeof growth === "string" ? growth : states.find(({ pool }) => pool.busy)?.pool.busy;
  return {
    inspect,
    actions: typeof growth === "object" ? [...repairs, growth] : repairs,
    progress: named.map(({ name, target, size, ready, joining, failed }) => ({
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
