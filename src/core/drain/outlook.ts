import { startupAmong } from "../join/startup.ts";
import { type Capacity, capacityOf, isJoining, type Member, takesPods } from "../model/capacity.ts";
import type { Labels, NodeView } from "../model/cluster.ts";
import {
  type Group,
  type Instance,
  isInStandby,
  isReplacedInPlace,
  isRetained,
  isStaying,
  isTerminating,
} from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import { type ComingNode, type Forecast, forecastOf, shapeLike } from "../scheduling/forecast.ts";
import { type ControlPlane, isControlPlane } from "./control-plane.ts";
import { isFenced } from "./marks.ts";

/** Where the pods of the leaving nodes can go. */
export interface Outlook {
  /** Whether any node is staying or on its way. If none is, no replacement is worth waiting for. */
  somewhereToGo: boolean;
  capacityComing: boolean;
  /** Without it, whether a pod fits is unknown. */
  forecast?: Forecast;
  /** The nodes that an autoscaler could add for a Pending pod. */
  addable: readonly ComingNode[];
  /** Since when no node has been staying, and no ASG has wanted one. */
  turningOffSinceMs?: number | undefined;
  /** Since when lastcall's queue has been deleted as well. Its role is next, and then nothing could drain a node. */
  destroyedSinceMs?: number | undefined;
  /** Only the controller knows it. */
  controlPlane?: ControlPlane;
  /** A new leader has yet to see the Nodes and the ASGs. */
  isIncomplete?: boolean;
}

export const OPEN_OUTLOOK: Outlook = { somewhereToGo: true, capacityComing: false, addable: [] };

export interface GroupFacts {
  name: string;
  desired: number;
  tags: Labels;
  members: readonly Member[];
  capacity: Capacity;
  failingToJoin?: boolean;
  /** Its zones, if cluster-autoscaler may raise it. */
  growsIn?: readonly string[] | undefined;
  /** Since when it has wanted an instance that it has not launched. */
  shortSinceMs?: number | undefined;
}

export interface OutlookFacts {
  nodes: readonly NodeView[];
  groups: readonly GroupFacts[];
  /** `finished` is empty. AWS terminates it, or a command does as soon as it keeps a pod Pending. */
  departureOf(instanceId: string): "scheduled" | "occupied" | "held" | "finished" | undefined;
  firstSeenAtMs(instanceId: string): number | undefined;
  /** The names of the nodes that the brake has closed, which are no room. */
  closed?: ReadonlySet<string>;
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

const AUTOSCALER_TAG = "k8s.io/cluster-autoscaler/enabled";
export const KARPENTER_LABEL = "karpenter.sh/nodepool";

function zonesToGrowIn({ tags, desired, max, zones, suspended }: Group): readonly string[] | undefined {
  return AUTOSCALER_TAG in tags && desired < max && !suspended.includes("Launch") ? zones : undefined;
}

export function groupFactsOf(group: Group, members: readonly Member[]): GroupFacts {
  const { name, desired, tags } = group;
  return { name, desired, tags, members, capacity: capacityOf(group, members), growsIn: zonesToGrowIn(group) };
}

function addableTo({ name, members, growsIn = [], failingToJoin }: GroupFacts, nowMs: number): ComingNode[] {
  const model = members.find(({ node }) => node?.ready)?.node;
  return (failingToJoin ? [] : growsIn).map((zone) => {
    const added = `a node that ${name} may add in ${zone}`;
    return { name: added, sinceMs: nowMs, shape: model && shapeLike(model, added, zone) };
  });
}

/** Someone's cordon, or a drain that is to end in a replacement, does not turn a cluster off. */
function isThereToStay(node: NodeView, instance: Instance | undefined): boolean {
  const isKept = instance
    ? isStaying(instance) || isInStandby(instance) || isReplacedInPlace(instance)
    : !isFenced(node);
  return isKept && takesPods({ ...node, cordoned: false, ready: node.ready || instance !== undefined });
}

export function outlookOf(facts: OutlookFacts, { joinTimeoutMs }: Policy, nowMs: number): Outlook {
  const { nodes, groups } = facts;
  const members = new Map<string | undefined, Member>();
  for (const group of groups) for (const member of group.members) members.set(member.node?.name, member);
  const departureOf = ({ instanceId = "" }: NodeView): string | undefined => facts.departureOf(instanceId);
  const isLeaving = (node: NodeView): boolean => {
    const [instance, departure] = [members.get(node.name)?.instance, departureOf(node)];
    // One that waits for its turn is open, and may be the only home for a pod that needs the control plane.
    if (departure === "scheduled" && isControlPlane(node)) return isFenced(node);
    return (departure ?? "scheduled") !== "scheduled" || isFenced(node) || (!!instance && isTerminating(instance));
  };
  // Another provisioner's nodes, which are known only once they have registered.
  const others = nodes.filter(({ name }) => !members.has(name));
  const startupOf = startupAmong(others, joinTimeoutMs, nowMs);
  const isStarting = (node: NodeView): boolean =>
    !node.ready || !!(members.has(node.name) ? members.get(node.name)?.startup : startupOf(node));
  const registered = others
    .filter((node) => nowMs < node.createdAtMs + joinTimeoutMs && isStarting(node) && !hasFailed(node))
    .filter((node) => !node.cordoned && !isLeaving(node) && takesPods(shapeLike(node, node.name)))
    .map((node) => ({ name: node.name, sinceMs: node.createdAtMs, shape: shapeLike(node, node.name) }));

  const capacityComing =
    registered.length > 0 || groups.some(({ capacity }) => capacity.shortfall + capacity.joining > 0);
  const isReleased = (node: NodeView): boolean =>
    departureOf(node) === undefined && isFenced(node) && !isRetained(members.get(node.name)?.instance);
  const provisioned = others.find(({ labels }) => KARPENTER_LABEL in labels);
  const isTurningOff = !capacityComing && !nodes.some((node) => isThereToStay(node, members.get(node.name)?.instance));
  const forecast = forecastOf(nodes, isLeaving);
  const notStaying = nodes.filter(({ name }) => forecast.leaving.has(name) || isRetained(members.get(name)?.instance));
  const namesOf = (is: (node: NodeView) => boolean): Set<string> =>
    new Set(notStaying.filter(is).map(({ name }) => name));
  const isSound = ({ name }: NodeView): boolean => !facts.closed?.has(name);
  return {
    capacityComing,
    turningOffSinceMs: isTurningOff ? nowMs : undefined,
    addable: [
      ...groups.flatMap((group) => addableTo(group, nowMs)),
      ...(provisioned ? [{ name: "a node that Karpenter may add", sinceMs: nowMs, shape: undefined }] : []),
    ],
    somewhereToGo: capacityComing || nodes.some((node) => takesPods(node) && !departureOf(node) && !isStarting(node)),
    forecast: {
      ...forecast,
      staying: forecast.staying.filter(isSound),
      outdated: forecast.outdated.filter(isSound),
      vanishing: namesOf((node) => departureOf(node) === "finished" || isReleased(node)),
      released: namesOf(isReleased),
      held: namesOf((node) => departureOf(node) === "held" || isRetained(members.get(node.name)?.instance)),
      coming: [...groups.flatMap((group) => comingIn(group, facts, nowMs)), ...registered],
    },
  };
}
