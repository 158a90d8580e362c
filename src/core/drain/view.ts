import type { Blocker } from "../blockers.ts";
import type {
  BudgetView,
  ClaimView,
  DeploymentView,
  NodeView,
  Owner,
  PodView,
  Selector,
  ServiceView,
  WorkloadView,
} from "../cluster.ts";
import type { Interruption } from "../notices.ts";
import type { Identity } from "../policy.ts";
import type { EvictionAnswer, NodePatch } from "../ports.ts";
import type { Report } from "../reports.ts";
import type { Deadline } from "./deadline.ts";
import type { DepartureRecord, Phase, Progress } from "./record.ts";
import type { Membership } from "./traffic.ts";

export interface EvictionAttempt {
  answer: EvictionAnswer | { kind: "pending" | "failed" };
  atMs: number;
  /** The versions of the pod's budgets at the time. Asking again makes sense once they differ. */
  budgetVersions: string;
}

/** A budget as one node sees it: other nodes may be ahead in its line. */
export interface BudgetTurn extends BudgetView {
  mayTryAtMs: number;
}

/** Something read on demand: `pending` until it arrives, and `unavailable` once it is not worth waiting for. */
export type Looked<Value> = Value | "pending" | "unavailable";

/** What a rule may ask about a pod's surroundings. Only what is asked for is read. */
export interface Surroundings {
  workload(namespace: string, owner: Owner): Looked<WorkloadView | undefined>;
  /** Its pods that are Ready, and that we have not begun to take away. */
  servingPods(namespace: string, owner: Owner, selector: Selector): Looked<readonly PodView[]>;
  deployment(namespace: string, name: string): Looked<DeploymentView | undefined>;
  claim(namespace: string, name: string): Looked<ClaimView | undefined>;
  services(namespace: string): Looked<readonly ServiceView[]>;
  attachedVolumes(nodeName: string): Looked<readonly string[]>;
  memberships(): Looked<readonly Membership[]>;
  /** Whether any node is staying or on its way. If none is, no replacement is worth waiting for. */
  hasSomewhereToGo(): boolean;
}

/** All that is known of one leaving instance at one moment. Undefined means unknown, never "none". */
export interface DepartureView {
  instanceId: string;
  cause: DepartureRecord["cause"];
  /** Set while a terminate hook of ours holds the instance. */
  hookOpenedAtMs: number | undefined;
  interruption: Interruption | undefined;
  deadline: Deadline | undefined;
  /** How an instance that is in service can be replaced: with a hook to cover its drain, without, or not at all. */
  replaceable: "with-hook" | "without-hook" | "no";
  hasReplacementTurn: boolean;
  node: NodeView | undefined;
  /** A fresh look found no Node, but left this doubt that there is none. */
  unidentified: { atMs: number; doubt: string } | undefined;
  pods: readonly PodView[] | undefined;
  fenceSeenAtMs: number | undefined;
  emptySinceMs: number | undefined;
  verifiedEmpty: boolean;
  admission: "admitted" | Blocker | undefined;
  admittedAtMs: number | undefined;
  attempts: ReadonlyMap<string, EvictionAttempt>;
  returns: ReadonlyMap<string, number>;
  /** By pod name, since when it has been held as a last replica. Other holds may have come first, and used up hours. */
  lastReplicaSinceMs: ReadonlyMap<string, number>;
  budgetsOf(pod: PodView): readonly BudgetTurn[];
  around: Surroundings;
  /** Set once the node has left its balancers. Zero if it was in none. */
  connectionsEndAtMs: number | undefined;
  deregistered: DepartureRecord["deregistered"];
  /** By pod uid, why its labels could not be changed. */
  surgeFailures: ReadonlyMap<string, string>;
  ownPod: Identity["pod"];
  /** Whether any other instance still needs this controller. */
  othersWaiting: boolean;
  progress: Progress | undefined;
}

/** A view past the steps that find the node and its pods. */
export interface DrainView extends DepartureView {
  node: NodeView;
  pods: readonly PodView[];
  /** The pods that hold the node. */
  workload: readonly PodView[];
  drainStartedAtMs: number | undefined;
}

export type Action =
  | { kind: "replace" }
  | { kind: "release-if-no-node" }
  | { kind: "mark"; node: NodeView; patch: NodePatch }
  | { kind: "leave-balancers"; memberships: readonly Membership[] }
  | { kind: "surge"; pod: PodView }
  | { kind: "evict"; pod: PodView }
  | { kind: "force-delete"; pod: PodView }
  | { kind: "verify" }
  | { kind: "verify-and-release" }
  | { kind: "abandon" };

export interface Plan {
  phase: Phase;
  actions: Action[];
  blockers: Blocker[];
  /** Infinity when only an event can change the plan. */
  wakeAtMs: number;
  /** Things to say once, however often they are planned. */
  notes: Report[];
  /** The budgets in whose line this node stands, by uid, once for each pod. */
  wants: string[];
}

export function planOf(phase: Phase, parts: Partial<Plan> = {}): Plan {
  return { phase, actions: [], blockers: [], wakeAtMs: Infinity, notes: [], wants: [], ...parts };
}
