import type { DeploymentView, PodView } from "../../../src/core/model/cluster.ts";
import { type App, isAvailable, podsIn, selectorOf } from "./app.ts";
import { type AppController, type ControllerDeps, QUOTA_REFUSAL } from "./pods.ts";
import { ReplicaSet } from "./replica-set.ts";

const QUARTER = { percent: 25 };
const sum = (counts: readonly number[]) => counts.reduce((total, count) => total + count, 0);

function rollingLimitsOf({ replicas = 0, maxSurge = QUARTER, maxUnavailable = QUARTER, recreates }: App) {
  const surge = recreates ? 0 : podsIn(maxSurge, replicas, Math.ceil);
  const unavailable = podsIn(maxUnavailable, replicas, Math.floor);
  return { mostPods: replicas + surge, fewestAvailable: replicas - (surge + unavailable === 0 ? 1 : unavailable) };
}

/** Sizes its ReplicaSets by the same arithmetic as Kubernetes' controller. */
export class Deployment implements AppController {
  /** Oldest first. */
  readonly replicaSets: ReplicaSet[] = [];
  readonly #deps: ControllerDeps;
  #scaledTo: number | undefined;

  constructor(deps: ControllerDeps) {
    this.#deps = deps;
  }

  view(app: App): DeploymentView {
    const { name, quota = Infinity, replicas = 0, minReadyMs = 0, recreates = false } = app;
    const { maxUnavailable = QUARTER, maxSurge = QUARTER } = app;
    const creationFailure = this.replicaSets.find((each) => each.creationFailure)?.creationFailure;
    const selector = selectorOf({ app: name });
    return {
      replicas,
      selector,
      minReadyMs,
      maxUnavailable,
      maxSurge,
      creationFailure,
      isQuotaFull: creationFailure === QUOTA_REFUSAL && this.#deps.api.pods.under(`app ${name}`).length <= quota,
      recreates,
      updateHalt: app.paused ? "paused" : undefined,
    };
  }

  reconcile(app: App, pods: readonly PodView[]) {
    const { replicas = 0, revision = 1, paused } = app;
    let current = this.replicaSets.find((each) => each.revision === revision);
    if (current === undefined && (!paused || this.replicaSets.length === 0)) {
      current = new ReplicaSet(app, revision, this.#deps);
      this.replicaSets.push(current);
    }
    if (this.#scaledTo !== replicas) this.#scale(app);
    const old = this.replicaSets.filter((each) => each !== current);
    if (current && !paused && (old.length > 0 || app.recreates)) {
      const sizes = () => this.replicaSets.map((each) => each.replicas).join();
      const before = sizes();
      if (app.recreates) this.#recreate(app, current, old, pods);
      else this.#roll(app, current, old, pods);
      if (sizes() !== before) this.#deps.wakeAt(this.#deps.api.clock.now());
    }
    for (const replicaSet of this.replicaSets) replicaSet.reconcile(app, pods);
    for (const each of current && app.keepsNoHistory ? old : []) {
      if (each.replicas === 0 && !pods.some((pod) => each.selects(pod) && !pod.stopping))
        this.replicaSets.splice(this.replicaSets.indexOf(each), 1);
    }
  }

  /** Whether the garbage collector finds the pod's owner. */
  hasOwner({ owner }: PodView) {
    return owner?.kind !== "ReplicaSet" || this.replicaSets.some((each) => each.owner.uid === owner.uid);
  }

  /** In the middle of a rolling update, each ReplicaSet gets its share. */
  #scale(app: App) {
    const { replicas = 0 } = app;
    this.#scaledTo = replicas;
    const active = this.replicaSets.filter((each) => each.replicas > 0);
    const [largest = this.replicaSets.at(-1) as ReplicaSet, ...rest] = active.sort((a, b) => b.replicas - a.replicas);
    const total = rest.length > 0 && replicas > 0 ? rollingLimitsOf(app).mostPods : replicas;
    const factor = total / sum(active.map((each) => each.replicas));
    for (const each of rest) each.replicas = Math.floor(each.replicas * factor);
    largest.replicas = total - sum(rest.map((each) => each.replicas));
  }

  #recreate({ replicas = 0 }: App, current: ReplicaSet, old: readonly ReplicaSet[], pods: readonly PodView[]) {
    for (const each of old) each.replicas = 0;
    // A pod whose containers have exited is in a terminal phase, and is not waited for.
    if (pods.every((pod) => current.selects(pod) || pod.containersExited)) current.replicas = replicas;
  }

  #roll(app: App, current: ReplicaSet, old: readonly ReplicaSet[], pods: readonly PodView[]) {
    const { replicas = 0, minReadyMs = 0 } = app;
    const nowMs = this.#deps.api.clock.now();
    const { mostPods, fewestAvailable } = rollingLimitsOf(app);
    const total = () => sum(this.replicaSets.map((each) => each.replicas));
    const availableIn = (each: ReplicaSet) =>
      Math.min(each.replicas, pods.filter((pod) => each.selects(pod) && isAvailable(pod, app, nowMs)).length);
    const grow = () => {
      current.replicas = Math.min(replicas, current.replicas + Math.max(0, mostPods - total()));
    };
    grow();

    const shrink = (most: number, spareIn: (each: ReplicaSet) => number) => {
      let left = Math.max(0, most);
      for (const each of old) {
        const count = Math.min(left, spareIn(each));
        each.replicas -= count;
        left -= count;
      }
    };
    const mayGo = total() - fewestAvailable - (current.replicas - availableIn(current));
    if (mayGo > 0) {
      shrink(mayGo, (each) => each.replicas - availableIn(each));
      shrink(sum(this.replicaSets.map(availableIn)) - fewestAvailable, (each) => each.replicas);
      grow();
    }
    const warming = pods.filter((pod) => pod.ready && !pod.stopping && !isAvailable(pod, app, nowMs));
    for (const { readyChangedAtMs } of warming) this.#deps.wakeAt(readyChangedAtMs + minReadyMs);
  }
}
