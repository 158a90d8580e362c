import { losesPowerNow, takenAwayAtMs } from "../model/notices.ts";
import type { Hold } from "./hold.ts";
import { DRAIN_IN_PLACE_LEAD_MS, expiresAtMs, MAINTENANCE_LEAD_MS } from "./interruptions.ts";
import type { Stage } from "./plan.ts";
import { waitIn } from "./plan.ts";
import { recordOf } from "./record.ts";
import { stopOf } from "./rules/stop.ts";
import type { DepartureView } from "./view.ts";
/** Maintenance and rebalancing leave time. Where a hook can cover the drain, have the group replace the instance. */
export function schedule(view: DepartureView, nowMs: number): Stage | undefined {
  const { interruption, cause } = view;
  if (cause === "hook" || cause === "request" || !interruption || losesPowerNow(interruption)) return undefined;
  const dateMs = takenAwayAtMs(interruption);
  const dueAtMs = dateMs - MAINTENANCE_LEAD_MS;
  const isDue = view.hasReplacementTurn || nowMs >= dueAtMs;
  const hasBegun = view.node !== undefined && recordOf(view.node)?.fencedAt !== undefined;
  const wait = (text: string, endMs: number): Hold => ({
    blocker: { kind: "scheduled", text },
    untilMs: Math.min(endMs, expiresAtMs(interruption)),
  });
  const drainAtMs = dateMs - DRAIN_IN_PLACE_LEAD_MS;
  const stop = stopOf(view, nowMs);
  if (stop && !hasBegun && nowMs < drainAtMs)
    return waitIn("scheduled", { ...stop, recheckAtMs: Math.min(drainAtMs, expiresAtMs(interruption)) });
  if (!isDue && !hasBegun) {
    const text = "it is replaced once its ASG is at its desired capacity and no other instance is leaving it";
    return waitIn("scheduled", wait(text, dueAtMs));
  }
  if (view.replaceable !== "with-hook" || nowMs >= drainAtMs || stop) return undefined;
  return waitIn("scheduled", {
    ...wait("its ASG is being asked to replace it", drainAtMs),
    action: { kind: "replace" },
  });
}
