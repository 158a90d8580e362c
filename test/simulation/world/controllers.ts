/** The controllers of every kind but a Deployment. */
import type { PodView } from "../../../src/core/model/cluster.ts";
import { type App, avoidsTaints, isAvailable } from "./app.ts";
import { SECOND } from "./clock.ts";
import type { AppController, ControllerDeps } from "./pods.ts";

const ordinalOf = ({ name }: PodView) => Number(name.slice(name.lastIndexOf("-") + 1));

/** Its first pods start together, as those of an app that was running before the story began. */
export function statefulSet({ api, factory, wakeAt }: ControllerDeps): AppController {
  return {
    reconcile(app, pods) {
      const { replicas = 0, minReadyMs = 0 } = app;
      const isOrdered = !app.parallel && factory.madeFor(app) > 0;
      for (let ordinal = 0; ordinal < replicas; ordinal++) {
        const pod = pods.find((each) => ordinalOf(each) === ordinal);
        if (pod === undefined) factory.create(app, { ordinal });
        if (!isOrdered || (pod && isAvailable(pod, app, api.clock.now()))) continue;
        if (pod?.ready && !pod.stopping) wakeAt(pod.readyChangedAtMs + minReadyMs);
        return;
      }
      const surplus = pods.filter((pod) => ordinalOf(pod) >= replicas).sort((a, b) => ordinalOf(b) - ordinalOf(a));
      for (const { uid } of isOrdered ? surplus.slice(0, 1) : surplus) api.deletePod(uid);
    },
  };
}

/** An operator, which takes a while to notice that a pod has been told to stop. */
export function operator({ api, factory, wakeAt }: ControllerDeps): AppController {
  let dueAtMs: number | undefined;
  return {
    reconcile(app, pods) {
      const { replicas = 0, recreateMs = 5 * SECOND } = app;
      const living = pods.filter(({ stopping }) => !stopping);
      for (const { uid } of living.slice(replicas)) api.deletePod(uid);
      if (living.length < replicas) {
        dueAtMs ??= api.clock.now() + (factory.madeFor(app) > 0 ? recreateMs : 0);
        if (api.clock.now() < dueAtMs) return wakeAt(dueAtMs);
      }
      dueAtMs = undefined;
      for (let have = living.length; have < replicas; have++) factory.create(app);
    },
  };
}

export function onePerNode({ api, factory }: ControllerDeps): AppController {
  return {
    reconcile(app, pods) {
      const taken = new Set(pods.map(({ nodeName }) => nodeName));
      const bare = api.nodes.view().filter(({ name }) => !taken.has(name));
      const open = bare.filter(
        ({ taints }) => !avoidsTaints(app) || taints.every(({ effect }) => effect !== "NoSchedule"),
      );
      for (const { name } of open) factory.create(app, { nodeName: name });
    },
  };
}

export function onlyOnce({ factory }: ControllerDeps): AppController {
  return {
    reconcile(app: App) {
      while (factory.madeFor(app) < (app.replicas ?? 0)) factory.create(app);
    },
  };
}
