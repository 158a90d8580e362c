import type { Limit, NodeView, PodView, ServiceView } from "../../../src/core/model/cluster.ts";

/** Which of an app's pods fail as they start: those that any of the three fields names. */
export interface Breakage {
  /** A crash shows as `CrashLoopBackOff`. An unready pod gives no reason, and might only be slow. */
  as: "crash" | "unready";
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
   * A ReplicaSet is a Deployment's, and `Custom` is an operator's own kind. A DaemonSet and a static pod run on every
   * node. Nothing recreates a bare pod, and a Job's pod has finished.
   */
  kind?: "ReplicaSet" | "StatefulSet" | "Custom" | "DaemonSet" | "Static" | "Bare" | "Job";
  replicas?: number;
  /** Where its first pods start, as indexes of the Nodes in the order in which they registered. */
  on?: readonly number[];
  /** Limits where the scheduler may put its pods. */
  fits?(node: NodeView): boolean;
  cpuMillis?: number;
  graceMs?: number;
  /** How long its pods take to stop, if the grace period allows. */
  stopMs?: number;
  startMs?: number;
  neverReady?: boolean;
  broken?: Breakage | undefined;
  critical?: boolean;
  toleratesAll?: boolean;
  /** A DaemonSet with no blanket toleration, which lastcall has to keep its NoSchedule taints away from. */
  avoidsTaints?: boolean;
  /** A Service of the app's name selects its pods. */
  service?: ServiceView["reach"] | undefined;
  /** Keeps a stopped pod's object until its node goes. */
  finalizer?: boolean;
  /** Gives each pod a volume of its own. */
  volume?: boolean;
  annotations?: Record<string, string>;
  budgets?: readonly Budget[];
  minReadyMs?: number;
  /** The most pods that a Deployment may have, Terminating and disowned ones included. */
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
  /** A StatefulSet's `podManagementPolicy: Parallel`. */
  parallel?: boolean;
  /** How long an operator takes to replace a pod. */
  recreateMs?: number;
}

export const NAMESPACE = "default";
export const HASH_LABEL = "pod-template-hash";

export const ownerNamed = (kind: string, name: string) => ({
  kind,
  name,
  // Real uids differ in their first 13 characters, and lastcall stores no more of them.
  uid: `${kind === "Deployment" ? "d" : "owner"}-${name}`,
});

export const selectorOf = (labels: Record<string, string>) =>
  Object.entries(labels).map(([key, value]) => ({ key, operator: "In", values: [value] }));

export const isPerNode = ({ kind }: App) => kind === "DaemonSet" || kind === "Static";

export const avoidsTaints = (app: App) => app.kind === "DaemonSet" && !!app.avoidsTaints;

export const isAvailable = ({ ready, stopping, readyChangedAtMs }: PodView, { minReadyMs = 0 }: App, nowMs: number) =>
  ready && !stopping && nowMs >= readyChangedAtMs + minReadyMs;

export const podsIn = (limit: Limit, replicas: number, round: (share: number) => number) =>
  "count" in limit ? limit.count : round((replicas * limit.percent) / 100);
