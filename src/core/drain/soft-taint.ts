/** While a leaving node still runs workloads, its taint must not keep their DaemonSets off it. */

import type { NodeView, PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import { earliest, latest, SECOND_MS } from "../model/time.ts";
import { CORDON_TAINT, wouldShutOut } from "../scheduling/daemon-sets.ts";
import { tolerates } from "../scheduling/selectors.ts";
import { daemonCandidates, isToBeStopped } from "./daemon-pods.ts";
import { cutOffAtMs, forceAtMs } from "./deadline.ts";
import { LEAVING_TAINT, UNCORDONED_TAINT } from "./marks.ts";
import type { DepartureRecord } from "./record.ts";
import { recordOf } from "./record.ts";
import { workloadOf } from "./verdict.ts";
import type { DepartureView } from "./view.ts";

export interface SoftTaintPlan {
  softTaint: DepartureRecord["softTaint"];
  wakeAtMs: number;
}

/** Only NoSchedule would have kept it off. A pod's times are cut to whole seconds. */
function hasGotIn({ createdAtMs, startedAtMs = 0, tolerations }: PodView, node: NodeView, sinceMs: number): boolean {
  const isNew = Math.max(createdAtMs, startedAtMs) + SECOND_MS > sinceMs;
  return isNew && (!node.cordoned || tolerates(tolerations, CORDON_TAINT)) && !tolerates(tolerations, LEAVING_TAINT);
}

function shutsOutDaemonSet(node: NodeView, ask: Ask): boolean {
  const daemonSets = ask("daemonSets");
  const keys = [LEAVING_TAINT.key, ...(node.cordoned ? [] : [UNCORDONED_TAINT.key])];
  return typeof daemonSets === "object" && wouldShutOut(daemonSets, node, keys);
}

/**
 * The taint begins as NoSchedule, so that no read delays it. It is softened at most once, and hardened for good
 * when the node is empty, when its deadline is `--settle` away, or when a pod has got in.
 */
export function planSoftTaint(view: DepartureView, ask: Ask, policy: Policy, nowMs: number): SoftTaintPlan {
  const { node, pods = [], ownPod, deadline } = view;
  const { settleMs } = policy;
  const record = node && recordOf(node);
  const softTaint = record?.softTaint;
  const workload = workloadOf(view, nowMs);
  if (!node || !workload || record?.fencedAt === undefined || softTaint?.until !== undefined)
    return { softTaint, wakeAtMs: Infinity };

  // Under a soft taint, a DaemonSet pod that is evicted ahead of the deadline would come back.
  const daemonsDueAtMs = daemonCandidates({ node, pods, ownPod }, policy)
    .map((pod) => ({ pod, dueAtMs: forceAtMs(pod, deadline) }))
    .filter(({ pod, dueAtMs }) => nowMs < dueAtMs - settleMs || isToBeStopped(pod, ask))
    .map(({ dueAtMs }) => dueAtMs);
  const hardenAtMs = earliest([latest(workload.map((pod) => cutOffAtMs(pod, deadline))), ...daemonsDueAtMs]) - settleMs;
  if (softTaint === undefined) {
    const softens = nowMs < hardenAtMs && shutsOutDaemonSet(node, ask);
    return { softTaint: softens ? { since: nowMs } : undefined, wakeAtMs: Infinity };
  }
  const hardens = nowMs >= hardenAtMs || workload.some((pod) => hasGotIn(pod, node, softTaint.since));
  return { softTaint: hardens ? { ...softTaint, until: nowMs } : softTaint, wakeAtMs: hardenAtMs };
}
