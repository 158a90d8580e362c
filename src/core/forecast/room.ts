import { isToBeDrained, isWorkload } from "../drain/verdict.ts";
import { countOf } from "../model/text.ts";
import { type LoadedNode, nodesToAdd } from "../rollout/packing.ts";
import { roomLeft } from "../scheduling/resources.ts";

/** The rollout's own ASGs will lack room, so a pod that fits no other node may have to wait. */
export interface RoomShortage {
  text: string;
  /** How many nodes may lose all their pods at once, since only their replacements bring the room. */
  nodesLost: number;
}

function fullnessOf({ node: { allocatable }, pods }: LoadedNode): number {
  const left = roomLeft(allocatable, pods);
  return Math.max(
    ...(["cpuMillis", "memoryBytes", "pods"] as const).map((key) => 1 - left[key] / (allocatable[key] || 1)),
  );
}

/** Whether the pods of the fullest nodes fit on the others, when that many are drained before any is added. */
export function shortageWithout(count: number, nodes: readonly LoadedNode[]): RoomShortage | undefined {
  const fullest = count > 0 ? nodes.toSorted((a, b) => fullnessOf(b) - fullnessOf(a)) : [];
  const [model] = fullest;
  if (model === undefined) return undefined;
  const added = nodesToAdd({
    pods: fullest.slice(0, count).flatMap(({ pods }) => pods.filter(isToBeDrained)),
    ...{ volumesOf: () => [], targets: fullest.slice(count), bystanders: [], zones: [model.node.zone ?? ""] },
    template: { node: model.node, pods: model.pods.filter((pod) => !isWorkload(pod)) },
  });
  const text = `with --no-surge, the other nodes may lack room for the pods of ${countOf(Math.min(count, nodes.length), "node")}`;
  return added > 0 ? { text, nodesLost: count } : undefined;
}
