/** The Node conditions by which other controllers see a drain. No drain is planned from them. */
import type { LifecycleCondition, NodeView } from "../model/cluster.ts";
import { LIFECYCLE_CONDITIONS } from "../model/cluster.ts";
import type { ConditionChange, NodePatch } from "../model/ports.ts";
import { isHardFenced } from "./marks.ts";
import { recordOf } from "./record.ts";

/** Kubernetes gives a condition no owner, so lastcall knows its own by their reasons. */
const OWN_REASON_PREFIX = "Lastcall";

const LEAVING = { reason: "LastcallNodeLeaving", message: "lastcall is taking this node out of service" };
const STATES = {
  pending: { reason: "LastcallDrainPending", message: "lastcall has yet to drain this node" },
  started: { reason: "LastcallDrainStarted", message: "lastcall is draining this node" },
  completed: { reason: "LastcallDrainCompleted", message: "only DaemonSet, static and finished pods remain" },
  incomplete: { reason: "LastcallDrainIncomplete", message: "the drain ended before lastcall saw this node empty" },
} as const;

export type DrainState = keyof typeof STATES;

/** `empty` and `excepted-pods` come from a consistent list. */
export type Occupancy = "empty" | "excepted-pods" | "workload";

function isOwn({ reason }: LifecycleCondition): boolean {
  return reason.startsWith(OWN_REASON_PREFIX);
}

export function hasOwnConditions({ lifecycleConditions = [] }: NodeView): boolean {
  return lifecycleConditions.some(isOwn);
}

/** They outlast the departure's record by one write, or for as long as no controller runs. */
export function hasStaleConditions(node: NodeView): boolean {
  return hasOwnConditions(node) && recordOf(node) === undefined;
}

export function isShownDrained({ lifecycleConditions = [] }: NodeView): boolean {
  return lifecycleConditions.some(({ reason }) => reason === STATES.completed.reason);
}

/** Undefined if the node should have no conditions. With no `occupancy`, as after a restart, an earlier proof stands. */
export function drainStateOf(
  node: NodeView,
  { isLeaving, occupancy }: { isLeaving: boolean; occupancy: Occupancy | undefined },
): DrainState | undefined {
  const record = recordOf(node);
  const isUnwitnessed = !isLeaving && occupancy === undefined && !hasOwnConditions(node);
  if (record === undefined || isUnwitnessed) return undefined;
  if (record.drainStartedAt === undefined) return "pending";
  const isEmpty = occupancy === undefined ? isShownDrained(node) : occupancy === "empty";
  if (isEmpty && isHardFenced(node)) return "completed";
  return isLeaving && occupancy !== "excepted-pods" ? "started" : "incomplete";
}

/** Undefined if the node is right. A condition that someone else has set is left as it is, whatever it says. */
export function conditionsPatch(node: NodeView, state: DrainState | undefined, nowMs: number): NodePatch | undefined {
  const isTrue = { MaintenancePlanned: true, DrainInProgress: state === "started", Drained: state === "completed" };
  const conditions = LIFECYCLE_CONDITIONS.flatMap((type): ConditionChange[] => {
    const current = node.lifecycleConditions?.find((each) => each.type === type);
    if (current && !isOwn(current)) return [];
    if (state === undefined) return current ? [{ type, to: null }] : [];
    const { reason, message } = type === "MaintenancePlanned" ? LEAVING : STATES[state];
    const status = isTrue[type] ? "True" : "False";
    if (current?.status === status && current.reason === reason) return [];
    return [{ type, to: { status, reason, message, atMs: nowMs, isTransition: current?.status !== status } }];
  });
  return conditions.length > 0 ? { conditions } : undefined;
}
