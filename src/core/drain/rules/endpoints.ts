/** A DaemonSet behind a Service keeps its last Ready endpoints while their successors start. */

import { podBlocker } from "../../model/blockers.ts";
import type { DaemonSetView, PodView } from "../../model/cluster.ts";
import { earliest } from "../../model/time.ts";
import { timingMs } from "../../model/timings.ts";
import { belongsOn } from "../../scheduling/daemon-sets.ts";
import type { Forecast } from "../../scheduling/forecast.ts";
import { expectedSince } from "../../scheduling/forecast.ts";
import { matches, selectorFor } from "../../scheduling/selectors.ts";
import { asksToBeSkipped } from "../annotations.ts";
import { appText } from "../apps/app.ts";
import type { Hold } from "../hold.ts";
import { protect, unlessPowerCut, untilKnown } from "../protection.ts";
import { autoscalerDueAtMs } from "../room.ts";
import type { PlanContext } from "../view.ts";
import { shiftedBeside } from "../zonal-shift.ts";

function expectsSuccessor(daemonSet: DaemonSetView, { staying, coming }: Forecast): boolean {
  return (
    staying.some((node) => belongsOn(daemonSet, node)) ||
    coming.some(({ shape }) => shape === undefined || belongsOn(daemonSet, shape))
  );
}

function lastEndpoint(pod: PodView, forecast: Forecast, context: PlanContext): Hold | undefined {
  const { view, policy, nowMs, ask } = context;
  const { namespace, labels, owner } = pod;
  const services = ask("services", namespace);
  if (typeof services === "string") return untilKnown("its Services", pod, context);
  const service = services.find(
    ({ reach, selector }) => reach === "cluster-ip" && matches(selectorFor(selector), labels),
  );
  const daemonSets = service && ask("daemonSets");
  if (typeof daemonSets === "string") return untilKnown("its DaemonSet", pod, context);
  const daemonSet = daemonSets?.find(({ uid }) => uid === owner?.uid);
  if (service === undefined || daemonSet === undefined) return undefined;
  const notServing = forecast.leaving.union(shiftedBeside(context));
  // This spares a large cluster a list with a pod of every node in it.
  if (daemonSet.scheduledPods - daemonSet.unreadyPods > 2 * notServing.size) return undefined;
  const routineMs = timingMs("routine", policy);
  // An ASG that is raised in the same breath sends no word of it, and is seen only by a sweep.
  const isTooEarlyToTell = nowMs < autoscalerDueAtMs(context) || view.outlook.turningOffSinceMs !== undefined;
  if (!isTooEarlyToTell && !expectsSuccessor(daemonSet, expectedSince(nowMs - routineMs, forecast))) return undefined;

  const endpoints = ask("pods", { on: "labels", namespace, selector: selectorFor(service.selector) });
  if (typeof endpoints === "string") return untilKnown("its Service's other pods", pod, context);
  if (endpoints.some(({ ready, stopping, nodeName = "" }) => ready && !stopping && !notServing.has(nodeName)))
    return undefined;
  const app = appText({ ...daemonSet, kind: "DaemonSet" });
  const predicate = `serves on, since Service ${service.name} has no Ready endpoint on a node that stays`;
  const remedy = `find out why its new pods are not Ready (kubectl -n ${namespace} describe daemonset ${daemonSet.name})`;
  const timesMs = [autoscalerDueAtMs(context), ...forecast.coming.map(({ sinceMs }) => sinceMs + routineMs)];
  const recheckAtMs = earliest(timesMs.filter((atMs) => atMs > nowMs));
  return protect(
    { blocker: podBlocker("last-endpoint", pod, predicate), app, namespace, remedy, recheckAtMs },
    context,
  );
}

export function endpointHolds(context: PlanContext): { hold: Hold; pod: PodView }[] {
  const { pods, outlook } = context.view;
  const { forecast } = outlook;
  return pods.flatMap((pod) => {
    const serves = pod.owner?.kind === "DaemonSet" && pod.ready && !pod.stopping && !asksToBeSkipped(pod);
    const hold = serves && forecast ? unlessPowerCut(lastEndpoint(pod, forecast, context), context) : undefined;
    return hold ? [{ hold, pod }] : [];
  });
}
