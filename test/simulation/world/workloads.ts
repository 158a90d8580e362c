import type { DaemonSetView, NodeView, PodView, WorkloadView } from "../../../src/core/cluster.ts";
import { SECOND } from "./clock.ts";
import { type ApiServer, selects } from "./cluster.ts";

export interface App {
  name: string;
  /** A DaemonSet and a static pod run on every node. Nothing recreates a bare pod, and a Job's pod has finished. */
  kind?: "ReplicaSet" | "DaemonSet" | "Static" | "Bare" | "Job";
  replicas?: number;
  graceMs?: number;
  /** How long its pods take to stop, if the grace period allows. */
  stopMs?: number;
  startMs?: number;
  neverReady?: boolean;
  critical?: boolean;
  toleratesAll?: boolean;
  /** Keeps a stopped pod's object until its node goes. */
  finalizer?: boolean;
  /** Gives each pod a volume of its own. */
  volume?: boolean;
  annotations?: Record<string, string>;
  /** One budget for each, as `maxUnavailable`. */
  budgets?: readonly number[];
}

export const NAMESPACE = "default";
const HASH_LABEL = "pod-template-hash";
const PODS_PER_NODE = 8;
const ownerOf = (kind: string, name: string) => ({ kind, name, uid: `owner-${name}` });
const isPerNode = ({ kind }: App) => kind === "DaemonSet" || kind === "Static";

/** The controller manager and the scheduler. */
export class Workloads {
  readonly apps = new Map<string, App>();
  readonly #api: ApiServer;
  readonly #bindWindowMs: number;
  /** By pod uid, the node that the scheduler has chosen but not yet bound it to. */
  readonly #chosen = new Map<string, string>();
  readonly #made = new Map<string, number>();
  #isDue = false;

  constructor(api: ApiServer, bindWindowMs: number) {
    this.#api = api;
    this.#bindWindowMs = bindWindowMs;
    api.nodes.listeners.add(() => this.#soon());
    api.pods.listeners.add(() => this.#soon());
  }

  /** Creates or changes an app. */
  apply(app: App) {
    const { budgets } = this.#api;
    const { name } = app;
    this.apps.set(name, { kind: "ReplicaSet", replicas: 1, ...this.apps.get(name), ...app });
    if (app.budgets !== undefined) {
      const existing = budgets.all().filter((budget) => budget.name.startsWith(`${name}-`));
      for (const { uid } of existing.slice(app.budgets.length)) budgets.remove(uid);
      for (let index = existing.length; index < app.budgets.length; index++) {
        const selector = [{ key: "app", operator: "In", values: [name] }];
        const status = { disruptionsAllowed: 0, healthyPods: 0, neededPods: 0, expectedPods: 0 };
        budgets.create({ namespace: NAMESPACE, name: `${name}-${index}`, selector, ...status });
      }
    }
    this.#soon();
  }

  appOf(pod: PodView) {
    return this.apps.get(pod.labels.app) as App;
  }

  podsOf(name: string) {
    return this.#api.pods.all().filter(({ labels }) => labels.app === name);
  }

  /** Every ReplicaSet belongs to a Deployment of the same name. */
  replicaSet(name: string): WorkloadView {
    const selector = Object.entries({ app: name, [HASH_LABEL]: "1" }).map(([key, value]) => ({
      key,
      operator: "In",
      values: [value],
    }));
    return { replicas: this.apps.get(name)?.replicas ?? 0, selector, owner: ownerOf("Deployment", name) };
  }

  daemonSets(): DaemonSetView[] {
    const scheduledPods = this.#api.nodes.all().length;
    return [...this.apps.values()]
      .filter(({ kind }) => kind === "DaemonSet")
      .map(({ name }) => ({
        ...{ uid: `owner-${name}`, namespace: NAMESPACE, name, scheduledPods },
        ...{ placement: [], tolerations: [{ operator: "Exists" }] },
        unreadyPods: scheduledPods - this.podsOf(name).filter(({ ready }) => ready).length,
      }));
  }

  #soon() {
    if (this.#isDue) return;
    this.#isDue = true;
    this.#api.later(50, () => {
      for (const app of this.apps.values()) this.#replicate(app);
      for (const pod of this.#api.podsOn(undefined)) this.#schedule(pod);
      this.#countBudgets();
      this.#isDue = false;
    });
  }

  #replicate(app: App) {
    const pods = this.podsOf(app.name);
    if (isPerNode(app)) {
      const bare = this.#api.nodes.all().filter(({ name }) => !pods.some(({ nodeName }) => nodeName === name));
      for (const { name } of bare) this.#create(app, name);
      return;
    }
    const count = app.kind === "ReplicaSet" ? this.#claim(app, pods) : this.#made.get(app.name);
    for (let have = count ?? 0; have < (app.replicas ?? 0); have++) this.#create(app, undefined);
  }

  /** A ReplicaSet owns the pods that carry its hash, and removes the newest of a surplus. Returns how many it has. */
  #claim({ name, replicas }: App, pods: readonly PodView[]) {
    const living = pods.filter(({ stopping }) => !stopping);
    for (const { uid, labels, owner } of living) {
      const wanted = HASH_LABEL in labels ? (owner ?? ownerOf("ReplicaSet", name)) : undefined;
      this.#api.pods.update(uid, { owner: wanted });
    }
    const owned = living.filter(({ labels }) => HASH_LABEL in labels);
    for (const { uid } of owned.slice(replicas)) this.#api.deletePod(uid);
    return owned.length;
  }

  #create(app: App, nodeName: string | undefined) {
    const { name, kind = "ReplicaSet" } = app;
    const serial = (this.#made.get(name) ?? 0) + 1;
    this.#made.set(name, serial);
    this.#api.pods.create({
      namespace: NAMESPACE,
      name: `${name}-${serial}`,
      nodeName,
      labels: { app: name, ...(kind === "ReplicaSet" && { [HASH_LABEL]: "1" }) },
      annotations: app.annotations ?? {},
      owner: kind === "Bare" ? undefined : ownerOf(kind === "Static" ? "Node" : kind, name),
      createdAtMs: Math.floor(this.#api.clock.now() / SECOND) * SECOND,
      phase: "pending",
      ready: false,
      mirror: kind === "Static",
      critical: app.critical ?? false,
      graceMs: app.graceMs ?? 30 * SECOND,
      stopping: undefined,
      containersExited: false,
      waitingReason: undefined,
      unschedulable: undefined,
      finalizers: app.finalizer ? ["example.com/keep"] : [],
      tolerations: app.toleratesAll || isPerNode(app) ? [{ operator: "Exists" }] : [],
      placement: [],
      requests: { cpuMillis: 0, memoryBytes: 0, pods: 1 },
      usesEmptyDir: false,
      usesHostPorts: false,
      claimNames: app.volume ? [`${name}-${serial}`] : [],
    });
  }

  /** The choice and the binding are apart, so a pod can land on a node that has been fenced in between. */
  #schedule(pod: PodView) {
    if (this.#chosen.has(pod.uid)) return;
    const api = this.#api;
    const placed = Map.groupBy(api.pods.all(), ({ uid, nodeName }) => nodeName ?? this.#chosen.get(uid));
    const load = ({ name }: NodeView) => placed.get(name) ?? [];
    const crowding = (node: NodeView) =>
      load(node).filter(({ labels }) => labels.app === pod.labels.app).length * PODS_PER_NODE + load(node).length;
    const isOpen = ({ cordoned, taints }: NodeView) => !cordoned && taints.every((t) => t.effect !== "NoSchedule");
    const [node] = api.nodes
      .all()
      .filter((each) => each.ready && (isOpen(each) || pod.tolerations.length > 0))
      .filter((each) => load(each).length < PODS_PER_NODE)
      .sort((a, b) => crowding(a) - crowding(b));
    if (node === undefined) {
      const unschedulable = pod.unschedulable ?? { sinceMs: api.clock.now(), message: "no node has room" };
      api.pods.update(pod.uid, { unschedulable });
      return;
    }
    this.#chosen.set(pod.uid, node.name);
    api.clock.after(api.dice.between(1, this.#bindWindowMs), () => {
      this.#chosen.delete(pod.uid);
      if (api.clock.now() < api.downUntilMs || !api.nodes.get(node.uid)) this.#soon();
      else api.pods.update(pod.uid, { nodeName: node.name, unschedulable: undefined });
    });
  }

  #countBudgets() {
    for (const budget of this.#api.budgets.all()) {
      const [, name, index] = /^(.*)-(\d+)$/.exec(budget.name) ?? [];
      const { replicas: expectedPods = 0, budgets = [] } = this.apps.get(name) as App;
      const healthyPods = this.#api.pods.all().filter((p) => selects(budget, p) && p.ready && !p.stopping).length;
      const neededPods = Math.max(0, expectedPods - budgets[Number(index)]);
      const disruptionsAllowed = Math.max(0, healthyPods - neededPods);
      this.#api.budgets.update(budget.uid, { expectedPods, healthyPods, neededPods, disruptionsAllowed });
    }
  }
}
