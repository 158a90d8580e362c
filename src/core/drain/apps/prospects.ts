/** Pods that look lost, and that a node's arrival or removal is about to bring back. */

import type { PodView } from "../../model/cluster.ts";
import { latest } from "../../model/time.ts";
import { patienceMs } from "../../rollout/taint-effect.ts";
import { findRoom } from "../../scheduling/search.ts";
import type { PlanContext } from "../view.ts";

/**
 * A drain begins the moment that its replacement is Ready, before the scheduler has looked at the Pending pods again.
 * One that the new node may take has been starting since then, whatever its status still says.
 */
export function givenNewNodes(pod: PodView, { view, policy, nowMs, ask }: PlanContext): PodView {
  const { forecast } = view.outlook;
  const hasKubeletSpoken = pod.ready || pod.readyChangedAtMs > 0;
  if (forecast === undefined || hasKubeletSpoken) return pod;
  const sinceMs = nowMs - patienceMs(policy.roomTimeoutMs);
  const candidates = forecast.staying.filter(({ readyChangedAtMs }) => readyChangedAtMs > sinceMs);
  if (candidates.length === 0) return pod;
  const hasRoom = pod.unschedulable
    ? findRoom(pod, { nodes: forecast.nodes, candidates, isGone: view.isEvicted }, ask).room !== "does-not-fit"
    : candidates.some(({ name }) => name === pod.nodeName);
  if (!hasRoom) return pod;
  const arrivedAtMs = latest(candidates.map(({ readyChangedAtMs }) => readyChangedAtMs));
  return { ...pod, unschedulable: undefined, readyChangedAtMs: arrivedAtMs };
}

/** Kubernetes removes a Terminating pod with its Node, however long its kubelet has failed to. */
export function goesWithItsNode({ nodeName = "", finalizers }: PodView, { view }: PlanContext): boolean {
  const { forecast } = view.outlook;
  if (forecast === undefined || finalizers.length > 0 || nodeName === view.node.name) return false;
  return forecast.leaving.has(nodeName) || !forecast.nodes.some(({ name }) => name === nodeName);
}
