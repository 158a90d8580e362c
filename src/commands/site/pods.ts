import type { NodeView, PodView, Selector } from "../../core/cluster.ts";
import type { SurgeSurroundings } from "../../core/drain/surge.ts";
import type { Looked } from "../../core/drain/view.ts";
import type { Cluster } from "../../core/ports.ts";

/** Past this many nodes, one paged list of every pod is cheaper than a list for each. */
const MOST_NODE_LISTS = 200;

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

export interface Reader extends SurgeSurroundings {
  volumePlacements(pod: PodView): (readonly Selector[])[];
  podsMatching(namespace: string, selector: Selector): readonly PodView[];
}

/** Runs a pure function until it has been given everything that it asks for, and returns its last result. */
export async function withReads<Result>(cluster: Cluster, compute: (reader: Reader) => Result): Promise<Result> {
  const answers = new Map<string, unknown>();
  let reads: Promise<unknown>[] = [];
  function look<Value>(key: string, read: () => Promise<Value>): Looked<Value> {
    if (!answers.has(key)) {
      answers.set(key, "pending");
      reads.push(read().then((value) => answers.set(key, value)));
    }
    return answers.get(key) as Looked<Value>;
  }
  const listed = <Item>(answer: Looked<Item[]>): Item[] => (typeof answer === "string" ? [] : answer);
  const claim: Reader["claim"] = (namespace, name) =>
    look(`claim ${namespace}/${name}`, () => cluster.claim(namespace, name));
  const reader: Reader = {
    claim,
    workload: (namespace, owner) => look(`workload ${owner.uid}`, () => cluster.workload(namespace, owner)),
    deployment: (namespace, name) => look(`deployment ${namespace}/${name}`, () => cluster.deployment(namespace, name)),
    services: (namespace) => look(`services ${namespace}`, () => cluster.services(namespace)),
    volumePlacements: ({ namespace, claimNames }) =>
      claimNames.map((name) => {
        const found = claim(namespace, name);
        const volumeName = typeof found === "object" ? found.volumeName : undefined;
        return volumeName ? listed(look(`volume ${volumeName}`, () => cluster.volumePlacement(volumeName))) : [];
      }),
    podsMatching: (namespace, selector) =>
      listed(
        look(
          `pods ${namespace} ${JSON.stringify(selector)}`,
          async () => (await cluster.pods({ on: "labels", namespace, selector }).list("cached")).items,
        ),
      ),
  };
  for (;;) {
    const result = compute(reader);
    if (reads.length === 0) return result;
    await Promise.all(reads);
    reads = [];
  }
}
