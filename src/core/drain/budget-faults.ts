/** A PDB that allows nothing for a reason other than its pods' health. The drain, `why` and the plans all word it here. */

import type { BudgetFault, BudgetView } from "../model/cluster.ts";
import { steadyQuote } from "../model/quotes.ts";

/** Follows the PDB's name in a sentence. */
export function faultText(fault: BudgetFault): string {
  if (fault.kind === "sync-failed")
    return `allows no disruption, since Kubernetes cannot count its pods (SyncFailed: ${steadyQuote(fault.message)})`;
  return fault.kind === "unobserved"
    ? "allows no disruption until kube-controller-manager has observed its latest change"
    : "allows no disruption, since it expects no pods: those that it selects have no controller, or it sets no limit";
}

/** A `minAvailable` that is a number is the one limit for which Kubernetes need not find the pods' controllers. */
export function faultRemedy({ kind }: BudgetFault, { namespace, name }: BudgetView): string {
  if (kind === "unobserved") return "check that kube-controller-manager is running";
  const narrow = kind === "sync-failed" ? "narrow the PDB's selector to the app's own pods, or " : "";
  return `${narrow}give the PDB a minAvailable that is a number (kubectl -n ${namespace} edit pdb ${name})`;
}
