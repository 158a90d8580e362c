import type { DeploymentView, Owner, PodView } from "../../model/cluster.ts";
import type { Ask, Looked } from "../../model/queries.ts";
import type { Selector } from "../../model/scheduling.ts";
import { keyOfOwner } from "../displacement.ts";
import { ownerOf, surgeOf } from "../surge-record.ts";
/** The replicas that stand in for one another: a whole Deployment, or all the pods of any other controller. */
export interface App {
  /** By `keyOfOwner` its controller. */
  key: string;
  kind: string;
  name: string;
  /** Undefined where the controller cannot be read, as with an operator's own kind. */
  replicas: number | undefined;
  /** More than `replicas` in the middle of a rolling update. */
  expectedPods: number;
  minReadyMs: number;
  deployment: DeploymentView | undefined;
  /** Terminating and surged pods too. */
  pods: readonly PodView[];
}

const READABLE_KINDS = ["ReplicaSet", "StatefulSet", "ReplicationController"];

function podsWhere(
  namespace: string,
  selector: Selector,
  ask: Ask,
  belongs: (owner: Owner) => boolean | "pending",
): Looked<PodView[]> {
  const selected = ask("pods", { on: "labels", namespace, selector });
  if (typeof selected === "string") return selected;
  const byOwner = [...Map.groupBy(selected, (pod) => ownerOf(pod)?.uid).values()].map((pods) => {
    const owner = pods[0] && ownerOf(pods[0]);
    return { pods, belongs: owner !== undefined && belongs(owner) };
  });
  if (byOwner.some((each) => each.belongs === "pending")) return "pending";
  return byOwner.flatMap((each) => (each.belongs ? each.pods : [])).filter(({ phase }) => phase !== "finished");
}

/** Whether it may have been scaled or deleted since it was read, or be unable to create pods. */
function disagrees({ replicas }: DeploymentView, pods: readonly PodView[]): boolean {
  const owned = pods.filter((pod) => !surgeOf(pod));
  const living = owned.filter(({ stopping }) => !stopping).length;
  const awaitsSuccessors = owned.length === pods.length && owned.length >= replicas;
  return living > replicas || (living < replicas && !awaitsSuccessors);
}

/** Two Deployments' selectors can overlap, as a canary's does, so each ReplicaSet is asked whose it is. */
function deploymentApp(namespace: string, top: Owner, earlier: DeploymentView, ask: Ask): Looked<App | undefined> {
  let expectedPods = 0;
  const pods = podsWhere(namespace, earlier.selector, ask, (owner) => {
    const replicaSet = owner.kind === "ReplicaSet" && ask("workload", namespace, owner);
    if (typeof replicaSet !== "object") return replicaSet === "pending" && replicaSet;
    if (replicaSet.owner?.uid !== top.uid) return false;
    expectedPods += replicaSet.replicas;
    return true;
  });
  if (typeof pods === "string") return pods;
  const current = disagrees(earlier, pods) ? ask("currentDeployment", namespace, top.name) : earlier;
  const deployment = current === "unavailable" ? earlier : current;
  if (typeof deployment !== "object") return deployment;
  const { replicas, minReadyMs } = deployment;
  return { key: keyOfOwner(top), kind: top.kind, name: top.name, replicas, expectedPods, minReadyMs, deployment, pods };
}

export function appOwnedBy(namespace: string, owner: Owner, ask: Ask): Looked<App> {
  const answer = READABLE_KINDS.includes(owner.kind) ? ask("workload", namespace, owner) : undefined;
  if (answer === "pending") return answer;
  // An operator's kind can have a built-in kind's name, and is then not found where that one would be.
  const workload = answer === "unavailable" ? undefined : answer;
  if (workload?.owner?.kind === "Deployment") {
    const deployment = ask("deployment", namespace, workload.owner.name);
    if (deployment === "pending") return deployment;
    const app = typeof deployment === "object" ? deploymentApp(namespace, workload.owner, deployment, ask) : undefined;
    if (app !== undefined) return app;
  }
  const pods = podsWhere(namespace, workload?.selector ?? [], ask, ({ uid }) => uid === owner.uid);
  if (typeof pods === "string") return pods;
  const { replicas, minReadyMs = 0 } = workload ?? {};
  return {
    key: keyOfOwner(owner),
    kind: owner.kind,
    name: owner.name,
    replicas,
    expectedPods: 0,
    minReadyMs,
    deployment: undefined,
    pods,
  };
}

/** A plan asks about each of a node's pods, and many are of one app. */
const lookedUp = new WeakMap<Ask, Map<string, Looked<App>>>();

/** Undefined for a pod that is no replica: nothing recreates it, or it runs to completion. */
export function appOf(pod: PodView, ask: Ask): Looked<App | undefined> {
  const owner = ownerOf(pod);
  if (owner === undefined || pod.runsToCompletion) return undefined;
  const known = lookedUp.get(ask) ?? new Map<string, Looked<App>>();
  const app = known.get(owner.uid) ?? appOwnedBy(pod.namespace, owner, ask);
  lookedUp.set(ask, known.set(owner.uid, app));
  return app;
}
