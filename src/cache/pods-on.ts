import type { NodeView, PodView } from "../core/model/cluster.ts";
import type { Cluster, Collection, PodQuery } from "../core/model/ports.ts";
import type { Selector } from "../core/model/scheduling.ts";
import { PodSnapshot } from "./pod-snapshot.ts";

/** Past this many nodes, one paged list of every pod is cheaper than a list for each. */
const MOST_NODE_LISTS = 200;

/** For one look at the pods of that many nodes, and at their apps and volumes. If it pays, lists answer for all. */
export async function clusterForLookAt(nodeCount: number, cluster: Cluster): Promise<Cluster> {
  if (nodeCount <= MOST_NODE_LISTS) return cluster;
  const { items, version } = await cluster.pods({ on: "any-node" }).list("consistent");
  const snapshot = new PodSnapshot(items);
  const pods = (query: PodQuery): Collection<PodView> => ({
    ...cluster.pods(query),
    list: async () => ({ items: snapshot.of(query), version }),
  });
  let placements: Promise<Map<string, readonly Selector[]>> | undefined;
  const volumePlacement = async (name: string): Promise<Selector[]> => {
    placements ??= cluster.volumes
      .list("cached")
      .then((all) => new Map(all.items.map((it) => [it.name, it.placement])));
    return [...((await placements).get(name) ?? [])];
  };
  return { ...cluster, pods, volumePlacement };
}

export async function podsOn(nodes: readonly NodeView[], cluster: Cluster): Promise<Map<string, PodView[]>> {
  const lists =
    nodes.length > MOST_NODE_LISTS
      ? [cluster.pods({ on: "any-node" }).list("consistent")]
      : nodes.map(({ name }) => cluster.pods({ on: "node", nodeName: name }).list("cached"));
  const byNode = Map.groupBy(
    (await Promise.all(lists)).flatMap(({ items }) => items),
    ({ nodeName }) => nodeName,
  );
  return new Map(nodes.map(({ name }) => [name, byNode.get(name) ?? []]));
}
