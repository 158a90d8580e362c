/** What a drain does when its Node cannot be written, as behind a fail-closed webhook that is down. */
import { SECOND_MS } from "../model/time.ts";
import { mustStartAtMs } from "./deadline.ts";
import { workloadOf } from "./verdict.ts";
import type { DepartureView } from "./view.ts";

/** Long enough to tell a webhook that is down from one request that was lost. */
const PATIENCE_MS = 10 * SECOND_MS;

/**
 * When the pods are evicted with no cordon. They may land on the node again, so this waits until the alternative is a
 * power cut or a missed deadline.
 */
export function drainUnmarkedAtMs(view: DepartureView, nowMs: number): number {
  const { unwritableSinceMs, deadline } = view;
  if (unwritableSinceMs === undefined || deadline === undefined || deadline.retains) return Infinity;
  const dueAtMs = deadline.cutsPower ? -Infinity : mustStartAtMs(workloadOf(view, nowMs) ?? [], deadline);
  return Math.max(unwritableSinceMs + PATIENCE_MS, dueAtMs);
}

/** Only the deadline releases a node that could still be given a pod. */
export function mayReleaseUnmarked(view: DepartureView, nowMs: number): boolean {
  return view.cause === "hook" && nowMs >= Math.max(drainUnmarkedAtMs(view, nowMs), view.deadline?.atMs ?? Infinity);
}
