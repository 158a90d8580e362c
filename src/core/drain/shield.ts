/** Keeps cluster-autoscaler off a node. It skips neither a cordoned node nor an instance that waits in a hook. */
import { z } from "zod";
import type { NodeView } from "../model/cluster.ts";
import type { MetadataPatch } from "../model/ports.ts";
import { optionalIfKnown, storedFormat } from "../model/stored.ts";

export const SCALE_DOWN_DISABLED_ANNOTATION = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/** Says that lastcall set scale-down-disabled on this node, for which reasons, and what stood there before it. */
const SHIELD_ANNOTATION = "lastcall/shield";

const REASONS = ["rollout", "drain", "pause"] as const;
export type ShieldReason = (typeof REASONS)[number];

const shieldFormat = storedFormat(
  z.object({
    v: z.literal(1),
    previous: z.string().optional(),
    for: optionalIfKnown(z.array(z.enum(REASONS)).min(1)),
  }),
);

const parsed = new WeakMap<NodeView, readonly ShieldReason[]>();

/** Earlier releases shielded only for rollouts, and gave no reason. */
function reasonsOf(node: NodeView): readonly ShieldReason[] {
  const text = node.annotations[SHIELD_ANNOTATION];
  if (text === undefined) return [];
  const reasons = parsed.get(node) ?? shieldFormat.read(text)?.for ?? ["rollout"];
  parsed.set(node, reasons);
  return reasons;
}

export function isShieldedFor(node: NodeView, reason: ShieldReason): boolean {
  return reasonsOf(node).includes(reason);
}

/** What the two annotations should be. The shield goes with its last reason, and one that someone else had set stays. */
export function shieldAnnotations(node: NodeView, wishes: Readonly<Record<ShieldReason, boolean>>): MetadataPatch {
  const reasons = REASONS.filter((reason) => wishes[reason]);
  const current = node.annotations[SCALE_DOWN_DISABLED_ANNOTATION];
  const isOn = current === "true";
  const areRecorded = REASONS.every((reason) => wishes[reason] === isShieldedFor(node, reason));
  if (areRecorded && (isOn || reasons.length === 0)) return {};
  const record = shieldFormat.read(node.annotations[SHIELD_ANNOTATION]);
  if (isOn && record === undefined) return { [SHIELD_ANNOTATION]: null };
  const previous = isOn ? record?.previous : current;
  if (reasons.length === 0) return { [SCALE_DOWN_DISABLED_ANNOTATION]: previous ?? null, [SHIELD_ANNOTATION]: null };
  return {
    [SCALE_DOWN_DISABLED_ANNOTATION]: "true",
    [SHIELD_ANNOTATION]: shieldFormat.write({ v: 1, previous, for: reasons }),
  };
}
