import type { Account } from "../../aws/account.ts";
import { AutoScalingApi } from "../../aws/auto-scaling.ts";
import { AwsBalancers } from "../../aws/balancers.ts";
import { Ec2 } from "../../aws/ec2.ts";
import { AwsFleet } from "../../aws/fleet.ts";
import { AwsOperations } from "../../aws/operations.ts";
import type { Loop } from "../../controller/context.ts";
import { UsageError } from "../../core/errors.ts";
import type { Installation } from "../../core/installation.ts";
import type { Operations } from "../../core/operator-ports.ts";
import type { Ownership } from "../../core/ownership.ts";
import type { Ports } from "../../core/ports.ts";
import { parseQueueRef, type QueueRef } from "../../core/queue-ref.ts";
import { kubeCluster } from "../../kube/cluster.ts";
import { loadKubeTarget } from "../../kube/config.ts";
import { Connection } from "../../kube/connection.ts";
import { type FoundLease, findLease } from "../../kube/lease.ts";
import { systemClock } from "../../runtime/clock.ts";
import { stopSignal } from "../../runtime/signals.ts";
import { OUR_HOOK_NAMES, ownershipOf, type SiteFlags } from "../cli/common-flags.ts";
import { connectToAws } from "../connect.ts";

export interface AwsSite extends Pick<Ports, "fleet" | "balancers"> {
  account: Account;
  operations: Operations;
  ownership: Ownership;
  clusterName: string;
  queue: QueueRef | undefined;
}

/** One cluster and its AWS account, as a command reaches them. */
export interface Site extends AwsSite, Loop, Pick<Ports, "cluster"> {
  connection: Connection;
  /** As it was when the site was opened. */
  lease: FoundLease | undefined;
  /** Why the Lease could not be read then. */
  kubernetesError: unknown;
  rereadLease(): Promise<FoundLease | undefined>;
}

const unobserved = (): void => {};

async function arnOf(queue: QueueRef, account: Account): Promise<string> {
  const { SqsQueue } = await import("../../aws/queue.ts");
  return (await SqsQueue.open(queue, account)).presumedArn();
}

/** `aws eks update-kubeconfig` names its context after the cluster's ARN. */
function clusterNamedBy(contextName: string): string | undefined {
  return /^arn:.*:cluster\/(.+)$/.exec(contextName)?.[1];
}

/** Flags win over what the controller left on its Lease. */
export async function openAwsSite(flags: SiteFlags, installation?: Installation, contextName = ""): Promise<AwsSite> {
  const clusterName = flags.clusterName ?? installation?.clusterName ?? clusterNamedBy(contextName);
  if (clusterName === undefined) {
    throw new UsageError(
      "no controller has told this cluster's name; give --cluster-name, or set LASTCALL_CLUSTER_NAME",
    );
  }
  const installed = installation?.clusterName === clusterName ? installation : undefined;
  const queue = flags.queueUrl ?? (installed && parseQueueRef(installed.queueArn));
  const account = connectToAws({ ...flags, queueUrl: queue }, unobserved);
  const api = new AutoScalingApi(account);
  const groupTag = flags.groupTag ?? installed?.groupTag;
  const hookName = flags.hookName ?? installed?.hookNames ?? OUR_HOOK_NAMES;
  const queueArn = flags.queueUrl ? await arnOf(flags.queueUrl, account) : installed?.queueArn;
  return {
    account,
    clusterName,
    queue,
    ownership: ownershipOf({ clusterName, groupTag, hookName }, queueArn),
    fleet: new AwsFleet(api, new Ec2(account)),
    operations: new AwsOperations(api),
    balancers: new AwsBalancers(account),
  };
}

/** With `kubernetes` optional, an API server that does not answer is a finding rather than a failure. */
export async function openSite(flags: SiteFlags, kubernetes: "required" | "optional" = "required"): Promise<Site> {
  const target = loadKubeTarget(flags);
  const connection = new Connection(target, unobserved);
  const contextName = target.config.getCurrentContext();
  let kubernetesError: unknown;
  const lease = await findLease(connection, flags.namespace).catch((error: unknown) => {
    if (kubernetes === "required" || !(flags.clusterName ?? clusterNamedBy(contextName))) throw error;
    kubernetesError = error;
    return undefined;
  });
  const installedName = lease?.installation?.clusterName;
  // Seen from the wrong cluster, every instance has no Node and so nothing to drain.
  if (installedName !== undefined && installedName !== (flags.clusterName ?? installedName)) {
    throw new UsageError(
      `the controller in context ${contextName} serves ${installedName}, not ${flags.clusterName}; check --context, and --cluster-name or LASTCALL_CLUSTER_NAME`,
    );
  }
  return {
    ...(await openAwsSite(flags, lease?.installation, contextName)),
    ...{ connection, lease, kubernetesError, cluster: kubeCluster(connection) },
    ...{ clock: systemClock, signal: stopSignal(), report: unobserved },
    rereadLease: () => findLease(connection, flags.namespace ?? lease?.namespace),
  };
}
