import type { BlockerKind } from "../model/blockers.ts";
import { CONTROL_PLANE_ROLES } from "../model/capacity.ts";
import type { PodView } from "../model/cluster.ts";
import type { Instance } from "../model/fleet.ts";
import { losesPowerNow } from "../model/notices.ts";
import { neverAllows } from "./budget-queue.ts";
import { mustStartAtMs } from "./deadline.ts";
import type { DrainPlan } from "./plan.ts";
import type { QueueEntry } from "./queue.ts";
import { recordOf } from "./record.ts";
import { stopOf } from "./rules/stop.ts";
import { HASH_LABEL } from "./surge-record.ts";
import { drainUnmarkedAtMs } from "./unmarked.ts";
import { isOwnPod, workloadOf } from "./verdict.ts";
import type { DepartureView } from "./view.ts";
/** What the drain queue needs to know of one leaving instance. */
export function queueEntryOf(view: DepartureView, instance: Instance | undefined, nowMs: number): QueueEntry {
  const { instanceId, node, pods = [], deadline, startedAtMs, fenceSeenAtMs, idleSinceMs } = view;
  const record = node && recordOf(node);
  const workload = workloadOf(view, nowMs);
  return {
    ...{ instanceId, startedAtMs, fenceSeenAtMs, idleSinceMs },
    nodeName: node?.name,
    workload: lazily(workload ?? []),
    groupName: instance?.groupName,
    zone: node?.zone ?? instance?.zone,
    deadlineAtMs: deadline?.atMs ?? Number.MAX_SAFE_INTEGER,
    mustStartAtMs: mustStartAtMs(workload ?? [], deadline),
    losesPower: losesPowerNow(view.interruption),
    hostsController: pods.some((pod) => isOwnPod(pod, view.ownPod)),
    empty: workload?.length === 0,
    draining:
      view.admission === "admitted" || record?.drainStartedAt !== undefined || nowMs >= drainUnmarkedAtMs(view, nowMs),
    isLeavingByChoice: view.replacedFor === "age" || view.replacedFor === "requested",
    isBestEffort: view.isBestEffort,
    precedesReplacement: node?.taints.some(({ key }) => CONTROL_PLANE_ROLES.includes(key)) ?? false,
    guardedBy: guardsOf(workload ?? [], view),
    heldForRoom: record?.heldForRoom ?? false,
    isStopped: stopOf(view, nowMs) !== undefined,
  };
}

/** Apart from `queueEntryOf`, where it would keep the view alive, and with it a list of every node, for as long as one is queued. */
function lazily(workload: readonly PodView[]): QueueEntry["workload"] {
  return () => workload;
}

function guardsOf(workload: readonly PodView[], view: DepartureView): string[] | undefined {
  const guards = workload.map((pod) => guardOf(pod, view));
  return guards.length > 0 && guards.every((uid) => uid !== undefined) ? [...new Set(guards)] : undefined;
}

/** A PDB that allows nothing with every pod healthy may still give way, to a copy or through its operator. */
function guardOf(pod: PodView, view: DepartureView): string | undefined {
  const [budget] = pod.ready && !pod.stopping ? view.budgetsOf(pod) : [];
  if (budget === undefined) return undefined;
  const isFirm = budget.owner === undefined && (budget.forbidsDisruption || !(HASH_LABEL in pod.labels));
  return isFirm || !neverAllows(budget) ? budget.uid : undefined;
}

const REPLICA_WAITS: readonly BlockerKind[] = ["max-unavailable", "last-replica", "primary-last", "trial-period"];

/** Whether the node's pods wait for other replicas, or else for their PDBs or for those pods, and nothing more. */
export function isAwaitingReplicas({ holds, actions }: DrainPlan): boolean {
  const kinds = holds
    .map(({ blocker }) => blocker.kind)
    .filter((kind) => kind !== "budget" && kind !== "critical-last");
  const isWorking = actions.some(({ kind }) => kind !== "mark");
  return !isWorking && kinds.length > 0 && kinds.every((kind) => REPLICA_WAITS.includes(kind));
}
