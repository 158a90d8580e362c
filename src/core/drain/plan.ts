import type { BlockerKind } from "../model/blockers.ts";
import type { Need } from "../model/queries.ts";
import type { Report } from "../model/reports.ts";
import type { Action } from "./actions.ts";
import { type Hold, isStuck } from "./hold.ts";
import type { Phase } from "./record.ts";
/** Where a node stands. It is either waiting for something with a name, or has work in hand. */
export interface Stage {
  phase: Phase;
  holds: readonly Hold[];
  actions: readonly Action[];
  recheckAtMs: number;
}

export interface DrainPlan {
  phase: Phase;
  actions: readonly Action[];
  holds: readonly Hold[];
  /** What has to be read, and kept up to date, for the next plan to say more. */
  needs: readonly Need[];
  /** Things to say once, however often they are planned. */
  notes: readonly Report[];
  /** Infinity when only an event can change the plan. */
  wakeAtMs: number;
  /** It waits for something that no node's removal would bring, so its own removal is not counted on. */
  isHeld: boolean;
}

export function waitIn(phase: Phase, hold: Hold): Stage {
  return { phase, holds: [hold], actions: [], recheckAtMs: Infinity };
}

export function workIn(phase: Phase, action: Action): Stage {
  return { phase, holds: [], actions: [action], recheckAtMs: Infinity };
}

/** The only work of these phases is the patch that records them, which every plan includes. */
export function markFor(phase: "fence" | "traffic" | "verify" | "drained"): Stage {
  return { phase, holds: [], actions: [], recheckAtMs: Infinity };
}

const STOPS: readonly BlockerKind[] = ["paused", "probation", "own-node"];
const PASSING: readonly BlockerKind[] = ["pending-pods", "api-error"];

export function isHeld({ phase, holds }: Pick<DrainPlan, "phase" | "holds">, nowMs: number): boolean {
  if (phase === "scheduled") return holds.some(({ takesBack }) => takesBack);
  // A wait for room is lifted if only this node's removal can make some. A PDB's is not.
  return holds
    .filter(({ awaitsRoom, blocker }) => (!awaitsRoom || blocker.kind === "budget") && !PASSING.includes(blocker.kind))
    .some((hold) => STOPS.includes(hold.blocker.kind) || isStuck(hold, nowMs));
}
