import type { Labels, NodeView, PodView } from "../../../src/core/model/cluster.ts";
import type { Cloud, Instance } from "../../lab/aws/cloud.ts";
import { HOSTNAME_LABEL } from "./app.ts";
import { MINUTE, SECOND } from "./clock.ts";
import type { ApiServer } from "./cluster.ts";
import { wholeSeconds } from "./pods.ts";
import type { Workloads } from "./workloads.ts";

/** How long after power-on a machine's Node appears, and turns Ready. */
export interface Boot {
  registerMs: number;
  readyMs: number;
}

export interface PodFault {
  /** After a crash a pod stays down. In a `loop` its kubelet starts it again, ever more slowly. */
  as: "unready" | "crash" | "loop";
  /** The pods are Ready for this long first. */
  afterMs?: number;
  apps: readonly string[];
}

const NOT_READY_AFTER_MS = 40 * SECOND;
const LONGEST_BACK_OFF_MS = 80 * SECOND;
const PODS_DELETED_AFTER_MS = 5 * MINUTE;

/** Each machine's kubelet, and the controllers that clear up after one that has gone quiet. */
export class Kubelets {
  boot: Boot = { registerMs: 0, readyMs: 0 };
  /** What a Node that registers now has to offer. */
  cpuMillis = 4000;
  podsPerNode = 8;
  /** While set, machines that boot never register. */
  imageIsBad = false;
  /** While set, machines that boot join the cluster, and break the pods that start on them. */
  podFault: PodFault | undefined;
  /** By instance id. */
  readonly podFaults = new Map<string, PodFault>();
  /** Something that these apps need in order to start is down, on every node. */
  outage: { as: "unready" | "crash"; apps: readonly string[]; untilMs: number } | undefined;
  /** What a machine's Node is labelled with, besides its zone and its name. */
  labelsOf: (instance: Instance) => Labels = () => ({});
  /** Every instance whose kubelet has failed or lost power at some time. */
  readonly everFailed = new Set<string>();
  /** Every instance on which an outage has kept a DaemonSet's pod from starting. */
  readonly struckByOutage = new Set<string>();
  readonly #api: ApiServer;
  readonly #workloads: Workloads;
  /** By instance id. Each start or death is a new object, which cancels what the one before had in hand. */
  readonly #lives = new Map<string, { alive: boolean }>();

  constructor(api: ApiServer, workloads: Workloads, cloud: Cloud) {
    this.#api = api;
    this.#workloads = workloads;
    cloud.on("poweredOn", ({ id }) =>
      this.podFault ? this.podFaults.set(id, this.podFault) : this.podFaults.delete(id),
    );
    cloud.on("poweredOn", (instance) => (this.imageIsBad ? this.kill(instance.id) : this.start(instance)));
    cloud.on("poweredOff", ({ id }, reason) => {
      this.kill(id);
      if (reason === "terminated") api.later(api.random.between(5 * SECOND, MINUTE), () => this.deleteNode(id));
    });
    api.pods.listeners.add(({ before, after }) => {
      if (after && (before?.nodeName !== after.nodeName || before?.stopping !== after.stopping)) this.#tend(after);
    });
    workloads.listeners.add(({ name, broken, neverReady }) => {
      if (broken || neverReady) api.later(0, () => this.retry(workloads.podsOf(name)));
    });
  }

  isAlive(instanceId: string | undefined) {
    return this.#lives.get(instanceId ?? "")?.alive ?? false;
  }

  start(instance: Instance) {
    const api = this.#api;
    this.#lives.set(instance.id, { alive: true });
    this.#during(instance.id, this.boot.registerMs, () => {
      const node = api.nodeOf(instance.id) ?? this.#register(instance);
      this.#during(instance.id, this.boot.readyMs - this.boot.registerMs, () => {
        this.#setReady(node, true);
        for (const pod of api.podsOn(node.name)) this.#tend(pod);
      });
    });
  }

  kill(instanceId: string) {
    const api = this.#api;
    this.everFailed.add(instanceId);
    if (this.#lives.get(instanceId)?.alive === false) return;
    this.#lives.set(instanceId, { alive: false });
    this.#during(instanceId, NOT_READY_AFTER_MS, () => {
      const node = api.nodeOf(instanceId);
      if (node === undefined) return;
      this.#setReady(node, false);
      for (const { uid } of api.podsOn(node.name)) this.#setPod(uid, { ready: false });
      this.#during(instanceId, PODS_DELETED_AFTER_MS, () => {
        for (const pod of api.podsOn(node.name)) if (pod.tolerations.length === 0) api.deletePod(pod.uid);
      });
    });
  }

  deleteNode(instanceId: string) {
    const node = this.#api.nodeOf(instanceId);
    if (node === undefined) return;
    this.#api.nodes.remove(node.uid);
    for (const { uid } of this.#api.podsOn(node.name)) this.#api.pods.remove(uid);
  }

  /** Starts again those that have failed, and that nothing is wrong with any more. */
  retry(pods: readonly PodView[]) {
    for (const pod of pods) {
      const hasFailed = !pod.ready && !pod.stopping && (pod.phase === "running" || pod.waitingReason);
      if (hasFailed && !this.#workloads.failureOf(pod)) this.#tend(pod);
    }
  }

  /** From now on the pod's container fails at every start. */
  crash({ uid }: PodView) {
    this.#setPod(uid, {
      phase: "running",
      ready: false,
      hasRunningContainer: false,
      waitingReason: "CrashLoopBackOff",
    });
  }

  /** The pod misses its probes for a moment. */
  blip({ uid }: PodView, forMs: number) {
    this.#setPod(uid, { ready: false });
    this.#api.later(forMs, () => this.#api.pods.get(uid)?.hasRunningContainer && this.#setPod(uid, { ready: true }));
  }

  #fail(pod: PodView, instanceId: string, as: PodFault["as"], lastedMs: number) {
    const { pods, clock } = this.#api;
    if (as === "unready") return this.#setPod(pod.uid, { ready: false });
    this.crash(pod);
    if (as !== "loop") return;
    const { restarts = 0 } = pods.get(pod.uid) ?? {};
    pods.update(pod.uid, { restarts: restarts + 1, lastRun: { endedAtMs: wholeSeconds(clock.now()), lastedMs } });
    this.#during(instanceId, Math.min(5 * MINUTE, 10 * SECOND * 2 ** restarts), () =>
      this.retry([pods.get(pod.uid) ?? []].flat()),
    );
  }

  #setPod(uid: string, status: Partial<PodView> & { ready: boolean }) {
    const { pods, clock } = this.#api;
    const ready = this.#workloads.gates.isReady(uid, status.ready);
    const hasChanged = pods.get(uid)?.ready !== ready;
    pods.update(uid, { ...status, ready, ...(hasChanged && { readyChangedAtMs: wholeSeconds(clock.now()) }) });
  }

  #during(instanceId: string, delayMs: number, task: () => void) {
    const life = this.#lives.get(instanceId);
    this.#api.later(delayMs, () => this.#lives.get(instanceId) === life && task());
  }

  #register(instance: Instance) {
    const { id, providerId, zone, privateIp } = instance;
    const nowMs = this.#api.clock.now();
    const name = `node-${Number.parseInt(id.slice(2), 16)}`;
    return this.#api.nodes.create({
      ...{ name, providerId, instanceId: id, zone, addresses: [privateIp] },
      ...{ createdAtMs: nowMs, ready: false, readyChangedAtMs: nowMs, cordoned: false, taints: [] },
      labels: { "topology.kubernetes.io/zone": zone, [HOSTNAME_LABEL]: name, ...this.labelsOf(instance) },
      ...{ annotations: {}, kubeletVersion: "v1.34.3" },
      allocatable: { cpuMillis: this.cpuMillis, memoryBytes: 2 ** 34, pods: this.podsPerNode },
    });
  }

  #setReady({ uid }: NodeView, ready: boolean) {
    const { nodes, clock } = this.#api;
    if (nodes.get(uid)?.ready !== ready) nodes.update(uid, { ready, readyChangedAtMs: clock.now() });
  }

  #tend(pod: PodView) {
    const { pods, clock } = this.#api;
    const instanceId = this.#api.nodeNamed(pod.nodeName)?.instanceId;
    if (instanceId === undefined || !this.isAlive(instanceId) || pod.phase === "finished") return;
    const { kind, startMs = 2 * SECOND, stopMs = SECOND, finalizer, workMs } = this.#workloads.appOf(pod);
    if (pod.stopping) {
      const stoppedAtMs = pod.stopping.sinceMs + Math.min(stopMs, pod.graceMs);
      this.#during(instanceId, stoppedAtMs - clock.now(), () =>
        finalizer
          ? this.#setPod(pod.uid, { ready: false, hasRunningContainer: false, containersExited: true })
          : pods.remove(pod.uid),
      );
      return;
    }
    // A kubelet's first word on a pod is that it is not Ready.
    this.#during(instanceId, 0, () => {
      const startedAtMs = wholeSeconds(clock.now());
      if (!pod.startedAtMs) pods.update(pod.uid, { startedAtMs, readyChangedAtMs: startedAtMs });
    });
    const spreadMs = startMs * (this.#workloads.appOf(pod).startSpread ?? 0);
    this.#during(
      instanceId,
      spreadMs ? this.#api.random.between(startMs - spreadMs, startMs + spreadMs) : startMs,
      () => {
        if (pods.get(pod.uid)?.stopping) return;
        const fault = this.podFaults.get(instanceId);
        const { as, afterMs } = (fault?.apps.includes(pod.labels.app) && fault) || {};
        const outage = clock.now() < this.outage?.untilMs && this.outage.apps.includes(pod.labels.app) && this.outage;
        const failure = this.#workloads.failureOf(pod) ?? (outage.as || (afterMs ? undefined : as));
        if (outage) {
          if (kind === "DaemonSet") this.struckByOutage.add(instanceId);
          // A container that has crashed waits out its back-off, though the outage be over.
          const backOffMs = outage.as === "crash" ? this.#api.random.between(0, LONGEST_BACK_OFF_MS) : 0;
          this.#during(instanceId, outage.untilMs - clock.now() + backOffMs, () =>
            this.retry([pods.get(pod.uid) ?? []].flat()),
          );
        }
        if (afterMs && !pod.runsToCompletion)
          this.#during(instanceId, afterMs, () => this.#fail(pod, instanceId, as, afterMs));
        if (kind === "Job" && workMs === undefined) this.finish(pod);
        else if (failure === "crash") this.crash(pod);
        else if (failure === "no-image") pods.update(pod.uid, { waitingReason: "ImagePullBackOff" });
        else {
          this.#setPod(pod.uid, {
            phase: "running",
            ready: !failure,
            hasRunningContainer: true,
            waitingReason: undefined,
          });
          if (workMs !== undefined) this.#during(instanceId, workMs, () => this.finish(pod));
        }
      },
    );
  }

  finish({ uid }: PodView) {
    if (!this.#api.pods.get(uid)?.stopping)
      this.#setPod(uid, { phase: "finished", ready: false, hasRunningContainer: false });
  }
}
