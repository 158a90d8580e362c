import { z } from "zod";
import { leaseValue } from "../leader/lease-value.ts";
import type { NodeView } from "../model/cluster.ts";
import type { Group, Refresh } from "../model/fleet.ts";
import type { EventName } from "../model/reports.ts";
import { storedFormat, storedTime } from "../model/stored.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { rolloutOf } from "../rollout/state.ts";
import { boundedSummaries, storedSummaries } from "./summary.ts";
import { tallySchema } from "./tally.ts";

/** What has happened, on a Lease of its own, so that it outlives the Nodes and needs no controller to read. */

export const HISTORY_LEASE_NAME = "lastcall-history";

const departure = tallySchema.extend({
  instanceId: z.string(),
  node: z.string().optional(),
  group: z.string().optional(),
  drainStartedAt: storedTime.optional(),
  endedAt: storedTime,
  /** Inferred: AWS does not say which instance took whose place. */
  replacement: z.string().optional(),
});

const event = z.object({
  at: storedTime,
  event: z.string(),
  group: z.string().optional(),
  node: z.string().optional(),
  text: z.string(),
});

const schema = z.object({
  v: z.literal(1),
  /** Oldest first. */
  departures: z.array(departure),
  events: z.array(event),
  /** Absent until there has been one. */
  rollouts: storedSummaries.optional(),
  /** Entries up to then have been dropped for lack of space. */
  droppedUntil: storedTime.optional(),
});

export type History = z.output<typeof schema>;
export type PastDeparture = z.output<typeof departure>;
export type PastEvent = z.output<typeof event>;

export const HISTORY = leaseValue("lastcall/history", storedFormat(schema), { v: 1, departures: [], events: [] });

export const EVENTS_KEPT: readonly EventName[] = [
  ...(["BrakeApplied", "BrakeLifted", "BadImage", "RepairStopped", "Paused", "Resumed"] as const),
  ...(["RefreshStarted", "RefreshSuspended", "RebuildStalled", "RefreshCancelled"] as const),
];

/** A Lease's annotations hold 256 KiB in all. */
const MOST_BYTES = 240_000;
const MOST_EVENTS = 50;

/** A new leader says again what is in force. */
function isRepeat(events: readonly PastEvent[], { event, group, node, text }: PastEvent): boolean {
  if (event !== "Paused" && event !== "RepairStopped") return false;
  return events.findLast((each) => each.group === group && each.node === node)?.text === text;
}

/** Adding the same twice changes nothing, since a write whose reply was lost is made again. */
export function withEntries(history: History, added: Pick<History, "departures" | "events" | "rollouts">): History {
  const keyOf = ({ instanceId, since }: PastDeparture): string => `${instanceId} ${since}`;
  const departures = [
    ...new Map([...history.departures, ...added.departures].map((each) => [keyOf(each), each])).values(),
  ];
  const events = [...history.events];
  for (const each of added.events)
    if (!isRepeat(events, each) && !events.some(({ at, text }) => at === each.at && text === each.text))
      events.push(each);
  const summaries = [...(history.rollouts ?? []), ...(added.rollouts ?? [])];
  const rollouts = boundedSummaries([...new Map(summaries.map((each) => [`${each.id} ${each.at}`, each])).values()]);
  return bounded({
    ...history,
    ...(rollouts.length > 0 && { rollouts }),
    departures: departures.sort((a, b) => a.endedAt - b.endedAt),
    events: events.slice(-MOST_EVENTS),
  });
}

function bounded(history: History): History {
  const excess = Buffer.byteLength(HISTORY.write(history)) / MOST_BYTES - 1;
  if (excess <= 0 || history.departures.length === 0) return history;
  const count = Math.ceil((history.departures.length * excess) / (1 + excess));
  return bounded({
    ...history,
    departures: history.departures.slice(count),
    droppedUntil: history.departures[count - 1]?.endedAt,
  });
}

export function isReplaced({ cause, group }: PastDeparture): boolean {
  return group !== undefined && cause !== "scale-in" && cause !== "cutover";
}

/** A refresh or a rotation may launch first. For any other cause, the replacement comes after the hook opens. */
export function launchedFromMs(
  { cause, since }: PastDeparture,
  group: Group | undefined,
  refresh: Refresh | undefined,
): number {
  const rotatedAtMs = (rolloutOf(group)?.at ?? Infinity) * SECOND_MS;
  return earliest([
    since,
    cause === "refresh" ? refresh?.startedAtMs : undefined,
    cause === "rotate" ? rotatedAtMs : undefined,
  ]);
}

/** The oldest of the candidates that came up since then, in the departed node's zone if there is one. */
export function replacementAmong(
  candidates: readonly NodeView[],
  fromMs: number,
  zone: string | undefined,
): string | undefined {
  return candidates
    .filter(({ createdAtMs }) => createdAtMs + SECOND_MS > fromMs)
    .sort((a, b) => Number(b.zone === zone) - Number(a.zone === zone) || a.createdAtMs - b.createdAtMs)[0]?.name;
}
