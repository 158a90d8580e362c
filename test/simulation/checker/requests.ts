import type { NodeView } from "../../../src/core/model/cluster.ts";
import type { World } from "../world/world.ts";

const REQUEST_ANNOTATION = "lastcall/request";
const ROLLOUT_TAG = "lastcall/rollout";

/** A command asks for a drain with an annotation on the Node that names the rollout in its ASG's tag. */
export class DrainRequests {
  readonly #lastSeenAtMs = new Map<string, number>();
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
    // A request ends with a change to the Node or to the tag, so it is noted just before either.
    world.api.nodes.listeners.add(({ before }) => this.#note(before));
    world.on("call", ({ action }) => {
      if (action.endsWith("Tags")) for (const node of world.api.nodes.all()) this.#note(node);
    });
  }

  /** The last moment at which the instance's drain was requested: now if it still is, and -Infinity if never. */
  lastAtMs(instanceId: string) {
    this.#note(this.#world.api.nodeOf(instanceId));
    return this.#lastSeenAtMs.get(instanceId) ?? -Infinity;
  }

  /** The rollout that a command has recorded on the ASG, if any. */
  rolloutOf(groupName = ""): { id: string; stage: string } | undefined {
    const tag = this.#world.cloud.group(groupName).tags.get(ROLLOUT_TAG);
    return tag && JSON.parse(tag.value);
  }

  #note(node: NodeView | undefined) {
    const annotation = node?.annotations[REQUEST_ANNOTATION];
    const instance = annotation && this.#world.instances().find(({ id }) => id === node.instanceId);
    if (!instance) return;
    const request = JSON.parse(annotation);
    const rollout = this.rolloutOf(instance.groupName);
    if (request.wants !== "drain" || request.rollout !== rollout?.id) return;
    if (rollout.stage !== "end" && rollout.stage !== "abort")
      this.#lastSeenAtMs.set(instance.id, this.#world.clock.now());
  }
}
