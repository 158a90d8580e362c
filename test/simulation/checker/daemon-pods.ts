import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { TERMINATING } from "../../lab/aws/cloud.ts";
import type { App } from "../world/app.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { LONGEST_CACHE_LAG_MS } from "../world/faults.ts";
import type { Replica } from "../world/replica.ts";
import { isReleasedByOperator } from "./controls.ts";
import { DELETION_MARGIN_MS } from "./exceptions.ts";
import { isWorkload } from "./facts.ts";
import type { Rule } from "./rule.ts";

export const isDaemonPod = ({ owner }: PodView) => owner?.kind === "DaemonSet";

/** A DaemonSet's pod is taken unless it only serves its node, and only once no workload needs it or time is up. */
export const daemonPodsLast: Rule = ({ world, facts, lag, breach, count }) => {
  const { api, workloads, policy } = world;
  /** By node name: it was last without a pod to wait for then. */
  const emptyAtMs = new Map<string, number>();

  const holdsItsNode = (pod: PodView) => isWorkload(pod) && !pod.containersExited && pod.tolerations.length === 0;
  const isOwn = ({ uid }: PodView) => world.replicas.some(({ podUid }) => podUid === uid);
  const isEmpty = (name: string) => api.podsOn(name).every((pod) => !holdsItsNode(pod) || isOwn(pod));
  api.pods.listeners.add(({ before, after, atMs }) => {
    const name = after?.nodeName;
    const isOnlyOne =
      name && api.podsOn(name).every((pod) => pod.uid === after.uid || !holdsItsNode(pod) || isOwn(pod));
    if (isOnlyOne && !before?.nodeName) emptyAtMs.set(name, atMs);
  });

  function mayBeTaken(pod: PodView) {
    const wish = pod.annotations["cluster-autoscaler.kubernetes.io/enable-ds-eviction"];
    const { service } = workloads.appOf(pod);
    const hasClients = service === "cluster-ip" || (service === "headless" && pod.tolerations.length === 0);
    const servesItsNode = pod.agent === "node" || (pod.critical && pod.agent !== "logs");
    return policy.daemonsetEviction === "auto" && wish !== "false" && (wish === "true" || hasClients || !servesItsNode);
  }

  function judge(action: string, pod: PodView, node: NodeView, atMs: number) {
    const { uid, name, instanceId = "" } = node;
    const fencedAtMs = facts.fencedAtMs.get(uid) ?? Infinity;
    const isDue = atMs >= facts.earliestDeadlineMs(instanceId) - pod.graceMs - DELETION_MARGIN_MS;
    const emptyUntilMs = emptyAtMs.get(name) ?? 0;
    // Only the release waits for a consistent list. A DaemonSet's pod goes by the cached one.
    const mayLookEmpty = !facts.hasBeenCalmFor(SECOND) && atMs < emptyUntilMs + LONGEST_CACHE_LAG_MS;
    const hasBeenEmpty = isEmpty(name) || emptyUntilMs >= fencedAtMs || mayLookEmpty;
    const isReleased = world.cloud.instance(instanceId).state !== "InService" && holding(instanceId).length === 0;
    if (!mayBeTaken(pod)) breach("budgets-hold", `${pod.name} should have stayed`);
    if (fencedAtMs === Infinity && !facts.isUnwritable(node))
      breach("budgets-hold", `${pod.name} was taken off a node with no fence`);
    if (isDue || isReleased || isReleasedByOperator(world, instanceId)) return;
    if (action === "delete pods") breach("budgets-hold", `${pod.name} was deleted ahead of the release of ${name}`);
    if (!hasBeenEmpty) breach("budgets-hold", `${pod.name} was evicted before ${name} was empty`);
  }

  const holding = (id: string) =>
    [...facts.hooks.values()].filter(({ instanceId, transition }) => instanceId === id && transition === TERMINATING);

  function judgeRelease(instanceId: string, atMs: number, replica: Replica) {
    const node = api.nodeOf(instanceId);
    const fencedAtMs = facts.fencedAtMs.get(node?.uid) ?? 0;
    const isHurried = atMs >= facts.earliestDeadlineMs(instanceId);
    if (!node?.ready || node.readyChangedAtMs >= fencedAtMs || isHurried || !facts.hasBeenCalmFor(MINUTE)) return;
    // Its Services are looked up for only so long.
    if (facts.wereLookupsThrottled(MINUTE)) return;
    const pods = api.podsOn(node.name);
    const hasBudget = (app: App) => [app, ...lag.earlierSpecs(replica, app)].some(({ budgets }) => budgets?.length);
    const isSpared = (pod: PodView) =>
      hasBudget(workloads.appOf(pod)) || ((pod.critical || pod.agent === "node") && pods.some(isOwn));
    const isOld = ({ uid }: PodView) => facts.boundAtMs.get(uid) < fencedAtMs - SECOND;
    const left = pods.find(
      (pod) => isDaemonPod(pod) && mayBeTaken(pod) && isOld(pod) && !pod.stopping && !isSpared(pod),
    );
    if (left) breach("empty-before-release", `${node.name} was released while ${left.name} still ran`);
  }

  world.on("call", ({ action, input, atMs, replica }) => {
    const isRelease = action === "CompleteLifecycleAction" && input.LifecycleActionResult === "CONTINUE";
    if (isRelease && holding(input.InstanceId).some(({ hookName }) => hookName === input.LifecycleHookName))
      judgeRelease(input.InstanceId, atMs, replica);
    const pod = action === "evict pods" || action === "delete pods" ? api.pods.get(input.uid) : undefined;
    const node = pod && isDaemonPod(pod) ? api.nodeNamed(pod.nodeName) : undefined;
    if (node === undefined) return;
    count("DaemonSet pod stopped");
    judge(action, pod, node, atMs);
  });
  return undefined;
};
