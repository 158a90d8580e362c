/** `refresh --rollback`: back to the build that the old nodes run, through AWS's own rollback where there is one. */

import { slotsUnder } from "../drain/queue.ts";
import { recordOf } from "../drain/record.ts";
import type { Member } from "../model/capacity.ts";
import type { Limit } from "../model/cluster.ts";
import { isInService, isRefreshActive, isStaying, isTerminating, type LaunchSpec } from "../model/fleet.ts";
import type { Ask } from "../model/queries.ts";
import { digestOf, listOf } from "../model/text.ts";
import { isSuspect, needsPerson } from "../verdict/brake.ts";
import type { Build } from "../verdict/build.ts";
import { wouldLoseData } from "../verdict/failed-nodes.ts";
import { isBeingDrained } from "../verdict/find-rollouts.ts";
import {
  awaitDesiredCapacity,
  awaitDisplaced,
  awaitStop,
  cancelRefresh,
  drainWait,
  forgetRefresh,
  resumeForController,
} from "./common-steps.ts";
import { isOutdated } from "./drift.ts";
import type { GroupSnapshot, Operation, Rollout, RolloutSnapshot, Step, Timeouts } from "./snapshot.ts";
import { act, nodesOf, together, wait } from "./snapshot.ts";

const STAGE = "rolling back";

export interface RollbackPlan {
  /** What the ASG named when the command began. */
  named: LaunchSpec;
  /** What it should launch, with no alias. */
  spec: LaunchSpec;
  /** Whether that is another thing. */
  repoints: boolean;
  /** The builds whose launch template version would now give another AMI than the one that they ran. */
  pins: readonly Build[];
  /** AWS can roll the running refresh back, and to the right build. */
  isNative: boolean;
  /** The instances that stay: they run that build, or were no part of the rollout. */
  kept: ReadonlySet<string>;
}

export interface RollbackOptions extends Timeouts {
  /** By group name. */
  plans: ReadonlyMap<string, RollbackPlan>;
  batch: Limit;
  waits: boolean;
  /** A node with local data gets its hook all the same, and is then held. */
  allowsLocalData: boolean;
}

function isUnchanged({ group }: GroupSnapshot, { named, repoints }: RollbackPlan): boolean {
  return repoints && digestOf(group.launch) === digestOf(named);
}

/** Suspects first, and the youngest of them, which have the fewest pods. */
function failedIn(snapshot: GroupSnapshot, plan: RollbackPlan): Member[] {
  const { group, members, brake } = snapshot;
  const isSettled = !plan.repoints || isUnchanged(snapshot, plan);
  const isFailed = ({ instance }: Member): boolean =>
    isStaying(instance) &&
    !plan.kept.has(instance.id) &&
    ((plan.pins.length > 0 && isSettled) || isOutdated(instance, isSettled ? plan.spec : group.launch));
  const rank = (member: Member): number => Number(!(brake && isSuspect(member, brake)));
  return members
    .filter(isFailed)
    .sort((a, b) => rank(a) - rank(b) || (b.node?.createdAtMs ?? 0) - (a.node?.createdAtMs ?? 0));
}

/** The ASG is pointed back first where AWS allows it, so that an instance that it then sheds is a new one. */
function turnAround(snapshot: GroupSnapshot, plan: RollbackPlan, hasController: boolean): Operation[] {
  const { group, refresh } = snapshot;
  const groupName = group.name;
  const isStoppable = isRefreshActive(refresh) && refresh.status !== "Cancelling";
  const resumption = hasController ? [] : resumeForController(snapshot);
  if (isStoppable && plan.isNative)
    return refresh.status === "RollbackInProgress"
      ? resumption
      : [{ kind: "roll-back-refresh", groupName }, ...resumption];
  const mayRepoint = isUnchanged(snapshot, plan) && !(isRefreshActive(refresh) && refresh.desired);
  return [
    ...(mayRepoint ? [{ kind: "launch-from", groupName, spec: plan.spec, pins: plan.pins } as const] : []),
    ...(isStoppable ? [cancelRefresh(snapshot), ...resumption] : []),
  ];
}

/** Such a node does not leave by itself, so nothing waits for it. */
function isHeldForData({ node }: Member): boolean {
  return !!node && !!recordOf(node)?.progress?.blockers.some(({ kind }) => kind === "local-data");
}

/** Each old node that waits in its hook needs one more sound node, so those are asked for on top of the batch. */
function replaceFailed(
  snapshot: GroupSnapshot,
  failed: readonly Member[],
  plan: RollbackPlan,
  { batch, waits }: RollbackOptions,
): Operation[] {
  const leaving = snapshot.members.filter((member) => isBeingDrained(member) && !isHeldForData(member));
  const { waiting = [], going = [] } = Object.groupBy(leaving, ({ instance }) =>
    plan.kept.has(instance.id) ? "waiting" : "going",
  );
  const slots = waits ? Math.max(slotsUnder(batch, snapshot.group.desired), waiting.length) - going.length : Infinity;
  const { serving = [], idle = [] } = Object.groupBy(
    failed.filter(({ instance }) => isInService(instance)),
    ({ node }) => (node?.ready ? "serving" : "idle"),
  );
  return [...idle, ...serving.slice(0, Math.max(0, slots))].map(({ instance }) => ({
    kind: "terminate",
    instanceId: instance.id,
    capacity: "replace",
  }));
}

function stepOf(
  group: GroupSnapshot,
  plan: RollbackPlan,
  snapshot: RolloutSnapshot,
  options: RollbackOptions,
  ask: Ask,
): Step {
  const { members, refresh, brake } = group;
  const { name, suspended } = group.group;
  const turn = turnAround(group, plan, snapshot.hasController);
  const step = turn.length > 0 ? act(STAGE, ...turn) : forgetRefresh(STAGE, group);
  if (step) return step;

  const failed = failedIn(group, plan);
  const withData = options.allowsLocalData ? [] : failed.filter(({ node }) => node && wouldLoseData(node, ask));
  const replaceable = failed.filter((member) => !withData.includes(member));
  // Until such a refresh is over, it decides what the ASG launches.
  const isAwsAtWork = isRefreshActive(refresh) && refresh.desired !== undefined;
  if (!isAwsAtWork && replaceable.length > 0) {
    if (suspended.includes("Launch"))
      return { kind: "halt", reason: `${name} has Launch suspended, and would replace no node` };
    if (!snapshot.hasController) return wait(STAGE, "no lastcall controller is running", options.roomTimeoutMs);
    const operations = replaceFailed(group, replaceable, plan, options);
    if (operations.length > 0) return act(STAGE, ...operations);
  }
  if (!options.waits && (plan.isNative || !isAwsAtWork)) return { kind: "done" };

  // An old node may be waiting for the room that a failed node with data does not give up.
  const { held = [], terminating = [] } = Object.groupBy(
    members.filter(({ instance }) => isTerminating(instance) && !(withData.length > 0 && plan.kept.has(instance.id))),
    (member) => (isHeldForData(member) ? "held" : "terminating"),
  );
  const [open] = nodesOf(terminating);
  if (isAwsAtWork && refresh.status === "Cancelling" && open) {
    const text = `AWS launches only the failed build until ${open.name} has left; lastcall why ${open.name} says what its pods need`;
    return wait(STAGE, text, options.roomTimeoutMs);
  }
  const isAdded = (member: Member): boolean => !plan.kept.has(member.instance.id) && !failed.includes(member);
  const awaited =
    awaitDesiredCapacity(STAGE, group, snapshot, options, isAdded) ??
    awaitDisplaced(STAGE, snapshot, options) ??
    (terminating.length > 0 ? drainWait(STAGE, terminating, snapshot) : undefined) ??
    awaitStop(STAGE, group, snapshot);
  if (awaited) return awaited;
  if (replaceable.length > 0)
    return wait(STAGE, "an instance of the failed build is still launching", options.joinTimeoutMs);
  if (held.length > 0) {
    const names = nodesOf(held).map((node) => node.name);
    return { kind: "halt", reason: `local data holds ${listOf(names)}; lastcall why ${names[0]} gives the ways out` };
  }
  if (withData.length > 0) {
    const names = listOf(nodesOf(withData).map((node) => node.name));
    return {
      kind: "halt",
      reason: `all of ${name} is back but ${names}, which may have local data; move that, or add --allow local-data`,
    };
  }
  const isStillOn = brake !== undefined && needsPerson(brake) && snapshot.hasController;
  return isStillOn ? wait(STAGE, "the controller has yet to lift the brake", options.roomTimeoutMs) : { kind: "done" };
}

export function rollingBack(options: RollbackOptions): Rollout {
  const planned = ({ groups }: RolloutSnapshot): [GroupSnapshot, RollbackPlan][] =>
    groups.flatMap((group) => {
      const plan = options.plans.get(group.group.name);
      return plan ? [[group, plan]] : [];
    });
  return {
    step: (snapshot, ask) =>
      together(planned(snapshot).map(([group, plan]) => stepOf(group, plan, snapshot, options, ask))),
    remaining: (snapshot) => planned(snapshot).flatMap(([group, plan]) => failedIn(group, plan)).length,
    onHalt: () => [],
    nodesToInspect: () => [],
  };
}
