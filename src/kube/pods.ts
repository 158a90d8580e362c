import type { V1Pod, V1PodCondition } from "@kubernetes/client-node";
import PQueue from "p-queue";
import type { PodView } from "../core/model/cluster.ts";
import type { Cluster, Collection, EvictionAnswer, PodPatch, PodQuery } from "../core/model/ports.ts";
import { plainText } from "../core/model/text.ts";
import { SECOND_MS } from "../core/model/time.ts";
import { collectionOf, type Source } from "./collection.ts";
import type { Connection, Status } from "./connection.ts";
import { gatesOf } from "./gates.ts";
import { runOf } from "./jobs.ts";
import { agentOf } from "./pod-agents.ts";
import { resizeOf } from "./resizes.ts";
import { schedulingOf } from "./scheduling.ts";
import { shared } from "./shared.ts";
import { annotationsOf, apiVersionOf, controllerOf, identityOf, selectorText, timeMsOf, type Wire } from "./wire.ts";

const SYSTEM_CRITICAL_PRIORITY = 2_000_000_000;
/** On an etcd too old for consistent reads from the cache, each scans every pod; many at once would all time out. */
const MOST_CONSISTENT_LISTS = 4;
const DEFAULT_GRACE_SECONDS = 30;

/** What the kernel or the machine's own services keep there is no pod's data. */
const SYSTEM_PATH = /^\/(proc|sys|run|var\/run|dev\/shm|lib\/modules|etc\/(localtime|timezone))(\/|$)|\.sock$/;

function writtenHostPathOf({ spec }: Wire<V1Pod>): string | undefined {
  const isWritten = (volume: string): boolean =>
    [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].some(({ volumeMounts }) =>
      volumeMounts?.some(({ name, readOnly }) => name === volume && !readOnly),
    );
  return spec?.volumes?.find(
    ({ name, hostPath }) =>
      hostPath &&
      !["Socket", "CharDevice"].includes(hostPath.type ?? "") &&
      !SYSTEM_PATH.test(hostPath.path) &&
      isWritten(name),
  )?.hostPath?.path;
}

function preStopOf({ spec }: Wire<V1Pod>): Pick<PodView, "hasPreStop" | "preStopSleepMs"> {
  const hooks = spec?.containers.flatMap(({ lifecycle }) => lifecycle?.preStop ?? []) ?? [];
  const sleeps = hooks.flatMap(
    ({ sleep, exec }) => sleep?.seconds ?? /\bsleep (\d+)s?\b/.exec(exec?.command?.join(" ") ?? "")?.[1] ?? [],
  );
  return {
    hasPreStop: hooks.length > 0,
    ...(sleeps.length > 0 && { preStopSleepMs: Math.max(...sleeps.map(Number)) * SECOND_MS }),
  };
}

export function slimPod(raw: Wire<V1Pod>): PodView {
  const { metadata, spec, status } = raw;
  const condition = (wanted: string): Wire<V1PodCondition> | undefined =>
    status?.conditions?.find(({ type }) => type === wanted);
  const scheduled = condition("PodScheduled");
  const containers = status?.containerStatuses ?? [];
  const allContainers = [...(status?.initContainerStatuses ?? []), ...containers];
  const waiting = allContainers.find(({ state }) => state?.waiting)?.state?.waiting;
  const dueAtMs = timeMsOf(metadata?.deletionTimestamp);
  const volumes = spec?.volumes ?? [];
  const isFinished = status?.phase === "Succeeded" || status?.phase === "Failed";
  return {
    ...identityOf(metadata),
    namespace: shared(metadata?.namespace ?? ""),
    nodeName: spec?.nodeName ? shared(spec.nodeName) : undefined,
    labels: shared(metadata?.labels ?? {}),
    annotations: shared(annotationsOf(metadata)),
    owner: shared(controllerOf(metadata)),
    createdAtMs: timeMsOf(metadata?.creationTimestamp),
    phase: isFinished ? "finished" : status?.phase === "Pending" ? "pending" : "running",
    ready: condition("Ready")?.status === "True",
    readyChangedAtMs: timeMsOf(condition("Ready")?.lastTransitionTime),
    mirror: metadata?.annotations?.["kubernetes.io/config.mirror"] !== undefined,
    critical: (spec?.priority ?? 0) >= SYSTEM_CRITICAL_PRIORITY,
    agent: agentOf(raw),
    graceMs: (spec?.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS) * SECOND_MS,
    ...preStopOf(raw),
    stopping: dueAtMs
      ? { dueAtMs, sinceMs: dueAtMs - (metadata?.deletionGracePeriodSeconds ?? 0) * SECOND_MS }
      : undefined,
    containersExited: containers.length > 0 && allContainers.every(({ state }) => state?.terminated !== undefined),
    waitingReason: waiting?.reason,
    ...(waiting?.message && { waitingMessage: plainText(waiting.message, 300) }),
    unschedulable:
      scheduled?.reason === "Unschedulable" && !spec?.nodeName
        ? { sinceMs: timeMsOf(scheduled.lastTransitionTime), message: plainText(scheduled.message ?? "") }
        : undefined,
    finalizers: shared(metadata?.finalizers ?? []),
    ...shared(schedulingOf(raw)),
    ...resizeOf(raw),
    ...gatesOf(raw),
    ...runOf(raw),
    usesEmptyDir: volumes.some(({ emptyDir }) => emptyDir !== undefined),
    writtenHostPath: writtenHostPathOf(raw),
    usesHostPorts:
      !!spec?.hostNetwork || !!spec?.containers.some(({ ports }) => ports?.some(({ hostPort }) => hostPort)),
    claimNames: shared(
      volumes.flatMap(({ persistentVolumeClaim, ephemeral, name }) =>
        ephemeral ? [`${metadata?.name}-${name}`] : persistentVolumeClaim ? [persistentVolumeClaim.claimName] : [],
      ),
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
  if (query.on === "any-node") {
    const labelSelector = query.selector && selectorText(query.selector);
    return {
      path: "/api/v1/pods",
      query: { labelSelector, fieldSelector: query.phase && `status.phase=${query.phase}` },
    };
  }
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

/** The pod is gone, or a namesake has its place. A webhook can deny with any code and words, but gives no such details. */
export function isAnotherPod({ code, details }: Status): boolean {
  if (code === 404) return details?.kind === "pods";
  return code === 422 && (details?.causes ?? []).some(({ field }) => field === "metadata.uid");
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

    async evict({ namespace, name, uid }: PodView, isUrgent?: () => boolean): Promise<EvictionAnswer> {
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
        isUrgent,
      });
      return (!reply.ok && evictionAnswerOf(reply.status)) || { kind: "accepted" };
    },

    async patchPod(pod: PodView, { owner, ...patch }: PodPatch): Promise<PodView | undefined> {
      const ownerReferences = [{ apiVersion: apiVersionOf(owner), controller: true, ...owner }];
      const reply = await connection.call<Wire<V1Pod>>({
        action: "patch pods",
        method: "PATCH",
        path: pathOf(pod),
        // A uid cannot be changed, so naming it makes the patch fail on a namesake.
        body: { metadata: { uid: pod.uid, ownerReferences, ...patch } },
        expect: isAnotherPod,
      });
      return reply.ok ? slimPod(reply.body) : undefined;
    },

    async deletePod(pod: PodView, isUrgent?: () => boolean): Promise<void> {
      await connection.call({
        action: "delete pods",
        method: "DELETE",
        path: pathOf(pod),
        body: { apiVersion: "v1", kind: "DeleteOptions", preconditions: { uid: pod.uid } },
        expect: ({ code }) => code === 404 || code === 409,
        isUrgent,
      });
    },
  };
}
