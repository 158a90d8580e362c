import { appText } from "../../core/drain/apps/app.ts";
import type { AppForecast } from "../../core/forecast/apps.ts";
import type { Estimate } from "../../core/forecast/estimate.ts";
import { countOf } from "../../core/model/text.ts";
import { formatDuration, MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { hanging, table } from "./terminal.ts";

const MOST_APPS_SHOWN = 15;

const PROSPECTS = {
  held: "holds its node",
  short: "may hold its node",
  operator: "waits for its operator",
  unknown: "could not be checked",
} as const;

/** What becomes of it, in words that many apps can share. */
function fateOf({ waitsFor: [wait], keeps, replicas, copies }: AppForecast): string {
  if (wait) return PROSPECTS[wait.prospect];
  if (keeps === null) return "is run again elsewhere";
  if (keeps > 0 || replicas === 0) return keeps >= replicas ? "stays whole" : "dips";
  return copies > 0 ? "may go down" : "goes down";
}

function appLines(apps: readonly AppForecast[]): string[] {
  const shown = apps.slice(0, MOST_APPS_SHOWN);
  const rows = shown.map((app) => [
    appText(app),
    ...[app.replicas, app.keeps ?? "-", app.copies].map(String),
    fateOf(app),
  ]);
  const [head = "", ...lines] = table(["APP", "REPLICAS", "KEEPS", "COPIES", "FORECAST"], rows).split("\n");
  const explained = shown.flatMap(({ waitsFor, because, keeps, replicas }, index) => [
    lines[index] ?? "",
    ...waitsFor.map(({ blocker, message }) => hanging(`  ${blocker}: `, message, "yellow")),
    ...(because && waitsFor.length === 0 && (keeps ?? replicas) < replicas
      ? [hanging("  because ", because, "dim")]
      : []),
  ]);
  const rest = apps.slice(MOST_APPS_SHOWN);
  const counts = [...Map.groupBy(rest, fateOf)].map(([fate, { length }]) => `${fate}: ${length}`);
  const more = `${countOf(rest.length, "more app")} (${counts.join(", ")}); --output json lists them all`;
  return [head, ...explained, ...(rest.length > 0 ? [hanging("and ", more)] : [])];
}

/** No estimate is good to the second. */
function roughly(seconds: number): string {
  const unitMs = seconds < 180 ? 5 * SECOND_MS : MINUTE_MS;
  return formatDuration(Math.max(1, Math.round((seconds * SECOND_MS) / unitMs)) * unitMs);
}

export function estimateLine(label: string, { seconds, bottleneck, reason, excludesHolds }: Estimate): string {
  const holds = excludesHolds ? ", and however long the holds last" : "";
  const subject = bottleneck === "AWS" ? "AWS's pace" : bottleneck;
  return hanging(label, `about ${roughly(seconds)}${holds}. The bottleneck is ${subject}: ${reason}.`, "bold");
}

export function forecastLines(apps: readonly AppForecast[], estimate: Estimate | null): string[] {
  return [
    ...(apps.length > 0 ? ["", ...appLines(apps)] : []),
    ...(estimate ? ["", estimateLine("Duration: ", estimate)] : []),
  ];
}
