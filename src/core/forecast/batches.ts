/** The order in which each kind of rollout takes its nodes, and what it waits for between them. */

import type { Pace } from "../growth/goal.ts";
import type { Member } from "../model/capacity.ts";
import { type Group, launchesFirst, type Refresh } from "../model/fleet.ts";
import { SECOND_MS } from "../model/time.ts";

/** Nodes that begin to drain together. */
export interface Batch {
  members: readonly Member[];
  /** From the batch's start, which is when its replacements are launched, until its drains begin. */
  leadMs: number;
  /** For how long its nodes' connections drain, beside their pods. */
  connectionsMs: number;
  /** The next batch starts no sooner than this after its drains are over. Undefined if it need not wait for them. */
  pauseMs: number | undefined;
  /** And no sooner than this after its start. */
  strideMs: number;
  /** Its drains begin no sooner than this after those of the earlier batches are over. */
  gapMs: number | undefined;
  /** A node goes only once its pods' successors run. */
  awaitsStarts: boolean;
}

/** What sets an ASG's pace, whatever its pods are. */
export interface GroupTimes {
  bootMs: number;
  /** Its latest launch. */
  launchedAtMs: number;
  hasLaunchHook: boolean;
  /** The longest deregistration delay of the load balancers that are attached to it, and of all that hold its nodes. */
  attachedDelayMs: number;
  delayMs: number;
}

/** AWS documents neither how soon a launch with no hook is InService, nor when a new target passes its first checks. */
const IN_SERVICE_MS = 15 * SECOND_MS;
const FIRST_CHECKS_MS = 30 * SECOND_MS;
/** A command sees each of its steps a poll or two late. */
const POLLING_MS = 4 * SECOND_MS;

function chunksOf<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: items.length && Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

export type RefreshCourse = Pick<Refresh, "healthyRange" | "checkpoints" | "warmupMs" | "bakeMs">;

export interface RefreshProgress {
  /** The instances that it has yet to take, oldest first, as AWS is taken to. */
  next: readonly Member[];
  taken: number;
  /** The controller suspends it after its first batch, until that has drained. */
  isProven: boolean;
}

/** AWS is taken to round a batch down, and to wait for the open hooks at a checkpoint. Otherwise it is quicker than this. */
export function refreshBatches(
  { desired, warmupMs: groupWarmupMs }: Group,
  { healthyRange, checkpoints, warmupMs = groupWarmupMs, bakeMs }: RefreshCourse,
  { next, taken, isProven }: RefreshProgress,
  { bootMs, hasLaunchHook, attachedDelayMs, delayMs }: GroupTimes,
): Batch[] {
  const { min = 90, max = 100 } = healthyRange ?? {};
  const size = Math.max(1, Math.floor((desired * max) / 100) - Math.ceil((desired * min) / 100));
  const warmAtMs = (hasLaunchHook ? bootMs + POLLING_MS : IN_SERVICE_MS) + warmupMs;
  const addsFirst = launchesFirst(healthyRange);
  // The controller can suspend it between two batches only if the first one's hooks are open by then.
  const isSteered = addsFirst && checkpoints !== undefined && attachedDelayMs < warmAtMs;
  // AWS takes an instance out of its attached load balancers before it opens the hook.
  const leadMs = Math.max(bootMs, (addsFirst ? warmAtMs : 0) + attachedDelayMs);
  const stops = (checkpoints?.percents ?? []).map((percent) => Math.ceil((desired * percent) / 100) - taken);
  const ends = [...new Set([...stops.filter((stop) => stop > 0 && stop < next.length), next.length])];
  return ends.flatMap((end, stage) =>
    chunksOf(next.slice(ends[stage - 1] ?? 0, end), size).map((members, index, all): Batch => {
      const isAtStop = index === all.length - 1;
      const waitMs = end === next.length ? bakeMs : (checkpoints?.waitMs ?? 0);
      const rank = (ends[stage - 1] ?? 0) + index * size;
      // The controller suspends a refresh while its canary drains, though too late for a launch that is due at once.
      const stopsLaunches = !isProven && rank === 0 && !addsFirst;
      return {
        ...{
          members,
          leadMs,
          connectionsMs: delayMs > attachedDelayMs ? delayMs : 0,
          awaitsStarts: isAtStop && end === next.length,
        },
        pauseMs: isAtStop ? waitMs : stopsLaunches ? 0 : undefined,
        strideMs: warmAtMs + (isAtStop ? waitMs : 0),
        gapMs: isSteered || (!isProven && rank <= size) ? attachedDelayMs : undefined,
      };
    }),
  );
}

/** From a launch until a command counts the node as joined. */
function joinMsOf({ bootMs, attachedDelayMs }: GroupTimes): number {
  return Math.max(bootMs, attachedDelayMs > 0 ? IN_SERVICE_MS + FIRST_CHECKS_MS : 0) + POLLING_MS;
}

export function rotationBatches(members: readonly Member[], size: number, surges: boolean, times: GroupTimes): Batch[] {
  const [leadMs, pauseMs] = surges ? [joinMsOf(times), POLLING_MS] : [0, joinMsOf(times) + POLLING_MS];
  return chunksOf(members, size).map((each) => ({
    ...{ members: each, leadMs, pauseMs, connectionsMs: times.delayMs },
    ...{ strideMs: 0, gapMs: 0, awaitsStarts: surges },
  }));
}

/** `rounds` has how many nodes a new ASG adds, between one measurement of them and the next. */
export function growthMsOf(rounds: readonly number[], { step, intervalMs }: Pace, times: GroupTimes): number {
  return rounds
    .filter((count) => count > 0)
    .reduce((sumMs, count) => sumMs + (Math.ceil(count / step) - 1) * intervalMs + joinMsOf(times), 0);
}

export function cutoverBatches(
  members: readonly Member[],
  { growthMs, soakMs, isOneByOne }: { growthMs: number; soakMs: number; isOneByOne: boolean },
  connectionsMs: number,
): Batch[] {
  return (isOneByOne ? chunksOf(members, 1) : [members]).map((each, index, all) => ({
    ...{ members: each, connectionsMs, strideMs: 0, gapMs: 0, awaitsStarts: true },
    leadMs: POLLING_MS + (index === 0 ? growthMs : 0),
    pauseMs: 2 * POLLING_MS + (index === all.length - 1 && !isOneByOne ? soakMs : 0),
  }));
}
