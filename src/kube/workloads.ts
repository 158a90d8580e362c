import type { V1DaemonSet, V1PodDisruptionBudget } from "@kubernetes/client-node";
import type { BudgetView, DaemonSetView } from "../core/cluster.ts";
import type { Cluster } from "../core/ports.ts";
import { collectionOf, listAll } from "./collection.ts";
import type { Connection } from "./connection.ts";
import { identityOf, placementOf, selectorOf, type Wire } from "./wire.ts";

function slimBudget({ metadata, spec, status }: Wire<V1PodDisruptionBudget>): BudgetView {
  return {
    ...identityOf(metadata),
    namespace: metadata?.namespace ?? "",
    selector: spec?.selector && selectorOf(spec.selector),
    disruptionsAllowed: status?.disruptionsAllowed ?? 0,
    healthyPods: status?.currentHealthy ?? 0,
    neededPods: status?.desiredHealthy ?? 0,
    expectedPods: status?.expectedPods ?? 0,
  };
}

function slimDaemonSet({ metadata, spec, status }: Wire<V1DaemonSet>): DaemonSetView {
  const scheduledPods = status?.desiredNumberScheduled ?? 0;
  return {
    ...identityOf(metadata),
    namespace: metadata?.namespace ?? "",
    placement: placementOf(spec?.template.spec),
    tolerations: spec?.template.spec?.tolerations ?? [],
    scheduledPods,
    unreadyPods: scheduledPods - (status?.numberReady ?? 0),
  };
}

export function workloadPorts(connection: Connection): Pick<Cluster, "budgets" | "daemonSets"> {
  return {
    budgets: collectionOf(connection, {
      resource: "poddisruptionbudgets",
      path: "/apis/policy/v1/poddisruptionbudgets",
      slim: slimBudget,
    }),

    async daemonSets(): Promise<DaemonSetView[]> {
      const source = { resource: "daemonsets", path: "/apis/apps/v1/daemonsets", slim: slimDaemonSet };
      return (await listAll(connection, source, "consistent")).items;
    },
  };
}
