import type { Informer } from "../../cache/informer.ts";
import type { Loop } from "../../cache/loop.ts";
import { isUnidentified } from "../../core/drain/absence.ts";
import { isWorkload } from "../../core/drain/verdict.ts";
import type { Goal } from "../../core/growth/goal.ts";
import {
  afterAction,
  FRESH_MEMORY,
  type GrowthAction,
  type GrowthPlan,
  planGrowth,
  slowedDown,
} from "../../core/growth/planner.ts";
import type { PoolReading, Pools } from "../../core/growth/pools.ts";
import { joinVerdictNotBeforeMs } from "../../core/join/joining.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import { realFirst } from "../../core/model/cluster.ts";
import { failureOf } from "../../core/model/errors.ts";
import type { Cluster } from "../../core/model/ports.ts";
import { sleep } from "../../runtime/clock.ts";
import { retryUntilDone } from "../session/retry.ts";
import { itemsOf } from "../session/watch.ts";

export interface Growing {
  pools: Pools;
  goal: Omit<Goal, "shrinksOnRemoval">;
  nodes: Informer<NodeView>;
  cluster: Pick<Cluster, "pods">;
  /** Keeps repairing after the pools have arrived. */
  watches: boolean;
  pollIntervalMs(machines: number): number;
  onPlan(plan: GrowthPlan): void;
  onAction(action: GrowthAction): void;
}

export type Growth = { result: "done" | "interrupted" } | { result: "halted"; reason: string };

function perform(action: GrowthAction, pools: Pools): Promise<void> {
  return action.kind === "remove"
    ? pools.remove(action.poolName, action.machineIds)
    : pools[action.kind](action.poolName, action.size);
}

export interface Grower {
  /** Reads the pools, has the planner decide, acts, and rests. Undefined until the pools arrive or must stop. */
  turn(): Promise<Growth | undefined>;
  noteFailure(error: unknown): void;
  hasArrived(): boolean;
}

type Timing = Pick<Loop, "clock" | "signal">;

/** For a caller that has work of its own between the turns. */
export function growerOf(growing: Growing, { clock, signal }: Timing): Grower {
  const { pools, nodes, cluster } = growing;
  const goal = { ...growing.goal, shrinksOnRemoval: pools.shrinksOnRemoval };
  let memory = FRESH_MEMORY;

  function plan(reading: PoolReading, runsWorkload: ReadonlyMap<string, boolean>): GrowthPlan {
    const all = itemsOf(nodes).sort(realFirst).reverse();
    const look = {
      ...{ ...reading, runsWorkload, nowMs: clock.now() },
      nodes: new Map(all.map((node) => [pools.machineIdOf(node), node])),
      unidentified: all.filter(isUnidentified),
      mayBlameAtMs: joinVerdictNotBeforeMs(nodes.reachableSinceMs, goal.joinTimeoutMs),
    };
    return planGrowth(look, memory, goal);
  }

  /** A machine is removed, and the pools have arrived, only on a fresh look at the Nodes. A removal needs its pods too. */
  async function planWithCare(reading: PoolReading): Promise<GrowthPlan> {
    const first = plan(reading, new Map());
    const isArriving = first.outcome.kind === "arrived" && !memory.hasArrived;
    if (isArriving || first.actions.some(({ kind }) => kind === "remove")) await nodes.reload();
    else if (first.inspect.length === 0) return first;
    const verdicts = plan(reading, new Map()).inspect.map(async ({ name }): Promise<[string, boolean]> => {
      const { items } = await cluster.pods({ on: "node", nodeName: name }).list("consistent");
      return [name, items.some(isWorkload)];
    });
    return plan(reading, new Map(await Promise.all(verdicts)));
  }

  async function turn(): Promise<Growth | undefined> {
    const reading = await pools.read();
    const next = await planWithCare(reading);
    memory = next.memory;
    growing.onPlan(next);
    if (next.outcome.kind === "stopped") return { result: "halted", reason: next.outcome.reason };
    if (next.outcome.kind === "arrived" && !growing.watches) return { result: "done" };
    for (const action of next.actions) {
      if (signal.aborted) break;
      await perform(action, pools);
      memory = afterAction(memory, action, clock.now());
      growing.onAction(action);
    }
    const machines = reading.pools.reduce((sum, pool) => sum + pool.machines.length, 0);
    await sleep(clock, growing.pollIntervalMs(machines) * memory.slowdown.factor, signal);
    return undefined;
  }

  function noteFailure(error: unknown): void {
    if (failureOf(error)?.kind === "throttled")
      memory = { ...memory, slowdown: slowedDown(memory.slowdown, true, goal.intervalMs, clock.now()) };
  }

  return { turn, noteFailure, hasArrived: () => memory.hasArrived };
}

/** Takes turns to the end, through failures that may pass. */
export async function growPools(growing: Growing & { onRetry(error: unknown): void }, timing: Timing): Promise<Growth> {
  const grower = growerOf(growing, timing);
  const onRetry = (error: unknown): void => {
    grower.noteFailure(error);
    growing.onRetry(error);
  };
  const growth = await retryUntilDone(grower.turn, onRetry, timing);
  return growth ?? { result: growing.watches && grower.hasArrived() ? "done" : "interrupted" };
}
