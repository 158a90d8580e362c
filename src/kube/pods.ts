import type { V1Pod, V1PodCondition, V1PodSpec } from "@kubernetes/client-node";
import PQueue from "p-queue";
import type { PodView, Resources } from "../core/cluster.ts";
import type { Cluster, Collection, EvictionAnswer, PodPatch, PodQuery } from "../core/ports.ts";
import { plainText } from "../core/text.ts";
import { SECOND_MS } from "../core/time.ts";
import { collectionOf, type Source } from "./collection.ts";
import type { Connection, Status } from "./connection.ts";
import {
  annotationsOf,
  controllerOf,
  identityOf,
  placementOf,
  resourcesOf,
  selectorText,
  timeMsOf,
  type Wire,
} from "./wire.ts";

const SYSTEM_CRITICAL_PRIORITY = 2_000_000_000;
/** On an etcd too old for consistent reads from the cache, each scans every pod; many at once would all time out. */
const MOST_CONSISTENT_LISTS = 4;
const DEFAULT_GRACE_SECONDS = 30;

/** Sidecars run beside the containers; other init containers run before them, one at a time. */
function requestsOf(spec: Wire<V1PodSpec> | undefined): Resources {
  const { sidecars = [], steps = [] } = Object.groupBy(spec?.initContainers ?? [], ({ restartPolicy }) =>
    restartPolicy === "Always" ? "sidecars" : "steps",
  );
  const lasting = [...(spec?.containers ?? []), ...sidecars].map(({ resources }) => resourcesOf(resources?.requests));
  const passing = steps.map(({ resources }) => resourcesOf(resources?.requests));
  const need = (key: keyof Resources): number =>
    Math.max(
      lasting.reduce((sum, each) => sum + each[key], 0),
      ...passing.map((each) => each[key]),
    );
  return { cpuMillis: need("cpuMillis"), memoryBytes: need("memoryBytes"), pods: 1 };
}

export function slimPod({ metadata, spec, status }: Wire<V1Pod>): PodView {
  const condition = (wanted: string): Wire<V1PodCondition> | undefined =>
    status?.conditions?.find(({ type }) => type === wanted);
  const scheduled = condition("PodScheduled");
  const containers = status?.containerStatuses ?? [];
  const allContainers = [...(status?.initContainerStatuses ?? []), ...containers];
  const dueAtMs = timeMsOf(metadata?.deletionTimestamp);
  const volumes = spec?.volumes ?? [];
  const isFinished = status?.phase === "Succeeded" || status?.phase === "Failed";
  return {
    ...identityOf(metadata),
    namespace: metadata?.namespace ?? "",
    nodeName: spec?.nodeName || undefined,
    labels: metadata?.labels ?? {},
    annotations: annotationsOf(metadata),
    owner: controllerOf(metadata),
    createdAtMs: timeMsOf(metadata?.creationTimestamp),
    phase: isFinished ? "finished" : status?.phase === "Pending" ? "pending" : "running",
    ready: condition("Ready")?.status === "True",
    mirror: metadata?.annotations?.["kubernetes.io/config.mirror"] !== undefined,
    critical: (spec?.priority ?? 0) >= SYSTEM_CRITICAL_PRIORITY,
    graceMs: (spec?.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS) * SECOND_MS,
    stopping: dueAtMs
      ? { dueAtMs, sinceMs: dueAtMs - (metadata?.deletionGracePeriodSeconds ?? 0) * SECOND_MS }
      : undefined,
    containersExited: containers.length > 0 && allContainers.every(({ state }) => state?.terminated !== undefined),
    waitingReason: allContainers.find(({ state }) => state?.waiting)?.state?.waiting?.reason,
    unschedulable:
      scheduled?.reason === "Unschedulable" && !spec?.nodeName
        ? { sinceMs: timeMsOf(scheduled.lastTransitionTime), message: plainText(scheduled.message ?? "") }
        : undefined,
    finalizers: metadata?.finalizers ?? [],
    tolerations: spec?.tolerations ?? [],
    placement: placementOf(spec),
    requests: requestsOf(spec),
    usesEmptyDir: volumes.some(({ emptyDir }) => emptyDir !== undefined),
    usesHostPorts:
      !!spec?.hostNetwork || !!spec?.containers.some(({ ports }) => ports?.some(({ hostPort }) => hostPort)),
    claimNames: volumes.flatMap(({ persistentVolumeClaim, ephemeral, name }) =>
      ephemeral ? [`${metadata?.name}-${name}`] : persistentVolumeClaim ? [persistentVolumeClaim.claimName] : [],
    ),
  };
}

function pathOf({ namespace, name }: { namespace: string; name: string }): string {
  return `/api/v1/namespaces/${namespace}/pods/${name}`;
}

function scopeOf(query: PodQuery): Pick<Source<unknown, unknown>, "path" | "query"> {
  if (query.on === "labels") {
    return {
      path: `/api/v1/namespaces/${query.namespace}/pods`,
      query: { labelSelector: selectorText(query.selector) },
    };
  }
  if (query.on === "any-node")
    return { path: "/api/v1/pods", query: { fieldSelector: query.phase && `status.phase=${query.phase}` } };
  const fieldSelector = query.on === "node" ? `spec.nodeName=${query.nodeName}` : "spec.nodeName=,status.phase=Pending";
  return { path: "/api/v1/pods", query: { fieldSelector } };
}

/** Undefined for a status that says nothing about this pod, such as throttling or a missing permission. */
export function evictionAnswerOf({ code, message = "", details }: Status): EvictionAnswer | undefined {
  const causes = (details?.causes ?? []).map(({ reason }) => reason);
  // First, because a webhook may deny with any status and any words.
  if (causes.includes("NamespaceTerminating") || /admission webhook .* denied|AdmissionPolicy/.test(message))
    return { kind: "refused", message: plainText(message, 300) };
  if (code === 404 || (code === 409 && /UID/.test(message))) return { kind: "gone" };
  if (causes.includes("DisruptionBudget") || (code === 403 && /disruption.?budget/i.test(message)))
    return { kind: "budget" };
  if (code === 500 && /more than one PodDisruptionBudget/.test(message)) return { kind: "overlap" };
  return undefined;
}

export function podPorts(connection: Connection): Pick<Cluster, "pods" | "pod" | "evict" | "deletePod" | "patchPod"> {
  const consistentLists = new PQueue({ concurrency: MOST_CONSISTENT_LISTS });
  return {
    pods(query: PodQuery): Collection<PodView> {
      const { list, watch } = collectionOf(connection, { resource: "pods", ...scopeOf(query), slim: slimPod });
      return {
        watch,
        list: (freshness) => (freshness === "cached" ? list(freshness) : consistentLists.add(() => list(freshness))),
      };
    },

    async pod(namespace: string, name: string): Promise<PodView | undefined> {
      const raw = await connection.get<Wire<V1Pod>>({ action: "get pods", path: pathOf({ namespace, name }) });
      return raw && slimPod(raw);
    },

    async evict({ namespace, name, uid }: PodView): Promise<EvictionAnswer> {
      const reply = await connection.call({
        action: "create pods/eviction",
        method: "POST",
        path: `${pathOf({ namespace, name })}/eviction`,
        // A StatefulSet reuses names; the UID keeps us from evicting the successor.
        body: {
          apiVersion: "policy/v1",
          kind: "Eviction",
          metadata: { namespace, name },
          deleteOptions: { preconditions: { uid } },
        },
        expect: (status) => evictionAnswerOf(status) !== undefined,
      });
      return (!reply.ok && evictionAnswerOf(reply.status)) || { kind: "accepted" };
    },

    async patchPod(pod: PodView, patch: PodPatch): Promise<PodView | undefined> {
      const reply = await connection.call<Wire<V1Pod>>({
        action: "patch pods",
        method: "PATCH",
        path: pathOf(pod),
        // A uid cannot be changed, so naming it makes the patch fail on a namesake.
        body: { metadata: { uid: pod.uid, ...patch } },
        expect: ({ code, message = "" }) => code === 404 || /\buid\b/i.test(message),
      });
      return reply.ok ? slimPod(reply.body) : undefined;
    },

    async deletePod(pod: PodView): Promise<void> {
      await connection.call({
        action: "delete pods",
        method: "DELETE",
        path: pathOf(pod),
        body: { apiVersion: "v1", kind: "DeleteOptions", preconditions: { uid: pod.uid } },
        expect: ({ code }) => code === 404 || code === 409,
      });
    },
  };
}
