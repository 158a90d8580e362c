/** The control plane's members, which share one quorum whatever ASGs they are in. */

import { z } from "zod";
import { leaseValue } from "../leader/lease-value.ts";
import type { Blocker } from "../model/blockers.ts";
import { CONTROL_PLANE_ROLES, type Member } from "../model/capacity.ts";
import type { Labels, NodeView } from "../model/cluster.ts";
import { isInService, isInWarmPool, isRetained, isTerminating } from "../model/fleet.ts";
import { storedFormat } from "../model/stored.ts";
import { isFenced } from "./marks.ts";
import type { QueueEntry } from "./queue.ts";
import { type Phase, recordOf } from "./record.ts";
import type { DrainTrigger } from "./trigger.ts";

const schema = z.object({
  v: z.literal(1),
  groups: z.array(z.string()),
  /** Those that have had no Ready Node since lastcall first looked, and so may be the control plane's. */
  unknown: z.array(z.string()).optional(),
});

export type ControlPlaneGroups = z.output<typeof schema>;

/** Nothing else shows that an ASG is the control plane's between the end of its one Node and the start of the next. */
export const CONTROL_PLANE_GROUPS = leaseValue("lastcall/control-plane", storedFormat(schema), { v: 1, groups: [] });

export interface ControlPlaneMember {
  node: NodeView;
  instanceId: string | undefined;
  /** Undefined for a machine in no ASG of the cluster. */
  group: string | undefined;
  weight: number;
  /** `waiting` is to leave, and lastcall still holds it. Nothing of lastcall's holds one that is `going`. */
  state: "joining" | "staying" | "waiting" | "going";
}

export interface ControlPlane {
  groups: readonly { name: string; desired: number }[];
  members: readonly ControlPlaneMember[];
  /** The instances that want to leave now, in the order of their turns. */
  line: readonly string[];
}

interface Departure {
  phase: Phase;
  blockers: readonly Blocker[];
  trigger: DrainTrigger;
  entry: QueueEntry;
}

type GroupMembers = { name: string; desired: number; tags: Labels; members: readonly Member[] };

export interface ControlPlaneFacts {
  nodes: readonly NodeView[];
  groups: readonly GroupMembers[];
  /** As last stored. */
  remembered: ControlPlaneGroups;
  /** Without it, every leaving member is `going`. */
  departureOf?(instanceId: string): Departure | undefined;
}

export function isControlPlane({ labels }: NodeView): boolean {
  return CONTROL_PLANE_ROLES.some((role) => role in labels);
}

/** kOps tags each ASG with its role. A bastion's has the cluster's tag too, and never a Node. */
const OTHER_ROLE_TAGS = ["k8s.io/role/bastion", "k8s.io/role/node"];

/** An ASG stays the control plane's until it is empty, since a Node that failed to become a member looks like a worker. */
export function controlPlaneGroups({ groups, remembered }: ControlPlaneFacts): ControlPlaneGroups {
  const namesOf = (is: (group: GroupMembers) => boolean): string[] =>
    groups
      .filter(is)
      .map(({ name }) => name)
      .sort();
  const isKnown = ({ name, desired, members }: GroupMembers): boolean =>
    members.some(({ node }) => node && isControlPlane(node)) || (remembered.groups.includes(name) && desired > 0);
  const isUnknown = ({ name, desired, tags, members }: GroupMembers): boolean =>
    (remembered.unknown?.includes(name) ?? true) &&
    desired > 0 &&
    !OTHER_ROLE_TAGS.some((key) => key in tags) &&
    !members.some(({ node }) => node?.ready);
  return { v: 1, groups: namesOf(isKnown), unknown: namesOf((group) => !isKnown(group) && isUnknown(group)) };
}

/** A command may keep a node that it has had drained, with its etcd running, until all the others are drained too. */
export function isInLine({ phase, blockers, trigger, entry }: Departure): boolean {
  const isKept = trigger.cause === "request" && phase === "drained" && !trigger.isReplacedAfterDrain;
  const isDue = phase !== "scheduled" || blockers.some(({ kind }) => kind === "control-plane");
  return isDue && !isKept && !entry.isStopped;
}

/** Undefined for a Node that is no member any more, and only has yet to be deleted. */
function stateOf(
  node: NodeView,
  member: Member | undefined,
  departure: Departure | undefined,
): ControlPlaneMember["state"] | undefined {
  if (departure !== undefined) {
    const isUnhooked = member !== undefined && isTerminating(member.instance) && departure.trigger.cause !== "hook";
    return departure.entry.losesPower || isUnhooked ? "going" : "waiting";
  }
  if (member === undefined) return !isFenced(node) ? "staying" : node.ready ? "going" : undefined;
  const { instance, leaving, startup } = member;
  if (isRetained(instance) || isInWarmPool(instance)) return undefined;
  if (isTerminating(instance) || leaving) return "going";
  return isInService(instance) && startup === undefined ? "staying" : "joining";
}

/** A node keeps its turn once it has it. lastcall's own node is the exception, since it waits for all the others. */
function rankOf({ phase, entry }: Departure, node: NodeView): number[] {
  const { fencedAt = Number.MAX_SAFE_INTEGER } = recordOf(node) ?? {};
  return [phase !== "release", entry.hostsController, phase !== "verify", fencedAt, entry.deadlineAtMs].map(Number);
}

export function controlPlaneOf(facts: ControlPlaneFacts): ControlPlane {
  const nodes = facts.nodes.filter(isControlPlane);
  if (nodes.length === 0) return { groups: [], members: [], line: [] };
  const byInstance = new Map(facts.groups.flatMap(({ members }) => members).map((each) => [each.instance.id, each]));
  const members: ControlPlaneMember[] = [];
  const ranks: { instanceId: string; rank: number[] }[] = [];
  for (const node of nodes) {
    const { instanceId = "" } = node;
    const member = byInstance.get(instanceId);
    // An instance that changed its host name has left this Node behind.
    if (member !== undefined && member.node?.uid !== node.uid) continue;
    const departure = facts.departureOf?.(instanceId);
    const state = stateOf(node, member, departure);
    const { groupName: group, weight = 1 } = member?.instance ?? {};
    if (state !== undefined) members.push({ node, instanceId: node.instanceId, group, weight, state });
    if (departure && isInLine(departure)) ranks.push({ instanceId, rank: rankOf(departure, node) });
  }
  ranks.sort(
    (a, b) =>
      a.rank.map((value, index) => value - (b.rank[index] ?? 0)).find(Boolean) ??
      a.instanceId.localeCompare(b.instanceId),
  );
  const { groups: known, unknown = [] } = controlPlaneGroups(facts);
  const groups = facts.groups.filter(({ name }) => known.includes(name) || unknown.includes(name));
  return {
    groups: groups.map(({ name, desired }) => ({ name, desired })),
    members,
    line: ranks.map(({ instanceId }) => instanceId),
  };
}

/**
 * What the control plane lacks besides the `leaving` instance, if anything. A member that only waits still counts, and
 * its replacement is not waited for: under kOps that cannot join until the member has given up its volumes.
 */
export function gapIn(
  { groups, members }: ControlPlane,
  leaving: string | undefined,
  faultOf: (node: NodeView) => string | undefined,
): string | undefined {
  const troubles = members.map(({ node, instanceId, group, weight, state }) => {
    const isOwn = leaving !== undefined && instanceId === leaving;
    const fault = isOwn ? undefined : state === "going" ? "has yet to go" : faultOf(node);
    const trouble = fault ?? (state === "joining" && !isOwn ? "is still joining" : undefined);
    return { group, weight, state, text: trouble && `${node.name} ${trouble}` };
  });
  const isCounted = ({ group }: (typeof troubles)[number]): boolean => groups.some(({ name }) => name === group);
  const single = troubles.find((each) => each.text && (each.state === "going" || !isCounted(each)));
  if (single !== undefined) return single.text;
  for (const { name, desired } of groups) {
    const own = troubles.filter(({ group }) => group === name);
    if (own.reduce((sum, { text, weight }) => sum + (text ? 0 : weight), 0) < desired)
      return own.find(({ text }) => text)?.text ?? `a new member has yet to join from ${name}`;
  }
  return undefined;
}

/** No member is leaving or missing, as far as the Nodes and the ASGs tell. */
export function isAtRest(controlPlane: ControlPlane): boolean {
  const faultOf = ({ ready }: NodeView): string | undefined => (ready ? undefined : "is not Ready");
  return controlPlane.line.length === 0 && gapIn(controlPlane, undefined, faultOf) === undefined;
}
