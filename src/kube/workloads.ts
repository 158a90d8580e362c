import type {
  V1DaemonSet,
  V1Namespace,
  V1PodDisruptionBudget,
  V1PodTemplateSpec,
  V1ReplicationController,
  V1Service,
  V1StatefulSet,
} from "@kubernetes/client-node";
import type {
  BudgetFault,
  BudgetView,
  DaemonSetView,
  NamespaceView,
  Owner,
  ServiceView,
  WorkloadView,
} from "../core/model/cluster.ts";
import type { Cluster } from "../core/model/ports.ts";
import { plainText } from "../core/model/text.ts";
import { SECOND_MS } from "../core/model/time.ts";
import { selectorFor } from "../core/scheduling/selectors.ts";
import { collectionOf, listAll } from "./collection.ts";
import type { Call, Connection } from "./connection.ts";
import { resizablePartsOf } from "./resizes.ts";
import { annotationsOf, controllerOf, identityOf, placementOf, selectorOf, type Wire } from "./wire.ts";

/** A sync that fails leaves the counts and the observed generation as they were, so it is looked for first. */
function budgetFaultOf({ metadata, status }: Wire<V1PodDisruptionBudget>): BudgetFault | undefined {
  const failure = status?.conditions?.find(({ reason }) => reason === "SyncFailed");
  if (failure) return { kind: "sync-failed", message: plainText(failure.message ?? "", 300) };
  if ((status?.observedGeneration ?? 0) < (metadata?.generation ?? 0)) return { kind: "unobserved" };
  return status?.currentHealthy && !status.expectedPods ? { kind: "expects-none" } : undefined;
}

export function slimBudget(raw: Wire<V1PodDisruptionBudget>): BudgetView {
  const { metadata, spec, status } = raw;
  const fault = budgetFaultOf(raw);
  return {
    ...identityOf(metadata),
    namespace: metadata?.namespace ?? "",
    selector: spec?.selector && selectorOf(spec.selector),
    fault,
    disruptionsAllowed: fault ? 0 : (status?.disruptionsAllowed ?? 0),
    healthyPods: status?.currentHealthy ?? 0,
    neededPods: status?.desiredHealthy ?? 0,
    minAvailable: typeof spec?.minAvailable === "number" ? spec.minAvailable : undefined,
    evictsUnhealthy: spec?.unhealthyPodEvictionPolicy === "AlwaysAllow",
    forbidsDisruption: [0, "0%"].includes(spec?.maxUnavailable ?? "") || spec?.minAvailable === "100%",
    owner: controllerOf(metadata),
    expectedPods: status?.expectedPods ?? 0,
  };
}

function slimDaemonSet({ metadata, spec, status }: Wire<V1DaemonSet>): DaemonSetView {
  const scheduledPods = status?.desiredNumberScheduled ?? 0;
  return {
    ...identityOf(metadata),
    namespace: metadata?.namespace ?? "",
    selector: selectorOf(spec?.selector ?? {}),
    placement: placementOf(spec?.template.spec),
    tolerations: spec?.template.spec?.tolerations ?? [],
    scheduledPods,
    unreadyPods: scheduledPods - (status?.numberReady ?? 0),
  };
}

function reachOf(spec: Wire<V1Service>["spec"]): ServiceView["reach"] {
  if (spec?.clusterIP === "None" || spec?.type === "ExternalName") return "headless";
  const isInternal = (spec?.type ?? "ClusterIP") === "ClusterIP" && !spec?.externalIPs?.length;
  return isInternal && spec?.internalTrafficPolicy === "Local" ? "own-node" : "cluster-ip";
}

const METRICS_PORT = /(^|-)(metrics|prometheus|monitoring)(-|$)/;
/** kube-state-metrics, metrics-server and Kubebuilder's operators name their port after its protocol. */
const METRICS_SERVICE = /-metrics(-service)?$|(^|-)metrics-server$/;

function isScraped(serviceName: string, spec: Wire<V1Service>["spec"]): boolean {
  const { type = "ClusterIP", ports = [] } = spec ?? {};
  const hasOnlyMetricsPorts = ports.length > 0 && ports.every(({ name }) => METRICS_PORT.test(name ?? ""));
  return type === "ClusterIP" && (hasOnlyMetricsPorts || METRICS_SERVICE.test(serviceName));
}

export function slimService({ metadata, spec }: Wire<V1Service>): ServiceView {
  return {
    name: metadata?.name ?? "",
    selector: spec?.selector ?? {},
    reach: reachOf(spec),
    isScraped: isScraped(metadata?.name ?? "", spec),
    local: spec?.externalTrafficPolicy === "Local",
  };
}

function minReadyMsOf(spec: { minReadySeconds?: number | undefined } | undefined): number {
  return (spec?.minReadySeconds ?? 0) * SECOND_MS;
}

function templateOf({
  metadata,
  spec,
}: Wire<V1PodTemplateSpec> = {}): Pick<WorkloadView, "podAnnotations" | "podRequests"> {
  return { podAnnotations: annotationsOf(metadata), podRequests: spec && resizablePartsOf(spec) };
}

async function readWorkload(
  connection: Connection,
  namespace: string,
  { kind, name }: Owner,
): Promise<WorkloadView | undefined> {
  const resource = `${kind.toLowerCase()}s`;
  const call = (api: string): Call => ({
    action: `get ${resource}`,
    path: `${api}/namespaces/${namespace}/${resource}/${encodeURIComponent(name)}`,
  });
  if (kind === "ReplicationController") {
    const raw = await connection.get<Wire<V1ReplicationController>>(call("/api/v1"));
    return (
      raw && {
        replicas: raw.spec?.replicas ?? 1,
        minReadyMs: minReadyMsOf(raw.spec),
        selector: selectorFor(raw.spec?.selector ?? {}),
        owner: undefined,
        ...templateOf(raw.spec?.template),
      }
    );
  }
  // A ReplicaSet has the fields that are read here, but for the last.
  const raw = await connection.get<Wire<V1StatefulSet>>(call("/apis/apps/v1"));
  return (
    raw && {
      replicas: raw.spec?.replicas ?? 1,
      minReadyMs: minReadyMsOf(raw.spec),
      selector: selectorOf(raw.spec?.selector ?? {}),
      owner: controllerOf(raw.metadata),
      ...templateOf(raw.spec?.template),
      isOrdered: raw.spec?.podManagementPolicy === "OrderedReady",
    }
  );
}

export function workloadPorts(
  connection: Connection,
): Pick<Cluster, "budgets" | "daemonSets" | "workload" | "namespace" | "services" | "servicesByNamespace"> {
  return {
    budgets: collectionOf(connection, {
      resource: "poddisruptionbudgets",
      path: "/apis/policy/v1/poddisruptionbudgets",
      slim: slimBudget,
    }),

    workload: (namespace, owner) => readWorkload(connection, namespace, owner),

    async namespace(name: string): Promise<NamespaceView | undefined> {
      const raw = await connection.get<Wire<V1Namespace>>({
        action: "get namespaces",
        path: `/api/v1/namespaces/${name}`,
      });
      return raw && { labels: raw.metadata?.labels ?? {}, annotations: annotationsOf(raw.metadata) };
    },

    async services(namespace: string): Promise<ServiceView[]> {
      const source = { resource: "services", path: `/api/v1/namespaces/${namespace}/services`, slim: slimService };
      return (await listAll(connection, source, "cached")).items.filter(
        ({ selector }) => Object.keys(selector).length > 0,
      );
    },

    async servicesByNamespace(): Promise<Map<string, ServiceView[]>> {
      const slim = (raw: Wire<V1Service>): ServiceView & { namespace: string } => ({
        ...slimService(raw),
        namespace: raw.metadata?.namespace ?? "",
      });
      const { items } = await listAll(connection, { resource: "services", path: "/api/v1/services", slim }, "cached");
      return Map.groupBy(items, ({ namespace }) => namespace);
    },

    async daemonSets(): Promise<DaemonSetView[]> {
      const source = { resource: "daemonsets", path: "/apis/apps/v1/daemonsets", slim: slimDaemonSet };
      return (await listAll(connection, source, "consistent")).items;
    },
  };
}
