import { isReadable } from "../drain/apps/app.ts";
import { ownerOf } from "../drain/surge-record.ts";
import type { PodView } from "../model/cluster.ts";
import type { Ask } from "../model/queries.ts";
import type { Resizable } from "../model/scheduling.ts";

/**
 * The pod at the size that its successor will ask for. A resize in place is not inherited, so that is its template's size.
 * What the template leaves out, such as an injected sidecar, is added again by admission, and is taken from the pod.
 */
export function asSuccessor(pod: PodView, ask: Ask): PodView | "pending" {
  if (pod.resize === undefined) return pod;
  const { resize, ...rest } = pod;
  const owner = ownerOf(pod);
  const workload =
    owner && isReadable(owner) && !resize.isAutoscaled ? ask("workload", pod.namespace, owner) : undefined;
  if (workload === "pending") return workload;
  const template = typeof workload === "object" ? workload.podRequests : undefined;
  const amountOf = (resource: keyof Resizable): number => {
    const ofContainers = Object.entries(resize.containers)
      .map(([name, own]) => template?.containers[name]?.[resource] ?? own[resource] ?? 0)
      .reduce((sum, amount) => sum + amount, 0);
    const ofPod = template?.pod[resource] ?? resize.pod[resource];
    return (ofPod ?? Math.max(ofContainers, resize.initPeak[resource])) + resize.overhead[resource];
  };
  return {
    ...rest,
    requests: { ...pod.requests, cpuMillis: amountOf("cpuMillis"), memoryBytes: amountOf("memoryBytes") },
  };
}

export function asSuccessors(pods: readonly PodView[], ask: Ask): PodView[] | "pending" {
  const successors = pods.map((pod) => asSuccessor(pod, ask));
  return successors.every((successor) => successor !== "pending") ? successors : "pending";
}
