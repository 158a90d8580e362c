import { SECOND_MS } from "../core/time.ts";
import { backoffMs } from "../runtime/clock.ts";
import { Wakeups } from "../runtime/wakeups.ts";
import { type Context, reportFailure } from "./context.ts";
import type { Inventory } from "./inventory.ts";
import type { OpenHooks, TrackedHook } from "./open-hooks.ts";

/** Long enough for an instance to leave its wait state after a completion, which saves the probe. */
const FIRST_PROBE_MS = 2 * SECOND_MS;
const LONGEST_RETRY_MS = 20 * SECOND_MS;

/** First probes share a tick, so that hooks completed one after another are checked with one call. */
const PROBE_TICK_MS = 5 * SECOND_MS;

function firstProbeAtMs(nowMs: number): number {
  return Math.ceil((nowMs + FIRST_PROBE_MS) / PROBE_TICK_MS) * PROBE_TICK_MS;
}

/** Keeps every hook of ours alive, whether its node is draining, queued, or out of sight. Needs no Kubernetes. */
export function keepHooksAlive(hooks: OpenHooks, inventory: Inventory, context: Context): void {
  const { clock, fleet, signal } = context;
  const beating = new WeakSet<TrackedHook>();
  const failures = new WeakMap<TrackedHook, number>();
  const wakeups = new Wakeups<TrackedHook>(clock, signal, (tracked) => void pass(tracked));

  const intervalMs = ({ hook }: TrackedHook): number => hook.timeoutMs / 4;

  function nextAtMs(tracked: TrackedHook, lastAtMs: number): number {
    if (tracked.state === "open") return lastAtMs + intervalMs(tracked);
    const closedForMs = clock.now() - tracked.changedAtMs;
    return clock.now() + Math.min(Math.max(closedForMs, FIRST_PROBE_MS), intervalMs(tracked));
  }

  async function beat(tracked: TrackedHook): Promise<void> {
    const wasClosed = tracked.state === "closed";
    if (wasClosed) await inventory.rereadInstance(tracked.instanceId);
    if (!tracked.isTracked || signal.aborted) return;
    if ((await fleet.heartbeat(tracked)) === "no-action") return hooks.close(tracked);
    tracked.isProven = true;
    const { instanceId, groupName, hookName } = tracked;
    context.report({ event: "Heartbeat", text: `extended hook ${hookName}`, instanceId, group: groupName });
    if (wasClosed && tracked.isTracked) hooks.reopen(tracked);
  }

  async function pass(tracked: TrackedHook): Promise<void> {
    if (!tracked.isTracked || beating.has(tracked)) return;
    const startedAtMs = clock.now();
    beating.add(tracked);
    try {
      await beat(tracked);
      failures.delete(tracked);
      wakeups.wake(tracked, nextAtMs(tracked, startedAtMs));
    } catch (error) {
      const count = (failures.get(tracked) ?? 0) + 1;
      failures.set(tracked, count);
      reportFailure(context, error, count, { instanceId: tracked.instanceId });
      wakeups.wake(tracked, clock.now() + backoffMs(count, Math.min(LONGEST_RETRY_MS, intervalMs(tracked) / 4)));
    } finally {
      beating.delete(tracked);
    }
  }

  hooks.needsAttention.add((tracked) => {
    if (beating.has(tracked)) return;
    // A hook of unknown age may be about to expire.
    const atMs =
      tracked.state === "closed"
        ? Math.min(firstProbeAtMs(clock.now()), clock.now() + intervalMs(tracked))
        : (tracked.notBeforeMs ?? -Infinity) + intervalMs(tracked);
    wakeups.wake(tracked, Math.max(atMs, clock.now()));
  }, signal);
}
