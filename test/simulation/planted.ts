/** Three bugs, each planted by coming between the controller and its ports. */
import type { NodeView, PodView, Versioned } from "../../src/core/cluster.ts";
import { recordOf } from "../../src/core/drain/record.ts";
import type { Collection, Ports } from "../../src/core/ports.ts";

/** The last look before a release is never taken: the node is presumed empty. */
export function skipFinalCheck(ports: Ports): Ports {
  const pods: Ports["cluster"]["pods"] = (query) => {
    const real = ports.cluster.pods(query);
    const presumed = { items: [] as PodView[], version: "0" };
    let isMirrored = false;
    return {
      ...real,
      list(freshness) {
        // A mirror begins with a cached list. Only the final check begins with a consistent one.
        isMirrored ||= freshness === "cached";
        return isMirrored ? real.list(freshness) : Promise.resolve(presumed);
      },
    };
  };
  return { ...ports, cluster: { ...ports.cluster, pods } };
}

export function treatErrorAsEmpty(ports: Ports): Ports {
  const lenient = <Item extends Versioned>(real: Collection<Item>): Collection<Item> => ({
    ...real,
    list: (freshness) => real.list(freshness).catch(() => ({ items: [], version: "0" })),
  });
  const { cluster } = ports;
  return {
    ...ports,
    cluster: { ...cluster, nodes: lenient(cluster.nodes), pods: (query) => lenient(cluster.pods(query)) },
  };
}

export function neglectQueuedNodes(ports: Ports): Ports {
  const { cluster, fleet } = ports;
  const marked = new Map<string | undefined, NodeView>();
  const patchNode: typeof cluster.patchNode = async (node, patch) => {
    const patched = await cluster.patchNode(node, patch);
    if (patched !== "stale") marked.set(node.instanceId, patched);
    return patched;
  };
  const realHeartbeat = fleet.heartbeat.bind(fleet);
  fleet.heartbeat = async (action) => {
    const node = marked.get(action.instanceId);
    return node && recordOf(node)?.progress?.phase === "queue" ? "accepted" : realHeartbeat(action);
  };
  return { ...ports, cluster: { ...cluster, patchNode } };
}
