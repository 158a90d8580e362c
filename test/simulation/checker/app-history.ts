import type { PodView } from "../../../src/core/model/cluster.ts";
import { type App, HASH_LABEL, isAvailable } from "../world/app.ts";
import { SECOND } from "../world/clock.ts";
import type { Replica } from "../world/replica.ts";
import type { Revision } from "../world/store.ts";
import type { World } from "../world/world.ts";
import { isFenced } from "./facts.ts";

/** From when a node with one of an app's pods is cordoned, until all such pods have been told to stop. */
interface Episode {
  fromMs: number;
  podsAtStart: number;
  /** When lastcall first evicted or disowned one of its pods with no PDB to go by. */
  disturbedAtMs: number | undefined;
  /** The most replicas that it had lost for good before then, and how many of them it still lacked then. */
  lostBefore: number;
  lostWhenDisturbed: number;
}

export const isDisowned = (pod: PodView, { kind }: App) => kind === "ReplicaSet" && !(HASH_LABEL in pod.labels);

/** How one app has fared. */
export class AppHistory {
  /** Each time that a Ready pod ceased to serve, and the process that evicted it, if one did. */
  readonly losses: { atMs: number; by: Replica | undefined }[] = [];
  /** When each pod that turned Ready counted as available, or will. */
  readonly gains: { atMs: number; createdAtMs: number }[] = [];
  readonly earlierSpecs: { app: App; untilMs: number }[] = [];
  /** The uids of disowned pods whose copy was refused, fitted no node, failed, or took longer than --room-timeout. */
  readonly failedSurges = new Set<string>();
  episode: Episode | undefined;
  /** The last moments at which it had a pod that fitted no node, and at which its pods were refused. */
  unschedulableAtMs = -Infinity;
  refusedAtMs = -Infinity;
  /** The last moment at which a pod that it had lost for good was evicted. */
  lostPodEvictedAtMs = -Infinity;
  /** From the first eviction until the nodes that it is moved off have gone, with the pods that were not Ready. */
  #move: { fromMs: number; nodeNames: Set<string>; unreadyUids: Set<string>; hasFailed: boolean } | undefined;
  /** Nodes that were drained although their cordon could not be written. */
  readonly #drainedUncordoned = new Set<string>();
  readonly #disownedAtMs = new Map<string, number>();
  readonly #evictors = new Map<string, Replica>();
  readonly #name: string;
  readonly #world: World;

  constructor(name: string, world: World) {
    this.#name = name;
    this.#world = world;
  }

  get app() {
    return this.#world.workloads.apps.get(this.#name) as App;
  }

  living() {
    return this.#world.workloads.podsOf(this.#name).filter(({ stopping }) => !stopping);
  }

  available() {
    return this.living().filter((pod) => isAvailable(pod, this.app, this.#world.clock.now()));
  }

  /** Replicas that no wait would bring back: they fail, fit no node, are on a dead one, or cannot be created. */
  lostForGood(living = this.living()) {
    const { workloads } = this.#world;
    const lost = living.filter((pod) => this.#isLost(pod)).length;
    const { replicas = 0, kind, parallel } = this.app;
    const isStuckInOrder = kind === "StatefulSet" && !parallel && lost > 0;
    const isRefused = workloads.deployment(this.#name)?.creationFailure !== undefined;
    const missing = replicas - living.filter((pod) => !isDisowned(pod, this.app)).length;
    return lost + (isRefused ? Math.max(1, missing) : isStuckInOrder ? Math.max(0, missing) : 0);
  }

  /** It has lost more since it was disturbed, or more of its new pods have been lost than it had unready ones to replace. */
  haveHealthyPodsFailedToMove() {
    return this.lostForGood() > (this.episode?.lostWhenDisturbed ?? 0) || !!this.#move?.hasFailed;
  }

  /** Called before the request is served. */
  noteDisturbance(pod: PodView, evictor?: Replica) {
    const { uid, ready, nodeName } = pod;
    if (this.#isLost(pod)) this.lostPodEvictedAtMs = this.#world.clock.now();
    const node = this.#world.api.nodeNamed(nodeName);
    if (node && !isFenced(node)) this.#drainedUncordoned.add(node.name);
    this.refresh();
    if (evictor) this.#evictors.set(uid, evictor);
    this.#move ??= { fromMs: this.#world.clock.now(), nodeNames: new Set(), unreadyUids: new Set(), hasFailed: false };
    this.#move.nodeNames.add(nodeName ?? "");
    // A pod on a dead node is sound itself, so its successor is expected to come up.
    if (!ready && node?.ready) this.#move.unreadyUids.add(uid);
    if (this.episode && !this.app.budgets?.length) this.episode.disturbedAtMs ??= this.#world.clock.now();
  }

  noteChange({ before, after, atMs }: Revision<PodView>) {
    const [served, serves] = [before, after].map((pod) => pod?.ready && !pod.stopping);
    if (before && served && !serves) this.losses.push({ atMs, by: this.#evictors.get(before.uid) });
    if (after && serves && !served)
      this.gains.push({ atMs: atMs + (this.app.minReadyMs ?? 0), createdAtMs: after.createdAtMs });
    if (before?.unschedulable) this.unschedulableAtMs = atMs;
    // A copy can be lost with the node that it was starting on.
    if (before?.nodeName && !before.ready && !before.stopping && after === undefined) this.#failSurges();
    if (before && after) this.#timeSurge(before, after, atMs);
    this.refresh();
  }

  refresh() {
    const { api, clock, cloud, workloads } = this.#world;
    const isLeaving = (name = "") => {
      const node = api.nodeNamed(name);
      return node !== undefined && (isFenced(node) || this.#drainedUncordoned.has(name));
    };
    const isOnLeavingNode = workloads.podsOf(this.#name).some(({ nodeName }) => isLeaving(nodeName));
    // A node that the brake has reopened is still on its way out.
    const isHeld = (name: string) => {
      const instanceId = api.nodeNamed(name)?.instanceId;
      return !!instanceId && cloud.instance(instanceId).state === "Terminating:Wait";
    };
    const isMoving = this.#move?.nodeNames.values().some((name) => isLeaving(name) || isHeld(name));
    if (!isOnLeavingNode && !isMoving) this.#move = undefined;
    this.#countFailedSuccessors();
    const living = isOnLeavingNode ? this.living() : [];
    if (!living.some(({ nodeName }) => isLeaving(nodeName))) {
      this.episode = undefined;
      return;
    }
    const lost = this.lostForGood(living);
    this.episode ??= {
      fromMs: clock.now(),
      podsAtStart: living.length,
      disturbedAtMs: undefined,
      lostBefore: 0,
      lostWhenDisturbed: 0,
    };
    if (this.episode.disturbedAtMs === undefined) {
      this.episode.lostBefore = Math.max(this.episode.lostBefore, lost);
      this.episode.lostWhenDisturbed = lost;
      // A node that vanishes takes several pods in one moment.
      this.episode.podsAtStart = Math.min(this.episode.podsAtStart, living.length);
    }
    if (living.some(({ unschedulable }) => unschedulable)) this.unschedulableAtMs = clock.now();
    if (workloads.deployment(this.#name)?.creationFailure) this.refusedAtMs = clock.now();
    if (lost > 0) this.#failSurges();
  }

  #timeSurge(before: PodView, after: PodView, atMs: number) {
    const [was, is] = [before, after].map((pod) => isDisowned(pod, this.app));
    if (is && !was) this.#disownedAtMs.set(after.uid, atMs);
    const waitedMs = atMs - (this.#disownedAtMs.get(after.uid) ?? atMs);
    if (was && !is && waitedMs >= this.#world.policy.roomTimeoutMs - SECOND) this.failedSurges.add(after.uid);
  }

  #countFailedSuccessors() {
    const move = this.#move;
    if (move === undefined) return;
    // Creation times are cut to whole seconds.
    const failed = this.living().filter((pod) => pod.createdAtMs > move.fromMs - SECOND && this.#isLost(pod));
    move.hasFailed ||= failed.length > move.unreadyUids.size;
  }

  #isLost(pod: PodView) {
    const { workloads, api } = this.#world;
    const isOnDeadNode = api.nodeNamed(pod.nodeName)?.ready === false;
    return !pod.ready && (pod.unschedulable || pod.phase === "running" || workloads.failureOf(pod) || isOnDeadNode);
  }

  #failSurges() {
    for (const pod of this.living()) if (isDisowned(pod, this.app)) this.failedSurges.add(pod.uid);
  }
}

export function historiesOf(world: World) {
  const { api, workloads, clock } = world;
  const histories = new Map<string, AppHistory>();
  const historyOf = (name: string) => {
    if (!histories.has(name)) histories.set(name, new AppHistory(name, world));
    return histories.get(name) as AppHistory;
  };
  const refresh = () => {
    for (const history of histories.values()) history.refresh();
  };
  api.pods.listeners.add((change) =>
    historyOf(((change.after ?? change.before) as PodView).labels.app).noteChange(change),
  );
  api.nodes.listeners.add(({ before, after }) => {
    if (before?.cordoned === after?.cordoned) return;
    // With thousands of apps, those that have no pod on the node can wait for the next periodic check.
    if (histories.size < 100) return refresh();
    for (const { labels } of api.podsOn((after ?? before).name)) historyOf(labels.app).refresh();
  });
  workloads.listeners.add((app) => historyOf(app.name).earlierSpecs.push({ app, untilMs: clock.now() }));
  return { historyOf, refresh };
}
