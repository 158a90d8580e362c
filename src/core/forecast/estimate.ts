/** How long a rollout will take, and what most of that time is spent on. */

import { countOf } from "../model/text.ts";
import { formatDuration, latest, SECOND_MS } from "../model/time.ts";
import type { Batch } from "./batches.ts";
import { type DrainFacts, type Mover, PaperDrains } from "./drains.ts";

/** This shape is JSON output, which programs rely on: add fields, and change none. */
export interface Estimate {
  seconds: number;
  /** An app, such as `Deployment shop/web`, or `AWS`. */
  bottleneck: string;
  reason: string;
  /** Something holds a node or will, for a time that cannot be known and is not counted. */
  excludesHolds: boolean;
}

/** Batches that follow one another. Several lanes run side by side. */
interface Lane {
  batches: readonly Batch[];
  played: number;
  nextAtMs: number;
  drainedAtMs: number;
  /** The time by which each app has lengthened it. */
  costsMs: Map<Mover, number>;
}

function playNext(lane: Lane, batch: Batch, drains: PaperDrains): void {
  const { members, leadMs, connectionsMs, pauseMs, strideMs, gapMs, awaitsStarts } = batch;
  const beginsAtMs = Math.max(lane.nextAtMs + leadMs, lane.played > 0 ? lane.drainedAtMs + (gapMs ?? -Infinity) : 0);
  let atMs = Math.max(lane.drainedAtMs, beginsAtMs + connectionsMs);
  for (const { node } of members) {
    const { atMs: drainedAtMs, slowest } = drains.drain(node?.name ?? "", beginsAtMs, awaitsStarts);
    if (drainedAtMs <= atMs) continue;
    if (slowest) lane.costsMs.set(slowest, (lane.costsMs.get(slowest) ?? 0) + drainedAtMs - atMs);
    atMs = drainedAtMs;
  }
  lane.played += 1;
  lane.drainedAtMs = atMs;
  lane.nextAtMs = Math.max(atMs + (pauseMs ?? -Infinity), beginsAtMs - leadMs + strideMs);
}

function appReason({ forecasted: { pods, mostDown, forecast }, startMs }: Mover): string {
  const atOnce = Math.min(pods.length, Math.max(1, mostDown + forecast.copies));
  const pace = pods.length > atOnce ? `, ${atOnce} at a time` : "";
  return `it moves ${countOf(pods.length, "pod")}${pace}, and one takes about ${formatDuration(startMs)} to start`;
}

function awsReason({ batches }: Lane): string {
  const longest = (pick: (batch: Batch) => number): number => Math.max(0, latest(batches.map(pick)));
  const parts = [
    [longest(({ leadMs }) => leadMs), "to launch and get ready"],
    [longest(({ connectionsMs }) => connectionsMs), "for connections to drain"],
    [longest(({ pauseMs = 0 }) => pauseMs), "of pause"],
  ] as const;
  const named = parts.flatMap(([ms, what]) => (ms >= 10 * SECOND_MS ? `${formatDuration(ms)} ${what}` : []));
  const count = `${batches.length} ${batches.length === 1 ? "batch" : "batches"}`;
  return `${count}${named.length > 0 ? `, with ${named.join(", and ")}` : ""}`;
}

export function estimateOf(courses: readonly (readonly Batch[])[], facts: DrainFacts): Estimate | undefined {
  const drains = new PaperDrains(facts);
  const lanes = courses.map(
    (batches): Lane => ({ batches, played: 0, nextAtMs: 0, drainedAtMs: 0, costsMs: new Map() }),
  );
  // In order of time, since lanes can share an app.
  for (;;) {
    const [lane] = lanes
      .filter(({ batches, played }) => played < batches.length)
      .sort((a, b) => a.nextAtMs - b.nextAtMs);
    const batch = lane?.batches[lane.played];
    if (lane === undefined || batch === undefined) break;
    playNext(lane, batch, drains);
  }
  const [longest] = lanes.filter(({ played }) => played > 0).sort((a, b) => b.nextAtMs - a.nextAtMs);
  if (longest === undefined) return undefined;
  const totalMs = Math.max(longest.nextAtMs, longest.drainedAtMs);
  const costs = [...longest.costsMs].sort(([, a], [, b]) => b - a);
  const awsMs = totalMs - costs.reduce((sumMs, [, costMs]) => sumMs + costMs, 0);
  const [worst] = awsMs * 2 < totalMs ? costs : [];
  return {
    seconds: Math.round(totalMs / SECOND_MS),
    bottleneck: worst ? worst[0].name : "AWS",
    reason: worst ? appReason(worst[0]) : awsReason(longest),
    excludesHolds: facts.apps.some(({ forecast }) =>
      forecast.waitsFor.some(({ prospect }) => prospect === "held" || prospect === "operator"),
    ),
  };
}
