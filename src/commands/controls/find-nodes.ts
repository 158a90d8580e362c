import { MOST_NODE_CONTROLS } from "../../core/controls/controls.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import { realFirst } from "../../core/model/cluster.ts";
import { UsageError, UserError } from "../../core/model/errors.ts";
import { namesOf } from "../../core/rollout/selection.ts";
import { noSuchNode } from "../rollout/named-nodes.ts";
import type { Desk } from "./desk.ts";

export type InstanceNode = NodeView & { instanceId: string };

function findNode(name: string, nodes: readonly NodeView[]): InstanceNode {
  const matching = nodes.filter((node) => namesOf(node.instanceId, node).includes(name)).sort(realFirst);
  const [node] = matching;
  if (node === undefined) throw new UserError(noSuchNode(name, nodes));
  if (matching.some(({ instanceId }) => instanceId !== node.instanceId))
    throw new UserError(`several nodes are called ${name}; give its full name or instance id`);
  if (node.instanceId === undefined)
    throw new UserError(`${node.name} is not an EC2 instance, so lastcall never drains it`);
  return { ...node, instanceId: node.instanceId };
}

/** The nodes that a user typed, each once. */
export async function findNodes(names: readonly string[], { cluster }: Desk): Promise<InstanceNode[]> {
  if (names.length > MOST_NODE_CONTROLS) throw new UsageError(`name at most ${MOST_NODE_CONTROLS} nodes`);
  const { items } = await cluster.nodes.list("consistent");
  return [...new Map(names.map((name) => findNode(name, items)).map((node) => [node.instanceId, node])).values()];
}
