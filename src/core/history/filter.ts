/** The part of the history that someone has asked for. */

import type { History } from "./history.ts";
import type { Summary } from "./summary.ts";
import { appNamedBy, groupsOf } from "./summary-text.ts";

/** In lower case. What is left out matches anything. */
export interface AppPattern {
  name: string;
  namespace?: string;
  kind?: string;
}

export interface HistoryFilter {
  fromMs: number;
  apps: readonly AppPattern[] | undefined;
  groups: readonly string[] | undefined;
}

/** A node's entry gives an app as `namespace/name`, with no kind. */
function isAmong(patterns: readonly AppPattern[], text: string): boolean {
  const { kind, namespace, name } = appNamedBy(text.includes(" ") ? text : ` ${text}`);
  const kinds = [undefined, kind.toLowerCase(), `${kind.toLowerCase()}s`];
  const isKnownKind = (pattern: AppPattern): boolean => pattern.kind === undefined || WORKLOAD_KINDS.test(pattern.kind);
  return patterns.some(
    (pattern) =>
      pattern.name === name &&
      (pattern.namespace ?? namespace) === namespace &&
      (kind === "" ? pattern.namespace !== undefined || isKnownKind(pattern) : kinds.includes(pattern.kind)),
  );
}

const WORKLOAD_KINDS = /^(deployment|statefulset|replicaset|rollout|replicationcontroller)s?$/;

function narrowed(summary: Summary, patterns: readonly AppPattern[]): Summary[] {
  const apps = Object.fromEntries(Object.entries(summary.apps).filter(([text]) => isAmong(patterns, text)));
  const exceptions = summary.exceptions.filter(({ app }) => app !== undefined && isAmong(patterns, app));
  const isListed = Object.keys(apps).length + exceptions.length > 0;
  // It may be among those that were left out.
  return isListed || summary.omittedApps
    ? [{ ...summary, apps, exceptions, ...(isListed && { omittedApps: undefined }) }]
    : [];
}

export function filtered(history: History, { fromMs, apps, groups }: HistoryFilter): History {
  const wanted = groups?.map((name) => name.toLowerCase());
  const isWanted = (group = ""): boolean => wanted?.includes(group.toLowerCase()) ?? true;
  const rollouts = (history.rollouts ?? [])
    .filter((summary) => (summary.endedAt ?? Infinity) >= fromMs && groupsOf(summary).some(isWanted))
    .flatMap((summary) => (apps ? narrowed(summary, apps) : summary));
  const departures = history.departures
    .filter(({ endedAt, group }) => endedAt >= fromMs && isWanted(group))
    .flatMap((left) => {
      const lowest = apps && Object.entries(left.lowest).filter(([text]) => isAmong(apps, text));
      return lowest === undefined ? left : lowest.length > 0 ? { ...left, lowest: Object.fromEntries(lowest) } : [];
    });
  // One with no ASG, such as a pause, concerns them all.
  const events = history.events.filter(
    ({ at, group, text }) =>
      at >= fromMs &&
      (group === undefined || isWanted(group)) &&
      (apps === undefined || !!text.match(/[a-z0-9-]+\/[a-z0-9.-]*[a-z0-9]/g)?.some((name) => isAmong(apps, name))),
  );
  const { v, droppedUntil } = history;
  const isGapInView = droppedUntil !== undefined && droppedUntil >= fromMs;
  return { v, rollouts, departures, events, droppedUntil: isGapInView ? droppedUntil : undefined };
}
