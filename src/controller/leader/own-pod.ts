import { Informer } from "../../cache/informer.ts";
import { reportFailure } from "../../cache/loop.ts";
import type { Nodes } from "../../cache/nodes.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { RENEW_DEADLINE_MS } from "../../core/leader/election.ts";
import { replicasOf } from "../../core/leader/replicas.ts";
import type { Owner, PodView } from "../../core/model/cluster.ts";
import { failureOf } from "../../core/model/errors.ts";
import { backoffMs, sleep } from "../../runtime/clock.ts";
import type { Context } from "../context.ts";

/** Where this replica runs, and whether another could take over from it. */
export class OwnPod {
  readonly #nodes: Nodes;
  readonly #context: Context;
  #pod: PodView | undefined;
  #deployment: Owner | undefined;
  #replicas: Informer<PodView> | undefined;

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
    const query = this.#pod && replicasOf(this.#pod);
    if (query === undefined || !this.isLeaving()) return false;
    const replicas = this.#context.cluster.pods(query);
    this.#replicas ??= new Informer(replicas, this.#context, { freshness: "cached", onChange: () => undefined });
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

  /** For a replica that has been told to stop: whether its Deployment, or its right to read it, has gone too. */
  async isUninstalled(): Promise<boolean> {
    if (this.#pod === undefined || this.#deployment === undefined) return false;
    return this.#context.cluster.deployment(this.#pod.namespace, this.#deployment).then(
      (deployment) => deployment === undefined,
      (error: unknown) => failureOf(error)?.kind === "denied",
    );
  }

  async #find(): Promise<void> {
    const { identity, cluster, clock, signal } = this.#context;
    for (let failures = 1; identity.pod !== undefined && !signal.aborted; failures++) {
      try {
        this.#pod = await cluster.pod(identity.pod.namespace, identity.pod.name);
        const owner = this.#pod?.owner;
        if (owner?.kind === "ReplicaSet")
          this.#deployment = (await cluster.workload(identity.pod.namespace, owner))?.owner;
        return;
      } catch (error) {
        reportFailure(this.#context, error, failures);
        await sleep(clock, backoffMs(failures), signal);
      }
    }
  }
}
