/** Which summary a rollout's record belongs to, when it is over, and how it has turned out. */

import type { GroupState } from "../model/capacity.ts";
import { isRefreshActive, isStaying } from "../model/fleet.ts";
import { latest, SECOND_MS } from "../model/time.ts";
import { rolloutOf, wantOf } from "../rollout/state.ts";
import { isAmong } from "../verdict/build.ts";
import { membersOf } from "../verdict/find-rollouts.ts";
import { isOldIn, kindOf, type RolloutRecord } from "../verdict/rollout-record.ts";
import type { Summary } from "./summary.ts";

const REFRESH_OUTCOMES: Readonly<Record<string, string>> = {
  ...{ Successful: "succeeded", Cancelled: "stopped", Failed: "failed" },
  ...{ RollbackSuccessful: "rolled-back", RollbackFailed: "failed" },
};

/** The last node's entry is made a moment after its hook has closed. */
const LAST_ENTRY_MS = 5 * SECOND_MS;
const MOST_BUILDS = 10;

/** The policy has a record for each node, and those that follow one another are one rollout. */
export function isSummaryOf(summary: Summary, { id, cause, group, holds, at }: RolloutRecord): boolean {
  if (cause === "policy") return summary.cause === cause && summary.groups.includes(group) && !summary.endedAt;
  // A cutover's last step is to scale its old ASGs to zero.
  const isLastStep =
    cause === "scale-to-zero" && summary.cause === "cutover" && holds.every((name) => summary.holds.includes(name));
  return (summary.id === id || isLastStep) && at <= (summary.endedAt ?? Infinity);
}

export function newSummary({ id, cause, at }: RolloutRecord): Summary {
  return {
    ...{ id, cause, at, outcome: "under-way", groups: [], holds: [], from: [], to: [] },
    ...{ nodes: 0, podsMoved: 0, apps: {}, exceptions: [], actions: [] },
  };
}

function awaitedBy(record: RolloutRecord, groups: ReadonlyMap<string, GroupState>): string | undefined {
  if (record.cause !== "rotate" && record.cause !== "cutover" && record.cause !== "rolling-update") return undefined;
  const state = rolloutOf(groups.get(record.group)?.group);
  return membersOf(record.holds, groups).find((member) => {
    const isChosen = record.cause !== "rotate" || (wantOf(member.node, state) ?? "keep") !== "keep";
    return isChosen && isStaying(member.instance) && isOldIn(record, member);
  })?.instance.id;
}

export interface OutcomeFacts {
  /** Those of this summary. None is left once it has lingered, or another rollout has taken its ASG. */
  records: readonly RolloutRecord[];
  groups: ReadonlyMap<string, GroupState>;
  /** One of its apps is still below its limit. */
  isRecovering: boolean;
  /** When its cause was last seen to be over. */
  restedAtMs: number | undefined;
  nowMs: number;
}

export function advanced(summary: Summary, facts: OutcomeFacts): { summary: Summary; wakeAtMs: number } {
  const { records, groups, isRecovering, restedAtMs, nowMs } = facts;
  const union = <Item>(known: readonly Item[], added: readonly Item[]): Item[] => [...new Set([...known, ...added])];
  // A build that was known by its version alone gives way to the same with its AMI.
  const builds = (side: "from" | "to"): Summary["from"] =>
    [...records.flatMap((record) => record[side] ?? []), ...summary[side]]
      .filter((build, index, all) => !isAmong(all.slice(0, index), build))
      .slice(0, MOST_BUILDS);
  const awaited =
    records
      .values()
      .map((record) => awaitedBy(record, groups))
      .find(Boolean) ?? summary.awaited;
  const own = records.find(({ id }) => id === summary.id);
  const followed = {
    ...{ ...summary, awaited, from: builds("from"), to: builds("to") },
    cause: own ? kindOf(own) : summary.cause,
    groups: union(
      summary.groups,
      records.map(({ group }) => group),
    ),
    holds: union(
      summary.holds,
      records.flatMap(({ holds }) => holds),
    ),
  };

  const refresh = followed.groups.map((name) => groups.get(name)?.refresh).find((each) => each?.id === summary.id);
  const hasStoppedShort = membersOf(followed.holds, groups).some(
    ({ instance }) => instance.id === awaited && isStaying(instance),
  );
  const hasFailed =
    records.length > 0 ? records.some(({ verdict }) => verdict === "failed") : summary.outcome === "failed";
  // Nothing says whether another node will follow, so such a rollout is over only when its record has lingered.
  const mayGoOn = records.some(({ cause }) => cause === "policy" || (cause === "rolling-update" && hasStoppedShort));
  const overAtMs = mayGoOn ? Infinity : latest(records.map(({ endedAt = Infinity }) => endedAt + LAST_ENTRY_MS));
  const isOver = !isRefreshActive(refresh) && nowMs >= overAtMs && !(isRecovering && records.length > 0);
  const wakeAtMs = nowMs < overAtMs ? overAtMs : Infinity;
  if (!isOver)
    return { wakeAtMs, summary: { ...followed, endedAt: undefined, outcome: hasFailed ? "failed" : "under-way" } };

  // A refresh counts as successful only on the word of AWS, which says no more of it once another has begun.
  const isUnfinished = hasStoppedShort || summary.cause === "refresh";
  const ofRefresh = REFRESH_OUTCOMES[refresh?.status ?? ""];
  const outcome =
    hasFailed && ofRefresh !== "rolled-back" ? "failed" : (ofRefresh ?? (isUnfinished ? "stopped" : "succeeded"));
  return { wakeAtMs, summary: { ...followed, outcome, endedAt: restedAtMs ?? nowMs } };
}
