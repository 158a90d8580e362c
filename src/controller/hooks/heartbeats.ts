import { reportFailure } from "../../cache/loop.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { Context } from "../context.ts";
import type { Inventory } from "./inventory.ts";
import type { OpenHooks, TrackedHook } from "./open-hooks.ts";

/** Long enough for an instance to leave its wait state after a completion, which saves the probe. */
const FIRST_PROBE_MS = 2 * SECOND_MS;
/** A hook that opens after another's, with no message, is found no later than a sweep would find it. */
const LONGEST_PROBE_MS = 30 * SECOND_MS;
const LONGEST_RETRY_MS = 20 * SECOND_MS;
/** At once. Thousands more would queue for minutes, and still be sent for hooks that were completed meanwhile. */
const MOST_HEARTBEATS = 16;

/** First probes share a tick, so that hooks completed one after another are checked with one call. */
const PROBE_TICK_MS = 5 * SECOND_MS;

function firstProbeAtMs(nowMs: number): number {
  return Math.ceil((nowMs + FIRST_PROBE_MS) / PROBE_TICK_MS) * PROBE_TICK_MS;
}

/** Keeps every hook of ours alive, whether its node is draining, queued, or out of sight. Needs no Kubernetes. */
export function keepHooksAlive(hooks: OpenHooks, inventory: Inventory, context: Context): void {
  const { clock, fleet, signal } = context;
  const dueAtMs = new WeakMap<TrackedHook, number>();
  const reconciler = new Reconciler<TrackedHook>(context, {
    reconcile,
    onError: ({ instanceId }, error, failures) => reportFailure(context, error, failures, { instanceId }),
  });

  const intervalMs = ({ hook }: TrackedHook): number => hook.timeoutMs / 4;

  function nextAtMs(tracked: TrackedHook, lastAtMs: number): number {
    if (tracked.state === "open") return lastAtMs + intervalMs(tracked);
    const closedForMs = clock.now() - tracked.changedAtMs;
    return clock.now() + Math.min(Math.max(closedForMs, FIRST_PROBE_MS), LONGEST_PROBE_MS, intervalMs(tracked));
  }

  async function sendHeartbeat(tracked: TrackedHook): Promise<void> {
    const wasClosed = tracked.state === "closed";
    if (wasClosed) await inventory.rereadInstance(tracked.instanceId);
    if (!tracked.isTracked || signal.aborted) return;
    if ((await fleet.heartbeat(tracked)) === "no-action") return hooks.close(tracked);
    tracked.isProven = true;
    const { instanceId, groupName, hookName } = tracked;
    context.report({ event: "Heartbeat", text: `extended hook ${hookName}`, instanceId, group: groupName });
    if (wasClosed && tracked.isTracked) hooks.reopen(tracked);
  }

  function reconcile(tracked: TrackedHook): number | undefined {
    if (!tracked.isTracked) {
      reconciler.forget(tracked);
      return undefined;
    }
    const nowMs = clock.now();
    if (nowMs < (dueAtMs.get(tracked) ?? nowMs)) return dueAtMs.get(tracked);
    const task = async (): Promise<void> => {
      await sendHeartbeat(tracked);
      dueAtMs.set(tracked, nextAtMs(tracked, nowMs));
    };
    reconciler.start(tracked, "heartbeat", task, {
      longestBackoffMs: Math.min(LONGEST_RETRY_MS, intervalMs(tracked) / 4),
      // A probe begins with a read, which must not keep a heartbeat from its turn.
      mostAtOnce: tracked.state === "open" ? MOST_HEARTBEATS : Infinity,
    });
    return undefined;
  }

  hooks.needsAttention.add((tracked) => {
    // A hook of unknown age may be about to expire.
    const wantedAtMs =
      tracked.state === "closed"
        ? Math.min(firstProbeAtMs(clock.now()), clock.now() + intervalMs(tracked))
        : (tracked.notBeforeMs ?? -Infinity) + intervalMs(tracked);
    const atMs = Math.max(wantedAtMs, clock.now());
    dueAtMs.set(tracked, Math.min(atMs, dueAtMs.get(tracked) ?? Infinity));
    reconciler.retryBy(tracked, "heartbeat", atMs);
  }, signal);
}
