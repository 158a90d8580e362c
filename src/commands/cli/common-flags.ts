import { clusterTag, DRAIN_HOOK_NAME, type Ownership, READY_HOOK_NAME } from "../../core/ownership.ts";
import { defaulted, optional, required, type ValuesOf } from "./flags.ts";
import * as values from "./values.ts";

export const AWS_FLAGS = {
  region: optional("REGION", values.region, "AWS region (default: the queue's, else as for the aws CLI)"),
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

export const OWNERSHIP_FLAGS = {
  clusterName: required("NAME", values.clusterName, "our groups carry the tag kubernetes.io/cluster/NAME"),
  groupTag: optional("KEY[=VALUE]", values.tagFilter, "our groups carry this tag instead"),
  hookName: {
    ...defaulted(
      "NAMES",
      values.names,
      `${DRAIN_HOOK_NAME},${READY_HOOK_NAME}`,
      "hooks that are ours, besides those that target our queue",
    ),
    repeats: true as const,
  },
};

export function ownershipOf(flags: ValuesOf<typeof OWNERSHIP_FLAGS>, queueArn: string | undefined): Ownership {
  const { clusterName, groupTag, hookName } = flags;
  return {
    tag: groupTag ?? clusterTag(clusterName),
    tagIsExplicit: groupTag !== undefined,
    hookNames: hookName,
    queueArn,
  };
}
