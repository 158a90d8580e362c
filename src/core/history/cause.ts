import type { DrainTrigger } from "../drain/trigger.ts";
import type { Group, Refresh } from "../model/fleet.ts";
import { isRefreshActive } from "../model/fleet.ts";
import { rolloutOf } from "../rollout/state.ts";

export interface CauseFacts {
  trigger: DrainTrigger;
  group: Group | undefined;
  refresh: Refresh | undefined;
  /** Its ASG wants another in its place. */
  isReplaced(): boolean;
}

const GUESSES = ["scale-in", "terminated"];

/** AWS does not say why a hook opened. A guess gives way to any cause that turns up later. */
export function causeOfDeparture(
  earlier: string | undefined,
  { trigger, group, refresh, isReplaced }: CauseFacts,
): string {
  if (earlier !== undefined && !GUESSES.includes(earlier)) return earlier;
  const isRefresh = isRefreshActive(refresh) && (refresh.startedAtMs ?? 0) <= trigger.startedAtMs;
  const known =
    trigger.replacedFor ?? trigger.interruption?.kind ?? rolloutOf(group)?.kind ?? (isRefresh ? "refresh" : undefined);
  return known ?? earlier ?? (isReplaced() ? "terminated" : "scale-in");
}
