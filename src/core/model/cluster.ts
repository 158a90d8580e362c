/** What lastcall keeps of Kubernetes objects. The API's own objects never leave `kube/`. */

import type { PodRun } from "./jobs.ts";
import type { PodScheduling, ResizableParts, Resources, Selector, Taint, Toleration } from "./scheduling.ts";

export type Labels = Readonly<Record<string, string>>;

export interface Versioned {
  uid: string;
  version: string;
}

export const LIFECYCLE_CONDITIONS = ["MaintenancePlanned", "DrainInProgress", "Drained"] as const;

export interface LifecycleCondition {
  type: (typeof LIFECYCLE_CONDITIONS)[number];
  status: string;
  reason: string;
}

export interface NodeView extends Versioned {
  name: string;
  providerId: string | undefined;
  instanceId: string | undefined;
  zone: string | undefined;
  addresses: readonly string[];
  createdAtMs: number;
  ready: boolean;
  /** When `ready` last changed. */
  readyChangedAtMs: number;
  /** The oldest by which the node monitoring agent or node-problem-detector says that it is unhealthy. */
  failedCondition?: { text: string; sinceMs: number } | undefined;
  /** Whoever set them. */
  lifecycleConditions?: readonly LifecycleCondition[] | undefined;
  cordoned: boolean;
  taints: readonly Taint[];
  labels: Labels;
  /** Only those that lastcall reads. */
  annotations: Labels;
  kubeletVersion: string;
  allocatable: Resources;
}

export interface Owner {
  kind: string;
  name: string;
  uid: string;
}

export interface PodGates {
  /** It has a readiness gate of the AWS Load Balancer Controller, met or not. */
  hasTargetGate?: boolean;
  /** The readiness gate that it waits for while its containers are ready. Its condition may not exist yet. */
  unmetGate?: { type: string; reason?: string | undefined; message?: string | undefined } | undefined;
  schedulingGate?: string;
}

export interface PodView extends Versioned, PodScheduling, PodRun, PodGates {
  namespace: string;
  name: string;
  nodeName: string | undefined;
  labels: Labels;
  /** Only those that lastcall reads. */
  annotations: Labels;
  owner: Owner | undefined;
  createdAtMs: number;
  phase: "pending" | "running" | "finished";
  ready: boolean;
  /** When `ready` last changed, or zero. */
  readyChangedAtMs: number;
  mirror: boolean;
  critical: boolean;
  /** It gives its node's pods their mounts or their network, or it reads their logs. */
  agent?: "node" | "logs" | undefined;
  graceMs: number;
  /** On a container other than a native sidecar, whose hook does not delay the app's SIGTERM. */
  hasPreStop: boolean;
  /** The longest that such a hook is written to sleep. */
  preStopSleepMs?: number;
  /** Set once the pod has been told to stop. */
  stopping: { sinceMs: number; dueAtMs: number } | undefined;
  containersExited: boolean;
  /** Why a container is not running, such as `CrashLoopBackOff`. */
  waitingReason: string | undefined;
  waitingMessage?: string | undefined;
  unschedulable: { sinceMs: number; message: string } | undefined;
  finalizers: readonly string[];
  usesEmptyDir: boolean;
  /** A folder or a disk of its node that it mounts for writing. */
  writtenHostPath?: string | undefined;
  usesHostPorts: boolean;
  claimNames: readonly string[];
}

export type BudgetFault = { kind: "sync-failed"; message: string } | { kind: "unobserved" | "expects-none" };

export interface BudgetView extends Versioned {
  namespace: string;
  name: string;
  /** Undefined selects no pod. */
  selector: Selector | undefined;
  disruptionsAllowed: number;
  healthyPods: number;
  neededPods: number;
  expectedPods: number;
  /** Only where it is a number of pods. Any other PDB is worked out from the replicas of the controllers that it finds. */
  minAvailable?: number | undefined;
  /** `unhealthyPodEvictionPolicy: AlwaysAllow`. */
  evictsUnhealthy: boolean;
  /** `maxUnavailable: 0` or `minAvailable: 100%`: a deliberate stop, which no number of replicas would lift. */
  forbidsDisruption: boolean;
  /** Why it allows nothing however healthy its pods are. Its counts then mean nothing. */
  fault?: BudgetFault | undefined;
  owner: Owner | undefined;
}

export interface DaemonSetView {
  uid: string;
  namespace: string;
  name: string;
  selector: Selector;
  placement: readonly Selector[];
  tolerations: readonly Toleration[];
  scheduledPods: number;
  unreadyPods: number;
}

/** A ReplicaSet, StatefulSet or ReplicationController. */
export interface WorkloadView {
  replicas: number;
  minReadyMs: number;
  selector: Selector;
  owner: Owner | undefined;
  /** Of its pod template, and only those that lastcall reads. */
  podAnnotations?: Labels;
  podRequests?: ResizableParts | undefined;
  /** A StatefulSet with `podManagementPolicy: OrderedReady`. */
  isOrdered?: boolean;
}

/** A number of nodes or pods, or a share of them. */
export type Limit = { count: number } | { percent: number };

/** A Deployment or an Argo Rollout. */
export interface DeploymentView {
  replicas: number;
  /** Empty for a Rollout that takes it from another workload. */
  selector: Selector;
  minReadyMs: number;
  maxUnavailable: Limit;
  maxSurge: Limit;
  /** Why its pods cannot be created just now, such as a full quota. */
  creationFailure: string | undefined;
  /** That failure is a quota which the removal of a pod would make room in. */
  isQuotaFull?: boolean;
  recreates: boolean;
  /** Why an update that is under way will not finish by itself. */
  updateHalt?: "paused" | "ProgressDeadlineExceeded" | undefined;
}

export interface ClaimView {
  volumeName: string | undefined;
  /** Pods on two nodes can mount it at once. */
  shareable: boolean;
  /** A pod's ephemeral volume, which is deleted with the pod. */
  isEphemeral?: boolean;
}

export interface VolumeView extends Versioned {
  name: string;
  /** Set while it is Bound. */
  claim: { namespace: string; name: string } | undefined;
  /** Where it can be mounted; empty means anywhere. */
  placement: readonly Selector[];
  /** Its source is `local` or `hostPath`. */
  isOnHost: boolean;
}

/** A ResourceQuota that counts the pods of Deployments. */
export interface QuotaView {
  namespace: string;
  name: string;
  /** Set if it counts only the pods of these. */
  priorityClasses?: readonly string[] | undefined;
  /** By resource, as the quota names it. CPU is in cores. */
  left: Readonly<Record<string, number>>;
}

export interface NamespaceView {
  labels: Labels;
  /** Only those that lastcall reads. */
  annotations: Labels;
}

export interface ServiceView {
  name: string;
  selector: Labels;
  /** `externalTrafficPolicy: Local`: a balancer's connections through a node end at that node's own pods. */
  local: boolean;
  /** How clients find its pods. `own-node` is a cluster IP with `internalTrafficPolicy: Local`, and no way in from outside. */
  reach: "cluster-ip" | "headless" | "own-node";
  /** All that it serves is metrics, inside the cluster. */
  isScraped?: boolean;
}

export interface AttachmentView extends Versioned {
  nodeName: string;
  volumeName: string | undefined;
}

export function nameOf({ namespace, name }: { namespace: string; name: string }): string {
  return `${namespace}/${name}`;
}

/** An instance that changed its host name leaves an old Node behind. The Ready one, else the newer, is the real one. */
export function realFirst(a: NodeView, b: NodeView): number {
  return Number(b.ready) - Number(a.ready) || b.createdAtMs - a.createdAtMs;
}
