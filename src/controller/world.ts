import { type Capacity, capacityOf, type Member } from "../core/capacity.ts";
import { isFenced } from "../core/drain/marks.ts";
import type { Context } from "./context.ts";
import type { Inventory } from "./inventory.ts";
import type { Nodes } from "./nodes.ts";
import type { OpenHooks } from "./open-hooks.ts";
import type { OwnPod } from "./own-pod.ts";

/** What the leader's loops know, and share. */
export interface World extends Context {
  nodes: Nodes;
  inventory: Inventory;
  hooks: OpenHooks;
  ownPod: OwnPod;
}

export function membersByGroup({ inventory, nodes }: World): Map<string, Member[]> {
  const members = inventory.instances().map((instance): Member => {
    const node = nodes.of(instance.id);
    return { instance, node, leaving: node !== undefined && isFenced(node) };
  });
  return Map.groupBy(members, ({ instance }) => instance.groupName);
}

export function capacities(world: World): Map<string, Capacity> {
  const members = membersByGroup(world);
  return new Map(
    world.inventory.groups().map(({ group }) => [group.name, capacityOf(group, members.get(group.name) ?? [])]),
  );
}
