/** What became of each node in a rollout, for its JSON output. */
import { recordOf } from "../drain/record.ts";
import type { Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { isInService, isInStandby, isRetained, isTerminated, isTerminating } from "../model/fleet.ts";
import { plainText } from "../model/text.ts";
import { hasRolloutMarks } from "./marks.ts";
import type { GroupSnapshot } from "./snapshot.ts";
import { REQUEST_ANNOTATION, wantOf } from "./state.ts";

export type NodeOutcome =
  | "terminated"
  | "terminating"
  | "retained"
  | "standby"
  | "drained"
  | "draining"
  | "outdated"
  | "in-service"
  | "not-ready";

/** Programs rely on this: add fields, and change none. */
export interface NodeReport {
  node: string | null;
  instanceId: string;
  group: string;
  zone: string;
  outcome: NodeOutcome;
  waitingFor: string | null;
}

/** What a command saw of its groups while it ran. */
export interface Sightings {
  first: readonly Member[];
  /** By instance id, each instance that any look showed, with its Node if it ever had one. */
  all: ReadonlyMap<string, Member>;
  last: readonly GroupSnapshot[];
  /** The Nodes as they are now. A halt calls drains off after the last look. */
  nodes: readonly NodeView[];
}

export interface RolloutReport {
  planned: NodeReport[];
  /** Were there at the start and are not in the plan, but had a part in the rollout. */
  others: NodeReport[];
  added: NodeReport[];
}

function outcomeOf({ instance, node }: Member, { state, refresh }: GroupSnapshot, isPlanned: boolean): NodeOutcome {
  if (isTerminated(instance)) return "terminated";
  if (isTerminating(instance)) return "terminating";
  if (isRetained(instance)) return "retained";
  if (isInStandby(instance)) return "standby";
  if (node && wantOf(node, state) === "drain")
    return recordOf(node)?.progress?.phase === "drained" ? "drained" : "draining";
  const wasReplacedInPlace = state === undefined && refresh?.replacesRootVolumes && refresh.status === "Successful";
  if (isPlanned && !wasReplacedInPlace) return "outdated";
  return isInService(instance) && node?.ready ? "in-service" : "not-ready";
}

function isMarked({ node }: Member): boolean {
  return node !== undefined && (REQUEST_ANNOTATION in node.annotations || hasRolloutMarks(node));
}

export function reportOf(plan: readonly Member[], isUndo: boolean, sightings: Sightings): RolloutReport {
  const plannedIds = new Set(plan.map(({ instance }) => instance.id));
  const firstIds = new Set(sightings.first.map(({ instance }) => instance.id));
  const nodes = new Map(sightings.nodes.map((node) => [node.uid, node]));
  const present = new Map(
    sightings.last.flatMap((group) => group.members.map((member) => [member.instance.id, { member, group }] as const)),
  );
  function report({ instance: { id, groupName, zone }, node }: Member): NodeReport {
    const about = { node: (node ?? sightings.all.get(id)?.node)?.name ?? null, instanceId: id, group: groupName, zone };
    const { member, group } = present.get(id) ?? {};
    if (member === undefined || group === undefined) return { ...about, outcome: "terminated", waitingFor: null };
    const [blocker] = (member.node && recordOf(member.node)?.progress?.blockers) ?? [];
    const outcome = outcomeOf({ ...member, node: nodes.get(member.node?.uid ?? "") }, group, plannedIds.has(id));
    return { ...about, outcome, waitingFor: blocker ? plainText(blocker.text) : null };
  }
  const hasLeft = (member: Member): boolean => ["terminated", "terminating"].includes(report(member).outcome);
  const unplanned = [...sightings.all.values()].filter(({ instance }) => !plannedIds.has(instance.id));
  return {
    // A command can be interrupted before its first look.
    planned: plan.map((member) => ({ ...report(member), ...(sightings.last.length === 0 && { outcome: "outdated" }) })),
    others: sightings.first
      .filter((member) => !plannedIds.has(member.instance.id) && (hasLeft(member) || (isUndo && isMarked(member))))
      .map(report),
    added: unplanned.filter(({ instance }) => !firstIds.has(instance.id)).map(report),
  };
}
