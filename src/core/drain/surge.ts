import { type BudgetView, nameOf, type PodView } from "../cluster.ts";
import type { Policy } from "../policy.ts";
import { matches, selectorFor } from "../selectors.ts";
import { type Hold, holdUntil, type PodRule, podBlocker, type RuleContext } from "./pod-rules.ts";
import { HASH_LABEL, type SurgeRecord, surgeOf } from "./surge-record.ts";
import type { Surroundings } from "./view.ts";

export const SURGE_ANNOTATION = "lastcall/surge";

export type SurgeChoice = "pending" | "not-wanted" | "go" | { refusal: string };
export type SurgeSurroundings = Pick<Surroundings, "workload" | "deployment" | "claim" | "services">;

/** Whether a pod gets a copy first. `all` means every single replica; the annotation asks for any pod, or declines. */
export function surgeChoice(
  pod: PodView,
  budgets: readonly BudgetView[],
  mode: Policy["surge"],
  around: SurgeSurroundings,
): SurgeChoice {
  const { namespace, owner } = pod;
  const annotation = pod.annotations[SURGE_ANNOTATION]?.trim().toLowerCase();
  const isAsked = annotation === "true";
  if (mode === "off" || annotation === "false" || (mode === "annotated" && !isAsked) || !pod.ready) return "not-wanted";
  if (owner?.kind !== "ReplicaSet" && owner?.kind !== "StatefulSet") {
    return isAsked ? { refusal: "it does not belong to a Deployment" } : "not-wanted";
  }

  const workload = around.workload(namespace, owner);
  if (workload === "pending") return workload;
  if (workload === "unavailable" || workload === undefined) return { refusal: `its ${owner.kind} cannot be read` };
  if (!isAsked && workload.replicas !== 1) return "not-wanted";
  if (owner.kind === "StatefulSet") return { refusal: "a StatefulSet never runs two copies of one pod" };
  if (workload.owner?.kind !== "Deployment" || !(HASH_LABEL in pod.labels))
    return { refusal: "it does not belong to a Deployment" };

  const deployment = around.deployment(namespace, workload.owner.name);
  const services = around.services(namespace);
  const claims = pod.claimNames.map((name) => around.claim(namespace, name));
  if (deployment === "pending" || services === "pending" || claims.includes("pending")) return "pending";
  if (typeof deployment !== "object" || services === "unavailable")
    return { refusal: "its Deployment or Services cannot be read" };
  if (deployment.recreates) return { refusal: "its Deployment's strategy is Recreate, which forbids two copies" };
  if (deployment.paused) return { refusal: "its Deployment's rollout is paused" };
  const exclusive = pod.claimNames.find((_, index) => typeof claims[index] !== "object" || !claims[index].shareable);
  if (exclusive !== undefined)
    return { refusal: `its volume claim ${exclusive} is ReadWriteOnce, so a copy could not mount it` };
  const service = services.find(({ selector }) => HASH_LABEL in selector && matches(selectorFor(selector), pod.labels));
  if (service) return { refusal: `Service ${service.name} selects on ${HASH_LABEL}, and would drop the pod at once` };
  const budget = budgets.find(({ selector }) => selector?.some(({ key }) => key === HASH_LABEL));
  return budget
    ? { refusal: `budget ${budget.name} selects on ${HASH_LABEL}, and would stop protecting the pod` }
    : "go";
}

function awaitCopy(pod: PodView, { replicaSet, at }: SurgeRecord, context: RuleContext): Hold | undefined {
  const { around } = context.view;
  const owner = { kind: "ReplicaSet", ...replicaSet };
  const workload = around.workload(pod.namespace, owner);
  if (workload === undefined) return undefined;
  if (typeof workload === "object") {
    const serving = around.servingPods(pod.namespace, owner, workload.selector);
    if (typeof serving === "object" && serving.filter(({ uid }) => uid !== pod.uid).length >= workload.replicas)
      return undefined;
  }
  return holdUntil(
    at + context.policy.roomTimeoutMs,
    podBlocker("surge", pod, "serves on until its copy is Ready"),
    context,
  );
}

export const surge: PodRule = (pod, context) => {
  const { view, policy, note } = context;
  const surged = surgeOf(pod);
  if (surged !== undefined) return awaitCopy(pod, surged, context);

  const failure = view.surgeFailures.get(pod.uid);
  const choice = failure ? { refusal: failure } : surgeChoice(pod, view.budgetsOf(pod), policy.surge, view.around);
  if (choice === "not-wanted") return undefined;
  if (choice === "pending") return {};
  if (choice === "go" && view.around.hasSomewhereToGo()) return { action: { kind: "surge", pod } };
  const refusal = choice === "go" ? "no node is staying" : choice.refusal;
  note({ event: "SurgeRefused", text: `pod ${nameOf(pod)} gets no copy first: ${refusal}`, pod: nameOf(pod) });
  return undefined;
};
