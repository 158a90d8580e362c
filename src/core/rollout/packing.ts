/** Places many pods, one after another, on nodes that exist or could be launched. Every verdict is the fit check's. */
import type { NodeView, PodView } from "../model/cluster.ts";
import type { Resources } from "../model/scheduling.ts";
import { fitOf, judgeFor, misfitOf, type VolumePlacements } from "../scheduling/fits.ts";
import { shapeLike } from "../scheduling/forecast.ts";
import { hasRoomFor, roomLeft } from "../scheduling/resources.ts";
import { hasTopologyRules } from "../scheduling/search.ts";
import { matches } from "../scheduling/selectors.ts";

export interface LoadedNode {
  node: NodeView;
  pods: readonly PodView[];
}

export interface Packing {
  pods: readonly PodView[];
  volumesOf(pod: PodView): VolumePlacements;
  targets: readonly LoadedNode[];
  /** Those that a pod cannot run on are empty domains of its spread. */
  bystanders: readonly NodeView[];
  /** What a launched node is like, with its DaemonSets. */
  template: LoadedNode;
  zones: readonly string[];
}

interface Bin {
  node: NodeView;
  pods: PodView[];
  room: Resources;
  /** Those of `pods` that the topology rules of the pod being placed involve. */
  peers: PodView[];
}

export function countsByZone(zones: readonly string[], placed: readonly (string | undefined)[]): Map<string, number> {
  return new Map(zones.map((zone) => [zone, placed.filter((each) => each === zone).length]));
}

/** Auto Scaling launches in a zone that has the fewest instances, and does not say which of several. */
export function emptiestZones(counts: ReadonlyMap<string, number>): string[] {
  const fewest = Math.min(...counts.values());
  return [...counts.keys()].filter((zone) => counts.get(zone) === fewest);
}

function arePeers(pod: PodView, other: PodView): boolean {
  const selects = (rules: PodView["spread"] | PodView["antiAffinity"], { labels }: PodView): boolean =>
    !!rules?.some(({ selector }) => matches(selector, labels));
  return selects(pod.spread, other) || selects(pod.antiAffinity, other) || selects(other.antiAffinity, pod);
}

function binOf({ node, pods }: LoadedNode): Bin {
  return { node, pods: [...pods], room: roomLeft(node.allocatable, pods), peers: [] };
}

/** The fit check is shown one node for a pod's own needs, and only its peers for the rest, to keep this fast. */
function firstFit(pod: PodView, candidates: readonly Bin[], bins: readonly Bin[], packing: Packing): Bin | undefined {
  const volumes = packing.volumesOf(pod);
  const volumesByPod = new Map([[pod.uid, volumes]]);
  const alone = { ...pod, spread: [], antiAffinity: [] };
  const isFree = ({ node, pods }: Bin): boolean =>
    fitOf(alone, node, { nodes: [node], podsByNode: new Map([[node.name, pods]]), volumesByPod }) !== "does-not-fit";
  const roomy = candidates.values().filter(({ room }) => hasRoomFor(pod, room));
  if (!hasTopologyRules(pod) && bins.every(({ peers }) => peers.length === 0)) return roomy.find(isFree);

  const closed = pod.spread ? packing.bystanders.filter((node) => node.cordoned || misfitOf(pod, volumes, node)) : [];
  const judge = judgeFor(pod, {
    nodes: [...bins.map(({ node }) => node), ...closed],
    podsByNode: new Map(bins.map(({ node, peers }) => [node.name, peers])),
    peers: [],
    volumesByPod,
  });
  return roomy.find((bin) => judge(bin.node).fit !== "does-not-fit" && isFree(bin));
}

/** Launches nodes, zone by zone as AWS would, up to one that takes the pod. It launches none if none would. */
function launchFor(pod: PodView, bins: Bin[], packing: Packing): Bin | undefined {
  const { template, zones } = packing;
  const launched = (zone: string): Bin =>
    binOf({ ...template, node: shapeLike(template.node, `+${bins.length}`, zone) });
  const suitable = zones.filter((zone) => {
    const bin = launched(zone);
    return firstFit(pod, [bin], [...bins, bin], packing);
  });
  while (suitable.length > 0) {
    const [zone = ""] = emptiestZones(
      countsByZone(
        zones,
        bins.map(({ node }) => node.zone),
      ),
    );
    bins.push(launched(zone));
    if (suitable.includes(zone)) return bins.at(-1);
  }
  return undefined;
}

/** Replicas together; those with rules first, and then the largest. */
function inPackingOrder({ pods, template: { node } }: Packing): PodView[][] {
  const rank = (pod: PodView | undefined): number => {
    if (pod === undefined) return 0;
    const isTied = hasTopologyRules(pod) || pod.hostPorts !== undefined || pod.claimNames.length > 0;
    const shares = (["cpuMillis", "memoryBytes"] as const).map((key) => pod.requests[key] / node.allocatable[key]);
    return Number(isTied) + Math.max(...shares);
  };
  const alike = Map.groupBy(pods, ({ owner, uid, requests }) => `${owner?.uid ?? uid} ${JSON.stringify(requests)}`);
  return [...alike.values()].sort(([a], [b]) => rank(b) - rank(a));
}

/** First fit. A pod that no launched node would take is left out: no number of nodes would help it. */
export function nodesToAdd(packing: Packing): number {
  const bins = packing.targets.map(binOf);
  const repels = [...packing.pods, ...bins.flatMap(({ pods }) => pods)].some(hasTopologyRules);
  for (const replicas of inPackingOrder(packing)) {
    const [first] = replicas;
    if (first && repels) for (const bin of bins) bin.peers = bin.pods.filter((other) => arePeers(first, other));
    for (const replica of replicas) {
      // Green must hold every pod, so none may count on preempting another.
      const pod = { ...replica, priority: -Infinity, hasOtherScheduler: false, stopping: undefined };
      const bin = firstFit(pod, bins, bins, packing) ?? launchFor(pod, bins, packing);
      if (bin === undefined) continue;
      bin.pods.push(pod);
      bin.room = roomLeft(bin.room, [pod]);
      if (arePeers(pod, pod)) bin.peers.push(pod);
    }
  }
  return bins.length - packing.targets.length;
}
