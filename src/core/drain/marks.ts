/** What a drain's marks on a Node mean. `marks/patch.ts` writes them. */
import type { NodeView } from "../model/cluster.ts";
import type { Taint } from "../model/scheduling.ts";
import { isOutdatedTaint } from "../rollout/marks.ts";
import { DEPARTURE_ANNOTATION, recordOf } from "./record.ts";
import { isShieldedFor } from "./shield.ts";

export const LEAVING_TAINT: Taint = { key: "lastcall/leaving", effect: "NoSchedule" };
/**
 * Has the NoSchedule effect until the node is cordoned. cluster-autoscaler models an ASG's next node on any uncordoned one,
 * and remembers that model once the ASG is empty. With `LEAVING_TAINT` in it, it would add no node for any pod.
 */
export const UNCORDONED_TAINT: Taint = {
  key: "status-taint.cluster-autoscaler.kubernetes.io/lastcall-leaving",
  effect: "NoSchedule",
};
export const BALANCER_EXCLUSION_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";

function isLeavingTaint({ key }: Taint): boolean {
  return key === LEAVING_TAINT.key;
}

export function isDrainTaint(taint: Taint): boolean {
  return isLeavingTaint(taint) || taint.key === UNCORDONED_TAINT.key;
}

/** Enough to evict from it. Its cordon may come later. */
export function isFenced(node: NodeView): boolean {
  return node.taints.some(isLeavingTaint);
}

/** Enough to release it: it is cordoned, and the taint is NoSchedule, which also stops the pods that tolerate a cordon. */
export function isHardFenced(node: NodeView): boolean {
  return node.cordoned && node.taints.some((taint) => isLeavingTaint(taint) && taint.effect === LEAVING_TAINT.effect);
}

export function hasDepartureMarks(node: NodeView): boolean {
  return isFenced(node) || DEPARTURE_ANNOTATION in node.annotations || isShieldedFor(node, "drain");
}

/** Whether anything of lastcall's keeps pods off the node. */
export function isClosed(node: NodeView): boolean {
  return isFenced(node) || node.taints.some(isOutdatedTaint) || recordOf(node)?.fencedAt !== undefined;
}
