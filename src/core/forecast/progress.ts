/** How far each ASG's rollout has come, whoever started it, and the batches that it has left. */

import { isLeaving } from "../diagnosis/status.ts";
import { recordOf } from "../drain/record.ts";
import type { Pace } from "../growth/goal.ts";
import { isJoining, type Member } from "../model/capacity.ts";
import { isBeforeTerminateHook, isRefreshAdvancing, isStaying, type LaunchTarget } from "../model/fleet.ts";
import { latest, SECOND_MS } from "../model/time.ts";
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
  const present = [...new Set([...members.filter(({ instance }) => isStaying(instance)), ...leaving])];
  const fresh = present.filter((member) => rollout && isNewIn(rollout, member)).length;
  // A node that was added ahead has replaced none yet.
  const ahead = Math.max(0, present.filter(({ node }) => node).length - group.desired + (state?.extra ?? 0));
  const done = state?.kind === "cutover" ? members.filter(isDrained).length : Math.max(0, fresh - ahead);
  return { survey, leaving, next, done };
}

export function isUnderWay({ survey, leaving, next }: GroupProgress): boolean {
  return survey.state !== undefined || leaving.length + next.length > 0;
}

export interface ProgressFacts {
  all: readonly GroupProgress[];
  timesOf(survey: GroupSurvey): GroupTimes;
  /** A cutover's own is not stored. */
  pace: Pace;
  nowMs: number;
}

function cutoverLeft({ survey, leaving, next }: GroupProgress, { all, timesOf, pace, nowMs }: ProgressFacts): Batch[] {
  const { id, soakAt } = survey.state ?? {};
  const greens = all.map((each) => each.survey).filter(({ state }) => state?.id === id && state?.stage === "receive");
  const growthsMs = greens.map((green) => {
    const { group, members, state } = green;
    const times = timesOf(green);
    const joining = members.filter(isJoining).length;
    const unlaunched = (state?.desired?.set ?? group.desired) - group.desired;
    const spentMs = joining > 0 ? Math.min(times.bootMs, nowMs - times.launchedAtMs) : 0;
    // Its first nodes are measured before the rest are asked for.
    const isSampling =
      joining === members.length && members.length <= group.zones.length && members.length < next.length;
    return growthMsOf([joining + unlaunched, Number(isSampling)], pace, times) - spentMs;
  });
  const soakMs = Math.max(0, latest(greens.map(({ state }) => state?.soak))) * SECOND_MS;
  const course = {
    growthMs: leaving.length > 0 ? 0 : Math.max(0, latest(growthsMs)),
    soakMs: Math.max(0, soakMs - (soakAt === undefined ? 0 : nowMs - soakAt * SECOND_MS)),
    isOneByOne: false,
  };
  const connectionsMs = next.length > 0 ? timesOf(survey).delayMs : connectionsLeftMs(leaving, nowMs);
  return cutoverBatches([...leaving, ...next], course, connectionsMs);
}

function connectionsLeftMs(leaving: readonly Member[], nowMs: number): number {
  return Math.max(0, latest(leaving.map(({ node }) => node && recordOf(node)?.connectionsEndAt)) - nowMs);
}

/** As if the nodes that are leaving had yet to begin. */
function batchesFromNow({ survey, leaving, next, done }: GroupProgress, times: GroupTimes): Batch[] {
  const { group, members, refresh, state, rollout } = survey;
  const all = [...leaving, ...next];
  if (isRefreshAdvancing(refresh))
    return refreshBatches(group, refresh, { next: all, taken: done, isProven: rollout?.passedAt !== undefined }, times);
  const size = state?.extra || Math.max(1, leaving.length + members.filter(isJoining).length);
  const batches = rotationBatches(all, next.length > 0 ? size : all.length, !!state?.extra, times);
  // Unless a rollout goes on, nobody waits for a replacement.
  return state || next.length > 0 ? batches : batches.map((batch) => ({ ...batch, pauseMs: 0 }));
}

export function remainingBatches(progress: GroupProgress, facts: ProgressFacts): Batch[] {
  const { survey, leaving, done } = progress;
  const { group, members, state, refresh } = survey;
  if (state?.kind === "cutover")
    return ["grow", "drain", "soak"].includes(state.stage) ? cutoverLeft(progress, facts) : [];
  const times = facts.timesOf(survey);
  const [first, ...later] = batchesFromNow(progress, times);
  if (first === undefined) return [];
  const sinceLaunchMs = facts.nowMs - times.launchedAtMs;
  const isBooting = members.some(isJoining);
  const hasBegun = leaving.some(({ node }) => node && recordOf(node)?.drainStartedAt);
  const hasLaunched = isBooting || members.filter(({ instance }) => isStaying(instance)).length > group.desired;
  const bootLeftMs = isBooting && !hasBegun ? times.bootMs - sinceLaunchMs : 0;
  // Nothing shows how much of a deregistration, or of a checkpoint's pause, is over.
  const deregistrationLeftMs = leaving.some(({ instance }) => isBeforeTerminateHook(instance))
    ? times.attachedDelayMs / 2
    : 0;
  const pauseLeftMs = isRefreshAdvancing(refresh) && done > 0 ? (refresh.checkpoints?.waitMs ?? 0) / 2 : 0;
  const untakenMs = hasLaunched ? first.leadMs - sinceLaunchMs : first.leadMs + pauseLeftMs;
  const leadMs = Math.max(0, bootLeftMs, leaving.length > 0 ? deregistrationLeftMs : untakenMs);
  const connectionsMs = hasBegun ? connectionsLeftMs(leaving, facts.nowMs) : first.connectionsMs;
  return [{ ...first, leadMs, connectionsMs, strideMs: first.strideMs - first.leadMs + leadMs }, ...later];
}
