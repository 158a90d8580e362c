import type { Transition } from "./fleet.ts";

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

export type Decoded =
  | { kind: "notices"; notices: Notice[] }
  | { kind: "test"; groupName: string | undefined }
  | { kind: "irrelevant" }
  | { kind: "unreadable"; reason: string };
