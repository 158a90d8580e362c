import type { BlockerKind } from "../../model/blockers.ts";
import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { latest, MINUTE_MS, SECOND_MS } from "../../model/time.ts";
import { timingMs } from "../../model/timings.ts";
import { appOf, appText, ownerText } from "../apps/app.ts";
import { faultRemedy } from "../budget-faults.ts";
import { BUDGET_PROBE_MS, neverAllows, versionsOf } from "../budget-queue.ts";
import type { Hold } from "../hold.ts";
import { budgetBlocker } from "../obstacles.ts";
import { protect } from "../protection.ts";
import { surgeOf } from "../surge-record.ts";
import type { BudgetTurn, PlanContext, PodRule } from "../view.ts";

/** For a refusal that no watch will tell us the end of. */
const BLIND_RETRY_MS = 5 * SECOND_MS;
/** An operator may answer an eviction request by moving the pod itself, under a PDB that allows none. */
const ASK_OPERATOR_EVERY_MS = 5 * MINUTE_MS;
/** Longer than most pods take to stop and to start again. */
const ROUTINE_TURN_MS = 5 * MINUTE_MS;

/** An admission webhook said no. Such a pod stays out of its budget's line, where it would hold up other nodes. */
export const refusedLately: PodRule = (pod, { view, nowMs }) => {
  const attempt = view.attempts.get(pod.uid);
  if (attempt?.answer.kind !== "refused" || nowMs >= attempt.atMs + BLIND_RETRY_MS) return undefined;
  const blocker = podBlocker("eviction-refused", pod, `cannot be evicted: ${attempt.answer.message}`);
  return { blocker, untilMs: "deadline", recheckAtMs: attempt.atMs + BLIND_RETRY_MS };
};

function movedAtMsOf(pod: PodView, { view, nowMs }: PlanContext): number {
  return latest([view.drainStartedAtMs ?? nowMs, ...view.budgetsOf(pod).map(({ grantedAtMs }) => grantedAtMs)]);
}

/** A Ready pod's wait in the line at its one PDB. */
export function budgetHold(pod: PodView, budget: BudgetTurn, { view, nowMs }: PlanContext): Hold {
  const movedAtMs = Math.max(view.drainStartedAtMs ?? nowMs, budget.grantedAtMs ?? -Infinity);
  const routineUntilMs = neverAllows(budget) && !surgeOf(pod) ? undefined : movedAtMs + ROUTINE_TURN_MS;
  return { blocker: { ...budgetBlocker(pod, [budget]), routineUntilMs }, untilMs: "deadline", wantsBudget: budget.uid };
}

/** Such a PDB sets no number to go by, and no pod that comes up mends it. A copy still spares the app the deadline. */
export function faultyBudgetHold(pod: PodView, app: string, context: PlanContext): Hold | undefined {
  const { view, policy } = context;
  const [budget, ...others] = view.budgetsOf(pod);
  if (budget?.fault === undefined || others.length > 0) return undefined;
  const protection = {
    ...{ blocker: budgetBlocker(pod, [budget]), app, namespace: undefined, isForeseeable: true },
    remedy: faultRemedy(budget.fault, budget),
    routineUntilMs: movedAtMsOf(pod, context) + timingMs("confirmation", policy),
  };
  const hold = protect(protection, context);
  const blocker = { ...hold.blocker, routineUntilMs: protection.routineUntilMs };
  return { ...hold, blocker, wantsBudget: budget.uid, wantsCopy: budget.fault.kind !== "unobserved" };
}

export const withinBudget: PodRule = (pod, context) => {
  const { view, nowMs, takenBudgets } = context;
  const budgets = view.budgetsOf(pod);
  const [budget] = budgets;
  const attempt = view.attempts.get(pod.uid);
  // Kubernetes would refuse, unless a PDB has just gone, and then the pod would miss the copy that it may now have.
  if (budgets.length > 1 && pod.ready) return { blocker: budgetBlocker(pod, budgets), untilMs: "deadline" };
  if (budget !== undefined && pod.ready) {
    const askAtMs = neverAllows(budget) ? (attempt?.atMs ?? -Infinity) + ASK_OPERATOR_EVERY_MS : Infinity;
    const recheckAtMs = Math.min(askAtMs, takenBudgets.has(budget.uid) ? Infinity : budget.mayTryAtMs);
    if (nowMs >= recheckAtMs) return undefined;
    return { ...budgetHold(pod, budget, context), recheckAtMs, wantsCopy: budget.disruptionsAllowed <= 0 };
  }

  // The budget's count does not predict the answer here: Pending and unready pods have rules of their own.
  const wasRefused = attempt?.answer.kind === "budget" || attempt?.answer.kind === "overlap";
  if (!wasRefused || attempt.budgetVersions !== versionsOf(budgets)) return undefined;
  const recheckAtMs = attempt.atMs + (budget === undefined ? BLIND_RETRY_MS : BUDGET_PROBE_MS);
  return nowMs >= recheckAtMs ? undefined : { blocker: budgetBlocker(pod, budgets), untilMs: "deadline", recheckAtMs };
};

const REMEDIES: Partial<Record<BlockerKind, string>> = {
  budget: "mend the app's other pods, or loosen its PDB",
  "unhealthy-pod": "mend the pod, or let its PDB evict unhealthy pods",
  "overlapping-budgets": "narrow the PDBs' selectors",
  "eviction-refused": "find out why admission refuses the eviction",
};

/** Kubernetes' own refusals reach a person as lastcall's holds do, though best-effort does not lift them. */
export function onceLasting(pod: PodView, hold: Hold, context: PlanContext): Hold {
  const { view, policy, nowMs, ask } = context;
  const [budget] = view.budgetsOf(pod);
  const fault = hold.blocker.kind === "budget" ? budget?.fault : undefined;
  const remedy = budget && fault ? faultRemedy(fault, budget) : REMEDIES[hold.blocker.kind];
  if (remedy === undefined) return hold;
  const routineUntilMs = movedAtMsOf(pod, context) + timingMs("routine", policy);
  const recheckAtMs = hold.recheckAtMs ?? Infinity;
  if (nowMs < routineUntilMs) return { ...hold, recheckAtMs: Math.min(recheckAtMs, routineUntilMs) };
  const app = appOf(pod, ask);
  const name = typeof app === "object" ? appText(app) : ownerText(pod);
  const protection = { blocker: hold.blocker, app: name, namespace: undefined, remedy, routineUntilMs, recheckAtMs };
  return app === "pending" ? hold : { ...hold, ...protect(protection, context) };
}
