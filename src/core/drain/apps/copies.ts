/** Which pods get a copy before they leave, and how a copy is getting on. */

import type { BudgetView, DeploymentView, PodView } from "../../model/cluster.ts";
import type { Policy } from "../../model/policy.ts";
import type { Ask } from "../../model/queries.ts";
import { lastingClaimsOf } from "../../scheduling/fits.ts";
import { matches, selectorFor } from "../../scheduling/selectors.ts";
import { surgeAnnotationOf } from "../annotations.ts";
import { HASH_LABEL, surgeOf } from "../surge-record.ts";
import type { AppHealth } from "./health.ts";
import { keepsEveryReplica } from "./limits.ts";

export type SurgeChoice = "pending" | "not-wanted" | "go" | { refusal: string };

export interface SurgeFacts {
  /** Those that select the pod. */
  budgets: readonly BudgetView[];
  mode: Policy["surge"];
  /** The app is already below its limit, through pods that are not coming back. */
  isShort?: boolean;
}

/** With every pod healthy it allows nothing, and with one more pod it would. Its `expectedPods` counts finished pods too. */
function lacksOnlyASpare(
  { forbidsDisruption, neededPods, expectedPods }: BudgetView,
  { replicas }: DeploymentView,
): boolean {
  return !forbidsDisruption && (neededPods === replicas || neededPods === expectedPods);
}

function isWantedUnasked(deployment: DeploymentView, { budgets: [budget], isShort = false }: SurgeFacts): boolean {
  if (budget === undefined) return keepsEveryReplica(deployment) || isShort;
  return deployment.replicas === 1 || lacksOnlyASpare(budget, deployment);
}

/** What would make a second copy wrong, or the removal of the pod's hash label harmful. */
function objectionTo(pod: PodView, deployment: DeploymentView, { budgets, mode }: SurgeFacts, ask: Ask): SurgeChoice {
  const refusal = (why: string): SurgeChoice => ({ refusal: why });
  if (deployment.recreates) return refusal("its Deployment's strategy is Recreate, which forbids two copies");
  if (deployment.paused) return refusal("its Deployment's rollout is paused");
  if (deployment.creationFailure) return refusal(`its Deployment cannot create pods: ${deployment.creationFailure}`);
  const stop = mode === "auto" && budgets.find(({ forbidsDisruption }) => forbidsDisruption);
  if (stop) return refusal(`PDB ${stop.name} forbids every disruption, and a copy would get around that`);
  const budget = budgets.find(({ selector }) => selector?.some(({ key }) => key === HASH_LABEL));
  if (budget) return refusal(`PDB ${budget.name} selects on ${HASH_LABEL}, and would stop protecting the pod`);

  const services = ask("services", pod.namespace);
  const claimNames = lastingClaimsOf(pod);
  const claims = claimNames.map((name) => ask("claim", pod.namespace, name));
  if (services === "pending" || claims.includes("pending")) return "pending";
  if (services === "unavailable") return refusal("its Services cannot be read");
  const exclusive = claimNames.find((_, index) => typeof claims[index] !== "object" || !claims[index].shareable);
  if (exclusive !== undefined)
    return refusal(`its volume claim ${exclusive} is ReadWriteOnce, so a copy could not mount it`);
  const service = services.find(({ selector }) => HASH_LABEL in selector && matches(selectorFor(selector), pod.labels));
  return service ? refusal(`Service ${service.name} selects on ${HASH_LABEL}, and would drop the pod at once`) : "go";
}

/** The annotation asks for any pod, or declines. `all` adds every single replica, and `auto` all that must lose none. */
export function surgeChoice(pod: PodView, facts: SurgeFacts, ask: Ask): SurgeChoice {
  const { namespace, owner } = pod;
  const { mode } = facts;
  const annotation = surgeAnnotationOf(pod);
  const isAsked = annotation === "true";
  if (mode === "off" || annotation === "false" || (mode === "annotated" && !isAsked) || !pod.ready) return "not-wanted";
  const [budget] = facts.budgets;
  const isLeftToBudget =
    budget !== undefined && budget.expectedPods > 1 && budget.healthyPods > Math.max(budget.neededPods, 1);
  if (mode === "auto" && !isAsked && isLeftToBudget) return "not-wanted";
  // Under `auto`, a pod that no rollout of its own would copy is no news.
  const unable = (refusal: string, isNews = mode === "all"): SurgeChoice =>
    isAsked || isNews ? { refusal } : "not-wanted";
  if (owner?.kind !== "ReplicaSet" && owner?.kind !== "StatefulSet")
    return unable("it does not belong to a Deployment", false);

  const workload = ask("workload", namespace, owner);
  if (workload === "pending") return workload;
  if (workload === "unavailable" || workload === undefined) return unable(`its ${owner.kind} cannot be read`);
  if (mode === "all" && !isAsked && workload.replicas !== 1) return "not-wanted";
  if (owner.kind === "StatefulSet") return unable("a StatefulSet never runs two copies of one pod");
  if (workload.owner?.kind !== "Deployment" || !(HASH_LABEL in pod.labels))
    return unable("it does not belong to a Deployment");

  const deployment = ask("deployment", namespace, workload.owner.name);
  if (deployment === "pending") return deployment;
  if (typeof deployment !== "object") return unable("its Deployment cannot be read");
  if (mode === "auto" && !isAsked && !isWantedUnasked(deployment, facts)) return "not-wanted";
  return objectionTo(pod, deployment, facts, ask);
}

/** Whether a surged pod can go: its app is whole without it, or is as well off as it was and will get no better. */
export function hasItsCopy(pod: PodView, health: AppHealth): boolean {
  const { available, replicas } = health;
  // Where copies are refused, a gain since the surge is some other pod's, and the surge has to be undone.
  const mayLackCopy = health.isAnyStarting || health.lacksPods;
  const surged = surgeOf(pod);
  const others = available.filter(({ uid }) => uid !== pod.uid).length;
  return surged !== undefined && (others >= replicas || (others >= (surged.available ?? Infinity) && !mayLackCopy));
}
