/** The cordon that stands in for NoSchedule on a node that the brake has closed, where that effect would keep a DaemonSet off it. */

import { z } from "zod";
import type { NodeView } from "../model/cluster.ts";
import { storedFormat } from "../model/stored.ts";
import { CORDON_TAINT } from "../scheduling/daemon-sets.ts";

/** Says that the node's cordon is lastcall's, and that a rollout wants it. */
export const OUTDATED_CORDON_ANNOTATION = "lastcall/outdated-cordon";

export const outdatedCordonFormat = storedFormat(z.object({ v: z.literal(1), instanceId: z.string().optional() }));

const parsed = new WeakMap<NodeView, boolean>();

/** A record that names another instance was copied or forged, and counts for nothing. */
export function hasOutdatedCordon(node: NodeView): boolean {
  if (!node.cordoned) return false;
  if (!parsed.has(node)) {
    const record = outdatedCordonFormat.read(node.annotations[OUTDATED_CORDON_ANNOTATION]);
    parsed.set(node, record !== undefined && record.instanceId === node.instanceId);
  }
  return parsed.get(node) === true;
}

export function asUncordoned(node: NodeView): NodeView {
  return { ...node, cordoned: false, taints: node.taints.filter(({ key }) => key !== CORDON_TAINT.key) };
}
