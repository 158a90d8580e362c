import type { PodView } from "../../../src/core/model/cluster.ts";
import { type App, hashLabelOf, ownerNamed } from "./app.ts";
import { SECOND } from "./clock.ts";
import { type ControllerDeps, replicaSetName } from "./pods.ts";

const LONGEST_BACKOFF_MS = 1000 * SECOND;

const standing = ({ nodeName, phase, ready }: PodView) => (!nodeName ? 0 : phase === "pending" ? 1 : ready ? 3 : 2);
const costOf = ({ annotations }: PodView) => Number(annotations["controller.kubernetes.io/pod-deletion-cost"] ?? 0);

/** The order in which Kubernetes keeps pods. */
function bestFirst(owned: readonly PodView[], related: readonly PodView[]) {
  const crowdingOf = (pod: PodView) => related.filter(({ nodeName }) => nodeName === pod.nodeName).length;
  return owned.toSorted(
    (a, b) =>
      standing(b) - standing(a) ||
      costOf(b) - costOf(a) ||
      crowdingOf(a) - crowdingOf(b) ||
      a.readyChangedAtMs - b.readyChangedAtMs,
  );
}

/** One revision of a Deployment. It owns the pods that carry its hash, unless they have another controller. */
export class ReplicaSet {
  replicas = 0;
  creationFailure: string | undefined;
  readonly revision: number;
  readonly owner: ReturnType<typeof ownerNamed>;
  readonly #hashLabel: string;
  readonly #deps: ControllerDeps;
  /** After a refused creation it tries again ever more slowly, or at once if one of its own pods changes. */
  #backoff: { sinceMs: number; untilMs: number; pods: string } | undefined;

  constructor(app: App, revision: number, deps: ControllerDeps) {
    this.revision = revision;
    this.owner = ownerNamed("ReplicaSet", replicaSetName(app.name, revision));
    this.#hashLabel = hashLabelOf(app);
    this.#deps = deps;
  }

  selects({ labels, owner = this.owner }: PodView) {
    return labels[this.#hashLabel] === String(this.revision) && owner.uid === this.owner.uid;
  }

  reconcile(app: App, pods: readonly PodView[]) {
    const { api, factory } = this.#deps;
    const living = pods.filter(({ stopping }) => !stopping);
    for (const pod of living) {
      if (this.selects(pod)) api.pods.update(pod.uid, { owner: pod.owner ?? this.owner });
      else if (pod.owner?.uid === this.owner.uid) api.pods.update(pod.uid, { owner: undefined });
    }
    const owned = living.filter((pod) => this.selects(pod));
    if (owned.length > this.replicas) {
      for (const { uid } of bestFirst(owned, living).slice(this.replicas)) api.deletePod(uid);
    }
    if (owned.length < this.replicas && this.#isBackingOff(pods)) return;
    for (let have = owned.length; have < this.replicas; have++) {
      const refusal = factory.refusalOf(app);
      if (refusal) return this.#backOff(pods, refusal);
      factory.create(app, { revision: this.revision });
    }
    this.creationFailure = undefined;
    this.#backoff = undefined;
  }

  endBackoff() {
    this.#backoff = undefined;
  }

  #stateOf(pods: readonly PodView[]) {
    return `${this.replicas} ${pods.filter((pod) => this.selects(pod)).map(({ version }) => version)}`;
  }

  #isBackingOff(pods: readonly PodView[]) {
    const backoff = this.#backoff;
    return (
      backoff !== undefined && this.#deps.api.clock.now() < backoff.untilMs && backoff.pods === this.#stateOf(pods)
    );
  }

  #backOff(pods: readonly PodView[], refusal: string) {
    const nowMs = this.#deps.api.clock.now();
    const sinceMs = this.#backoff?.sinceMs ?? nowMs;
    const untilMs = nowMs + Math.min(LONGEST_BACKOFF_MS, Math.max(SECOND, nowMs - sinceMs));
    this.#backoff = { sinceMs, untilMs, pods: this.#stateOf(pods) };
    this.creationFailure ??= refusal;
    this.#deps.wakeAt(untilMs);
  }
}
