import { clusterTag, DRAIN_HOOK_NAME, type Ownership, READY_HOOK_NAME } from "../../core/ownership.ts";
import { parseQueueRef } from "../../core/queue-ref.ts";
import { choice, defaulted, optional, repeatable, required, toggle, type ValuesOf } from "./flags.ts";
import * as values from "./values.ts";

export const AWS_FLAGS = {
  region: optional("REGION", values.region, "AWS region (default: the queue's, else as for the aws CLI)"),
  endpointUrl: optional("URL", values.webAddress, "send every AWS call here"),
  profile: optional("NAME", values.nonEmpty, "AWS profile"),
};

export const KUBE_FLAGS = {
  context: optional("NAME", values.nonEmpty, "kubeconfig context"),
  as: optional("USER", values.nonEmpty, "Kubernetes user to act as"),
  namespace: {
    ...optional(
      "NAME",
      values.kubernetesName,
      "namespace of the controller's Lease (default: the pod's own, else the kubeconfig's)",
    ),
    short: "-n",
  },
};

export const OUR_HOOK_NAMES = [DRAIN_HOOK_NAME, READY_HOOK_NAME];

export const OWNERSHIP_FLAGS = {
  clusterName: required("NAME", values.clusterName, "our groups carry the tag kubernetes.io/cluster/NAME"),
  groupTag: optional(
    "KEY[=VALUE]",
    values.tagFilter,
    "a tag that also marks our groups, and by itself claims Spot and Health notices",
  ),
  hookName: repeatable(
    defaulted("NAMES", values.names, OUR_HOOK_NAMES.join(), "hooks that are ours, besides those that target our queue"),
  ),
};

/** For every command but `run`. What is not given is read from the controller's Lease. */
export const SITE_FLAGS = {
  output: { ...choice(["text", "json"], "text", "json is for programs"), short: "-o" },
  clusterName: optional("NAME", values.clusterName, "the cluster (default: the controller's)"),
  groupTag: optional("KEY[=VALUE]", values.tagFilter, "the tag of our groups (default: the controller's)"),
  hookName: repeatable(optional("NAMES", values.names, "hooks that are ours (default: the controller's)")),
  queueUrl: optional("URL", parseQueueRef, "the queue (default: the controller's)"),
  ...KUBE_FLAGS,
  namespace: { ...KUBE_FLAGS.namespace, help: "namespace of the controller's Lease (default: look in all)" },
  ...AWS_FLAGS,
};

export type SiteFlags = ValuesOf<typeof SITE_FLAGS>;

export const CHANGE_FLAGS = {
  dryRun: toggle("print the plan and change nothing"),
  yes: { ...toggle("do not ask before acting"), short: "-y" },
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
