/** How an app stood before any drain touched it, which tells the harm that it had already from the harm of a drain. */

import type { PodView } from "../../model/cluster.ts";
import { earliest, SECOND_MS } from "../../model/time.ts";
import type { Baseline, Progress } from "../record.ts";
import type { App } from "./app.ts";

/** The waits for another pod of the same app. */
export const APP_WAITS = ["max-unavailable", "last-replica", "surge"];

export function wasBroken({ broken = 0, missing = 0 }: Baseline): boolean {
  return broken + missing > 0;
}

/** How many pods it lacks, given that it has this many. */
export function shortfallOf({ replicas = 0, expectedPods }: App, pods: number): number {
  return Math.max(0, Math.max(replicas, expectedPods) - pods);
}

/** Creation times are cut to whole seconds. */
export function isCreatedSince(atMs: number, { createdAtMs }: PodView): boolean {
  return createdAtMs > atMs - SECOND_MS;
}

/** An operator may take a while to replace a Terminating pod. */
function awaitedSuccessors({ pods }: App): number {
  const terminating = pods.filter(({ stopping }) => stopping);
  const sinceMs = earliest(terminating.map(({ stopping }) => stopping?.sinceMs));
  return Math.max(0, terminating.length - pods.filter((pod) => !pod.stopping && isCreatedSince(sinceMs, pod)).length);
}

export interface BaselineFacts {
  known: Baseline | undefined;
  broken: readonly PodView[];
  /** Without surged pods: one that serves beside its copy is no sign of recovery. */
  available: number;
  /** How many pods the app is kept from creating. */
  blocked: number;
  fencedAtMs: number;
}

/** A baseline that is known stands, with whatever the app has grown by or has recovered since. */
export function baselineOf(app: App, facts: BaselineFacts, nowMs: number): Baseline {
  const { known, available } = facts;
  const living = app.pods.filter(({ stopping }) => !stopping).length;
  const pods =
    app.replicas === undefined ? Math.max(living, known?.pods ?? living + awaitedSuccessors(app)) : undefined;
  if (known !== undefined) {
    const unavailable = Math.max(shortfallOf(app, available), (pods ?? 0) - available);
    const still = (lost = 0): number | undefined => Math.min(lost, unavailable) || undefined;
    return { ...known, pods, broken: still(known.broken), missing: still(known.missing) };
  }
  // What has failed since this node was cordoned may be the doing of a drain, whose baseline a restart has lost.
  const broken = facts.broken.filter((pod) => !isCreatedSince(facts.fencedAtMs, pod)).length;
  return { at: nowMs, available, pods, broken: broken || undefined, missing: facts.blocked || undefined };
}

/** That an app was healthy is worth a write only once the node waits for one, and its record is being written anyway. */
export function baselinesToStore(
  baselines: ReadonlyMap<string, Baseline>,
  progress: Progress | undefined,
): [string, Baseline][] {
  const isWaiting = progress?.blockers.some(({ kind }) => APP_WAITS.includes(kind));
  return [...baselines].filter(([, baseline]) => isWaiting || baseline.pods || wasBroken(baseline));
}
