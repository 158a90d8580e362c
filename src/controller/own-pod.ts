import type { PodView } from "../core/cluster.ts";
import { isFenced } from "../core/drain/marks.ts";
import { RENEW_DEADLINE_MS } from "../core/election.ts";
import { selectorFor } from "../core/selectors.ts";
import { backoffMs, sleep } from "../runtime/clock.ts";
import { type Context, reportFailure } from "./context.ts";
import { Mirror } from "./mirror.ts";
import type { Nodes } from "./nodes.ts";

/** These differ between the replicas of one release. */
const PER_POD_LABEL = /(hash|pod-name|pod-index|^topology\.kubernetes\.io\/.*)$/;

/** Where this replica runs, and whether another could take over from it. */
export class OwnPod {
  readonly #nodes: Nodes;
  readonly #context: Context;
  #pod: PodView | undefined;
  #replicas: Mirror<PodView> | undefined;

  constructor(nodes: Nodes, context: Context) {
    this.#nodes = nodes;
    this.#context = context;
    void this.#find();
  }

  isLeaving(): boolean {
    const node = this.#nodes.named(this.#pod?.nodeName);
    return node !== undefined && isFenced(node);
  }

  hasSuccessor(): boolean {
    const own = this.#pod;
    if (own === undefined || !this.isLeaving()) return false;
    const labels = Object.entries(own.labels).filter(([key]) => !PER_POD_LABEL.test(key));
    if (labels.length === 0) return false;
    const selector = selectorFor(Object.fromEntries(labels));
    const replicas = this.#context.cluster.pods({ on: "labels", namespace: own.namespace, selector });
    this.#replicas ??= new Mirror(replicas, this.#context, { freshness: "cached", onChange: () => undefined });
    return [...(this.#replicas.items?.values() ?? [])].some(({ ready, stopping, nodeName }) => {
      const node = this.#nodes.named(nodeName);
      return ready && stopping === undefined && node?.ready && !isFenced(node);
    });
  }

  /** The Lease changes hands only at a renewal, and a node can empty sooner than that. */
  async allowHandover(term: AbortSignal): Promise<void> {
    if (!this.hasSuccessor()) await this.#replicas?.reload();
    if (this.hasSuccessor()) await sleep(this.#context.clock, RENEW_DEADLINE_MS, term);
  }

  async #find(): Promise<void> {
    const { identity, cluster, clock, signal } = this.#context;
    for (let failures = 1; identity.pod !== undefined && !signal.aborted; failures++) {
      try {
        this.#pod = await cluster.pod(identity.pod.namespace, identity.pod.name);
        return;
      } catch (error) {
        reportFailure(this.#context, error, failures);
        await sleep(clock, backoffMs(failures), signal);
      }
    }
  }
}
