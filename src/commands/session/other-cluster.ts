import { UsageError } from "../../core/model/errors.ts";
import type { FoundLease } from "../../kube/lease.ts";

/** Seen from the wrong cluster, every instance has no Node and so nothing to drain. */
export function refuseOtherCluster(
  lease: FoundLease | undefined,
  { clusterName }: { clusterName: string | undefined },
  contextName: string,
): void {
  const installedName = lease?.installation?.clusterName;
  if (installedName === undefined || installedName === (clusterName ?? installedName)) return;
  throw new UsageError(
    `the controller in context ${contextName} serves ${installedName}, not ${clusterName}; check --context, and --cluster-name or LASTCALL_CLUSTER_NAME`,
  );
}
