/** The instances that have left the awaited ASGs, and what is still known of the apps that they ran. */
import { isBestEffortGroup } from "../drain/annotations.ts";
import type { DepartureRecord, Moved } from "../drain/record.ts";
import type { PastDeparture } from "../history/history.ts";
import { MOST_APPS } from "../history/tally.ts";
import type { Activity } from "../model/fleet.ts";
import { earliest, latest } from "../model/time.ts";
import type { GroupSurvey } from "../rollout/snapshot.ts";

export interface Departed {
  instanceId: string;
  group: string;
  /** As the history words it. Undefined if the controller had no part in it. */
  cause: string | undefined;
  startedAtMs: number;
  /** The last time that it is known to have been there. */
  lastSeenAtMs: number;
  /** The controller has finished with it. */
  isInHistory: boolean;
  node: string | undefined;
  /** Exact, but it goes with the Node. */
  moves: readonly Moved[];
  /** By `appNameOf`, for want of the Node's record. */
  appNames: readonly string[];
  /** Otherwise its apps can only be told by when their pods were created. */
  areAppsKnown: boolean;
}

/** An instance that some look showed in its ASG. */
export interface Sighting {
  group: string;
  node: string | undefined;
  atMs: number;
  /** When it was first seen to be leaving. */
  leavingAtMs: number | undefined;
  isBestEffort: boolean;
}

export interface Traces {
  groupNames: readonly string[];
  groups: readonly GroupSurvey[];
  activities: ReadonlyMap<string, readonly Activity[]>;
  history: readonly PastDeparture[];
  /** By instance id, as are the records: the last that each Node had. */
  sightings: ReadonlyMap<string, Sighting>;
  records: ReadonlyMap<string, DepartureRecord>;
}

export function departedSince(sinceMs: number, traces: Traces): Departed[] {
  const { groupNames, groups, activities, history, sightings, records } = traces;
  const surveys = new Map(groups.map((survey) => [survey.group.name, survey]));
  const past = new Map(history.map((left) => [left.instanceId, left]));
  const terminations = [...activities].flatMap(([group, all]) =>
    all.flatMap(({ transition, status, instanceId, startedAtMs }) =>
      transition === "terminate" && status !== "failed" && instanceId ? { instanceId, group, startedAtMs } : [],
    ),
  );
  const terminatedAtMs = new Map(terminations.map(({ instanceId, startedAtMs }) => [instanceId, startedAtMs]));
  const groupOf = new Map([
    ...history.flatMap(({ instanceId, group }) => (group && groupNames.includes(group) ? [[instanceId, group]] : [])),
    ...terminations.map(({ instanceId, group }) => [instanceId, group]),
    // One that vanishes from an ASG without any sign of leaving has been detached, and still runs its pods.
    ...[...sightings].flatMap(([id, { group, leavingAtMs }]) =>
      leavingAtMs !== undefined || !surveys.has(group) ? [[id, group]] : [],
    ),
  ] as [string, string][]);
  return [...groupOf].flatMap(([instanceId, group]): Departed[] => {
    const [left, seen, record] = [past.get(instanceId), sightings.get(instanceId), records.get(instanceId)];
    const startsMs = [terminatedAtMs.get(instanceId), left?.since, record?.tally?.since, seen?.leavingAtMs];
    const lastSeenAtMs = latest([...startsMs, left?.endedAt, seen?.leavingAtMs === undefined ? undefined : seen.atMs]);
    const endMs = surveys.has(group) ? lastSeenAtMs : latest([lastSeenAtMs, seen?.atMs]);
    if (endMs < sinceMs) return [];
    const isWaived = seen?.isBestEffort ?? isBestEffortGroup(surveys.get(group)?.group);
    const hasRecord = record?.drainStartedAt !== undefined;
    const appNames = hasRecord || isWaived ? [] : Object.keys(left?.lowest ?? {});
    const isHistoryComplete = left?.exceptions.length === 0 && appNames.length < MOST_APPS;
    return [
      {
        ...{ instanceId, group, appNames, lastSeenAtMs: endMs },
        cause: left?.cause ?? record?.tally?.cause,
        startedAtMs: earliest([...startsMs, endMs]),
        isInHistory: left !== undefined,
        node: left?.node ?? seen?.node,
        moves: isWaived ? [] : (record?.moves ?? []),
        areAppsKnown: isWaived || hasRecord || isHistoryComplete,
      },
    ];
  });
}
