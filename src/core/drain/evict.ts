import type { Blocker } from "../blockers.ts";
import type { NodeView, PodView } from "../cluster.ts";
import type { Policy } from "../policy.ts";
import { earliest, formatDuration, SECOND_MS } from "../time.ts";
import { refusedLately, withinBudget } from "./budget-rule.ts";
import { cutOffAtMs, forceAtMs } from "./deadline.ts";
import { lastReplica } from "./last-replica.ts";
import {
  criticalLast,
  type Hold,
  heldJob,
  optional,
  ownerless,
  type PodRule,
  podBlocker,
  type RuleContext,
} from "./pod-rules.ts";
import { surge } from "./surge.ts";
import { localTraffic } from "./traffic.ts";
import { DEAD_KUBELET_WAIT_MS } from "./verdict.ts";
import { type DrainView, type Plan, planOf } from "./view.ts";

/** The first rule that holds a pod has the say. The budget comes last, so that a held pod takes no place in its line. */
const POD_RULES: readonly PodRule[] = [
  ownerless,
  optional(heldJob),
  criticalLast,
  optional(localTraffic),
  optional(surge),
  optional(lastReplica),
  refusedLately,
  withinBudget,
];

/** A healthy kubelet removes a pod within moments of the end of its grace period. */
const OVERDUE_AFTER_MS = 10 * SECOND_MS;

export function stoppingBlocker(pod: PodView, node: NodeView, nowMs: number): Blocker {
  if (!node.ready) return podBlocker("dead-kubelet", pod, "was told to stop, but its node is not Ready");
  if (nowMs < (pod.stopping?.dueAtMs ?? Infinity) + OVERDUE_AFTER_MS) {
    return podBlocker("stopping", pod, `is stopping, with a grace period of ${formatDuration(pod.graceMs)}`);
  }
  return pod.finalizers.length > 0
    ? podBlocker("finalizer", pod, `is past its grace period, and has the finalizer ${pod.finalizers.join(", ")}`)
    : podBlocker("stuck-pod", pod, "is past its grace period, and its kubelet has not stopped it");
}

function holdFor(pod: PodView, context: RuleContext): Hold | undefined {
  const { view, nowMs } = context;
  if (pod.stopping !== undefined) {
    const milestonesMs = [OVERDUE_AFTER_MS, DEAD_KUBELET_WAIT_MS].map((ms) => ms + (pod.stopping?.dueAtMs ?? 0));
    const untilMs = earliest(milestonesMs.filter((atMs) => atMs > nowMs));
    return { blocker: stoppingBlocker(pod, view.node, nowMs), untilMs };
  }
  const answer = view.attempts.get(pod.uid)?.answer.kind;
  if (answer === "accepted" || answer === "gone" || answer === "pending") return {};

  if (nowMs >= forceAtMs(pod, view.deadline)) {
    // Ask first even now: an eviction that is granted keeps the budget's books right.
    return answer === undefined ? undefined : { action: { kind: "force-delete", pod } };
  }
  for (const rule of POD_RULES) {
    const hold = rule(pod, context);
    if (hold !== undefined) return hold;
  }
  return undefined;
}

export function planEvictions(view: DrainView, policy: Policy, nowMs: number): Plan | undefined {
  if (view.workload.length === 0) return undefined;
  const plan = planOf("evict");
  const going: PodView[] = [];
  for (const pod of view.workload) {
    const hold = holdFor(pod, { view, policy, nowMs, going, note: (report) => plan.notes.push(report) });
    if (hold === undefined) {
      going.push(pod);
      plan.actions.push({ kind: "evict", pod });
    }
    if (hold?.action) plan.actions.push(hold.action);
    if (hold?.blocker) plan.blockers.push(hold.blocker);
    if (hold?.wantsBudget) plan.wants.push(hold.wantsBudget);
    const timesMs = [hold?.untilMs ?? Infinity, forceAtMs(pod, view.deadline), cutOffAtMs(pod, view.deadline)];
    plan.wakeAtMs = earliest([plan.wakeAtMs, ...timesMs.filter((atMs) => atMs > nowMs)]);
  }
  return plan;
}
