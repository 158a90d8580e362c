/** What is still going on in the ASGs that `lastcall wait` was given. */
import type { DiagnosisInput } from "../diagnosis/input.ts";
import { isLeaving } from "../diagnosis/status.ts";
import type { PastEvent } from "../history/history.ts";
import { type Member, unitsOf } from "../model/capacity.ts";
import { isRefreshActive, isReplacedInPlace, isRetained, isStaying, isTerminating } from "../model/fleet.ts";
import { countOf, listOf } from "../model/text.ts";
import { formatDuration, latest } from "../model/time.ts";
import { awaitDesiredCapacity, drainWait } from "../rollout/common-steps.ts";
import { theyAre } from "../rollout/members.ts";
import { type GroupSurvey, nodesOf, type RolloutSnapshot, type Step, wait } from "../rollout/snapshot.ts";
import type { Departed } from "./departed.ts";

/** One look at the ASGs, with what the earlier looks and the history add to it. */
export interface WaitFacts extends DiagnosisInput {
  /** What ended before this is no concern of this wait. */
  sinceMs: number;
  /** The same, for the start of a refresh that has left outdated instances. */
  refreshesSinceMs: number;
  batchGapMs: number;
  departed: readonly Departed[];
  events: readonly PastEvent[];
  /** The ids of the refreshes that some look showed to be running. */
  followed: ReadonlySet<string>;
  /** By group name. Undefined where the launch template may not be read. */
  outdated: ReadonlyMap<string, readonly Member[] | undefined>;
}

export function isOnItsWayOut(member: Member): boolean {
  const { instance } = member;
  return isTerminating(instance) || isReplacedInPlace(instance) || (isLeaving(member) && !isRetained(instance));
}

/** With weights, an ASG stays above its desired capacity if no instance can go without taking it below. */
export function isAboutToShrink({ group, members }: GroupSurvey): boolean {
  const staying = members.filter(({ instance }) => isStaying(instance));
  return unitsOf(staying) - group.desired >= Math.max(1, ...staying.map(({ instance }) => instance.weight));
}

/** An instance that broke, or was retained, long before this wait is no part of what it waits for. */
export function recentInstanceIds({ activities, departed, groups, sinceMs }: WaitFacts): Set<string | undefined> {
  const newMembers = groups.flatMap(({ group, members }) => {
    // Only one page of activities is read, and a large ASG's may end before the launch of an instance with no Node.
    const oldestMs = activities.get(group.name)?.at(-1)?.startedAtMs ?? -Infinity;
    return members.filter(
      ({ instance, node }) => instance.lifecycle.stage === "pending" || (node?.createdAtMs ?? oldestMs) >= sinceMs,
    );
  });
  return new Set([
    ...[...activities.values()].flat().flatMap((each) => (each.startedAtMs >= sinceMs ? [each.instanceId] : [])),
    ...departed.map(({ instanceId }) => instanceId),
    ...newMembers.map(({ instance }) => instance.id),
  ]);
}

/** AWS does not say why a hook opened, and these are the history's guesses. */
const UNEXPLAINED = [undefined, "terminated", "scale-in", "rolling-update"];

/** Nothing in Auto Scaling shows a CloudFormation rolling update between two of its batches. */
function awaitNextBatch({ group, members, refresh }: GroupSurvey, facts: WaitFacts): Step | undefined {
  const { departed, activities, outdated, batchGapMs, policy, nowMs } = facts;
  const launches = (activities.get(group.name) ?? []).filter(({ transition }) => transition === "launch");
  const replaced = departed.filter(
    (left) =>
      left.group === group.name &&
      UNEXPLAINED.includes(left.cause) &&
      launches.some(({ startedAtMs }) => Math.abs(startedAtMs - left.startedAtMs) < policy.joinTimeoutMs),
  );
  const left = outdated.has(group.name) ? (outdated.get(group.name) ?? members) : [];
  if (replaced.length === 0 || left.length === 0) return undefined;
  const lastLeftMs = latest(replaced.map(({ lastSeenAtMs }) => lastSeenAtMs));
  const joinsMs = nodesOf(members).map(({ readyChangedAtMs }) => readyChangedAtMs);
  const movedAtMs = latest([lastLeftMs, ...joinsMs.filter((atMs) => atMs < lastLeftMs + policy.joinTimeoutMs)]);
  if (nowMs >= movedAtMs + batchGapMs || (refresh?.startedAtMs ?? -Infinity) > lastLeftMs) return undefined;
  const state = outdated.get(group.name) ? `${theyAre(left)} outdated` : `${group.name} may have outdated instances`;
  return wait("between batches", `${state}, and another batch may follow within ${formatDuration(batchGapMs)}`);
}

function stepOf(survey: GroupSurvey, facts: WaitFacts, recent: ReadonlySet<string | undefined>): Step | undefined {
  const { group, members, refresh, state } = survey;
  const snapshot: RolloutSnapshot = {
    ...{ nowMs: facts.nowMs, groups: facts.groups, nodes: facts.nodes, hasController: facts.controller.running },
    ...{ displaced: [], displacedPods: [], balancers: [], pods: new Map() },
  };
  const leaving = members.filter(isOnItsWayOut);
  const ownStage = state && state.kind !== "refresh" ? `${state.kind} ${state.stage}` : undefined;
  const rollout = isRefreshActive(refresh) ? `refresh ${refresh.status}` : ownStage;
  const step =
    (leaving.length > 0 ? drainWait(rollout ?? "draining", leaving, snapshot) : undefined) ??
    awaitDesiredCapacity(rollout ?? "joining", survey, snapshot, facts.policy, ({ instance }) =>
      recent.has(instance.id),
    );
  if (step !== undefined) return step;
  if (isRefreshActive(refresh))
    return wait(rollout ?? "", `${group.name}: ${refresh.statusReason ?? "AWS is replacing instances"}`);
  if (state !== undefined)
    return wait(rollout ?? "finishing", `lastcall ${state.kind} has yet to finish ${group.name}`);
  if (isAboutToShrink(survey))
    return wait("scaling in", `${group.name} has yet to shrink to ${countOf(group.desired, "instance")}`);
  return awaitNextBatch(survey, facts);
}

/** Until the Node of an instance that lost power turns NotReady, its pods look as if they served. */
function awaitDeadNodes({ departed, groups, nodes }: WaitFacts): Step | undefined {
  const existing = new Set(groups.map(({ group }) => group.name));
  const members = new Set(groups.flatMap((survey) => survey.members.map(({ instance }) => instance.id)));
  const gone = new Set(
    departed.flatMap(({ instanceId, group, isInHistory }) =>
      members.has(instanceId) || (isInHistory && existing.has(group)) ? [] : instanceId,
    ),
  );
  const names = nodes.flatMap(({ name, ready, instanceId = "" }) => (ready && gone.has(instanceId) ? name : []));
  return names.length > 0 ? wait("finishing", `Kubernetes has yet to notice the loss of ${listOf(names)}`) : undefined;
}

export interface UnderWay {
  stage: string;
  text: string;
}

/** Undefined if the ASGs are at rest. */
export function underWayIn(facts: WaitFacts): UnderWay | undefined {
  const recent = recentInstanceIds(facts);
  const step = facts.groups.flatMap((survey) => stepOf(survey, facts, recent) ?? [])[0] ?? awaitDeadNodes(facts);
  return step?.kind === "wait" ? { stage: step.stage, text: step.wait.text } : undefined;
}
