/** All that the controller needs from outside. Expected answers are values; anything else throws an `ApiError`. */

import type {
  AttachmentView,
  BudgetView,
  ClaimView,
  DaemonSetView,
  DeploymentView,
  NodeView,
  Owner,
  PodView,
  Selector,
  ServiceView,
  Taint,
  Versioned,
  WorkloadView,
} from "./cluster.ts";
import type {
  Activity,
  Balancer,
  Group,
  GroupListing,
  Hook,
  HookAction,
  HookResult,
  Instance,
  Machine,
  Refresh,
  RefreshRequest,
  Target,
  TemplateRef,
  TemplateVersions,
} from "./fleet.ts";
import type { Decoded } from "./notices.ts";
import type { TagFilter } from "./ownership.ts";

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

export interface Fleet {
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
  heartbeat(action: HookAction): Promise<"accepted" | "no-action">;
  complete(action: HookAction, result: HookResult): Promise<"accepted" | "no-action">;
  terminate(instanceId: string, capacity: "replace" | "shrink"): Promise<void>;
  tag(groupName: string, key: string, value: string): Promise<void>;
  startRefresh(groupName: string, request: RefreshRequest): Promise<void>;
  cancelRefresh(groupName: string, when?: "at-once"): Promise<void>;
}

export interface Balancers {
  /**
   * Every balancer in the region that has instances as targets, except those that we may not read. It costs a call for
   * each, so share the answer.
   */
  scan(onDenied: (error: unknown) => void): Promise<Balancer[]>;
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
  labels: MetadataPatch;
  annotations: MetadataPatch;
}

export interface NodePatch {
  taints?: readonly Taint[];
  cordoned?: boolean;
  labels?: MetadataPatch;
  annotations?: MetadataPatch;
}

export type EvictionAnswer =
  { kind: "accepted" | "gone" | "budget" | "overlap" } | { kind: "refused"; message: string };

export type PodQuery =
  | { on: "node"; nodeName: string }
  | { on: "no-node" }
  | { on: "any-node"; phase?: "Pending" }
  | { on: "labels"; namespace: string; selector: Selector };

export interface LeaseView {
  version: string;
  holder: string | undefined;
  renewedAtMs: number;
  durationMs: number;
}

export interface Cluster {
  nodes: Collection<NodeView>;
  budgets: Collection<BudgetView>;
  attachments: Collection<AttachmentView>;
  pods(query: PodQuery): Collection<PodView>;
  node(name: string): Promise<NodeView | undefined>;
  pod(namespace: string, name: string): Promise<PodView | undefined>;
  daemonSets(): Promise<DaemonSetView[]>;
  workload(namespace: string, owner: Owner): Promise<WorkloadView | undefined>;
  deployment(namespace: string, name: string): Promise<DeploymentView | undefined>;
  claim(namespace: string, name: string): Promise<ClaimView | undefined>;
  /** Where a persistent volume can be mounted; empty means anywhere. */
  volumePlacement(volumeName: string): Promise<Selector[]>;
  services(namespace: string): Promise<ServiceView[]>;
  /** Undefined if this very pod is gone. */
  patchPod(pod: PodView, patch: PodPatch): Promise<PodView | undefined>;
  /** Applies only to this version of the node, so that nobody else's change is overwritten. */
  patchNode(node: NodeView, patch: NodePatch): Promise<NodeView | "stale">;
  evict(pod: PodView): Promise<EvictionAnswer>;
  /** Past any budget, with the pod's own grace period. */
  deletePod(pod: PodView): Promise<void>;
  readLease(): Promise<LeaseView | undefined>;
  /** Creates it if `over` is undefined. `stale` means that someone else wrote first. */
  writeLease(lease: Omit<LeaseView, "version">, over: LeaseView | undefined): Promise<LeaseView | "stale">;
}

export interface Ports {
  queue: Queue;
  fleet: Fleet;
  balancers: Balancers;
  cluster: Cluster;
}
