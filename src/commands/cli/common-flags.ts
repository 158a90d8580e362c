import { clusterTag, DRAIN_HOOK_NAME, type Ownership, READY_HOOK_NAME } from "../../core/model/ownership.ts";
import { parseQueueRef } from "../../core/model/queue-ref.ts";
import type { RefreshCare } from "../../core/rollout/refresh-request.ts";
import { choice, defaulted, optional, repeatable, required, toggle, type ValuesOf, wait } from "./flags.ts";
import * as values from "./values.ts";

export const AWS_FLAGS = {
  region: optional("REGION", values.region, "AWS region (default: the queue's region, else the aws CLI's)"),
  endpointUrl: optional("URL", values.webAddress, "send every AWS API call to this endpoint"),
  profile: optional("NAME", values.nonEmpty, "AWS profile"),
};

export const KUBE_FLAGS = {
  context: optional("NAME", values.nonEmpty, "kubeconfig context"),
  as: optional("USER", values.nonEmpty, "Kubernetes user to impersonate"),
  namespace: {
    ...optional(
      "NAME",
      values.kubernetesName,
      "namespace of the controller's Lease (default: the pod's namespace, else the kubeconfig's)",
    ),
    short: "-n",
  },
};

export const OUR_HOOK_NAMES = [DRAIN_HOOK_NAME, READY_HOOK_NAME];

export const OWNERSHIP_FLAGS = {
  clusterName: required("NAME", values.clusterName, "manage the ASGs tagged kubernetes.io/cluster/NAME"),
  groupTag: optional(
    "KEY[=VALUE]",
    values.tagFilter,
    "also manage ASGs with this tag, and handle Spot and Health notices for instances that have it",
  ),
  hookName: repeatable(
    defaulted(
      "NAMES",
      values.names,
      OUR_HOOK_NAMES.join(),
      "lifecycle hooks to handle, in addition to those that send to the queue; * stands for any text",
    ),
  ),
};

/** For every command but `run`. What is not given is read from the controller's Lease. */
export const SESSION_FLAGS = {
  output: { ...choice(["text", "json"], "text", "output format"), short: "-o" },
  clusterName: optional("NAME", values.clusterName, "cluster name (default: the controller's)"),
  groupTag: optional(
    "KEY[=VALUE]",
    values.tagFilter,
    "extra tag that selects the ASGs to manage (default: the controller's)",
  ),
  hookName: repeatable(
    optional("NAMES", values.names, "lifecycle hooks that lastcall handles (default: the controller's)"),
  ),
  queueUrl: optional("URL", parseQueueRef, "SQS queue's URL, ARN or name (default: the controller's)"),
  ...KUBE_FLAGS,
  namespace: { ...KUBE_FLAGS.namespace, help: "namespace of the controller's Lease (default: search all namespaces)" },
  ...AWS_FLAGS,
};

export type SessionFlags = ValuesOf<typeof SESSION_FLAGS>;

export const CHANGE_FLAGS = {
  dryRun: toggle("print the plan and change nothing"),
  yes: { ...toggle("do not ask for confirmation"), short: "-y" },
};

export type ChangeFlags = ValuesOf<typeof CHANGE_FLAGS>;

export function ownershipOf(flags: ValuesOf<typeof OWNERSHIP_FLAGS>, queueArn: string | undefined): Ownership {
  const { clusterName, groupTag, hookName } = flags;
  return {
    tag: groupTag ? { ...groupTag, clusterName } : clusterTag(clusterName),
    tagIsExplicit: groupTag !== undefined,
    hookNames: hookName,
    queueArn,
  };
}

/** For `refresh`, and for what the controller starts by itself. */
export const REFRESH_CARE_FLAGS = {
  soak: wait(0, "how long to wait after each batch of replacements before the next", values.refreshWait),
  instanceWarmup: optional(
    "DURATION",
    values.refreshWait,
    "how long a refresh waits after each new instance is InService (default: the ASG's own setting)",
  ),
  alarms: repeatable(optional("NAMES", values.alarmNames, "CloudWatch alarms on which AWS fails a refresh")),
};

export function refreshCareOf({ soak, instanceWarmup, alarms = [] }: ValuesOf<typeof REFRESH_CARE_FLAGS>): RefreshCare {
  return { soakMs: soak, instanceWarmupMs: instanceWarmup, alarms };
}
