import { HOUR_MS } from "../core/time.ts";
import { Effects } from "../runtime/effects.ts";
import { Wakeups } from "../runtime/wakeups.ts";
import { type Context, reportFailure } from "./context.ts";
import type { OpenHooks, TrackedHook } from "./open-hooks.ts";

/** AWS's longest hook, after the longest deregistration delay. */
const OLDEST_OPEN_ACTIVITY_MS = 49 * HOUR_MS;

/** Finds when a hook with no fresh message opened, from its scaling activity, so that a restart keeps the deadline. */
export function keepHooksDated(hooks: OpenHooks, context: Context): void {
  const { clock, fleet, signal } = context;
  const wakeups = new Wakeups<"date">(clock, signal, pass);
  const effects = new Effects({
    clock,
    wake: (atMs) => wakeups.wake("date", atMs),
    onError: (group, error, failures) => reportFailure(context, error, failures, { group }),
  });

  function pass(): void {
    const undated = hooks.all().filter(({ dating, state }) => dating !== "done" && state === "open");
    for (const [groupName, tracked] of Map.groupBy(undated, ({ groupName }) => groupName)) {
      effects.start(groupName, () => date(groupName, tracked));
    }
  }

  async function date(groupName: string, undated: readonly TrackedHook[]): Promise<void> {
    const unfound = Map.groupBy(undated, ({ instanceId }) => instanceId);
    let dating: TrackedHook["dating"] = "failed";
    try {
      for await (const { instanceId = "", status, startedAtMs } of fleet.activities(groupName)) {
        if (status === "running")
          for (const tracked of unfound.get(instanceId) ?? []) tracked.notBeforeMs = startedAtMs;
        unfound.delete(instanceId);
        if (unfound.size === 0 || startedAtMs < clock.now() - OLDEST_OPEN_ACTIVITY_MS) break;
      }
      dating = "done";
    } finally {
      for (const tracked of undated) {
        tracked.dating = dating;
        hooks.changed.emit(tracked.instanceId);
      }
    }
  }

  hooks.changed.add((id) => {
    const open = [...hooks.open(id, "terminate"), ...hooks.open(id, "launch")];
    if (open.some(({ dating }) => dating === "pending")) wakeups.wake("date");
  }, signal);
}
