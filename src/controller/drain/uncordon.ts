import { hasDepartureMarks } from "../../core/drain/marks.ts";
import { recordOf } from "../../core/drain/record.ts";
import { marksPatch } from "../../core/marks/patch.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import { isInStandby, isRetained, isStaying } from "../../core/model/fleet.ts";
import { claimsLooseInstances } from "../../core/model/ownership.ts";
import type { DrainDeps } from "./deps.ts";
import { undoDrain, unsurgePodsOn } from "./undo.ts";

/**
 * Takes our marks off a node that turns out to be staying: back from a warm pool, say, or with a new root volume.
 * A retained instance keeps its marks, but its surged pods go back to their ReplicaSets.
 */
export class UncordonReconciler {
  readonly #deps: DrainDeps;
  readonly #isLeaving: (instanceId: string) => boolean;
  readonly #unsurged = new Set<string>();

  constructor(deps: DrainDeps, isLeaving: (instanceId: string) => boolean) {
    this.#deps = deps;
    this.#isLeaving = isLeaving;
  }

  reconcile(instanceId: string): void {
    const { reconciler } = this.#deps;
    const task = this.#taskFor(instanceId);
    if (task === undefined) reconciler.forget(instanceId);
    else reconciler.start(instanceId, "uncordon", task);
  }

  #taskFor(instanceId: string): (() => Promise<void>) | undefined {
    const { nodes, inventory, cluster } = this.#deps;
    const node = nodes.of(instanceId);
    if (!isRetained(inventory.instance(instanceId))) {
      this.#unsurged.delete(instanceId);
      return this.#markedStayingNode(instanceId) && (() => this.#uncordon(instanceId));
    }
    if (node === undefined || !hasDepartureMarks(node) || this.#unsurged.has(instanceId)) return undefined;
    return () => unsurgePodsOn(node, cluster).then(() => void this.#unsurged.add(instanceId));
  }

  #markedStayingNode(instanceId: string): NodeView | undefined {
    const { nodes, inventory, ownership } = this.#deps;
    const node = nodes.of(instanceId);
    if (node === undefined || !hasDepartureMarks(node) || this.#isLeaving(instanceId)) return undefined;
    const instance = inventory.instance(instanceId);
    if (instance !== undefined) {
      const isOurs = inventory.isOurs(instance.groupName) || ownership.claimsEveryNode;
      return isOurs && (isStaying(instance) || isInStandby(instance)) ? node : undefined;
    }
    // With no group, it either left one through its hook, or is ours all the same and outlived a notice.
    return inventory.known && claimsLooseInstances(ownership) && recordOf(node)?.cause !== "hook" ? node : undefined;
  }

  async #uncordon(instanceId: string): Promise<void> {
    const deps = this.#deps;
    // Another replica may have fenced it for a hook that our last sweep was too early to see.
    await deps.inventory.rereadInstance(instanceId);
    const node = this.#markedStayingNode(instanceId);
    if (node === undefined || deps.signal.aborted) return;
    // The record goes last, so that a crash before then has all of this done again.
    const group = deps.inventory.group(deps.inventory.instance(instanceId)?.groupName)?.group;
    await undoDrain(node, group, (id) => deps.nodes.of(id) !== undefined, deps);
    if (this.#isLeaving(instanceId)) return;
    if (await deps.nodes.patch(node, marksPatch(node, { drain: null }) ?? {})) {
      deps.report({
        event: "MarksLifted",
        text: "the node is staying, so lastcall removed its cordon, taints and labels",
        instanceId,
        node,
      });
    }
  }
}
