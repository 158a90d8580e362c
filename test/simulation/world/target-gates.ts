import type { PodView } from "../../../src/core/model/cluster.ts";
import type { App } from "./app.ts";
import { SECOND } from "./clock.ts";
import type { ApiServer } from "./cluster.ts";
import { wholeSeconds } from "./pods.ts";
import type { Workloads } from "./workloads.ts";

export const BALANCER_CONTROLLER: App = {
  ...{ name: "balancer-controller", replicas: 2, critical: true },
  labels: { "app.kubernetes.io/name": "aws-load-balancer-controller" },
};

const FIRST_CHECKS_MS = 10 * SECOND;

/** The AWS Load Balancer Controller, which works while one of its own pods is Ready, and the target groups that it fills. */
export class TargetGates {
  /** Whether a load balancer's health checks get through to the pods of this node. */
  reaches: (nodeName: string | undefined) => boolean = () => true;
  /** These two are by pod uid. A target stays healthy while the controller is down. */
  readonly #healthy = new Set<string>();
  /** The pods whose containers are ready, each with the time of its registration. */
  readonly #waiting = new Map<string, number | undefined>();
  readonly #api: ApiServer;
  readonly #workloads: Workloads;
  #isPolling = false;

  constructor(api: ApiServer, workloads: Workloads) {
    this.#api = api;
    this.#workloads = workloads;
  }

  isControllerUp() {
    return this.#workloads.podsOf(BALANCER_CONTROLLER.name).some(({ ready, stopping }) => ready && !stopping);
  }

  /** It gets requests from its load balancer. */
  serves({ uid, ready, stopping }: PodView) {
    return ready && !stopping && this.#healthy.has(uid);
  }

  /** A kubelet has found the pod's containers ready, or not. Returns whether the pod is Ready. */
  isReady(uid: string, areContainersReady: boolean) {
    const pod = this.#api.pods.get(uid);
    if (pod === undefined || !this.#workloads.appOf(pod).targetGate) return areContainersReady;
    if (this.#workloads.isFirst(pod)) this.#healthy.add(uid);
    if (!areContainersReady) {
      this.#waiting.delete(uid);
      this.#api.pods.update(uid, { unmetGate: undefined });
      return false;
    }
    if (this.#healthy.has(uid)) return true;
    if (!this.#waiting.has(uid)) {
      this.#waiting.set(uid, undefined);
      this.#setGate(pod, undefined);
      this.#poll();
    }
    return !pod.hasTargetGate;
  }

  #setGate({ uid, labels, hasTargetGate, unmetGate }: PodView, reason: string | undefined) {
    if (!hasTargetGate || (unmetGate && unmetGate.reason === reason)) return;
    this.#api.pods.update(uid, { unmetGate: { type: `target-health.elbv2.k8s.aws/${labels.app}`, reason } });
  }

  #poll() {
    if (this.#isPolling || this.#waiting.size === 0) return;
    this.#isPolling = true;
    this.#api.later(SECOND, () => {
      this.#isPolling = false;
      if (this.isControllerUp()) for (const [uid, sinceMs] of this.#waiting) this.#check(uid, sinceMs);
      this.#poll();
    });
  }

  #check(uid: string, registeredAtMs: number | undefined) {
    const { pods, clock } = this.#api;
    const pod = pods.get(uid);
    if (pod === undefined || pod.stopping) return void this.#waiting.delete(uid);
    if (registeredAtMs === undefined) {
      this.#waiting.set(uid, clock.now());
      return this.#setGate(pod, "Elb.RegistrationInProgress");
    }
    if (clock.now() < registeredAtMs + FIRST_CHECKS_MS) return;
    if (!this.reaches(pod.nodeName)) return this.#setGate(pod, "Target.Timeout");
    this.#waiting.delete(uid);
    this.#healthy.add(uid);
    if (!pod.ready)
      pods.update(uid, { ready: true, readyChangedAtMs: wholeSeconds(clock.now()), unmetGate: undefined });
  }
}
