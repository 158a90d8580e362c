import type { NodeView, PodView, Resources } from "../cluster.ts";
import { isWorkload } from "../drain/verdict.ts";
import { isStaying } from "../fleet.ts";
import { type GroupScene, nodesOf } from "./scene.ts";

type PodsByNode = ReadonlyMap<string, readonly PodView[]>;

const KEYS = ["cpuMillis", "memoryBytes", "pods"] as const;

function less(room: Resources, pods: readonly PodView[]): Resources {
  const left = { ...room };
  for (const { requests, phase } of pods) if (phase !== "finished") for (const key of KEYS) left[key] -= requests[key];
  return left;
}

export function fits({ requests }: PodView, room: Resources): boolean {
  return KEYS.every((key) => requests[key] <= room[key]);
}

/** First fit, largest first. A pod too large for an empty node is left out: no number of nodes would help it. */
export function nodesToAdd(pods: readonly PodView[], free: readonly Resources[], emptyNode: Resources): number {
  const rooms = [...free];
  const share = ({ requests }: PodView): number => Math.max(...KEYS.map((key) => requests[key] / emptyNode[key]));
  for (const pod of pods.toSorted((a, b) => share(b) - share(a))) {
    const index = rooms.findIndex((room) => fits(pod, room));
    const room = rooms[index];
    if (room !== undefined) rooms[index] = less(room, [pod]);
    else if (fits(pod, emptyNode)) rooms.push(less(emptyNode, [pod]));
  }
  return rooms.length - free.length;
}

/** Each old node's pods go to one of the new groups: those that cover its zone take turns. */
export function shareOf(green: GroupScene, greens: readonly GroupScene[], blueNodes: readonly NodeView[]): NodeView[] {
  const byZone = Map.groupBy(
    blueNodes.toSorted((a, b) => a.name.localeCompare(b.name)),
    ({ zone }) => zone ?? "",
  );
  return [...byZone].flatMap(([zone, nodes]) => {
    const covering = greens.filter(({ group }) => group.zones.includes(zone));
    const takers = covering.length > 0 ? covering : greens;
    return nodes.filter((_, index) => takers[index % takers.length] === green);
  });
}

/**
 * The size at which a group holds the pods of `share`, with a node in each of their zones. Until the group has a node
 * to measure, its nodes are taken to be like the old ones, and `isMeasured` is false.
 */
export function sizeToHold(
  green: GroupScene,
  share: readonly NodeView[],
  pods: PodsByNode,
): { size: number; zones: number; isMeasured: boolean } {
  const podsOn = ({ name }: NodeView): readonly PodView[] => pods.get(name) ?? [];
  const loaded = share.filter((node) => podsOn(node).some(isWorkload));
  const zones = new Set(loaded.flatMap(({ zone }) => (zone && green.group.zones.includes(zone) ? zone : [])));
  const staying = nodesOf(green.members.filter(({ instance }) => isStaying(instance)));
  const own = staying.filter(({ ready, cordoned }) => ready && !cordoned);
  const [model = loaded[0]] = own.toSorted((a, b) => a.allocatable.cpuMillis - b.allocatable.cpuMillis);
  const { desired } = green.group;
  if (model === undefined || loaded.length === 0) return { size: desired, zones: zones.size, isMeasured: true };

  const emptyNode = less(
    model.allocatable,
    podsOn(model).filter((pod) => !isWorkload(pod)),
  );
  const free = own.map((node) => less(node.allocatable, podsOn(node)));
  const present = own.length + staying.filter(({ cordoned }) => cordoned).length;
  const forPods = present + nodesToAdd(loaded.flatMap(podsOn).filter(isWorkload), free, emptyNode);
  const forZones = present + zones.difference(new Set(own.map(({ zone }) => zone))).size;
  // AWS fills the emptiest zone first. One that is still empty after a node for each has no capacity to give.
  const mostForZones = (green.state?.desired?.was ?? desired) + green.group.zones.length;
  return {
    size: Math.max(desired, forPods, Math.min(forZones, mostForZones)),
    zones: zones.size,
    isMeasured: own.length > 0,
  };
}
