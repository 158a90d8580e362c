/** The one answer to "could this node drain?": the drain's own rules, asked before it begins. */

import type { Blocker } from "../model/blockers.ts";
import type { GroupState } from "../model/capacity.ts";
import type { BudgetView, NodeView, PodView } from "../model/cluster.ts";
import { nameOf } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import { timingMs } from "../model/timings.ts";
import { annotationWarnings } from "./annotations.ts";
import type { App } from "./apps/app.ts";
import { isFailing } from "./apps/pod-state.ts";
import { neverAllows } from "./budget-queue.ts";
import { planEvictions } from "./evict.ts";
import { unlessLifted } from "./exceptions.ts";
import type { Hold } from "./hold.ts";
import { isFenced } from "./marks.ts";
import { obstaclesOf } from "./obstacles.ts";
import { groupFactsOf, type Outlook, outlookOf } from "./outlook.ts";
import type { Place } from "./room.ts";
import { placeFor } from "./room.ts";
import { type Terms, termsOf } from "./rules/app-limit.ts";
import { dataHolds, isTiedByReplaceableData } from "./rules/data.ts";
import { isSkipped, isToBeDrained } from "./verdict.ts";
import type { DrainView, PlanContext } from "./view.ts";
import { SILENT_TOOLS, UNSTARTED_DRAIN } from "./view.ts";

export interface PreviewFacts {
  node: NodeView;
  pods: readonly PodView[];
  budgetsOf(pod: PodView): readonly BudgetView[];
  /** With this node among the leaving ones, and whatever would be launched for it among the coming ones. */
  outlook: Outlook;
  /** Its ASG is tagged so. */
  isBestEffort: boolean;
}

export interface Wait {
  blocker: Blocker;
  /** Undefined for data that no pod uses. */
  pod: PodView | undefined;
  /**
   * `held` is ended by nothing in an ordinary drain. `short` means that its app lacks pods that may yet come up.
   * `operator` is a PDB whose owner moves the pod once it sees the node cordoned. `unknown` lacks a read.
   */
  prospect: "held" | "short" | "operator" | "unknown";
}

export interface Preview {
  evicted: PodView[];
  /** What the other pods would wait for first. */
  blockers: Blocker[];
  /** Those that would get a copy when their turn came. */
  surged: PodView[];
  /** What would still be in the way when each pod's turn came. */
  waits: Wait[];
  /** The waits that nothing in an ordinary drain would end. */
  held: Blocker[];
  skipped: PodView[];
  /** Of annotations that the drain would not understand. */
  warnings: string[];
  placeOf(pod: PodView): Place | "pending";
  termsOf(pod: PodView, app: App): Terms | undefined;
  /** Its disk is replaceable, and goes with the node. */
  rebuilds(pod: PodView): boolean;
}

/** For whoever does not follow the drains, and so has only the Nodes and the ASGs to go by. */
export function presentOutlook(
  nodes: readonly NodeView[],
  states: readonly Pick<GroupState, "group" | "members">[],
  policy: Policy,
  nowMs: number,
): Outlook {
  const fenced = new Set(nodes.filter(isFenced).map(({ instanceId }) => instanceId));
  const groups = states.map(({ group, members }) => groupFactsOf(group, members));
  const departureOf = (instanceId: string): "occupied" | undefined => (fenced.has(instanceId) ? "occupied" : undefined);
  return outlookOf({ nodes, groups, departureOf, firstSeenAtMs: () => undefined }, policy, nowMs);
}

/** The outlook once these nodes were leaving, and those on their way. */
export function outlookAfter(
  outlook: Outlook,
  leaving: readonly NodeView[],
  launched: readonly NodeView[],
  nowMs: number,
): Outlook {
  const { forecast } = outlook;
  const names = new Set(leaving.map(({ name }) => name));
  const stays = ({ name }: NodeView): boolean => !names.has(name);
  return {
    ...outlook,
    somewhereToGo: outlook.somewhereToGo || launched.length > 0,
    ...(forecast && {
      forecast: {
        ...forecast,
        staying: forecast.staying.filter(stays),
        outdated: forecast.outdated.filter(stays),
        leaving: forecast.leaving.union(names),
        coming: [...forecast.coming, ...launched.map((shape) => ({ name: shape.name, sinceMs: nowMs, shape }))],
      },
    }),
  };
}

function withView(context: PlanContext, changes: Partial<DrainView>): PlanContext {
  return { ...context, view: { ...context.view, ...changes } };
}

/** The drain learns of a PDB's refusal only by asking, so this is what the Eviction API would answer. */
function refusalOf(pod: PodView, { view }: PlanContext): Wait | undefined {
  const [obstacle] = obstaclesOf(pod, view.budgetsOf(pod), { ownerless: "evict", holdTimeoutMs: 0 });
  if (obstacle === undefined || obstacle.kind === "held-job") return undefined;
  const { blocker } = obstacle;
  if (obstacle.kind === "unhealthy-pod") return { blocker, pod, prospect: isFailing(pod, false) ? "held" : "short" };
  if (obstacle.kind !== "budget") return { blocker, pod, prospect: "held" };
  const { owner, healthyPods, expectedPods } = obstacle.budget;
  if (owner !== undefined && healthyPods >= expectedPods) return { blocker, pod, prospect: "operator" };
  return { blocker, pod, prospect: neverAllows(obstacle.budget) ? "held" : "short" };
}

/** A limit that a PDB sets is a `budget` too, but one that its Namespace could lift. */
function isLeftToBudget(hold: Hold | undefined): boolean {
  return hold === undefined || (hold.blocker.kind === "budget" && hold.namespace === undefined);
}

function waitOf(hold: Hold | undefined, pod: PodView | undefined): Wait | undefined {
  if (hold?.foreseen) return { blocker: hold.foreseen, pod, prospect: "held" };
  if (hold?.blocker.kind === "lookup") return { blocker: hold.blocker, pod, prospect: "unknown" };
  const isShort = hold?.namespace !== undefined && hold.blocker.kind !== "room" && hold.action === undefined;
  return isShort ? { blocker: hold.blocker, pod, prospect: "short" } : undefined;
}

/** A dead node's pods serve no one, but its disks are destroyed only if someone chooses to replace it. */
function waitsOfDeadNode(context: PlanContext): Wait[] {
  const { node, pods } = context.view;
  // Kubernetes marks them for deletion after five minutes, which moves none of their data.
  const stranded = pods.map((pod) => ({ ...pod, stopping: undefined }));
  const revived = { node: { ...node, ready: true }, pods: stranded, workload: stranded.filter(isToBeDrained) };
  return waitsForData(withView(context, revived));
}

function waitsForData(context: PlanContext): Wait[] {
  return dataHolds(context).flatMap(({ hold, pod }) => waitOf(unlessLifted(hold, context, pod).hold, pod) ?? []);
}

export function previewDrain(facts: PreviewFacts, policy: Policy, ask: Ask, nowMs: number): Preview {
  const { node, pods, outlook, isBestEffort } = facts;
  const workload = pods.filter(isToBeDrained);
  const view: DrainView = {
    ...UNSTARTED_DRAIN,
    ...{ node, pods, workload, outlook, isBestEffort, startedAtMs: nowMs, drainStartedAtMs: nowMs },
    budgetsOf: (pod) =>
      facts.budgetsOf(pod).map((budget) => ({ ...budget, mayTryAtMs: budget.disruptionsAllowed > 0 ? 0 : Infinity })),
  };
  const first: PlanContext = { ...SILENT_TOOLS, view, policy, nowMs, ask };
  // Late in a drain, a pod that has long been unready counts as a fault, as it would by then.
  const later = withView(first, { drainStartedAtMs: nowMs - timingMs("routine", policy) });
  const firstHolds = new Map(planEvictions(first)?.holds.map((hold) => [hold.blocker.pod, hold]));

  const outcomes = workload.map((pod) => {
    const firstHold = firstHolds.get(nameOf(pod));
    // A pod that waits for its neighbours is asked about again as if they had moved. Two pods of one Job add up.
    const isFinal = firstHold === undefined || firstHold.blocker.kind === "held-job";
    const hold = isFinal ? firstHold : planEvictions(withView(later, { workload: [pod] }))?.holds[0];
    const isSurged = hold?.action?.kind === "surge";
    const refusal = pod.stopping ? undefined : refusalOf(pod, first);
    const own = waitOf(hold, pod);
    // No copy gets a pod past a PDB that cannot count.
    const meetsBudget = facts.budgetsOf(pod)[0]?.fault || (!isSurged && (isLeftToBudget(hold) || !hold?.wantsCopy));
    const wait = meetsBudget && (own === undefined || own.prospect === "short") ? (refusal ?? own) : own;
    return { pod, isSurged, wait, blocker: isLeftToBudget(firstHold) ? refusal?.blocker : firstHold?.blocker };
  });
  const ofNode = waitsForData(first).filter(({ pod }) => pod === undefined);
  const waits = node.ready ? [...outcomes.flatMap(({ wait }) => wait ?? []), ...ofNode] : waitsOfDeadNode(later);
  return {
    evicted: outcomes.flatMap(({ pod, blocker }) => (blocker ? [] : pod)),
    blockers: [...outcomes, ...ofNode].flatMap(({ blocker }) => blocker ?? []),
    surged: outcomes.flatMap(({ pod, isSurged }) => (isSurged ? pod : [])),
    waits,
    held: waits.flatMap(({ blocker, prospect }) => (prospect === "held" ? blocker : [])),
    skipped: pods.filter(isSkipped),
    warnings: workload.flatMap(annotationWarnings).map(({ text }) => text),
    placeOf: (pod) => (isTiedByReplaceableData(pod, later) ? "after-node" : placeFor(pod, later)),
    rebuilds: (pod) => isTiedByReplaceableData(pod, later),
    termsOf: (pod, app) => termsOf(pod, app, later),
  };
}

/** For a preview of many nodes: one pod stands for the replicas that are like it, and every pod with a volume for itself. */
export function withoutLookalikes<Facts extends Pick<PreviewFacts, "node" | "pods" | "isBestEffort">>(
  all: readonly Facts[],
): Facts[] {
  const seen = new Set<string>();
  return all.map((facts) => ({
    ...facts,
    pods: facts.pods.filter((pod) => {
      const { owner, ready, annotations, claimNames, stopping } = pod;
      if (claimNames.length > 0 || owner?.kind !== "ReplicaSet") return true;
      const key = JSON.stringify([owner.uid, ready, !stopping, annotations, facts.node.ready, facts.isBestEffort]);
      return !seen.has(key) && seen.add(key);
    }),
  }));
}
