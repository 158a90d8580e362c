import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { earliest, latest, SECOND_MS } from "../../model/time.ts";
import { misfitOf } from "../../scheduling/fits.ts";
import { comingFor, expectedSince } from "../../scheduling/forecast.ts";
import type { Hold } from "../hold.ts";
import { roomFor } from "../room.ts";
import { surgeOf } from "../surge-record.ts";
import type { PodContext, PodRule } from "../view.ts";

const LONGEST_SWEEP_MS = 5 * SECOND_MS;
/** From an eviction until the successor shows among its new node's pods. */
const SCHEDULING_LAG_MS = 2 * SECOND_MS;

/** An ASG with no launch hook sends no word of a launch, so the last sweep may have missed the node that the pod needs. */
function awaitSweep(pod: PodView, { view, policy, nowMs }: PodContext): Hold | undefined {
  const { forecast, sweptAtMs = Infinity, isIncomplete } = view.outlook;
  const isResumed = view.admittedAtMs === undefined;
  const isTooLargeOrPicky = (): boolean => !forecast?.staying.some((node) => misfitOf(pod, [], node) === undefined);
  if (isIncomplete ? !isResumed : sweptAtMs >= view.startedAtMs || !isTooLargeOrPicky()) return undefined;
  const progress = "sweep";
  const untilMs = (view.heldSinceMs("room", pod, progress) ?? nowMs) + Math.min(LONGEST_SWEEP_MS, policy.roomTimeoutMs);
  const blocker = podBlocker("room", pod, "waits while lastcall looks for a node that is on its way");
  return nowMs < untilMs ? { blocker, progress, untilMs } : undefined;
}

/** Until when an evicted pod's successor may be missing from its new node. A StatefulSet's comes once the pod has gone. */
function unplacedUntilMs({ uid, owner }: PodView, { view }: PodContext): number {
  const attempt = view.attempts.get(uid);
  if (attempt?.answer.kind !== "accepted" && attempt?.answer.kind !== "pending") return -Infinity;
  return owner?.kind === "StatefulSet" ? Infinity : attempt.atMs + SCHEDULING_LAG_MS;
}

function awaitComingNode(pod: PodView, context: PodContext): Hold | undefined {
  const { view, policy, nowMs, ask, awaitAnswer, going } = context;
  const { forecast } = view.outlook;
  // A node that is overdue starts no wait. One that has begun is left to reach its cap, which is reported.
  const heldSinceMs = view.heldSinceMs("room", pod) ?? nowMs;
  const expected = forecast && expectedSince(heldSinceMs - policy.roomTimeoutMs, forecast);
  if (!expected?.coming.length) return undefined;

  const unplaced = view.workload.filter((other) => other !== pod && nowMs < unplacedUntilMs(other, context));
  const ahead = [...unplaced, ...going].filter(({ owner }) => owner !== undefined);
  const room = roomFor(pod, context, ahead);
  const coming = room === "does-not-fit" ? comingFor(pod, expected, ask, view.isEvicted) : [];
  if (room === "pending" || coming === "pending") return awaitAnswer("whether another node has room for it", pod);
  if (coming.length === 0) return undefined;
  const sinceMs = Math.min(view.drainStartedAtMs ?? nowMs, latest(coming.map((node) => node.sinceMs)));
  return {
    blocker: podBlocker("room", pod, "fits no other node, and waits for one that is on its way"),
    untilMs: sinceMs + policy.roomTimeoutMs,
    recheckAtMs: earliest(unplaced.map((other) => unplacedUntilMs(other, context))),
  };
}

/**
 * Holds a pod that fits no node for as long as one that it would fit is on its way. With none on its way the pod goes,
 * since only a Pending pod makes an autoscaler add a node.
 */
export const roomToGo: PodRule = (pod, context) => {
  const isRecreated = pod.owner !== undefined && surgeOf(pod) === undefined;
  if (!pod.ready || !isRecreated || !context.view.node.ready) return undefined;
  return awaitComingNode(pod, context) ?? awaitSweep(pod, context);
};
