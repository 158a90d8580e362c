import { holdUntil, type PodRule, podBlocker } from "./pod-rules.ts";

export const REPLICATED_KINDS = ["ReplicaSet", "StatefulSet", "ReplicationController"];

/** A workload that has several replicas and no budget keeps one Ready while the others come back. */
export const lastReplica: PodRule = (pod, context) => {
  const { view, policy, going, nowMs } = context;
  const { namespace, owner } = pod;
  if (!pod.ready || owner === undefined || !REPLICATED_KINDS.includes(owner.kind)) return undefined;
  if (view.budgetsOf(pod).length > 0) return undefined;

  const workload = view.around.workload(namespace, owner);
  if (workload === "pending") return {};
  if (typeof workload !== "object" || workload.replicas < 2) return undefined;
  const serving = view.around.servingPods(namespace, owner, workload);
  if (serving === "pending") return {};
  if (serving === "unavailable") return undefined;
  const isLast = !serving.some(({ uid }) => uid !== pod.uid && !going.some((other) => other.uid === uid));
  if (!isLast || !view.around.hasSomewhereToGo()) return undefined;

  const blocker = podBlocker("last-replica", pod, `is the last Ready replica of ${owner.kind} ${owner.name}`);
  return holdUntil((view.drainStartedAtMs ?? nowMs) + policy.roomTimeoutMs, blocker, context);
};
