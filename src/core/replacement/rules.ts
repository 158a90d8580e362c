import { messageOf } from "../model/errors.ts";
import type { Group } from "../model/fleet.ts";
import type { Installation } from "../model/installation.ts";
import type { Policy } from "../model/policy.ts";
import { plainText } from "../model/text.ts";
import { SECOND_MS } from "../model/time.ts";
import { expected, nodeAge } from "../model/typed.ts";
import { unreadableAttemptOf } from "../rollout/auto-refresh.ts";
import { unreadableRolloutOf } from "../rollout/state.ts";
import type { Calendar } from "./calendar.ts";
import { parseFreezes, parseWindows } from "./calendar.ts";

/** The replacement policy of one ASG: the controller's flags, overridden by the ASG's tags. */

export const MAX_AGE_TAG = "lastcall/max-age";
export const WINDOW_TAG = "lastcall/window";
export const ORDER_TAG = "lastcall/order";

export interface GroupRules extends Calendar {
  maxNodeAgeMs: number | undefined;
  order: number;
  /** One sentence for each tag that does not parse. lastcall then starts nothing in the ASG but repairs. */
  faults: string[];
  /** Set if one of them is about its windows. */
  windowFault: string | undefined;
}

export type Defaults = Pick<Policy, "maxNodeAgeMs" | "windows" | "freezes">;

function maxAgeOf(text: string): number {
  return /^(off|never)$/i.test(text) ? Infinity : nodeAge(text);
}

function orderOf(text: string): number {
  return /^[-+]?\d{1,9}$/.test(text) ? Number(text) : expected("a whole number");
}

/** Keys that were surely meant for these. To ignore one would be to apply the controller's flag in its place. */
const NEAR_KEYS: Readonly<Record<string, RegExp>> = {
  [MAX_AGE_TAG]: /^\s*lastcall[\W_]max[\W_]?(node[\W_]?)?age\s*$/i,
  [WINDOW_TAG]: /^\s*lastcall[\W_](maintenance[\W_]?)?windows?\s*$/i,
  [ORDER_TAG]: /^\s*lastcall[\W_]order\s*$/i,
};

function readTag<Value>(
  { name, tags }: Group,
  key: string,
  parse: (text: string) => Value,
): { value?: Value; fault?: string } {
  const near = Object.keys(tags).find((each) => each !== key && NEAR_KEYS[key]?.test(each));
  if (near !== undefined) return { fault: `${name} has the tag "${plainText(near)}", whose key has to be ${key}` };
  const text = tags[key]?.trim();
  try {
    return text ? { value: parse(text) } : {};
  } catch (error) {
    return { fault: `the tag ${key} of ${name} is "${plainText(text ?? "", 100)}": ${messageOf(error)}` };
  }
}

export function rulesOf(group: Group, { maxNodeAgeMs, windows, freezes }: Defaults): GroupRules {
  const age = readTag(group, MAX_AGE_TAG, maxAgeOf);
  const window = readTag(group, WINDOW_TAG, parseWindows);
  const order = readTag(group, ORDER_TAG, orderOf);
  const faults = [age.fault, window.fault, order.fault, unreadableRolloutOf(group), unreadableAttemptOf(group)];
  return {
    maxNodeAgeMs: age.fault ? Infinity : (age.value ?? maxNodeAgeMs),
    windows: window.fault ? [] : (window.value ?? windows),
    order: order.value ?? 0,
    freezes,
    faults: faults.filter((fault) => fault !== undefined),
    windowFault: window.fault,
  };
}

export const TAG_FIX = "correct the tag; until then lastcall starts nothing in this ASG but repairs";

/** The controller's flags, as it left them on its Lease. */
export function defaultsOf(installation: Installation | undefined): Defaults {
  const { maxNodeAgeSeconds, windows = [], freezes = [] } = installation?.replacement ?? {};
  return {
    maxNodeAgeMs: maxNodeAgeSeconds && maxNodeAgeSeconds * SECOND_MS,
    // Earlier controllers took 9:00-5:00 to close the next morning, and stored it as it was typed.
    windows: windows.flatMap((text) => parseWindows(text.replace(/-(?=\d:)/, "-0"))),
    freezes: freezes.flatMap(parseFreezes),
  };
}

export function storedDefaults({ maxNodeAgeMs, windows, freezes }: Defaults): Installation["replacement"] {
  return {
    maxNodeAgeSeconds: maxNodeAgeMs && maxNodeAgeMs / SECOND_MS,
    windows: windows.map(({ text }) => text),
    freezes: freezes.map(({ text }) => text),
  };
}
