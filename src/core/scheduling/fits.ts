/**
 * Whether a pod can run on a node. The drain, the taints, the plans and `why` all ask here. It follows kube-scheduler's
 * filters, and errs only towards `fits` and `unknown`. A pod that has a node stands in for its successor.
 */

import type { NodeView, PodView } from "../model/cluster.ts";
import type { Ask } from "../model/queries.ts";
import type { HostPort, Selector } from "../model/scheduling.ts";
import { isOutdatedTaint } from "../rollout/marks.ts";
import { nodesByName } from "./node-index.ts";
import { hasRoomFor, lackingResource, roomLeft } from "./resources.ts";
import { mayRunOn, placementAllows, tolerates, toleratesAll } from "./selectors.ts";
import { antiAffinityBar, type Placed, spreadBar, type Topology } from "./topology.ts";
import { isUsable } from "./usable.ts";

export { hasRoomFor, isUsable, roomLeft };

/** For each of a pod's volumes, where it can be mounted. */
export type VolumePlacements = readonly (readonly Selector[])[];

export type Fit = "fits" | "does-not-fit" | "unknown";

/** What keeps a pod off a node even when the node is empty. */
export type Misfit = "placement" | "volume" | "taint" | "size";

export type FitRule = Misfit | "cordon" | "not-ready" | "resources" | "host-port" | "anti-affinity" | "spread";

export type Judgement =
  | { fit: "fits" | "unknown" }
  /** `detail` names the taint, the resource or the port. */
  | { fit: "does-not-fit"; rule: FitRule; detail?: string };

/** A cluster as it is or as it might be. Pods of nodes that it does not list are ignored. */
export interface FitCluster {
  /** All of them: one that takes no pods is still a domain to spread over. */
  nodes: readonly NodeView[];
  /** By node name. A node without an entry has pods that are not known. */
  podsByNode: ReadonlyMap<string, readonly PodView[]>;
  /** By pod uid. A pod with claims and no entry has volumes that are not known. */
  volumesByPod?: ReadonlyMap<string, VolumePlacements>;
  /** Every pod that the judged pod's anti-affinity and spread select. It makes up for nodes without an entry. */
  peers?: readonly PodView[] | undefined;
}

const UNKNOWN: Judgement = { fit: "unknown" };

function barredBy(rule: FitRule, detail?: string): Judgement {
  return { fit: "does-not-fit", rule, ...(detail !== undefined && { detail }) };
}

/** The first reason that keeps the pod off the node even when it is empty. The outdated taint can be lifted, so is none. */
export function misfitOf(pod: PodView, volumes: VolumePlacements, node: NodeView): Misfit | undefined {
  if (!placementAllows(pod.placement, node)) return "placement";
  if (!volumes.every((placement) => placementAllows(placement, node))) return "volume";
  if (!mayRunOn(pod, node, isOutdatedTaint)) return "taint";
  return hasRoomFor(pod, node.allocatable) ? undefined : "size";
}

function nodeMisfit(pod: PodView, volumes: VolumePlacements, node: NodeView): Judgement | undefined {
  const toleratesState = (state: string): boolean =>
    tolerates(pod.tolerations, { key: `node.kubernetes.io/${state}`, effect: "NoSchedule" });
  if (!placementAllows(pod.placement, node)) return barredBy("placement");
  if (!volumes.every((placement) => placementAllows(placement, node))) return barredBy("volume");
  if (node.cordoned && !toleratesState("unschedulable")) return barredBy("cordon");
  if (!node.ready && !toleratesState("not-ready") && !toleratesState("unreachable")) return barredBy("not-ready");
  const taint = node.taints.find((each) => !toleratesAll(pod.tolerations, [each]));
  if (taint !== undefined) return barredBy("taint", taint.key);
  const resource = lackingResource(pod, node.allocatable);
  return resource === undefined ? undefined : barredBy("size", resource);
}

function collide(a: HostPort, b: HostPort): boolean {
  return a.port === b.port && a.protocol === b.protocol && (!a.address || !b.address || a.address === b.address);
}

function neighbourMisfit(pod: PodView, node: NodeView, neighbours: readonly PodView[]): Judgement | undefined {
  const resource = lackingResource(pod, roomLeft(node.allocatable, neighbours));
  if (resource !== undefined) return barredBy("resources", resource);
  const taken = pod.hostPorts?.find((port) =>
    neighbours.some(({ hostPorts }) => hostPorts?.some((other) => collide(port, other))),
  );
  return taken && barredBy("host-port", String(taken.port));
}

/** A pod is still Terminating when its successor is scheduled, except in a StatefulSet, which waits for the name. */
function isInTheWayOf(pod: PodView, other: PodView): boolean {
  if (other.phase === "finished") return false;
  return other.uid !== pod.uid || (pod.nodeName !== undefined && pod.owner?.kind !== "StatefulSet");
}

function topologyOf(pod: PodView, { nodes, podsByNode, peers }: FitCluster): Topology {
  const unread = (peers ?? []).filter(({ nodeName = "" }) => !podsByNode.has(nodeName));
  const placed: Placed[] = [];
  const byName = nodesByName(nodes);
  const place = (other: PodView, nodeName = ""): void => {
    const node = byName.get(nodeName);
    if (node && isInTheWayOf(pod, other)) placed.push({ pod: other, node });
  };
  for (const [nodeName, pods] of podsByNode) for (const other of pods) place(other, nodeName);
  for (const other of unread) place(other, other.nodeName);
  return { nodes, placed, unknown: peers ? [] : nodes.filter(({ name }) => !podsByNode.has(name)) };
}

function filtersFor(pod: PodView, cluster: FitCluster): (node: NodeView) => Judgement {
  const volumes = lastingClaimsOf(pod).length === 0 ? [] : cluster.volumesByPod?.get(pod.uid);
  const topology = topologyOf(pod, cluster);
  const [repels, skews] = [antiAffinityBar(pod, topology), spreadBar(pod, topology)];
  return (node) => {
    const neighbours = cluster.podsByNode.get(node.name)?.filter((other) => isInTheWayOf(pod, other));
    const misfit = nodeMisfit(pod, volumes ?? [], node) ?? neighbourMisfit(pod, node, neighbours ?? []);
    if (misfit !== undefined) return misfit;
    const [isRepelled, isSkewed] = [repels(node), skews(node)];
    if (isRepelled === true) return barredBy("anti-affinity");
    if (isSkewed === true) return barredBy("spread");
    const isSure = neighbours && volumes && !isRepelled && !isSkewed && !pod.hasOtherRules;
    // The scheduler gives an unusable node a pod that tolerates everything, which may or may not run there.
    return isSure && isUsable(node) ? { fit: "fits" } : UNKNOWN;
  };
}

const LIFTED_BY_PREEMPTION: readonly FitRule[] = ["resources", "host-port", "anti-affinity", "spread"];

/** Judges one pod against any of the cluster's nodes, and counts the cluster's pods only once. */
export function judgeFor(pod: PodView, cluster: FitCluster): (node: NodeView) => Judgement {
  if (pod.hasOtherScheduler) return () => UNKNOWN;
  const filters = filtersFor(pod, cluster);
  const isOutranked = ({ priority = 0 }: PodView): boolean => priority < (pod.priority ?? 0);
  return (node) => {
    const judgement = filters(node);
    // A pod that the scheduler has turned down has had its chance to preempt.
    if (judgement.fit !== "does-not-fit" || !LIFTED_BY_PREEMPTION.includes(judgement.rule) || pod.unschedulable)
      return judgement;
    const neighbours = cluster.podsByNode.get(node.name) ?? cluster.peers?.filter((it) => it.nodeName === node.name);
    if (!neighbours?.some(isOutranked)) return judgement;
    const kept = neighbours.filter((other) => !isOutranked(other));
    const podsByNode = new Map(cluster.podsByNode).set(node.name, kept);
    return filtersFor(pod, { ...cluster, podsByNode })(node).fit === "does-not-fit" ? judgement : UNKNOWN;
  };
}

export function fitOf(pod: PodView, node: NodeView, cluster: FitCluster): Fit {
  return judgeFor(pod, cluster)(node).fit;
}

export function lastingClaimsOf({ claimNames, ephemeralClaimNames, nodeName }: PodView): readonly string[] {
  return nodeName === undefined ? claimNames : claimNames.filter((name) => !ephemeralClaimNames?.includes(name));
}

/** A volume that is unbound, or cannot be read, ties the pod to nowhere. */
export function volumePlacementsOf(pod: PodView, ask: Ask): VolumePlacements | "pending" {
  const answers = lastingClaimsOf(pod).map((name) => ask("claimPlacement", pod.namespace, name));
  if (answers.includes("pending")) return "pending";
  return answers.filter((placement) => typeof placement === "object").filter(({ length }) => length > 0);
}
