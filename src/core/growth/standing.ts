import type { NodeView } from "../cluster.ts";
import { countOf, listOf } from "../text.ts";
import { formatDuration } from "../time.ts";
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

export interface GrowthLook extends PoolReading, Omit<CensusFacts, "joinTimeoutMs"> {
  /** Nodes with no provider id yet. Any of them could be a machine that seems to have no Node. */
  unidentified: readonly NodeView[];
  /** By node name, from a consistent read. A node that is not here has not been looked at. */
  runsWorkload: ReadonlyMap<string, boolean>;
}

export interface PoolMemory {
  sightings: Sightings;
  steppedAtMs: number;
  /** Its size before our removals lowered it. */
  owedSize: number | undefined;
  /** Requests for more, all made at this size, which so far came to nothing. */
  asked: { atSize: number; times: number };
  standstill: { gist: string; sinceMs: number };
}

export interface PoolProgress {
  name: string;
  target: number;
  size: number;
  ready: number;
  joining: number;
  failed: number;
}

export interface PoolState extends PoolProgress {
  pool: Pool;
  memory: PoolMemory;
  isNamed: boolean;
  removable: string[];
  /** Failed, but their Nodes run workloads. */
  spared: string[];
  inspect: NodeView[];
}

const MOST_FRUITLESS_REQUESTS = 3;

export function stateOf(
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
  // A process that was killed between a removal and its restoration has left the debt in the cloud's own records.
  const owedSize = pool.autoscaled ? undefined : before ? before.owedSize : pool.recordedSize;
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
      owedSize: (owedSize ?? 0) > pool.size || pool.busy ? owedSize : undefined,
      asked: before?.asked.atSize === pool.size ? before.asked : { atSize: pool.size, times: 0 },
      standstill: before?.standstill.gist === gist ? before.standstill : { gist, sinceMs: nowMs },
    },
  };
}

export function sparedText({ spared }: PoolState): string {
  return `${listOf(spared)} failed but may run workloads, and is left for you to drain`;
}

/** For a pool that `isOnlyRepaired`, churn is the one reason: a shortfall there should not end the other work. */
export function whyStop(
  state: PoolState,
  { step, joinTimeoutMs }: Goal,
  isOnlyRepaired: boolean,
  nowMs: number,
): string | undefined {
  const { pool, memory, size, target, ready, joining, spared } = state;
  const failure = massFailure(memory.sightings, step);
  if (failure !== undefined)
    return pool.trouble && !failure.includes(pool.trouble) ? `${failure}; the cloud says: ${pool.trouble}` : failure;
  if (pool.busy) return undefined;
  if (pool.trouble && memory.asked.times >= MOST_FRUITLESS_REQUESTS)
    return `it is still at ${size} after ${memory.asked.times} requests for more: ${pool.trouble}`;
  if (isOnlyRepaired || nowMs < memory.standstill.sinceMs + joinTimeoutMs) return undefined;
  if (size > pool.machines.length) {
    return `it has been ${countOf(size - pool.machines.length, "machine")} short for ${formatDuration(joinTimeoutMs)}: ${pool.trouble ?? "the cloud gives no reason"}`;
  }
  const isOnlyTheSpared = spared.length > 0 && size >= target && ready < target && joining === 0;
  return isOnlyTheSpared ? sparedText(state) : undefined;
}
