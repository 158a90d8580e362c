import { type Member, unitsOf } from "../capacity.ts";
import { isWorkload } from "../drain/verdict.ts";
import { isRefreshAdvancing, isStaying, type LaunchSpec, type Refresh, type RefreshRequest } from "../fleet.ts";
import { joinBlocker } from "../joining.ts";
import { awaitDisplaced, awaitWhole, drainWait, isTerminating, record, restoreAndForget } from "./common-steps.ts";
import { act, type GroupScene, nodesOf, type Operation, type Patience, type Scene, type Step, wait } from "./scene.ts";
import { type RolloutState, rolloutOf } from "./state.ts";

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

export function forget(stage: string, group: GroupScene): Step | undefined {
  return rolloutOf(group.group) && act(stage, ...restoreAndForget(group));
}

export function newcomers({ members }: GroupScene, plan: RefreshPlan | undefined): Member[] {
  return members.filter(({ instance }) => isStaying(instance) && !plan?.old.has(instance.id));
}

/** Undefined once the canary is Ready, has taken over from the first old node, and runs pods. */
function canaryDoubt(group: GroupScene, plan: RefreshPlan, scene: Scene, options: Patience): Step | undefined {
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

/** AWS may count the canary before it ends the first old instance. Until then, no pod has had reason to try it. */
function awaitHandover(scene: GroupScene, { suspended, ...state }: RolloutState, plan: RefreshPlan): Step | undefined {
  const { group, members } = scene;
  const fresh = newcomers(scene, plan);
  const isExtra = unitsOf(members.filter(({ instance }) => isStaying(instance))) - unitsOf(fresh) >= group.desired;
  if (fresh.length !== 1 || !isExtra) return undefined;
  if (suspended === undefined) return wait("canary", "AWS has yet to end the first old instance");
  return act("canary", { kind: "resume", groupName: group.name, process: suspended }, record(scene, state));
}

/** A checkpoint ends by itself, so the refresh is suspended for as long as the canary is in doubt. */
export function gateOnCanary(
  group: GroupScene,
  refresh: Refresh,
  plan: RefreshPlan,
  scene: Scene,
  options: Patience,
): Step | undefined {
  const { state } = group;
  if (state === undefined) return undefined;
  if (!isRefreshAdvancing(refresh)) return forget("canary", group);
  const doubt = canaryDoubt(group, plan, scene, options);
  if (!refresh.percentComplete && !state.suspended)
    return doubt ?? wait("canary", refresh.statusReason ?? "AWS is replacing the first instance");
  // cluster-autoscaler removes an instance that does not join, and lowers the size, which leaves the group whole.
  if (newcomers(group, plan).length === 0 && awaitWhole("canary", group, scene, options, () => false) === undefined)
    return { kind: "halt", reason: `the canary of ${group.group.name} was removed before it had proved itself` };
  if (doubt === undefined) return awaitHandover(group, state, plan) ?? forget("canary", group);
  if (group.group.suspended.includes(PAUSE_PROCESS)) return doubt;
  const suspend: Operation = { kind: "suspend", groupName: group.group.name, process: PAUSE_PROCESS };
  return act("canary", record(group, { ...state, suspended: PAUSE_PROCESS }), suspend);
}
