/** A cordon tells an operator to restart its pods on that node, or to fail them over. So it waits for their turn. */

import type { BlockerKind } from "../model/blockers.ts";
import type { PodView } from "../model/cluster.ts";
import { nameOf } from "../model/cluster.ts";
import { mustStartAtMs } from "./deadline.ts";
import type { Hold } from "./hold.ts";
import type { DepartureRecord } from "./record.ts";
import { recordOf } from "./record.ts";
import { ownerOf } from "./surge-record.ts";
import { isWorkload, workloadOf } from "./verdict.ts";
import type { DepartureView } from "./view.ts";

const PLAIN_KINDS = ["ReplicaSet", "ReplicationController"];
const REFUSALS: readonly (BlockerKind | undefined)[] = ["budget", "eviction-refused"];

/** Nothing on a StatefulSet says whether an operator runs it, so each is taken to have one. */
export function mayHaveOperator(pod: PodView): boolean {
  const owner = ownerOf(pod);
  return isWorkload(pod) && !pod.runsToCompletion && owner !== undefined && !PLAIN_KINDS.includes(owner.kind);
}

/** Until the drain begins, a NoSchedule taint is enough. Once there, the cordon stays. */
export function cordonDueAtMs(
  view: DepartureView,
  { fencedAt, drainStartedAt, softTaint }: Pick<DepartureRecord, "fencedAt" | "drainStartedAt" | "softTaint">,
  holds: readonly Hold[],
  nowMs: number,
): number {
  if (fencedAt === undefined) return Infinity;
  if (view.node && recordOf(view.node)?.marks.cordon) return -Infinity;
  const pods = workloadOf(view, nowMs)?.filter((pod) => mayHaveOperator(pod) && !pod.stopping);
  if (pods === undefined || (drainStartedAt ?? softTaint) === undefined) return Infinity;
  const letGo = new Map(holds.filter(({ isLetGo }) => isLetGo).map(({ blocker }) => [blocker.pod, blocker.kind]));
  if (pods.every((pod) => letGo.has(nameOf(pod)))) return -Infinity;
  // A primary that is refused its eviction needs time to switch over, or the deadline deletes it as it is.
  const refused = pods.filter((pod) => REFUSALS.includes(letGo.get(nameOf(pod))));
  return refused.length > 0 && !view.deadline?.retains ? mustStartAtMs(refused, view.deadline) : Infinity;
}
