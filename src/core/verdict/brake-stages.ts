/** A brake's life, from the verdict until its last suspect has gone. */

import type { GroupState, Member } from "../model/capacity.ts";
import { isRefreshActive, isRefreshAdvancing, isStaying } from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import type { Report } from "../model/reports.ts";
import { listOf } from "../model/text.ts";
import { earliest, latest, SECOND_MS } from "../model/time.ts";
import { nodesOf } from "../rollout/snapshot.ts";
import { rolloutOf } from "../rollout/state.ts";
import { waysOutOf } from "./advice.ts";
import type { Brake, FailedWorkload } from "./brake.ts";
import { faultOf, isInForce, needsPerson, suspectsAmong } from "./brake.ts";
import { buildKeyOf } from "./build.ts";
import { awaitsNodes, isBeingDrained, LINGER_MS, rolloutIdOf } from "./find-rollouts.ts";
import type { Recovery } from "./recovery.ts";
import type { RolloutRecord } from "./rollout-record.ts";
import { cameUpAtMs, isWithinGroup } from "./rollout-record.ts";

/** An operator has overruled the rollout's brake, or is undoing the rollout. */
export function isExcused({ id }: RolloutRecord, known: Brake | undefined): boolean {
  return (
    known?.trial === id && (known.stage === "overruled" || known.stage === "reverting" || known.stage === "undone")
  );
}

export interface Conviction {
  rollout: RolloutRecord;
  /** Its new nodes. */
  members: readonly Member[];
  failed: readonly FailedWorkload[];
  /** They ran other apps before it began. */
  haveServed: boolean;
}

/** An earlier brake's suspects stay suspects when what was to replace them fails too. */
export function applied(
  { rollout, members, failed, haveServed }: Conviction,
  known: Brake | undefined,
  policy: Policy,
  nowMs: number,
): Brake {
  const { id, group, holds, inPlace, from, to, back } = rollout;
  const earlier = known && isInForce(known) ? known : undefined;
  const same = earlier?.trial === id ? earlier : undefined;
  const { workloads = [] } = earlier ?? {};
  const added = failed.filter(({ owner }) => !workloads.some((each) => each.owner.uid === owner.uid));
  return {
    ...{ group, holds, trial: id, inPlace, from, to, back },
    stage: policy.onBadImage === "alert" ? "alerted" : "stopped",
    at: same?.at ?? nowMs,
    builds: [...new Set([...(earlier?.builds ?? []), ...members.map(({ instance }) => buildKeyOf(instance))])],
    since: earliest([earlier?.since, ...nodesOf(members).map((node) => cameUpAtMs(node, inPlace))]),
    staysOpen: same ? same.staysOpen : haveServed || undefined,
    wasCleared: same ? same.wasCleared : (known?.trial === id && known.stage === "cleared") || undefined,
    workloads: [...workloads, ...added],
  };
}

export interface StageFacts {
  /** Undefined if the ASG is gone, or no longer lastcall's. */
  state: GroupState | undefined;
  /** The one that it stopped, for as long as that is recorded. */
  rollout: RolloutRecord | undefined;
  /** Some node of the ASGs that it holds is still in its hook. */
  holdsNodes: boolean;
  /** Whether the ASG now launches another build than the suspects'. */
  launchesAnother: boolean | "pending";
  isOverruled: boolean;
  recovery: Pick<Recovery, "hasRecovered" | "workloads" | "isTidy">;
}

/** Since when something has been replacing the suspects, if anything is. */
function undoneAtMs(brake: Brake, state: GroupState, launchesAnother: boolean, nowMs: number): number | undefined {
  const { group, refresh, members } = state;
  const suspects = suspectsAmong(members, brake);
  const isOwn = refresh?.id === brake.trial;
  const isWindingUp = refresh?.status === "Cancelling" || suspects.some(isBeingDrained);
  if ((isOwn && refresh.status === "RollbackInProgress") || (launchesAnother && isWindingUp)) return nowMs;
  const tag = rolloutOf(group);
  const startsMs = [
    !isOwn && isRefreshActive(refresh) ? refresh.startedAtMs : undefined,
    tag?.kind === "rotate" ? tag.at * SECOND_MS : undefined,
  ];
  // While its refresh can still go on, or it is short of nodes, an ASG that has lost its suspects would only launch more.
  const mayHaveMore = (isOwn && isRefreshAdvancing(refresh)) || awaitsNodes(state);
  const areGone = !mayHaveMore && !suspects.some(({ instance }) => isStaying(instance));
  return startsMs.find((atMs) => atMs !== undefined && atMs > brake.at) ?? (areGone ? nowMs : undefined);
}

/** When a revert that nothing drives any more is given up, so that a person hears of the suspects that are left. */
export function revertStallsAtMs({ revertedAt, until }: Brake, { members }: GroupState): number {
  return latest([revertedAt ?? until, ...nodesOf(members).map(({ createdAtMs }) => createdAtMs)]) + LINGER_MS;
}

/** Undefined once there is nothing left to remember. */
export function advanced(known: Brake, facts: StageFacts, nowMs: number): Brake | undefined {
  const { state, rollout, launchesAnother, recovery } = facts;
  if (!isInForce(known)) return (rollout && known.stage !== "undone") || !recovery.isTidy ? known : undefined;
  if (state === undefined) return { ...known, stage: "undone" };
  const { from, to, back } = rollout ?? known;
  const brake = { ...known, from, to, back, workloads: recovery.workloads };
  if (facts.isOverruled) return { ...brake, stage: "overruled" };
  if (needsPerson(brake) && recovery.hasRecovered) return { ...brake, stage: "cleared" };
  if (brake.staysOpen && !isWithinGroup(brake))
    return facts.holdsNodes || (rollout && !rollout.endedAt) ? brake : { ...brake, stage: "cleared" };
  if (launchesAnother === "pending") return brake;

  const atMs = undoneAtMs(brake, state, launchesAnother, nowMs);
  // Later nodes are told from the suspects by their build if that differs, and otherwise by their age.
  const until = brake.until ?? (launchesAnother ? undefined : atMs);
  if (needsPerson(brake)) {
    if (atMs === undefined) return brake;
    return { ...brake, until, revertedAt: nowMs, stage: brake.stage === "stopped" ? "reverting" : "overruled" };
  }
  const suspects = suspectsAmong(state.members, brake);
  if (suspects.length === 0 && !facts.holdsNodes) return { ...brake, stage: "undone" };
  const hasStalled = atMs === undefined && nowMs >= revertStallsAtMs(brake, state);
  return { ...brake, until, stage: hasStalled && suspects.length > 0 ? "stopped" : "reverting" };
}

const NEWS: Readonly<Record<Brake["stage"], string | undefined>> = {
  stopped: undefined,
  alerted: undefined,
  reverting: "its new nodes are being replaced, so its old ones drain as room appears",
  cleared: "the failed pods have recovered, or no old node is left to hold",
  undone: undefined,
  overruled: "an operator has overruled it, or has started over",
};

export function newsOf(
  before: Brake | undefined,
  after: Brake,
  rollout: RolloutRecord | undefined,
): Report | undefined {
  const { group, stage } = after;
  if (stage === "undone") return undefined;
  if (before?.stage === stage && before.trial === after.trial) return undefined;
  if (NEWS[stage]) return { event: "BrakeLifted", group, text: `the brake on ${group} is lifted: ${NEWS[stage]}` };
  const measure =
    stage === "stopped"
      ? `no more pods leave ${listOf(after.holds)}`
      : "--on-bad-image is alert, so the rollout goes on";
  return { event: "BrakeApplied", group, text: `${faultOf(after)}; ${measure}; ${waysOutOf(after, rollout?.cause)}` };
}

/** A rollout that began after the brake is the way back, even if the controller has yet to see it. */
export function stopsRolloutOf(
  { stage, group: name, trial }: Brake,
  { group, refresh }: Pick<GroupState, "group" | "refresh">,
): boolean {
  const state = rolloutOf(group);
  if (stage !== "stopped" || group.name !== name) return false;
  return (
    (refresh?.id === trial && isRefreshAdvancing(refresh)) || (state !== undefined && rolloutIdOf(state) === trial)
  );
}
