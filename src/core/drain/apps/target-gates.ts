/** The readiness gates by which the AWS Load Balancer Controller says that a pod is a healthy target. */

import type { PodView } from "../../model/cluster.ts";
import type { Ask } from "../../model/queries.ts";
import { earliest, latest } from "../../model/time.ts";
import { selectorFor } from "../../scheduling/selectors.ts";

export const BALANCER_CONTROLLER = "the AWS Load Balancer Controller";
const [NAME_LABEL, CONTROLLER_NAME] = ["app.kubernetes.io/name", "aws-load-balancer-controller"];
export const FIND_CONTROLLER = `kubectl get pods -A -l ${NAME_LABEL}=${CONTROLLER_NAME}`;

/** The second prefix is that of the controller's first major version, which it still serves. */
const TARGET_GATE = /^target-health\.(elbv2|alb\.ingress)\.k8s\.aws\//;
/** The other reasons are about the registration, or about the target group. */
const FAILED_CHECKS = ["Target.Timeout", "Target.FailedHealthChecks", "Target.ResponseCodeMismatch"];

export function isTargetGate(type: string): boolean {
  return TARGET_GATE.test(type);
}

/** Undefined unless such a gate is all that keeps the pod from being Ready. */
export function targetStateOf({ unmetGate }: PodView): "failing" | "unchecked" | undefined {
  if (unmetGate === undefined || !isTargetGate(unmetGate.type)) return undefined;
  return FAILED_CHECKS.includes(unmetGate.reason ?? "") ? "failing" : "unchecked";
}

/**
 * By default the controller's webhook is skipped while it is down. A pod that is created then has no gate, and turns
 * Ready although nothing has added it to the load balancer. A later pod that has passed its gate shows that this is over.
 */
export function podsThatMissedTheirGate(pods: readonly PodView[]): PodView[] {
  const gated = pods.filter(({ hasTargetGate }) => hasTargetGate);
  const firstAtMs = earliest(gated.map(({ createdAtMs }) => createdAtMs));
  const lastAtMs = latest(gated.filter(({ ready }) => ready).map(({ createdAtMs }) => createdAtMs));
  return pods.filter((pod) => !pod.hasTargetGate && pod.createdAtMs > firstAtMs && pod.createdAtMs >= lastAtMs);
}

/** Infinity if none of the controller's pods is known to be Ready. */
export function controllerReadyAtMs(ask: Ask): number {
  const pods = ask("pods", { on: "any-node", selector: selectorFor({ [NAME_LABEL]: CONTROLLER_NAME }) });
  if (typeof pods === "string") return Infinity;
  return earliest(pods.filter(({ ready, stopping }) => ready && !stopping).map((pod) => pod.readyChangedAtMs));
}
