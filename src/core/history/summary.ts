/** What one rollout did. It is counted as it happens, so that it outlives the entries of its nodes. */

import { z } from "zod";
import type { Controls } from "../controls/controls.ts";
import { storedTime } from "../model/stored.ts";
import { storedBuild } from "../verdict/build.ts";

const summarySchema = z.object({
  id: z.string(),
  cause: z.string(),
  /** Those of the new nodes, and of the old. */
  groups: z.array(z.string()),
  holds: z.array(z.string()),
  from: z.array(storedBuild),
  to: z.array(storedBuild),
  at: storedTime,
  endedAt: storedTime.optional(),
  outcome: z.string(),
  /** An instance that it had yet to take at the last look. If that one stays, the rollout has stopped short. */
  awaited: z.string().optional(),
  nodes: z.number(),
  podsMoved: z.number(),
  /** By `appText`: the fewest Ready replicas, how many there should be, what its limit kept, and the seconds below that. */
  apps: z.record(z.string(), z.tuple([z.number(), z.number(), z.number(), z.number()])),
  /** How many more there were. None of them fared worse than those that are listed. */
  omittedApps: z.number().optional(),
  /** An app went unwatched for part of it, and may have fallen further than its figures say. */
  hasGaps: z.literal(true).optional(),
  exceptions: z.array(
    z.object({ exception: z.string(), app: z.string().optional(), count: z.number(), nodes: z.array(z.string()) }),
  ),
  actions: z.array(
    z.object({
      at: storedTime,
      action: z.string(),
      /** How many nodes it was for, unless it was for all. */
      count: z.number().optional(),
      nodes: z.array(z.string()),
      reason: z.string().optional(),
    }),
  ),
});

export const storedSummaries = z.array(summarySchema);
export type Summary = z.output<typeof summarySchema>;
export type AppFigures = Summary["apps"][string];

const MOST_NODES_NAMED = 3;
const MOST_EXCEPTED_APPS = 100;
const MOST_ACTIONS = 50;

export function worseOf(
  before: AppFigures | undefined,
  [ready, replicas, keeps, belowSeconds]: AppFigures,
): AppFigures {
  const [lowest = Infinity, lowestOf = replicas, kept = keeps, earlierSeconds = 0] = before ?? [];
  // The lowest count goes with the size that the app had then. Scaling up or down is no fall.
  const isLower = ready < lowest && ready * lowestOf < lowest * replicas;
  return [
    isLower ? ready : Math.min(lowest, lowestOf),
    isLower ? replicas : lowestOf,
    Math.min(kept, keeps),
    earlierSeconds + belowSeconds,
  ];
}

export function isBelowLimit([lowest, , keeps, belowSeconds]: AppFigures): boolean {
  return lowest < keeps || belowSeconds > 0;
}

export function appsWorstFirst({ apps }: Summary): [string, AppFigures][] {
  const shareOf = ([lowest, replicas]: AppFigures): number => lowest / Math.max(replicas, 1);
  return Object.entries(apps).sort(
    ([, a], [, b]) => Number(isBelowLimit(b)) - Number(isBelowLimit(a)) || b[3] - a[3] || shareOf(a) - shareOf(b),
  );
}

/** Past a number of apps, an exception is still counted, but under no app's name. */
export function withException(
  exceptions: Summary["exceptions"],
  { exception, app, node }: { exception: string; app: string | undefined; node: string | undefined },
): Summary["exceptions"] {
  const find = (name: string | undefined): Summary["exceptions"][number] | undefined =>
    exceptions.find((each) => each.exception === exception && each.app === name);
  const name = find(app) || exceptions.length < MOST_EXCEPTED_APPS ? app : undefined;
  const known = find(name);
  const nodes = [...new Set([...(known?.nodes ?? []), ...(node ? [node] : [])])].slice(0, MOST_NODES_NAMED);
  const entry = { exception, app: name, count: (known?.count ?? 0) + 1, nodes };
  return known ? exceptions.with(exceptions.indexOf(known), entry) : [...exceptions, entry];
}

/** Adds what operators have asked for while it ran. `nodeOf` names an instance of its ASGs, and no other. */
export function withActions(
  { actions, at: sinceMs, groups, holds }: Summary,
  { pauses, releases, overrules }: Controls,
  nodeOf: (instanceId: string) => string | undefined,
  nowMs: number,
): Summary["actions"] {
  const asked: { at: number; action: string; instanceId?: string | undefined; reason?: string | undefined }[] = [
    ...pauses
      .filter(({ until = Infinity }) => until > sinceMs)
      .flatMap(({ at, until = Infinity, instanceId, reason }) => [
        { at, action: "pause", instanceId, reason },
        ...(until <= nowMs ? [{ at: until, action: "resume", instanceId }] : []),
      ]),
    ...releases.filter(({ at }) => at >= sinceMs).map((release) => ({ ...release, action: "release" })),
    ...overrules
      .filter(({ at, group }) => at >= sinceMs && [...groups, ...holds].includes(group))
      .map(({ at }) => ({ at, action: "overrule" })),
  ];
  const fresh = asked
    .filter(({ instanceId }) => instanceId === undefined || nodeOf(instanceId) !== undefined)
    .filter(({ at, action }) => !actions.some((known) => known.at === at && known.action === action));
  // One command can name many nodes.
  const added = [...Map.groupBy(fresh, ({ at, action }) => `${action} ${at}`).values()].flatMap((alike) => {
    const nodes = alike.flatMap(({ instanceId }) => (instanceId && nodeOf(instanceId)) || []);
    return alike.slice(0, 1).map(({ at, action, reason }) => ({
      ...{ at, action, reason, count: nodes.length || undefined },
      nodes: nodes.slice(0, MOST_NODES_NAMED),
    }));
  });
  return [...actions, ...added].sort((a, b) => a.at - b.at).slice(-MOST_ACTIONS);
}

const MOST_SUMMARIES = 100;
/** Of the history's 240 kB. One summary may take most of it, for a cluster of about 2,000 apps. */
const MOST_BYTES = 160_000;
const MOST_BYTES_OF_APPS = 110_000;
/** What is left of an earlier rollout's apps, when a later one needs the space. */
const FEWEST_APPS = 10;

function withWorstApps(summary: Summary, mostBytes: number, most = Infinity): Summary {
  const all = appsWorstFirst(summary);
  let bytes = 0;
  const kept = all
    .slice(0, most)
    .map(([name, figures]): [string, AppFigures] => [name, [figures[0], figures[1], figures[2], Math.ceil(figures[3])]])
    .filter((entry) => {
      bytes += JSON.stringify(entry).length;
      return bytes <= mostBytes;
    });
  const omittedApps = (summary.omittedApps ?? 0) + all.length - kept.length || undefined;
  return { ...summary, apps: Object.fromEntries(kept), omittedApps };
}

/** The oldest first lose their apps, all but the worst, and then go. */
export function boundedSummaries(summaries: readonly Summary[]): Summary[] {
  const kept = summaries
    .toSorted((a, b) => (a.endedAt ?? Infinity) - (b.endedAt ?? Infinity) || a.at - b.at)
    .slice(-MOST_SUMMARIES)
    .map((summary) => withWorstApps(summary, MOST_BYTES_OF_APPS));
  const bytesOf = (summary: Summary): number => Buffer.byteLength(JSON.stringify(z.encode(summarySchema, summary)));
  let excess = kept.reduce((sum, summary) => sum + bytesOf(summary), -MOST_BYTES);
  const trimmed = kept.map((summary, index) => {
    const short =
      excess > 0 && index < kept.length - 1 ? withWorstApps(summary, MOST_BYTES_OF_APPS, FEWEST_APPS) : summary;
    excess -= short === summary ? 0 : bytesOf(summary) - bytesOf(short);
    return short;
  });
  return trimmed.filter((summary, index) => {
    if (excess <= 0 || index === trimmed.length - 1) return true;
    excess -= bytesOf(summary);
    return false;
  });
}
