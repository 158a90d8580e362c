import { isFenced } from "../drain/marks.ts";
import { isWorkload } from "../drain/verdict.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import { isStaying } from "../model/fleet.ts";
import type { Ask } from "../model/queries.ts";
import { CORDON_TAINT } from "../scheduling/daemon-sets.ts";
import { volumePlacementsOf } from "../scheduling/fits.ts";
import { shapeLike } from "../scheduling/forecast.ts";
import { asSuccessors } from "../scheduling/successor.ts";
import { countsByZone, nodesToAdd } from "./packing.ts";
import { type GroupSnapshot, nodesOf } from "./snapshot.ts";

export interface SizingFacts {
  /** Of blue's and green's nodes. */
  pods: ReadonlyMap<string, readonly PodView[]>;
  /** All of the cluster's. */
  nodes: readonly NodeView[];
  ask: Ask;
}

export interface Need {
  /** Holds the pods once blue is gone. */
  size: number;
  /** Holds them while blue's emptied nodes still count as domains to spread over. */
  sizeBesideBlue: number;
  zones: number;
  /** Until green has a node to measure, its nodes are taken to be like the old ones. */
  isMeasured: boolean;
}

/** Each old node's pods go to one of the new groups: those that cover its zone take turns. */
export function shareOf(
  green: GroupSnapshot,
  greens: readonly GroupSnapshot[],
  blueNodes: readonly NodeView[],
): NodeView[] {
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

/** AWS fills the emptiest zone first. One that lags after a node for each has no capacity to give. */
function zonesWithCapacity({ group, state }: GroupSnapshot, nodes: readonly NodeView[]): readonly string[] {
  if (group.desired < (state?.desired?.was ?? Infinity) + group.zones.length) return group.zones;
  const counts = countsByZone(
    group.zones,
    nodes.map(({ zone }) => zone),
  );
  return group.zones.filter((zone) => Math.max(...counts.values()) - (counts.get(zone) ?? 0) <= 1);
}

/** The size at which the pods of `share` fit a group, with a node in each of their zones. */
export function sizeToHold(green: GroupSnapshot, share: readonly NodeView[], { pods, nodes, ask }: SizingFacts): Need {
  const podsOn = ({ name }: NodeView): readonly PodView[] => pods.get(name) ?? [];
  const loaded = share.filter((node) => podsOn(node).some(isWorkload));
  const zones = new Set(loaded.flatMap(({ zone }) => (zone && green.group.zones.includes(zone) ? zone : [])));
  const staying = nodesOf(green.members.filter(({ instance }) => isStaying(instance)));
  const own = staying.filter((node) => node.ready && !node.cordoned && !isFenced(node));
  const [model = loaded[0]] = own.toSorted((a, b) => a.allocatable.cpuMillis - b.allocatable.cpuMillis);
  const { desired } = green.group;
  const moving = loaded.flatMap(podsOn).filter(isWorkload);
  const volumes = new Map(moving.map((pod) => [pod.uid, volumePlacementsOf(pod, ask)]));
  const successors = asSuccessors(moving, ask);
  // Such nodes are there for their DaemonSets, as an ingress pool's are, and nothing else says how many those need.
  if (loaded.length === 0 && share.some((node) => podsOn(node).length > 0)) {
    const size = Math.max(desired, share.length);
    return { size, sizeBesideBlue: size, zones: 0, isMeasured: true };
  }
  if (
    model === undefined ||
    loaded.length === 0 ||
    successors === "pending" ||
    [...volumes.values()].includes("pending")
  )
    return { size: desired, sizeBesideBlue: desired, zones: zones.size, isMeasured: true };

  const present = own.length + staying.filter(({ cordoned }) => cordoned).length;
  const forZones = present + zones.difference(new Set(own.map(({ zone }) => zone))).size;
  const mostForZones = (green.state?.desired?.was ?? desired) + green.group.zones.length;
  const others = nodes.filter(({ name }) => !pods.has(name));
  const sizeAmong = (bystanders: readonly NodeView[]): number => {
    const added = nodesToAdd({
      pods: successors,
      volumesOf: ({ uid }) => {
        const placements = volumes.get(uid);
        return typeof placements === "object" ? placements : [];
      },
      targets: own.map((node) => ({ node: withoutStartupTaints(node), pods: podsOn(node) })),
      bystanders,
      template: { node: model, pods: podsOn(model).filter((pod) => !isWorkload(pod)) },
      zones: zonesWithCapacity(green, staying),
    });
    return Math.max(desired, present + added, Math.min(forZones, mostForZones));
  };
  const size = sizeAmong(others);
  const emptied = share.map((node) => ({ ...node, cordoned: true, taints: [...node.taints, CORDON_TAINT] }));
  const sizeBesideBlue = moving.some(({ spread }) => spread) ? sizeAmong([...others, ...emptied]) : size;
  return { size, sizeBesideBlue: Math.max(size, sizeBesideBlue), zones: zones.size, isMeasured: own.length > 0 };
}

function withoutStartupTaints(node: NodeView): NodeView {
  return { ...node, taints: shapeLike(node, node.name).taints };
}

/** The maximum is no reason to stop for nodes that only blue's presence calls for: blue's can go early instead. */
export function sizeToAimAt({ size, sizeBesideBlue }: Need, max: number, raisesMax: boolean): number {
  return raisesMax ? sizeBesideBlue : Math.max(size, Math.min(sizeBesideBlue, max));
}
