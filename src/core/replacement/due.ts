import type { Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { isInService } from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import type { ReplacementCause } from "./record.ts";

/** Which nodes the policy wants replaced, and from when. */

export const REPLACE_ANNOTATION = "lastcall/replace";

export interface Due {
  instanceId: string;
  node: NodeView;
  cause: ReplacementCause;
  atMs: number;
  /** Follows "because". */
  reason: string;
}

export function illnessOf({
  ready,
  readyChangedAtMs,
  failedCondition,
}: NodeView): { reason: string; sinceMs: number } | undefined {
  if (!ready) return { reason: "it is not Ready", sinceMs: readyChangedAtMs };
  return (
    failedCondition && { reason: `it has the condition ${failedCondition.text}`, sinceMs: failedCondition.sinceMs }
  );
}

export function isReplacementRequested({ annotations }: NodeView): boolean {
  return annotations[REPLACE_ANNOTATION]?.trim().toLowerCase() === "true";
}

type Wishes = Pick<Policy, "repairAfterMs" | "allowReplaceRequests" | "maxNodeAgeMs">;

/** The most pressing cause first. The times may lie ahead. */
export function dueTimesOf({ instance, node, leaving }: Member, wishes: Wishes): Due[] {
  const { repairAfterMs = Infinity, maxNodeAgeMs = Infinity, allowReplaceRequests } = wishes;
  if (node === undefined || leaving || !isInService(instance)) return [];
  const about = { instanceId: instance.id, node };
  const illness = illnessOf(node);
  const all: (Due | false | undefined)[] = [
    illness && { ...about, cause: "repair", atMs: illness.sinceMs + repairAfterMs, reason: illness.reason },
    allowReplaceRequests &&
      isReplacementRequested(node) && {
        ...about,
        cause: "requested",
        atMs: 0,
        reason: `it is annotated ${REPLACE_ANNOTATION}`,
      },
    { ...about, cause: "age", atMs: node.createdAtMs + maxNodeAgeMs, reason: "it has reached its maximum age" },
  ];
  return all.filter((due): due is Due => !!due && due.atMs < Infinity);
}

const CAUSES: readonly ReplacementCause[] = ["repair", "requested", "age"];

export function mostPressingFirst(a: Due, b: Due): number {
  return CAUSES.indexOf(a.cause) - CAUSES.indexOf(b.cause) || a.node.createdAtMs - b.node.createdAtMs;
}

/** So many at once have a cause in common, which new nodes would share. One node alone is always repaired. */
export function isEpidemic(nodes: readonly NodeView[], { joinTimeoutMs }: Policy, nowMs: number): boolean {
  const ill = nodes.filter((node) => illnessOf(node) && (node.ready || nowMs >= node.createdAtMs + joinTimeoutMs));
  return ill.length > Math.max(1, nodes.length / 5);
}
