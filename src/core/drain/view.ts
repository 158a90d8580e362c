import type { BlockerKind } from "../model/blockers.ts";
import type { BudgetView, NodeView, PodView } from "../model/cluster.ts";
import type { Balancer } from "../model/fleet.ts";
import type { Identity, Policy } from "../model/policy.ts";
import type { EvictionAnswer } from "../model/ports.ts";
import type { Answers, Inquiry } from "../model/queries.ts";
import type { Report } from "../model/reports.ts";
import type { Trial } from "../verdict/app-trial.ts";
import type { BrakeHold } from "../verdict/holds.ts";
import { type Hold, lookupHold } from "./hold.ts";
import type { TargetFacts } from "./memberships.ts";
import type { Observations } from "./observations.ts";
import { NOTHING_OBSERVED } from "./observations.ts";
import type { Outlook } from "./outlook.ts";
import { OPEN_OUTLOOK } from "./outlook.ts";
import type { DepartureRecord, Moved, Progress } from "./record.ts";
import type { DrainTrigger } from "./trigger.ts";

export interface EvictionAttempt {
  answer: EvictionAnswer | { kind: "pending" | "failed" };
  atMs: number;
  /** The versions of the pod's budgets at the time. Asking again makes sense once they differ. */
  budgetVersions: string;
}

/** A budget as one node sees it: other nodes may be ahead in its line. */
export interface BudgetTurn extends BudgetView {
  mayTryAtMs: number;
  /** When it last let a pod go, on any node. */
  grantedAtMs?: number | undefined;
}

/** What the records of all the leaving nodes say, taken together. */
export interface MovedApps {
  /** The most pods that any of them found the owner to have, where its replicas cannot be read. Otherwise zero. */
  podsOf(ownerUid: string): number;
  under(budgetUid: string): readonly Moved[];
}

/** All that is known of one leaving instance at one moment. Undefined means unknown, never "none". */
export interface DepartureView extends DrainTrigger, Observations {
  instanceId: string;
  node: NodeView | undefined;
  pods: readonly PodView[] | undefined;
  arePodsStale: boolean;
  /** What has been read so far of all that earlier plans needed. */
  answers: Answers;
  /** The drain queue's decision. */
  admission: "admitted" | Hold | undefined;
  admittedAtMs: number | undefined;
  hasReplacementTurn: boolean;
  brake: BrakeHold | undefined;
  /** Set if it is an old node of a rollout. */
  trial?: Trial | undefined;
  /** It is on a node where its app has failed, so that being Ready just now means little. */
  isBoundToFail(pod: PodView): boolean;
  /** Since when every patch of the Node has failed, while the API server has gone on answering. */
  unwritableSinceMs: number | undefined;
  /** A fresh look found no Node, but left this doubt that there is none. */
  unidentified: { atMs: number; doubt: string } | undefined;

  /** By pod uid. */
  attempts: ReadonlyMap<string, EvictionAttempt>;
  returns: ReadonlyMap<string, number>;
  /** By pod uid, why its owner could not be changed. */
  patchRefusals: ReadonlyMap<string, { message: string; atMs: number }>;
  /** Since when a wait of this kind has held the pod. Other waits may have come first. */
  heldSinceMs(kind: BlockerKind, pod: PodView): number | undefined;
  areBudgetsKnown: boolean;
  budgetsOf(pod: PodView): readonly BudgetTurn[];
  /** Some drain has asked for the pod's eviction or its surge, or has just cordoned its node. No watch may show that yet. */
  isEvicted(pod: PodView): boolean;
  isSurging(pod: PodView): boolean;
  moved: MovedApps;
  outlook: Outlook;
  /** The planner's own finding, on a second look. What the outlook says of this node is only its last plan's. */
  isHeld?: boolean;

  lastBalancerScan: readonly Balancer[] | undefined;
  targetFacts(): TargetFacts;
  /** Set once the node has left its balancers. Zero if it was in none. */
  connectionsEndAtMs: number | undefined;
  deregistered: DepartureRecord["deregistered"];

  ownPod: Identity["pod"];
  /** Whether any other instance still needs this controller. */
  othersWaiting: boolean;
  progress: Progress | undefined;
  tally?: DepartureRecord["tally"];
}

/** A view past the steps that find the node and its pods. */
export interface DrainView extends DepartureView {
  node: NodeView;
  pods: readonly PodView[];
  /** The pods that hold the node. */
  workload: readonly PodView[];
  drainStartedAtMs: number | undefined;
}

/** What every rule is given. */
export interface PlanContext extends Pick<Inquiry, "ask" | "prefetch"> {
  view: DrainView;
  policy: Policy;
  nowMs: number;
  /** The wait for what `ask` has just called `pending`. It ends when the read is given up. */
  awaitAnswer(subject: string, pod?: PodView): Hold;
  /** Said once, however often it is planned. */
  note(report: Report): void;
}

/** For whoever only asks the rules, and has nothing read or said for it. */
export const SILENT_TOOLS: Pick<PlanContext, "prefetch" | "note" | "awaitAnswer"> = {
  prefetch: () => undefined,
  note: () => undefined,
  awaitAnswer: (subject, pod) => lookupHold(subject, pod, "deadline"),
};

export interface PodContext extends PlanContext {
  /** The pods that this same pass has already let go, by uid. */
  going: ReadonlyMap<string, PodView>;
  /** The uids of those that it has given a copy. */
  surging: ReadonlySet<string>;
  /** The uids of the PDBs under which it has let a Ready pod go. */
  takenBudgets: ReadonlySet<string | undefined>;
}

/** Undefined, or a hold whose end has come, lets the node or the pod on to the next rule. */
export type NodeRule = (context: PlanContext) => Hold | undefined;
export type PodRule = (pod: PodView, context: PodContext) => Hold | undefined;

/** A hook has just opened, with no deadline in sight, and nothing has been tried. */
export const UNSTARTED_DRAIN: DepartureView = {
  ...NOTHING_OBSERVED,
  ...{
    instanceId: "",
    node: undefined,
    pods: undefined,
    arePodsStale: false,
    unidentified: undefined,
    unwritableSinceMs: undefined,
    progress: undefined,
  },
  ...{ cause: "hook", startedAtMs: 0, hookOpenedAtMs: undefined, interruption: undefined, deadline: undefined },
  ...{ pause: undefined, brake: undefined, replacedFor: undefined, isBestEffort: false },
  ...{
    replaceable: "no",
    isReplacedAfterDrain: false,
    hasReplacementTurn: false,
    admission: "admitted",
    admittedAtMs: undefined,
  },
  ...{ attempts: new Map(), returns: new Map(), patchRefusals: new Map(), outlook: OPEN_OUTLOOK },
  ...{ lastBalancerScan: undefined, connectionsEndAtMs: undefined, deregistered: undefined },
  ...{ ownPod: undefined, othersWaiting: false },
  answers: { answerTo: () => "pending", givesUpAtMs: () => Infinity },
  heldSinceMs: () => undefined,
  areBudgetsKnown: true,
  budgetsOf: () => [],
  isEvicted: () => false,
  isSurging: () => false,
  isBoundToFail: () => false,
  moved: { podsOf: () => 0, under: () => [] },
  targetFacts: () => ({ isLeaving: () => false, newNodes: { coming: false, instanceIds: [] } }),
};
