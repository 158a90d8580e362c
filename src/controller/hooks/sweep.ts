import { reportFailure } from "../../cache/loop.ts";
import { isRefreshActive } from "../../core/model/fleet.ts";
import { earliest, MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { backoffMs, sleep } from "../../runtime/clock.ts";
import type { Context } from "../context.ts";
import type { Inventory } from "./inventory.ts";

const SWEEP_EVERY_MS = 30 * SECOND_MS;
const STALL_AFTER_MS = 15 * MINUTE_MS;

/** Describing thousands of instances costs megabytes of XML. From this size on, a call for each group is cheaper. */
const LARGE_FLEET = { instances: 400, instancesPerGroup: 25 };
const LONGEST_WITHOUT_FULL_SWEEP_MS = 5 * MINUTE_MS;
const CLOCK_SKEW_MS = 5 * SECOND_MS;

/** Whether a large fleet was at rest at `sinceMs`, and no group has begun a scaling activity since. */
async function hasRestedSince(sinceMs: number, inventory: Inventory, { fleet }: Context): Promise<boolean> {
  const groups = inventory.groups();
  const instances = inventory.instances();
  const isLarge = instances.length >= Math.max(LARGE_FLEET.instances, groups.length * LARGE_FLEET.instancesPerGroup);
  const wasAtRest = instances.every(({ lifecycle }) => lifecycle.isAtRest);
  if (!isLarge || !wasAtRest || groups.some(({ refresh }) => isRefreshActive(refresh))) return false;
  const isQuiet = async (groupName: string): Promise<boolean> => {
    for await (const { startedAtMs } of fleet.activities(groupName, 1)) return startedAtMs < sinceMs - CLOCK_SKEW_MS;
    return true;
  };
  return (await Promise.all(groups.map(({ group }) => isQuiet(group.name).catch(() => false)))).every(Boolean);
}

/** Finds what no message told us of. A short hook shortens the intervals, or it could expire between two sweeps. */
export async function keepSweeping(
  inventory: Inventory,
  context: Context,
  everyMs: number = SWEEP_EVERY_MS,
): Promise<void> {
  const { clock, signal } = context;
  const beat = context.watchdog.watch("sweep", STALL_AFTER_MS, signal);
  const shortestHookMs = (): number =>
    earliest(inventory.groups().flatMap(({ ourHooks }) => ourHooks.map(({ timeoutMs }) => timeoutMs)));
  let sweptAtMs = -Infinity;
  for (let failures = 0; !signal.aborted; beat()) {
    try {
      const nowMs = clock.now();
      const isDue = nowMs >= sweptAtMs + Math.min(LONGEST_WITHOUT_FULL_SWEEP_MS, shortestHookMs() / 2);
      if (isDue || !(await hasRestedSince(sweptAtMs, inventory, context))) {
        await inventory.sweep();
        sweptAtMs = nowMs;
      }
      failures = 0;
    } catch (error) {
      reportFailure(context, error, ++failures);
    }
    const intervalMs = Math.min(everyMs, shortestHookMs() / 4);
    await sleep(clock, failures > 0 ? backoffMs(failures + 1, intervalMs) : intervalMs, signal);
  }
}
