/** Each ASG's instances, joined with their Nodes. */
import { CONTROL_PLANE_GROUPS, type ControlPlaneFacts } from "../../core/drain/control-plane.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { type GroupFacts, groupFactsOf } from "../../core/drain/outlook.ts";
import { startupsHoldUntilMs, withStartups } from "../../core/join/startup.ts";
import type { Capacity, GroupState, Member, Startup } from "../../core/model/capacity.ts";
import type { Instance } from "../../core/model/fleet.ts";
import type { LeaderDeps } from "./deps.ts";

export type FleetDeps = Pick<LeaderDeps, "inventory" | "nodes" | "policy" | "clock">;

function memberOf(instance: Instance, nodes: FleetDeps["nodes"]): Member {
  const node = nodes.of(instance.id);
  return { instance, node, leaving: node !== undefined && isFenced(node) };
}

/** Several loops look at every ASG whenever a node changes, and few of the ASGs have. */
const lastSeen = new WeakMap<readonly Instance[], { members: readonly Member[]; untilMs: number }>();

function membersIn(groupName: string, { inventory, nodes, policy, clock }: FleetDeps): readonly Member[] {
  const [instances, nowMs] = [inventory.instancesOf(groupName), clock.now()];
  const known = lastSeen.get(instances);
  if (known && nowMs < known.untilMs && known.members.every(({ instance, node }) => nodes.of(instance.id) === node))
    return known.members;
  const members = withStartups(
    instances.map((instance) => memberOf(instance, nodes)),
    policy.joinTimeoutMs,
    nowMs,
  );
  lastSeen.set(instances, { members, untilMs: startupsHoldUntilMs(members, policy.joinTimeoutMs, nowMs) });
  return members;
}

export function startupOf({ id, groupName }: Instance, deps: FleetDeps): Startup | undefined {
  return membersIn(groupName, deps).find(({ instance }) => instance.id === id)?.startup;
}

export function groupFacts(deps: FleetDeps): GroupFacts[] {
  return deps.inventory.groups().map(({ group }) => groupFactsOf(group, membersIn(group.name, deps)));
}

export function controlPlaneFacts(deps: LeaderDeps, groups = groupFacts(deps)): ControlPlaneFacts {
  const { nodes, lease } = deps;
  const remembered = lease.get(CONTROL_PLANE_GROUPS);
  return { nodes: nodes.all(), groups, remembered };
}

/** Only lastcall's own ASGs, by name. */
export function groupStates(deps: FleetDeps): Map<string, GroupState> {
  const ours = deps.inventory.groups().filter(({ group }) => deps.inventory.isOurs(group.name));
  return new Map(
    ours.map(({ group, refresh }) => [group.name, { group, refresh, members: membersIn(group.name, deps) }]),
  );
}

export function capacities(deps: FleetDeps): Map<string, Capacity> {
  return new Map(groupFacts(deps).map(({ name, capacity }) => [name, capacity]));
}
