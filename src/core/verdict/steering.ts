/** What an ASG's instance refresh needs. A hook cannot be taken back, so none may open that could only add to the harm. */

import { appText } from "../drain/apps/app.ts";
import { movedApp } from "../drain/apps/moves.ts";
import type { Moved } from "../drain/record.ts";
import { recordOf } from "../drain/record.ts";
import type { Blocker, BlockerKind } from "../model/blockers.ts";
import { type GroupState, type Member, unitsOf } from "../model/capacity.ts";
import { isInService, isRefreshAdvancing, isStaying, launchesFirst, transitionsAwaited } from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { idsOf } from "../rollout/members.ts";
import { nodesOf } from "../rollout/snapshot.ts";
import { PAUSE_PROCESS } from "../rollout/state.ts";
import type { Brake } from "./brake.ts";
import { stopsRolloutOf } from "./brake-stages.ts";
import { isBeingDrained } from "./find-rollouts.ts";
import { isSlow, rebuildsAmong } from "./rebuilds.ts";
import type { RolloutRecord } from "./rollout-record.ts";
import { isOldIn } from "./rollout-record.ts";
import type { Suspension } from "./suspension.ts";
import { isRoutineSuspension } from "./suspension.ts";
import type { Standing } from "./verdict.ts";

export interface SteeringFacts extends GroupState {
  rollout: RolloutRecord | undefined;
  /** Undefined until a new leader has come to its verdict. */
  standing: Pick<Standing, "awaits"> | undefined;
  brake: Brake | undefined;
  recorded: Suspension | undefined;
  policy: Policy;
  /** It has been told to stop without waiting for its instances. */
  wasCancelled: boolean;
  /** What could not be read may have been the reason for a suspension. */
  isLeaseUnreadable: boolean;
  /** Undefined until its drain has been planned. */
  blockersOf(instanceId: string): readonly Blocker[] | undefined;
}

/** Holds that the app's pods on the next nodes would meet as well. */
const SHARED_HOLDS: readonly BlockerKind[] = [
  "room",
  "successor",
  "max-unavailable",
  "last-replica",
  "surge",
  "budget",
];
/** These hide whatever else holds the node. */
const MASKS: readonly BlockerKind[] = ["lookup", "api-error", "paused", "probation", "brake", "slot", "pending-pods"];
/** AWS needs longer than this to launch a batch, and many drains are over by then. */
const BATCH_GRACE_MS = 15 * SECOND_MS;

function isAwaited({ instance, leaving }: Member): boolean {
  return isStaying(instance) ? leaving : transitionsAwaited(instance).includes("terminate");
}

/** A rollback is the way out for the old nodes, so only a node that it is itself replacing stops it. */
function mayStop({ refresh }: GroupState, { node }: Member): boolean {
  if (refresh?.status !== "RollbackInProgress") return isRefreshAdvancing(refresh);
  return node !== undefined && node.createdAtMs >= (refresh.startedAtMs ?? Infinity);
}

/** It goes on once they have left, and not when a hold flickers. */
function heldForData(facts: SteeringFacts): Member[] {
  const { members, recorded, blockersOf } = facts;
  const known = recorded?.reason === "local-data" ? recorded.instances : undefined;
  const isHeld = ({ instance: { id } }: Member): boolean =>
    !!known?.includes(id) || !!blockersOf(id)?.some(({ kind }) => kind === "local-data");
  return members.filter((member) => isAwaited(member) && isHeld(member) && mayStop(facts, member));
}

function heldForApps({ members, recorded, blockersOf }: SteeringFacts, next: readonly Member[], ask: Ask): Member[] {
  const names = new Set<string | undefined>(nodesOf(next).map(({ name }) => name));
  return members.filter(isAwaited).filter(({ instance, node }) => {
    const blockers = blockersOf(instance.id);
    const wasHeld = !!recorded?.instances?.includes(instance.id);
    if (wasHeld && (!blockers || blockers.some(({ kind }) => MASKS.includes(kind)))) return true;
    // A new leader begins the time for which a hold is routine again.
    const held = blockers?.filter(({ kind, advice }) => (advice || wasHeld) && SHARED_HOLDS.includes(kind)) ?? [];
    const isNext = (moved: Moved): boolean => {
      const app = movedApp(moved, ask);
      if (typeof app !== "object") return wasHeld && app !== undefined;
      return held.some((each) => each.app === appText(app)) && app.pods.some(({ nodeName }) => names.has(nodeName));
    };
    return held.length > 0 && !!node && !!recordOf(node)?.moves?.some(isNext);
  });
}

/** AWS does not promise to wait for a batch's hooks, even at a checkpoint. Those of an earlier rollout wait for this one. */
export function batchOverdueAtMs({ refresh, members }: GroupState): number {
  if (!isRefreshAdvancing(refresh) || !refresh.checkpoints || !launchesFirst(refresh.healthyRange)) return Infinity;
  const openedAtMs = nodesOf(members.filter(isBeingDrained)).map((node) => recordOf(node)?.hookOpenedAt ?? 0);
  return earliest(openedAtMs.filter((atMs) => atMs + SECOND_MS > (refresh.startedAtMs ?? Infinity))) + BATCH_GRACE_MS;
}

function stayingIn({ members }: GroupState): Member[] {
  return members.filter(({ instance, leaving }) => isStaying(instance) && !leaving);
}

/** The old nodes that the refresh has yet to take. Undefined until it has been judged. */
function nextIn(facts: SteeringFacts): Member[] | undefined {
  const { refresh, rollout, standing, isLeaseUnreadable } = facts;
  if (rollout === undefined || rollout.id !== refresh?.id || standing === undefined || isLeaseUnreadable)
    return undefined;
  return stayingIn(facts).filter((member) => isOldIn(rollout, member));
}

/** Why the refresh should be suspended, if it should. */
function wantedSuspension(facts: SteeringFacts, ask: Ask, nowMs: number): Suspension | undefined {
  const { group, refresh, members, recorded, policy } = facts;
  const other = otherSuspension(facts, ask, nowMs);
  const next = nextIn(facts);
  if (!isRefreshAdvancing(refresh)) return other;
  if (next === undefined) return other && { ...other, rebuilding: recorded?.rebuilding };
  const known = recorded?.rebuilding ?? [];
  const rebuilds = rebuildsAmong({ group, awaited: members.filter(isAwaited), next, known, policy }, ask, nowMs);
  if (rebuilds.length === 0) return other;
  const isStalled = rebuilds.some((rebuild) => isSlow(rebuild, policy, nowMs));
  const own: Suspension = { group: group.name, reason: isStalled ? "slow-rebuild" : "rebuild" };
  return { ...(other && !isRoutineSuspension(other) ? other : own), rebuilding: rebuilds };
}

function otherSuspension(facts: SteeringFacts, ask: Ask, nowMs: number): Suspension | undefined {
  const { refresh, rollout, standing, brake, recorded } = facts;
  const group = facts.group.name;
  const withData = stayingIn(facts).length > 0 ? heldForData(facts) : [];
  if (brake && refresh?.id === brake.trial && stopsRolloutOf(brake, facts)) return { group, reason: "brake" };
  if (withData.length > 0) return { group, reason: "local-data", instances: idsOf(withData) };
  if (!isRefreshAdvancing(refresh)) return undefined;
  const next = nextIn(facts);
  if (next === undefined) return recorded;
  if (next.length === 0) return undefined;
  const held = heldForApps(facts, next, ask);
  if (held.length > 0) return { group, reason: "held", instances: idsOf(held) };
  if (rollout?.failsToJoin && standing?.awaits && wouldShedSoundNode(facts)) return { group, reason: "failed-join" };
  if (standing?.awaits !== undefined) return { group, reason: standing.awaits };
  return nowMs >= batchOverdueAtMs(facts) ? { group, reason: "batch" } : undefined;
}

function gistOf({ reason, instances, rebuilding = [] }: Suspension): string {
  return [
    reason,
    instances,
    ...rebuilding.map(({ owner, since }) => `${owner.uid} ${since === undefined}`).sort(),
  ].join();
}

export type Order = { kind: "record" | "suspend"; suspension: Suspension } | { kind: "resume" } | { kind: "forget" };

/** The next step towards that. A suspension that someone else has made is left alone. */
export function suspensionOrderOf(facts: SteeringFacts, ask: Ask, nowMs: number): Order | undefined {
  const { group, recorded } = facts;
  const suspension = wantedSuspension(facts, ask, nowMs);
  const isSuspended = group.suspended.includes(PAUSE_PROCESS);
  if (suspension === undefined) return recorded && { kind: isSuspended ? "resume" : "forget" };
  if (recorded === undefined && isSuspended) return undefined;
  if (recorded === undefined || gistOf(recorded) !== gistOf(suspension)) return { kind: "record", suspension };
  return isSuspended ? undefined : { kind: "suspend", suspension };
}

/** An ASG that is left with extra instances in service ends those of the older build, so such a refresh stays suspended. */
function wouldShedSoundNode({ group, members, refresh }: GroupState): boolean {
  return !refresh?.desired && unitsOf(members.filter(({ instance }) => isInService(instance))) > group.desired;
}

/**
 * A plain cancellation waits for the open hooks, and bars the refresh that would give their nodes room. It is the right
 * one only while no node is held and an extra instance may be launching, which would otherwise push a healthy one out.
 * A refresh that launches first can have one that the inventory has yet to list.
 */
export function cancelsAtOnce({ group, refresh, members }: GroupState): boolean {
  const hasExtra = unitsOf(members.filter(({ instance }) => isStaying(instance))) > group.desired;
  const mayHaveExtra = hasExtra || launchesFirst(refresh?.healthyRange);
  return !mayHaveExtra || members.some((member) => isAwaited(member) && member.node?.ready);
}

export function cancellationOf(facts: SteeringFacts): "at-once" | "plain" | undefined {
  const { refresh, members, rollout, brake, policy, wasCancelled, blockersOf } = facts;
  const failsToJoin = rollout?.id === refresh?.id && !!rollout?.failsToJoin;
  if (isRefreshAdvancing(refresh) && failsToJoin && policy.onBadImage === "cancel")
    return wouldShedSoundNode(facts) ? undefined : cancelsAtOnce(facts) ? "at-once" : "plain";
  const needsPerson = ({ kind, advice }: Blocker): boolean =>
    !!advice || ["brake", "failed-join", "local-data"].includes(kind);
  const isStalled = (member: Member): boolean =>
    isAwaited(member) &&
    !!member.node?.ready &&
    (brake?.stage === "reverting" || !!blockersOf(member.instance.id)?.some(needsPerson));
  const isWaiting = refresh?.status === "Cancelling" && !wasCancelled;
  return isWaiting && (members.some(isStalled) || (failsToJoin && cancelsAtOnce(facts))) ? "at-once" : undefined;
}
