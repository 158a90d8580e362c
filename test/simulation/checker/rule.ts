import type { World } from "../world/world.ts";
import type { Facts } from "./facts.ts";

export type Promised =
  | "empty-before-release"
  | "unknown-is-not-empty"
  | "no-hook-expires"
  | "only-ours"
  | "budgets-hold"
  | "kill-it-anywhere"
  | "apps-keep-limits"
  | "surges-end"
  | "every-hook-ends"
  | "every-wait-named"
  | "no-busy-loop"
  | "no-crash";

export interface Watching {
  world: World;
  facts: Facts;
  breach(promised: Promised, text: string): void;
  /** Tallies what was judged and what was excused, to show that a rule has had work to do. */
  count(what: string): void;
}

/** Listens to the world. What it returns is called every few seconds. */
export type Rule = (watching: Watching) => (() => void) | undefined;
