import { undoDrain } from "../../controller/drain/undo.ts";
import type { NodeView } from "../../core/cluster.ts";
import { unmarkPatch } from "../../core/drain/marks.ts";
import type { NodePatch } from "../../core/ports.ts";
import type { Operation, Scene } from "../../core/rollout/scene.ts";
import { ROLLOUT_TAG, stateFormat } from "../../core/rollout/state.ts";
import { nodesByInstance } from "../site/groups.ts";
import type { Site } from "../site/site.ts";
import { itemsOf } from "../site/watch.ts";
import type { Lookout } from "./lookout.ts";

/** A patch that loses a race is planned again on the next look. */
async function patchNode(node: NodeView, patch: NodePatch, site: Site, { nodes }: Lookout): Promise<void> {
  const patched = await site.cluster.patchNode(node, patch);
  const fresh = patched === "stale" ? await site.cluster.node(node.name) : patched;
  if (fresh?.uid === node.uid) nodes.update(fresh);
  else nodes.remove(node);
}

async function unfence(node: NodeView, scene: Scene, site: Site, lookout: Lookout): Promise<void> {
  const all = nodesByInstance(itemsOf(lookout.nodes));
  const group = scene.groups.find(({ members }) => members.some((member) => member.node === node))?.group;
  await undoDrain(node, group, (instanceId) => all.has(instanceId), site);
  await patchNode(node, unmarkPatch(node), site, lookout);
}

export function operate(operation: Operation, scene: Scene, site: Site, lookout: Lookout): Promise<unknown> {
  const { fleet, operations } = site;
  switch (operation.kind) {
    case "record": {
      const { groupName, state } = operation;
      return state
        ? fleet.tag(groupName, ROLLOUT_TAG, stateFormat.write(state))
        : operations.untag(groupName, ROLLOUT_TAG);
    }
    case "resize":
      return operations.resize(operation.groupName, operation.sizes);
    case "suspend":
    case "resume":
      return operations[operation.kind](operation.groupName, operation.process);
    case "unprotect":
      return operations.unprotect(operation.groupName, operation.instanceIds);
    case "terminate":
      return fleet.terminate(operation.instanceId, operation.capacity);
    case "patch-nodes":
      return Promise.all(operation.patches.map(({ node, patch }) => patchNode(node, patch, site, lookout)));
    case "unfence":
      return Promise.all(operation.nodes.map((node) => unfence(node, scene, site, lookout)));
    case "start-refresh":
      return fleet.startRefresh(operation.groupName, operation.request);
    case "cancel-refresh":
      return fleet.cancelRefresh(operation.groupName, operation.atOnce ? "at-once" : undefined);
    case "roll-back-refresh":
      return operations.rollBackRefresh(operation.groupName);
    default:
      return operation satisfies never;
  }
}
