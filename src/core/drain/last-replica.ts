import { nameOf, type Owner, type PodView } from "../cluster.ts";
import { selectorFor } from "../selectors.ts";
import { holdUntil, type PodRule, podBlocker } from "./pod-rules.ts";
import { HASH_LABEL } from "./surge-record.ts";
import type { Looked, Surroundings } from "./view.ts";

const REPLICATED_KINDS = ["ReplicaSet", "StatefulSet", "ReplicationController"];

/** A Deployment's pod carries the label that finds its siblings, which saves reading its ReplicaSet. */
function servingSiblings(
  { namespace, labels }: PodView,
  owner: Owner,
  around: Surroundings,
): Looked<readonly PodView[]> {
  const hash = labels[HASH_LABEL];
  if (hash !== undefined) return around.servingPods(namespace, owner, selectorFor({ [HASH_LABEL]: hash }));
  const workload = around.workload(namespace, owner);
  return typeof workload === "object"
    ? around.servingPods(namespace, owner, workload.selector)
    : (workload ?? "unavailable");
}

/** A workload that has several replicas and no budget keeps one Ready while the others come back. */
export const lastReplica: PodRule = (pod, context) => {
  const { view, policy, going, nowMs } = context;
  const { namespace, owner } = pod;
  if (!pod.ready || owner === undefined || !REPLICATED_KINDS.includes(owner.kind)) return undefined;
  if (view.budgetsOf(pod).length > 0) return undefined;

  const serving = servingSiblings(pod, owner, view.around);
  if (serving === "pending") return {};
  if (serving === "unavailable") return undefined;
  const isLast = !serving.some(({ uid }) => uid !== pod.uid && !going.some((other) => other.uid === uid));
  if (!isLast || !view.around.hasSomewhereToGo()) return undefined;
  const workload = view.around.workload(namespace, owner);
  if (workload === "pending") return {};
  if (typeof workload !== "object" || workload.replicas < 2) return undefined;

  const blocker = podBlocker("last-replica", pod, `is the last Ready replica of ${owner.kind} ${owner.name}`);
  return holdUntil((view.lastReplicaSinceMs.get(nameOf(pod)) ?? nowMs) + policy.roomTimeoutMs, blocker, context);
};
