import type { KubeObject } from "../../lab/kube/api.ts";
import type { Lab } from "../../lab/lab.ts";
import type { Machine } from "../../lab/machines.ts";
import { evictions, until } from "./fixture.ts";

export const OUTDATED_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/lastcall-outdated";
export const SHIELD = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
export const [SOFT, HARD] = ["PreferNoSchedule", "NoSchedule"];

export const outdatedEffect = (node: KubeObject): string | undefined =>
  node.spec.taints?.find(({ key }: KubeObject) => key === OUTDATED_TAINT)?.effect;

/** The controller tells old Nodes from new by their creation times, which are in whole seconds. */
export async function startRefresh(lab: Lab, Preferences: object, rest: object = {}) {
  const newestMs = Math.max(...lab.cluster.nodes.all().map(({ metadata }) => Date.parse(metadata.creationTimestamp)));
  await until(() => Date.now() >= newestMs + 1000);
  lab.cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: "blue", Preferences, ...rest });
}

/** As the EventBridge rule for instance refreshes does. Without it, the controller hears by a hook or a sweep. */
export function routeRefreshEvents(lab: Lab) {
  lab.router.eventBridgeRoute = (body) => (body.includes("Instance Refresh") ? [body] : []);
}

/** Terminates the machine, and has its group launch another. */
export function replace(lab: Lab, { id }: Machine) {
  const input = { InstanceId: id, ShouldDecrementDesiredCapacity: false };
  lab.cloud.apply("autoscaling", "TerminateInstanceInAutoScalingGroup", input);
}

/** The names of the pods whose eviction was granted, in order. */
export async function evicted(lab: Lab) {
  return (await evictions(lab)).filter(({ status }) => status === 201).map(({ name }) => name);
}

export function untilWhole(lab: Lab) {
  return until(() => lab.observer.apps.values().every((app) => lab.cluster.readyCount(app.name) === app.replicas));
}

export function untilUnschedulable(lab: Lab, app: string) {
  const isRefused = ({ reason }: KubeObject) => reason === "Unschedulable";
  return until(() => lab.cluster.podsOf(app).find(({ status }) => status.conditions?.some(isRefused)), {
    what: `a pod of ${app} to be unschedulable`,
  });
}
