import type { NodeView, Taint } from "../cluster.ts";
import type { NodePatch } from "../ports.ts";
import { DEPARTURE_ANNOTATION, type DepartureRecord, departureFormat, recordOf } from "./record.ts";

export const LEAVING_TAINT: Taint = { key: "lastcall/leaving", effect: "NoSchedule" };
export const BALANCER_EXCLUSION_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";

function hasLeavingTaint(node: NodeView): boolean {
  return node.taints.some(({ key, effect }) => key === LEAVING_TAINT.key && effect === LEAVING_TAINT.effect);
}

export function isFenced(node: NodeView): boolean {
  return node.cordoned && hasLeavingTaint(node);
}

export function hasDepartureMarks(node: NodeView): boolean {
  return hasLeavingTaint(node) || DEPARTURE_ANNOTATION in node.annotations;
}

/**
 * The one patch that brings a node in line with a record, or undefined if it already is. A mark that someone else had
 * set first is not recorded as ours.
 */
export function markPatch(node: NodeView, wanted: Omit<DepartureRecord, "marks">): NodePatch | undefined {
  const owned = recordOf(node)?.marks;
  const addsTaint = wanted.fencedAt !== undefined && !hasLeavingTaint(node);
  const addsCordon = wanted.fencedAt !== undefined && !node.cordoned;
  const addsLabel = wanted.drainStartedAt !== undefined && !(BALANCER_EXCLUSION_LABEL in node.labels);
  const marks = { cordon: addsCordon || !!owned?.cordon, balancerLabel: addsLabel || !!owned?.balancerLabel };
  const text = departureFormat.write({ ...wanted, marks });
  if (!addsTaint && !addsCordon && !addsLabel && text === node.annotations[DEPARTURE_ANNOTATION]) return undefined;
  return {
    annotations: { [DEPARTURE_ANNOTATION]: text },
    ...(addsTaint && { taints: [...node.taints, LEAVING_TAINT] }),
    ...(addsCordon && { cordoned: true }),
    ...(addsLabel && { labels: { [BALANCER_EXCLUSION_LABEL]: "true" } }),
  };
}

export function unmarkPatch(node: NodeView): NodePatch {
  const owned = recordOf(node)?.marks;
  return {
    annotations: { [DEPARTURE_ANNOTATION]: null },
    taints: node.taints.filter(({ key }) => key !== LEAVING_TAINT.key),
    ...(owned?.cordon && { cordoned: false }),
    ...(owned?.balancerLabel && { labels: { [BALANCER_EXCLUSION_LABEL]: null } }),
  };
}
