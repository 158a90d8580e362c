/** When the DaemonSet pods that others send requests to are stopped, and how long the node waits for them. */

import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { losesPowerNow } from "../../model/notices.ts";
import { earliest, formatDuration, SECOND_MS } from "../../model/time.ts";
import type { Action } from "../actions.ts";
import { daemonCandidates, daemonEvictionUnderWay, isSuccessor, isToBeStopped, reasonToStop } from "../daemon-pods.ts";
import type { Deadline } from "../deadline.ts";
import { forceAtMs } from "../deadline.ts";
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
/** The node's other pods may need a system-critical one, so ahead of a deadline it gets no more than this. */
const LONGEST_CRITICAL_GRACE_MS = 10 * SECOND_MS;

/** From then on the pod is stopped whether or not its node is empty. */
export function daemonDueAtMs(pod: PodView, deadline: Deadline | undefined): number {
  return forceAtMs(
    pod.critical ? { ...pod, graceMs: Math.min(pod.graceMs, LONGEST_CRITICAL_GRACE_MS) } : pod,
    deadline,
  );
}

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
  if (refusal && nowMs >= daemonDueAtMs(pod, view.deadline)) return { kind: "force-delete", pod };
  if (refusal && nowMs < refusal.retryAtMs) return undefined;
  return { kind: "evict-daemon", pod, isSuccessor: isSuccessor(pod, daemonEvictionUnderWay(view.node, nowMs)) };
}

function holdFor(pod: PodView, context: PlanContext): (Hold & { untilMs: number }) | undefined {
  const { view, nowMs, ask, awaitAnswer } = context;
  const reason = reasonToStop(pod, ask);
  if (reason === undefined || pod.containersExited) return undefined;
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

/** Evicts an empty node's pods of one rank, and waits for them to stop. Their successors would never end that wait. */
export function stopDaemons(rank: "ordinary" | "critical"): (context: PlanContext) => Stage | undefined {
  return (context) => {
    const { view, policy, nowMs } = context;
    if (!goesOffOnceEmpty(view, nowMs)) return undefined;
    const eviction = daemonEvictionUnderWay(view.node, nowMs);
    const holds = daemonCandidates(view, policy)
      .filter((pod) => pod.critical === (rank === "critical") && !isSuccessor(pod, eviction))
      .flatMap((pod) => holdFor(pod, context) ?? [])
      .map((hold) => ({ ...hold, untilMs: Math.min(hold.untilMs, view.deadline?.atMs ?? Infinity) }))
      .flatMap((hold) => unlessOver(hold, context) ?? []);
    return holds.length > 0 ? { phase: "verify", holds, actions: [], recheckAtMs: Infinity } : undefined;
  };
}

/** Beside whatever else the node is doing: evicts the pods whose time is running out, and every successor. */
export function urgentDaemonStops(context: PlanContext): Pick<Stage, "actions" | "recheckAtMs"> {
  const { view, policy, nowMs, ask, prefetch } = context;
  const candidates = daemonCandidates(view, policy);
  // Asked for now, the Services are known by the time that the node is empty.
  if (view.drainStartedAtMs !== undefined) for (const { namespace } of candidates) prefetch("services", namespace);
  const eviction = daemonEvictionUnderWay(view.node, nowMs);
  const urgent = candidates
    .filter((pod) => isSuccessor(pod, eviction) || nowMs >= daemonDueAtMs(pod, view.deadline))
    .filter((pod) => isToBeStopped(pod, ask, eviction));
  const timesMs = [
    ...candidates.map((pod) => daemonDueAtMs(pod, view.deadline)),
    ...urgent.flatMap((pod) => refusalOf(pod, view)?.retryAtMs ?? []),
  ];
  return {
    actions: urgent.flatMap((pod) => nextAction(pod, context) ?? []),
    recheckAtMs: earliest(timesMs.filter((atMs) => atMs > nowMs)),
  };
}
