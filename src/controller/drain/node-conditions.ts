import { reportFailure } from "../../cache/loop.ts";
import type { DrainState, Occupancy } from "../../core/drain/conditions.ts";
import { conditionsPatch, drainStateOf, hasOwnConditions, isShownDrained } from "../../core/drain/conditions.ts";
import { isHardFenced } from "../../core/drain/marks.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import type { NodePatch } from "../../core/model/ports.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";

/** A drain's first steps follow one another at once. They share one write, which then makes none of theirs stale. */
const WRITE_AFTER_MS = SECOND_MS;

/** At once. Thousands of nodes can be queued, and their fences come first. */
const MOST_PENDING_WRITES = 3;

interface Drains {
  isLeaving(instanceId: string): boolean;
  isPatching(instanceId: string): boolean;
}

/** Keeps each Node's conditions in line with its drain. It has a queue of its own, so that no drain waits for it. */
export class NodeConditions {
  readonly #deps: LeaderDeps;
  readonly #drains: Drains;
  /** Keyed by the Node's uid, as the maps are. */
  readonly #reconciler: Reconciler<string>;
  readonly #occupancy = new Map<string, Occupancy>();
  readonly #dueAtMs = new Map<string, number>();

  constructor(drains: Drains, deps: LeaderDeps) {
    const { nodes, inventory, signal } = deps;
    this.#deps = deps;
    this.#drains = drains;
    this.#reconciler = new Reconciler(deps, {
      reconcile: (uid) => this.#reconcile(uid),
      onError: (uid, error, failures) => {
        const node = nodes.informer.items?.get(uid);
        reportFailure(deps, error, failures, { instanceId: node?.instanceId, node });
      },
    });
    const wakeAll = (): void => {
      for (const node of nodes.all()) this.wake(node);
    };
    nodes.changed.add((before, after) => {
      for (const node of [before, after]) this.wake(node);
    }, signal);
    inventory.becameKnown.add(wakeAll, signal);
    wakeAll();
  }

  wake(node: NodeView | undefined): void {
    if (node && (recordOf(node) || hasOwnConditions(node))) this.#reconciler.enqueue(node.uid);
  }

  note(node: NodeView, occupancy: Occupancy): void {
    if (this.#occupancy.get(node.uid) === occupancy || !isHardFenced(node)) return;
    this.#occupancy.set(node.uid, occupancy);
    this.#reconciler.enqueue(node.uid);
  }

  /** For a node that is being released, whose Node may soon be deleted. */
  hurry(node: NodeView | undefined): void {
    if (node === undefined) return;
    this.#dueAtMs.set(node.uid, this.#deps.clock.now());
    this.#reconciler.enqueue(node.uid);
  }

  #reconcile(uid: string): number | undefined {
    const { nodes, inventory, clock } = this.#deps;
    const node = nodes.informer.items?.get(uid);
    if (node === undefined || !isHardFenced(node)) this.#occupancy.delete(uid);
    if (node?.instanceId === undefined) return void this.#rest(uid);
    const isLeaving = nodes.of(node.instanceId) === node && this.#drains.isLeaving(node.instanceId);
    // Until the first sweep, every drain looks as if it had ended.
    if (!isLeaving && !inventory.known) return undefined;
    const nowMs = clock.now();
    const state = drainStateOf(node, { isLeaving, occupancy: this.#occupancy.get(uid) });
    const patch = conditionsPatch(node, state, nowMs);
    if (patch === undefined) return void this.#rest(uid);

    // Another controller may reboot a node that says Drained.
    const isMisleading = isShownDrained(node) && state !== "completed";
    const dueAtMs = this.#dueAtMs.get(uid) ?? nowMs + (isMisleading ? 0 : WRITE_AFTER_MS);
    this.#dueAtMs.set(uid, dueAtMs);
    if (nowMs < dueAtMs) return dueAtMs;
    if (this.#drains.isPatching(node.instanceId)) return nowMs + WRITE_AFTER_MS;
    const mostAtOnce = state === "pending" && !isMisleading ? MOST_PENDING_WRITES : Infinity;
    this.#reconciler.start(uid, "write", () => this.#write(node, patch, state), { mostAtOnce });
    return undefined;
  }

  #rest(uid: string): void {
    this.#dueAtMs.delete(uid);
    this.#reconciler.forget(uid);
  }

  /** Not through `nodes.patch`, which would count this write toward a pause of the drain's own. */
  async #write(node: NodeView, patch: NodePatch, state: DrainState | undefined): Promise<void> {
    const { cluster, nodes, clock } = this.#deps;
    const patched = await cluster.patchNode(node, patch);
    if (patched === "stale") return void (await nodes.reread(node));
    nodes.informer.update(patched);
    if (conditionsPatch(patched, state, clock.now()))
      throw new Error("the API server accepted the Node's conditions, but did not store them");
  }
}
