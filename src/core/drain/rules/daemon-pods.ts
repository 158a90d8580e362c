/** When a node's DaemonSet pods are stopped, and how long the node waits for them. */

import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { losesPowerNow } from "../../model/notices.ts";
import { earliest, formatDuration, SECOND_MS } from "../../model/time.ts";
import type { Action } from "../actions.ts";
import {
  DAEMON_RANKS,
  daemonCandidates,
  daemonEvictionUnderWay,
  isSuccessor,
  isToBeStopped,
  type Reason,
  reasonToStop,
} from "../daemon-pods.ts";
import { forceAtMs, lastMomentMs } from "../deadline.ts";
import type { Hold } from "../hold.ts";
import { unlessOver } from "../hold.ts";
import type { Stage } from "../plan.ts";
import { recordOf } from "../record.ts";
import type { DrainView, PlanContext } from "../view.ts";

/** A PDB over a DaemonSet often allows nothing, however long one waits. */
const LONGEST_REFUSAL_MS = 15 * SECOND_MS;
const RETRY_AFTER_MS = 2 * SECOND_MS;
const LONGEST_LOOKUP_MS = 30 * SECOND_MS;
const KUBELET_LAG_MS = 5 * SECOND_MS;

/** Otherwise a hook is still to come, or nothing cuts the power before the deadline, and the pods can serve until then. */
function goesOffOnceEmpty({ cause, interruption, replaceable, node }: DrainView, nowMs: number): boolean {
  if (cause === "hook") return true;
  const hasHadItsTime = nowMs >= (recordOf(node)?.daemonEviction?.until ?? Infinity);
  return !losesPowerNow(interruption) && replaceable === "without-hook" && !hasHadItsTime;
}

function refusalOf({ uid }: PodView, { attempts }: DrainView): { text: string; retryAtMs: number } | undefined {
  const attempt = attempts.get(uid);
  if (attempt === undefined) return undefined;
  const { answer, atMs } = attempt;
  const retryAtMs = atMs + RETRY_AFTER_MS;
  if (answer.kind === "refused") return { text: answer.message, retryAtMs };
  return answer.kind === "budget" || answer.kind === "overlap" ? { text: "a PDB forbids it", retryAtMs } : undefined;
}

function nextAction(pod: PodView, { view, nowMs }: PlanContext): Action | undefined {
  const answer = view.attempts.get(pod.uid)?.answer.kind;
  if (pod.stopping !== undefined || answer === "accepted" || answer === "gone" || answer === "pending")
    return undefined;
  const refusal = refusalOf(pod, view);
  if (refusal && nowMs >= forceAtMs(pod, view.deadline)) return { kind: "force-delete", pod };
  if (refusal && nowMs < refusal.retryAtMs) return undefined;
  return { kind: "evict-daemon", pod, isSuccessor: isSuccessor(pod, daemonEvictionUnderWay(view.node, nowMs)) };
}

function holdFor(pod: PodView, reason: Reason | "pending", context: PlanContext): Hold & { untilMs: number } {
  const { view, nowMs, awaitAnswer } = context;
  if (reason === "pending") {
    const untilMs = (view.heldSinceMs("lookup", pod) ?? nowMs) + LONGEST_LOOKUP_MS;
    return { ...awaitAnswer("its Services", pod), untilMs };
  }
  if (pod.stopping !== undefined) {
    const predicate = `${reason.text}, and is Terminating with a grace period of ${formatDuration(pod.graceMs)}`;
    return { blocker: podBlocker("daemon-pod", pod, predicate), untilMs: pod.stopping.dueAtMs + KUBELET_LAG_MS };
  }
  const refusal = refusalOf(pod, view);
  const action = nextAction(pod, context);
  const state = refusal ? `cannot be evicted: ${refusal.text}` : "is being evicted";
  return {
    blocker: podBlocker("daemon-pod", pod, `${reason.text}, and ${state}`),
    untilMs: (view.heldSinceMs("daemon-pod", pod) ?? nowMs) + LONGEST_REFUSAL_MS,
    recheckAtMs: refusal?.retryAtMs ?? Infinity,
    ...(action && { action }),
  };
}

/** Those that have yet to stop. Their successors would never end a wait for them. */
function firstPodsOf({ view, policy, nowMs, ask }: PlanContext): { pod: PodView; reason: Reason | "pending" }[] {
  const eviction = daemonEvictionUnderWay(view.node, nowMs);
  return daemonCandidates(view, policy).flatMap((pod) => {
    const reason = pod.containersExited || isSuccessor(pod, eviction) ? undefined : reasonToStop(pod, ask);
    return reason ? { pod, reason } : [];
  });
}

/** Evicts an empty node's pods of one rank, and waits for them to stop. */
export function stopDaemons(rank: Reason["rank"]): (context: PlanContext) => Stage | undefined {
  return (context) => {
    const { view, nowMs } = context;
    if (!goesOffOnceEmpty(view, nowMs)) return undefined;
    // An empty node that overstayed such a deadline would be retained.
    const endsAtMs = (view.deadline?.retains ? view.deadline.atMs : view.deadline?.hardAtMs) ?? Infinity;
    const holds = firstPodsOf(context)
      .filter(({ reason }) => reason === "pending" || reason.rank === rank)
      .map(({ pod, reason }) => holdFor(pod, reason, context))
      .flatMap((hold) => unlessOver({ ...hold, untilMs: Math.min(hold.untilMs, endsAtMs) }, context) ?? []);
    return holds.length > 0 ? { phase: "verify", holds, actions: [], recheckAtMs: Infinity } : undefined;
  };
}

/** An endpoint goes when it needs its grace period. Any other pod also waits for those that need it, while it can. */
function duePods(context: PlanContext): PodView[] {
  const { view, nowMs } = context;
  const pods = firstPodsOf(context).flatMap(({ pod, reason }) =>
    reason === "pending" ? [] : { pod, rank: DAEMON_RANKS.indexOf(reason.rank) },
  );
  const running = pods.filter(({ pod }) => nowMs < (pod.stopping?.dueAtMs ?? Infinity));
  const nextRank = view.workload.length > 0 ? 0 : Math.min(...running.map(({ rank }) => rank));
  const isLastMoment = nowMs >= lastMomentMs(view.deadline);
  return pods
    .filter(({ pod, rank }) => isLastMoment || (rank <= nextRank && nowMs >= forceAtMs(pod, view.deadline)))
    .map(({ pod }) => pod);
}

/** Beside whatever else the node is doing: evicts the pods whose time is running out, and every endpoint's successor. */
export function urgentDaemonStops(context: PlanContext): Pick<Stage, "actions" | "recheckAtMs"> {
  const { view, policy, nowMs, ask, prefetch } = context;
  const candidates = daemonCandidates(view, policy);
  // Asked for now, the Services are known by the time that the node is empty.
  if (view.drainStartedAtMs !== undefined) for (const { namespace } of candidates) prefetch("services", namespace);
  const eviction = daemonEvictionUnderWay(view.node, nowMs);
  const dueTimesMs = [...candidates.map((pod) => forceAtMs(pod, view.deadline)), lastMomentMs(view.deadline)];
  const urgent = [
    ...(nowMs >= earliest(dueTimesMs) ? duePods(context) : []),
    ...candidates.filter((pod) => isSuccessor(pod, eviction) && isToBeStopped(pod, ask, eviction)),
  ];
  const timesMs = [
    ...dueTimesMs,
    ...urgent.flatMap((pod) => [refusalOf(pod, view)?.retryAtMs ?? Infinity, pod.stopping?.dueAtMs ?? Infinity]),
  ];
  return {
    actions: urgent.flatMap((pod) => nextAction(pod, context) ?? []),
    recheckAtMs: earliest(timesMs.filter((atMs) => atMs > nowMs)),
  };
}
