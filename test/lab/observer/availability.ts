import type { KubeObject } from "../kube/api.ts";
import { isFinished, isServing } from "../kube/pods.ts";
import type { Budget } from "../kube/workloads.ts";

export type Move = { pod: string; from: string; to?: string };

const isLiving = (pod: KubeObject) => !pod.metadata.deletionTimestamp && !isFinished(pod);

/** One app's history, read off the pod watch. The watch may lag but keeps its order, so every count was once true. */
export class AppRecord {
  readonly name: string;
  readonly replicas: number;
  readonly moves: Move[] = [];
  readonly breaches: string[] = [];
  /** By uid. Such a pod turns unready with its Node, before anyone deletes it. */
  readonly cutOff = new Set<string>();
  lowestReady: number;
  /** A Terminating pod is not counted. */
  mostPods: number;
  budgetFloor = 0;
  readonly #serving: Set<string>;
  readonly #living: Set<string>;
  readonly #arrivals: string[] = [];

  constructor(name: string, replicas: number, pods: KubeObject[]) {
    this.name = name;
    this.replicas = replicas;
    this.#serving = new Set(pods.filter(isServing).map((pod) => pod.metadata.uid));
    this.lowestReady = this.#serving.size;
    this.#living = new Set(pods.filter(isLiving).map((pod) => pod.metadata.uid));
    this.mostPods = this.#living.size;
  }

  setBudget({ minAvailable, maxUnavailable = "100%" }: Budget) {
    const count = (amount: number | string) =>
      typeof amount === "number" ? amount : Math.ceil((Number.parseInt(amount, 10) * this.replicas) / 100);
    this.budgetFloor = minAvailable === undefined ? this.replicas - count(maxUnavailable) : count(minAvailable);
  }

  see(pod: KubeObject | undefined, before: KubeObject | undefined) {
    const { metadata, spec } = pod ?? before;
    const isLeaving = !pod || metadata.deletionTimestamp !== undefined;
    if (pod && isLiving(pod)) this.mostPods = Math.max(this.mostPods, this.#living.add(metadata.uid).size);
    else this.#living.delete(metadata.uid);
    if (pod && isServing(pod)) {
      this.#serving.add(metadata.uid);
    } else if (this.#serving.delete(metadata.uid)) {
      const ready = this.#serving.size;
      this.lowestReady = Math.min(this.lowestReady, ready);
      if ((isLeaving || this.cutOff.has(metadata.uid)) && ready < this.budgetFloor) {
        this.breaches.push(
          `${this.name} fell to ${ready} Ready when ${metadata.name} left; its budget needs ${this.budgetFloor}`,
        );
      }
    }
    if (isLeaving && before?.spec.nodeName && !before.metadata.deletionTimestamp) {
      this.moves.push({ pod: metadata.name, from: spec.nodeName });
    }
    if (pod?.spec.nodeName && !before?.spec.nodeName) this.#arrivals.push(spec.nodeName);
    // A replacement may be placed before or after the pod that it replaces has left.
    const open = this.moves.find((move) => !move.to);
    if (open && this.#arrivals.length > 0) open.to = this.#arrivals.shift();
  }
}
