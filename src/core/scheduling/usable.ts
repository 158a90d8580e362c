import type { NodeView } from "../model/cluster.ts";
import type { Taint } from "../model/scheduling.ts";

const STARTUP_TAINT_KEYS = [
  /^(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io\//,
  // Cilium, and the CSI drivers for EBS, EFS, FSx and S3.
  /\/agent-not-ready$/,
  /^node\.cloudprovider\.kubernetes\.io\/uninitialized$/,
  /^cni\.istio\.io\/not-ready$/,
  /^karpenter\.sh\/unregistered$/,
  /^node\.kubernetes\.io\/network-unavailable$/,
  // The Node Readiness Controller, whose continuous mode also puts a taint back on a node that has stopped being able.
  /^readiness\.k8s\.io\//,
];

/** Asked of every taint of every node, many times a second. */
const STARTUP_TAINT_KEY = new RegExp(STARTUP_TAINT_KEYS.map(({ source }) => source).join("|"));
const verdicts = new WeakMap<Taint, boolean>();

/** A node registers with it, and an agent removes it once pods can run there. */
export function isStartupTaint(taint: Taint): boolean {
  const verdict = verdicts.get(taint) ?? (taint.effect !== "PreferNoSchedule" && STARTUP_TAINT_KEY.test(taint.key));
  verdicts.set(taint, verdict);
  return verdict;
}

export function hasStarted({ ready, taints }: NodeView): boolean {
  return ready && !taints.some(isStartupTaint);
}

export function isUsable(node: NodeView): boolean {
  return hasStarted(node) && !node.cordoned;
}
