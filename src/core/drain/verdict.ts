import type { NodeView, PodView } from "../model/cluster.ts";
import type { Identity } from "../model/policy.ts";
import type { Exception } from "../model/reports.ts";
import { MINUTE_MS, SECOND_MS } from "../model/time.ts";
import { isPinnedTo, tolerates } from "../scheduling/selectors.ts";
import { asksToBeSkipped, standsForDaemonSetPod } from "./annotations.ts";
import { cutOffAtMs, type Deadline } from "./deadline.ts";
import { isFenced, LEAVING_TAINT } from "./marks.ts";
import { recordOf } from "./record.ts";

/** Workload holds its node. An exception is workload that no longer does. */
export type Verdict = "stays" | "workload" | Exception;

export interface VerdictFacts {
  node: NodeView;
  deadline: Deadline | undefined;
  ownPod: Identity["pod"];
  /** By pod uid: how many times over its owner has put a pod back on this node after we evicted one. */
  returns: ReadonlyMap<string, number>;
}

export const DEAD_KUBELET_WAIT_MS = MINUTE_MS;

/** A pod without the toleration may be the scheduler's last, late choice. Only one pinned by name keeps coming. */
const RETURNS_OF_A_PINNED_POD = 3;
const LONGEST_SCHEDULER_LAG_MS = 5 * SECOND_MS;

function hasReturned(pod: PodView, node: NodeView, returns: number): boolean {
  if (tolerates(pod.tolerations, LEAVING_TAINT)) return returns > 0;
  const { fencedAt = Infinity, softTaint } = recordOf(node) ?? {};
  const closedAtMs = softTaint ? (softTaint.until ?? (node.cordoned ? fencedAt : Infinity)) : fencedAt;
  const isPastTheScheduler = !isFenced(node) || pod.createdAtMs > closedAtMs + LONGEST_SCHEDULER_LAG_MS;
  return isPastTheScheduler && returns >= RETURNS_OF_A_PINNED_POD;
}

/** A skipped pod is one too: it is lost with its node, and its successor needs room. */
export function isWorkload(pod: PodView): boolean {
  return pod.phase !== "finished" && !pod.mirror && pod.owner?.kind !== "DaemonSet" && !standsForDaemonSetPod(pod);
}

export function isSkipped(pod: PodView): boolean {
  return isWorkload(pod) && asksToBeSkipped(pod);
}

/** The workload that a drain evicts and waits for. */
export function isToBeDrained(pod: PodView): boolean {
  return isWorkload(pod) && !asksToBeSkipped(pod);
}

/** It is pinned to the node by name and uses no volume, as an operator's helper is. It needs no other node. */
export function goesWithItsNode(pod: PodView, node: NodeView): boolean {
  return pod.claimNames.length === 0 && isPinnedTo(pod.placement, node);
}

export function isOwnPod(pod: PodView, ownPod: Identity["pod"]): boolean {
  return pod.name === ownPod?.name && pod.namespace === ownPod.namespace;
}

export function verdictFor(pod: PodView, { node, deadline, ownPod, returns }: VerdictFacts, nowMs: number): Verdict {
  if (!isWorkload(pod)) return "stays";
  if (isSkipped(pod)) return "skipped";
  if (pod.stopping !== undefined) {
    if (pod.containersExited) return "containers-exited";
    if (!node.ready && nowMs >= pod.stopping.dueAtMs + DEAD_KUBELET_WAIT_MS) return "dead-kubelet";
  } else {
    if (isOwnPod(pod, ownPod)) return "own-replica";
    if (hasReturned(pod, node, returns.get(pod.uid) ?? 0)) return "returned-pod";
  }
  if (nowMs < cutOffAtMs(pod, deadline)) return "workload";
  return deadline?.isOperators ? "operator" : "deadline";
}

/** The pods that hold the node. Undefined until both are known. */
export function workloadOf(
  facts: Omit<VerdictFacts, "node"> & { node: NodeView | undefined; pods: readonly PodView[] | undefined },
  nowMs: number,
): PodView[] | undefined {
  const { node, pods, deadline, ownPod, returns } = facts;
  return node && pods?.filter((pod) => verdictFor(pod, { node, deadline, ownPod, returns }, nowMs) === "workload");
}

export const EXCEPTION_REASONS: Readonly<Record<Exception, string>> = {
  deadline: "the deadline was reached",
  "dead-kubelet": "its kubelet is dead and it should have stopped a minute ago",
  "returned-pod": "it came back to this node after its eviction",
  "containers-exited": "all its containers have exited",
  "own-replica": "it is lastcall's own last replica",
  skipped: "it is annotated lastcall/drain: skip",
  operator: "an operator has run lastcall release",
};
