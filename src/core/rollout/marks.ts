import { z } from "zod";
import type { NodeView, Taint } from "../cluster.ts";
import type { NodePatch } from "../ports.ts";
import { storedFormat } from "../stored.ts";

/** cluster-autoscaler leaves taints with this prefix out of its model of a group's next node, so it still scales up. */
export const OUTDATED_TAINT_KEY = "status-taint.cluster-autoscaler.kubernetes.io/lastcall-outdated";
export const SHIELD_ANNOTATION = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/** Says that the shield on this node is ours, and what stood there before it. */
export const SHIELD_RECORD_ANNOTATION = "lastcall/shield";

const shieldFormat = storedFormat(z.object({ v: z.literal(1), previous: z.string().optional() }));
const EFFECTS = { soft: "PreferNoSchedule", hard: "NoSchedule" } as const;

export interface RolloutMarks {
  taint: keyof typeof EFFECTS | undefined;
  shield: boolean;
}

export const NO_MARKS: RolloutMarks = { taint: undefined, shield: false };

export function isOutdatedTaint({ key }: Taint): boolean {
  return key === OUTDATED_TAINT_KEY;
}

export function hasRolloutMarks(node: NodeView): boolean {
  return node.taints.some(isOutdatedTaint) || SHIELD_RECORD_ANNOTATION in node.annotations;
}

function shieldPatch({ annotations }: NodeView, isWanted: boolean): NodePatch["annotations"] {
  const current = annotations[SHIELD_ANNOTATION];
  const record = shieldFormat.read(annotations[SHIELD_RECORD_ANNOTATION]);
  if (isWanted) {
    if (current === "true") return undefined;
    return { [SHIELD_ANNOTATION]: "true", [SHIELD_RECORD_ANNOTATION]: shieldFormat.write({ v: 1, previous: current }) };
  }
  if (!(SHIELD_RECORD_ANNOTATION in annotations)) return undefined;
  return {
    [SHIELD_RECORD_ANNOTATION]: null,
    ...(record && current === "true" && { [SHIELD_ANNOTATION]: record.previous ?? null }),
  };
}

/** Undefined if the node already has exactly these marks. */
export function rolloutPatch(node: NodeView, { taint, shield }: RolloutMarks): NodePatch | undefined {
  const wanted = taint ? [{ key: OUTDATED_TAINT_KEY, effect: EFFECTS[taint] }] : [];
  const current = node.taints.filter(isOutdatedTaint);
  const isTaintRight = current.length === wanted.length && current[0]?.effect === wanted[0]?.effect;
  const annotations = shieldPatch(node, shield);
  if (isTaintRight && annotations === undefined) return undefined;
  return {
    ...(!isTaintRight && { taints: [...node.taints.filter((other) => !isOutdatedTaint(other)), ...wanted] }),
    ...(annotations && { annotations }),
  };
}
