import parseDurationMs from "parse-duration";
import { UserError } from "./errors.ts";

/** Values that users type in tags as well as in flags. */

export function expected(what: string): never {
  throw new UserError(`expected ${what}`);
}

export const YES = /^(true|t|yes|on|1)$/i;
export const NO = /^(false|f|no|off|0)$/i;

const DURATION = /^(\d+(\.\d+)? ?(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) ?)+$/;

const DAYS_IN_A_MONTH = 30;
/** Between hours and seconds there are only minutes. */
const CLOCK_MINUTES = /h[a-z]* ?[\d.]+ ?m|m ?[\d.]+ ?s/gi;

/** The amount before an `M` that could stand for months, as it does in many tools. */
export function minutesOrMonthsIn(text: string): string | undefined {
  return /(\d+(?:\.\d+)?) ?M(?![a-zA-Z])/.exec(text.replace(CLOCK_MINUTES, "x"))?.[1];
}

function refuseAmbiguous(amount: string): never {
  const days = Math.round(Number(amount) * DAYS_IN_A_MONTH);
  throw new UserError(`that could mean minutes or months; write ${amount}min for minutes, or ${days}d for months`);
}

export function duration(text: string): number {
  if (text === "0") return 0;
  if (/^[\d.]+$/.test(text)) expected(`a unit, as in ${text}s or ${text}m`);
  const lower = text.toLowerCase();
  const sizeMs =
    (DURATION.test(lower) ? parseDurationMs(lower) : null) ?? expected("a duration such as 90s, 5m or 1h30m");
  const amount = minutesOrMonthsIn(text);
  return amount === undefined ? sizeMs : refuseAmbiguous(amount);
}

export function positiveDuration(text: string): number {
  return duration(text) || expected("a duration above zero");
}

/** A node's life is counted in months sooner than in minutes, so here a few `m` are in doubt too. */
export function nodeAge(text: string): number {
  const [, amount] = /^((?:1?\d|2[0-4])(?:\.\d+)?) ?m$/.exec(text) ?? [];
  return amount !== undefined && Number(amount) > 0 ? refuseAmbiguous(amount) : positiveDuration(text);
}
