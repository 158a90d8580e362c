import type { JoinVerdict } from "../join/verdict.ts";
import type { NodeView } from "../model/cluster.ts";
import { countOf, listOf } from "../model/text.ts";
import { formatDuration } from "../model/time.ts";
import type { Goal, PoolProgress } from "./goal.ts";
import { type MachineFacts, type MachineStates, machineStatesOf, massFailure } from "./machine-states.ts";
import type { Pool, PoolReading } from "./pools.ts";

export interface GrowthLook extends PoolReading, Omit<MachineFacts, "joinTimeoutMs"> {
  /** Nodes with no provider id yet. Any of them could be a machine that seems to have no Node. */
  unidentified: readonly NodeView[];
  /** By node name, from a consistent read. A node that is not here has not been looked at. */
  runsWorkload: ReadonlyMap<string, boolean>;
}

export interface PoolMemory {
  machines: MachineStates;
  steppedAtMs: number;
  /** Its size before our removals lowered it. */
  owedSize: number | undefined;
  /** Requests for more, all made at this size, which so far came to nothing. */
  asked: { atSize: number; times: number };
  unchanged: { fingerprint: string; sinceMs: number };
}

export interface PoolState extends PoolProgress {
  pool: Pool;
  memory: PoolMemory;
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
  const machines = machineStatesOf(pool, before?.machines, { ...look, joinTimeoutMs: goal.joinTimeoutMs });
  const inState = (state: JoinVerdict["state"]): string[] =>
    pool.machines.filter(({ id }) => machines.get(id)?.verdict.state === state).map(({ id }) => id);
  const failed = inState("failed");
  const couldBe = (id: string): readonly NodeView[] =>
    nodes.has(id) ? [nodes.get(id) as NodeView] : look.unidentified;
  const removable = failed.filter((id) => couldBe(id).every(({ name }) => runsWorkload.get(name) === false));
  const ready = inState("joined").length;
  const unlaunched = Math.max(0, pool.size - pool.machines.length);
  // A process that was killed between a removal and its restoration has left the debt in the cloud's own records.
  const owedSize = pool.autoscaled ? undefined : before ? before.owedSize : pool.recordedSize;
  const fingerprint = JSON.stringify([pool.size, pool.machines.length, ready, failed.length, pool.busy]);
  return {
    ...{ pool, ready, removable, name: pool.name, size: pool.size, failed: failed.length },
    target: pool.autoscaled || hasArrived ? pool.size : (goal.targets.get(pool.name) ?? pool.size),
    joining: inState("joining").length + unlaunched,
    spared: failed.filter((id) => couldBe(id).some(({ name }) => runsWorkload.get(name))),
    inspect: pool.busy ? [] : failed.flatMap(couldBe).filter(({ name }) => !runsWorkload.has(name)),
    memory: {
      machines,
      steppedAtMs: before?.steppedAtMs ?? -Infinity,
      owedSize: (owedSize ?? 0) > pool.size || pool.busy ? owedSize : undefined,
      asked: before?.asked.atSize === pool.size ? before.asked : { atSize: pool.size, times: 0 },
      unchanged: before?.unchanged.fingerprint === fingerprint ? before.unchanged : { fingerprint, sinceMs: nowMs },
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
  const failure = massFailure(memory.machines, step);
  if (failure !== undefined)
    return pool.trouble && !failure.includes(pool.trouble) ? `${failure}; the cloud says: ${pool.trouble}` : failure;
  if (pool.busy) return undefined;
  if (pool.trouble && memory.asked.times >= MOST_FRUITLESS_REQUESTS)
    return `it is still at ${size} after ${memory.asked.times} requests for more: ${pool.trouble}`;
  if (isOnlyRepaired || nowMs < memory.unchanged.sinceMs + joinTimeoutMs) return undefined;
  if (size > pool.machines.length) {
    return `it has been ${countOf(size - pool.machines.length, "machine")} short for ${formatDuration(joinTimeoutMs)}: ${pool.trouble ?? "the cloud gives no reason"}`;
  }
  const isOnlyTheSpared = spared.length > 0 && size >= target && ready < target && joining === 0;
  return isOnlyTheSpared ? sparedText(state) : undefined;
}
