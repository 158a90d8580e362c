import { earliest, MINUTE_MS, SECOND_MS } from "../core/time.ts";
import { backoffMs, sleep } from "../runtime/clock.ts";
import { type Context, reportFailure } from "./context.ts";
import type { Inventory } from "./inventory.ts";

const SWEEP_EVERY_MS = 30 * SECOND_MS;
const STALL_AFTER_MS = 15 * MINUTE_MS;

/** Finds what no message told us of. A short hook shortens the interval, or it could expire between two sweeps. */
export async function keepSweeping(inventory: Inventory, context: Context): Promise<void> {
  const { clock, signal, ownership } = context;
  const beat = context.pulse.watch("sweep", STALL_AFTER_MS, signal);
  let hasWarned = false;
  for (let failures = 0; !signal.aborted; beat()) {
    try {
      await inventory.sweep();
      failures = 0;
      const isIdle = !inventory.groups().some(({ group }) => inventory.isOurs(group.name));
      if (isIdle && !hasWarned) {
        const text = `no Auto Scaling group has both the tag ${ownership.tag.key} and a hook of ours; run lastcall enroll`;
        context.report({ event: "NoGroups", text });
      }
      hasWarned = isIdle;
    } catch (error) {
      reportFailure(context, error, ++failures);
    }
    const hooks = inventory.groups().flatMap(({ ourHooks }) => ourHooks);
    const intervalMs = earliest([SWEEP_EVERY_MS, ...hooks.map(({ timeoutMs }) => timeoutMs / 4)]);
    await sleep(clock, failures > 0 ? backoffMs(failures + 1, intervalMs) : intervalMs, signal);
  }
}
