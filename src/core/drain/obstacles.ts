/** Why a pod cannot leave, from the cluster's objects alone. The drain, `why` and the rollouts' plans all ask here. */

import type { Blocker } from "../model/blockers.ts";
import { podBlocker } from "../model/blockers.ts";
import type { BudgetView, PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import { HOUR_MS, MINUTE_MS } from "../model/time.ts";
import type { DoNotEvict } from "./annotations.ts";
import { doNotEvictOf, isSafeToEvict } from "./annotations.ts";
import { isReadable } from "./apps/app.ts";
import { STARTING_REASONS } from "./apps/pod-state.ts";
import { faultText } from "./budget-faults.ts";
import { neverAllows } from "./budget-queue.ts";
import type { JobFacts } from "./job-failure.ts";
import { fieldFailedByEviction } from "./job-failure.ts";
import { ownerOf } from "./surge-record.ts";

interface JobHold {
  /** Follows the pod's name in a sentence. */
  reason: string;
  /** What else than waiting would let the pod go, in words. */
  remedy: string;
  /** Set where an annotation asks for the hold. */
  annotationKey?: string;
  /** When the reason lapses by itself. */
  endsAtMs: number;
  /** How long a drain waits for it. Infinity leaves that to the deadline. */
  limitMs: number;
}

export type Obstacle =
  | { kind: "ownerless"; blocker: Blocker }
  | ({ kind: "held-job" } & JobHold)
  | { kind: "overlapping-budgets"; blocker: Blocker; budgets: readonly BudgetView[] }
  | { kind: "budget" | "faulty-budget" | "unhealthy-pod"; blocker: Blocker; budget: BudgetView };

type Of<Kind extends Obstacle["kind"]> = Obstacle & { kind: Kind };

export interface HoldFacts extends JobFacts {
  nowMs: number;
  policy: Partial<Pick<Policy, "holdTimeoutMs">>;
}

/** Work that nothing is known to retry may also be a CI runner that idles for days. */
const UNRETRIED_WORK_MS = HOUR_MS;
/** Long enough to pull a large image. */
const LONGEST_START_MS = 5 * MINUTE_MS;

export function ownerlessObstacle(pod: PodView, policy: Pick<Policy, "ownerless">): Of<"ownerless"> | undefined {
  if (ownerOf(pod) !== undefined || policy.ownerless === "evict") return undefined;
  const blocker = podBlocker("ownerless", pod, "has no owner to recreate it, and --ownerless is hold");
  return { kind: "ownerless", blocker };
}

const LONGHORN_SERVERS = ["instance-manager", "share-manager", "backing-image-manager"];

/** Longhorn restarts these itself. So their restartPolicy is Never, although they never finish. */
function isLonghornServer({ labels }: PodView): boolean {
  return LONGHORN_SERVERS.includes(labels["longhorn.io/component"] ?? "");
}

function isAtWork({ hasRunningContainer, phase, waitingReason }: PodView): boolean {
  return hasRunningContainer || (phase === "running" && waitingReason === undefined);
}

/** Losing a pod that is still starting fails its run just the same. One that cannot start is not waited for. */
function mayFinishUntilMs(pod: PodView): number {
  if (isAtWork(pod)) return Infinity;
  const isStarting = pod.phase === "pending" && STARTING_REASONS.includes(pod.waitingReason);
  return isStarting ? (pod.startedAtMs ?? pod.createdAtMs) + LONGEST_START_MS : -Infinity;
}

function failingRunObstacle(pod: PodView, facts: HoldFacts): Of<"held-job"> | "unknown" | undefined {
  const { owner } = pod;
  const { holdTimeoutMs } = facts.policy;
  const endsAtMs = mayFinishUntilMs(pod);
  if (!pod.runsToCompletion || isLonghornServer(pod) || isSafeToEvict(pod) || facts.nowMs >= endsAtMs) return undefined;
  const annotate = 'annotate the pod safe-to-evict: "true"';
  if (owner?.kind !== "Job") {
    const reason = owner
      ? `may fail ${owner.kind} ${owner.name} if it is evicted`
      : "runs to completion with no owner to retry it";
    return { kind: "held-job", reason, remedy: annotate, endsAtMs, limitMs: holdTimeoutMs ?? UNRETRIED_WORK_MS };
  }
  const field = fieldFailedByEviction(pod, owner, facts);
  if (field === undefined || field === "unknown") return field;
  const reason = `would fail Job ${owner.name} under its ${field} if it were evicted`;
  const remedy = `${annotate} (a Job whose podFailurePolicy first ignores DisruptionTarget is never waited for)`;
  return { kind: "held-job", reason, remedy, endsAtMs, limitMs: holdTimeoutMs ?? Infinity };
}

/** A replica never finishes, and its successor would be marked too. A mark that was put on the pod itself can be taken off. */
function isMarkedForGood(pod: PodView, { annotationKey, endsAtMs }: DoNotEvict, ask: Ask): boolean | "unknown" {
  const owner = ownerOf(pod);
  if (pod.runsToCompletion || endsAtMs < Infinity || owner === undefined || !isReadable(owner)) return false;
  const workload = ask("workload", pod.namespace, owner);
  if (typeof workload === "string") return "unknown";
  return workload?.podAnnotations?.[annotationKey] === pod.annotations[annotationKey];
}

/** A pod is left to finish if it asks to be, or if its eviction would lose the run that it is part of. */
export function heldJobObstacle(pod: PodView, facts: HoldFacts): Of<"held-job"> | "unknown" | undefined {
  const { holdTimeoutMs } = facts.policy;
  if (holdTimeoutMs === 0) return undefined;
  const asked = isAtWork(pod) ? doNotEvictOf(pod, facts.nowMs) : undefined;
  if (asked === undefined) return failingRunObstacle(pod, facts);
  const isInVain = isMarkedForGood(pod, asked, facts.ask);
  if (isInVain) return isInVain === "unknown" ? isInVain : undefined;
  const { mark, annotationKey, endsAtMs } = asked;
  const limitMs = holdTimeoutMs ?? (pod.runsToCompletion || endsAtMs < Infinity ? Infinity : UNRETRIED_WORK_MS);
  return {
    kind: "held-job",
    reason: `is marked ${mark}`,
    remedy: "remove the annotation",
    annotationKey,
    endsAtMs,
    limitMs,
  };
}

/** How to tell of a pod that its budgets hold, whether that is foreseen or the API server has said so. */
export function budgetBlocker(pod: PodView, budgets: readonly BudgetView[]): Blocker {
  const [budget] = budgets;
  if (budget === undefined) return podBlocker("budget", pod, "is blocked by a PDB");
  if (budgets.length > 1) {
    const names = budgets
      .map(({ name }) => name)
      .sort()
      .join(" and ");
    const fault = `is selected by PDBs ${names}; Kubernetes cannot evict it until only one selects it`;
    return podBlocker("overlapping-budgets", pod, fault);
  }
  if (budget.fault)
    return podBlocker("budget", pod, `is blocked by PDB ${budget.name}, which ${faultText(budget.fault)}`);
  if (!pod.ready) {
    const advice = "waiting is unlikely to help: set unhealthyPodEvictionPolicy: AlwaysAllow on the PDB";
    return podBlocker("unhealthy-pod", pod, `is not Ready, but PDB ${budget.name} blocks its eviction; ${advice}`);
  }
  const outlook = neverAllows(budget)
    ? "allows no disruption even with every pod healthy"
    : "allows no disruption right now";
  return podBlocker("budget", pod, `is blocked by PDB ${budget.name}, which ${outlook}`);
}

/** What the Eviction API would answer now. `budgets` are those that select the pod. */
function budgetObstacle(pod: PodView, budgets: readonly BudgetView[]): Obstacle | undefined {
  const [budget] = budgets;
  if (budget === undefined || pod.phase === "pending") return undefined;
  const blocker = budgetBlocker(pod, budgets);
  if (budgets.length > 1) return { kind: "overlapping-budgets", blocker, budgets };
  const isSpare = budget.healthyPods >= budget.neededPods && budget.neededPods > 0;
  const mayGo = pod.ready ? budget.disruptionsAllowed > 0 && !neverAllows(budget) : budget.evictsUnhealthy || isSpare;
  if (mayGo) return undefined;
  return { kind: budget.fault ? "faulty-budget" : pod.ready ? "budget" : "unhealthy-pod", blocker, budget };
}

/** In the order in which the drain meets them. */
export function obstaclesOf(
  pod: PodView,
  budgets: readonly BudgetView[],
  policy: Pick<Policy, "ownerless"> & HoldFacts["policy"],
  { ask = () => "unavailable", nowMs = 0 }: Partial<Pick<HoldFacts, "ask" | "nowMs">> = {},
): Obstacle[] {
  const heldJob = heldJobObstacle(pod, { ask, nowMs, policy, isGoing: () => false });
  return [ownerlessObstacle(pod, policy), heldJob, budgetObstacle(pod, budgets)].filter(
    (obstacle) => typeof obstacle === "object",
  );
}
