import { messageOf } from "../model/errors.ts";
import type { Group } from "../model/fleet.ts";
import type { Installation } from "../model/installation.ts";
import type { Policy } from "../model/policy.ts";
import { plainText } from "../model/text.ts";
import { SECOND_MS } from "../model/time.ts";
import { expected, positiveDuration } from "../model/typed.ts";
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
}

export type Defaults = Pick<Policy, "maxNodeAgeMs" | "windows" | "freezes">;

function maxAgeOf(text: string): number {
  return /^(off|never)$/i.test(text) ? Infinity : positiveDuration(text);
}

function orderOf(text: string): number {
  return /^[-+]?\d{1,9}$/.test(text) ? Number(text) : expected("a whole number");
}

export function rulesOf({ name, tags }: Group, { maxNodeAgeMs, windows, freezes }: Defaults): GroupRules {
  const faults: string[] = [];
  function read<Value>(key: string, parse: (text: string) => Value): Value | undefined {
    const text = tags[key]?.trim();
    try {
      return text ? parse(text) : undefined;
    } catch (error) {
      faults.push(`the tag ${key} of ${name} is "${plainText(text ?? "", 100)}": ${messageOf(error)}`);
      return undefined;
    }
  }
  return {
    maxNodeAgeMs: read(MAX_AGE_TAG, maxAgeOf) ?? maxNodeAgeMs,
    windows: read(WINDOW_TAG, parseWindows) ?? windows,
    order: read(ORDER_TAG, orderOf) ?? 0,
    freezes,
    faults,
  };
}

/** The controller's flags, as it left them on its Lease. */
export function defaultsOf(installation: Installation | undefined): Defaults {
  const { maxNodeAgeSeconds, windows = [], freezes = [] } = installation?.replacement ?? {};
  return {
    maxNodeAgeMs: maxNodeAgeSeconds && maxNodeAgeSeconds * SECOND_MS,
    windows: windows.flatMap(parseWindows),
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
