/**
 * A pod that fails soon after it turns Ready shows nothing in time to stop a quick rollout. So each app is on trial
 * until one of its pods has been Ready on the new nodes for `--trial-period`.
 */

import type { PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { timingMs } from "../model/timings.ts";
import { startOf, troubleOf, usualStartMs } from "./trouble.ts";

/** What the drain of an old node is told of the rollouts that take it. */
export interface Trial {
  /** The ASGs to whose new nodes its pods are meant to go. */
  groups: readonly string[];
  /** The ASG, if this is a Ready new node of any rollout. */
  groupOfNew(nodeName: string | undefined): string | undefined;
  /** No pod has lasted on the new nodes yet, and another node is the first to send them some. */
  awaitsFirstNode: boolean;
}

export interface AppTrial {
  /** The ASGs on whose new nodes it has passed. */
  passedOn: string[];
  /** Set while a pod has yet to show whether it works on the others'. */
  untilMs: number | undefined;
}

/** Time for the verdict to hold the node, once a pod is known to fail. */
const VERDICT_LAG_MS = 10 * SECOND_MS;

export function hasLasted(
  { ready, stopping, readyChangedAtMs }: PodView,
  { trialPeriodMs }: Policy,
  nowMs: number,
): boolean {
  return ready && !stopping && nowMs >= readyChangedAtMs + trialPeriodMs;
}

/** No trial holds a drain for longer than a pod may take to start, to last, and to be found failing. */
export function longestTrialMs(policy: Policy): number {
  return timingMs("slowStart", policy) + policy.trialPeriodMs + timingMs("confirmation", policy);
}

/** A pod that is known to fail holds nothing here. Either the brake is on by then, or the nodes are not at fault. */
function endOf(pod: PodView, usualMs: number, policy: Policy, nowMs: number): number {
  const endsAtMs = pod.ready
    ? pod.readyChangedAtMs + policy.trialPeriodMs
    : Math.max(troubleOf(pod, policy, nowMs, usualMs)?.provenAtMs ?? 0, pod.readyChangedAtMs) + VERDICT_LAG_MS;
  const startedAtMs = pod.phase === "pending" && pod.startedAtMs === undefined ? nowMs : startOf(pod);
  return Math.min(endsAtMs, startedAtMs + 2 * usualMs + longestTrialMs(policy));
}

export function appTrialOf(pods: readonly PodView[], { groupOfNew }: Trial, policy: Policy, nowMs: number): AppTrial {
  const living = pods.filter(({ stopping }) => !stopping);
  const byGroup = Map.groupBy(living, ({ nodeName }) => groupOfNew(nodeName));
  const usualMs = usualStartMs(byGroup.get(undefined) ?? []);
  const passedOn: string[] = [];
  const endsMs: number[] = [];
  for (const [group, own] of byGroup) {
    if (group === undefined) continue;
    if (own.some((pod) => hasLasted(pod, policy, nowMs))) passedOn.push(group);
    else endsMs.push(...own.map((pod) => endOf(pod, usualMs, policy, nowMs)).filter((atMs) => atMs > nowMs));
  }
  return { passedOn, untilMs: endsMs.length > 0 ? earliest(endsMs) : undefined };
}
