import type { Blocker } from "../model/blockers.ts";
import type { BudgetView, NodeView, PodView } from "../model/cluster.ts";
import { nameOf } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Inquiry } from "../model/queries.ts";
import { budgetsOf } from "../scheduling/selectors.ts";
import { annotationWarnings } from "./annotations.ts";
import { planEvictions } from "./evict.ts";
import type { Hold } from "./hold.ts";
import { lookupHold } from "./hold.ts";
import { obstaclesOf } from "./obstacles.ts";
import type { Outlook } from "./outlook.ts";
import { isSkipped, isToBeDrained } from "./verdict.ts";
import type { DrainView } from "./view.ts";
import { UNSTARTED_DRAIN } from "./view.ts";
export interface PreviewFacts {
  node: NodeView;
  pods: readonly PodView[];
  budgets: readonly BudgetView[];
  outlook: Outlook;
}

export interface Preview {
  evicted: PodView[];
  /** What the other pods would wait for first. */
  blockers: Blocker[];
  skipped: PodView[];
  /** Of annotations that the drain would not understand. */
  warnings: string[];
}

/** What the planner would do with a node's pods if its drain began now. */
export function previewDrain(facts: PreviewFacts, policy: Policy, { ask, prefetch }: Inquiry, nowMs: number): Preview {
  const { node, pods, outlook } = facts;
  const workload = pods.filter(isToBeDrained);
  const view: DrainView = {
    ...UNSTARTED_DRAIN,
    ...{ node, pods, workload, outlook, startedAtMs: nowMs, drainStartedAtMs: nowMs },
    budgetsOf: (pod) =>
      budgetsOf(pod, facts.budgets).map((budget) => ({
        ...budget,
        mayTryAtMs: budget.disruptionsAllowed > 0 ? 0 : Infinity,
      })),
  };
  const awaitAnswer = (subject: string, pod?: PodView): Hold => lookupHold(subject, pod, "deadline");
  const holds =
    planEvictions({ view, policy, nowMs, ask, prefetch, awaitAnswer, note: () => undefined, remember: () => undefined })
      ?.holds ?? [];
  const holdOf = new Map(holds.map((hold) => [hold.blocker.pod, hold]));
  // The drain sends one eviction at a time under each budget, and learns of some refusals only by asking.
  const blockerOf = (pod: PodView): Blocker | undefined => {
    const hold = holdOf.get(nameOf(pod));
    if (hold !== undefined && hold.wantsBudget === undefined) return hold.blocker;
    return obstaclesOf(pod, view.budgetsOf(pod), policy).flatMap((each) => ("blocker" in each ? each.blocker : []))[0];
  };
  return {
    evicted: workload.filter((pod) => blockerOf(pod) === undefined),
    blockers: workload.flatMap((pod) => blockerOf(pod) ?? []),
    skipped: pods.filter(isSkipped),
    warnings: workload.flatMap(annotationWarnings).map(({ text }) => text),
  };
}
