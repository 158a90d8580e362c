import { hasOwnDrainer } from "../core/ownership.ts";
import { earliest, MINUTE_MS, SECOND_MS } from "../core/time.ts";
import { backoffMs, sleep } from "../runtime/clock.ts";
import { type Context, reportFailure } from "./context.ts";
import type { Inventory } from "./inventory.ts";

const SWEEP_EVERY_MS = 30 * SECOND_MS;
const STALL_AFTER_MS = 15 * MINUTE_MS;

const REMIND_EVERY_MS = 5 * MINUTE_MS;

/** Terminate hooks on groups that have none of ours. After a move from another drainer, nobody answers them. */
export function unclaimedHooks(inventory: Inventory): { groupName: string; hookName: string }[] {
  return inventory.groups().flatMap(({ group, hooks, ourHooks }) => {
    if (hasOwnDrainer(group) || ourHooks.some(({ transition }) => transition === "terminate")) return [];
    return hooks.flatMap(({ name, transition }) =>
      transition === "terminate" ? { groupName: group.name, hookName: name } : [],
    );
  });
}

/** Says whether there was anything to warn of. */
function warnOfGaps(inventory: Inventory, { ownership, report }: Context): boolean {
  const unclaimed = unclaimedHooks(inventory);
  const setting = [...new Set([...ownership.hookNames, ...unclaimed.map(({ hookName }) => hookName)])].join();
  for (const { groupName: group, hookName } of unclaimed) {
    const text = `nodes of ${group} are NOT drained: its terminate hook ${hookName} is not ours; to claim it, set --hook-name ${setting}`;
    report({ event: "UnprotectedGroup", text, group });
  }
  if (unclaimed.length > 0) return true;
  if (inventory.groups().some(({ group }) => inventory.isOurs(group.name))) return false;
  report({
    event: "NoGroups",
    text: `no Auto Scaling group has both the tag ${ownership.tag.key} and a hook of ours; run lastcall enroll`,
  });
  return true;
}

/** Finds what no message told us of. A short hook shortens the interval, or it could expire between two sweeps. */
export async function keepSweeping(
  inventory: Inventory,
  context: Context,
  everyMs: number = SWEEP_EVERY_MS,
): Promise<void> {
  const { clock, signal } = context;
  const beat = context.pulse.watch("sweep", STALL_AFTER_MS, signal);
  let remindAtMs = 0;
  for (let failures = 0; !signal.aborted; beat()) {
    try {
      await inventory.sweep();
      failures = 0;
      if (clock.now() >= remindAtMs && warnOfGaps(inventory, context)) remindAtMs = clock.now() + REMIND_EVERY_MS;
    } catch (error) {
      reportFailure(context, error, ++failures);
    }
    const hooks = inventory.groups().flatMap(({ ourHooks }) => ourHooks);
    const intervalMs = earliest([everyMs, ...hooks.map(({ timeoutMs }) => timeoutMs / 4)]);
    await sleep(clock, failures > 0 ? backoffMs(failures + 1, intervalMs) : intervalMs, signal);
  }
}
