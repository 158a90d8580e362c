/** The displaced pods that an emptied node is itself in the way of, so that keeping it for their sake is futile. */
import { isFenced } from "../drain/marks.ts";
import { recordOf } from "../drain/record.ts";
import type { Member } from "../model/capacity.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import { isTerminating } from "../model/fleet.ts";
import type { Ask } from "../model/queries.ts";
import { volumePlacementsOf } from "../scheduling/fits.ts";
import { forecastOf } from "../scheduling/forecast.ts";
import { findRoom, hasTopologyRules, type Room } from "../scheduling/search.ts";
import { isPinnedTo, matches } from "../scheduling/selectors.ts";
import { isOutdatedTaint } from "./marks.ts";
import { nodesOf, type RolloutSnapshot } from "./snapshot.ts";

/** Each costs reads on every look. */
const MOST_PODS_JUDGED = 20;

/** One for each owner, except that each pod with a volume is a case of its own. */
export function oneOfEachKind(pods: readonly PodView[]): PodView[] {
  return [...new Map(pods.map((pod) => [pod.claimNames.length > 0 ? pod.uid : (pod.owner ?? pod).uid, pod])).values()];
}

/** Whether the pod fits some node that is open, with the `removed` nodes and their pods gone. */
function roomWithout(pod: PodView, removed: readonly NodeView[], nodes: readonly NodeView[], ask: Ask): Room {
  const names = new Set(removed.map(({ name }) => name));
  const left = nodes.filter(({ name }) => !names.has(name));
  // An outdated node's taint is lifted for a pod that has nowhere else to go.
  const open = left.map((node) => ({ ...node, taints: node.taints.filter((taint) => !isOutdatedTaint(taint)) }));
  return findRoom(pod, { nodes: open, candidates: forecastOf(open, isFenced).staying }, ask).room;
}

export function hasRoomWithout(
  pod: PodView,
  removed: readonly NodeView[],
  nodes: readonly NodeView[],
  ask: Ask,
): boolean {
  return roomWithout(pod, removed, nodes, ask) !== "does-not-fit";
}

function isVolumeHeldBy(nodes: readonly NodeView[], { namespace, claimNames }: PodView, ask: Ask): boolean {
  const attachments = claimNames.length > 0 ? ask("attachments") : [];
  if (typeof attachments === "string") return false;
  const held = attachments.filter(({ nodeName }) => nodes.some(({ name }) => name === nodeName));
  return claimNames.some((name) => {
    const claim = ask("claim", namespace, name);
    return typeof claim === "object" && !claim.shareable && held.some((it) => it.volumeName === claim.volumeName);
  });
}

function isTiedByVolume(nodes: readonly NodeView[], pod: PodView, ask: Ask): boolean {
  const placements = volumePlacementsOf(pod, ask);
  return placements !== "pending" && placements.some((each) => nodes.some((node) => isPinnedTo(each, node)));
}

/** An empty node is a domain to spread over, keeps a local volume or one that failed to detach, and keeps a pod that is stuck. */
export function isInTheWay(emptied: readonly NodeView[], pod: PodView, { nodes }: RolloutSnapshot, ask: Ask): boolean {
  if (emptied.length === 0) return false;
  if (!pod.unschedulable) return isVolumeHeldBy(emptied, pod, ask);
  if (isTiedByVolume(emptied, pod, ask)) return true;
  if (!hasTopologyRules(pod)) return false;
  const room = roomWithout(pod, [], nodes, ask);
  const isBarred = room === "does-not-fit" || (room === "unknown" && isRepelledByStuckPod(emptied, pod, ask));
  return isBarred && hasRoomWithout(pod, emptied, nodes, ask);
}

/** The search expects a Terminating pod to go by itself. One that has outlasted its node's drain will not. */
function isRepelledByStuckPod(emptied: readonly NodeView[], { antiAffinity }: PodView, ask: Ask): boolean {
  const podsOn = ({ name }: NodeView): readonly PodView[] => {
    const pods = ask("pods", { on: "node", nodeName: name });
    return typeof pods === "string" ? [] : pods;
  };
  return !!antiAffinity?.some(({ selector }) =>
    emptied.flatMap(podsOn).some(({ labels }) => matches(selector, labels)),
  );
}

/** Whether there are displaced pods, and `settles` holds for all. For any other, the old node is the way back. */
export function settlesAll({ displacedPods }: RolloutSnapshot, settles: (pod: PodView) => boolean): boolean {
  return displacedPods.length > 0 && oneOfEachKind(displacedPods).slice(0, MOST_PODS_JUDGED).every(settles);
}

/** Instances that have no pod left to wait for, and are being terminated. */
export function vanishingIn({ groups }: RolloutSnapshot): Member[] {
  const isEmptied = (node: NodeView): boolean =>
    ["detach", "verify", "release", "drained"].includes(recordOf(node)?.progress?.phase ?? "");
  return groups
    .flatMap(({ members }) => members)
    .filter((member) => isTerminating(member.instance) && nodesOf([member]).some(isEmptied));
}
