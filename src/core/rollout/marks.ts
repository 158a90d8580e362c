import { isTakingPodsBack, recordOf } from "../drain/record.ts";
import { isShieldedFor, shieldPatch } from "../drain/shield.ts";
import type { NodeView } from "../model/cluster.ts";
import type { NodePatch } from "../model/ports.ts";
import type { Taint } from "../model/scheduling.ts";
import {
  asUncordoned,
  hasOutdatedCordon,
  OUTDATED_CORDON_ANNOTATION,
  outdatedCordonFormat,
} from "./outdated-cordon.ts";

/** cluster-autoscaler leaves taints with this prefix out of its model of a group's next node, so it still scales up. */
export const OUTDATED_TAINT_KEY = "status-taint.cluster-autoscaler.kubernetes.io/lastcall-outdated";

const EFFECTS = { soft: "PreferNoSchedule", hard: "NoSchedule", cordon: "PreferNoSchedule" } as const;

export interface RolloutMarks {
  /** `cordon` keeps pods off as `hard` does, but lets every DaemonSet on. */
  taint: keyof typeof EFFECTS | undefined;
  scaleDownDisabled: boolean;
}

export const NO_MARKS: RolloutMarks = { taint: undefined, scaleDownDisabled: false };

export function isOutdatedTaint({ key }: Taint): boolean {
  return key === OUTDATED_TAINT_KEY;
}

export function hasRolloutMarks(node: NodeView): boolean {
  const { taints, annotations } = node;
  return taints.some(isOutdatedTaint) || isShieldedFor(node, "rollout") || OUTDATED_CORDON_ANNOTATION in annotations;
}

/** For whoever asks where pods could go if the outdated taint were softened, since its cordon goes with it. */
export function withoutOutdatedCordon(node: NodeView): NodeView {
  return hasOutdatedCordon(node) && recordOf(node)?.fencedAt === undefined ? asUncordoned(node) : node;
}

/** A drain and a rollout may want the same cordon. Each records it, and the last to let go removes it. */
function cordonPatch(node: NodeView, isWanted: boolean): Pick<NodePatch, "cordoned" | "annotations"> | undefined {
  const isRollouts = hasOutdatedCordon(node);
  const isDrains = !!recordOf(node)?.marks.cordon;
  if (isWanted && isRollouts) return undefined;
  if (isWanted && (!node.cordoned || isDrains)) {
    const text = outdatedCordonFormat.write({ v: 1, instanceId: node.instanceId });
    return { cordoned: true, annotations: { [OUTDATED_CORDON_ANNOTATION]: text } };
  }
  if (!(OUTDATED_CORDON_ANNOTATION in node.annotations)) return undefined;
  return { annotations: { [OUTDATED_CORDON_ANNOTATION]: null }, ...(isRollouts && !isDrains && { cordoned: false }) };
}

/** Undefined if the node already has exactly these marks. */
export function rolloutPatch(node: NodeView, marks: RolloutMarks): NodePatch | undefined {
  // A drain that has softened its own taint softens this one too.
  const closed = marks.taint === "hard" && recordOf(node)?.softTaint ? "cordon" : marks.taint;
  const taint = closed && isTakingPodsBack(node) ? "soft" : closed;
  const wanted = taint ? [{ key: OUTDATED_TAINT_KEY, effect: EFFECTS[taint] }] : [];
  const current = node.taints.filter(isOutdatedTaint);
  const isTaintRight = current.length === wanted.length && current[0]?.effect === wanted[0]?.effect;
  const cordon = cordonPatch(node, taint === "cordon");
  const scaleDown = shieldPatch(node, "rollout", marks.scaleDownDisabled);
  const annotations = (cordon || scaleDown) && { ...cordon?.annotations, ...scaleDown };
  if (isTaintRight && annotations === undefined) return undefined;
  return {
    ...cordon,
    ...(!isTaintRight && { taints: [...node.taints.filter((other) => !isOutdatedTaint(other)), ...wanted] }),
    ...(annotations && { annotations }),
  };
}
