import { awaitedTaintAmong } from "../join/startup.ts";
import { type Capacity, isJoining, type Member, takesPods } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { type Instance, isTerminating } from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import { type ComingNode, type Forecast, forecastOf, shapeLike } from "../scheduling/forecast.ts";
import { isFenced } from "./marks.ts";

/** Where the pods of the leaving nodes can go. */
export interface Outlook {
  /** Whether any node is staying or on its way. If none is, no replacement is worth waiting for. */
  somewhereToGo: boolean;
  capacityComing: boolean;
  /** Without it, whether a pod fits is unknown. */
  forecast?: Forecast;
  /** The ASGs have all been read since this time. Undefined if they cannot be read on request. */
  sweptAtMs?: number;
  /** A new leader has yet to see the Nodes and the ASGs. */
  isIncomplete?: boolean;
}

export const OPEN_OUTLOOK: Outlook = { somewhereToGo: true, capacityComing: false };

export interface GroupFacts {
  name: string;
  members: readonly Member[];
  capacity: Capacity;
  failingToJoin?: boolean;
  /** Since when it has wanted an instance that it has not launched. */
  shortSinceMs?: number | undefined;
}

export interface OutlookFacts {
  nodes: readonly NodeView[];
  groups: readonly GroupFacts[];
  /** `finished` is empty. AWS terminates it, or a command does as soon as it keeps a pod Pending. */
  departureOf(instanceId: string): "scheduled" | "occupied" | "finished" | undefined;
  firstSeenAtMs(instanceId: string): number | undefined;
}

export function lacksLaunches({ shortfall, joining }: Capacity): boolean {
  return shortfall > joining;
}

/** Its kubelet has gone quiet, so it is not on its way, however young it is. */
function hasFailed({ taints }: NodeView): boolean {
  return taints.some(({ key }) => key === "node.kubernetes.io/unreachable");
}

function kindOf({ type, template, configurationName }: Instance): string {
  return [type, template?.id, template?.version, configurationName].join();
}

/** An instance without a Node is taken to be like another of its ASG with the same type and launch template version. */
function comingIn(group: GroupFacts, { firstSeenAtMs }: OutlookFacts, nowMs: number): ComingNode[] {
  const { members, capacity, failingToJoin, shortSinceMs = nowMs } = group;
  if (failingToJoin || capacity.shortfall + capacity.joining === 0) return [];
  const models = new Map(members.flatMap(({ instance, node }) => (node?.ready ? [[kindOf(instance), node]] : [])));
  const joining = members.filter((member) => isJoining(member) && !(member.node && hasFailed(member.node)));
  const launched = joining.map(({ instance, node }): ComingNode => {
    if (node) return { name: node.name, sinceMs: node.createdAtMs, shape: shapeLike(node, node.name) };
    const { id, zone } = instance;
    const model = models.get(kindOf(instance));
    return { name: id, sinceMs: firstSeenAtMs(id) ?? nowMs, shape: model && shapeLike(model, id, zone) };
  });
  const wanted = { name: `a new node of ${group.name}`, sinceMs: shortSinceMs, shape: undefined };
  return lacksLaunches(capacity) ? [...launched, wanted] : launched;
}

export function outlookOf(facts: OutlookFacts, { joinTimeoutMs }: Policy, nowMs: number): Outlook {
  const { nodes, groups } = facts;
  const members = new Map(groups.flatMap((group) => group.members).map((member) => [member.node?.name, member]));
  const departureOf = ({ instanceId = "" }: NodeView): string | undefined => facts.departureOf(instanceId);
  const isLeaving = (node: NodeView): boolean => {
    const instance = members.get(node.name)?.instance;
    return (
      (departureOf(node) ?? "scheduled") !== "scheduled" || isFenced(node) || (!!instance && isTerminating(instance))
    );
  };
  // Another provisioner's nodes, which are known only once they have registered.
  const others = nodes.filter(({ name }) => !members.has(name));
  const awaitedOn = awaitedTaintAmong(others, joinTimeoutMs, nowMs);
  const isStarting = (node: NodeView): boolean =>
    !node.ready || !!(members.has(node.name) ? members.get(node.name)?.awaitedTaint : awaitedOn(node));
  const registered = others
    .filter((node) => nowMs < node.createdAtMs + joinTimeoutMs && isStarting(node) && !hasFailed(node))
    .filter((node) => !node.cordoned && !isLeaving(node) && takesPods(shapeLike(node, node.name)))
    .map((node) => ({ name: node.name, sinceMs: node.createdAtMs, shape: shapeLike(node, node.name) }));

  const capacityComing =
    registered.length > 0 || groups.some(({ capacity }) => capacity.shortfall + capacity.joining > 0);
  const isVanishing = (node: NodeView): boolean =>
    departureOf(node) === "finished" || (departureOf(node) === undefined && isFenced(node));
  return {
    capacityComing,
    somewhereToGo: capacityComing || nodes.some((node) => takesPods(node) && !departureOf(node) && !isStarting(node)),
    forecast: {
      ...forecastOf(nodes, isLeaving),
      vanishing: new Set(nodes.filter(isVanishing).map(({ name }) => name)),
      coming: [...groups.flatMap((group) => comingIn(group, facts, nowMs)), ...registered],
    },
  };
}
