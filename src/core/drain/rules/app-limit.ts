/** The limit that stands in for a PDB. */

import type { Blocker } from "../../model/blockers.ts";
import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { nameOf } from "../../model/cluster.ts";
import { losesPowerNow, traitsOf } from "../../model/notices.ts";
import type { Policy } from "../../model/policy.ts";
import { latest } from "../../model/time.ts";
import { patienceMs } from "../../rollout/taint-effect.ts";
import type { App } from "../apps/app.ts";
import { appOf } from "../apps/app.ts";
import { hasItsCopy } from "../apps/copies.ts";
import type { AppHealth } from "../apps/health.ts";
import { healthOf, isFailing } from "../apps/health.ts";
import { fewestAvailable } from "../apps/limits.ts";
import type { Hold } from "../hold.ts";
import { roomFor } from "../room.ts";
import type { DrainView, PodContext, PodRule } from "../view.ts";

/**
 * Whether waiting can do the app any good. On Spot it can only while the pod has a node to go to, since Pending pods
 * are what makes an autoscaler add one.
 */
export function isWorthWaiting(pod: PodView, context: PodContext): boolean | "pending" {
  const { interruption, node, outlook } = context.view;
  if (!outlook.somewhereToGo || !node.ready || (interruption && traitsOf(interruption).isAfterTheFact)) return false;
  if (!losesPowerNow(interruption)) return true;
  const room = roomFor(pod, context);
  return room === "pending" ? room : room !== "does-not-fit";
}

/** The scheduler has had its say on one of the app's pods already. */
export function hasNoRoomOnSpot({ down }: AppHealth, { interruption }: DrainView): boolean {
  return losesPowerNow(interruption) && down.some(({ unschedulable }) => unschedulable);
}

/** The app's own limit, eased only as far as it takes for the drain to go on past pods that are not coming back. */
function fewestToKeep(app: App, { replicas, attainable, futility }: AppHealth, { withoutPdb }: Policy): number {
  if (futility === "no-room") return 0;
  const fewest = fewestAvailable(app, replicas, withoutPdb);
  return Math.min(fewest, futility === "broken" ? 1 : attainable - 1);
}

/** The wait itself is routine. One behind a pod that has been failing for a while needs a person. */
function warnOfFailingPod(
  { kind }: Blocker,
  subject: string,
  down: readonly PodView[],
  { view, policy, nowMs, note }: PodContext,
): void {
  const failing = down.find(
    (pod) => isFailing(pod, view.outlook.capacityComing) && nowMs >= pod.createdAtMs + patienceMs(policy.roomTimeoutMs),
  );
  if (failing === undefined) return;
  const plight = failing.unschedulable ? "cannot be scheduled" : `is in ${failing.waitingReason}`;
  const text = `the other pods of ${subject} wait for pod ${nameOf(failing)}, which ${plight}`;
  note({ event: "Blocked", text, blocker: kind, pod: nameOf(failing) });
}

function limitHold(pod: PodView, app: App, health: AppHealth, fewest: number, context: PodContext): Hold {
  const { view, policy, nowMs } = context;
  const { available, down, replicas, recheckAtMs, baseline } = health;
  const subject = `${app.kind} ${app.name}`;
  const blocker =
    fewest === 1
      ? podBlocker("last-replica", pod, `is the last Ready replica of ${subject}`)
      : podBlocker(
          "max-unavailable",
          pod,
          `waits so that ${subject}, which has no PDB, keeps ${fewest} of ${replicas} replicas available`,
        );
  const terminating = app.pods.filter(({ stopping }) => stopping);
  warnOfFailingPod(blocker, subject, down, context);
  // A pod that comes or goes is progress. One that only flaps between Ready and not is none.
  const progress = [
    available.length + down.length,
    latest(app.pods.map(({ createdAtMs }) => createdAtMs)),
    terminating.length,
  ].join();
  const stalledSinceMs = view.heldSinceMs(blocker.kind, pod, progress) ?? nowMs;
  // A StatefulSet starts no successor until the old pod has had its grace period, however long that is.
  const lacksPods = available.length + down.length < replicas;
  const successorDueAtMs = lacksPods ? latest(terminating.map(({ stopping }) => stopping?.dueAtMs)) : 0;
  const untilMs = Math.max(stalledSinceMs, successorDueAtMs) + policy.roomTimeoutMs;
  // An operator that has replaced nothing for this long, with every pod well, has scaled its app down.
  if (nowMs >= untilMs && app.replicas === undefined && app.pods.length === available.length)
    context.remember(app.key, { ...baseline, pods: available.length });
  return { blocker, progress, recheckAtMs, untilMs };
}

/** An app with no PDB keeps as many replicas as its own rolling update would, across all the nodes that drain. */
export const appLimit: PodRule = (pod, context) => {
  const { view, policy, ask, awaitAnswer } = context;
  if (view.budgetsOf(pod).length > 0) return undefined;
  if (losesPowerNow(view.interruption) && policy.withoutPdb === "keep-one") return undefined;
  // The limit stands until it is known that waiting cannot help.
  const app = isWorthWaiting(pod, context) === false ? undefined : appOf(pod, ask);
  if (app === "pending") return awaitAnswer("its workload's other pods", pod);
  if (typeof app !== "object") return undefined;

  // Even for a pod that is not Ready: once it has gone, nothing shows that the app was broken before the drain.
  const health = healthOf(pod, app, context);
  if (!pod.ready || hasItsCopy(pod, health) || hasNoRoomOnSpot(health, view)) return undefined;
  const fewest = fewestToKeep(app, health, policy);
  const others = health.available.filter(({ uid }) => uid !== pod.uid);
  return others.length >= fewest ? undefined : limitHold(pod, app, health, fewest, context);
};
