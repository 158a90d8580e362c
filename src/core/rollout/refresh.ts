import type { Member } from "../capacity.ts";
import { isRefreshActive, isRefreshAdvancing, isStaying, type Refresh } from "../fleet.ts";
import {
  awaitDisplaced,
  awaitWhole,
  drainWait,
  isTerminating,
  newState,
  record,
  restoreAndForget,
} from "./common-steps.ts";
import { theyAre } from "./preflight-groups.ts";
import { forget, gateOnCanary, newcomers, type RefreshPlan } from "./refresh-canary.ts";
import { outdatedAmong, wayBack, whyNoRollback } from "./refresh-request.ts";
import {
  act,
  type GroupScene,
  nodesOf,
  type Operation,
  type Patience,
  type Rollout,
  type Scene,
  type Step,
  together,
  wait,
} from "./scene.ts";
import { rolloutOf } from "./state.ts";

const STAGES: Readonly<Record<string, string>> = {
  Baking: "baking",
  Cancelling: "cancelling",
  RollbackInProgress: "rolling back",
};

export type Undoing = "cancel" | "roll-back";

export interface RefreshOptions extends Patience {
  plans: ReadonlyMap<string, RefreshPlan>;
  /** By group name, how its refresh is to be stopped. A group has either this or a plan. */
  undoings: ReadonlyMap<string, Undoing>;
  waits: boolean;
}

function follow(group: GroupScene, refresh: Refresh, plan: RefreshPlan, scene: Scene, options: RefreshOptions): Step {
  const terminating = group.members.filter(({ instance }) => isTerminating(instance));
  const fresh = newcomers(group, plan);
  const stage = STAGES[refresh.status] ?? "refreshing";
  return (
    gateOnCanary(group, refresh, plan, scene, options) ??
    awaitDisplaced(stage, scene, options) ??
    awaitWhole(stage, group, scene, options, (member) => fresh.includes(member)) ??
    (terminating.length > 0
      ? drainWait(stage, terminating, scene)
      : wait(stage, refresh.statusReason ?? "AWS is at work"))
  );
}

function conclude(
  group: GroupScene,
  refresh: Refresh | undefined,
  plan: RefreshPlan,
  scene: Scene,
  options: RefreshOptions,
): Step {
  const { name } = group.group;
  const cleanUp = forget("finishing", group);
  if (cleanUp) return cleanUp;
  if (refresh !== undefined && refresh.status !== "Successful") {
    return {
      kind: "halt",
      reason: `the refresh of ${name} ended as ${refresh.status}${refresh.statusReason ? `: ${refresh.statusReason}` : ""}`,
    };
  }
  const terminating = group.members.filter(({ instance }) => isTerminating(instance));
  const fresh = newcomers(group, plan);
  return (
    awaitDisplaced("finishing", scene, options) ??
    awaitWhole("finishing", group, scene, options, (member) => fresh.includes(member)) ??
    (terminating.length > 0 ? drainWait("finishing", terminating, scene) : { kind: "done" })
  );
}

/** The instances that a finished refresh should have replaced. A new root volume leaves the instance in place. */
function leftBehind({ members, refresh }: GroupScene, plan: RefreshPlan | undefined): Member[] {
  if (plan === undefined) return [];
  const outdated = outdatedAmong(members, plan.target);
  const wasSkipped = ({ instance }: Member): boolean =>
    plan.old.has(instance.id) && !refresh?.replacesRootVolumes && (isStaying(instance) || instance.state === "Standby");
  return members.filter((member) => outdated.includes(member) || wasSkipped(member));
}

/** A cancellation would wait for the nodes that the controller holds, and bar the refresh that gives them room. */
function stop({ group, members }: GroupScene, how: Undoing): Operation {
  if (how === "roll-back") return { kind: "roll-back-refresh", groupName: group.name };
  const atOnce = members.some(({ instance, node }) => instance.state === "Terminating:Wait" && node?.ready);
  return { kind: "cancel-refresh", groupName: group.name, atOnce };
}

function canRollBack({ group, refresh }: GroupScene): boolean {
  const template = refresh?.desired?.template;
  return whyNoRollback(group, template && Number(template.version)) === undefined;
}

function undo(group: GroupScene, intent: Undoing, waits: boolean): Step {
  const { refresh } = group;
  const groupName = group.group.name;
  const stage = intent === "cancel" ? "cancelling" : "rolling back";
  const isStoppable = intent === "cancel" ? refresh?.status !== "Cancelling" : refresh?.status !== "RollbackInProgress";
  if (isRefreshActive(refresh) && isStoppable) return act(stage, stop(group, intent));
  const cleanUp = forget(stage, group);
  if (cleanUp) return cleanUp;
  if (isRefreshActive(refresh) && waits) return wait(stage, refresh.statusReason ?? `AWS is ${stage}`);
  const hasFailed = intent === "roll-back" && !isRefreshActive(refresh) && refresh?.status !== "RollbackSuccessful";
  return hasFailed
    ? { kind: "halt", reason: `the rollback of ${groupName} ended as ${refresh?.status}` }
    : { kind: "done" };
}

function stepOf(group: GroupScene, scene: Scene, options: RefreshOptions): Step {
  const groupName = group.group.name;
  const plan = options.plans.get(groupName);
  const undoing = options.undoings.get(groupName);
  if (undoing !== undefined) return undo(group, undoing, options.waits);
  if (plan === undefined) return { kind: "done" };
  const refresh = group.refresh?.id === plan.earlierRefreshId ? undefined : group.refresh;
  if (refresh === undefined && plan.request !== undefined) {
    if (group.state?.suspended) return act("starting", ...restoreAndForget(group));
    const isGated = options.waits && plan.request.canary !== undefined;
    const tag = isGated ? [record(group, newState("refresh", "refresh", "canary", scene.nowMs))] : [];
    // The tag comes first: without it, a rerun would take the refresh for someone else's and skip the gate.
    return act("starting", ...tag, { kind: "start-refresh", groupName, request: plan.request });
  }
  // With nobody to watch the canary, nobody would lift the suspension.
  if (!options.waits) return group.state?.suspended ? act("starting", ...restoreAndForget(group)) : { kind: "done" };
  return isRefreshActive(refresh)
    ? follow(group, refresh, plan, scene, options)
    : conclude(group, refresh, plan, scene, options);
}

/** Starts or follows a native instance refresh on each group, side by side. */
export function refreshing(options: RefreshOptions): Rollout {
  const planOf = ({ group }: GroupScene): RefreshPlan | undefined => options.plans.get(group.name);
  return {
    step(scene: Scene): Step {
      const step = together(scene.groups.map((group) => stepOf(group, scene, options)));
      if (step.kind !== "done" || !options.waits) return step;
      // Only now, because a halt stops every refresh that is still running.
      const left = scene.groups.map((group) => leftBehind(group, planOf(group))).find(({ length }) => length > 0);
      return left ? { kind: "halt", reason: `the refresh is over, but ${theyAre(left)} still outdated` } : step;
    },
    remaining: ({ groups }) =>
      groups.flatMap((group) => group.members.filter(({ instance }) => planOf(group)?.old.has(instance.id))).length,
    onHalt: ({ groups }) =>
      groups.flatMap((group) => [
        ...(isRefreshAdvancing(group.refresh) ? [stop(group, canRollBack(group) ? "roll-back" : "cancel")] : []),
        ...(rolloutOf(group.group) ? restoreAndForget(group) : []),
      ]),
    afterHalt: ({ groups }) =>
      groups.flatMap((scene) => {
        const { group, members, refresh } = scene;
        const target = planOf(scene)?.target;
        if (target === undefined || !isRefreshAdvancing(refresh)) return [];
        return canRollBack(scene)
          ? `AWS is rolling ${group.name} back to version ${group.launch.template?.version}.`
          : `The refresh of ${group.name} is cancelled; ${wayBack(group, members, target)}`;
      }),
    nodesToInspect: ({ groups }) =>
      groups.flatMap((group) => (group.state ? nodesOf(newcomers(group, planOf(group))) : [])),
  };
}
