import type { Blocker } from "../blockers.ts";
import type { BudgetView, PodView } from "../cluster.ts";
import { SECOND_MS } from "../time.ts";
import { BUDGET_PROBE_MS, neverAllows, versionsOf } from "./budget-line.ts";
import { type PodRule, podBlocker } from "./pod-rules.ts";

/** For a refusal that no watch will tell us the end of. */
const BLIND_RETRY_MS = 5 * SECOND_MS;

export function budgetBlocker(pod: PodView, budgets: readonly BudgetView[]): Blocker {
  const [budget] = budgets;
  if (budget === undefined) return podBlocker("budget", pod, "is held by a disruption budget");
  if (budgets.length > 1) {
    const names = budgets
      .map(({ name }) => name)
      .sort()
      .join(" and ");
    const fault = `is selected by budgets ${names}; Kubernetes cannot evict it until only one selects it`;
    return podBlocker("overlapping-budgets", pod, fault);
  }
  if (!pod.ready) {
    const advice = "waiting is unlikely to help: set unhealthyPodEvictionPolicy: AlwaysAllow on the budget";
    return podBlocker("unhealthy-pod", pod, `is not Ready, yet budget ${budget.name} shields it; ${advice}`);
  }
  const outlook = neverAllows(budget)
    ? "allows no disruption even with every pod healthy"
    : "has no disruption to spare";
  return podBlocker("budget", pod, `is held by budget ${budget.name}, which ${outlook}`);
}

/** An admission webhook said no. Such a pod stays out of its budget's line, where it would hold up other nodes. */
export const refusedLately: PodRule = (pod, { view, nowMs }) => {
  const attempt = view.attempts.get(pod.uid);
  if (attempt?.answer.kind !== "refused" || nowMs >= attempt.atMs + BLIND_RETRY_MS) return undefined;
  const blocker = podBlocker("eviction-refused", pod, `cannot be evicted: ${attempt.answer.message}`);
  return { blocker, untilMs: attempt.atMs + BLIND_RETRY_MS };
};

export const withinBudget: PodRule = (pod, { view, nowMs, going }) => {
  const budgets = view.budgetsOf(pod);
  const [budget] = budgets;
  if (budget !== undefined && budgets.length === 1 && pod.ready) {
    const isTaken = going.some((other) => other.ready && view.budgetsOf(other)[0]?.uid === budget.uid);
    if (!isTaken && nowMs >= budget.mayTryAtMs) return undefined;
    const untilMs = isTaken ? Infinity : budget.mayTryAtMs;
    return { blocker: budgetBlocker(pod, budgets), untilMs, wantsBudget: budget.uid };
  }

  // The budget's count does not predict the answer here: Pending and unready pods have rules of their own.
  const attempt = view.attempts.get(pod.uid);
  const wasRefused = attempt?.answer.kind === "budget" || attempt?.answer.kind === "overlap";
  if (!wasRefused || attempt.budgetVersions !== versionsOf(budgets)) return undefined;
  const untilMs = attempt.atMs + (budget === undefined ? BLIND_RETRY_MS : BUDGET_PROBE_MS);
  return nowMs >= untilMs ? undefined : { blocker: budgetBlocker(pod, budgets), untilMs };
};
