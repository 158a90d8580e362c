import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { TERMINATING } from "../../lab/aws/cloud.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import type { Replica } from "../world/replica.ts";
import { isReleasedByOperator } from "./controls.ts";
import { retentionOf } from "./data.ts";
import { isFenced, isWorkload, type OpenHook } from "./facts.ts";
import type { Rule, Watching } from "./rule.ts";

/** Judges each answer to a hook of ours, at the moment when AWS receives it. */
export const answers: Rule = (watching) => {
  const { world, facts, acts, breach } = watching;
  const named = new Set<string>();
  const evictedFrom = new Set<string>();
  world.on("report", ({ exception, pod }) => exception && named.add(`${exception} ${pod?.split("/")[1]}`));

  function exceptionsFor(pod: PodView, node: NodeView, replica: Replica) {
    const nowMs = world.clock.now();
    const isSilent = !node.ready || world.kubelets.everFailed.has(node.instanceId ?? "");
    return Object.entries({
      deadline: nowMs >= facts.earliestDeadlineMs(node.instanceId ?? ""),
      "dead-kubelet": isSilent && nowMs >= (pod.stopping?.dueAtMs ?? Infinity) + MINUTE,
      "containers-exited": pod.containersExited,
      "returned-pod":
        (pod.tolerations.length > 0 || !isFenced(node)) && evictedFrom.has(`${node.name} ${pod.labels.app}`),
      "own-replica": pod.uid === replica.podUid,
      operator: isReleasedByOperator(world, node.instanceId ?? ""),
    }).flatMap(([name, applies]) => (applies ? [name] : []));
  }

  function judgeRelease(hook: OpenHook, replica: Replica) {
    const node = world.api.nodeOf(hook.instanceId);
    // A Node that registers after the fresh look cannot be known of, even by a list whose reply this call has crossed.
    const crossedFromMs = world.clock.now() - 2 * (world.setup.latencyMs ?? 0);
    const nodesReadAtMs = facts.freshReadAtMs(replica, "nodes", Math.max(crossedFromMs, node?.createdAtMs ?? Infinity));
    if (nodesReadAtMs >= hook.activityAtMs && (node?.createdAtMs ?? Infinity) >= nodesReadAtMs) return;
    if (node === undefined) {
      // A Node that could not be cordoned may have been deleted just after its pods were listed.
      const wasDrained = world.api.nodes.history.some(
        ({ before }) =>
          before?.instanceId === hook.instanceId &&
          (isFenced(before) || facts.freshReadAtMs(replica, before.name) >= hook.activityAtMs),
      );
      if (!wasDrained) breach("unknown-is-not-empty", `${hook.instanceId} was released without a fresh list of Nodes`);
      return;
    }
    const readAtMs = facts.freshReadAtMs(replica, node.name);
    for (const pod of world.api.podsOn(node.name).filter(isWorkload)) {
      // Nothing stops a pod from landing after the last look if it tolerates the fence, or if there is none.
      const landedUnseen = readAtMs >= hook.activityAtMs && (facts.boundAtMs.get(pod.uid) ?? 0) >= readAtMs;
      if ((pod.tolerations.length > 0 || !facts.fencedAtMs.has(node.uid)) && landedUnseen) continue;
      const exceptions = exceptionsFor(pod, node, replica);
      if (exceptions.length === 0) breach("empty-before-release", `${node.name} was released under ${pod.name}`);
      else if (!exceptions.some((name) => named.has(`${name} ${pod.name}`))) {
        breach("empty-before-release", `${node.name} was released under ${pod.name}, and no report says why`);
      }
    }
    const fencedAtMs = facts.hardFencedAtMs.get(node.uid);
    // With two leaders, an answer that is under way can land on the instance's next hook.
    const openedAtMs = Math.min(hook.activityAtMs, world.clock.now() - SECOND);
    const isOverdue =
      world.clock.now() >= facts.earliestDeadlineMs(hook.instanceId) || isReleasedByOperator(world, hook.instanceId);
    if (fencedAtMs === undefined && isOverdue && facts.isUnwritable(node) && readAtMs >= openedAtMs) return;
    // One of two leaders may open a node while the other's answer is under way.
    const wasJustOpened = () =>
      world.api.nodes.history.some(
        ({ before, atMs }) => before?.uid === node.uid && isFenced(before) && atMs >= crossedFromMs,
      );
    if (fencedAtMs === undefined && wasJustOpened() && world.faults.wasLeaseSplitWithin(0)) return;
    if (fencedAtMs === undefined) breach("empty-before-release", `${node.name} was released without a fence`);
    else if (readAtMs < Math.max(openedAtMs, fencedAtMs + world.policy.settleMs)) {
      breach("unknown-is-not-empty", `${node.name} was released with no consistent list since its fence settled`);
    }
  }

  // A Rollout's pod can be taken with no eviction.
  acts.on("taken", ({ pod }) => evictedFrom.add(`${pod.nodeName} ${pod.labels.app}`));
  world.on("call", ({ action, input, replica }) => {
    if (action === "evict pods" || action === "delete pods") {
      const pod = world.api.pods.get(input.uid);
      evictedFrom.add(`${pod?.nodeName} ${pod?.labels.app}`);
    }
    if (action !== "CompleteLifecycleAction") return;
    const hook = facts.hooks
      .values()
      .find(({ instanceId, hookName }) => instanceId === input.InstanceId && hookName === input.LifecycleHookName);
    if (hook === undefined) return;
    const isAbandon = input.LifecycleActionResult === "ABANDON";
    if (hook.transition !== TERMINATING) (isAbandon ? judgeFailedLaunch : judgeLaunch)(hook, replica, watching);
    else if (!isAbandon) judgeRelease(hook, replica);
    else if (!retentionOf(watching, hook.instanceId).may)
      breach("empty-before-release", `${hook.instanceId} was abandoned`);
    else if (world.clock.now() < facts.earliestDeadlineMs(hook.instanceId)) {
      breach("kill-it-anywhere", `${hook.instanceId} was retained ahead of its deadline`);
    }
  });
  return undefined;
};

/** A watch may be this far behind before it is found to be silent. */
const STALEST_VIEW_MS = 35 * SECOND;

function judgeLaunch({ instanceId, activityAtMs }: OpenHook, _: Replica, { world, breach }: Watching) {
  if (world.cloud.instance(instanceId).state.startsWith("Warmed:") || world.api.nodeOf(instanceId)?.ready) return;
  const wasReady = world.api.nodes.history.some(
    ({ before, atMs }) => before?.instanceId === instanceId && before.ready && atMs > activityAtMs - STALEST_VIEW_MS,
  );
  if (!wasReady) breach("unknown-is-not-empty", `${instanceId} was put into service without a Ready Node`);
}

function judgeFailedLaunch({ instanceId, activityAtMs }: OpenHook, replica: Replica, watching: Watching) {
  const { world, facts, breach } = watching;
  if (facts.freshReadAtMs(replica, "nodes") < activityAtMs + world.policy.joinTimeoutMs - SECOND) {
    breach("unknown-is-not-empty", `the launch of ${instanceId} was abandoned with no fresh look after the timeout`);
  } else if (
    !world.kubelets.podFaults.has(instanceId) &&
    !world.kubelets.everFailed.has(instanceId) &&
    !world.kubelets.struckByOutage.has(instanceId) &&
    world.kubelets.boot.readyMs < world.policy.joinTimeoutMs
  ) {
    breach("unknown-is-not-empty", `the launch of ${instanceId} was abandoned, though nothing was wrong with it`);
  }
}
