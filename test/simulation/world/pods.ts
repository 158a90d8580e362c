import type { PodView } from "../../../src/core/model/cluster.ts";
import {
  type App,
  avoidsTaints,
  type Breakage,
  HOSTNAME_LABEL,
  hashLabelOf,
  hasReplicaSets,
  isPerNode,
  NAMESPACE,
  ownerNamed,
  selectorOf,
} from "./app.ts";
import { SECOND } from "./clock.ts";
import type { ApiServer } from "./cluster.ts";

/** Kubernetes keeps its times in whole seconds. */
export const wholeSeconds = (atMs: number) => Math.floor(atMs / SECOND) * SECOND;

export const replicaSetName = (name: string, revision: number) => (revision === 1 ? name : `${name}-r${revision}`);

/** On a Job's pod until the Job's status has counted it. */
export const JOB_FINALIZER = "batch.kubernetes.io/job-tracking";

export const QUOTA_REFUSAL = "exceeded quota: pods";

export const requestsOf = (cpuMillis = 0) => ({ pod: {}, containers: { main: { cpuMillis } } });

/** How a pod came to be, which stays true whatever is done to its labels. */
interface Origin {
  isFirst: boolean;
  revision: number | undefined;
  isBrokenReplica: boolean;
}

/** Makes the apps' pods for their controllers. */
export class PodFactory {
  readonly #api: ApiServer;
  readonly #made = new Map<string, number>();
  readonly #firstReplicas = new Map<string, number>();
  readonly #origins = new Map<string, Origin>();
  readonly #isGateWebhookUp: () => boolean;

  constructor(api: ApiServer, isGateWebhookUp: () => boolean) {
    this.#api = api;
    this.#isGateWebhookUp = isGateWebhookUp;
  }

  isFirst({ uid }: PodView) {
    return this.#origins.get(uid)?.isFirst ?? false;
  }

  /** What admission would answer to the next pod, as a ReplicaSet's condition quotes it. */
  refusalOf(app: App) {
    const { name, quota, targetGate, replicas = 1 } = app;
    if (quota !== undefined && this.#api.pods.under(`app ${name}`).length >= quota) return QUOTA_REFUSAL;
    const isRefused = targetGate === "Fail" && this.madeFor(app) >= replicas && !this.#isGateWebhookUp();
    return isRefused ? 'Internal error occurred: failed calling webhook "mpod.elbv2.k8s.aws"' : undefined;
  }

  madeFor({ name }: App) {
    return this.#made.get(name) ?? 0;
  }

  /** Undefined for a pod that starts well. */
  failureOf(pod: PodView, { broken, neverReady }: App): Breakage["as"] | undefined {
    const origin = this.#origins.get(pod.uid);
    if (broken && origin) {
      const isOfBadRevision = broken.revision !== undefined && broken.revision === origin.revision;
      if (origin.isBrokenReplica || isOfBadRevision || (broken.newPods && !origin.isFirst)) return broken.as;
    }
    return neverReady ? "unready" : undefined;
  }

  create(app: App, { nodeName, revision, ordinal }: { nodeName?: string; revision?: number; ordinal?: number } = {}) {
    const { kind = "ReplicaSet" } = app;
    const serial = this.madeFor(app) + 1;
    this.#made.set(app.name, serial);
    if (serial === 1) this.#firstReplicas.set(app.name, app.replicas ?? 1);
    const name = `${app.name}-${ordinal ?? serial}`;
    const isBrokenReplica = (ordinal ?? this.#brokenReplicasOf(app)) < (app.broken?.replicas ?? 0);
    const ownerKind = kind === "Static" ? "Node" : hasReplicaSets(app) ? "ReplicaSet" : kind;
    const owner = ownerNamed(ownerKind, replicaSetName(app.name, revision ?? 1));
    const isFirst = serial <= (this.#firstReplicas.get(app.name) ?? 0);
    const ownPods = { selector: selectorOf({ app: app.name }), namespaces: [NAMESPACE], namespaceSelector: undefined };
    const pod = this.#api.pods.create({
      namespace: NAMESPACE,
      name,
      nodeName: nodeName ?? (app.on && this.#api.nodes.view()[app.on[serial - 1]]?.name),
      labels: { ...app.labels, app: app.name, ...(revision !== undefined && { [hashLabelOf(app)]: String(revision) }) },
      annotations: { ...app.annotations, ...(isFirst && app.firstPodAnnotations) },
      owner: kind === "Bare" ? undefined : owner,
      createdAtMs: wholeSeconds(this.#api.clock.now()),
      phase: "pending",
      ready: false,
      readyChangedAtMs: 0,
      runsToCompletion: kind === "Job" || app.workMs !== undefined,
      mirror: kind === "Static",
      critical: app.critical ?? false,
      agent: app.agent,
      graceMs: app.graceMs ?? 30 * SECOND,
      hasPreStop: !!app.preStopSleepMs,
      ...(app.preStopSleepMs && { preStopSleepMs: app.preStopSleepMs }),
      ...(app.quota !== undefined && { priorityClass: app.name }),
      stopping: undefined,
      containersExited: false,
      waitingReason: undefined,
      unschedulable: undefined,
      finalizers: [...(app.finalizer ? ["example.com/keep"] : []), ...(kind === "Job" ? [JOB_FINALIZER] : [])],
      tolerations: app.toleratesAll || (isPerNode(app) && !avoidsTaints(app)) ? [{ operator: "Exists" }] : [],
      placement: app.nodeSelector ? [selectorOf(app.nodeSelector)] : [],
      ...(app.antiAffinity && { antiAffinity: [{ topologyKey: HOSTNAME_LABEL, ...ownPods }] }),
      ...(app.disk === "host-path" && { writtenHostPath: "/data" }),
      requests: { cpuMillis: app.cpuMillis ?? 0, memoryBytes: 0, pods: 1 },
      ...(app.targetGate && (isFirst || this.#isGateWebhookUp()) && { hasTargetGate: true }),
      usesEmptyDir: false,
      usesHostPorts: false,
      claimNames: app.disk === "local" ? [kind === "StatefulSet" ? name : app.name] : app.volume ? [name] : [],
    });
    this.#origins.set(pod.uid, { isFirst, revision, isBrokenReplica });
  }

  #brokenReplicasOf({ name, broken }: App) {
    if (!broken?.replicas) return 0;
    const living = this.#api.pods.under(`app ${name}`).filter(({ stopping }) => !stopping);
    return living.filter(({ uid }) => this.#origins.get(uid)?.isBrokenReplica).length;
  }
}

/** What a pod that has a node would be followed by. */
export const atTemplateSize = (pod: PodView, { cpuMillis = 0 }: App): PodView =>
  pod.resize ? { ...pod, requests: { ...pod.requests, cpuMillis } } : pod;

/** What each controller works with. */
export interface ControllerDeps {
  api: ApiServer;
  factory: PodFactory;
  /** Asks for another pass, for a change that no pod or node will announce. */
  wakeAt(atMs: number): void;
}

/** One app's controller. */
export interface AppController {
  reconcile(app: App, pods: readonly PodView[]): void;
}
