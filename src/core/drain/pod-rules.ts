import type { Blocker, BlockerKind } from "../blockers.ts";
import { nameOf, type PodView } from "../cluster.ts";
import type { Policy } from "../policy.ts";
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
}

/** Undefined lets the pod on to the next rule. */
export type PodRule = (pod: PodView, context: RuleContext) => Hold | undefined;

export function podBlocker(kind: BlockerKind, pod: PodView, predicate: string): Blocker {
  return { kind, pod: nameOf(pod), text: `pod ${nameOf(pod)} ${predicate}` };
}

export const ownerless: PodRule = (pod, { policy }) => {
  if (pod.owner !== undefined || policy.ownerless === "evict") return undefined;
  return { blocker: podBlocker("ownerless", pod, "has no owner to recreate it, and --ownerless is hold") };
};

/** The others may need DNS and the like in order to stop cleanly. */
export const criticalLast: PodRule = (pod, { view }) =>
  pod.critical && view.workload.some((other) => !other.critical) ? {} : undefined;
