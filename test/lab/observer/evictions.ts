import type { KubeObject } from "../kube/api.ts";
import { ADMIN_USER, type Call, OPERATOR_USER } from "../kube/audit.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasCondition, isFinished, isServing } from "../kube/pods.ts";
import { type Limit, limitOf, selects } from "./limits.ts";

/** An eviction that left an app with no PDB below its own limit. */
export type Shortfall = Limit & {
  text: string;
  available: number;
  replicas: number;
  /** Pods of the app that were neither Ready nor Terminating. */
  down: KubeObject[];
};

type Change = { kind: string; revision: number; uid: string; object: KubeObject | undefined };
type Owner = { kind: string; name: string; uid: string };

const controllerOf = (object: KubeObject): Owner | undefined =>
  object?.metadata.ownerReferences?.find((owner: KubeObject) => owner.controller);
const isLiving = (pod: KubeObject) => !pod.metadata.deletionTimestamp && !isFinished(pod);
const conditionOf = (pod: KubeObject, type: string) =>
  pod.status.conditions?.find((each: KubeObject) => each.type === type);

/** The cluster as etcd had it at one revision. */
class Snapshot {
  readonly #byKind = new Map<string, Map<string, KubeObject>>();
  /** A pod that has been disowned still serves its app, so it stays with the last owner that it had. */
  readonly #owners = new Map<string, Owner>();
  readonly #podsByOwner = new Map<string, Set<string>>();
  /** The size of an app whose controller cannot be read. */
  readonly mostPods = new Map<string, number>();
  /** For a disowned pod, how many Ready pods its copy is to bring the app back to. */
  readonly readyWhenDisowned = new Map<string, number>();

  of(kind: string) {
    if (!this.#byKind.has(kind)) this.#byKind.set(kind, new Map());
    return this.#byKind.get(kind);
  }

  apply({ kind, uid, object }: Change) {
    const before = this.of(kind).get(uid);
    if (object) this.of(kind).set(uid, object);
    else this.of(kind).delete(uid);
    if (kind !== "Pod" || !object) return;
    const owner = controllerOf(object);
    if (owner?.uid === controllerOf(before)?.uid) return;
    if (!owner) {
      this.readyWhenDisowned.set(uid, this.podsOf(this.appOf(uid)).filter(isServing).length);
      return;
    }
    this.readyWhenDisowned.delete(uid);
    this.#owners.set(uid, owner);
    this.#podsByOwner.set(owner.uid, (this.#podsByOwner.get(owner.uid) ?? new Set<string>()).add(uid));
    const living = this.podsOf(owner).filter(isLiving).length;
    this.mostPods.set(owner.uid, Math.max(living, this.mostPods.get(owner.uid) ?? 0));
  }

  appOf(podUid: string): Owner | undefined {
    const owner = this.#owners.get(podUid);
    const above = controllerOf(this.of("ReplicaSet").get(owner?.uid));
    return above?.kind === "Deployment" ? above : owner;
  }

  podsOf(app: Owner): KubeObject[] {
    const replicaSets = [...this.of("ReplicaSet").values()].filter((each) => controllerOf(each)?.uid === app.uid);
    return [app.uid, ...replicaSets.map(({ metadata }) => metadata.uid)]
      .flatMap((uid) => [...(this.#podsByOwner.get(uid) ?? [])])
      .flatMap((uid) => this.of("Pod").get(uid) ?? []);
  }

  hasBudget({ metadata }: KubeObject): boolean {
    return this.of("PodDisruptionBudget")
      .values()
      .some(
        (pdb) => pdb.metadata.namespace === metadata.namespace && selects(pdb.spec.selector, metadata.labels ?? {}),
      );
  }
}

/**
 * Judges each of the product's evictions by what its app had at that moment. Separate watches lag differently, so their
 * changes are replayed in the order of etcd's revisions.
 */
export class EvictionHistory {
  readonly #changes: Change[] = [];
  readonly #stops: (() => void)[] = [];
  readonly #isLeaving: (node: string, atMs: number) => boolean;

  constructor(cluster: Cluster, isLeaving: (node: string, atMs: number) => boolean) {
    this.#isLeaving = isLeaving;
    for (const [kind, informer] of Object.entries({ Pod: cluster.pods, Node: cluster.nodes, ...cluster.workloads })) {
      const note = (object: KubeObject, before: KubeObject, revision: number) =>
        this.#changes.push({ kind, revision, uid: (object ?? before).metadata.uid, object });
      informer.on("change", note);
      this.#stops.push(() => informer.off("change", note));
    }
  }

  stop() {
    for (const stop of this.#stops) stop();
  }

  judge(calls: Call[]): { shortfalls: Shortfall[]; failedJobs: string[] } {
    const granted = Map.groupBy(calls.filter(isGrantedToProduct), ({ name }) => name);
    const cluster = new Snapshot();
    const shortfalls: Shortfall[] = [];
    const jobs = new Map<string, string>();
    for (const change of this.#changes.toSorted((a, b) => a.revision - b.revision)) {
      const pod = change.kind === "Pod" && cluster.of("Pod").get(change.uid);
      cluster.apply(change);
      const isTaken = pod && isLiving(pod) && (!change.object || change.object.metadata.deletionTimestamp);
      const eviction = isTaken && granted.get(pod.metadata.name)?.find((call) => isFor(call, pod));
      const app = eviction && cluster.appOf(change.uid);
      if (!app || app.kind === "DaemonSet" || cluster.hasBudget(pod)) continue;
      if (app.kind === "Job") jobs.set(app.uid, `Job ${app.name} failed because ${pod.metadata.name} was evicted`);
      else if (isServing(pod) && this.#hasStayingNode(cluster, eviction.atMs))
        shortfalls.push(...shortfallOf(cluster, app, pod, eviction.endedAtMs));
    }
    const failed = [...jobs].filter(([uid]) => hasCondition(cluster.of("Job").get(uid) ?? {}, "FailureTarget"));
    return { shortfalls, failedJobs: failed.map(([, text]) => text) };
  }

  #hasStayingNode(cluster: Snapshot, atMs: number): boolean {
    return cluster
      .of("Node")
      .values()
      .some(
        (node) => hasCondition(node, "Ready") && !node.spec.unschedulable && !this.#isLeaving(node.metadata.name, atMs),
      );
  }
}

const isGrantedToProduct = ({ resource, status, user, request }: Call) =>
  resource === "pods/eviction" &&
  status === 201 &&
  ![ADMIN_USER, OPERATOR_USER].includes(user) &&
  !request?.deleteOptions?.dryRun;

const isFor = ({ request }: Call, { metadata }: KubeObject) =>
  (request?.deleteOptions?.preconditions?.uid ?? metadata.uid) === metadata.uid;

function shortfallOf(cluster: Snapshot, app: Owner, pod: KubeObject, atMs: number): Shortfall[] {
  const spec = cluster.of(app.kind).get(app.uid)?.spec;
  const wasDeleted = !spec && ["Deployment", "ReplicaSet"].includes(app.kind);
  if (wasDeleted) return [];
  const replicas = spec?.replicas ?? cluster.mostPods.get(app.uid);
  const living = cluster.podsOf(app).filter(isLiving);
  const isAvailable = (each: KubeObject) =>
    isServing(each) &&
    Date.parse(conditionOf(each, "Ready").lastTransitionTime) + (spec?.minReadySeconds ?? 0) * 1000 <= atMs;
  const available = living.filter(isAvailable).length;
  const limit = limitOf(app.kind, spec, replicas);
  if (available >= Math.min(limit.fewest, cluster.readyWhenDisowned.get(pod.metadata.uid) ?? Infinity)) return [];
  const text = `evicting ${pod.metadata.name} left ${app.kind} ${app.name} with ${available} of ${replicas} available; its limit is ${limit.fewest}`;
  return [{ ...limit, text, available, replicas, down: living.filter((each) => !isServing(each)) }];
}
