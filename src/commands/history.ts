import { formatSeconds } from "../core/diagnosis/status.ts";
import { filtered } from "../core/history/filter.ts";
import type { History, PastDeparture, PastEvent } from "../core/history/history.ts";
import { HISTORY, HISTORY_LEASE_NAME } from "../core/history/history.ts";
import { appsWorstFirst, type Summary } from "../core/history/summary.ts";
import {
  appFiguresText,
  appNamedBy,
  exceptionText,
  groupsOf,
  headlineOf,
  limitsText,
  summaryJson,
} from "../core/history/summary-text.ts";
import { countOf } from "../core/model/text.ts";
import { formatDuration, formatTime } from "../core/model/time.ts";
import { buildsText } from "../core/verdict/build.ts";
import type { HistoryFlags } from "./cli/control-flags.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import { EXIT } from "./cli/exit-codes.ts";
import { nearMatches } from "./cli/near-matches.ts";
import { openDesk } from "./controls/desk.ts";
import { hanging, paragraph, Terminal } from "./render/terminal.ts";

/** The JSON output, which programs rely on: add fields, and change none. */
function departureJson(left: PastDeparture): object {
  const {
    node = null,
    instanceId,
    group = null,
    cause,
    replacement = null,
    podsMoved,
    waitedSeconds,
    exceptions,
  } = left;
  return {
    ...{ node, instanceId, group, cause },
    startedAt: formatTime(left.since),
    drainStartedAt: left.drainStartedAt === undefined ? null : formatTime(left.drainStartedAt),
    endedAt: formatTime(left.endedAt),
    ...{ replacement, podsMoved },
    apps: Object.entries(left.lowest).map(([name, [lowestReady, replicas]]) => ({ name, lowestReady, replicas })),
    ...{ waitedSeconds, exceptions },
  };
}

function eventJson({ at, event, group, node, text }: PastEvent): object {
  return { time: formatTime(at), event, group: group ?? null, node: node ?? null, message: text };
}

function departureLines(left: PastDeparture): string[] {
  const { node, instanceId, group, cause, replacement, podsMoved, since, endedAt } = left;
  const apps = Object.entries(left.lowest).map(([name, [ready, replicas]]) => `${name} ${ready}/${replicas}`);
  const waits = Object.entries(left.waitedSeconds)
    .sort(([, a], [, b]) => b - a)
    .map(([kind, seconds]) => `${kind} ${formatSeconds(seconds)}`);
  const summary = `${node ?? instanceId} left${group ? ` ${group}` : ""} (${cause}) after ${formatDuration(endedAt - since)}; ${countOf(podsMoved, "pod")} moved`;
  const fields = {
    replacement,
    "lowest Ready": apps.join(", "),
    waits: waits.join(", "),
    exceptions: left.exceptions.join(", "),
  };
  return entryLines(endedAt, summary, fields);
}

function entryLines(
  atMs: number,
  headline: string,
  fields: Record<string, string | readonly string[] | undefined>,
): string[] {
  return [
    hanging(`${formatTime(atMs)}  `, headline, "bold"),
    ...Object.entries(fields).flatMap(([label, texts]) =>
      [texts || []]
        .flat()
        .map((text, index) =>
          hanging(`  ${(index === 0 ? label : "").padEnd(14)}`, text, label === "exceptions" ? "yellow" : "dim"),
        ),
    ),
  ];
}

const MOST_LINES_OF_A_FIELD = 10;

function capped(texts: readonly string[]): string[] {
  const rest = texts.length - MOST_LINES_OF_A_FIELD;
  return [
    ...texts.slice(0, MOST_LINES_OF_A_FIELD),
    ...(rest > 0 ? [`and ${rest} more; --output json lists them`] : []),
  ];
}

function actionText({ at, action, count = 0, nodes, reason }: Summary["actions"][number]): string {
  const scope =
    count > 0 ? ` of ${nodes.join(", ")}${count > nodes.length ? ` and ${count - nodes.length} more` : ""}` : "";
  return `${action}${scope} at ${formatTime(at)}${reason ? `: ${reason}` : ""}`;
}

function summaryLines(summary: Summary, nowMs: number): string[] {
  const { omittedApps = 0, endedAt = nowMs } = summary;
  const apps = appsWorstFirst(summary);
  return entryLines(endedAt, `Rollout: ${headlineOf(summary, nowMs)}`, {
    from: buildsText(summary.from),
    to: buildsText(summary.to),
    apps: apps.length === 0 && omittedApps > 0 ? undefined : limitsText(summary),
    "lowest Ready": capped(apps.map(appFiguresText)),
    "not listed":
      omittedApps > 0 ? `${countOf(omittedApps, "app")}, none of which fared worse than those on record` : undefined,
    exceptions: capped(summary.exceptions.map(exceptionText)),
    operators: capped(summary.actions.map(actionText)),
  });
}

function eventLine({ at, event, node, text }: PastEvent): string {
  return hanging(`${formatTime(at)}  `, `${event}${node ? ` ${node}` : ""}: ${text}`, "yellow");
}

function nothingText({ since, app, group }: HistoryFlags, { rollouts = [], departures }: History): string {
  const period = since ? ` in the last ${formatDuration(since)}` : "";
  if (!app && !group) return since ? `Nothing has happened${period}.` : "Nothing is on record.";
  const knownApps = [
    ...rollouts.flatMap(({ apps }) => Object.keys(apps).map((text) => appNamedBy(text).name)),
    ...departures.flatMap(({ lowest }) => Object.keys(lowest).map((text) => text.replace(/.*\//, ""))),
  ];
  const knownGroups = [...rollouts.flatMap(groupsOf), ...departures.flatMap((left) => left.group ?? [])];
  const near = [
    ...(app ?? []).map(({ name }) => nearMatches(name, [...new Set(knownApps)])),
    ...(group ?? []).map((name) => nearMatches(name, [...new Set(knownGroups)])),
  ];
  const hints = [...new Set(near.filter(Boolean))];
  return `Nothing that matches is on record${period}.${hints.length > 0 ? ` The record has ${hints.join(", and ")}.` : ""}`;
}

export async function history(flags: HistoryFlags): Promise<ExitCode> {
  const { cluster, clock, clusterName } = await openDesk(flags);
  const stored = HISTORY.of(await cluster.readLease(HISTORY_LEASE_NAME));
  const nowMs = clock.now();
  const shown = filtered(stored, { fromMs: nowMs - (flags.since ?? Infinity), apps: flags.app, groups: flags.group });
  const { departures, events, rollouts = [] } = shown;
  const droppedUntil = shown.droppedUntil === undefined ? null : formatTime(shown.droppedUntil);

  function lines(): string[] {
    const entries = [
      ...departures.map((left) => ({ atMs: left.endedAt, lines: departureLines(left) })),
      ...events.map((event) => ({ atMs: event.at, lines: [eventLine(event)] })),
      ...rollouts.map((summary) => ({ atMs: summary.endedAt ?? nowMs, lines: summaryLines(summary, nowMs) })),
    ];
    if (entries.length === 0) return [paragraph(nothingText(flags, stored))];
    const gap = droppedUntil ? [paragraph(`Nodes that left up to ${droppedUntil} are no longer on record.`)] : [];
    return [...gap, ...entries.sort((a, b) => a.atMs - b.atMs).flatMap((entry) => entry.lines)];
  }

  const document = {
    cluster: clusterName,
    rollouts: rollouts.map(summaryJson),
    departures: departures.map(departureJson),
    events: events.map(eventJson),
    droppedUntil,
  };
  new Terminal(flags.output).result(document, lines);
  return EXIT.ok;
}
