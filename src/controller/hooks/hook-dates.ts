import { reportFailure } from "../../cache/loop.ts";
import { HOUR_MS } from "../../core/model/time.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { Context } from "../context.ts";
import type { OpenHooks, TrackedHook } from "./open-hooks.ts";

/** AWS's longest hook, after the longest deregistration delay. */
const OLDEST_OPEN_ACTIVITY_MS = 49 * HOUR_MS;

/** Finds when a hook with no fresh message opened, from its scaling activity, so that a restart keeps the deadline. */
export function keepHooksDated(hooks: OpenHooks, context: Context): void {
  const { clock, fleet, signal } = context;
  const reconciler = new Reconciler<string>(context, {
    reconcile,
    onError: (group, error, failures) => reportFailure(context, error, failures, { group }),
  });

  function reconcile(groupName: string): undefined {
    const undated = hooks
      .all()
      .filter((tracked) => tracked.groupName === groupName && tracked.dating !== "done" && tracked.state === "open");
    if (undated.length > 0) reconciler.start(groupName, "date", () => date(groupName, undated));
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
    for (const { dating, groupName } of open) if (dating === "pending") reconciler.enqueue(groupName);
  }, signal);
}
