/** A cordon tells an operator to restart its pods on that node, or to fail them over. So it waits for their turn. */
import type { PodView } from "../model/cluster.ts";
import { nameOf } from "../model/cluster.ts";
import type { Hold } from "./hold.ts";
import type { DepartureRecord } from "./record.ts";
import { recordOf } from "./record.ts";
import { ownerOf } from "./surge-record.ts";
import { isWorkload, workloadOf } from "./verdict.ts";
import type { DepartureView } from "./view.ts";

const PLAIN_KINDS = ["ReplicaSet", "ReplicationController"];

/** Nothing on a StatefulSet says whether an operator runs it, so each is taken to have one. */
export function mayHaveOperator(pod: PodView): boolean {
  const owner = ownerOf(pod);
  return isWorkload(pod) && !pod.runsToCompletion && owner !== undefined && !PLAIN_KINDS.includes(owner.kind);
}

/** Until the drain begins, a NoSchedule taint is enough. Once there, the cordon stays. */
export function isCordonDue(
  view: DepartureView,
  { fencedAt, drainStartedAt, softTaint }: Pick<DepartureRecord, "fencedAt" | "drainStartedAt" | "softTaint">,
  holds: readonly Hold[],
  nowMs: number,
): boolean {
  if (fencedAt === undefined) return false;
  if (view.node && recordOf(view.node)?.marks.cordon) return true;
  const letGo = new Set(holds.flatMap(({ blocker, isLetGo }) => (isLetGo ? blocker.pod : [])));
  const awaitsItsTurn = (pod: PodView): boolean => mayHaveOperator(pod) && !pod.stopping && !letGo.has(nameOf(pod));
  return (drainStartedAt ?? softTaint) !== undefined && workloadOf(view, nowMs)?.some(awaitsItsTurn) === false;
}
