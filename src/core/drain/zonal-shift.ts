import type { PodView } from "../model/cluster.ts";
import { isShiftedAway, shiftedAwayAmong } from "../model/zonal-shift.ts";
import type { PlanContext } from "./view.ts";

const NONE: ReadonlySet<string> = new Set();

/** The nodes whose pods cannot stand in for this node's. Within the shifted zone, one pod is as good as another. */
export function shiftedBeside({ view: { node, outlook } }: PlanContext): ReadonlySet<string | undefined> {
  return outlook.forecast && !isShiftedAway(node) ? shiftedAwayAmong(outlook.forecast.nodes).nodeNames : NONE;
}

/** How many of these available pods get no traffic. */
export function countShiftedAway(available: readonly PodView[], context: PlanContext): number {
  const shifted = shiftedBeside(context);
  return shifted.size === 0 ? 0 : available.filter(({ nodeName }) => shifted.has(nodeName)).length;
}
