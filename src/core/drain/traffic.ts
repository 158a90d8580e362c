import { type Blocker, cappedWait } from "../blockers.ts";
import type { Balancer, Target } from "../fleet.ts";
import type { Policy } from "../policy.ts";
import { matches, selectorFor } from "../selectors.ts";
import { earliest, MINUTE_MS, SECOND_MS } from "../time.ts";
import { forceAtMs, losesPowerNow, mustStartAtMs } from "./deadline.ts";
import { type PodRule, podBlocker } from "./pod-rules.ts";
import { type Action, type DrainView, type Looked, type Plan, planOf } from "./view.ts";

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
  newcomers: { coming: boolean; instanceIds: readonly string[] };
}

/** Balancers have no watch. */
export const TARGETS_FRESH_FOR_MS = 2 * SECOND_MS;
/** After this long, a node that cannot be deregistered relies on its label. */
const LONGEST_DEREGISTRATION_MS = MINUTE_MS;

export function membershipIn(
  { id, name, targets }: Balancer,
  instanceId: string,
  facts: TargetFacts,
): Membership | undefined {
  const own = targets.filter((target) => target.instanceId === instanceId);
  if (own.length === 0) return undefined;
  const others = targets.filter((target) => target.instanceId !== instanceId && !facts.isLeaving(target.instanceId));
  const isHealthy = ({ state }: Target): boolean => state === "healthy";
  const { coming, instanceIds } = facts.newcomers;
  return {
    balancerId: id,
    balancerName: name,
    targets: own,
    isLastHealthy: own.some(isHealthy) && !others.some(isHealthy),
    hasAnotherComing:
      coming ||
      instanceIds.some((newcomer) => newcomer !== instanceId) ||
      others.some(({ state }) => state === "starting"),
  };
}

function beforeLeaving(view: DrainView, { roomTimeoutMs }: Policy, nowMs: number): Plan {
  if (losesPowerNow(view.interruption)) return planOf("traffic");
  const capAtMs = Math.min((view.admittedAtMs ?? nowMs) + roomTimeoutMs, mustStartAtMs(view.workload, view.deadline));
  const blocker = reasonToStay(view.around.memberships());
  if (blocker === undefined) return planOf("traffic");
  if (nowMs >= capAtMs)
    return planOf("traffic", { notes: blocker.kind === "last-target" ? [cappedWait(blocker)] : [] });
  return planOf("queue", { wakeAtMs: Math.min(capAtMs, nowMs + TARGETS_FRESH_FOR_MS), blockers: [blocker] });
}

function reasonToStay(memberships: Looked<readonly Membership[]>): Blocker | undefined {
  if (memberships === "pending") return { kind: "balancer", text: "its load balancers are being looked up" };
  const last =
    memberships === "unavailable" ? undefined : memberships.find((each) => each.isLastHealthy && each.hasAnotherComing);
  return (
    last && {
      kind: "last-target",
      text: `it is the last healthy target of ${last.balancerName}, and another is on its way`,
    }
  );
}

/** Entering the `traffic` phase sets the exclusion label, so the wait for another target comes before it. */
export function traffic(view: DrainView, policy: Policy, nowMs: number): Plan | undefined {
  if (view.drainStartedAtMs === undefined) return beforeLeaving(view, policy, nowMs);
  if (view.connectionsEndAtMs !== undefined || losesPowerNow(view.interruption)) return undefined;
  const sinceMs = Math.max(view.drainStartedAtMs, view.fenceSeenAtMs ?? nowMs);
  const wakeAtMs = Math.min(sinceMs + LONGEST_DEREGISTRATION_MS, lastMomentToEvictMs(view));
  const memberships = nowMs < wakeAtMs ? view.around.memberships() : "unavailable";
  if (memberships === "unavailable") return undefined;
  return planOf("traffic", {
    wakeAtMs,
    actions: memberships === "pending" ? [] : [{ kind: "leave-balancers", memberships }],
  });
}

function lastMomentToEvictMs({ workload, deadline }: DrainView): number {
  return earliest([deadline?.atMs, ...workload.map((pod) => forceAtMs(pod, deadline))]);
}

/** With no time to wait for it, deregistration runs beside the evictions. */
export function urgentDeregistration(view: DrainView): Action[] {
  if (!losesPowerNow(view.interruption) || view.connectionsEndAtMs !== undefined) return [];
  const memberships = view.around.memberships();
  return typeof memberships === "object" ? [{ kind: "leave-balancers", memberships }] : [];
}

/** A pod at which the node's own connections end cannot stop until they have. */
export const localTraffic: PodRule = (pod, { view, nowMs }) => {
  const untilMs = view.connectionsEndAtMs ?? 0;
  if (nowMs >= untilMs) return undefined;
  const services = pod.usesHostPorts ? [] : view.around.services(pod.namespace);
  if (services === "pending") return { untilMs };
  const isSelected =
    services !== "unavailable" &&
    services.some(({ local, selector }) => local && matches(selectorFor(selector), pod.labels));
  if (!pod.usesHostPorts && !isSelected) return undefined;
  return {
    untilMs,
    blocker: podBlocker("balancer", pod, "serves this node's load balancer connections, which are draining"),
  };
};

export function connections(view: DrainView, _: Policy, nowMs: number): Plan | undefined {
  const wakeAtMs = Math.min(view.connectionsEndAtMs ?? 0, view.deadline?.atMs ?? Infinity);
  if (nowMs >= wakeAtMs || losesPowerNow(view.interruption)) return undefined;
  return planOf("detach", {
    wakeAtMs,
    blockers: [{ kind: "balancer", text: "its load balancer connections are draining" }],
  });
}
