/**
 * In a zonal shift, EKS taints and cordons a zone's nodes and takes their pods out of the EndpointSlices. The nodes and
 * the pods stay Ready, so the taint is all that shows it.
 */
import type { NodeView } from "./cluster.ts";
import type { Taint } from "./scheduling.ts";

const ZONAL_SHIFT_TAINT_KEY = "eks-arc-zonal-shift/impaired-zone";

export interface ShiftedAway {
  nodeNames: ReadonlySet<string | undefined>;
  zones: ReadonlySet<string | undefined>;
}

export function isZonalShiftTaint({ key }: Taint): boolean {
  return key === ZONAL_SHIFT_TAINT_KEY;
}

export function isShiftedAway({ taints }: NodeView): boolean {
  return taints.some(isZonalShiftTaint);
}

/** Each pod of each draining node asks about the same list. */
const found = new WeakMap<readonly NodeView[], ShiftedAway>();

export function shiftedAwayAmong(nodes: readonly NodeView[]): ShiftedAway {
  const known = found.get(nodes);
  if (known) return known;
  const shifted = nodes.filter(isShiftedAway);
  const nodeNames = new Set(shifted.map(({ name }) => name));
  const answer = { nodeNames, zones: new Set(shifted.flatMap(({ zone }) => zone ?? [])) };
  found.set(nodes, answer);
  return answer;
}
