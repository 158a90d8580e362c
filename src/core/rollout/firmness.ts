/** How firm the outdated taint is. A soft one alone lets pods land on doomed nodes; a hard one alone can wedge a cluster. */
import type { NodeView, PodView, Selector } from "../cluster.ts";
import { mayRunOn, placementAllows } from "../selectors.ts";
import { earliest, latest, MINUTE_MS, SECOND_MS } from "../time.ts";
import { isOutdatedTaint } from "./marks.ts";
import type { Turnover } from "./turnover.ts";

export interface StuckPod {
  pod: PodView;
  sinceMs: number;
  /** One for each of its volumes. */
  volumePlacements: readonly (readonly Selector[])[];
}

export interface FirmnessFacts {
  turnover: Turnover;
  stuck: readonly StuckPod[];
  capacityComing: boolean;
  /** By zone, when it was softened. */
  softened: ReadonlyMap<string, number>;
  roomTimeoutMs: number;
}

export interface Firmness {
  /** False means soft everywhere. */
  hard: boolean;
  softened: Map<string, number>;
  wakeAtMs: number;
}

/** Long enough for cluster-autoscaler to ask for a node, and for a sweep to see that it has. */
export function patienceMs(roomTimeoutMs: number): number {
  return Math.min(MINUTE_MS, roomTimeoutMs / 4);
}

function zonesThatWouldTake({ pod, volumePlacements }: StuckPod, nodes: readonly NodeView[]): string[] {
  const wouldTake = (node: NodeView): boolean =>
    node.ready &&
    !node.cordoned &&
    pod.requests.cpuMillis <= node.allocatable.cpuMillis &&
    pod.requests.memoryBytes <= node.allocatable.memoryBytes &&
    mayRunOn(pod, node, isOutdatedTaint) &&
    volumePlacements.every((placement) => placementAllows(placement, node));
  return [...new Set(nodes.filter(wouldTake).map(({ zone }) => zone ?? ""))].sort();
}

export function firmnessOf(facts: FirmnessFacts, nowMs: number): Firmness {
  const { turnover, capacityComing, roomTimeoutMs } = facts;
  const newestReadyAtMs = latest(
    turnover.replacements.filter(({ ready }) => ready).map((node) => node.readyChangedAtMs),
  );
  if (turnover.paused || newestReadyAtMs === -Infinity) return { hard: false, softened: new Map(), wakeAtMs: Infinity };

  // A pod that could not be scheduled before the turnover began is not stuck on our taint.
  const stuck = facts.stuck
    .filter(({ sinceMs }) => sinceMs > turnover.startedAtMs - SECOND_MS)
    .map((each) => ({ sinceMs: each.sinceMs, zones: zonesThatWouldTake(each, turnover.outdated) }));
  const softened = new Map(
    [...facts.softened].filter(
      ([zone, atMs]) => newestReadyAtMs <= atMs || stuck.some(({ zones }) => zones.includes(zone)),
    ),
  );

  const wakesMs: number[] = [];
  for (const { sinceMs, zones } of stuck) {
    const next = zones.find((zone) => !softened.has(zone));
    if (next === undefined) continue;
    const firstAtMs = sinceMs + (capacityComing ? roomTimeoutMs : patienceMs(roomTimeoutMs));
    // The zone softened last gets a moment to take the pod before another is opened.
    const dueAtMs = Math.max(
      firstAtMs,
      latest(zones.map((zone) => softened.get(zone))) + patienceMs(roomTimeoutMs) / 2,
    );
    if (nowMs >= dueAtMs) softened.set(next, nowMs);
    wakesMs.push(nowMs >= dueAtMs ? nowMs + patienceMs(roomTimeoutMs) / 2 : dueAtMs);
  }
  return { hard: true, softened, wakeAtMs: earliest(wakesMs) };
}
