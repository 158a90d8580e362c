/** A plan's findings for what the drain's planner foresees. */

import { faultRemedy, faultText } from "../drain/budget-faults.ts";
import { neverAllows } from "../drain/budget-queue.ts";
import type { Wait } from "../drain/preview.ts";
import type { BudgetView, PodView } from "../model/cluster.ts";
import { nameOf } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import type { Finding } from "./findings.ts";
import { blocker, warning } from "./findings.ts";

export interface ObstacleFacts {
  budgetsOf(pod: PodView): readonly BudgetView[];
  ask: Ask;
  nowMs: number;
  policy: Policy;
}

export const OWNERLESS_FIX = "run it from a Deployment or a Job, or delete it yourself";

export const UNCHECKED = warning(
  "unchecked",
  "some reads were denied, so the plan may miss a hold, local data included, or a copy that a quota would refuse",
  "let your Kubernetes user read what the controller's ClusterRole reads, and list ResourceQuotas",
);

/** Replicas of one workload are named as one, so that each finding is said once. */
export function subjectOf(pod: PodView): string {
  const { owner, namespace } = pod;
  return owner?.kind === "ReplicaSet" ? `ReplicaSet ${namespace}/${owner.name}` : `pod ${nameOf(pod)}`;
}

/** The rest of the advice is about a drain that has begun. */
function remedyIn({ blocker: { advice = "" } }: Wait): string {
  return advice.split("; to go on regardless")[0] ?? "";
}

function budgetFinding({ prospect }: Wait, budget: BudgetView): Finding | undefined {
  const { fault } = budget;
  // The plan may have caught the moment after an edit.
  const severity = fault?.kind === "unobserved" ? warning : blocker;
  if (fault) return severity("budget", `PDB ${nameOf(budget)} ${faultText(fault)}`, faultRemedy(fault, budget));
  if (!neverAllows(budget)) return undefined;
  const text = `PDB ${nameOf(budget)} allows no eviction even with every pod healthy`;
  if (prospect === "operator") {
    // An operator guards its primary so, and moves the role once the node is cordoned. It would also undo an edit.
    const owner = `${budget.owner?.kind} ${budget.owner?.name}`;
    const fix = `leave the PDB as it is; if the drain stays blocked, switch over or add a replica through ${owner}`;
    return warning("budget", `${text}, so the drain waits for its owner, ${owner}, to move the pod`, fix);
  }
  const remedy = budget.forbidsDisruption ? "loosen the PDB" : "add a replica or loosen the PDB";
  return blocker("budget", text, `${remedy}: kubectl -n ${budget.namespace} edit pdb ${budget.name}`);
}

function podFinding(wait: Wait, pod: PodView, facts: ObstacleFacts): Finding | undefined {
  const { kind, text, app } = wait.blocker;
  const subject = subjectOf(pod);
  const budgets = facts.budgetsOf(pod);
  if (kind === "ownerless")
    return blocker(
      "ownerless",
      `${subject} has no owner, and the controller runs with --ownerless hold`,
      OWNERLESS_FIX,
    );
  if (kind === "held-job") {
    return warning("held-job", text, remedyIn(wait));
  }
  if (kind === "overlapping-budgets") {
    const names = budgets.map(({ name }) => name).join(" and ");
    const fault = `PDBs ${names} both select ${subject}, which Kubernetes then cannot evict`;
    return blocker("overlapping-budgets", fault, "narrow their selectors so that only one applies");
  }
  if (kind === "unhealthy-pod") return warning("unhealthy-pod", text, "mend the pod, or change the PDB");
  if (app === undefined || budgets[0]?.fault) return budgets[0] && budgetFinding(wait, budgets[0]);
  // A rollout may be the very cure for such an app, so this stops nothing.
  return warning("below-limit", `${app} has no replica to spare, so its nodes would be held`, remedyIn(wait));
}

/** Room is left to the caller, which also tells of the pods that the drain would let go with nowhere to run. */
export function waitFinding(wait: Wait, facts: ObstacleFacts): Finding | undefined {
  const { blocker: held, pod, prospect } = wait;
  if (prospect === "unknown") return UNCHECKED;
  if (prospect === "short" || held.kind === "room") return undefined;
  if (held.kind === "local-data") return blocker("local-data", held.text, remedyIn(wait));
  return pod && podFinding(wait, pod, facts);
}
