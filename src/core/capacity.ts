import type { NodeView } from "./cluster.ts";
import { type Group, type Instance, isReplacedInPlace, isStaying } from "./fleet.ts";

export interface Member {
  instance: Instance;
  node: NodeView | undefined;
  /** Fenced or about to be, which a node can be while its instance is still in service. */
  leaving: boolean;
}

export interface Capacity {
  readyStaying: number;
  /** In instances. A replacement is on its way while this is above zero. */
  shortfall: number;
  /** Instances, wanted or extra, that have no Ready Node yet. */
  joining: number;
  /** Instances that are being terminated, or replaced in place. */
  terminating: number;
}

export function isServing({ instance, node, leaving }: Member): boolean {
  return isStaying(instance) && !leaving && node?.ready === true;
}

/** Nodes with these taints outlast a scale to zero, and are no home for an evicted pod. */
const RESERVED_TAINT_KEYS = [
  "node-role.kubernetes.io/control-plane",
  "node-role.kubernetes.io/master",
  "eks.amazonaws.com/compute-type",
];

export function takesPods({ ready, cordoned, taints }: NodeView): boolean {
  const isReserved = taints.some(({ key, effect }) => effect === "NoSchedule" && RESERVED_TAINT_KEYS.includes(key));
  return ready && !cordoned && !isReserved;
}

export function unitsOf(members: readonly Member[]): number {
  return members.reduce((sum, { instance }) => sum + instance.weight, 0);
}

export function capacityOf(group: Group, members: readonly Member[]): Capacity {
  const serving = members.filter(isServing);
  // The group still counts these as its own, so it launches nothing in their place.
  const unreplaced = members.filter(({ instance, leaving }) => leaving && isStaying(instance));
  const inPlace = members.filter(({ instance }) => isReplacedInPlace(instance));
  const lackingUnits = Math.max(0, group.desired - unitsOf([...serving, ...unreplaced, ...inPlace]));
  const meanWeight = members.length > 0 ? unitsOf(members) / members.length : 1;
  const ending = members.filter(({ instance }) => ["Terminating", "Terminating:Wait"].includes(instance.state)).length;
  return {
    readyStaying: serving.length,
    shortfall: Math.ceil(lackingUnits / meanWeight),
    joining: members.filter(({ instance, node, leaving }) => isStaying(instance) && !leaving && !node?.ready).length,
    terminating: ending + inPlace.length,
  };
}
