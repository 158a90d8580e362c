import type { NodeView } from "../../core/cluster.ts";
import { surgeOf, unsurgePatch } from "../../core/drain/surge-record.ts";
import type { Cluster } from "../../core/ports.ts";

/** Gives surged pods back to their ReplicaSets, on a node that is not going to be emptied after all. */
export async function unsurgePodsOn(node: NodeView, cluster: Cluster): Promise<void> {
  const { items } = await cluster.pods({ on: "node", nodeName: node.name }).list("consistent");
  for (const pod of items) {
    const record = surgeOf(pod);
    if (record !== undefined && pod.stopping === undefined) await cluster.patchPod(pod, unsurgePatch(record));
  }
}
