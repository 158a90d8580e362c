/** Bugs, each planted by coming between the controller and its ports. */

import { recordOf } from "../../src/core/drain/record.ts";
import type { DeploymentView, NodeView, PodView, Versioned } from "../../src/core/model/cluster.ts";
import type { Collection, Ports } from "../../src/core/model/ports.ts";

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

/** Among an app's pods, a Terminating one still counts as serving, under a uid that no eviction has named. */
export function overlookOtherEvictions(ports: Ports): Ports {
  const { cluster } = ports;
  const doubleOf = (pod: PodView) => ({ ...pod, uid: `double-of-${pod.uid}`, stopping: undefined });
  const pods: typeof cluster.pods = (query) => {
    const real = cluster.pods(query);
    if (query.on !== "labels") return real;
    const watch: typeof real.watch = (version, onChange, signal) => {
      const twice: typeof onChange = (change) => {
        onChange(change);
        if ("item" in change && change.item.stopping) onChange({ ...change, item: doubleOf(change.item) });
      };
      return real.watch(version, twice, signal);
    };
    return { ...real, watch };
  };
  return { ...ports, cluster: { ...cluster, pods } };
}

function misreading(misread: (real: DeploymentView) => Partial<DeploymentView>) {
  return (ports: Ports): Ports => {
    const deployment: Ports["cluster"]["deployment"] = async (namespace, name) => {
      const real = await ports.cluster.deployment(namespace, name);
      return real && { ...real, ...misread(real) };
    };
    return { ...ports, cluster: { ...ports.cluster, deployment } };
  };
}

/** Only where a share does not come out even, and then by one pod. */
export const roundMaxUnavailableUp = misreading(({ maxUnavailable, replicas }) =>
  "percent" in maxUnavailable
    ? { maxUnavailable: { count: Math.ceil((replicas * maxUnavailable.percent) / 100) } }
    : {},
);

export const ignoreMinReadySeconds = misreading(() => ({ minReadyMs: 0 }));

/** A paused Deployment gets no copy. */
export const skipTheCopy = misreading(() => ({ paused: true }));
