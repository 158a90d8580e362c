import type { DeploymentView, Owner, PodView, WorkloadView } from "../../model/cluster.ts";
import type { Ask, Looked } from "../../model/queries.ts";
import type { Selector } from "../../model/scheduling.ts";
import { HASH_LABEL, ownerOf, ROLLOUT_HASH_LABEL, surgeOf } from "../surge-record.ts";

/** The replicas that stand in for one another: a whole Deployment or Rollout, or all the pods of any other controller. */
export interface App extends Owner {
  namespace: string;
  /** Undefined where there is no controller to read, as with an operator's own kind. */
  replicas: number | undefined;
  minReadyMs: number;
  deployment: DeploymentView | undefined;
  /** A StatefulSet that creates no member while an earlier one is down. */
  isOrdered?: boolean;
  /** Finds its pods, and may find others'. */
  selector: Selector;
  /** Terminating and surged pods too. */
  pods: readonly PodView[];
  /** A part of it that has to keep a limit of its own too. */
  revision?: App | undefined;
}

const READABLE_KINDS = ["ReplicaSet", "StatefulSet", "ReplicationController"];
const DEPLOYMENT_KINDS = ["Deployment", "Rollout"];

export function isReadable({ kind }: Owner): boolean {
  return READABLE_KINDS.includes(kind);
}

/** As messages name it, such as `Deployment shop/web`. */
export function appText({ kind, namespace, name }: Pick<App, "kind" | "namespace" | "name">): string {
  return `${kind} ${namespace}/${name}`;
}

export function asOwner({ kind, name, uid }: App): Owner {
  return { kind, name, uid };
}

/** For a pod whose app has not been looked up, or that is no replica. */
export function ownerText(pod: PodView): string {
  const owner = ownerOf(pod);
  return appText({ ...(owner ?? { kind: "pod", name: pod.name }), namespace: pod.namespace });
}

type PodsByOwner = ReadonlyMap<string | undefined, readonly PodView[]>;

/** Every node with a pod of the app asks about the same list, and an operator's app is found in its whole namespace's. */
const indexes = new WeakMap<readonly PodView[], PodsByOwner>();

/** By owner uid, without the pods that have finished. */
function byOwner(namespace: string, selector: Selector, ask: Ask): Looked<PodsByOwner> {
  const selected = ask("pods", { on: "labels", namespace, selector });
  if (typeof selected === "string") return selected;
  const unfinished = selected.values().filter(({ phase }) => phase !== "finished");
  const index = indexes.get(selected) ?? Map.groupBy(unfinished, (pod) => ownerOf(pod)?.uid);
  indexes.set(selected, index);
  return index;
}

/** Whether it may have been scaled or deleted since it was read, or be unable to create pods. */
function disagrees({ replicas }: DeploymentView, pods: readonly PodView[]): boolean {
  const owned = pods.filter((pod) => !surgeOf(pod));
  const living = owned.filter(({ stopping }) => !stopping).length;
  const awaitsSuccessors = owned.length === pods.length && owned.length >= replicas;
  return living > replicas || (living < replicas && !awaitsSuccessors);
}

/** Two Deployments' selectors can overlap, as a canary's does, so each ReplicaSet is asked whose it is. */
function podsIfOf(top: Owner, owned: readonly PodView[], ask: Ask): Looked<readonly PodView[]> {
  // A surged pod can outlive its ReplicaSet, and still takes a place under maxSurge.
  if (owned.some((pod) => pod.owner?.uid === top.uid)) return owned;
  const [pod] = owned;
  const owner = pod && ownerOf(pod);
  const replicaSet = pod && owner?.kind === "ReplicaSet" ? ask("workload", pod.namespace, owner) : undefined;
  return typeof replicaSet === "string" ? replicaSet : replicaSet?.owner?.uid === top.uid ? owned : [];
}

export function deploymentApp(namespace: string, top: Owner, revision: Selector, ask: Ask): Looked<App | undefined> {
  const earlier = ask("deployment", namespace, top);
  if (typeof earlier !== "object") return earlier;
  const selector =
    earlier.selector.length > 0
      ? earlier.selector
      : revision.filter(({ key }) => key !== HASH_LABEL && key !== ROLLOUT_HASH_LABEL);
  const selected = byOwner(namespace, selector, ask);
  if (typeof selected === "string") return selected;
  const answers = [...selected.values()].map((owned) => podsIfOf(top, owned, ask));
  const unknown = answers.find((answer) => typeof answer === "string");
  if (unknown !== undefined) return unknown;
  const pods = answers.flatMap((answer) => (typeof answer === "string" ? [] : answer));
  const deployment = disagrees(earlier, pods) ? ask("currentDeployment", namespace, top) : earlier;
  if (typeof deployment !== "object") return deployment;
  const { replicas, minReadyMs } = deployment;
  return { ...top, namespace, replicas, minReadyMs, deployment, selector, pods };
}

/**
 * In the middle of an update, the part of a Rollout that one ReplicaSet makes up. Argo sends each revision its own
 * traffic, so a preview's or a canary's pods do not stand in for the stable ones.
 */
function revisionOf(app: App, replicaSet: Owner, { replicas }: WorkloadView): App | undefined {
  const { kind, deployment } = app;
  if (kind !== "Rollout" || !deployment?.replicas) return undefined;
  const pods = app.pods.filter((pod) => ownerOf(pod)?.uid === replicaSet.uid);
  if (pods.length === app.pods.length) return undefined;
  const { maxUnavailable: whole } = deployment;
  const share = Math.min(1, replicas / deployment.replicas);
  const maxUnavailable = "count" in whole ? { count: Math.floor(whole.count * share) } : whole;
  return { ...app, replicas, pods, deployment: { ...deployment, replicas, maxUnavailable } };
}

/** Nothing says which labels an operator gives all of its pods, so they are looked for among the whole namespace's. */
function selectorOfUnread({ kind, uid }: Owner, ask: Ask): Selector | "pending" {
  const daemonSets = kind === "DaemonSet" ? ask("daemonSets") : [];
  if (typeof daemonSets === "string") return daemonSets === "pending" ? daemonSets : [];
  return daemonSets.find((each) => each.uid === uid)?.selector ?? [];
}

function lookUp(namespace: string, owner: Owner, ask: Ask): Looked<App> {
  // An operator's kind can have a built-in kind's name, and is then not found where that one would be.
  const workload = isReadable(owner) ? ask("workload", namespace, owner) : undefined;
  if (typeof workload === "string") return workload;
  const isRevision = DEPLOYMENT_KINDS.includes(workload?.owner?.kind ?? "");
  if (workload?.owner && isRevision) {
    const app = deploymentApp(namespace, workload.owner, workload.selector, ask);
    if (app !== undefined)
      return typeof app === "object" ? { ...app, revision: revisionOf(app, owner, workload) } : app;
  }
  const selector = workload?.selector ?? selectorOfUnread(owner, ask);
  if (selector === "pending") return selector;
  const selected = byOwner(namespace, selector, ask);
  if (typeof selected === "string") return selected;
  const pods = selected.get(owner.uid) ?? [];
  // A ReplicaSet whose Deployment has gone is about to follow it.
  const { replicas, minReadyMs = 0, isOrdered = false } = (!isRevision && workload) || {};
  return { ...owner, namespace, replicas, minReadyMs, isOrdered, deployment: undefined, selector, pods };
}

/** A plan asks about each of a node's pods, and many are of one app. */
const lookedUp = new WeakMap<Ask, Map<string, Looked<App>>>();

export function appOwnedBy(namespace: string, owner: Owner, ask: Ask): Looked<App> {
  const known = lookedUp.get(ask) ?? new Map<string, Looked<App>>();
  const app = known.get(owner.uid) ?? lookUp(namespace, owner, ask);
  lookedUp.set(ask, known.set(owner.uid, app));
  return app;
}

/** Undefined for a pod that is no replica: nothing recreates it, or it runs to completion. */
export function appOf(pod: PodView, ask: Ask): Looked<App | undefined> {
  const owner = ownerOf(pod);
  return owner === undefined || pod.runsToCompletion ? undefined : appOwnedBy(pod.namespace, owner, ask);
}
