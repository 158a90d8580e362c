import type { NodeView } from "./cluster.ts";
import {
  type Group,
  type Instance,
  isBeforeTerminateHook,
  isInTerminateHook,
  isReplacedInPlace,
  isStaying,
  type Refresh,
} from "./fleet.ts";

/** A startup taint that a node still has to lose. */
export interface AwaitedTaint {
  key: string;
  /** Another node of the group is Ready without it. If none is, it may yet turn out to be permanent. */
  liftsElsewhere: boolean;
}

export interface Member {
  instance: Instance;
  node: NodeView | undefined;
  /** Fenced or about to be, which a node can be while its instance is still in service. */
  leaving: boolean;
  awaitedTaint?: AwaitedTaint;
}

export interface GroupState {
  group: Group;
  refresh: Refresh | undefined;
  members: readonly Member[];
}

export interface Capacity {
  readyStaying: number;
  /** In instances. A replacement is on its way while this is above zero. */
  shortfall: number;
  /** Instances, wanted or extra, that have no Ready Node yet, or one with a startup taint. */
  joining: number;
  /** Instances that are being terminated, or replaced in place. */
  terminating: number;
}

export function isServing({ instance, node, leaving, awaitedTaint }: Member): boolean {
  return isStaying(instance) && !leaving && node?.ready === true && awaitedTaint === undefined;
}

export function isJoining(member: Member): boolean {
  return isStaying(member.instance) && !member.leaving && !isServing(member);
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
  const ending = members.filter(
    ({ instance }) => isBeforeTerminateHook(instance) || isInTerminateHook(instance),
  ).length;
  return {
    readyStaying: serving.length,
    shortfall: Math.ceil(lackingUnits / meanWeight),
    joining: members.filter(isJoining).length,
    terminating: ending + inPlace.length,
  };
}
