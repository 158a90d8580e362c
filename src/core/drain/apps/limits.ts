/** What an app's own rolling update keeps, which is what a drain keeps where no PDB says otherwise. */
import type { DeploymentView, Limit } from "../../model/cluster.ts";
import type { Policy } from "../../model/policy.ts";
import type { App } from "./app.ts";

function podsIn(amount: Limit, replicas: number, round: (share: number) => number): number {
  return "count" in amount ? amount.count : round((replicas * amount.percent) / 100);
}

/** How many of `replicas` stay available while pods are evicted. At least one may always go. */
export function fewestAvailable({ kind, deployment }: App, replicas: number, rule: Policy["withoutPdb"]): number {
  if (rule === "keep-one") return Math.min(1, replicas - 1);
  if (deployment !== undefined && !deployment.recreates)
    return replicas - Math.max(1, podsIn(deployment.maxUnavailable, replicas, Math.floor));
  return kind === "StatefulSet" ? replicas - 1 : Math.min(replicas - 1, Math.ceil(replicas * 0.75));
}

/** Its own rollouts start a new pod before they stop an old one. A share that only rounds to zero does not say so. */
export function keepsEveryReplica({ replicas, maxUnavailable, recreates }: DeploymentView): boolean {
  return !recreates && (replicas === 1 || podsIn(maxUnavailable, 100, Math.ceil) === 0);
}

export function mostCopies({ replicas, maxSurge }: DeploymentView): number {
  return Math.max(1, podsIn(maxSurge, replicas, Math.ceil));
}
