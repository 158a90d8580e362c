/** A pod that was resized in place has three sizes: what its spec asks, what its node has given it, and its template's. */

import type { V1Container, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import type { Labels } from "../core/model/cluster.ts";
import type { PodScheduling, Resizable, ResizableParts, Resources } from "../core/model/scheduling.ts";
import { isSidecar, schedulingOf } from "./scheduling.ts";
import { quantityOf, resourcesOf, type Wire } from "./wire.ts";

type Spec = Wire<V1PodSpec>;
type Container = Wire<V1Container>;

/** The Vertical Pod Autoscaler's webhook leaves this on a pod, and will size its successor as it has sized the pod. */
const VPA_ANNOTATION = "vpaObservedContainers";

function totalOf(spec: Spec): Resources {
  return schedulingOf({ spec }).requests;
}

/** In a template, a limit stands for a request that is left out. */
function resizableOf({ limits, requests }: Spec["resources"] = {}): Resizable {
  const written = { ...limits, ...requests };
  const { cpuMillis, memoryBytes } = resourcesOf(written);
  return { ...("cpu" in written && { cpuMillis }), ...("memory" in written && { memoryBytes }) };
}

export function resizablePartsOf({ containers, initContainers = [], resources }: Spec): ResizableParts {
  const lasting = [...initContainers.filter(isSidecar), ...containers];
  return {
    pod: resizableOf({ requests: resources?.requests ?? {} }),
    containers: Object.fromEntries(lasting.map((container) => [container.name, resizableOf(container.resources)])),
  };
}

function largestOf(...lists: (Labels | undefined)[]): Labels {
  const entries = lists.flatMap((list = {}) => Object.entries(list));
  return Object.fromEntries(entries.sort(([, a], [, b]) => quantityOf(a) - quantityOf(b)));
}

/** The scheduler counts the largest of what is asked, allocated and in force, but not a request that the node has refused. */
function countedSpecOf(spec: Spec, status: Wire<V1Pod>["status"]): Spec {
  const isRefused = status?.conditions?.some(
    (each) => each.type === "PodResizePending" && each.reason === "Infeasible",
  );
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const counted = <Part extends Pick<Spec, "resources">>(
    part: Part,
    { resources, allocatedResources }: Pick<(typeof statuses)[number], "resources" | "allocatedResources"> = {},
  ): Part => {
    const asked = isRefused ? undefined : part.resources?.requests;
    return resources
      ? { ...part, resources: { requests: largestOf(asked, resources.requests, allocatedResources) } }
      : part;
  };
  const ofContainer = (container: Container): Container =>
    counted(
      container,
      statuses.find(({ name }) => name === container.name),
    );
  return {
    ...(spec.resources?.requests ? counted(spec, status) : spec),
    containers: spec.containers.map(ofContainer),
    initContainers: (spec.initContainers ?? []).map((each) => (isSidecar(each) ? ofContainer(each) : each)),
  };
}

/** Nothing for the many pods whose spec has never changed. A deletion raises the generation too. */
export function resizeOf(raw: Wire<V1Pod>): Partial<Pick<PodScheduling, "requests" | "resize">> {
  const { metadata, spec, status } = raw;
  const changes = (metadata?.generation ?? 1) - 1 - Number(metadata?.deletionTimestamp !== undefined);
  if (changes <= 0 || !spec?.nodeName) return {};
  const initContainers = spec.initContainers?.filter((each) => !isSidecar(each)) ?? [];
  return {
    requests: schedulingOf({ ...raw, spec: countedSpecOf(spec, status) }).requests,
    resize: {
      ...resizablePartsOf(spec),
      initPeak: totalOf({ containers: [], initContainers }),
      overhead: resourcesOf(spec.overhead),
      isAutoscaled: metadata?.annotations?.[VPA_ANNOTATION] !== undefined,
    },
  };
}
