/**
 * The DaemonSet controller creates no pod on a node with a NoSchedule taint that the DaemonSet does not tolerate, yet an
 * update still deletes the old pod there. A cordon and PreferNoSchedule do not stop it.
 */

import type { DaemonSetView, NodeView } from "../model/cluster.ts";
import type { Taint } from "../model/scheduling.ts";
import { mayRunOn, tolerates } from "./selectors.ts";

/** Kubernetes adds it to a cordoned node, and a pod that tolerates it is scheduled there all the same. */
export const CORDON_TAINT: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** Whether the DaemonSet runs on the node, with the taints named in `ignoring` taken as lifted. */
export function belongsOn(daemonSet: DaemonSetView, node: NodeView, ignoring?: (taint: Taint) => boolean): boolean {
  // The DaemonSet controller adds tolerations for these to every pod that it makes.
  return mayRunOn(daemonSet, node, (taint) => taint.key.startsWith("node.kubernetes.io/") || !!ignoring?.(taint));
}

/** Whether NoSchedule taints with these keys would keep off the node a DaemonSet that otherwise runs there. */
export function wouldShutOut(daemonSets: readonly DaemonSetView[], node: NodeView, keys: readonly string[]): boolean {
  return daemonSets.some(
    (daemonSet) =>
      keys.some((key) => !tolerates(daemonSet.tolerations, { key, effect: "NoSchedule" })) &&
      belongsOn(daemonSet, node, ({ key }) => keys.includes(key)),
  );
}
