import prettyMilliseconds from "pretty-ms";

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** The last moment whose year has four digits, which is all that RFC 3339 allows. */
export const LAST_TIME_MS = Date.UTC(9999, 11, 31, 23, 59, 59);

/** A pod's grace period may run to billions of years, and a time that far off is as good as the last one. */
export function isoTime(atMs: number): string {
  return new Date(Math.min(Math.max(atMs, 0), LAST_TIME_MS)).toISOString();
}

export function formatDuration(durationMs: number): string {
  const roundedMs = durationMs < SECOND_MS ? Math.max(durationMs, 0) : Math.round(durationMs / SECOND_MS) * SECOND_MS;
  return prettyMilliseconds(Math.min(roundedMs, LAST_TIME_MS), { unitCount: 2 }).replaceAll(" ", "");
}

export function formatTime(atMs: number): string {
  return isoTime(atMs).replace(/\.\d+Z$/, "Z");
}

/** Infinity, which is "never", when there is none. */
export function earliest(timesMs: Iterable<number | undefined>): number {
  let earliestMs = Infinity;
  for (const atMs of timesMs) earliestMs = Math.min(earliestMs, atMs ?? Infinity);
  return earliestMs;
}

export function latest(timesMs: Iterable<number | undefined>): number {
  let latestMs = -Infinity;
  for (const atMs of timesMs) latestMs = Math.max(latestMs, atMs ?? -Infinity);
  return latestMs;
}
