import type { PodView, Versioned } from "../../../src/core/cluster.ts";
import { ApiError } from "../../../src/core/errors.ts";
import type { Cluster, Collection, PodQuery } from "../../../src/core/ports.ts";
import { matches } from "../../../src/core/selectors.ts";
import { SECOND } from "./clock.ts";
import type { Replica } from "./replica.ts";
import type { Revision, Store } from "./store.ts";
import { volumeOf } from "./volumes.ts";

/** As in the adapter: the server ends a watch after the first, and the client cuts a silent one after the second. */
const WATCH_MS = 30 * SECOND;
const WATCH_CUT_MS = 35 * SECOND;

function collectionOf<Item extends Versioned>(
  replica: Replica,
  resource: string,
  store: Store<Item>,
  scope: object = {},
  includes: (item: Item) => boolean = () => true,
): Collection<Item> {
  const { clock, world } = replica;
  const { faults } = world;
  return {
    list: (freshness) =>
      replica.call("kubernetes", `list ${resource}`, { ...scope, freshness }, () => {
        const { items, version } = store.snapshot(freshness === "cached" ? faults.watchLagMs() : 0);
        return { items: items.filter(includes), version };
      }),

    async watch(version, onChange, signal) {
      await replica.call("kubernetes", `watch ${resource}`, scope, () => undefined);
      if (signal.aborted) return "closed";
      if (faults.watchFault() === "expire") return "expired";
      return new Promise((resolve, reject) => {
        let seen = Number(version);
        let lastDueMs = 0;
        let isBroken = false;
        const hasBroken = () => {
          isBroken ||= faults.watchFault() === "silence" || faults.isCutOff(replica);
          return isBroken;
        };
        const forward = ({ version, before, after }: Revision<Item>) => {
          const put = after && includes(after) ? after : undefined;
          const item = put ?? (before && includes(before) ? { ...before, version: String(version) } : undefined);
          if (item === undefined || hasBroken()) return;
          lastDueMs = Math.max(lastDueMs, clock.now() + faults.watchLagMs());
          clock.after(lastDueMs - clock.now(), () => {
            if (!store.listeners.has(forward)) return;
            seen = version;
            onChange({ kind: put ? "put" : "delete", item });
          });
        };
        const end = (outcome: "closed" | Error) => {
          store.listeners.delete(forward);
          signal.removeEventListener("abort", close);
          if (outcome instanceof Error) reject(outcome);
          else resolve(outcome);
        };
        const close = () => end("closed");
        signal.addEventListener("abort", close);
        store.listeners.add(forward);
        for (const revision of store.history.slice(seen)) forward(revision);
        clock.after(WATCH_MS, () => {
          if (!store.listeners.has(forward)) return;
          if (!hasBroken()) return close();
          const failure = { service: "kubernetes", action: `watch ${resource}`, kind: "unavailable", code: "Timeout" };
          clock.after(WATCH_CUT_MS - WATCH_MS, () => end(new ApiError(failure as never, "the watch went silent")));
        });
      });
    },
  };
}

function isIn(query: PodQuery, pod: PodView) {
  if (query.on === "labels") return pod.namespace === query.namespace && matches(query.selector, pod.labels);
  if (query.on === "any-node") return query.phase === undefined || pod.phase === "pending";
  return pod.nodeName === (query.on === "node" ? query.nodeName : undefined);
}

/** A new port is one more line here, over a `Store` or a method of `ApiServer`. */
export function clusterPort(replica: Replica): Cluster {
  const { api, workloads, faults } = replica.world;
  const call = <Reply>(action: string, input: object, serve: () => Reply) =>
    replica.call("kubernetes", action, input, serve);
  return {
    nodes: collectionOf(replica, "nodes", api.nodes),
    budgets: collectionOf(replica, "budgets", api.budgets),
    pods: (query) => collectionOf(replica, "pods", api.pods, query, (pod) => isIn(query, pod)),
    node: (name) => call("get nodes", { name }, () => api.nodeNamed(name)),
    pod: (_, name) => call("get pods", { name }, () => api.pods.all().find((pod) => pod.name === name)),
    daemonSets: () => call("list daemonsets", {}, () => workloads.daemonSets()),
    attachments: collectionOf(replica, "volumeattachments", api.attachments),
    workload: (_, { name }) => call("get replicasets", { name }, () => workloads.replicaSet(name)),
    deployment: (_, name) => call("get deployments", { name }, () => ({ recreates: false, paused: false })),
    claim: (_, name) => call("get claims", { name }, () => ({ volumeName: volumeOf(name), shareable: false })),
    // No volume here is tied to a zone, and no app has a Service.
    volumePlacement: (name) => call("get volumes", { name }, () => []),
    services: () => call("list services", {}, () => []),
    patchPod: ({ name, uid }, patch) => call("patch pods", { name, uid }, () => api.patchPod(uid, patch)),
    patchNode: (node, patch) => call("patch nodes", { name: node.name, node, patch }, () => api.patchNode(node, patch)),
    evict: ({ name, uid }) => call("evict pods", { name, uid }, () => api.evict(uid)),
    deletePod: ({ name, uid }) => call("delete pods", { name, uid }, () => api.deletePod(uid)),
    readLease: () => call("get leases", {}, () => api.leases.get(faults.leaseOf(replica))),
    writeLease: (lease, over) => call("update leases", {}, () => api.writeLease(faults.leaseOf(replica), lease, over)),
  };
}
