import type { PodView } from "../model/cluster.ts";
import { comingFor, expectedSince, type Forecast, needsRemoval } from "../scheduling/forecast.ts";
import { findRoom, type Room } from "../scheduling/search.ts";
import type { PlanContext } from "./view.ts";

export type { Room };

/** Whether the pod's successor would have a node at once, if the pod were evicted now, after the pods in `ahead`. */
export function roomFor(pod: PodView, { view, ask }: PlanContext, ahead: readonly PodView[] = []): Room {
  const { somewhereToGo, forecast } = view.outlook;
  if (!somewhereToGo) return "does-not-fit";
  if (forecast === undefined) return "unknown";
  return findRoom(pod, { nodes: forecast.nodes, candidates: forecast.staying, isGone: view.isEvicted, ahead }, ask)
    .room;
}

/** One pod to a node, and every node has one: the only free port is on the node that will take this one's place. */
function needsThisNodesPort(pod: PodView, forecast: Forecast, context: PlanContext): boolean {
  const { view, ask } = context;
  const isWanted = (port: number): boolean => !!pod.hostPorts?.some((wanted) => wanted.port === port);
  const holdsPort = view.workload.some(({ hostPorts }) => hostPorts?.some(({ port }) => isWanted(port)));
  if (!view.isReplacedAfterDrain || !holdsPort || roomFor(pod, context) !== "does-not-fit") return false;
  const coming = comingFor(pod, forecast, ask);
  return coming !== "pending" && coming.length === 0;
}

/** Whether an unschedulable pod can be placed only once the leaving nodes, with their pods, have been removed. */
export function needsNodeRemoval(pod: PodView, context: PlanContext): boolean {
  const { view, policy, nowMs, ask } = context;
  if (view.outlook.forecast === undefined || !pod.unschedulable) return false;
  const forecast = expectedSince(nowMs - policy.roomTimeoutMs, view.outlook.forecast);
  return needsRemoval(pod, forecast, ask, view.isEvicted) || needsThisNodesPort(pod, forecast, context);
}
