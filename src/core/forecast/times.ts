/** How long a pod takes to start and to stop, and a machine to boot, as far as those that run now show it. */

import type { Member } from "../model/capacity.ts";
import type { PodView } from "../model/cluster.ts";
import type { Launches } from "../model/fleet.ts";
import { MINUTE_MS, SECOND_MS } from "../model/time.ts";
import { startTimesMs } from "../verdict/trouble.ts";

/** Nothing records how long a process takes over SIGTERM, or what a hook does unless it sleeps. */
const EXIT_MS = 5 * SECOND_MS;
const OTHER_PRE_STOP_MS = 15 * SECOND_MS;
/** These stand in where there is nothing to observe. */
const USUAL_START_MS = 15 * SECOND_MS;
const USUAL_BOOT_MS = 90 * SECOND_MS;
/** A node that turned Ready later than this after its launch had been Ready before. */
const LONGEST_BOOT_MS = 20 * MINUTE_MS;

function medianOf(amounts: readonly number[]): number | undefined {
  return amounts.toSorted((a, b) => a - b)[Math.floor(amounts.length / 2)];
}

/** From its kubelet's taking it on until it is Ready. */
export function startMsOf(pods: readonly PodView[]): number {
  return Math.max(0, medianOf(startTimesMs(pods)) ?? USUAL_START_MS);
}

export function stopMsOf({ graceMs, hasPreStop, preStopSleepMs }: PodView): number {
  return Math.min(graceMs, (preStopSleepMs ?? (hasPreStop ? OTHER_PRE_STOP_MS : 0)) + EXIT_MS);
}

/** From an instance's launch until its node is Ready. */
export function bootMsOf(members: readonly Member[], launches: Launches): number {
  const bootsMs = members.flatMap(({ instance, node }) =>
    node?.ready ? node.readyChangedAtMs - (launches[instance.id]?.atMs ?? -Infinity) : [],
  );
  // A condition's time is cut to the second.
  const credible = bootsMs.filter((bootMs) => bootMs > -SECOND_MS && bootMs < LONGEST_BOOT_MS);
  return Math.max(0, medianOf(credible) ?? USUAL_BOOT_MS);
}
