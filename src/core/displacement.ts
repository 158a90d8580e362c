import { nameOf, type PodView } from "./cluster.ts";
import { SECOND_MS } from "./time.ts";

export interface Displaced {
  pod: string;
  sinceMs: number;
  message: string;
  isScheduled: boolean;
}

/** The start of the owner's uid: enough to tell owners apart, and short enough to keep a node's worth in its record. */
export function ownerKeyOf({ owner }: PodView): string | undefined {
  return owner?.uid.slice(0, 13);
}

/** A Job makes new pods all the time, so one of them that is starting says nothing about a drain. */
function plightOf(pod: PodView): Omit<Displaced, "pod"> | undefined {
  if (pod.unschedulable) return { ...pod.unschedulable, isScheduled: false };
  if (pod.nodeName === undefined || pod.owner?.kind === "Job") return undefined;
  return { sinceMs: pod.createdAtMs, message: pod.waitingReason ?? "Pending", isScheduled: true };
}

/**
 * The Pending pods that stand in for ones we evicted, longest waiting first. `drainedAtMs` has, by owner key, when
 * a drain first touched that owner; a pod that was Pending before then is not our doing.
 */
export function displacedAmong(pending: Iterable<PodView>, drainedAtMs: ReadonlyMap<string, number>): Displaced[] {
  return [...pending]
    .flatMap((pod) => {
      // Creation times are cut to whole seconds.
      const isOurDoing = pod.createdAtMs > (drainedAtMs.get(ownerKeyOf(pod) ?? "") ?? Infinity) - SECOND_MS;
      const plight = isOurDoing && !pod.stopping && plightOf(pod);
      return plight ? [{ pod: nameOf(pod), ...plight }] : [];
    })
    .sort((a, b) => a.sinceMs - b.sinceMs || a.pod.localeCompare(b.pod));
}
