/** What lastcall keeps of Kubernetes objects. The API's own objects never leave `kube/`. */

export type Labels = Readonly<Record<string, string>>;

export interface Versioned {
  uid: string;
  version: string;
}

export interface Taint {
  key: string;
  value?: string | undefined;
  effect: string;
  timeAdded?: string | undefined;
}

export interface Toleration {
  key?: string | undefined;
  operator?: string | undefined;
  value?: string | undefined;
  effect?: string | undefined;
}

export interface Requirement {
  key: string;
  operator: string;
  values?: readonly string[] | undefined;
}

/** All of the requirements must hold. */
export type Selector = readonly Requirement[];

export interface Resources {
  cpuMillis: number;
  memoryBytes: number;
  pods: number;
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

export interface PodView extends Versioned {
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
  mirror: boolean;
  critical: boolean;
  graceMs: number;
  /** Set once the pod has been told to stop. */
  stopping: { sinceMs: number; dueAtMs: number } | undefined;
  containersExited: boolean;
  /** Why a container is not running, such as `CrashLoopBackOff`. */
  waitingReason: string | undefined;
  unschedulable: { sinceMs: number; message: string } | undefined;
  finalizers: readonly string[];
  tolerations: readonly Toleration[];
  /** A node must match one of these; empty means any node. */
  placement: readonly Selector[];
  requests: Resources;
  usesEmptyDir: boolean;
  usesHostPorts: boolean;
  claimNames: readonly string[];
}

export interface BudgetView extends Versioned {
  namespace: string;
  name: string;
  /** Undefined selects no pod. */
  selector: Selector | undefined;
  disruptionsAllowed: number;
  healthyPods: number;
  neededPods: number;
  expectedPods: number;
  /** `unhealthyPodEvictionPolicy: AlwaysAllow`. */
  evictsUnhealthy: boolean;
}

export interface DaemonSetView {
  uid: string;
  namespace: string;
  name: string;
  placement: readonly Selector[];
  tolerations: readonly Toleration[];
  scheduledPods: number;
  unreadyPods: number;
}

/** A ReplicaSet, StatefulSet or ReplicationController. */
export interface WorkloadView {
  replicas: number;
  selector: Selector;
  owner: Owner | undefined;
}

export interface DeploymentView {
  recreates: boolean;
  paused: boolean;
}

export interface ClaimView {
  volumeName: string | undefined;
  /** Pods on two nodes can mount it at once. */
  shareable: boolean;
}

export interface ServiceView {
  name: string;
  selector: Labels;
  /** `externalTrafficPolicy: Local`: a balancer's connections through a node end at that node's own pods. */
  local: boolean;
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
