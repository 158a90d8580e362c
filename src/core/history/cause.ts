import type { DrainTrigger } from "../drain/trigger.ts";
import type { Refresh } from "../model/fleet.ts";
import { kindOf, type RolloutRecord } from "../verdict/rollout-record.ts";

export interface CauseFacts {
  trigger: DrainTrigger;
  /** The one in which it is an old node. */
  rollout: RolloutRecord | undefined;
  refresh: Refresh | undefined;
  /** Its ASG wants another in its place. */
  isReplaced(): boolean;
}

const GUESSES = ["scale-in", "terminated"];

/** AWS does not say why a hook opened. A guess gives way to any cause that turns up later. */
export function causeOfDeparture(
  earlier: string | undefined,
  { trigger, rollout, refresh, isReplaced }: CauseFacts,
): string {
  if (earlier !== undefined && !GUESSES.includes(earlier)) return earlier;
  const isTakenBy = rollout && !rollout.endedAt && (rollout.cause !== "refresh" || rollout.at <= trigger.startedAtMs);
  // The policy names its own nodes, and a scale to zero is a scale-in.
  const named =
    isTakenBy && rollout.cause !== "policy" && rollout.cause !== "scale-to-zero" ? kindOf(rollout) : undefined;
  const cause = refresh?.status === "RollbackInProgress" ? "refresh" : named;
  const known = trigger.replacedFor ?? trigger.interruption?.kind ?? cause;
  return known ?? earlier ?? (isReplaced() ? "terminated" : "scale-in");
}
