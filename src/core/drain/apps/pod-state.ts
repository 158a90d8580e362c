import type { PodView } from "../../model/cluster.ts";
import { nameOf } from "../../model/cluster.ts";
import { schedulerReasons } from "../../model/quotes.ts";
import { SECOND_MS } from "../../model/time.ts";
import { BALANCER_CONTROLLER, FIND_CONTROLLER, targetStateOf } from "./target-gates.ts";

/** Reasons for which a container waits in the ordinary course of starting. */
export const STARTING_REASONS = [undefined, "ContainerCreating", "PodInitializing"];

/** It has said that something is wrong. A pod that is merely not Ready may only be slow. */
export function isFailing({ waitingReason, unschedulable, ready }: PodView, isCapacityComing: boolean): boolean {
  if (unschedulable !== undefined) return !isCapacityComing;
  return !ready && !STARTING_REASONS.includes(waitingReason);
}

/** Creation times are cut to whole seconds. */
export function isCreatedSince(atMs: number, { createdAtMs }: PodView): boolean {
  return createdAtMs > atMs - SECOND_MS;
}

/** Follows the name of a pod that only a gate holds back. */
export function gateText(pod: PodView): string | undefined {
  const { unmetGate, schedulingGate } = pod;
  if (unmetGate === undefined) return schedulingGate && `waits for its scheduling gate ${schedulingGate} to be removed`;
  const { type, reason } = unmetGate;
  const state = targetStateOf(pod);
  if (state === "failing") return `has ready containers, but fails its load balancer's health check (${reason})`;
  const detail = reason ? ` (${reason})` : `, which ${state ? BALANCER_CONTROLLER : "its controller"} has not set`;
  return `has ready containers, but waits for its readiness gate ${type}${detail}`;
}

/** Why a pod does not serve, as a clause. */
export function troubleText(pod: PodView): string {
  const reasons = schedulerReasons(pod.unschedulable?.message);
  if (pod.unschedulable) return `pod ${nameOf(pod)} cannot be scheduled${reasons ? ` (${reasons})` : ""}`;
  // A kubelet goes back and forth between the two.
  const reason = pod.waitingReason === "ErrImagePull" ? "ImagePullBackOff" : pod.waitingReason;
  return `pod ${nameOf(pod)} ${isFailing(pod, false) ? `is in ${reason}` : (gateText(pod) ?? "is not Ready")}`;
}

/** What a person should do about such a pod, as a clause. */
export function troubleRemedy(pod: PodView): string {
  const { unschedulable, unmetGate, schedulingGate } = pod;
  const describe = `(kubectl -n ${pod.namespace} describe pod ${pod.name})`;
  const state = targetStateOf(pod);
  if (state === "failing") return `check the target group's health check, and the node's security groups ${describe}`;
  if (state === "unchecked") return `check ${BALANCER_CONTROLLER} (${FIND_CONTROLLER}), and the target group`;
  if (unmetGate || schedulingGate) return `check the controller that owns that gate ${describe}`;
  if (unschedulable === undefined) return `mend that pod ${describe}`;
  const lacksClaim = /persistentvolumeclaim/i.test(schedulerReasons(unschedulable.message) ?? "");
  return `${lacksClaim ? "mend its volume claim" : "add a node that it fits"} ${describe}`;
}
