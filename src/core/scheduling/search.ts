/** Looks for a node that a pod fits, and reads no more than it takes to find one. */

import type { NodeView, PodView } from "../model/cluster.ts";
import type { Ask, Looked } from "../model/queries.ts";
import type { Resources } from "../model/scheduling.ts";
import { type Fit, type FitCluster, type Judgement, judgeFor, misfitOf, volumePlacementsOf } from "./fits.ts";
import { hasRoomFor, roomLeft } from "./resources.ts";
import { asSuccessor, asSuccessors } from "./successor.ts";

export type Room = Fit | "pending";

export interface Search {
  /** Every node of the cluster. */
  nodes: readonly NodeView[];
  /** Those to try, the likeliest first. */
  candidates: readonly NodeView[];
  /** Pods to leave out, besides the Terminating ones. */
  isGone?: ((pod: PodView) => boolean) | undefined;
  /** Pods whose successors take their room first. */
  ahead?: readonly PodView[];
}

export interface Finding {
  room: Room;
  /** Judges any node by what has been read. */
  judge(node: NodeView): Judgement;
}

/** How many nodes' pods have been read after each round. The first node is usually a new and empty one. */
const READS_BY_ROUND = [1, 4, 16];
const MOST_READS = Math.max(...READS_BY_ROUND);

export function hasTopologyRules({ spread, antiAffinity }: PodView): boolean {
  return spread !== undefined || antiAffinity !== undefined;
}

/** Of the namespaces that a term selects by their labels, only the pod's own is read. */
function peersOf({ namespace: own, spread = [], antiAffinity = [] }: PodView, ask: Ask): Looked<PodView[]> {
  const scopes = [
    ...spread.filter(({ selector }) => selector.length > 0).map(({ selector }) => ({ namespace: own, selector })),
    ...antiAffinity.flatMap(({ selector, namespaces, namespaceSelector }) =>
      [...namespaces, ...(namespaceSelector ? [own] : [])].map((namespace) => ({ namespace, selector })),
    ),
  ];
  const answers = scopes.map((scope) => ask("pods", { on: "labels", ...scope }));
  const pods = answers.flatMap((answer) => (typeof answer === "string" ? [] : answer));
  const failure = answers.find((answer) => typeof answer === "string");
  return failure ?? [...new Map(pods.map((pod) => [pod.uid, pod])).values()];
}

/** First fit, by requests alone. */
function withPodsAhead(
  read: ReadonlyMap<NodeView, readonly PodView[]>,
  ahead: readonly PodView[],
): FitCluster["podsByNode"] {
  const bins: { node: NodeView; pods: PodView[]; room: Resources }[] = [...read].map(([node, pods]) => ({
    node,
    pods: [...pods],
    room: roomLeft(node.allocatable, pods),
  }));
  for (const pod of ahead) {
    const bin = bins.find(({ node, room }) => hasRoomFor(pod, room) && misfitOf(pod, [], node) === undefined);
    if (bin === undefined) continue;
    bin.pods.push(pod);
    bin.room = roomLeft(bin.room, [pod]);
  }
  return new Map(bins.map(({ node, pods }) => [node.name, pods]));
}

/** Terminating pods go by themselves, so what only they stand in the way of is `unknown`. So is all past the last read. */
export function findRoom(judged: PodView, search: Search, ask: Ask): Finding {
  const { nodes, candidates, isGone } = search;
  const [pod, ahead] = [asSuccessor(judged, ask), asSuccessors(search.ahead ?? [], ask)];
  const volumes = volumePlacementsOf(judged, ask);
  const peers = peersOf(judged, ask);
  if (pod === "pending" || ahead === "pending" || volumes === "pending" || peers === "pending")
    return { room: "pending", judge: () => ({ fit: "unknown" }) };

  const read = new Map<NodeView, readonly PodView[]>();
  const lasts = (other: PodView): boolean => !other.stopping && other.uid !== pod.uid && !isGone?.(other);
  const judgeAmong = (counts: (other: PodView) => boolean): Finding["judge"] =>
    judgeFor(pod, {
      nodes: hasTopologyRules(pod) ? nodes : [...read.keys()],
      podsByNode: withPodsAhead(new Map([...read].map(([node, pods]) => [node, pods.filter(counts)])), ahead),
      volumesByPod: new Map([[pod.uid, volumes]]),
      peers: peers === "unavailable" ? undefined : peers.filter(counts),
    });
  let judge = judgeAmong(lasts);
  const isPossible = (node: NodeView): boolean => judge(node).fit !== "does-not-fit";
  const possible = candidates
    .values()
    .filter(isPossible)
    .take(MOST_READS + 1)
    .toArray();

  for (const count of READS_BY_ROUND) {
    const round = possible.slice(0, count);
    const answers = round.map((node) => [node, ask("pods", { on: "node", nodeName: node.name })] as const);
    for (const [node, pods] of answers) if (typeof pods === "object") read.set(node, pods);
    judge = judgeAmong(lasts);
    const found = answers.find(([node, pods]) => pods !== "pending" && isPossible(node))?.[0];
    if (found !== undefined) return { room: judgeAmong(() => true)(found).fit === "fits" ? "fits" : "unknown", judge };
    if (answers.some(([, pods]) => pods === "pending")) return { room: "pending", judge };
    if (count >= possible.length) return { room: "does-not-fit", judge };
  }
  return { room: "unknown", judge };
}
