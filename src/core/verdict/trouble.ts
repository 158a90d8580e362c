/** Whether one pod is failing, and from when that is sure. A failure is timed from when it began. */

import { isFailing } from "../drain/apps/pod-state.ts";
import { targetStateOf } from "../drain/apps/target-gates.ts";
import type { PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import { latest, MINUTE_MS, SECOND_MS } from "../model/time.ts";
import { timingMs } from "../model/timings.ts";

export interface Trouble {
  symptom: string;
  /** From then on, no more pods are moved until it is known what becomes of this one. */
  doubtedAtMs: number;
  provenAtMs: number;
}

/** Many pods restart once or twice while what they depend on starts on a new node. */
const RESTARTS_OF_A_LOOP = 3;
/** A pod that turned Ready later than this after its start had been Ready before, or was waiting for something else. */
const LONGEST_BELIEVED_START_MS = 30 * MINUTE_MS;
/** A kubelet's first word on a pod is that it is not Ready, and it reports a crash and its effect together. */
const ONE_STATUS_MS = 2 * SECOND_MS;

export function startOf({ startedAtMs, createdAtMs }: PodView): number {
  return startedAtMs ?? createdAtMs;
}

export function isSteady(pod: PodView, policy: Policy, nowMs: number): boolean {
  return pod.ready && nowMs >= pod.readyChangedAtMs + timingMs("confirmation", policy);
}

export function hasBeenReady(pod: PodView): boolean {
  return pod.ready || pod.readyChangedAtMs > startOf(pod) + ONE_STATUS_MS;
}

/** How long each of these pods took to turn Ready, where that still shows. */
export function startTimesMs(pods: readonly PodView[]): number[] {
  const startsMs = pods.filter(({ ready }) => ready).map((pod) => pod.readyChangedAtMs - startOf(pod));
  return startsMs.filter((startMs) => startMs < LONGEST_BELIEVED_START_MS);
}

/** How long the slowest of them took. */
export function usualStartMs(pods: readonly PodView[]): number {
  return Math.max(0, latest(startTimesMs(pods)));
}

/** Its last run was short, and ended only just now or in this very failure. Restarts of long ago are no loop. */
function isLooping(
  { restarts = 0, lastRun, ready, readyChangedAtMs }: PodView,
  policy: Policy,
  nowMs: number,
): boolean {
  const confirmMs = timingMs("confirmation", policy);
  if (restarts < RESTARTS_OF_A_LOOP || lastRun === undefined || lastRun.lastedMs >= confirmMs) return false;
  return ready ? nowMs < lastRun.endedAtMs + confirmMs : lastRun.endedAtMs >= readyChangedAtMs - ONE_STATUS_MS;
}

function gateSymptomOf(pod: PodView): string | undefined {
  const { type, reason } = pod.unmetGate ?? {};
  if (targetStateOf(pod) === "failing") return `fails its load balancer's health check with ${reason}`;
  return type && `waits for its readiness gate ${type}`;
}

/** The times may lie ahead. A pod that gives no reason may only be slow, so it gets longer. */
export function troubleOf(pod: PodView, policy: Policy, nowMs: number, usualMs?: number): Trouble | undefined {
  const { ready, restarts = 0, readyChangedAtMs } = pod;
  if (pod.stopping || pod.nodeName === undefined || pod.phase === "finished") return undefined;
  // A pod may have waited hours for a node, so its age says nothing until its kubelet has taken it on.
  const isUnreported = pod.startedAtMs === undefined && pod.phase === "pending" && readyChangedAtMs === 0;
  const changedAtMs = isUnreported ? nowMs : Math.max(readyChangedAtMs, startOf(pod));
  const confirmMs = timingMs("confirmation", policy);
  const loops = isLooping(pod, policy, nowMs);
  // A pod in a crash loop can be Ready for a moment after each start.
  if (ready) return loops ? { symptom: "keeps restarting", doubtedAtMs: changedAtMs, provenAtMs: Infinity } : undefined;

  const slowMs = 2 * (usualMs ?? 0);
  const hasCrashed = restarts > 0 && (pod.lastRun?.endedAtMs ?? Infinity) >= changedAtMs - ONE_STATUS_MS;
  const reason = isFailing(pod, false) ? pod.waitingReason : hasCrashed ? "keeps restarting" : undefined;
  if (reason !== undefined || hasBeenReady(pod)) {
    // One that has restarted only once or twice may be in the middle of a slow start.
    const allowanceMs = isFailing(pod, false) ? confirmMs : Math.max(confirmMs, slowMs);
    const provenAtMs = loops ? startOf(pod) + confirmMs : changedAtMs + allowanceMs;
    return { symptom: reason ?? gateSymptomOf(pod) ?? "stops being Ready", doubtedAtMs: changedAtMs, provenAtMs };
  }
  const patienceMs = timingMs("slowStart", policy);
  // Until its container runs, it may be pulling an image that the old nodes had at hand.
  const isComparable = usualMs !== undefined && pod.hasRunningContainer;
  const doubtMs = isComparable ? Math.min(patienceMs, Math.max(confirmMs / 2, slowMs)) : patienceMs;
  return {
    symptom: gateSymptomOf(pod) ?? "never Ready",
    doubtedAtMs: changedAtMs + doubtMs,
    provenAtMs: changedAtMs + Math.max(patienceMs, slowMs),
  };
}

export function isInDoubt(pod: PodView, policy: Policy, nowMs: number, usualMs?: number): boolean {
  return nowMs >= (troubleOf(pod, policy, nowMs, usualMs)?.doubtedAtMs ?? Infinity);
}

/** It had served for a good while, so that its node is not the likeliest cause of its failure. */
export function hasFailedLate(pod: PodView, policy: Policy, nowMs: number): boolean {
  return pod.readyChangedAtMs > startOf(pod) + timingMs("slowStart", policy) && !isLooping(pod, policy, nowMs);
}
