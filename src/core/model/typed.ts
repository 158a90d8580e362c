import parseDurationMs from "parse-duration";
import { UserError } from "./errors.ts";

/** Values that users type in tags as well as in flags. */

export function expected(what: string): never {
  throw new UserError(`expected ${what}`);
}

const DURATION = /^(\d+(\.\d+)? ?(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) ?)+$/;

export function duration(text: string): number {
  if (text === "0") return 0;
  if (/^[\d.]+$/.test(text)) expected(`a unit, as in ${text}s or ${text}m`);
  const lower = text.toLowerCase();
  return (DURATION.test(lower) ? parseDurationMs(lower) : null) ?? expected("a duration such as 90s, 5m or 1h30m");
}

export function positiveDuration(text: string): number {
  return duration(text) || expected("a duration above zero");
}
