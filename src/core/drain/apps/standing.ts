/** How an app stands at this moment, with what the drains have just done to it. */

import type { PodView } from "../../model/cluster.ts";
import { earliest, latest } from "../../model/time.ts";
import { timingMs } from "../../model/timings.ts";
import { recordOf } from "../record.ts";
import { surgeOf } from "../surge-record.ts";
import type { PlanContext, PodContext } from "../view.ts";
import type { App } from "./app.ts";
import { isCreatedSince, isFailing, troubleText } from "./pod-state.ts";

export interface Standing {
  replicas: number;
  /** Ready for `minReadySeconds`, and not asked to go. */
  available: readonly PodView[];
  /** Neither available nor on the way out. */
  down: readonly PodView[];
  /** Those of both that are surged. */
  surged: readonly PodView[];
  /** How many pods its controller has yet to create. */
  uncreated: number;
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
  const { view, nowMs, going = [], surging = [] } = context;
  const [goes, surges] = [new Set(going.map(({ uid }) => uid)), new Set(surging.map(({ uid }) => uid))];
  const availableAtMs = (pod: PodView): number =>
    pod.ready && !view.isBoundToFail(pod) ? app.minReadyMs && pod.readyChangedAtMs + app.minReadyMs : Infinity;
  const living = app.pods.filter((pod) => !pod.stopping && !view.isEvicted(pod) && !goes.has(pod.uid));
  const { available = [], down = [] } = Object.groupBy(living, (pod) =>
    nowMs >= availableAtMs(pod) ? "available" : "down",
  );
  const surged = living.filter((pod) => surgeOf(pod) || view.isSurging(pod) || surges.has(pod.uid));
  const replicas = app.replicas ?? countedReplicas(app, context);
  const uncreated = Math.max(0, replicas - living.length + surged.length);
  return { replicas, available, down, surged, uncreated, recheckAtMs: earliest(down.map(availableAtMs)) };
}

/** An `App` is looked up anew for each plan, which asks about each of its pods and changes few of them. */
const assessed = new WeakMap<App, { changes: number; standing: Standing }>();

/** Once the pods that this plan has already let go have gone. */
export function standingOf(app: App, context: PlanContext & Partial<PodContext>): Standing {
  const changes = (context.going?.length ?? 0) + (context.surging?.length ?? 0);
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

function explain(app: App, { down, surged, uncreated }: Standing, { view, policy, nowMs }: PlanContext): Shortage {
  const { fencedAt, moves = [] } = recordOf(view.node) ?? {};
  const openedAtMs = Math.min(nowMs, earliest(moves.map(({ takenBackAt }) => takenBackAt)));
  const sinceMs = view.drainStartedAtMs ?? fencedAt ?? openedAtMs;
  const failing = down.find((pod) => isFailing(pod, view.outlook.capacityComing));
  const failure = app.deployment?.isQuotaFull ? undefined : app.deployment?.creationFailure;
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
  const culprit = failing ?? (nowMs >= stalledAtMs ? down[0] : undefined);
  const describe = (kind: string, name: string): string => `kubectl -n ${app.namespace} describe ${kind} ${name}`;
  if (culprit !== undefined) {
    const remedy = culprit.unschedulable ? "add a node that it fits" : "mend that pod";
    return { cause: troubleText(culprit), remedy: `${remedy} (${describe("pod", culprit.name)})`, routineUntilMs };
  }
  const lacking = uncreated > 0 && nowMs >= stalledAtMs ? "its controller has not replaced a pod" : undefined;
  const refused = app.deployment?.creationFailure;
  // The message names each refused pod, and would make this a new wait every time.
  const cause = failure || (lacking && refused) ? "its new pods cannot be created" : lacking;
  return { cause, remedy: `find out why (${describe(app.kind.toLowerCase(), app.name)})`, routineUntilMs };
}
