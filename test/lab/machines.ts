import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Cloud, type Instance, type PowerOffReason, REGION } from "./aws/cloud.ts";
import { hasStatus, ignoreMissing, type KubeObject, nodePath } from "./kube/api.ts";
import type { Cluster } from "./kube/cluster.ts";
import { isWorkload } from "./kube/pods.ts";

/** An instance, and the name of the Node that it registers. */
export type Machine = { id: string; node: string };

export type NodeOptions = {
  /** From power-on to a Ready Node. */
  joinMs?: number | "never";
  /** Registers the Node as not Ready, and makes it Ready this much later. */
  readyMs?: number | "never";
  cpu?: string;
  labels?: Record<string, string>;
  name?: (instance: Instance) => string;
  withoutProviderId?: boolean;
  /** Changes the Node before it is registered. */
  dress?: (node: KubeObject) => void;
};

const NOT_READY_TAINT = { key: "node.kubernetes.io/not-ready", effect: "NoSchedule" };

/** Joins the cloud to the cluster: power-on registers a Node, and power-off takes it and its pods away. */
export class Machines extends EventEmitter<{ cutOff: [pod: KubeObject] }> {
  /** Awaited before a dead machine's traces are removed, so that the observer can look at them first. */
  beforeRemoval: () => Promise<unknown> = async () => {};
  readonly #cluster: Cluster;
  readonly #options = new Map<string, NodeOptions>();
  readonly #nodeNames = new Map<string, string>();
  readonly #counts = new Map<string, number>();
  readonly #work = new Map<string, { abort: AbortController; done: Promise<void> }>();

  constructor(cloud: Cloud, cluster: Cluster) {
    super();
    this.#cluster = cluster;
    cloud.on("poweredOn", (instance) => this.#boot(instance));
    cloud.on("poweredOff", (instance, reason) => this.#halt(instance, reason));
  }

  /** Sets how a group's machines join from now on: all of them, or those of one launch template version. */
  configure(group: string, options: NodeOptions, version?: number) {
    const key = `${group}:${version ?? ""}`;
    this.#options.set(key, { ...this.#options.get(key), ...options });
  }

  of = ({ id }: { id: string }): Machine => ({ id, node: this.#nodeNames.get(id) ?? "" });

  /** Resolves when every boot and halt so far has run its course. */
  async settled() {
    await Promise.all([...this.#work.values()].map(({ done }) => done));
  }

  async reset() {
    for (const { abort } of this.#work.values()) abort.abort();
    await this.settled();
    for (const map of [this.#options, this.#nodeNames, this.#counts, this.#work]) map.clear();
  }

  #boot(instance: Instance) {
    const group = instance.groupName ?? "loose";
    const options = {
      ...this.#options.get(`${group}:`),
      ...this.#options.get(`${group}:${instance.template?.version}`),
    };
    if (!this.#nodeNames.has(instance.id)) {
      this.#counts.set(group, (this.#counts.get(group) ?? 0) + 1);
      this.#nodeNames.set(instance.id, options.name?.(instance) ?? `${group}-${this.#counts.get(group)}`);
    }
    const { node } = this.of(instance);
    const { api, kubelet } = this.#cluster;
    const { joinMs = 0, readyMs = 0 } = options;
    this.#follow(instance, async (signal) => {
      if (joinMs === "never" || instance.state.startsWith("Warmed:")) return;
      await sleep(joinMs, null, { signal });
      kubelet.resume(node);
      const object = nodeFor(instance, node, options);
      options.dress?.(object);
      const isBack = await persist(signal, () =>
        api.create(object).then(
          () => false,
          (error) => hasStatus(error, 409) || Promise.reject(error),
        ),
      );
      if (readyMs === "never" || (readyMs === 0 && !isBack)) return;
      await sleep(readyMs, null, { signal });
      await persist(signal, () => this.#cluster.markReady(node));
    });
  }

  #halt(instance: Instance, reason: PowerOffReason) {
    const { node } = this.of(instance);
    const { api, kubelet } = this.#cluster;
    kubelet.silence(node);
    const stopped = new Set(kubelet.stops.map(({ pod }) => pod.metadata.uid));
    this.#follow(instance, async (signal) => {
      await this.beforeRemoval();
      const listPods = () => persist(signal, () => this.#cluster.listPodsOn(node));
      for (const pod of await listPods()) {
        if (isWorkload(pod) && !stopped.has(pod.metadata.uid)) this.emit("cutOff", pod);
      }
      // A machine that may come back keeps its Node, marks and all.
      if (reason !== "terminated") return persist(signal, () => kubelet.kill(node).catch(ignoreMissing));
      await persist(signal, () => api.delete(nodePath(node)).catch(ignoreMissing));
      await Promise.all((await listPods()).map((pod) => persist(signal, () => api.removePod(pod))));
    });
  }

  /** A machine does one thing at a time: power-off cancels a boot, and the other way round. */
  #follow({ id }: Instance, work: (signal: AbortSignal) => Promise<unknown>) {
    const previous = this.#work.get(id);
    previous?.abort.abort();
    const abort = new AbortController();
    const done = (async () => {
      await previous?.done;
      await work(abort.signal).catch((error) => abort.signal.aborted || Promise.reject(error));
    })();
    this.#work.set(id, { abort, done });
  }
}

/** Retries through an API server outage. */
async function persist<T>(signal: AbortSignal, call: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (hasStatus(error, 400, 422)) throw error;
      await sleep(200, null, { signal });
    }
  }
}

function nodeFor(instance: Instance, name: string, options: NodeOptions) {
  const resources = { cpu: options.cpu ?? "4", memory: "16Gi", pods: "110" };
  const isReady = !options.readyMs;
  const labels = {
    "kubernetes.io/hostname": name,
    "kubernetes.io/os": "linux",
    "node.kubernetes.io/instance-type": instance.type,
    "topology.kubernetes.io/region": REGION,
    "topology.kubernetes.io/zone": instance.zone,
    ...options.labels,
  };
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name, labels },
    spec: {
      providerID: options.withoutProviderId ? undefined : instance.providerId,
      taints: isReady ? [] : [NOT_READY_TAINT],
    },
    status: {
      capacity: resources,
      allocatable: resources,
      addresses: [
        { type: "InternalIP", address: instance.privateIp },
        { type: "InternalDNS", address: instance.privateDnsName },
        { type: "Hostname", address: name },
      ],
      conditions: [{ type: "Ready", status: isReady ? "True" : "False", lastTransitionTime: new Date().toISOString() }],
      nodeInfo: { kubeletVersion: "v1.34.3" },
    },
  };
}
