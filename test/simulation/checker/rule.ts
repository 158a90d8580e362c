import type { World } from "../world/world.ts";
import type { Acts } from "./acts.ts";
import type { Exception, Exceptions } from "./exceptions.ts";
import type { Facts } from "./facts.ts";
import type { Lag, Unseen } from "./lag.ts";

export type Promised =
  | "empty-before-release"
  | "unknown-is-not-empty"
  | "no-hook-expires"
  | "only-ours"
  | "budgets-hold"
  | "kill-it-anywhere"
  | "apps-keep-limits"
  | "copies-keep-limits"
  | "surges-end"
  | "pods-have-a-place"
  | "data-is-kept"
  | "quorum-holds"
  | "work-finishes"
  | "agents-stop-last"
  | "holds-are-loud"
  | "every-hook-ends"
  | "every-wait-named"
  | "bad-builds-stop"
  | "brakes-have-cause"
  | "the-way-back-works"
  | "no-busy-loop"
  | "no-crash";

export type Allowance = Exception | Unseen;

export interface Watching {
  world: World;
  facts: Facts;
  acts: Acts;
  exceptions: Exceptions;
  lag: Lag;
  breach(promised: Promised, text: string): void;
  /** For harm that promise 7 forbids: it is a breach unless something allows it, which is then counted. */
  harm(promised: Promised, text: string, allowance: Allowance | undefined): void;
  /** Tallies what was judged, to show that a rule has had work to do. */
  count(what: string): void;
}

/** Listens to the world. What it returns is called every few seconds. */
export type Rule = (watching: Watching) => (() => void) | undefined;
