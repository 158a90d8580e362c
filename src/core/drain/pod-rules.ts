import type { Blocker, BlockerKind } from "../blockers.ts";
import { cappedWait } from "../blockers.ts";
import { nameOf, type PodView } from "../cluster.ts";
import type { Policy } from "../policy.ts";
import type { Report } from "../reports.ts";
import { formatDuration } from "../time.ts";
import { losesPowerNow } from "./deadline.ts";
import { ownerOf } from "./surge-record.ts";
import type { Action, DrainView } from "./view.ts";

/** Why a pod is not evicted on this pass. */
export interface Hold {
  blocker?: Blocker;
  untilMs?: number;
  action?: Action;
  wantsBudget?: string;
}

export interface RuleContext {
  view: DrainView;
  policy: Policy;
  nowMs: number;
  /** The pods that this same pass has already let go. */
  going: readonly PodView[];
  note(report: Report): void;
}

/** Undefined lets the pod on to the next rule. */
export type PodRule = (pod: PodView, context: RuleContext) => Hold | undefined;

export function podBlocker(kind: BlockerKind, pod: PodView, predicate: string): Blocker {
  return { kind, pod: nameOf(pod), text: `pod ${nameOf(pod)} ${predicate}` };
}

/** A wait for the application's sake. An instance that is about to lose power has no time for it. */
export function optional(rule: PodRule): PodRule {
  return (pod, context) => (losesPowerNow(context.view.interruption) ? undefined : rule(pod, context));
}

/** Holds the pod until the cap, then lets it go and says so. */
export function holdUntil(untilMs: number, blocker: Blocker, { nowMs, note }: RuleContext): Hold | undefined {
  if (nowMs < untilMs) return { blocker, untilMs };
  note(cappedWait(blocker));
  return undefined;
}

/** The annotation by which a running pod asks to be left to finish. One that cannot start has nothing to lose. */
export function holdAnnotationOf({ annotations, phase, waitingReason }: PodView): string | undefined {
  if (phase !== "running" || waitingReason !== undefined) return undefined;
  const says = (key: string): string | undefined => annotations[key]?.trim().toLowerCase();
  if (says("cluster-autoscaler.kubernetes.io/safe-to-evict") === "false") return "safe-to-evict: false";
  return (says("karpenter.sh/do-not-disrupt") ?? "false") === "false" ? undefined : "do-not-disrupt";
}

export const heldJob: PodRule = (pod, context) => {
  const { view, policy, nowMs } = context;
  const annotation = holdAnnotationOf(pod);
  if (annotation === undefined) return undefined;
  const predicate = `is marked ${annotation}, and gets up to ${formatDuration(policy.holdTimeoutMs)} to finish`;
  return holdUntil(
    (view.drainStartedAtMs ?? nowMs) + policy.holdTimeoutMs,
    podBlocker("held-job", pod, predicate),
    context,
  );
};

export const ownerless: PodRule = (pod, { policy }) => {
  if (ownerOf(pod) !== undefined || policy.ownerless === "evict") return undefined;
  return { blocker: podBlocker("ownerless", pod, "has no owner to recreate it, and --ownerless is hold") };
};

/** The others may need DNS and the like in order to stop cleanly. */
export const criticalLast: PodRule = (pod, { view }) =>
  pod.critical && view.workload.some((other) => !other.critical) ? {} : undefined;
