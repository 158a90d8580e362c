import { reportFailure } from "./context.ts";
import type { World } from "./world.ts";

/** A node that has just turned Ready may be the room that a drain waits for, so its group cannot wait for the sweep. */
export function identifyNewcomers(world: World): void {
  const { nodes, inventory, signal } = world;
  nodes.changed.add((before, after) => {
    const instanceId = after?.instanceId;
    const isNewlyUsable = after?.ready && !(before?.ready && before.instanceId === instanceId);
    if (instanceId === undefined || !isNewlyUsable || !inventory.known) return;
    if (inventory.instance(instanceId)?.state === "InService") return;
    inventory.rereadInstance(instanceId).catch((error: unknown) => reportFailure(world, error, 1, { instanceId }));
  }, signal);
}
