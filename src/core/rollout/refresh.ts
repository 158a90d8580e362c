import type { Member } from "../capacity.ts";
import { isWorkload } from "../drain/verdict.ts";
import {
  isRefreshActive,
  isRefreshAdvancing,
  isStaying,
  type LaunchSpec,
  type Refresh,
  type RefreshRequest,
} from "../fleet.ts";
import { joinBlocker } from "../joining.ts";
import { listOf } from "../text.ts";
import {
  awaitDisplaced,
  awaitWhole,
  drainWait,
  isTerminating,
  newState,
  record,
  restoreAndForget,
} from "./common-steps.ts";
import { outdatedAmong, whyNoRollback } from "./refresh-request.ts";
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

const PAUSE_PROCESS = "InstanceRefresh";

export interface RefreshPlan {
  /** Undefined where there is nothing to start: one is running, or nothing is outdated. */
  request: RefreshRequest | undefined;
  /** Pinned. */
  target: LaunchSpec;
  /** The group's last refresh, if it was over before this process began. Any other is the one to follow. */
  earlierRefreshId: string | undefined;
  /** The instances that the group had when this process began, and that are to go. */
  old: ReadonlySet<string>;
}

export interface RefreshOptions extends Patience {
  plans: ReadonlyMap<string, RefreshPlan>;
  intent: "refresh" | "cancel" | "roll-back";
  waits: boolean;
}

function forget(stage: string, group: GroupScene): Step | undefined {
  return group.state && act(stage, ...restoreAndForget(group));
}

function newcomers({ members }: GroupScene, plan: RefreshPlan | undefined): Member[] {
  return members.filter(({ instance }) => isStaying(instance) && !plan?.old.has(instance.id));
}

/** Undefined once the canary is Ready, has taken over from the first old node, and runs pods. */
function canaryDoubt(group: GroupScene, plan: RefreshPlan, scene: Scene, options: RefreshOptions): Step | undefined {
  const terminating = group.members.filter(({ instance }) => isTerminating(instance));
  const fresh = newcomers(group, plan);
  const unwhole = awaitWhole("canary", group, scene, options, (member) => fresh.includes(member));
  if (unwhole) return unwhole;
  for (const node of nodesOf(fresh)) {
    const pods = scene.pods.get(node.name);
    const workload = pods?.filter(isWorkload) ?? [];
    const isIdle = workload.length > 0 && !workload.some(({ ready }) => ready);
    const fault = joinBlocker({ node, pods, daemonSets: scene.daemonSets, unsettledNodes: nodesOf(fresh) })?.text;
    if (fault || isIdle)
      return wait("canary", `canary ${node.name}: ${fault ?? "none of its pods is Ready"}`, options.joinTimeoutMs);
  }
  return (
    awaitDisplaced("canary", scene, options) ??
    (terminating.length > 0 ? drainWait("canary", terminating, scene) : undefined)
  );
}

/** A checkpoint ends by itself, so the refresh is suspended for as long as the canary is in doubt. */
function gateOnCanary(
  group: GroupScene,
  refresh: Refresh,
  plan: RefreshPlan,
  scene: Scene,
  options: RefreshOptions,
): Step | undefined {
  const { state } = group;
  if (state === undefined) return undefined;
  const doubt = canaryDoubt(group, plan, scene, options);
  if (!refresh.percentComplete)
    return doubt ?? wait("canary", refresh.statusReason ?? "AWS is replacing the first instance");
  if (doubt === undefined) return forget("canary", group);
  if (group.group.suspended.includes(PAUSE_PROCESS)) return doubt;
  const suspend: Operation = { kind: "suspend", groupName: group.group.name, process: PAUSE_PROCESS };
  return act("canary", record(group, { ...state, suspended: PAUSE_PROCESS }), suspend);
}

function follow(group: GroupScene, refresh: Refresh, plan: RefreshPlan, scene: Scene, options: RefreshOptions): Step {
  const terminating = group.members.filter(({ instance }) => isTerminating(instance));
  const fresh = newcomers(group, plan);
  const stage = isRefreshAdvancing(refresh) ? "refreshing" : refresh.status.toLowerCase();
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
  const unfinished =
    awaitDisplaced("finishing", scene, options) ??
    awaitWhole("finishing", group, scene, options, (member) => fresh.includes(member)) ??
    (terminating.length > 0 ? drainWait("finishing", terminating, scene) : undefined);
  if (unfinished) return unfinished;
  const left = outdatedAmong(group.members, plan.target).map(({ instance }) => instance.id);
  return left.length > 0
    ? { kind: "halt", reason: `the refresh of ${name} is over, but ${listOf(left)} is still outdated` }
    : { kind: "done" };
}

function undo(group: GroupScene, { intent, waits }: RefreshOptions): Step {
  const { refresh } = group;
  const groupName = group.group.name;
  const stage = intent === "cancel" ? "cancelling" : "rolling back";
  const isStoppable = intent === "cancel" ? refresh?.status !== "Cancelling" : refresh?.status !== "RollbackInProgress";
  if (isRefreshActive(refresh) && isStoppable)
    return act(stage, { kind: intent === "cancel" ? "cancel-refresh" : "roll-back-refresh", groupName });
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
  if (plan === undefined || options.intent !== "refresh") return undo(group, options);
  const refresh = group.refresh?.id === plan.earlierRefreshId ? undefined : group.refresh;
  if (refresh === undefined && plan.request !== undefined) {
    if (group.state?.suspended) return act("starting", ...restoreAndForget(group));
    const isGated = options.waits && plan.request.canary !== undefined;
    const tag = isGated ? [record(group, newState("refresh", "refresh", "canary", scene.nowMs))] : [];
    return act("starting", { kind: "start-refresh", groupName, request: plan.request }, ...tag);
  }
  if (!options.waits) return { kind: "done" };
  return isRefreshActive(refresh)
    ? follow(group, refresh, plan, scene, options)
    : conclude(group, refresh, plan, scene, options);
}

/** Starts or follows a native instance refresh on each group, side by side. */
export function refreshing(options: RefreshOptions): Rollout {
  const planOf = ({ group }: GroupScene): RefreshPlan | undefined => options.plans.get(group.name);
  return {
    step: (scene) => together(scene.groups.map((group) => stepOf(group, scene, options))),
    remaining: ({ groups }) =>
      groups.flatMap((group) => group.members.filter(({ instance }) => planOf(group)?.old.has(instance.id))).length,
    onHalt: ({ groups }) =>
      groups.flatMap((scene): Operation[] => {
        const { group, refresh, state } = scene;
        const version = refresh?.desired?.template && Number(refresh.desired.template.version);
        const kind = whyNoRollback(group, version) === undefined ? "roll-back-refresh" : "cancel-refresh";
        return [
          ...(isRefreshAdvancing(refresh) ? [{ kind, groupName: group.name } as const] : []),
          ...(state ? restoreAndForget(scene) : []),
        ];
      }),
    nodesToInspect: ({ groups }) =>
      groups.flatMap((group) => (group.state ? nodesOf(newcomers(group, planOf(group))) : [])),
  };
}
