import type { Labels } from "./cluster.ts";

/** All that the controller needs from outside. Expected answers are values; anything else throws an `ApiError`. */

import type {
  AttachmentView,
  BudgetView,
  ClaimView,
  DaemonSetView,
  DeploymentView,
  LifecycleCondition,
  NamespaceView,
  NodeView,
  Owner,
  PodView,
  QuotaView,
  ServiceView,
  Versioned,
  VolumeView,
  WorkloadView,
} from "./cluster.ts";
import type {
  Activity,
  BalancerRef,
  Group,
  GroupListing,
  Hook,
  HookAction,
  HookResult,
  HookSpec,
  Instance,
  Launches,
  Machine,
  Refresh,
  RefreshRequest,
  Target,
  TemplateRef,
  TemplateVersions,
} from "./fleet.ts";
import type { JobView } from "./jobs.ts";
import type { Decoded } from "./notices.ts";
import type { TagFilter } from "./ownership.ts";
import type { Selector, Taint } from "./scheduling.ts";

export interface Delivery {
  id: string;
  decoded: Decoded;
  delete(): Promise<void>;
  /** Lets another consumer of a shared queue have it soon. */
  handBack(): Promise<void>;
}

export interface QueueListener {
  onDelivery(delivery: Delivery): void;
  /** After every poll, with the error if it failed. */
  onPoll(error?: unknown): void;
}

export interface Queue {
  /** Polls, through any failure, until the signal aborts. */
  consume(listener: QueueListener, signal: AbortSignal): void;
}

/** The controller checks the owner of each one's target, in `guardWrites`. */
export interface FleetWrites {
  heartbeat(action: HookAction): Promise<"accepted" | "no-action">;
  complete(action: HookAction, result: HookResult): Promise<"accepted" | "no-action">;
  putHook(groupName: string, hook: HookSpec): Promise<void>;
  terminate(instanceId: string, capacity: "replace" | "shrink"): Promise<void>;
  tag(groupName: string, key: string, value: string): Promise<void>;
  startRefresh(groupName: string, request: RefreshRequest): Promise<void>;
  cancelRefresh(groupName: string, when?: "at-once"): Promise<void>;
  suspend(groupName: string, process: string): Promise<void>;
  resume(groupName: string, process: string): Promise<void>;
}

export interface Fleet extends FleetWrites {
  /** With their instances, but not those in a warm pool. */
  groupsTagged(tag: TagFilter): Promise<GroupListing[]>;
  /** Unknown names are left out. */
  groupsNamed(names: readonly string[]): Promise<Group[]>;
  /** Unknown ids are left out. */
  instances(ids: readonly string[]): Promise<Instance[]>;
  warmPool(groupName: string): Promise<Instance[]>;
  hooks(groupName: string): Promise<Hook[]>;
  latestRefresh(groupName: string): Promise<Refresh | undefined>;
  /** Newest first. Pages are fetched as they are read. */
  activities(groupName: string, pageSize?: number): AsyncIterable<Activity>;
  machine(instanceId: string): Promise<Machine | undefined>;
  templateVersions(template: TemplateRef): Promise<TemplateVersions>;
  /** As the template has it, which may be `resolve:ssm:NAME`, unless it is asked for `resolved`. */
  templateImage(template: TemplateRef, how?: "resolved"): Promise<string | undefined>;
  /** An instance that has only just been launched may be missing. */
  instanceLaunches(groupName: string): Promise<Launches>;
}

export interface Balancers {
  /** Every balancer in the region that takes instances as targets, except the kinds that we may not list. */
  list(onDenied: (error: unknown) => void): Promise<BalancerRef[]>;
  /** None if the balancer is gone. */
  targets(balancerId: string): Promise<Target[]>;
  drainDelayMs(balancerId: string): Promise<number>;
  deregister(balancerId: string, instanceId: string, port: number | undefined): Promise<void>;
  register(balancerId: string, instanceId: string, port: number | undefined): Promise<void>;
}

/** `cached` may lag. `consistent` holds every write made before the call. */
export type Freshness = "cached" | "consistent";

export type Change<Item> = { kind: "put" | "delete"; item: Item } | { kind: "bookmark"; version: string };

export interface Collection<Item extends Versioned> {
  /** All of it, or an error: never a part. */
  list(freshness: Freshness): Promise<{ items: Item[]; version: string }>;
  /** `expired` means that changes were missed, and only a new list helps. */
  watch(version: string, onChange: (change: Change<Item>) => void, signal: AbortSignal): Promise<"closed" | "expired">;
}

/** A null removes the key. */
export type MetadataPatch = Readonly<Record<string, string | null>>;

export interface PodPatch {
  labels?: MetadataPatch;
  annotations: MetadataPatch;
  /** A ReplicaSet, a Deployment or a Rollout, which becomes its controller and its only owner. */
  owner: Owner;
}

export interface ConditionChange {
  type: LifecycleCondition["type"];
  /** A null removes the condition. */
  to: { status: "True" | "False"; reason: string; message: string; atMs: number; isTransition: boolean } | null;
}

export interface NodePatch {
  taints?: readonly Taint[];
  cordoned?: boolean;
  labels?: MetadataPatch;
  annotations?: MetadataPatch;
  /** These go to the Node's status, so a patch that has them has nothing else. */
  conditions?: readonly ConditionChange[];
}

export type EvictionAnswer =
  { kind: "accepted" | "gone" | "budget" | "overlap" } | { kind: "refused"; message: string };

export type PodQuery =
  | { on: "node"; nodeName: string }
  | { on: "no-node" }
  | { on: "any-node"; phase?: "Pending"; selector?: Selector }
  | { on: "labels"; namespace: string; selector: Selector };

export interface LeaseView {
  version: string;
  holder: string | undefined;
  renewedAtMs: number;
  durationMs: number;
  annotations: Labels;
}

/** Rules can `ask` for whatever is listed here. */
export interface ClusterReads {
  pods(query: PodQuery): Collection<PodView>;
  daemonSets(): Promise<DaemonSetView[]>;
  workload(namespace: string, owner: Owner): Promise<WorkloadView | undefined>;
  /** Undefined if this very Deployment or Rollout is gone. */
  deployment(namespace: string, owner: Owner): Promise<DeploymentView | undefined>;
  namespace(name: string): Promise<NamespaceView | undefined>;
  /** Undefined if this very Job is gone. A new `occasion` keeps an earlier answer from being used. */
  job(namespace: string, owner: Owner, occasion?: string): Promise<JobView | undefined>;
  claim(namespace: string, name: string): Promise<ClaimView | undefined>;
  /** Where a persistent volume can be mounted; empty means anywhere. */
  volumePlacement(volumeName: string): Promise<Selector[]>;
  services(namespace: string): Promise<ServiceView[]>;
}

export interface Cluster extends ClusterReads {
  nodes: Collection<NodeView>;
  budgets: Collection<BudgetView>;
  attachments: Collection<AttachmentView>;
  volumes: Collection<VolumeView>;
  /** The whole cluster's in one list, for a command that would otherwise ask about every namespace. */
  servicesByNamespace(): Promise<Map<string, ServiceView[]>>;
  quotas(): Promise<QuotaView[]>;
  node(name: string): Promise<NodeView | undefined>;
  pod(namespace: string, name: string): Promise<PodView | undefined>;
  /** Undefined if this very pod is gone. */
  patchPod(pod: PodView, patch: PodPatch): Promise<PodView | undefined>;
  /** Applies only to this version of the node, so that nobody else's change is overwritten. */
  patchNode(node: NodeView, patch: NodePatch): Promise<NodeView | "stale">;
  /** While `isUrgent`, it does not queue behind other evictions, which a webhook may be holding up. */
  evict(pod: PodView, isUrgent?: () => boolean): Promise<EvictionAnswer>;
  /** Past any budget, with the pod's own grace period. */
  deletePod(pod: PodView, isUrgent?: () => boolean): Promise<void>;
  /** The controller's own, unless another is named. */
  readLease(name?: string): Promise<LeaseView | undefined>;
  /** Creates it if `over` is undefined. `stale` means that someone else wrote first. */
  writeLease(
    lease: Omit<LeaseView, "version">,
    over: LeaseView | undefined,
    name?: string,
  ): Promise<LeaseView | "stale">;
}

export interface Ports {
  queue: Queue;
  fleet: Fleet;
  balancers: Balancers;
  cluster: Cluster;
}
