import { reportFailure } from "../../cache/loop.ts";
import { REQUEST_ANNOTATION } from "../../core/rollout/state.ts";
import type { LeaderDeps } from "../leader/deps.ts";

/** A command's annotation counts only under its group's tag, which is likely to be newer than the last sweep. */
export function followRequests(deps: LeaderDeps): void {
  const { nodes, inventory, signal } = deps;
  async function reread(instanceId: string): Promise<void> {
    if (inventory.instance(instanceId) === undefined) await inventory.rereadInstance(instanceId);
    const groupName = inventory.instance(instanceId)?.groupName;
    if (groupName !== undefined) await inventory.rereadGroup(groupName);
  }
  nodes.changed.add((before, after) => {
    const instanceId = after?.instanceId;
    if (instanceId === undefined || before?.annotations[REQUEST_ANNOTATION] === after?.annotations[REQUEST_ANNOTATION])
      return;
    reread(instanceId).catch((error: unknown) => reportFailure(deps, error, 1, { instanceId }));
  }, signal);
}
