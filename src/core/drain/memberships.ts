import type { Balancer, Target } from "../model/fleet.ts";
import { SECOND_MS } from "../model/time.ts";
/** One node's place in one balancer. */
export interface Membership {
  balancerId: string;
  balancerName: string;
  targets: readonly Target[];
  isLastHealthy: boolean;
  hasAnotherComing: boolean;
}

export interface TargetFacts {
  /** It has begun to leave, whatever the balancer says of it yet. */
  isLeaving(instanceId: string): boolean;
  /** Nodes that are on their way, or only just Ready, and so may be about to be registered. */
  newNodes: { coming: boolean; instanceIds: readonly string[] };
  /** When this process's first scan succeeded, or else failed. Infinity until then. */
  firstScanEndsAtMs?: number;
}

/** Balancers have no watch. Where the cluster has many, the index reads each less often than this. */
export const TARGETS_FRESH_FOR_MS = 2 * SECOND_MS;
export function membershipIn(
  { id, name, targets }: Balancer,
  instanceId: string,
  facts: TargetFacts,
): Membership | undefined {
  const own = targets.filter((target) => target.instanceId === instanceId && target.state !== "unused");
  if (own.length === 0) return undefined;
  const others = targets.filter((target) => target.instanceId !== instanceId && !facts.isLeaving(target.instanceId));
  const isHealthy = ({ state }: Target): boolean => state === "healthy";
  const { coming, instanceIds } = facts.newNodes;
  return {
    balancerId: id,
    balancerName: name,
    targets: own,
    isLastHealthy: own.some(isHealthy) && !others.some(isHealthy),
    hasAnotherComing:
      coming ||
      instanceIds.some((newNode) => newNode !== instanceId) ||
      others.some(({ state }) => state === "starting"),
  };
}
