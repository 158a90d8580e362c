import { formatSeconds } from "../core/diagnosis/status.ts";
import type { PastDeparture, PastEvent } from "../core/history/history.ts";
import { HISTORY, HISTORY_LEASE_NAME } from "../core/history/history.ts";
import { countOf } from "../core/model/text.ts";
import { formatDuration, formatTime } from "../core/model/time.ts";
import type { HistoryFlags } from "./cli/control-flags.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import { EXIT } from "./cli/exit-codes.ts";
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
  return [
    hanging(`${formatTime(endedAt)}  `, summary, "bold"),
    ...Object.entries(fields).flatMap(([label, text]) =>
      text ? hanging(`  ${label.padEnd(14)}`, text, label === "exceptions" ? "yellow" : "dim") : [],
    ),
  ];
}

function eventLine({ at, event, node, text }: PastEvent): string {
  return hanging(`${formatTime(at)}  `, `${event}${node ? ` ${node}` : ""}: ${text}`, "yellow");
}

export async function history(flags: HistoryFlags): Promise<ExitCode> {
  const { cluster, clock, clusterName } = await openDesk(flags);
  const stored = HISTORY.of(await cluster.readLease(HISTORY_LEASE_NAME));
  const fromMs = clock.now() - (flags.since ?? Infinity);
  const departures = stored.departures.filter(({ endedAt }) => endedAt >= fromMs);
  const events = stored.events.filter(({ at }) => at >= fromMs);
  const droppedUntil =
    stored.droppedUntil !== undefined && stored.droppedUntil >= fromMs ? formatTime(stored.droppedUntil) : null;

  function lines(): string[] {
    const entries = [
      ...departures.map((left) => ({ atMs: left.endedAt, lines: departureLines(left) })),
      ...events.map((event) => ({ atMs: event.at, lines: [eventLine(event)] })),
    ];
    if (entries.length === 0)
      return [
        flags.since ? `Nothing has happened in the last ${formatDuration(flags.since)}.` : "Nothing is on record.",
      ];
    const gap = droppedUntil ? [paragraph(`Nodes that left up to ${droppedUntil} are no longer on record.`)] : [];
    return [...gap, ...entries.sort((a, b) => a.atMs - b.atMs).flatMap((entry) => entry.lines)];
  }

  const document = {
    cluster: clusterName,
    departures: departures.map(departureJson),
    events: events.map(eventJson),
    droppedUntil,
  };
  new Terminal(flags.output).result(document, lines);
  return EXIT.ok;
}
