import type { V1Container, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import type { Labels } from "../core/model/cluster.ts";
import type {
  AntiAffinityTerm,
  HostPort,
  PodScheduling,
  Resources,
  SpreadConstraint,
} from "../core/model/scheduling.ts";
import { combine, NO_RESOURCES, sumOf, without } from "../core/scheduling/resources.ts";
import { selectorFor } from "../core/scheduling/selectors.ts";
import type { Wire } from "./wire.ts";
import { placementOf, resourcesOf, selectorOf } from "./wire.ts";

type Spec = Wire<V1PodSpec>;

export function isSidecar({ restartPolicy }: Wire<V1Container>): boolean {
  return restartPolicy === "Always";
}

/** Init containers run one at a time, each beside the sidecars that were started before it. */
function containerTotalOf({ containers, initContainers = [] }: Spec, kind: "requests" | "limits"): Resources {
  let sidecars = NO_RESOURCES;
  let peak = NO_RESOURCES;
  for (const container of initContainers) {
    const running = sumOf(sidecars, resourcesOf(container.resources?.[kind]));
    if (isSidecar(container)) sidecars = running;
    peak = combine(peak, running, Math.max);
  }
  const lasting = containers.map(({ resources }) => resourcesOf(resources?.[kind])).reduce(sumOf, sidecars);
  return combine(peak, lasting, Math.max);
}

/** A pod-level request replaces the containers' for that resource only. */
function requestsOf(spec: Spec): Resources {
  const ofContainers = containerTotalOf(spec, "requests");
  const written = spec.resources?.requests ?? {};
  const ofPod = resourcesOf(written);
  const requests = {
    cpuMillis: ("cpu" in written ? ofPod : ofContainers).cpuMillis,
    memoryBytes: ("memory" in written ? ofPod : ofContainers).memoryBytes,
    pods: 1,
    others: { ...ofContainers.others, ...ofPod.others },
  };
  return sumOf(requests, resourcesOf(spec.overhead));
}

/** Schedulers before 1.34 ignore a sidecar's, but two sidecars on the host's network would still clash. */
function hostPortsOf({ containers, initContainers = [] }: Spec): HostPort[] {
  return [...initContainers.filter(isSidecar), ...containers]
    .flatMap(({ ports = [] }) => ports)
    .flatMap(({ hostPort, hostIP, protocol = "TCP" }) =>
      hostPort ? [{ port: hostPort, protocol, address: hostIP && hostIP !== "0.0.0.0" ? hostIP : undefined }] : [],
    );
}

/** The API server has merged `matchLabelKeys` into these selectors. A term without a selector matches no pod. */
function antiAffinityOf({ affinity }: Spec, ownNamespace: string): AntiAffinityTerm[] {
  const terms = affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  return terms.flatMap(({ topologyKey, labelSelector, namespaces = [], namespaceSelector }) => {
    if (labelSelector === undefined) return [];
    return {
      topologyKey,
      selector: selectorOf(labelSelector),
      namespaces: namespaces.length > 0 || namespaceSelector ? namespaces : [ownNamespace],
      namespaceSelector: namespaceSelector && selectorOf(namespaceSelector),
    };
  });
}

function spreadOf({ topologySpreadConstraints = [] }: Spec, labels: Labels): SpreadConstraint[] {
  return topologySpreadConstraints
    .filter(({ whenUnsatisfiable }) => whenUnsatisfiable === "DoNotSchedule")
    .map(({ topologyKey, maxSkew, minDomains = 1, labelSelector, matchLabelKeys = [], ...policies }) => {
      const shared = Object.fromEntries(Object.entries(labels).filter(([key]) => matchLabelKeys.includes(key)));
      return {
        topologyKey,
        maxSkew,
        minDomains,
        selector: labelSelector ? [...selectorOf(labelSelector), ...selectorFor(shared)] : [],
        honorsAffinity: policies.nodeAffinityPolicy !== "Ignore",
        honorsTaints: policies.nodeTaintsPolicy === "Honor",
      };
    });
}

/** Every DeviceClass can be asked for as an extended resource, under this prefix and its name. */
const DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/";

/** The extended resources that DRA serves, which are in no Node's allocatable. The scheduler notes them in the status. */
function claimedResourcesOf({ others = {} }: Resources, status: Wire<V1Pod>["status"]): string[] {
  const mappings = status?.extendedResourceClaimStatus?.requestMappings ?? [];
  return Object.keys(others).filter(
    (name) => name.startsWith(DEVICE_CLASS_PREFIX) || mappings.some(({ resourceName }) => resourceName === name),
  );
}

export function schedulingOf({ metadata, spec = { containers: [] }, status }: Wire<V1Pod>): PodScheduling {
  const requests = requestsOf(spec);
  const claimed = claimedResourcesOf(requests, status);
  const limits = containerTotalOf(spec, "limits");
  const hostPorts = hostPortsOf(spec);
  const antiAffinity = antiAffinityOf(spec, metadata?.namespace ?? "");
  const spread = spreadOf(spec, metadata?.labels ?? {});
  const ephemeralClaimNames = (spec.volumes ?? []).flatMap(({ ephemeral, name }) =>
    ephemeral ? [`${metadata?.name}-${name}`] : [],
  );
  const otherRules = [
    spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution,
    spec.resourceClaims,
    claimed,
  ];
  return {
    tolerations: spec.tolerations ?? [],
    placement: placementOf(spec),
    requests: without(claimed, requests),
    ...(hostPorts.length > 0 && { hostPorts }),
    ...(antiAffinity.length > 0 && { antiAffinity }),
    ...(spread.length > 0 && { spread }),
    ...(!!spec.priority && { priority: spec.priority }),
    ...(spec.priorityClassName && { priorityClass: spec.priorityClassName }),
    ...(limits.cpuMillis + limits.memoryBytes > 0 && { limits }),
    ...(ephemeralClaimNames.length > 0 && { ephemeralClaimNames }),
    ...(otherRules.some((rules) => rules?.length) && { hasOtherRules: true }),
    ...((spec.schedulerName ?? "default-scheduler") !== "default-scheduler" && { hasOtherScheduler: true }),
  };
}
