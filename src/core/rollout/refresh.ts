import type { Member } from "../model/capacity.ts";
import {
  isInTerminateHook,
  isRefreshActive,
  isRefreshAdvancing,
  isStaying,
  isTerminating,
  type Refresh,
  type RefreshRequest,
} from "../model/fleet.ts";
import type { Ask } from "../model/queries.ts";
import { listOf } from "../model/text.ts";
import { rollbackCommand, wayBackFrom } from "../verdict/advice.ts";
import { purposeOf } from "../verdict/suspension.ts";
import {
  awaitDesiredCapacity,
  awaitDisplaced,
  awaitRemoval,
  awaitStop,
  cancelRefresh,
  drainWait,
  forgetRefresh,
  restoreAndForget,
  resumeForController,
} from "./common-steps.ts";
import { whyNoRollback } from "./refresh-request.ts";
import {
  act,
  type GroupSnapshot,
  nodesOf,
  type Operation,
  type Rollout,
  type RolloutSnapshot,
  type Step,
  type Timeouts,
  together,
  wait,
} from "./snapshot.ts";
import { rolloutOf } from "./state.ts";

const STAGES: Readonly<Record<string, string>> = {
  Baking: "baking",
  Cancelling: "cancelling",
  RollbackInProgress: "rolling back",
};

export interface RefreshPlan {
  /** Undefined where there is nothing to start: one is running, or nothing is outdated. */
  request: RefreshRequest | undefined;
  /** The group's last refresh, if it was over before this process began. Any other is the one to follow. */
  earlierRefreshId: string | undefined;
  /** The instances that the group had when this process began, and that are to go. */
  old: ReadonlySet<string>;
  /** Those that were up to date before the refresh, and prove nothing about it. */
  kept: ReadonlySet<string>;
}

export type Undoing = "cancel" | "roll-back";

export interface RefreshOptions extends Timeouts {
  plans: ReadonlyMap<string, RefreshPlan>;
  /** By group name, how its refresh is to be stopped. A group has either this or a plan. */
  undoings: ReadonlyMap<string, Undoing>;
  waits: boolean;
  /** Otherwise a group starts only when those before it are done. */
  isParallel: boolean;
}

function replacementsOf({ members }: GroupSnapshot, { old, kept }: RefreshPlan): Member[] {
  return members.filter(({ instance }) => isStaying(instance) && !old.has(instance.id) && !kept.has(instance.id));
}

function follow(
  group: GroupSnapshot,
  refresh: Refresh,
  plan: RefreshPlan,
  snapshot: RolloutSnapshot,
  options: RefreshOptions,
): Step {
  const terminating = group.members.filter(({ instance }) => isTerminating(instance));
  const fresh = replacementsOf(group, plan);
  const { rollout, suspension } = group;
  const isCanary = rollout?.id !== refresh.id || rollout.passedAt === undefined;
  const stage = STAGES[refresh.status] ?? (isCanary ? "canary" : "refreshing");
  const doing = suspension
    ? `the controller has suspended the refresh, since ${purposeOf(suspension)}`
    : refresh.statusReason;
  return (
    forgetRefresh(stage, group) ??
    awaitDisplaced(stage, snapshot, options) ??
    awaitDesiredCapacity(stage, group, snapshot, options, (member) => fresh.includes(member)) ??
    (terminating.length > 0
      ? drainWait(stage, terminating, snapshot)
      : wait(stage, doing ?? "AWS is replacing instances"))
  );
}

function conclude(
  group: GroupSnapshot,
  refresh: Refresh | undefined,
  plan: RefreshPlan,
  snapshot: RolloutSnapshot,
  options: RefreshOptions,
): Step {
  const { name } = group.group;
  const cleanUp = forgetRefresh("finishing", group);
  if (cleanUp) return cleanUp;
  if (refresh !== undefined && refresh.status !== "Successful") {
    return {
      kind: "halt",
      reason: `the refresh of ${name} ended as ${refresh.status}${refresh.statusReason ? `: ${refresh.statusReason}` : ""}`,
    };
  }
  const terminating = group.members.filter(({ instance }) => isTerminating(instance));
  const fresh = replacementsOf(group, plan);
  return (
    awaitDisplaced("finishing", snapshot, options) ??
    awaitDesiredCapacity("finishing", group, snapshot, options, (member) => fresh.includes(member)) ??
    (terminating.length > 0 ? drainWait("finishing", terminating, snapshot) : { kind: "done" })
  );
}

function stop(group: GroupSnapshot, how: Undoing): Operation {
  return how === "roll-back" ? { kind: "roll-back-refresh", groupName: group.group.name } : cancelRefresh(group);
}

/** Whether AWS could undo the group's refresh by itself. */
export function canRollBack({ group, refresh }: GroupSnapshot): boolean {
  const template = refresh?.desired?.template;
  return whyNoRollback(group, template && Number(template.version)) === undefined;
}

/** And whether it would take that order now. */
export function isReversible(group: GroupSnapshot): boolean {
  return isRefreshActive(group.refresh) && group.refresh.status !== "Cancelling" && canRollBack(group);
}

function undo(group: GroupSnapshot, snapshot: RolloutSnapshot, intent: Undoing, options: RefreshOptions): Step {
  const { refresh } = group;
  const { waits } = options;
  const groupName = group.group.name;
  const stage = intent === "cancel" ? "cancelling" : "rolling back";
  const isStoppable = intent === "cancel" ? refresh?.status !== "Cancelling" : refresh?.status !== "RollbackInProgress";
  if (isRefreshActive(refresh) && isStoppable)
    return act(stage, stop(group, intent), ...(snapshot.hasController ? [] : resumeForController(group)));
  const step = forgetRefresh(stage, group) ?? (waits ? awaitStop(stage, group, snapshot) : undefined);
  // AWS may let a cancellation wait for the hooks whatever it is told.
  if (step?.kind === "wait" && group.brake?.stage === "stopped" && refresh?.status === "Cancelling") {
    const text = `AWS ends the refresh only once its old nodes have drained, for which ${rollbackCommand(groupName)} makes room`;
    return wait(stage, text, options.roomTimeoutMs);
  }
  if (step) return step;
  const hasFailed = intent === "roll-back" && !isRefreshActive(refresh) && refresh?.status !== "RollbackSuccessful";
  return hasFailed
    ? { kind: "halt", reason: `the rollback of ${groupName} ended as ${refresh?.status}` }
    : { kind: "done" };
}

function isYetToStart({ refresh }: GroupSnapshot, plan: RefreshPlan | undefined): boolean {
  return plan?.request !== undefined && (refresh === undefined || refresh.id === plan.earlierRefreshId);
}

function stepOf(group: GroupSnapshot, snapshot: RolloutSnapshot, options: RefreshOptions): Step {
  const groupName = group.group.name;
  const plan = options.plans.get(groupName);
  const undoing = options.undoings.get(groupName);
  if (undoing !== undefined) return undo(group, snapshot, undoing, options);
  if (plan === undefined) return { kind: "done" };
  const refresh = group.refresh?.id === plan.earlierRefreshId ? undefined : group.refresh;
  if (refresh === undefined && plan.request !== undefined)
    return (
      forgetRefresh("starting", group) ?? act("starting", { kind: "start-refresh", groupName, request: plan.request })
    );
  if (!options.waits) return forgetRefresh("starting", group) ?? { kind: "done" };
  return isRefreshActive(refresh)
    ? follow(group, refresh, plan, snapshot, options)
    : conclude(group, refresh, plan, snapshot, options);
}

/** A refresh that is already running is followed wherever it comes in the order. */
function stepsOf(snapshot: RolloutSnapshot, options: RefreshOptions): Step[] {
  const steps: Step[] = [];
  for (const group of snapshot.groups) {
    const hasTurn = options.isParallel || steps.every(({ kind }) => kind === "done");
    if (hasTurn || !isYetToStart(group, options.plans.get(group.group.name)))
      steps.push(stepOf(group, snapshot, options));
  }
  return steps;
}

function whatBecomesOf(snapshot: GroupSnapshot, plan: RefreshPlan | undefined): string[] {
  const { group, refresh, rollout } = snapshot;
  if (plan === undefined || !(isRefreshAdvancing(refresh) || rollout?.verdict === "failed")) return [];
  return isRefreshAdvancing(refresh) && canRollBack(snapshot)
    ? [`AWS is rolling ${group.name} back to version ${group.launch.template?.version}.`]
    : [
        `The refresh of ${group.name} is cancelled; ${wayBackFrom(rollout ?? { group: group.name, holds: [group.name] }, "refresh").text}`,
      ];
}

/** Starts or follows a native instance refresh on each group. */
export function refreshing(options: RefreshOptions): Rollout {
  const refreshPlanOf = ({ group }: GroupSnapshot): RefreshPlan | undefined => options.plans.get(group.name);
  return {
    step(snapshot: RolloutSnapshot, ask: Ask): Step {
      const step = together(stepsOf(snapshot, options));
      if (step.kind === "wait" && step.wait.limit?.subject === snapshot.displaced[0]?.pod)
        return awaitRemoval(step.stage, snapshot, ask) ?? step;
      return step;
    },
    remaining: ({ groups }) =>
      groups.flatMap((group) => group.members.filter(({ instance }) => refreshPlanOf(group)?.old.has(instance.id)))
        .length,
    onHalt: ({ groups }) =>
      groups.flatMap((group) => [
        ...(isRefreshAdvancing(group.refresh) ? [stop(group, canRollBack(group) ? "roll-back" : "cancel")] : []),
        ...(rolloutOf(group.group) ? restoreAndForget(group) : []),
      ]),
    afterHalt({ groups }: RolloutSnapshot): string[] {
      const untouched = groups
        .filter((group) => isYetToStart(group, refreshPlanOf(group)))
        .map(({ group }) => group.name);
      const hooked = nodesOf(
        groups.flatMap(({ members }) => members.filter(({ instance }) => isInTerminateHook(instance))),
      );
      const stillLeaving = `${listOf(hooked.map(({ name }) => name))} ${hooked.length === 1 ? "is" : "are"} still leaving, since a terminate hook cannot be taken back; lastcall status shows the time left.`;
      return [
        ...groups.flatMap((group) => whatBecomesOf(group, refreshPlanOf(group))),
        ...(hooked.length > 0 ? [stillLeaving] : []),
        ...(untouched.length > 0 ? [`The refresh of ${listOf(untouched)} has not started.`] : []),
      ];
    },
    nodesToInspect: () => [],
  };
}
