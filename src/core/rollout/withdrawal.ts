/** What `enroll --remove` does before and after it deletes a group's hooks. It adds and removes no instance. */
import { marksPatch } from "../marks/patch.ts";
import { isRefreshActive, isRefreshAdvancing } from "../model/fleet.ts";
import { MINUTE_MS, SECOND_MS } from "../model/time.ts";
import { cleanUpNodes, nodesShieldedForPause } from "./clean-up.ts";
import { record, restoreAndForget, resumeForController } from "./common-steps.ts";
import { awaitPassingChecks } from "./health-checks.ts";
import {
  act,
  type GroupSnapshot,
  type Operation,
  type Rollout,
  type RolloutSnapshot,
  type Step,
  type Timeouts,
  together,
  wait,
} from "./snapshot.ts";
import { isWindingDown, PAUSE_PROCESS, type RolloutState } from "./state.ts";

const STAGE = "cleaning up";
/** A sweep and a half. Until then, the controller may taint a refresh's nodes again. */
const NOTICED_WITHIN_MS = 45 * SECOND_MS;
/** It reads a quiet ASG's hooks every two minutes. */
const LONGEST_NOTICE_MS = 5 * MINUTE_MS;
const DONE: Step = { kind: "done" };

export interface WithdrawalOptions extends Timeouts {
  /** The groups that still have a hook of ours. The controller uncordons no other group's nodes. */
  enrolled: ReadonlySet<string>;
  hooksDeletedAtMs: number | undefined;
}

/** Once it is resumed, such a refresh would go on with nothing to drain its nodes. */
export function isHeldRefresh({ group, state, refresh, suspension }: GroupSnapshot): boolean {
  const isHeld =
    (state?.kind === "refresh" && state.suspended !== undefined) ||
    (suspension !== undefined && group.suspended.includes(PAUSE_PROCESS));
  return isHeld && isRefreshAdvancing(refresh);
}

function windUp(group: GroupSnapshot, state: RolloutState, snapshot: RolloutSnapshot, timeouts: Timeouts): Step {
  if (state.kind === "refresh") {
    const cancel: Operation = { kind: "cancel-refresh", groupName: group.group.name, atOnce: true };
    return act(STAGE, ...(isHeldRefresh(group) ? [cancel] : []), ...restoreAndForget(group));
  }
  if (!isWindingDown(state)) return act(STAGE, record(group, { ...state, stage: "abort" }));
  return (
    cleanUpNodes(STAGE, group, snapshot) ??
    awaitPassingChecks(STAGE, group, snapshot, timeouts) ??
    act(STAGE, ...restoreAndForget(group))
  );
}

function stepOf(group: GroupSnapshot, seen: RolloutSnapshot, options: WithdrawalOptions): Step {
  const { enrolled, hooksDeletedAtMs } = options;
  const snapshot = { ...seen, hasController: seen.hasController && enrolled.has(group.group.name) };
  // Once the ASG is not lastcall's, nothing would resume its process or drain for its refresh.
  const resumption = resumeForController(group);
  if (resumption.length > 0)
    return act(STAGE, { kind: "cancel-refresh", groupName: group.group.name, atOnce: true }, ...resumption);
  if (group.state) return windUp(group, group.state, snapshot, options);
  const paused = hooksDeletedAtMs === undefined ? [] : nodesShieldedForPause(group);
  if ((group.isBraked && hooksDeletedAtMs !== undefined) || (paused.length > 0 && seen.hasController))
    return wait(
      STAGE,
      `the controller has yet to see that ${group.group.name} is no longer enrolled`,
      LONGEST_NOTICE_MS,
    );
  if (paused.length > 0)
    return act(STAGE, {
      kind: "patch-nodes",
      patches: paused.map((node) => ({ node, patch: marksPatch(node, { isPaused: false }) ?? {} })),
    });
  if (isRefreshActive(group.refresh)) {
    if (hooksDeletedAtMs === undefined) return DONE;
    if (seen.hasController && seen.nowMs < hooksDeletedAtMs + NOTICED_WITHIN_MS)
      return wait(STAGE, `the controller has yet to see that ${group.group.name} is no longer enrolled`);
  }
  return cleanUpNodes(STAGE, group, snapshot) ?? DONE;
}

export function withdrawal(options: WithdrawalOptions): Rollout {
  return {
    step: (snapshot) => together(snapshot.groups.map((group) => stepOf(group, snapshot, options))),
    remaining: () => 0,
    onHalt: () => [],
    nodesToInspect: () => [],
  };
}
