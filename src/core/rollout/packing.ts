/** Places many pods, one after another, on nodes that exist or could be launched. Every verdict is the fit check's. */
import type { NodeView, PodView } from "../model/cluster.ts";
import type { Resources } from "../model/scheduling.ts";
import { fitOf, judgeFor, misfitOf, type VolumePlacements } from "../scheduling/fits.ts";
import { shapeLike } from "../scheduling/forecast.ts";
import { combine, hasRoomFor, roomLeft } from "../scheduling/resources.ts";
import { hasTopologyRules } from "../scheduling/search.ts";
import { HOSTNAME_LABEL, matches } from "../scheduling/selectors.ts";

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
}

/** Pods that are alike, and where each of them is. */
interface Replicas {
  model: PodView;
  placed: { pod: PodView; node: NodeView }[];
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
  return { node, pods: [...pods], room: roomLeft(node.allocatable, pods) };
}

/** Pods are alike if they have one owner and size, and no topology rule could tell one from another. */
function likenessFor({ pods, targets }: Packing): (pod: PodView) => string {
  const rules = [...pods, ...targets.flatMap((target) => target.pods)].flatMap(({ spread = [], antiAffinity = [] }) => [
    ...spread,
    ...antiAffinity,
  ]);
  const keys = [...new Set(rules.flatMap(({ selector }) => selector.map(({ key }) => key)))];
  return ({ owner, uid, requests, labels, spread, antiAffinity }) =>
    JSON.stringify([owner?.uid ?? uid, requests, spread, antiAffinity, keys.map((key) => labels[key])]);
}

/** Replicas together; those with rules first, and then the largest. */
function inPackingOrder({ pods, template: { node } }: Packing, likenessOf: (pod: PodView) => string): PodView[][] {
  const rank = (pod: PodView | undefined): number => {
    if (pod === undefined) return 0;
    const isTied = hasTopologyRules(pod) || pod.hostPorts !== undefined || pod.claimNames.length > 0;
    const shares = (["cpuMillis", "memoryBytes"] as const).map((key) => pod.requests[key] / node.allocatable[key]);
    return Number(isTied) + Math.max(...shares);
  };
  return [...Map.groupBy(pods, likenessOf).values()].sort(([a], [b]) => rank(b) - rank(a));
}

/** Two nodes look the same if, their names apart, no pod's spread could tell one from the other. */
function lookFor(pods: readonly PodView[]): (node: NodeView) => string {
  const keys = new Set(
    pods.flatMap(({ spread, placement }) =>
      spread ? [...spread.map(({ topologyKey }) => topologyKey), ...placement.flat().map(({ key }) => key)] : [],
    ),
  );
  keys.delete(HOSTNAME_LABEL);
  return ({ zone, cordoned, taints, allocatable, labels }) =>
    JSON.stringify([zone, cordoned, taints, allocatable, [...keys].map((key) => labels[key])]);
}

/**
 * The nodes as they fill. So that a pod costs the same however large the cluster, the fit check is shown one node for the
 * pod's own needs, and for its topology rules only its peers' nodes and one other of each look.
 */
class Bins {
  count = 0;
  readonly #packing: Packing;
  readonly likenessOf: (pod: PodView) => string;
  readonly #lookOf: (node: NodeView) => string;
  readonly #bystanders: NodeView[];
  readonly #byLook = new Map<string, NodeView[]>();
  readonly #byZone: Map<string, number>;
  readonly #replicas = new Map<string, Replicas>();
  readonly #repelling: Replicas[] = [];
  /** Those that have room for the least of every resource that some pod asks for. */
  #open: Bin[] = [];

  constructor(packing: Packing) {
    this.#packing = packing;
    this.likenessOf = likenessFor(packing);
    this.#lookOf = lookFor(packing.pods);
    this.#bystanders = [...new Map(packing.bystanders.map((node) => [this.#lookOf(node), node])).values()];
    this.#byZone = countsByZone(packing.zones, []);
    for (const target of packing.targets) this.#add(binOf(target));
  }

  #add(bin: Bin): void {
    const { node } = bin;
    this.count++;
    this.#open.push(bin);
    const look = this.#lookOf(node);
    const alike = this.#byLook.get(look) ?? [];
    this.#byLook.set(look, alike);
    alike.push(node);
    const inZone = this.#byZone.get(node.zone ?? "");
    if (inZone !== undefined) this.#byZone.set(node.zone ?? "", inZone + 1);
    for (const pod of bin.pods) this.#replicasLike(pod).placed.push({ pod, node });
  }

  #replicasLike(model: PodView): Replicas {
    const key = this.likenessOf(model);
    const known = this.#replicas.get(key);
    if (known) return known;
    const replicas = { model, placed: [] };
    this.#replicas.set(key, replicas);
    if (model.antiAffinity) this.#repelling.push(replicas);
    return replicas;
  }

  #firstFit(
    replica: PodView,
    peers: readonly Replicas[],
    bins: readonly Bin[],
    added: NodeView[] = [],
  ): Bin | undefined {
    // Green must hold every pod, so none may count on preempting another.
    const pod = { ...replica, priority: -Infinity, hasOtherScheduler: false };
    const volumes = this.#packing.volumesOf(pod);
    const volumesByPod = new Map([[pod.uid, volumes]]);
    const alone = hasTopologyRules(pod) ? { ...pod, spread: [], antiAffinity: [] } : pod;
    const isFree = ({ node, pods }: Bin): boolean =>
      fitOf(alone, node, { nodes: [node], podsByNode: new Map([[node.name, pods]]), volumesByPod }) !== "does-not-fit";
    if (!hasTopologyRules(pod) && peers.length === 0)
      return bins.find((bin) => hasRoomFor(pod, bin.room) && isFree(bin));

    const held = Map.groupBy(
      peers.flatMap(({ placed }) => placed),
      ({ node }) => node,
    );
    const domains = pod.spread && [
      ...this.#byLook.values().flatMap((alike) =>
        alike
          .values()
          .filter((node) => !held.has(node))
          .take(1),
      ),
      ...this.#bystanders.filter((node) => node.cordoned || misfitOf(pod, volumes, node)),
    ];
    const judge = judgeFor(pod, {
      nodes: [...held.keys(), ...added, ...(domains ?? [])],
      podsByNode: new Map(held.entries().map(([{ name }, placed]) => [name, placed.map((each) => each.pod)])),
      peers: [],
      volumesByPod,
    });
    return bins.find((bin) => hasRoomFor(pod, bin.room) && judge(bin.node).fit !== "does-not-fit" && isFree(bin));
  }

  /** Launches nodes, zone by zone as AWS would, up to one that takes the pod. It launches none if none would. */
  #launchFor(pod: PodView, peers: readonly Replicas[]): Bin[] {
    const { template, zones } = this.#packing;
    const next = (zone: string): Bin => binOf({ ...template, node: shapeLike(template.node, `+${this.count}`, zone) });
    const suitable = zones.filter((zone) => {
      const bin = next(zone);
      return this.#firstFit(pod, peers, [bin], [bin.node]);
    });
    const launched: Bin[] = [];
    while (suitable.length > 0) {
      const [zone = ""] = emptiestZones(this.#byZone);
      const bin = next(zone);
      this.#add(bin);
      launched.push(bin);
      if (suitable.includes(zone)) break;
    }
    return launched;
  }

  place(replicas: readonly PodView[], least: Resources): void {
    const [model] = replicas;
    if (model === undefined) return;
    const own = this.#replicasLike(model);
    const others = hasTopologyRules(model) ? [...this.#replicas.values()] : this.#repelling;
    const peers = others.filter((other) => arePeers(model, other.model));
    const smallest = { ...model, requests: least };
    this.#open = this.#open.filter(({ room }) => hasRoomFor(smallest, room));
    let roomy = this.#open.filter(({ room }) => hasRoomFor(model, room));
    for (const replica of replicas) {
      const pod = replica.stopping ? { ...replica, stopping: undefined } : replica;
      let bin = this.#firstFit(pod, peers, roomy);
      if (bin === undefined) {
        const launched = this.#launchFor(pod, peers);
        roomy = [...roomy.filter(({ room }) => hasRoomFor(model, room)), ...launched];
        bin = launched.at(-1);
      }
      if (bin === undefined) continue;
      bin.pods.push(pod);
      bin.room = roomLeft(bin.room, [pod]);
      own.placed.push({ pod, node: bin.node });
    }
  }
}

/** First fit. A pod that no launched node would take is left out: no number of nodes would help it. */
export function nodesToAdd(packing: Packing): number {
  const bins = new Bins(packing);
  const least = packing.pods.reduce(
    (so, { requests }) => combine(so, requests, Math.min),
    packing.template.node.allocatable,
  );
  for (const replicas of inPackingOrder(packing, bins.likenessOf)) bins.place(replicas, least);
  return bins.count - packing.targets.length;
}
