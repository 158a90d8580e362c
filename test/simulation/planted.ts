/** Bugs, each planted by coming between the controller and its ports. */

import { recordOf } from "../../src/core/drain/record.ts";
import type { DeploymentView, NodeView, PodView, Versioned } from "../../src/core/model/cluster.ts";
import type { Collection, Ports } from "../../src/core/model/ports.ts";
import { isFenced } from "./checker/facts.ts";
import { MINUTE } from "./world/clock.ts";
import type { World } from "./world/world.ts";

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

/** A pod that stops being Ready seems to have done so just after its start. */
export function timeFailuresFromTheStart(ports: Ports): Ports {
  const { cluster } = ports;
  const backdated = (pod: PodView) =>
    pod.ready ? pod : { ...pod, readyChangedAtMs: Math.min(pod.readyChangedAtMs, pod.startedAtMs + 3000) };
  const pods: typeof cluster.pods = (query) => {
    const real = cluster.pods(query);
    const watch: typeof real.watch = (version, onChange, signal) =>
      real.watch(
        version,
        (change) => onChange("item" in change ? { ...change, item: backdated(change.item) } : change),
        signal,
      );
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

/** A Deployment that is recreated gets no copy. */
export const skipTheCopy = misreading(() => ({ recreates: true }));

export const ignoreMaxSurge = misreading(() => ({ maxSurge: { percent: 100 } }));

/** Whatever a node is still held for after `--room-timeout` is evicted. */
export function giveUpAfterTimeout(ports: Ports, { api, clock, policy }: World): Ports {
  const { cluster } = ports;
  const giveUpOn = ({ uid, name }: NodeView) => {
    const node = api.nodes.get(uid);
    const pods = node && isFenced(node) ? api.podsOn(name) : [];
    for (const pod of pods)
      if (/ReplicaSet|Deployment|Rollout/.test(pod.owner?.kind ?? "")) cluster.evict(pod).catch(() => {});
  };
  const patchNode: typeof cluster.patchNode = (node, patch) => {
    if (patch.labels) clock.after(Math.max(policy.roomTimeoutMs, MINUTE), () => giveUpOn(node));
    return cluster.patchNode(node, patch);
  };
  return { ...ports, cluster: { ...cluster, patchNode } };
}

function misseen<Item extends Versioned>(real: Collection<Item>, missee: (item: Item) => Item): Collection<Item> {
  return {
    list: (freshness) => real.list(freshness).then(({ items, version }) => ({ items: items.map(missee), version })),
    watch: (version, onChange, signal) =>
      real.watch(
        version,
        (change) => onChange("item" in change ? { ...change, item: missee(change.item) } : change),
        signal,
      ),
  };
}

export function misseeingPods(missee: (pod: PodView) => Partial<PodView> | false) {
  return (ports: Ports): Ports => {
    const pods: Ports["cluster"]["pods"] = (query) =>
      misseen(ports.cluster.pods(query), (pod) => ({ ...pod, ...missee(pod) }));
    return { ...ports, cluster: { ...ports.cluster, pods } };
  };
}

/** Every volume is taken for one that any node can mount, and its pod for one that has found a node. */
export function overlookLocalVolumes(ports: Ports): Ports {
  const volumes = misseen(ports.cluster.volumes, (volume) => ({ ...volume, placement: [], isOnHost: false }));
  const blind = misseeingPods(
    ({ claimNames, nodeName = "elsewhere" }) =>
      claimNames.length > 0 && { claimNames: [], nodeName, unschedulable: undefined },
  )(ports);
  return { ...blind, cluster: { ...blind.cluster, volumes } };
}

export const overlookHostPaths = misseeingPods(() => ({ writtenHostPath: undefined }));

/** A pod with no node is taken to have one. */
export const releaseBeforePodsHaveAPlace = misseeingPods(
  ({ nodeName }) => nodeName === undefined && { nodeName: "elsewhere", unschedulable: undefined },
);

/** A pod that runs to completion is taken for one that would be started again. */
export const overlookWork = misseeingPods(() => ({ runsToCompletion: false }));

/** A PDB's eviction is never asked for again once it has been refused, so the hold outlasts its cause. */
export function holdForEver(ports: Ports): Ports {
  const { cluster } = ports;
  const refused = new Set<string>();
  const evict: typeof cluster.evict = async (pod, isUrgent) => {
    const answer = refused.has(pod.uid) ? ({ kind: "budget" } as const) : await cluster.evict(pod, isUrgent);
    if (answer.kind === "budget") refused.add(pod.uid);
    return answer;
  };
  return { ...ports, cluster: { ...cluster, evict } };
}
