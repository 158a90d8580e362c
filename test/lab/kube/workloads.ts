import { hash, randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { sleep, until } from "../support/until.ts";
import { collectionPath, type KubeObject } from "./api.ts";
import { mounting } from "./attacher.ts";
import type { Cluster } from "./cluster.ts";
import { BEHAVIOUR_ANNOTATION, type Behaviour, isServing } from "./pods.ts";
import { ROLLOUT, ROLLOUT_HASH_LABEL } from "./rollouts.ts";

export type PodOptions = Behaviour & {
  graceSeconds?: number;
  cpu?: string;
  annotations?: Record<string, string>;
  /** Merged into the pod's spec: volumes, tolerations, priorityClassName and so on. */
  spec?: KubeObject;
};
export type Budget = { minAvailable?: number | string; maxUnavailable?: number | string };
export type AppOptions = PodOptions & {
  /** One replica starts on each of these nodes, Ready at once. Replacements go wherever the scheduler likes. */
  on?: string[];
  /** Leaves even the first placement to the scheduler. */
  replicas?: number;
  budget?: Budget;
  /** Each replica of a StatefulSet mounts the disk `data-<pod name>`, which must exist. */
  withDisks?: boolean;
  /** A Deployment's: `Recreate`, or the limits of its rolling update. */
  strategy?: "Recreate" | { maxUnavailable?: number | string; maxSurge?: number | string };
  minReadySeconds?: number;
  /** The first pods are healthy, and every later one has this fault. */
  successorFault?: Behaviour["fault"];
  /** A StatefulSet's. The lab's default is `Parallel`. */
  podManagementPolicy?: "OrderedReady" | "Parallel";
};

export const HOSTNAME = "kubernetes.io/hostname";
export const ZONE = "topology.kubernetes.io/zone";

/** For `spec`: no two pods of the app may share a node, or a zone. */
export const apart = (app: string, topologyKey = HOSTNAME) => ({
  affinity: {
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector: { matchLabels: { app } } }],
    },
  },
});

/** For `spec`: the app's pods may differ by one from node to node, or from zone to zone. */
export const spread = (app: string, topologyKey = HOSTNAME) => ({
  topologySpreadConstraints: [
    { topologyKey, maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", labelSelector: { matchLabels: { app } } },
  ],
});

/** Makes workloads, and resolves when each has settled. Pods carry the label `app: <name>`. */
export class Workloads extends EventEmitter<{ app: [name: string, replicas: number]; budget: [string, Budget] }> {
  readonly #cluster: Cluster;

  constructor(cluster: Cluster) {
    super();
    this.#cluster = cluster;
  }

  async deployment(name: string, options: AppOptions) {
    const spec = replicating(name, options);
    if (options.on) await this.#firstReplicaSet(name, options, "pod-template-hash");
    const { strategy: rollingUpdate } = options;
    const strategy = rollingUpdate === "Recreate" ? { type: "Recreate" } : { rollingUpdate };
    await this.#own("Deployment", { name }, { ...spec, strategy });
    await this.#settle(name, options);
  }

  /** An Argo Rollout at rest, with one ReplicaSet. `rolloutSpec` is merged into its spec, and gives the strategy. */
  async rollout(name: string, options: AppOptions & { on: string[]; rolloutSpec: KubeObject }) {
    const spec = { ...replicating(name, options), ...options.rolloutSpec };
    const { uid } = (await this.#cluster.api.create({ ...ROLLOUT, metadata: { name }, spec })).metadata;
    const owner = { ...ROLLOUT, name, uid, controller: true, blockOwnerDeletion: true };
    await this.#firstReplicaSet(name, options, ROLLOUT_HASH_LABEL, [owner]);
    await this.#settle(name, options);
  }

  /** Changes a Deployment's spec, as `kubectl scale` or `kubectl patch` does. */
  async change(name: string, spec: KubeObject) {
    await this.#cluster.api.patch(deploymentPath(name), { spec });
  }

  /** Starts a Deployment's rolling update, to pods that behave like this. */
  rollOut(name: string, behaviour: Behaviour = {}) {
    const annotations = { [BEHAVIOUR_ANNOTATION]: JSON.stringify(behaviour), "lab/revision": randomUUID() };
    return this.change(name, { template: { metadata: { annotations } } });
  }

  async statefulSet(name: string, options: AppOptions) {
    await this.#place(name, options, { app: name });
    const claim = {
      metadata: { name: "data" },
      spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
    };
    const volumeClaimTemplates = options.withDisks ? [claim] : [];
    const { podManagementPolicy = "Parallel" } = options;
    const policies = { updateStrategy: { type: "OnDelete" }, podManagementPolicy };
    await this.#own("StatefulSet", { name }, { ...replicating(name, options), ...policies, volumeClaimTemplates });
    await this.#settle(name, options);
  }

  async daemonSet(name: string, options: PodOptions = {}) {
    await this.#own("DaemonSet", { name }, selecting(name, options));
    await this.#untilStarted(name, this.#cluster.nodes.all().length, options);
  }

  /** A pod with no owner, unless `metadata` gives it one. */
  async pod(name: string, options: PodOptions & { on: string; metadata?: KubeObject }): Promise<KubeObject> {
    const { metadata, spec } = templateFor(name, options);
    const created = await this.#cluster.api.create({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name, ...metadata, ...options.metadata },
      spec: { ...spec, nodeName: options.on },
    });
    return until(() => {
      const pod = this.#cluster.pods.get(created.metadata.uid);
      return hasStarted(pod, options) && pod;
    });
  }

  /** A Job with one pod, which succeeds after `runMs`. `jobSpec` is merged into its spec: backoffLimit and so on. */
  async job(name: string, options: PodOptions & { on: string; jobSpec?: KubeObject }) {
    const podSpec = { restartPolicy: "Never", nodeName: options.on, ...options.spec };
    const spec = { template: templateFor(name, { ...options, spec: podSpec }), ...options.jobSpec };
    await this.#cluster.api.create({ apiVersion: "batch/v1", kind: "Job", metadata: { name }, spec });
    await this.#untilStarted(name, 1, options);
  }

  /** Creates or changes a PodDisruptionBudget, and waits until its status has caught up. */
  async budget(app: string, budget: Budget, name = app) {
    const { api } = this.#cluster;
    const spec = { selector: { matchLabels: { app } }, ...budget };
    const object = { apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: { name }, spec };
    const path = `${collectionPath(object)}/${name}`;
    this.emit("budget", app, budget);
    const exists = (await api.list(collectionPath(object))).some(({ metadata }) => metadata.name === name);
    await (exists
      ? api.patch(path, { spec: { minAvailable: null, maxUnavailable: null, ...budget } })
      : api.create(object));
    await until(async () => {
      const { metadata, status } = await api.get(path);
      const isCurrent = status.observedGeneration === metadata.generation;
      return exists
        ? isCurrent
        : isCurrent && status.expectedPods > 0 && status.currentHealthy === this.#cluster.readyCount(app);
    });
  }

  /** A template cannot place pods without pinning their replacements too. So the pods come first, and are adopted. */
  async #firstReplicaSet(name: string, options: AppOptions, hashLabel: string, ownerReferences?: KubeObject[]) {
    const spec = replicating(name, options);
    // As in a real cluster, no two apps share a hash.
    const labels = { app: name, [hashLabel]: hash("sha1", name).slice(0, 10) };
    await this.#place(name, options, labels);
    const template = { ...spec.template, metadata: { ...spec.template.metadata, labels } };
    const replicaSet = { ...spec, selector: { matchLabels: labels }, template };
    await this.#own("ReplicaSet", { name: `${name}-first`, labels, ownerReferences }, replicaSet);
  }

  #place(name: string, options: AppOptions, labels: Record<string, string>) {
    const place = (on: string, index: number) => {
      const spec = { ...options.spec, ...(options.withDisks && mounting(`data-${name}-${index}`)) };
      return this.pod(`${name}-${index}`, { ...options, on, spec, startMs: 0, metadata: { labels } });
    };
    return Promise.all((options.on ?? []).map(place));
  }

  async #own(kind: string, metadata: KubeObject, spec: KubeObject) {
    const object = { apiVersion: "apps/v1", kind, metadata, spec };
    await this.#cluster.api.create(object);
    const path = `${collectionPath(object)}/${metadata.name}`;
    await until(async () => (await this.#cluster.api.get(path)).status.observedGeneration, { what: path });
  }

  async #settle(name: string, options: AppOptions) {
    await this.#untilStarted(name, replicasOf(options), options);
    if (options.minReadySeconds) await sleep(options.minReadySeconds * 1000);
    this.emit("app", name, replicasOf(options));
    if (options.budget) await this.budget(name, options.budget);
  }

  #untilStarted(name: string, count: number, options: PodOptions) {
    const isSettled = (pods: KubeObject[]) =>
      pods.length === count && pods.every((pod) => pod.metadata.ownerReferences && hasStarted(pod, options));
    const finished = new Set<string>();
    const look = () => {
      const pods = this.#cluster.podsOf(name);
      // A controller that has yet to see the placed pods makes its own, and deletes them. Those must not stop slowly.
      for (const pod of pods.filter(({ metadata }) => metadata.deletionTimestamp && !finished.has(metadata.uid))) {
        finished.add(pod.metadata.uid);
        this.#cluster.kubelet.finish(pod);
      }
      return isSettled(pods);
    };
    return until(look, { what: `${count} pods of ${name} to start` });
  }
}

export const deploymentPath = (name: string) => `/apis/apps/v1/namespaces/default/deployments/${name}`;

const replicasOf = ({ on, replicas }: AppOptions) => on?.length ?? replicas ?? 1;

const hasStarted = (pod: KubeObject, { fault, runMs }: Behaviour) =>
  pod && (fault || runMs !== undefined ? pod.status.containerStatuses : isServing(pod));

const selecting = (app: string, options: PodOptions) => ({
  selector: { matchLabels: { app } },
  template: templateFor(app, options),
});

const replicating = (app: string, options: AppOptions) => ({
  ...selecting(app, { ...options, fault: options.successorFault ?? options.fault }),
  replicas: replicasOf(options),
  minReadySeconds: options.minReadySeconds,
});

export function templateFor(app: string, { startMs, stopMs, runMs, fault, ...options }: PodOptions) {
  const behaviour = JSON.stringify({ startMs, stopMs, runMs, fault });
  return {
    metadata: { labels: { app }, annotations: { [BEHAVIOUR_ANNOTATION]: behaviour, ...options.annotations } },
    spec: {
      terminationGracePeriodSeconds: options.graceSeconds ?? 30,
      containers: [{ name: "main", image: "stand-in", resources: { requests: { cpu: options.cpu ?? "50m" } } }],
      ...options.spec,
    },
  };
}
