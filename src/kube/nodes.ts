import type { V1Node } from "@kubernetes/client-node";
import { CSI_DRIVERS_ANNOTATION } from "../core/join/startup.ts";
import type { NodeView } from "../core/model/cluster.ts";
import type { Cluster, NodePatch } from "../core/model/ports.ts";
import { collectionOf } from "./collection.ts";
import type { Call, Connection } from "./connection.ts";
import { conditionPatchOf, failedConditionOf, lifecycleConditionsOf } from "./node-conditions.ts";
import { annotationsOf, identityOf, resourcesOf, timeMsOf, type Wire } from "./wire.ts";

const PATH = "/api/v1/nodes";

/** `aws:///<zone>/<instance id>`. Fargate's ids end in a host name, and match nothing. */
function instanceIdOf(providerId: string | undefined): string | undefined {
  return /^aws:.*\/(i-[0-9a-z]+)\/?$/i.exec(providerId ?? "")?.[1];
}

export function slimNode({ metadata, spec, status }: Wire<V1Node>): NodeView {
  const readiness = status?.conditions?.find(({ type }) => type === "Ready");
  const labels = metadata?.labels ?? {};
  const drivers = metadata?.annotations?.[CSI_DRIVERS_ANNOTATION];
  return {
    ...identityOf(metadata),
    providerId: spec?.providerID || undefined,
    instanceId: instanceIdOf(spec?.providerID),
    zone: labels["topology.kubernetes.io/zone"],
    addresses: (status?.addresses ?? []).filter(({ type }) => type === "InternalIP").map(({ address }) => address),
    createdAtMs: timeMsOf(metadata?.creationTimestamp),
    ready: readiness?.status === "True",
    readyChangedAtMs: timeMsOf(readiness?.lastTransitionTime),
    failedCondition: failedConditionOf(status),
    lifecycleConditions: lifecycleConditionsOf(status),
    cordoned: spec?.unschedulable ?? false,
    taints: spec?.taints ?? [],
    labels,
    annotations: drivers ? { ...annotationsOf(metadata), [CSI_DRIVERS_ANNOTATION]: drivers } : annotationsOf(metadata),
    kubeletVersion: status?.nodeInfo?.kubeletVersion ?? "",
    allocatable: resourcesOf(status?.allocatable),
  };
}

function callFor({ name, version }: NodeView, { taints, cordoned, labels, annotations, conditions }: NodePatch): Call {
  if (conditions)
    return {
      action: "patch nodes/status",
      path: `${PATH}/${name}/status`,
      isStrategic: true,
      body: { metadata: { resourceVersion: version }, status: { conditions: conditions.map(conditionPatchOf) } },
    };
  return {
    action: "patch nodes",
    path: `${PATH}/${name}`,
    body: { metadata: { resourceVersion: version, labels, annotations }, spec: { taints, unschedulable: cordoned } },
  };
}

export function nodePorts(connection: Connection): Pick<Cluster, "nodes" | "node" | "patchNode"> {
  return {
    nodes: collectionOf(connection, { resource: "nodes", path: PATH, slim: slimNode }),

    async node(name: string): Promise<NodeView | undefined> {
      const raw = await connection.get<Wire<V1Node>>({ action: "get nodes", path: `${PATH}/${name}` });
      return raw && slimNode(raw);
    },

    async patchNode(node: NodeView, patch: NodePatch): Promise<NodeView | "stale"> {
      const reply = await connection.call<Wire<V1Node>>({
        ...callFor(node, patch),
        method: "PATCH",
        expect: ({ code }) => code === 404 || code === 409,
      });
      return reply.ok ? slimNode(reply.body) : "stale";
    },
  };
}
