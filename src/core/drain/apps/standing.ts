/** How an app stands at this moment, with what the drains have just done to it. */

import type { PodView } from "../../model/cluster.ts";
import { nameOf } from "../../model/cluster.ts";
import { steadyQuote } from "../../model/quotes.ts";
import { earliest, latest } from "../../model/time.ts";
import { timingMs } from "../../model/timings.ts";
import { recordOf } from "../record.ts";
import { ownerOf, surgeOf } from "../surge-record.ts";
import type { PlanContext, PodContext } from "../view.ts";
import type { App } from "./app.ts";
import { isCreatedSince, isFailing, troubleRemedy, troubleText } from "./pod-state.ts";
import {
  BALANCER_CONTROLLER,
  controllerReadyAtMs,
  FIND_CONTROLLER,
  podsThatMissedTheirGate,
  targetStateOf,
} from "./target-gates.ts";

export interface Standing {
  replicas: number;
  /** Ready for `minReadySeconds`, in its load balancer as far as can be told, and not asked to go. */
  available: readonly PodView[];
  /** Neither available nor on the way out. */
  down: readonly PodView[];
  /** Those of both that are surged. */
  surged: readonly PodView[];
  /** How many pods its controller has yet to create. */
  uncreated: number;
  /** A pod has waited for minutes for its load balancer's first verdict, or has failed it. */
  isStuckAtGates: boolean;
  /** When the next pod has been Ready for long enough. */
  recheckAtMs: number;
}

/** An operator may take a while to replace a Terminating pod. */
function countedReplicas({ uid, pods }: App, { view }: PlanContext): number {
  const { terminating = [], living = [] } = Object.groupBy(pods, (pod) => (pod.stopping ? "terminating" : "living"));
  const sinceMs = earliest(terminating.map(({ stopping }) => stopping?.sinceMs));
  const awaited = Math.max(0, terminating.length - living.filter((pod) => isCreatedSince(sinceMs, pod)).length);
  return Math.max(living.length + awaited, view.moved.podsOf(uid));
}

function assess(app: App, context: PlanContext & Partial<PodContext>): Standing {
  const { view, policy, nowMs, ask, going, surging } = context;
  const ungated = new Set(podsThatMissedTheirGate(app.pods));
  // No condition will say when such a pod has become a healthy target, so the controller is given time to make it one.
  const targetAtMs = (pod: PodView): number =>
    ungated.has(pod) ? Math.max(pod.readyChangedAtMs, controllerReadyAtMs(ask)) + timingMs("confirmation", policy) : 0;
  const availableAtMs = (pod: PodView): number =>
    pod.ready && !view.isBoundToFail(pod)
      ? Math.max(app.minReadyMs && pod.readyChangedAtMs + app.minReadyMs, targetAtMs(pod))
      : Infinity;
  const living = app.pods.filter((pod) => !pod.stopping && !view.isEvicted(pod) && !going?.has(pod.uid));
  const { available = [], down = [] } = Object.groupBy(living, (pod) =>
    nowMs >= availableAtMs(pod) ? "available" : "down",
  );
  const surged = living.filter((pod) => surgeOf(pod) || view.isSurging(pod) || surging?.has(pod.uid));
  const replicas = app.replicas ?? countedReplicas(app, context);
  const uncreated = Math.max(0, replicas - living.length + surged.length);
  const isStuckAtGates = down.some(
    (pod) => targetStateOf(pod) !== undefined && nowMs >= pod.readyChangedAtMs + timingMs("confirmation", policy),
  );
  return {
    replicas,
    available,
    down,
    surged,
    uncreated,
    isStuckAtGates,
    recheckAtMs: earliest(down.map(availableAtMs)),
  };
}

/** An `App` is looked up anew for each plan, which asks about each of its pods and changes few of them. */
const assessed = new WeakMap<App, { changes: number; standing: Standing }>();

/** Once the pods that this plan has already let go have gone. */
export function standingOf(app: App, context: PlanContext & Partial<PodContext>): Standing {
  const changes = (context.going?.size ?? 0) + (context.surging?.size ?? 0);
  const known = assessed.get(app);
  const standing = known?.changes === changes ? known.standing : assess(app, context);
  assessed.set(app, { changes, standing });
  return standing;
}

export interface Shortage {
  /** Why the app lacks pods, as a clause. Undefined while its pods are only stopping and starting. */
  cause: string | undefined;
  /** What a person should do, as a clause. */
  remedy: string;
  /** From then on the shortage is no part of an ordinary drain. */
  routineUntilMs: number;
}

const explained = new WeakMap<Standing, Shortage>();

export function shortageOf(app: App, standing: Standing, context: PlanContext): Shortage {
  const shortage = explained.get(standing) ?? explain(app, standing, context);
  explained.set(standing, shortage);
  return shortage;
}

/** For a pod of a revision that has never worked, where mending the one pod would not help. */
function updateRemedy(culprit: PodView, { kind, namespace, name, deployment, pods }: App): string | undefined {
  const working = new Set(pods.filter(({ ready }) => ready).map((pod) => ownerOf(pod)?.uid));
  if (!deployment?.updateHalt || working.size === 0 || working.has(ownerOf(culprit)?.uid)) return undefined;
  const isPaused = deployment.updateHalt === "paused";
  const steps = isPaused ? ["resume", "undo"] : ["undo"];
  const commands = steps.map((step) => `kubectl -n ${namespace} rollout ${step} deployment/${name}`).join(" && ");
  const state = isPaused ? "is paused" : `has stalled with ${deployment.updateHalt}`;
  return `undo the ${kind}'s own update, which ${state}${kind === "Deployment" ? ` (${commands})` : ""}`;
}

function explain(app: App, { down, surged, uncreated }: Standing, context: PlanContext): Shortage {
  const { view, policy, nowMs, ask } = context;
  const { fencedAt, moves = [] } = recordOf(view.node) ?? {};
  const openedAtMs = Math.min(nowMs, earliest(moves.map(({ takenBackAt }) => takenBackAt)));
  const sinceMs = view.drainStartedAtMs ?? fencedAt ?? openedAtMs;
  const failing = down.find((pod) => isFailing(pod, view.outlook.capacityComing));
  const failure = app.deployment?.isQuotaFull ? undefined : app.deployment?.creationFailure;
  const ungated = podsThatMissedTheirGate(app.pods).find((pod) => pod.ready && down.includes(pod));
  const unregistered = ungated && controllerReadyAtMs(ask) === Infinity ? ungated : undefined;
  const movedAtMs = latest([
    sinceMs,
    ...app.pods.flatMap((pod) => [pod.createdAtMs, pod.stopping?.[pod.containersExited ? "sinceMs" : "dueAtMs"]]),
    ...surged.map((pod) => surgeOf(pod)?.at ?? nowMs),
  ]);
  const stalledAtMs = movedAtMs + timingMs("routine", policy);
  // A pod that shows an error needs a person sooner than one that may only be slow.
  const routineUntilMs =
    failing || failure
      ? Math.min(stalledAtMs, Math.max(sinceMs, failing?.createdAtMs ?? 0) + timingMs("confirmation", policy))
      : stalledAtMs;
  if (unregistered && !failing) {
    const cause = `pod ${nameOf(unregistered)} lacks its readiness gate, and no pod of ${BALANCER_CONTROLLER} is Ready to add it to the load balancer`;
    const remedy = `start that controller (${FIND_CONTROLLER}), or if it runs under another name, delete pod ${nameOf(unregistered)} so that its successor gets the gate`;
    return { cause, remedy, routineUntilMs };
  }
  const culprit = failing ?? (nowMs >= stalledAtMs ? down.find(({ ready }) => !ready) : undefined);
  if (culprit !== undefined) {
    const remedy = [troubleRemedy(culprit), updateRemedy(culprit, app) ?? []].flat().join(", or ");
    return { cause: troubleText(culprit), remedy, routineUntilMs };
  }
  const describe = `(kubectl -n ${app.namespace} describe ${app.kind.toLowerCase()} ${app.name})`;
  const isLacking = uncreated > 0 && nowMs >= stalledAtMs;
  const refusal = failure ?? (isLacking ? app.deployment?.creationFailure : undefined);
  if (refusal !== undefined) {
    const remedy = /exceeded quota/.test(refusal) ? "raise that quota" : "mend what refuses them";
    const cause = `its new pods cannot be created (${steadyQuote(refusal)})`;
    return { cause, remedy: `${remedy} ${describe}`, routineUntilMs };
  }
  const cause = isLacking ? "its controller has not replaced a pod" : undefined;
  return { cause, remedy: `find out why ${describe}`, routineUntilMs };
}
