import type { Account } from "../../aws/account.ts";
import { AutoScalingApi } from "../../aws/auto-scaling.ts";
import { AwsBalancers } from "../../aws/balancers.ts";
import { Ec2 } from "../../aws/ec2.ts";
import { AwsFleet } from "../../aws/fleet.ts";
import { AwsOperations } from "../../aws/operations.ts";
import type { Loop } from "../../cache/loop.ts";
import { UsageError } from "../../core/model/errors.ts";
import type { Installation } from "../../core/model/installation.ts";
import type { Operations } from "../../core/model/operator-ports.ts";
import type { Ownership } from "../../core/model/ownership.ts";
import type { Ports } from "../../core/model/ports.ts";
import { parseQueueRef, type QueueRef } from "../../core/model/queue-ref.ts";
import { skewWarning } from "../../core/model/skew.ts";
import { kubeCluster } from "../../kube/cluster.ts";
import { loadKubeTarget } from "../../kube/config.ts";
import { Connection } from "../../kube/connection.ts";
import { type FoundLease, findLease } from "../../kube/lease.ts";
import { systemClock } from "../../runtime/clock.ts";
import type { ServerClock } from "../../runtime/server-clock.ts";
import { stopSignal } from "../../runtime/signals.ts";
import { OUR_HOOK_NAMES, ownershipOf, type SessionFlags } from "../cli/common-flags.ts";
import { complain } from "../cli/complain.ts";
import { connectToAws } from "./connect.ts";
import { refuseOtherCluster } from "./other-cluster.ts";

export interface AwsSession extends Pick<Ports, "fleet" | "balancers">, Pick<Loop, "clock" | "signal"> {
  account: Account;
  operations: Operations;
  ownership: Ownership;
  clusterName: string;
  queue: QueueRef | undefined;
}

/** One cluster and its AWS account, as a command reaches them. */
export interface Session extends AwsSession, Loop, Pick<Ports, "cluster"> {
  connection: Connection;
  clock: ServerClock;
  /** As it was when the session was opened. */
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
export async function openAwsSession(
  flags: SessionFlags,
  installation?: Installation,
  contextName = "",
): Promise<AwsSession> {
  const clusterName = flags.clusterName ?? installation?.clusterName ?? clusterNamedBy(contextName);
  if (clusterName === undefined) {
    throw new UsageError(
      "no lastcall Lease found, so the cluster name is unknown: pass --cluster-name, or set LASTCALL_CLUSTER_NAME",
    );
  }
  const installed = installation?.clusterName === clusterName ? installation : undefined;
  const queue = flags.queueUrl ?? (installed && parseQueueRef(installed.queueArn));
  const account = connectToAws({ ...flags, queueUrl: queue }, unobserved);
  const api = new AutoScalingApi(account);
  const groupTag = flags.groupTag ?? installed?.groupTag;
  const hookName = flags.hookName ?? installed?.hookNames ?? OUR_HOOK_NAMES;
  const queueArn = flags.queueUrl ? await arnOf(flags.queueUrl, account) : installed?.queueArn;
  const ec2 = new Ec2(account);
  return {
    account,
    clusterName,
    queue,
    ownership: ownershipOf({ clusterName, groupTag, hookName }, queueArn),
    fleet: new AwsFleet(api, ec2),
    operations: new AwsOperations(api, ec2),
    balancers: new AwsBalancers(account),
    clock: systemClock,
    signal: stopSignal(),
  };
}

/** With `kubernetes` optional, an API server that does not answer is a finding rather than a failure. */
export async function openSession(
  flags: SessionFlags,
  kubernetes: "required" | "optional" = "required",
): Promise<Session> {
  const target = loadKubeTarget(flags);
  const connection = new Connection(target, unobserved);
  const { contextName } = target;
  let kubernetesError: unknown;
  const lease = await findLease(connection, flags.namespace).catch((error: unknown) => {
    if (kubernetes === "required" || !(flags.clusterName ?? clusterNamedBy(contextName))) throw error;
    kubernetesError = error;
    return undefined;
  });
  const skew = skewWarning(connection.serverClock.skewMs);
  if (skew !== undefined) complain(`warning: ${skew}`);
  refuseOtherCluster(lease, flags, contextName);
  return {
    ...(await openAwsSession(flags, lease?.installation, contextName)),
    ...{ connection, lease, kubernetesError, cluster: kubeCluster(connection) },
    ...{ clock: connection.serverClock, report: unobserved },
    rereadLease: () => findLease(connection, flags.namespace ?? lease?.namespace),
  };
}
