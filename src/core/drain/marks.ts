import type { NodeView } from "../model/cluster.ts";
import type { NodePatch } from "../model/ports.ts";
import type { Taint } from "../model/scheduling.ts";
import { isOutdatedTaint } from "../rollout/marks.ts";
import { hasOutdatedCordon, OUTDATED_CORDON_ANNOTATION } from "../rollout/outdated-cordon.ts";
import { DEPARTURE_ANNOTATION, type DepartureRecord, departureFormat, recordOf } from "./record.ts";
import { isShieldedFor, shieldPatch } from "./shield.ts";

export const LEAVING_TAINT: Taint = { key: "lastcall/leaving", effect: "NoSchedule" };
export const BALANCER_EXCLUSION_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";

const SOFT_EFFECT = "PreferNoSchedule";

function isLeavingTaint({ key }: Taint): boolean {
  return key === LEAVING_TAINT.key;
}

function hasLeavingTaint(node: NodeView): boolean {
  return node.taints.some(isLeavingTaint);
}

/** Enough to evict from it. */
export function isFenced(node: NodeView): boolean {
  return node.cordoned && hasLeavingTaint(node);
}

/** Enough to release it: the taint is NoSchedule, which also stops the pods that tolerate a cordon. */
export function isHardFenced(node: NodeView): boolean {
  return node.cordoned && node.taints.some((taint) => isLeavingTaint(taint) && taint.effect === LEAVING_TAINT.effect);
}

/** Undefined if they are already right. A hard outdated taint would keep a DaemonSet off just as the leaving one does. */
function fenceTaints({ taints }: NodeView, softTaint: DepartureRecord["softTaint"]): Taint[] | undefined {
  const isSoft = softTaint !== undefined && softTaint.until === undefined;
  const effect = isSoft ? SOFT_EFFECT : LEAVING_TAINT.effect;
  const isOursToSet = (taint: Taint): boolean => isLeavingTaint(taint) || (isSoft && isOutdatedTaint(taint));
  if (taints.some(isLeavingTaint) && taints.filter(isOursToSet).every((taint) => taint.effect === effect))
    return undefined;
  const keys = new Set([...taints.filter(isOursToSet), LEAVING_TAINT].map(({ key }) => key));
  return [...taints.filter((taint) => !isOursToSet(taint)), ...keys.values().map((key) => ({ key, effect }))];
}

export function hasDepartureMarks(node: NodeView): boolean {
  return hasLeavingTaint(node) || DEPARTURE_ANNOTATION in node.annotations || isShieldedFor(node, "drain");
}

/**
 * The one patch that brings a node in line with a record, or undefined if it already is. A mark that someone else had
 * set first is not recorded as ours.
 */
export function markPatch(node: NodeView, wanted: Omit<DepartureRecord, "marks">): NodePatch | undefined {
  const owned = recordOf(node)?.marks;
  const fences = wanted.fencedAt !== undefined;
  const taints = fences ? fenceTaints(node, wanted.softTaint) : undefined;
  const addsCordon = fences && !node.cordoned;
  const addsLabel = wanted.drainStartedAt !== undefined && !(BALANCER_EXCLUSION_LABEL in node.labels);
  const cordon = addsCordon || !!owned?.cordon || (fences && hasOutdatedCordon(node));
  const marks = { cordon, balancerLabel: addsLabel || !!owned?.balancerLabel };
  const text = departureFormat.write({ ...wanted, marks });
  // A hook holds its node even while the brake keeps it open. A node whose maintenance is days away may be scaled down.
  const shield = fences || wanted.cause === "hook" ? shieldPatch(node, "drain", true) : undefined;
  const isRecorded = text === node.annotations[DEPARTURE_ANNOTATION];
  if (!taints && !addsCordon && !addsLabel && !shield && isRecorded) return undefined;
  return {
    annotations: { [DEPARTURE_ANNOTATION]: text, ...shield },
    ...(taints && { taints }),
    ...(addsCordon && { cordoned: true }),
    ...(addsLabel && { labels: { [BALANCER_EXCLUSION_LABEL]: "true" } }),
  };
}

/** A cordon that a rollout wants too stays, and is then the rollout's to remove. */
export function unmarkPatch(node: NodeView): NodePatch {
  const owned = recordOf(node)?.marks;
  return {
    annotations: { [DEPARTURE_ANNOTATION]: null, ...shieldPatch(node, "drain", false) },
    taints: node.taints.filter((taint) => !isLeavingTaint(taint)),
    ...(owned?.cordon && !hasOutdatedCordon(node) && { cordoned: false }),
    ...(owned?.balancerLabel && { labels: { [BALANCER_EXCLUSION_LABEL]: null } }),
  };
}

/** Whether anything of lastcall's keeps pods off the node. */
export function isClosed(node: NodeView): boolean {
  return hasLeavingTaint(node) || node.taints.some(isOutdatedTaint) || recordOf(node)?.fencedAt !== undefined;
}

/** Lifts every mark but the shield, and keeps only why the node is leaving, since when, and what its pods no longer show. */
export function reopenPatch(node: NodeView, moves?: DepartureRecord["moves"]): NodePatch {
  const record = recordOf(node);
  const marks = { cordon: false, balancerLabel: false };
  const kept =
    record &&
    departureFormat.write({
      v: 1,
      instanceId: record.instanceId,
      cause: record.cause,
      hookOpenedAt: record.hookOpenedAt,
      interruption: record.interruption,
      expendableClaims: record.expendableClaims,
      moves,
      marks,
    });
  return {
    annotations: { [DEPARTURE_ANNOTATION]: kept ?? null, [OUTDATED_CORDON_ANNOTATION]: null },
    taints: node.taints.filter((taint) => !isLeavingTaint(taint) && !isOutdatedTaint(taint)),
    ...((record?.marks.cordon || hasOutdatedCordon(node)) && { cordoned: false }),
    ...(record?.marks.balancerLabel && { labels: { [BALANCER_EXCLUSION_LABEL]: null } }),
  };
}
