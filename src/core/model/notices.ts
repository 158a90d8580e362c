import type { Transition } from "./fleet.ts";
import { HOUR_MS, MINUTE_MS } from "./time.ts";

/** What a message says, whichever envelope it came in. It is a hint until AWS confirms it. */
export type Notice = HookNotice | InstanceNotice | { kind: "refresh"; groupName: string };

export interface HookNotice {
  kind: "hook";
  transition: Transition;
  groupName: string;
  hookName: string;
  instanceId: string;
  sentAtMs: number | undefined;
}

export interface InstanceNotice {
  kind: "interruption";
  instanceId: string;
  interruption: Interruption;
}

export const INTERRUPTION_KINDS = ["spot", "stopped", "maintenance", "rebalance"] as const;

export interface Interruption {
  kind: (typeof INTERRUPTION_KINDS)[number];
  /** When the instance loses power; for a rebalance recommendation, when it was made. */
  atMs: number;
}

export interface InterruptionTraits {
  /** What `atMs` is: the moment of a power cut, a date that leaves time for a replacement, or merely when it was sent. */
  time: "power-cut" | "scheduled" | "sent";
  /** It reports what has already happened, so it is checked against EC2 and never against the clock. */
  isAfterTheFact: boolean;
  /** How long after `atMs` it still counts. */
  lifetimeMs: number;
}

const TRAITS: Readonly<Record<Interruption["kind"], InterruptionTraits>> = {
  spot: { time: "power-cut", isAfterTheFact: false, lifetimeMs: 5 * MINUTE_MS },
  stopped: { time: "power-cut", isAfterTheFact: true, lifetimeMs: 5 * MINUTE_MS },
  maintenance: { time: "scheduled", isAfterTheFact: false, lifetimeMs: HOUR_MS },
  rebalance: { time: "sent", isAfterTheFact: false, lifetimeMs: 2 * HOUR_MS },
};

export function traitsOf({ kind }: Pick<Interruption, "kind">): InterruptionTraits {
  return TRAITS[kind];
}

export function losesPowerNow(interruption: Interruption | undefined): boolean {
  return interruption !== undefined && traitsOf(interruption).time === "power-cut";
}

/** A recommendation, which sets no deadline. */
export function isAdvice(interruption: Pick<Interruption, "kind">): boolean {
  return traitsOf(interruption).time === "sent";
}

/** When AWS takes the instance away. Infinity if it has named no time. */
export function takenAwayAtMs(interruption: Interruption | undefined): number {
  return interruption === undefined || isAdvice(interruption) ? Infinity : interruption.atMs;
}

export type Decoded =
  | { kind: "notices"; notices: Notice[] }
  | { kind: "test"; groupName: string | undefined }
  | { kind: "irrelevant" }
  | { kind: "unreadable"; reason: string };
