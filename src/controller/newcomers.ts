import { reportFailure } from "./context.ts";
import type { World } from "./world.ts";

/** A node that has just turned Ready may be the room that a drain waits for, so its group cannot wait for the sweep. */
export function identifyNewcomers(world: World): void {
  const { nodes, inventory, signal } = world;
  let hasListedNodes = nodes.known;
  nodes.changed.add((before, after) => {
    hasListedNodes ||= before === undefined && after === undefined && nodes.known;
    const instanceId = after?.instanceId;
    const isNewlyUsable = after?.ready && !(before?.ready && before.instanceId === instanceId);
    // The first sweep covers the Nodes of the first list, but may have read its groups before a later one's launch.
    if (instanceId === undefined || !isNewlyUsable || !(inventory.known || hasListedNodes)) return;
    if (inventory.instance(instanceId)?.state === "InService") return;
    inventory.rereadInstance(instanceId).catch((error: unknown) => reportFailure(world, error, 1, { instanceId }));
  }, signal);
}
