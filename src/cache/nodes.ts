import { type NodeView, realFirst } from "../core/model/cluster.ts";
import type { Cluster, NodePatch } from "../core/model/ports.ts";
import { MINUTE_MS, SECOND_MS } from "../core/model/time.ts";
import { sleep } from "../runtime/clock.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Watchdog } from "../runtime/watchdog.ts";
import { Informer } from "./informer.ts";
import type { Loop } from "./loop.ts";

/** Well above the longest watch, and a list of every page timing out. */
const STALL_AFTER_MS = 10 * MINUTE_MS;

/** More writes to one Node than any drain needs. Someone is undoing them, such as a second leader. */
const CONTESTED = { writes: 8, withinMs: 5 * SECOND_MS, pauseMs: 2 * SECOND_MS };

type NodesContext = Loop & { cluster: Cluster; watchdog: Watchdog };

/** Every Node of the cluster, found by instance id. */
export class Nodes {
  readonly changed = new Listeners<[before: NodeView | undefined, after: NodeView | undefined]>();
  readonly informer: Informer<NodeView>;
  readonly #byInstance = new Map<string, NodeView[]>();
  readonly #byName = new Map<string, NodeView>();
  /** By uid. */
  readonly #recentWritesMs = new Map<string, number[]>();
  readonly #context: NodesContext;

  constructor(context: NodesContext) {
    this.#context = context;
    this.informer = new Informer(context.cluster.nodes, context, {
      freshness: "consistent",
      onChange: (before, after) => this.#index(before, after),
      onAttempt: context.watchdog.watch("node watch", STALL_AFTER_MS, context.signal),
    });
  }

  get known(): boolean {
    return this.informer.items !== undefined;
  }

  all(): NodeView[] {
    return [...this.#byName.values()];
  }

  named(name: string | undefined): NodeView | undefined {
    return this.#byName.get(name ?? "");
  }

  /** Since when the Nodes have been in sight without a break, counted from `notBeforeMs` at the earliest. */
  reachableSinceMs(notBeforeMs: number): number | undefined {
    const sinceMs = this.informer.reachableSinceMs;
    return sinceMs && Math.max(sinceMs, notBeforeMs);
  }

  of(instanceId: string): NodeView | undefined {
    return this.#byInstance.get(instanceId)?.[0];
  }

  /** Undefined if the node had changed meanwhile. The copy is then up to date, and the caller plans again. */
  async patch(node: NodeView, patch: NodePatch): Promise<NodeView | undefined> {
    const patched = await this.#context.cluster.patchNode(node, patch);
    if (patched === "stale") {
      await this.reread(node);
      return undefined;
    }
    this.informer.update(patched);
    await this.#pauseIfContested(patched);
    return patched;
  }

  /** Undefined if this very Node is gone. */
  async reread(node: NodeView): Promise<NodeView | undefined> {
    const fresh = await this.#context.cluster.node(node.name);
    if (fresh?.uid === node.uid) {
      this.informer.update(fresh);
      return fresh;
    }
    this.informer.remove(node);
    return undefined;
  }

  async #pauseIfContested({ uid }: NodeView): Promise<void> {
    const { clock, signal } = this.#context;
    const recentMs = (this.#recentWritesMs.get(uid) ?? []).filter((atMs) => atMs > clock.now() - CONTESTED.withinMs);
    this.#recentWritesMs.set(uid, [...recentMs, clock.now()]);
    if (recentMs.length >= CONTESTED.writes) await sleep(clock, CONTESTED.pauseMs, signal);
  }

  #index(before: NodeView | undefined, after: NodeView | undefined): void {
    if (before && !after) this.#recentWritesMs.delete(before.uid);
    if (before && this.#byName.get(before.name)?.uid === before.uid) this.#byName.delete(before.name);
    if (after) this.#byName.set(after.name, after);
    const instanceId = after?.instanceId ?? before?.instanceId;
    if (instanceId !== undefined) {
      const nodes = (this.#byInstance.get(instanceId) ?? []).filter(({ uid }) => uid !== (after ?? before)?.uid);
      if (after) nodes.push(after);
      nodes.sort(realFirst);
      if (nodes.length > 0) this.#byInstance.set(instanceId, nodes);
      else this.#byInstance.delete(instanceId);
    }
    this.changed.emit(before, after);
  }
}
