import type { NodeView } from "../../../src/core/model/cluster.ts";
import type { World } from "./world.ts";

export const SHIFT_TAINT = { key: "eks-arc-zonal-shift/impaired-zone", effect: "NoSchedule" } as const;

const isShiftTaint = ({ key }: { key: string }) => key === SHIFT_TAINT.key;

/**
 * EKS's zonal shift. It taints and cordons each of the zone's nodes once, and evicts nothing. The returned function ends
 * it, which uncordons them all, whoever else had cordoned them.
 */
export function shiftClusterFrom({ api }: World, zone: string) {
  const close = ({ uid }: NodeView) => {
    const node = api.nodes.get(uid);
    if (node?.zone === zone && !node.taints.some(isShiftTaint))
      api.nodes.update(uid, { cordoned: true, taints: [...node.taints, SHIFT_TAINT] });
  };
  const onChange = ({ before, after }) => void (!before && api.later(0, () => close(after)));
  api.nodes.all().forEach(close);
  api.nodes.listeners.add(onChange);
  return () => {
    api.nodes.listeners.delete(onChange);
    for (const { uid, taints } of api.nodes.all().filter((node) => node.taints.some(isShiftTaint)))
      api.nodes.update(uid, { cordoned: false, taints: taints.filter((taint) => !isShiftTaint(taint)) });
  };
}
