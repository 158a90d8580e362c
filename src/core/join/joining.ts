import type { Blocker } from "../model/blockers.ts";
import { type DaemonSetView, type NodeView, nameOf, type PodView } from "../model/cluster.ts";
import { listOf } from "../model/text.ts";
import { MINUTE_MS } from "../model/time.ts";
import { belongsOn } from "../scheduling/daemon-sets.ts";

export interface JoinView {
  node: NodeView | undefined;
  pods: readonly PodView[] | undefined;
  daemonSets: readonly DaemonSetView[] | undefined;
  /** Nodes on which an unready pod says nothing about its DaemonSet: the new and the broken. */
  unsettledNodes(): readonly NodeView[];
}

/** On a tenth of the settled nodes, and at least one. One bad pod among thousands does not excuse a DaemonSet. */
function failsElsewhere(daemonSet: DaemonSetView, unsettledNodes: JoinView["unsettledNodes"]): boolean {
  const failsWithout = (unsettled: number): boolean =>
    daemonSet.unreadyPods - unsettled >= Math.max(1, (daemonSet.scheduledPods - unsettled) / 10);
  // Finding the unsettled nodes means looking at every node, for each of what may be thousands of launches.
  return failsWithout(0) && failsWithout(unsettledNodes().filter((node) => belongsOn(daemonSet, node)).length);
}

function missingDaemonSets({ node, pods = [], daemonSets = [], unsettledNodes }: JoinView): DaemonSetView[] {
  return daemonSets.filter(
    (daemonSet) =>
      node !== undefined &&
      belongsOn(daemonSet, node) &&
      !pods.some(({ owner, ready }) => ready && owner?.uid === daemonSet.uid) &&
      !failsElsewhere(daemonSet, unsettledNodes),
  );
}

/** A Ready node that was never given the pods that it lacks, for want of room or of quota, has not failed to run them. */
export function lacksOnlyUnplacedPods(view: JoinView): boolean {
  const { node, pods, daemonSets } = view;
  if (!node?.ready || pods === undefined || daemonSets === undefined) return false;
  return missingDaemonSets(view).every(({ uid }) => !pods.some(({ owner }) => owner?.uid === uid));
}

/** Undefined once the instance may enter service. */
export function joinBlocker(view: JoinView): Blocker | undefined {
  const { node, pods, daemonSets } = view;
  if (node === undefined) return { kind: "joining", text: "its Node has not registered" };
  if (!node.ready) return { kind: "joining", text: "its Node is not Ready" };
  if (pods === undefined || daemonSets === undefined) return { kind: "joining", text: "its pods are not known yet" };
  const missing = missingDaemonSets(view);
  if (missing.length === 0) return undefined;
  return { kind: "joining", text: `DaemonSet ${listOf(missing.map(nameOf))} has no Ready pod on it` };
}

/** No kubelet can register during an API outage, so each gets a fair moment after one. */
export function joinVerdictNotBeforeMs(reachableSinceMs: number | undefined, joinTimeoutMs: number): number {
  return (reachableSinceMs ?? Infinity) + Math.min(joinTimeoutMs, 2 * MINUTE_MS);
}
