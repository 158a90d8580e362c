/** AWS does not promise to wait for one batch's terminate hooks before it opens the next's, and none can be taken back. */
import { recordOf } from "../drain/record.ts";
import { isRoutine } from "../model/blockers.ts";
import { type Member, unitsOf } from "../model/capacity.ts";
import {
  isBeforeTerminateHook,
  isInTerminateHook,
  isRefreshAdvancing,
  isStaying,
  launchesFirst,
  type Refresh,
} from "../model/fleet.ts";
import { newState } from "./common-steps.ts";
import { forget, type RefreshPlan, suspendRefresh } from "./refresh-canary.ts";
import type { GroupSnapshot, Step } from "./snapshot.ts";
import { PAUSE_PROCESS } from "./state.ts";

function isHeldUp({ node }: Member): boolean {
  const blockers = (node && recordOf(node)?.progress?.blockers) ?? [];
  return !blockers.every(isRoutine);
}

/** A suspension outlives the command, so a batch that drains as it should, with none behind it yet, gets none. */
function mustHold({ group, members, state }: GroupSnapshot, refresh: Refresh, plan: RefreshPlan): boolean {
  if (!isRefreshAdvancing(refresh) || !launchesFirst(refresh.healthyRange)) return false;
  const draining = members.filter(({ instance }) => isBeforeTerminateHook(instance) || isInTerminateHook(instance));
  const staying = members.filter(({ instance }) => isStaying(instance));
  const waiting = staying.filter(({ instance }) => plan.old.has(instance.id));
  if (draining.length === 0 || waiting.length === 0) return false;
  if (state?.suspended !== undefined) return true;
  const { min, max } = refresh.healthyRange;
  const batchUnits = Math.max(1, Math.ceil((group.desired * (max - min)) / 100));
  const launchedUnits = unitsOf(staying) - group.desired;
  const nextUnits = launchedUnits > 0 ? launchedUnits : draining.some(isHeldUp) ? batchUnits : 0;
  return nextUnits > 0 && unitsOf(draining) + Math.min(nextUnits, unitsOf(waiting)) > batchUnits;
}

/** Keeps the refresh suspended until a batch has drained, if AWS would otherwise add to it. */
export function gateOnBatch(
  group: GroupSnapshot,
  refresh: Refresh,
  plan: RefreshPlan,
  nowMs: number,
): Step | undefined {
  if (!mustHold(group, refresh, plan)) return group.state && forget("refreshing", group);
  if (group.group.suspended.includes(PAUSE_PROCESS)) return undefined;
  return suspendRefresh("refreshing", group, group.state ?? newState("refresh", "refresh", "replace", nowMs));
}
