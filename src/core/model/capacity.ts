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

/** What a node still waits for before it can run what its peers run. */
export interface Startup {
  text: string;
  /** It is the machine's fault if the wait outlasts `--join-timeout`. Otherwise the node may be meant to stay so. */
  failsJoin: boolean;
  /** Set if the wait ends by itself. */
  untilMs?: number;
}

export interface Member {
  instance: Instance;
  node: NodeView | undefined;
  /** Fenced or about to be, which a node can be while its instance is still in service. */
  leaving: boolean;
  startup?: Startup;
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
  /** Instances, wanted or extra, that have no Ready Node yet, or one that is still starting up. */
  joining: number;
  /** Instances that are being terminated, or replaced in place. */
  terminating: number;
}

export function isServing({ instance, node, leaving, startup }: Member): boolean {
  return isStaying(instance) && !leaving && node?.ready === true && startup === undefined;
}

export function isJoining(member: Member): boolean {
  return isStaying(member.instance) && !member.leaving && !isServing(member);
}

/** As a Node's label, and often its taint. k3s, RKE and kOps can run etcd on nodes of its own. */
export const CONTROL_PLANE_ROLES = ["control-plane", "master", "controlplane", "etcd"].map(
  (role) => `node-role.kubernetes.io/${role}`,
);

/** Nodes with these taints outlast a scale to zero, and are no home for an evicted pod. */
const RESERVED_TAINT_KEYS = [...CONTROL_PLANE_ROLES, "eks.amazonaws.com/compute-type"];

export function takesPods({ ready, cordoned, taints }: NodeView): boolean {
  const isReserved = taints.some(
    ({ key, effect }) => effect !== "PreferNoSchedule" && RESERVED_TAINT_KEYS.includes(key),
  );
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
