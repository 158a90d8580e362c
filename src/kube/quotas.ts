import type { V1ResourceQuota } from "@kubernetes/client-node";
import type { QuotaView } from "../core/model/cluster.ts";
import type { Cluster } from "../core/model/ports.ts";
import { listAll } from "./collection.ts";
import type { Connection } from "./connection.ts";
import { quantityOf, type Wire } from "./wire.ts";

/** Any other scope is taken to cover every pod, so that a forecast errs towards the worse. */
export function slimQuota({ metadata, spec, status }: Wire<V1ResourceQuota>): QuotaView | undefined {
  const terms = spec?.scopeSelector?.matchExpressions ?? [];
  // A Deployment's pod can have no deadline, which is what this scope asks for.
  if ([...(spec?.scopes ?? []), ...terms.map(({ scopeName }) => scopeName)].includes("Terminating")) return undefined;
  const left = Object.entries(status?.hard ?? {}).map(([resource, hard]) => [
    resource,
    quantityOf(hard) - quantityOf(status?.used?.[resource]),
  ]);
  return {
    namespace: metadata?.namespace ?? "",
    name: metadata?.name ?? "",
    priorityClasses: terms.find(({ scopeName, operator }) => scopeName === "PriorityClass" && operator === "In")
      ?.values,
    left: Object.fromEntries(left),
  };
}

export function quotaPorts(connection: Connection): Pick<Cluster, "quotas"> {
  const source = { resource: "resourcequotas", path: "/api/v1/resourcequotas", slim: slimQuota };
  return { quotas: async () => (await listAll(connection, source, "cached")).items.flatMap((quota) => quota ?? []) };
}
