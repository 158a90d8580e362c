import { reportFailure } from "../../cache/loop.ts";
import { isInService } from "../../core/model/fleet.ts";
import type { LeaderDeps } from "../leader/deps.ts";

/** A node that has just turned Ready may be the room that a drain waits for, so its group cannot wait for the sweep. */
export function identifyNewNodes(deps: LeaderDeps): void {
  const { nodes, inventory, signal } = deps;
  let hasListedNodes = nodes.known;
  nodes.changed.add((before, after) => {
    hasListedNodes ||= before === undefined && after === undefined && nodes.known;
    const instanceId = after?.instanceId;
    const isNewlyUsable = after?.ready && !(before?.ready && before.instanceId === instanceId);
    // The first sweep covers the Nodes of the first list, but may have read its groups before a later one's launch.
    if (instanceId === undefined || !isNewlyUsable || !(inventory.known || hasListedNodes)) return;
    if (isInService(inventory.instance(instanceId))) return;
    inventory.rereadInstance(instanceId).catch((error: unknown) => reportFailure(deps, error, 1, { instanceId }));
  }, signal);
}
