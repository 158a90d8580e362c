import type { Blocker } from "../model/blockers.ts";
import { isRoutine, isTimed, podBlocker } from "../model/blockers.ts";
import type { PodView } from "../model/cluster.ts";
import type { HoldException, Report, Reporter } from "../model/reports.ts";
import type { Action } from "./actions.ts";
import type { Deadline } from "./deadline.ts";
/** A wait, which cannot be built without its name and its end. */
export interface Hold {
  blocker: Blocker;
  /** When the wait ends whatever has happened. `deadline` leaves that to the node's deadline. */
  untilMs: number | "deadline";
  /** When to look again before then, for a change that no watch will bring. */
  recheckAtMs?: number;
  /** What brings the end nearer. */
  action?: Action;
  /** The uid of the budget in whose queue the pod waits. */
  wantsBudget?: string | undefined;
  /** A copy of the pod would end the wait sooner. */
  wantsCopy?: boolean;
  /** The removal of some leaving node may be what ends the wait. */
  awaitsRoom?: boolean;
  /** The node's cordon need not wait for the pod. An operator's restart would get round any other hold, a PDB's too. */
  isLetGo?: boolean;
  /** The node is open to its own pods again, or about to be. */
  takesBack?: boolean;
  /** Whose `best-effort` would lift it. */
  namespace?: string | undefined;
  /** An exception that only the rule itself can see. */
  liftedBy?: HoldException;
  /** The blocker as a person would be told of it, where nothing in an ordinary drain would end the wait. */
  foreseen?: Blocker;
}

export function cappedWait({ kind, text, pod }: Blocker): Report {
  return { event: "WaitCapped", text: `no longer waiting: ${text}`, blocker: kind, pod };
}

/** Every rule's answer passes through here, so that no rule can outlast the end that it named. */
export function unlessOver(
  hold: Hold | undefined,
  { view, nowMs, note }: { view: { deadline: Deadline | undefined }; nowMs: number; note: Reporter },
): Hold | undefined {
  if (hold === undefined) return undefined;
  const { untilMs, blocker } = hold;
  if (nowMs < (untilMs === "deadline" ? (view.deadline?.atMs ?? Infinity) : untilMs)) return hold;
  if (!isTimed(blocker)) note(cappedWait(blocker));
  return undefined;
}

/** Nothing in an ordinary drain is about to end it. */
export function isStuck({ blocker }: Hold, nowMs: number): boolean {
  return !isRoutine(blocker) && nowMs >= (blocker.routineUntilMs ?? 0);
}

export function wakeTimesOf({ untilMs, recheckAtMs = Infinity }: Hold): number[] {
  return untilMs === "deadline" ? [recheckAtMs] : [recheckAtMs, untilMs];
}

export function lookupHold(subject: string, pod: PodView | undefined, untilMs: Hold["untilMs"]): Hold {
  const predicate = `waits while lastcall looks up ${subject}`;
  const blocker: Blocker = pod ? podBlocker("lookup", pod, predicate) : { kind: "lookup", text: `it ${predicate}` };
  return { blocker, untilMs };
}
