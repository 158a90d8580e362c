import type { Lab } from "../../lab/lab.ts";
import type { Child } from "../../lab/support/child.ts";

/** How many nodes every tuned contender may drain at once. */
export const TUNED_CONCURRENCY = 100;

export const PEERS = ["kubectl", "kubectl-tuned", "nth", "nth-tuned"] as const;
export const RACERS = ["lastcall", ...PEERS] as const;
export const CONTENDER_NAMES = ["lastcall", "lastcall-no-trial", "lastcall-tuned", ...PEERS] as const;
export type ContenderName = (typeof CONTENDER_NAMES)[number];

/** What only lastcall can be asked for. */
export type Setup = { probesEventLoop?: boolean; flags?: string[] };
export type StartOptions = Setup & { onSqsCall(action: string): void };

export type Running = {
  child: Child;
  /** Its name in the audit log. */
  kubeUser: string;
  /** From the start of the process to its being able to take work. */
  readySeconds: number;
  /** For how long a rollout's first node drains alone. */
  trialPeriodMs?: number;
  stop(): Promise<unknown>;
  /** The delay since the last call. Only lastcall has it, and only with `probesEventLoop`. */
  eventLoopDelay?(): Promise<{ p99Ms: number; maxMs: number }>;
};

export type Contender = (lab: Lab, options: StartOptions) => Promise<Running>;
