import { withUnreadableSetAside } from "../../../src/core/controls/unreadable.ts";
import type { PodView, Versioned } from "../../../src/core/model/cluster.ts";
import { ApiError } from "../../../src/core/model/errors.ts";
import type { Cluster, Collection, PodQuery } from "../../../src/core/model/ports.ts";
import { matches } from "../../../src/core/scheduling/selectors.ts";
import { SECOND } from "./clock.ts";
import type { Replica } from "./replica.ts";
import type { Revision, Store } from "./store.ts";

/** As in the adapter: the server ends a watch after the first, and the client cuts a silent one after the second. */
const WATCH_MS = 30 * SECOND;
const WATCH_CUT_MS = 35 * SECOND;

function collectionOf<Item extends Versioned>(
  replica: Replica,
  resource: string,
  store: Store<Item>,
  scope: object = {},
  includes: (item: Item) => boolean = () => true,
  key?: string,
): Collection<Item> {
  const { clock, world } = replica;
  const { faults } = world;
  return {
    list: (freshness) =>
      replica.call("kubernetes", `list ${resource}`, { ...scope, freshness }, () => {
        const { items, version } = store.snapshot(freshness === "cached" ? faults.watchLagMs() : 0, key);
        return { items: items.filter(includes), version };
      }),

    async watch(version, onChange, signal) {
      await replica.call("kubernetes", `watch ${resource}`, scope, () => undefined);
      if (signal.aborted) return "closed";
      if (faults.watchFault() === "expire") return "expired";
      return new Promise((resolve, reject) => {
        let seen = Number(version);
        let lastDueMs = 0;
        let undelivered = 0;
        let isBroken = false;
        let isOver = false;
        const hasBroken = () => {
          isBroken ||= faults.watchFault() === "silence" || faults.isCutOff(replica);
          return isBroken;
        };
        const forward = ({ version, before, after }: Revision<Item>) => {
          const put = after && includes(after) ? after : undefined;
          const item = put ?? (before && includes(before) ? { ...before, version: String(version) } : undefined);
          if (item === undefined || hasBroken()) return;
          lastDueMs = Math.max(lastDueMs, clock.now() + faults.watchLagMs());
          undelivered++;
          clock.after(lastDueMs - clock.now(), () => {
            undelivered--;
            if (isOver) return;
            seen = version;
            onChange({ kind: put ? "put" : "delete", item });
          });
        };
        const end = (outcome: "closed" | Error) => {
          isOver = true;
          stopListening();
          signal.removeEventListener("abort", close);
          if (outcome instanceof Error) reject(outcome);
          else resolve(outcome);
        };
        const close = () => end("closed");
        signal.addEventListener("abort", close);
        const stopListening = store.listen(key, forward);
        for (const revision of store.history.slice(seen)) forward(revision);
        clock.after(WATCH_MS, () => {
          if (isOver) return;
          if (!hasBroken()) {
            // A frozen process gets its events after they were due, and a bookmark must not overtake them.
            if (undelivered === 0) onChange({ kind: "bookmark", version: String(store.version) });
            return close();
          }
          const failure = { service: "kubernetes", action: `watch ${resource}`, kind: "unavailable", code: "Timeout" };
          clock.after(WATCH_CUT_MS - WATCH_MS, () => end(new ApiError(failure as never, "the watch went silent")));
        });
      });
    },
  };
}

function isIn(query: PodQuery, pod: PodView) {
  if (query.on === "labels") return pod.namespace === query.namespace && matches(query.selector, pod.labels);
  if (query.on === "any-node")
    return (!query.phase || pod.phase === "pending") && matches(query.selector ?? [], pod.labels);
  return pod.nodeName === (query.on === "node" ? query.nodeName : undefined);
}

function keyOf(query: PodQuery) {
  if (query.on === "node" || query.on === "no-node") return `node ${query.on === "node" ? query.nodeName : undefined}`;
  const apps = query.on === "labels" ? query.selector.find(({ key }) => key === "app")?.values : undefined;
  return apps?.length === 1 ? `app ${apps[0]}` : undefined;
}

/** A new port is one more line here, over a `Store` or a method of `ApiServer`. */
export function clusterPort(replica: Replica): Cluster {
  const { api, workloads, disks, faults } = replica.world;
  const call = <Reply>(action: string, input: object, serve: () => Reply) =>
    replica.call("kubernetes", action, input, serve);
  return {
    nodes: collectionOf(replica, "nodes", api.nodes),
    budgets: collectionOf(replica, "budgets", api.budgets),
    pods: (query) => collectionOf(replica, "pods", api.pods, query, (pod) => isIn(query, pod), keyOf(query)),
    node: (name) => call("get nodes", { name }, () => api.nodeNamed(name)),
    pod: (_, name) => call("get pods", { name }, () => api.pods.all().find((pod) => pod.name === name)),
    daemonSets: () => call("list daemonsets", {}, () => workloads.daemonSets()),
    attachments: collectionOf(replica, "volumeattachments", api.attachments),
    workload: (_, { name }) => call("get replicasets", { name }, () => workloads.replicaSet(name)),
    volumes: collectionOf(replica, "persistentvolumes", api.volumes),
    namespace: (name) => call("get namespaces", { name }, () => api.namespace),
    deployment: (_, { name }) => call("get deployments", { name }, () => workloads.deployment(name)),
    job: (_, { name }) => call("get jobs", { name }, () => workloads.job(name)),
    claim: (_, name) => call("get claims", { name }, () => disks.claim(name)),
    volumePlacement: (name) => call("get volumes", { name }, () => disks.placementOf(name)),
    services: () => call("list services", {}, () => workloads.services()),
    servicesByNamespace: () => call("list services", {}, () => new Map()),
    quotas: () => call("list resourcequotas", {}, () => workloads.quotas()),
    patchPod: ({ name, uid }, patch) => call("patch pods", { name, uid }, () => api.patchPod(uid, patch)),
    patchNode: (node, patch) =>
      call(patch.conditions ? "patch nodes/status" : "patch nodes", { name: node.name, node, patch }, () =>
        api.patchNode(node, patch),
      ),
    evict({ name, uid }) {
      const send = () => call("evict pods", { name, uid }, () => api.evict(uid));
      if (faults.evictionQueueMs() === 0) return send();
      return new Promise<void>((resolve) => replica.clock.after(faults.evictionQueueMs(), resolve)).then(send);
    },
    deletePod: ({ name, uid }) => call("delete pods", { name, uid }, () => api.deletePod(uid)),
    readLease: (name) =>
      call("get leases", { name }, () => {
        const lease = api.leases.get(name ?? faults.leaseOf(replica));
        return lease && withUnreadableSetAside(lease);
      }),
    writeLease: (lease, over, name) =>
      call("update leases", { name }, () => api.writeLease(name ?? faults.leaseOf(replica), lease, over)),
  };
}
