import type { Labels, Limit, NodeView, PodView, ServiceView } from "../../../src/core/model/cluster.ts";

/** Which of an app's pods fail as they start: those that any of the three fields names. */
export interface Breakage {
  /** These show as `CrashLoopBackOff` and `ImagePullBackOff`. An unready pod gives no reason, and might only be slow. */
  as: "crash" | "no-image" | "unready";
  /** This many replicas, whose successors fail in their turn. In a StatefulSet, the lowest ordinals. */
  replicas?: number;
  /** Every pod but those that the app began with. */
  newPods?: boolean;
  revision?: number;
}

/** A number is a `maxUnavailable`. */
export type Budget = number | { minAvailable: number | "100%" };

export interface App {
  name: string;
  /**
   * A ReplicaSet is a Deployment's, a Rollout is Argo's and takes a Deployment's fields, and `Custom` is an operator's
   * own kind. A DaemonSet and a static pod run on every node. Nothing recreates a bare pod.
   */
  kind?: "ReplicaSet" | "Rollout" | "StatefulSet" | "Custom" | "DaemonSet" | "Static" | "Bare" | "Job";
  replicas?: number;
  /** Where its first pods start, as indexes of the Nodes in the order in which they registered. */
  on?: readonly number[];
  /** Limits where the scheduler may put its pods, in a way that lastcall cannot read. */
  fits?(node: NodeView): boolean;
  /** A Node has a zone label and `HOSTNAME_LABEL`. */
  nodeSelector?: Labels | undefined;
  /** Required anti-affinity by hostname, against its own pods. */
  antiAffinity?: boolean;
  cpuMillis?: number;
  /** What its first pods are resized to in place, once they run and if their nodes have the room. Their successors ask for `cpuMillis`. */
  resizedCpuMillis?: number;
  /**
   * Its pods are a load balancer's targets, and get a readiness gate from the webhook of `BALANCER_CONTROLLER`. This is
   * that webhook's `failurePolicy`. Only for a Deployment or a Rollout.
   */
  targetGate?: "Ignore" | "Fail";
  graceMs?: number;
  /** How long its pods take to stop, if the grace period allows. */
  stopMs?: number;
  startMs?: number;
  /** Each start is shorter or longer than `startMs` by up to this share. */
  startSpread?: number;
  /** What its preStop hook says. It is part of `stopMs`. */
  preStopSleepMs?: number | undefined;
  neverReady?: boolean;
  /** Pods that had failed recover when this or `neverReady` is taken away. */
  broken?: Breakage | undefined;
  critical?: boolean;
  agent?: PodView["agent"];
  /** Its operator deletes a member whose node is cordoned. */
  restartsOnCordon?: boolean;
  /** An operator made it for one Node, and deletes it with that Node. */
  isOfNode?: boolean;
  toleratesAll?: boolean;
  /** A DaemonSet with no blanket toleration, which lastcall has to keep its NoSchedule taints away from. */
  avoidsTaints?: boolean;
  /** A Service of the app's name selects its pods. */
  service?: ServiceView["reach"] | undefined;
  /** Keeps a stopped pod's object until its node goes. */
  finalizer?: boolean;
  /** Gives each pod a volume of its own. */
  volume?: boolean;
  /**
   * Data on the node. `local` is a PersistentVolume that is pinned where its first pod lands, with a claim for each member
   * of a StatefulSet and one for all the pods of any other kind. `world.disks` knows which are lost.
   */
  disk?: "local" | "host-path" | undefined;
  /** An operator deletes a `local` claim this long after its Node has gone, so that the member starts afresh elsewhere. */
  rebuildMs?: number | undefined;
  /** The most replicas that it had before it was scaled down. */
  shrunkFrom?: number;
  /** A bare pod or a Job's runs this long and then succeeds. Without it a Job's finishes at once, and a bare pod never. */
  workMs?: number;
  /** A Job's: 6 unless this says otherwise. */
  backoffLimit?: number;
  /** A Job's `podReplacementPolicy: Failed`: a Terminating pod is neither counted nor replaced until it has stopped. */
  replacesOnlyFailed?: boolean;
  /** These two are in the pod template. */
  annotations?: Record<string, string>;
  labels?: Record<string, string>;
  /** Put on its first pods by hand, so not in the template. */
  firstPodAnnotations?: Record<string, string>;
  budgets?: readonly Budget[];
  /** One PDB of this name selects every app that names it. */
  sharedBudget?: { name: string; budget: Budget } | undefined;
  /** Its PDBs also select a Job's pod. One that is worked out from replicas then fails to sync. */
  budgetSelectsJob?: boolean;
  minReadyMs?: number;
  /** The most pods that a Deployment may have, Terminating and surged ones included. */
  quota?: number | undefined;
  /** What an admission webhook does to patches of its pods. */
  webhook?: "denies" | "fails" | "keeps-labels" | undefined;
  /** Its controller is gone, and the pods that it owns are garbage-collected. */
  deleted?: boolean;

  /** A Deployment starts at 1, and rolls when this changes. */
  revision?: number;
  maxUnavailable?: Limit;
  maxSurge?: Limit;
  recreates?: boolean;
  paused?: boolean;
  /** `revisionHistoryLimit: 0`: an old ReplicaSet is deleted once it has no pod. */
  keepsNoHistory?: boolean;
  /** A StatefulSet's `podManagementPolicy: Parallel`. */
  parallel?: boolean;
  /** How long an operator takes to replace a pod, or a StatefulSet one that has gone. */
  recreateMs?: number;
}

export const NAMESPACE = "default";
export const HASH_LABEL = "pod-template-hash";
export const HOSTNAME_LABEL = "kubernetes.io/hostname";

export const hashLabelOf = ({ kind }: App) => (kind === "Rollout" ? `rollouts-${HASH_LABEL}` : HASH_LABEL);

export const hasReplicaSets = ({ kind }: App) => kind === "ReplicaSet" || kind === "Rollout";

export const ownerNamed = (kind: string, name: string) => ({
  kind,
  name,
  // Real uids differ in their first 13 characters, and lastcall stores no more of them.
  uid: `${kind === "Deployment" || kind === "Rollout" ? "d" : "owner"}-${name}`,
});

/** What owns an app's ReplicaSets. */
export const deploymentOf = ({ kind, name }: App) => ownerNamed(kind === "Rollout" ? kind : "Deployment", name);

export const mayUse = ({ fits, nodeSelector = {} }: App, node: NodeView) =>
  (fits?.(node) ?? true) && Object.entries(nodeSelector).every(([key, value]) => node.labels[key] === value);

export const selectorOf = (labels: Record<string, string>) =>
  Object.entries(labels).map(([key, value]) => ({ key, operator: "In", values: [value] }));

export const isPerNode = ({ kind }: App) => kind === "DaemonSet" || kind === "Static";

export const avoidsTaints = (app: App) => app.kind === "DaemonSet" && !!app.avoidsTaints;

/** Whether a DaemonSet or a static pod is to have a pod on the node. */
export const belongsOn = (app: App, node: NodeView) =>
  mayUse(app, node) && (!avoidsTaints(app) || node.taints.every(({ effect }) => effect !== "NoSchedule"));

export const isAvailable = ({ ready, stopping, readyChangedAtMs }: PodView, { minReadyMs = 0 }: App, nowMs: number) =>
  ready && !stopping && nowMs >= readyChangedAtMs + minReadyMs;

export const podsIn = (limit: Limit, replicas: number, round: (share: number) => number) =>
  "count" in limit ? limit.count : round((replicas * limit.percent) / 100);
