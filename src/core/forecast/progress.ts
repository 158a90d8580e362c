/** How far each ASG's rollout has come, whoever started it, and the batches that it has left. */

import { isLeaving } from "../diagnosis/status.ts";
import { recordOf } from "../drain/record.ts";
import type { Pace } from "../growth/goal.ts";
import { isJoining, type Member } from "../model/capacity.ts";
import { isBeforeTerminateHook, isRefreshAdvancing, isStaying, type LaunchTarget } from "../model/fleet.ts";
import { latest } from "../model/time.ts";
import { isAlias, templatesOf } from "../rollout/drift.ts";
import { leftToRefresh } from "../rollout/refresh-request.ts";
import { inRotationOrder } from "../rollout/rotate.ts";
import type { GroupSurvey } from "../rollout/snapshot.ts";
import { isWindingDown, wantOf } from "../rollout/state.ts";
import { isNewIn, isOldIn } from "../verdict/rollout-record.ts";
import { type Batch, cutoverBatches, type GroupTimes, growthMsOf, refreshBatches, rotationBatches } from "./batches.ts";

export interface GroupProgress {
  survey: GroupSurvey;
  /** On their way out, and not yet drained. */
  leaving: Member[];
  /** Those that it has yet to take, in order. */
  next: Member[];
  done: number;
}

function isDrained({ node }: Member): boolean {
  return node !== undefined && recordOf(node)?.progress?.phase === "drained";
}

function nextIn({ members, state, refresh, rollout }: GroupSurvey, target: LaunchTarget | undefined): Member[] {
  const staying = members.filter((member) => isStaying(member.instance) && !isLeaving(member));
  const goal = refresh?.desired && !templatesOf(refresh.desired).some(isAlias) ? refresh.desired : target;
  if (isRefreshAdvancing(refresh)) return leftToRefresh(staying, refresh, goal);
  if (state && isWindingDown(state)) return [];
  if (state?.kind === "rotate")
    return staying.filter(({ node }) => ["outdated", "drain"].includes(wantOf(node, state) ?? ""));
  if (state?.kind === "cutover") return state.stage === "grow" || state.stage === "drain" ? staying : [];
  const isUpdating = rollout?.cause === "rolling-update" && rollout.endedAt === undefined;
  return isUpdating ? staying.filter((member) => isOldIn(rollout, member)) : [];
}

/** `target` is what the ASG would launch today. */
export function progressOf(survey: GroupSurvey, target: LaunchTarget | undefined): GroupProgress {
  const { group, members, state, rollout } = survey;
  const leaving = members.filter(
    (member) => (isLeaving(member) || isBeforeTerminateHook(member.instance)) && !isDrained(member),
  );
  const next = inRotationOrder(nextIn(survey, target));
  const present = members.filter((member) => isStaying(member.instance) || leaving.includes(member));
  const fresh = present.filter((member) => rollout && isNewIn(rollout, member)).length;
  // A node that was added ahead has replaced none yet.
  const ahead = Math.max(0, present.filter(({ node }) => node).length - group.desired + (state?.extra ?? 0));
  const done = state?.kind === "cutover" ? members.filter(isDrained).length : Math.max(0, fresh - ahead);
  return { survey, leaving, next, done };
}

export interface ProgressFacts {
  all: readonly GroupProgress[];
  timesOf(survey: GroupSurvey): GroupTimes;
  /** A cutover's own is not stored. */
  pace: Pace;
  nowMs: number;
}

function batchesOfNext({ survey, leaving, next, done }: GroupProgress, { all, timesOf, pace }: ProgressFacts): Batch[] {
  const { group, refresh, state, rollout } = survey;
  const times = timesOf(survey);
  if (isRefreshAdvancing(refresh)) {
    const isProven = rollout?.passedAt !== undefined || leaving.length > 0;
    return refreshBatches(group, refresh, { next, taken: done + leaving.length, isProven }, times);
  }
  if (state?.kind !== "cutover")
    return rotationBatches(next, Math.max(1, state?.extra ?? 0, leaving.length), !!state?.extra, times);
  const growthsMs = all
    .map((each) => each.survey)
    .filter((green) => green.state?.id === state.id && green.state.stage === "receive")
    .map((green) => {
      const wanted = (green.state?.desired?.set ?? green.group.desired) - green.group.desired;
      return growthMsOf([wanted + green.members.filter(isJoining).length], pace, timesOf(green));
    });
  return cutoverBatches(
    next,
    { growthMs: Math.max(0, latest(growthsMs)), soakMs: 0, isOneByOne: false },
    times.delayMs,
  );
}

export function remainingBatches(progress: GroupProgress, facts: ProgressFacts): Batch[] {
  const { survey, leaving } = progress;
  const { nowMs } = facts;
  const { bootMs, attachedDelayMs, launchedAtMs } = facts.timesOf(survey);
  const [first, ...later] = batchesOfNext(progress, facts);
  const sinceLaunchMs = nowMs - launchedAtMs;
  if (leaving.length === 0) {
    if (first === undefined) return [];
    const hasLaunched =
      survey.members.filter(({ instance }) => isStaying(instance)).length > survey.group.desired ||
      survey.members.some(isJoining);
    // Nothing shows how much of a checkpoint's pause is over.
    const leadMs = hasLaunched ? Math.max(0, first.leadMs - sinceLaunchMs) : first.leadMs + first.pauseMs / 2;
    return [{ ...first, leadMs }, ...later];
  }
  const connectionsEndAtMs = latest(leaving.map(({ node }) => node && recordOf(node)?.connectionsEndAt));
  const isDeregistering = leaving.some(({ instance }) => isBeforeTerminateHook(instance));
  const awaitsNode =
    survey.members.some(isJoining) && leaving.every(({ node }) => !node || !recordOf(node)?.drainStartedAt);
  const underWay: Batch = {
    ...{ members: leaving, awaitsEarlier: false, awaitsStarts: survey.state !== undefined },
    leadMs: Math.max(0, awaitsNode ? bootMs - sinceLaunchMs : 0, isDeregistering ? attachedDelayMs / 2 : 0),
    connectionsMs: Math.max(0, connectionsEndAtMs - nowMs),
    pauseMs: isRefreshAdvancing(survey.refresh) && first ? (survey.refresh.checkpoints?.waitMs ?? 0) : 0,
    strideMs:
      first?.awaitsEarlier || first?.strideMs === undefined ? undefined : Math.max(0, first.strideMs - sinceLaunchMs),
  };
  return first ? [underWay, first, ...later] : [underWay];
}
