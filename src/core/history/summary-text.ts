/** A rollout's summary as `history` and the webhook give it. */

import { countOf, listOf } from "../model/text.ts";
import { formatDuration, formatTime, SECOND_MS } from "../model/time.ts";
import type { Build } from "../verdict/build.ts";
import { type AppFigures, appsWorstFirst, isBelowLimit, type Summary } from "./summary.ts";

/** The reverse of `appText`. */
export function appNamedBy(text: string): { namespace: string; kind: string; name: string } {
  const [, kind = "", namespace = "", name = ""] = /^(\S*) ([^/]*)\/(.*)$/.exec(text) ?? [];
  return { namespace, kind, name };
}

function buildJson({ template, configuration, image }: Build): object {
  return {
    launchTemplate: template?.name ?? template?.id ?? null,
    version: template?.version ?? null,
    launchConfiguration: configuration ?? null,
    image: image ?? null,
  };
}

/** The JSON output, which programs rely on: add fields, and change none. */
export function summaryJson(summary: Summary): object {
  const { id, cause, outcome, nodes, podsMoved, omittedApps = 0, endedAt } = summary;
  return {
    ...{
      id,
      cause,
      outcome,
      groups: groupsOf(summary),
      from: summary.from.map(buildJson),
      to: summary.to.map(buildJson),
    },
    startedAt: formatTime(summary.at),
    endedAt: endedAt === undefined ? null : formatTime(endedAt),
    ...{ nodes, podsMoved },
    apps: appsWorstFirst(summary).map(([text, [lowestReady, replicas, keeps, seconds]]) => ({
      ...{ ...appNamedBy(text), replicas, keeps, lowestReady },
      secondsBelowLimit: Math.ceil(seconds),
    })),
    omittedApps,
    watchedThroughout: !summary.hasGaps,
    exceptions: summary.exceptions.map(({ exception, app = null, count, nodes }) => ({ exception, app, count, nodes })),
    actions: summary.actions.map(({ at, action, count = null, nodes, reason = null }) => ({
      ...{ time: formatTime(at), action, count, nodes, reason },
    })),
  };
}

export function groupsOf({ holds, groups }: Summary): string[] {
  return [...new Set([...holds, ...groups])];
}

export function appFiguresText([name, figures]: [string, AppFigures]): string {
  const [lowest, replicas, keeps, seconds] = figures;
  const time = seconds > 0 ? ` for ${formatDuration(Math.ceil(seconds) * SECOND_MS)}` : "";
  return `${name} ${lowest}/${replicas}${isBelowLimit(figures) ? ` (below its limit of ${keeps}${time})` : ""}`;
}

export function headlineOf(summary: Summary, nowMs: number): string {
  const { cause, id, holds, groups, outcome, nodes, podsMoved, at, endedAt } = summary;
  const added = groups.filter((name) => !holds.includes(name));
  const subject = `${cause} of ${listOf(holds)}${added.length > 0 ? ` to ${listOf(added)}` : ""}${cause === "refresh" ? ` (${id})` : ""}`;
  const state =
    endedAt === undefined
      ? `has ${outcome === "failed" ? "failed, and is still open," : "run"} for`
      : `${outcome.replace("rolled-back", "was rolled back")} after`;
  return `${subject} ${state} ${formatDuration((endedAt ?? nowMs) - at)}; ${countOf(nodes, "node")} removed, ${countOf(podsMoved, "pod")} moved`;
}

export function limitsText(summary: Summary): string {
  const apps = appsWorstFirst(summary);
  const below = apps.filter(([, figures]) => isBelowLimit(figures));
  const count = countOf(apps.length + (summary.omittedApps ?? 0), "app");
  if (apps.length === 0) return "no app was moved";
  return below.length > 0
    ? `of ${count}, these fell below their limits: ${listOf(below.map(appFiguresText))}`
    : `${count} moved, and none ${summary.hasGaps ? "was seen to fall below its limit, though some were not watched throughout" : "fell below its limit"}`;
}

export function exceptionText({ exception, app, count, nodes }: Summary["exceptions"][number]): string {
  return `${exception}${app ? ` for ${app}` : ""}${count > 1 ? `, on ${count} nodes` : ""}${nodes.length > 0 ? ` (${nodes.join(", ")})` : ""}`;
}

export function summaryText(summary: Summary, nowMs: number): string {
  const { exceptions, actions } = summary;
  return [
    headlineOf(summary, nowMs),
    limitsText(summary),
    ...(exceptions.length > 0
      ? [`exceptions: ${listOf([...new Set(exceptions.map(({ exception }) => exception))], 10)}`]
      : []),
    ...(actions.length > 0 ? [`operators: ${[...new Set(actions.map(({ action }) => action))].join(", ")}`] : []),
  ].join("; ");
}
