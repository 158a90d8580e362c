/** The controllers of every kind but a Deployment. */
import type { PodView } from "../../../src/core/model/cluster.ts";
import type { JobView } from "../../../src/core/model/jobs.ts";
import { type App, belongsOn, isAvailable, selectorOf } from "./app.ts";
import { SECOND } from "./clock.ts";
import { type AppController, type ControllerDeps, JOB_FINALIZER } from "./pods.ts";

const ordinalOf = ({ name }: PodView) => Number(name.slice(name.lastIndexOf("-") + 1));

/** Its first pods start together, as those of an app that was running before the story began. */
export function statefulSet({ api, factory, wakeAt }: ControllerDeps): AppController {
  const dueAtMs = new Map<number, number>();
  return {
    reconcile(app, pods) {
      const { replicas = 0, minReadyMs = 0, recreateMs = 0 } = app;
      const hasBegun = factory.madeFor(app) > 0;
      const isOrdered = !app.parallel && hasBegun;
      for (let ordinal = 0; ordinal < replicas; ordinal++) {
        const pod = pods.find((each) => ordinalOf(each) === ordinal);
        if (pod === undefined) {
          const atMs = dueAtMs.get(ordinal) ?? api.clock.now() + (hasBegun ? recreateMs : 0);
          dueAtMs.set(ordinal, atMs);
          if (api.clock.now() < atMs) wakeAt(atMs);
          else factory.create(app, { ordinal });
        } else dueAtMs.delete(ordinal);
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
      for (const { name } of bare.filter((node) => belongsOn(app, node))) factory.create(app, { nodeName: name });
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

/** As many completions as replicas, side by side. A pod that is deleted before it has finished counts as failed. */
export class Job implements AppController {
  readonly #deps: ControllerDeps;
  readonly #succeeded = new Set<string>();
  #failedPods = 0;

  constructor(deps: ControllerDeps) {
    this.#deps = deps;
  }

  view(app: App): JobView {
    const { name, replicas = 0, backoffLimit = 6 } = app;
    // Its finalizer would keep a stopped pod listed until the status had counted it. Here such a pod goes at once.
    if (app.replacesOnlyFailed) this.#count(app, this.#deps.api.pods.under(`app ${name}`));
    return {
      ...{ selector: selectorOf({ app: name }), parallelism: replicas, backoffLimit, backoffLimitPerIndex: undefined },
      ...{ failureRules: [], failedPods: this.#failedPods, uncountedFailedUids: [] },
      isActive: this.#failedPods <= backoffLimit && this.#succeeded.size < replicas,
    };
  }

  reconcile(app: App, pods: readonly PodView[]) {
    const { api, factory } = this.#deps;
    const active = this.#count(app, pods);
    for (const { uid, finalizers } of pods.filter(
      (pod) => !active.includes(pod) && pod.finalizers.includes(JOB_FINALIZER),
    ))
      api.pods.update(uid, { finalizers: finalizers.filter((name) => name !== JOB_FINALIZER) });
    const { isActive, parallelism } = this.view(app);
    if (!isActive) for (const { uid } of active) api.deletePod(uid);
    else for (let have = active.length + this.#succeeded.size; have < parallelism; have++) factory.create(app);
  }

  /** Returns the pods that have neither succeeded nor failed. */
  #count(app: App, pods: readonly PodView[]) {
    for (const { uid, phase, stopping } of pods) if (phase === "finished" && !stopping) this.#succeeded.add(uid);
    const active = pods.filter(({ phase, stopping }) => phase !== "finished" && (!stopping || app.replacesOnlyFailed));
    this.#failedPods = this.#deps.factory.madeFor(app) - active.length - this.#succeeded.size;
    return active;
  }
}
