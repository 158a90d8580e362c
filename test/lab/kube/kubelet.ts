import { setTimeout as sleep } from "node:timers/promises";
import { type Api, hasStatus, type KubeObject, nodePath, podPath } from "./api.ts";
import type { Informer } from "./informer.ts";
import { areGatesMet, behaviourOf, hasCondition, isFinished, isWorkload, type Stage, statusAt } from "./pods.ts";

type Run = { abort: AbortController; toldToStopAtMs?: number; graceSeconds?: number };
export type Stop = { pod: KubeObject; atMs: number; wasKilled: boolean };

const LONGEST_CREATION_MS = 200;
const RUNNING_STAGE = { none: "ready", "never-ready": "unready", "crash-loop": "crashing" } as const;

/** Plays the kubelet of every node: starts bound pods, and finishes the deletion of terminating ones. */
export class Kubelet {
  /** The moment at which each pod's containers exited, noted before the API server hears of it. */
  stops: Stop[] = [];
  readonly #api: Api;
  readonly #pods: Informer;
  readonly #runs = new Map<string, Run>();
  readonly #deadNodes = new Set<string>();
  readonly #spoiledNodes = new Set<string>();

  constructor(api: Api, pods: Informer) {
    this.#api = api;
    this.#pods = pods;
    pods.on("change", (pod, before) => (pod ? this.#sync(pod) : this.#forget(before.metadata.uid)));
  }

  /** The node's kubelet stops answering, and is given up for lost at once. The node lifecycle controller adds the taints. */
  async kill(node: string) {
    this.silence(node);
    const conditions = [
      { type: "Ready", status: "Unknown", reason: "NodeStatusUnknown", lastTransitionTime: new Date().toISOString() },
    ];
    await this.#api.patch(`${nodePath(node)}/status`, { status: { conditions } });
    for (const pod of this.#podsOn(node)) {
      await this.#api.patch(`${podPath(pod)}/status`, { status: { conditions: [{ type: "Ready", status: "False" }] } });
    }
  }

  /** Leaves the node's pods as they are from now on, and tells nobody. */
  silence(node: string) {
    this.#deadNodes.add(node);
    for (const pod of this.#podsOn(node)) this.#forget(pod.metadata.uid);
  }

  /** No pod that starts on the node turns Ready, but for the DaemonSets'. */
  spoil(node: string) {
    this.#spoiledNodes.add(node);
  }

  /** Takes up the node's pods again, as after a reboot. */
  resume(node: string) {
    if (this.#deadNodes.delete(node)) for (const pod of this.#podsOn(node)) this.#sync(pod);
  }

  /** Makes a pod Ready now, so that a test can use an endless `startMs` and choose the moment itself. */
  start(pod: KubeObject) {
    this.#begin(pod, {}, (signal) => this.#report(pod, "ready", signal));
  }

  /** Ends a pod now, so that a test can use an endless `stopMs` or `runMs` and choose the moment itself. */
  finish(pod: KubeObject) {
    this.#begin(pod, this.#runs.get(pod.metadata.uid), (signal) => this.#exit(pod, "succeeded", signal));
  }

  reset() {
    for (const uid of this.#runs.keys()) this.#forget(uid);
    this.#deadNodes.clear();
    this.#spoiledNodes.clear();
    this.stops = [];
  }

  #podsOn(node: string) {
    return this.#pods.all().filter((pod) => pod.spec.nodeName === node);
  }

  #sync(pod: KubeObject) {
    if (!pod.spec.nodeName || this.#deadNodes.has(pod.spec.nodeName)) return;
    const run = this.#runs.get(pod.metadata.uid);
    const graceSeconds = pod.metadata.deletionGracePeriodSeconds;
    if (!pod.metadata.deletionTimestamp) {
      if (!run && !isFinished(pod)) this.#begin(pod, {}, (signal) => this.#start(pod, signal));
      else if (run) this.#restoreReady(pod, run.abort.signal);
    } else if (run?.graceSeconds !== graceSeconds) {
      const toldToStopAtMs = run?.toldToStopAtMs ?? Date.now();
      this.#begin(pod, { toldToStopAtMs, graceSeconds }, (signal) => this.#stop(pod, toldToStopAtMs, signal));
    }
  }

  /**
   * A readiness gate may have turned. Or the node lifecycle controller has marked a sound pod as not Ready: for up to five
   * seconds it takes a new Node for the dead one of the same name that an earlier test left.
   */
  #restoreReady(pod: KubeObject, signal: AbortSignal) {
    if (hasCondition(pod, "Ready") || !hasCondition(pod, "ContainersReady") || !areGatesMet(pod)) return;
    const { uid, resourceVersion } = pod.metadata;
    const conditions = [{ type: "Ready", status: "True", lastTransitionTime: new Date().toISOString() }];
    const patch = { metadata: { uid, resourceVersion }, status: { conditions } };
    persist(() => this.#api.patch(`${podPath(pod)}/status`, patch), signal).catch(() => {});
  }

  /** A pod does one thing at a time: new work cancels the old. */
  #begin(pod: KubeObject, state: Partial<Run> | undefined, work: (signal: AbortSignal) => Promise<void>) {
    this.#forget(pod.metadata.uid);
    const abort = new AbortController();
    this.#runs.set(pod.metadata.uid, { ...state, abort });
    work(abort.signal).catch((error) => {
      if (!abort.signal.aborted) throw error;
    });
  }

  #forget(uid: string) {
    this.#runs.get(uid)?.abort.abort();
    this.#runs.delete(uid);
  }

  async #start(pod: KubeObject, signal: AbortSignal) {
    const {
      startMs = 0,
      runMs,
      fault = this.#spoiledNodes.has(pod.spec.nodeName) && isWorkload(pod) ? "never-ready" : "none",
    } = behaviourOf(pod);
    if (fault === "never-starts") return this.#report(pod, "creating", signal);
    if (fault === "image-pull") return this.#report(pod, "backing-off", signal);
    if (startMs > 0) await Promise.all([this.#warmUp(pod, startMs, signal), sleep(startMs, null, { signal })]);
    await this.#report(pod, RUNNING_STAGE[fault], signal);
    if (runMs === undefined) return;
    await sleep(runMs, null, { signal });
    await this.#exit(pod, "succeeded", signal);
  }

  /** A real pod spends most of its start Running and not Ready, where it looks much like one that is broken. */
  async #warmUp(pod: KubeObject, startMs: number, signal: AbortSignal) {
    const creatingMs = Math.min(startMs / 2, LONGEST_CREATION_MS);
    await Promise.all([this.#report(pod, "creating", signal), sleep(creatingMs, null, { signal })]);
    await this.#report(pod, "unready", signal);
  }

  async #stop(pod: KubeObject, toldToStopAtMs: number, signal: AbortSignal) {
    if (isFinished(pod)) return persist(() => this.#api.removePod(pod), signal);
    const isRunning = pod.status.containerStatuses?.some((container: KubeObject) => container.state.running);
    const stopMs = isRunning ? (behaviourOf(pod).stopMs ?? 0) : 0;
    const graceMs = pod.metadata.deletionGracePeriodSeconds * 1000;
    await sleep(Math.max(0, toldToStopAtMs + Math.min(stopMs, graceMs) - Date.now()), null, { signal });
    await this.#exit(pod, stopMs > graceMs ? "killed" : "succeeded", signal);
  }

  async #exit(pod: KubeObject, stage: "succeeded" | "killed", signal: AbortSignal) {
    this.stops.push({ pod, atMs: Date.now(), wasKilled: stage === "killed" });
    await this.#report(pod, stage, signal);
    const isTerminating = this.#pods.get(pod.metadata.uid)?.metadata.deletionTimestamp;
    if (isTerminating) await persist(() => this.#api.removePod(pod), signal);
  }

  #report(pod: KubeObject, stage: Stage, signal: AbortSignal) {
    const patch = { metadata: { uid: pod.metadata.uid }, status: statusAt(stage, pod) };
    return persist(() => this.#api.patch(`${podPath(pod)}/status`, patch), signal);
  }
}

/** Retries through an outage. A pod that is gone, or whose name has a new owner, needs nothing more. */
async function persist(call: () => Promise<unknown>, signal: AbortSignal): Promise<void> {
  for (;;) {
    signal.throwIfAborted();
    try {
      await call();
      return;
    } catch (error) {
      if (hasStatus(error, 404, 409, 422)) return;
      await sleep(200, null, { signal });
    }
  }
}
