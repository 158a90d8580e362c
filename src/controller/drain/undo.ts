import { recordOf } from "../../core/drain/record.ts";
import { handBackPatch, surgeOf } from "../../core/drain/surge-record.ts";
import type { NodeView, PodView } from "../../core/model/cluster.ts";
import type { Group } from "../../core/model/fleet.ts";
import type { Cluster, Ports } from "../../core/model/ports.ts";

/** Gives surged pods back to their ReplicaSets, on a node that is not going to be emptied after all. */
export async function unsurgePodsOn(
  node: NodeView,
  cluster: Cluster,
  isKept = (_: PodView): boolean => false,
): Promise<void> {
  const { items } = await cluster.pods({ on: "node", nodeName: node.name }).list("consistent");
  for (const pod of items) {
    const record = surgeOf(pod);
    if (record !== undefined && pod.stopping === undefined && !isKept(pod))
      await cluster.patchPod(pod, handBackPatch(record, "undone", record.at));
  }
}

/**
 * Undoes what a drain did beyond the Node itself. A Node can write its own record, so it rejoins only balancers that
 * are attached to its group or hold another node of this cluster.
 */
export async function undoDrain(
  node: NodeView,
  group: Group | undefined,
  isClusterNode: (instanceId: string) => boolean,
  {
    cluster,
    balancers,
    verdicts,
  }: Pick<Ports, "cluster" | "balancers"> & { verdicts?: { brakes: { answersFor(pod: PodView): boolean } } },
): Promise<void> {
  const record = recordOf(node);
  if (record?.drainStartedAt === undefined) return;
  await unsurgePodsOn(node, cluster, verdicts?.brakes.answersFor);
  for (const { balancer, port } of record.deregistered ?? []) {
    const isBelieved =
      group?.balancerIds.includes(balancer) ||
      (await balancers.targets(balancer)).some(({ instanceId }) => isClusterNode(instanceId));
    if (isBelieved) await balancers.register(balancer, record.instanceId, port);
  }
}
