import {
  daemonCandidates,
  daemonEvictionAfterRelease,
  isToBeStopped,
  mayComeBack,
} from "../../core/drain/daemon-pods.ts";
import type { DaemonEviction } from "../../core/drain/record.ts";
import type { NodeView, PodView } from "../../core/model/cluster.ts";
import { nameOf } from "../../core/model/cluster.ts";
import type { DrainDeps } from "./deps.ts";

interface Watched {
  wake(): void;
  /** By uid, until the watch shows them as Terminating. */
  stopped: Set<string>;
}

/** Keeps DaemonSet pods out of their Services from a node's release until its machine is off. */
export class ReleasedNodes {
  readonly #deps: DrainDeps;
  readonly #isLeaving: (instanceId: string) => boolean;
  readonly #watched = new Map<string, Watched>();

  constructor(deps: DrainDeps, isLeaving: (instanceId: string) => boolean) {
    this.#deps = deps;
    this.#isLeaving = isLeaving;
  }

  has(instanceId: string): boolean {
    return this.#watched.has(instanceId);
  }

  /** Returns when to reconcile again, or undefined if there is nothing to keep up. */
  reconcile(instanceId: string): number | undefined {
    const { cache, reconciler, policy, identity } = this.#deps;
    const released = this.#released(instanceId);
    if (released === undefined) return void this.forget(instanceId);
    const { node, eviction } = released;
    const watched = this.#watched.get(instanceId) ?? { wake: () => reconciler.enqueue(instanceId), stopped: new Set() };
    this.#watched.set(instanceId, watched);
    const running = cache.decide(watched.wake, (ask) => {
      const pods = ask("pods", { on: "node", nodeName: node.name });
      const candidates = typeof pods === "string" ? [] : daemonCandidates({ node, pods, ownPod: identity.pod }, policy);
      return candidates.filter((pod) => pod.stopping === undefined && isToBeStopped(pod, ask, eviction));
    });
    for (const pod of running.filter(({ uid }) => !watched.stopped.has(uid)))
      reconciler.start(instanceId, `evict-daemon ${pod.uid}`, () => this.#stop(instanceId, pod, watched));
    return eviction.until;
  }

  forget(instanceId: string): void {
    const watched = this.#watched.get(instanceId);
    if (watched) this.#deps.cache.need(watched.wake, []);
    this.#watched.delete(instanceId);
  }

  #released(instanceId: string): { node: NodeView; eviction: DaemonEviction } | undefined {
    const { nodes, inventory, clock } = this.#deps;
    const node = inventory.known ? nodes.of(instanceId) : undefined;
    const eviction = node && daemonEvictionAfterRelease(node, inventory.instance(instanceId), clock.now());
    return node && eviction && !this.#isLeaving(instanceId) ? { node, eviction } : undefined;
  }

  async #stop(instanceId: string, pod: PodView, { stopped }: Watched): Promise<void> {
    const { inventory, hooks, cluster, signal, report } = this.#deps;
    // The next sweep may be half a minute away.
    if (mayComeBack(inventory.instance(instanceId))) await inventory.rereadInstance(instanceId);
    const node = this.#released(instanceId)?.node;
    if (node === undefined || signal.aborted) return;
    const { kind } = await cluster.evict(pod, () => true);
    if (kind !== "accepted" && kind !== "gone") {
      // Another leader may be answering a hook that opened after our last sweep.
      await inventory.rereadInstance(instanceId);
      if (this.#released(instanceId) === undefined) return;
      // A new leader cannot tell from the state of an instance on its way to a warm pool that it has been released.
      if ((await hooks.holds(instanceId)) || signal.aborted) return;
      await cluster.deletePod(pod, () => true);
      const text = `deleted pod ${nameOf(pod)}, whose eviction was refused, since its instance is about to lose power`;
      report({ event: "ForcedDeletion", text, instanceId, node, pod: nameOf(pod) });
    }
    stopped.add(pod.uid);
  }
}
