import type { Replacement } from "../join/replacements.ts";

/**
 * A launch into an impaired zone says nothing of its build. One that was abandoned is left out, and one that has yet to
 * join has its time counted from when the zonal shift was last seen.
 */
export function despiteZonalShift(launch: Replacement, shiftedAtMs = -Infinity): Replacement[] {
  if (launch.isReady || launch.startedAtMs > shiftedAtMs) return [launch];
  return launch.isStaying && launch.status !== "cancelled" ? [{ ...launch, startedAtMs: shiftedAtMs }] : [];
}
