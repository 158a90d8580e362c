import type { NodeView } from "../../core/cluster.ts";
import { hasDepartureMarks, unmarkPatch } from "../../core/drain/marks.ts";
import { recordOf } from "../../core/drain/record.ts";
import { isRetained, isStaying } from "../../core/fleet.ts";
import { Effects } from "../../runtime/effects.ts";
import { reportFailure } from "../context.ts";
import type { DrainWorld } from "./departure.ts";
import { undoDrain, unsurgePodsOn } from "./undo.ts";

/**
 * Takes our marks off a node that turns out to be staying: back from a warm pool, say, or with a new root volume.
 * A retained instance keeps its marks, but its surged pods go back to their ReplicaSets.
 */
export class Tidier {
  readonly #world: DrainWorld;
  readonly #isLeaving: (instanceId: string) => boolean;
  readonly #effects = new Map<string, Effects>();
  readonly #unsurged = new Set<string>();

  constructor(world: DrainWorld, isLeaving: (instanceId: string) => boolean) {
    this.#world = world;
    this.#isLeaving = isLeaving;
  }

  tidy(instanceId: string): void {
    const world = this.#world;
    const chore = this.#choreFor(instanceId);
    if (chore === undefined) {
      this.#effects.delete(instanceId);
      return;
    }
    const effects =
      this.#effects.get(instanceId) ??
      new Effects({
        clock: world.clock,
        wake: (atMs) => world.wake(instanceId, atMs),
        onError: (_, error, failures) => reportFailure(world, error, failures, { instanceId }),
      });
    this.#effects.set(instanceId, effects);
    effects.start("tidy", chore);
  }

  #choreFor(instanceId: string): (() => Promise<void>) | undefined {
    const { nodes, inventory, cluster } = this.#world;
    const node = nodes.of(instanceId);
    if (!isRetained(inventory.instance(instanceId))) {
      this.#unsurged.delete(instanceId);
      return this.#untidyNode(instanceId) && (() => this.#lift(instanceId));
    }
    if (node === undefined || !hasDepartureMarks(node) || this.#unsurged.has(instanceId)) return undefined;
    return () => unsurgePodsOn(node, cluster).then(() => void this.#unsurged.add(instanceId));
  }

  #untidyNode(instanceId: string): NodeView | undefined {
    const { nodes, inventory, ownership } = this.#world;
    const node = nodes.of(instanceId);
    if (node === undefined || !hasDepartureMarks(node) || this.#isLeaving(instanceId)) return undefined;
    const instance = inventory.instance(instanceId);
    if (instance !== undefined) {
      return inventory.isOurs(instance.groupName) && (isStaying(instance) || instance.state === "Standby")
        ? node
        : undefined;
    }
    // With no group, it either left one through its hook, or is ours by its own tag and outlived a notice.
    return inventory.known && ownership.tagIsExplicit && recordOf(node)?.cause !== "hook" ? node : undefined;
  }

  async #lift(instanceId: string): Promise<void> {
    const world = this.#world;
    // Another replica may have fenced it for a hook that our last sweep was too early to see.
    await world.inventory.rereadInstance(instanceId);
    const node = this.#untidyNode(instanceId);
    if (node === undefined || world.signal.aborted) return;
    // The record goes last, so that a crash before then has all of this done again.
    const group = world.inventory.group(world.inventory.instance(instanceId)?.groupName)?.group;
    await undoDrain(node, group, (id) => world.nodes.of(id) !== undefined, world);
    if (this.#isLeaving(instanceId)) return;
    if (await world.nodes.patch(node, unmarkPatch(node))) {
      world.report({ event: "MarksLifted", text: "the node is staying, so our marks are off", instanceId, node });
    }
  }
}
