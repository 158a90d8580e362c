import { nameOf, type PodView } from "./cluster.ts";
import { SECOND_MS } from "./time.ts";

export interface Displaced {
  pod: string;
  sinceMs: number;
  message: string;
}

/** The start of the owner's uid: enough to tell owners apart, and short enough to keep a node's worth in its record. */
export function ownerKeyOf({ owner }: PodView): string | undefined {
  return owner?.uid.slice(0, 13);
}

/**
 * The unschedulable pods that stand in for ones we evicted, longest waiting first. `drainedAtMs` has, by owner key, when
 * a drain first touched that owner; a pod that was Pending before then is not our doing.
 */
export function displacedAmong(pending: Iterable<PodView>, drainedAtMs: ReadonlyMap<string, number>): Displaced[] {
  return [...pending]
    .flatMap((pod) => {
      // Creation times are cut to whole seconds.
      const isOurDoing = pod.createdAtMs > (drainedAtMs.get(ownerKeyOf(pod) ?? "") ?? Infinity) - SECOND_MS;
      return isOurDoing && pod.unschedulable && !pod.stopping ? [{ pod: nameOf(pod), ...pod.unschedulable }] : [];
    })
    .sort((a, b) => a.sinceMs - b.sinceMs || a.pod.localeCompare(b.pod));
}
