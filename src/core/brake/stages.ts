import type { Member } from "../model/capacity.ts";
import { isJoining } from "../model/capacity.ts";
import { isRefreshAdvancing, isStaying } from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import type { Report } from "../model/reports.ts";
import { listOf } from "../model/text.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { nodesOf } from "../rollout/snapshot.ts";
import { PAUSE_PROCESS, rolloutOf } from "../rollout/state.ts";
import type { Brake, FailedWorkload } from "./record.ts";
import { buildOf, cameUpAtMs, faultOf, isApplied, isSuspect, needsPerson, wayBackFrom } from "./record.ts";
import type { GroupState, Trial } from "./trials.ts";

/** A brake's life, from the verdict until its last suspect has gone. */

const MOST_WORKLOADS = 20;

function merged(known: readonly FailedWorkload[], found: readonly FailedWorkload[]): FailedWorkload[] {
  const added = found.filter(({ owner }) => !known.some((each) => each.owner.uid === owner.uid));
  return [...known, ...added].slice(0, MOST_WORKLOADS);
}

/** Those that the trial's brake has not already been lifted for. */
export function unexcused(found: readonly FailedWorkload[], { id }: Trial, known: Brake | undefined): FailedWorkload[] {
  if (known?.trial !== id) return [...found];
  if (known.stage === "overruled" || known.stage === "reverting") return [];
  return known.stage === "cleared" ? merged(known.workloads, found).slice(known.workloads.length) : [...found];
}

export interface Conviction {
  trial: Trial;
  members: readonly Member[];
  failed: readonly FailedWorkload[];
}

/** An earlier brake's suspects stay suspects when what was to replace them fails too. */
export function applied(
  { trial, members, failed }: Conviction,
  known: Brake | undefined,
  policy: Policy,
  nowMs: number,
): Brake {
  const earlier = known && (isApplied(known) || needsPerson(known)) ? known : undefined;
  const isSameTrial = earlier?.trial === trial.id;
  return {
    ...{ group: trial.group, holds: [...trial.holds], trial: trial.id },
    stage: policy.onBadImage === "alert" ? "alerted" : "stopped",
    at: isSameTrial ? earlier.at : nowMs,
    builds: [...new Set([...(earlier?.builds ?? []), ...members.map(({ instance }) => buildOf(instance))])],
    since: earliest([earlier?.since, ...nodesOf(members).map((node) => cameUpAtMs(node, trial.inPlace))]),
    inPlace: trial.inPlace || undefined,
    suspended: known?.suspended,
    workloads: merged(earlier?.workloads ?? [], failed),
  };
}

/** When something began that will replace the suspects, if anything has. */
function revertedAtMs({ trial, at }: Brake, { group, refresh }: GroupState, nowMs: number): number | undefined {
  if (refresh?.id === trial && refresh.status.startsWith("Rollback")) return nowMs;
  const refreshedAtMs = refresh?.id === trial ? undefined : refresh?.startedAtMs;
  const state = rolloutOf(group);
  const rotatedAtMs = state?.kind === "rotate" ? state.at * SECOND_MS : undefined;
  return [refreshedAtMs, rotatedAtMs].find((atMs) => atMs !== undefined && atMs > at);
}

export interface StageFacts {
  /** Undefined if the ASG is gone, or no longer lastcall's. */
  state: GroupState | undefined;
  /** Some node of the ASGs that it holds is still in its hook. */
  holdsNodes: boolean;
  isOnTrial: boolean;
  isOverruled: boolean;
  failsOnOldNodesToo: boolean;
}

/** Undefined once there is nothing left to remember. */
export function advanced(brake: Brake, facts: StageFacts, nowMs: number): Brake | undefined {
  const { state } = facts;
  if (state === undefined) return undefined;
  const isInForce = isApplied(brake) || needsPerson(brake);
  if (isInForce && facts.isOverruled) return { ...brake, stage: "overruled" };
  if (brake.stage === "stopped" && facts.failsOnOldNodesToo) return { ...brake, stage: "cleared" };

  const suspects = state.members.filter((member) => isSuspect(member, brake));
  if (needsPerson(brake)) {
    // While its refresh can still go on, an ASG that has lost its suspects would only launch more.
    const isStillRunning = state.refresh?.id === brake.trial && isRefreshAdvancing(state.refresh);
    const hasSuspects = suspects.some(({ instance }) => isStaying(instance)) || state.members.some(isJoining);
    const until = revertedAtMs(brake, state, nowMs) ?? (isStillRunning || hasSuspects ? undefined : nowMs);
    if (until === undefined) return brake;
    return { ...brake, until, stage: brake.stage === "stopped" ? "reverting" : "overruled" };
  }
  const isNeeded = brake.stage === "reverting" ? suspects.length > 0 || facts.holdsNodes : facts.isOnTrial;
  return isNeeded || brake.suspended ? brake : undefined;
}

/** What the ASG's instance refresh needs, for the brake's sake. */
export function refreshOrder(brake: Brake, { group, refresh }: GroupState): "suspend" | "resume" | undefined {
  const isToStop = brake.stage === "stopped" && refresh?.id === brake.trial && isRefreshAdvancing(refresh);
  if (!isToStop) return brake.suspended && "resume";
  return group.suspended.includes(PAUSE_PROCESS) ? undefined : "suspend";
}

const NEWS: Readonly<Record<Brake["stage"], string | undefined>> = {
  stopped: undefined,
  alerted: undefined,
  reverting: "its new nodes are being replaced, so its old ones drain as room appears",
  cleared: "the pods fail on the old nodes too, so the new nodes are not at fault",
  overruled: "an operator has overruled it, or has started over",
};

export function newsOf(before: Brake | undefined, after: Brake): Report | undefined {
  const { group, stage } = after;
  if (before?.stage === stage && before.trial === after.trial) return undefined;
  if (NEWS[stage]) return { event: "BrakeLifted", group, text: `the brake on ${group} is lifted: ${NEWS[stage]}` };
  const measure =
    stage === "stopped"
      ? `no more pods leave ${listOf(after.holds)}`
      : "--on-bad-image is alert, so the rollout goes on";
  return { event: "BrakeApplied", group, text: `${faultOf(after)}; ${measure}; ${wayBackFrom(after)}` };
}
