import type { Group, Hook, Tags } from "./fleet.ts";

export const DRAIN_HOOK_NAME = "lastcall-drain";
export const READY_HOOK_NAME = "lastcall-ready";

/** With no value, the key's presence is enough. */
export interface TagFilter {
  key: string;
  value?: string | undefined;
  /** Set when the tag is the user's own choice, which other clusters in the account may share. */
  clusterName?: string | undefined;
}

export interface Ownership {
  tag: TagFilter;
  /** The user chose the tag, so it claims an instance's Spot and Health notices even where no hook is ours. */
  tagIsExplicit: boolean;
  /** Spot warnings and the like are acted on for any Node of the cluster, whatever its instance belongs to. */
  claimsEveryNode?: boolean;
  hookNames: readonly string[];
  queueArn: string | undefined;
}

const CLUSTER_TAG_PREFIX = "kubernetes.io/cluster/";
/** EKS, eksctl and kOps give the cluster's name as the value of these. */
const CLUSTER_NAME_TAGS = ["eks:cluster-name", "alpha.eksctl.io/cluster-name", "KubernetesCluster"];

export function clusterTag(clusterName: string): TagFilter {
  return { key: CLUSTER_TAG_PREFIX + clusterName };
}

/** The cluster that the tags name, if they name one and it is not this one. */
export function otherClusterOf(tags: Tags, clusterName: string): string | undefined {
  if (Object.hasOwn(tags, clusterTag(clusterName).key)) return undefined;
  const byKey = Object.keys(tags).find((key) => key.startsWith(CLUSTER_TAG_PREFIX));
  const byValue = CLUSTER_NAME_TAGS.flatMap((key) => tags[key] || []);
  return byKey?.slice(CLUSTER_TAG_PREFIX.length) ?? (byValue.includes(clusterName) ? undefined : byValue[0]);
}

/** This very tag, on something that is not another cluster's. */
export function hasOwnTag(tags: Tags, { key, value, clusterName }: TagFilter): boolean {
  if (clusterName !== undefined && otherClusterOf(tags, clusterName) !== undefined) return false;
  return Object.hasOwn(tags, key) && (value === undefined || tags[key] === value);
}

/** The chosen tag or the cluster's. A chosen tag is often on the instances alone, by their launch template. */
export function hasTag(tags: Tags, tag: TagFilter): boolean {
  return hasOwnTag(tags, tag) || (tag.clusterName !== undefined && hasOwnTag(tags, clusterTag(tag.clusterName)));
}

/** EKS drains a managed node group itself, through hooks of its own. */
export function hasOwnDrainer({ tags }: Group): boolean {
  return Object.hasOwn(tags, "eks:nodegroup-name");
}

/** Whether an instance that is in none of our groups can still be ours to drain for a notice. */
export function claimsLooseInstances({ tagIsExplicit, claimsEveryNode = false }: Ownership): boolean {
  return tagIsExplicit || claimsEveryNode;
}

/** `*` stands for any text. No other character that a hook's name may have means anything in an expression. */
function fits(name: string, pattern: string): boolean {
  return new RegExp(`^${pattern.replace(/[^\w*/-]/g, "\\$&").replace(/\*+/g, ".*")}$`).test(name);
}

export function isOurHook({ name, targetArn }: Hook, { hookNames, queueArn }: Ownership): boolean {
  // The controller makes such a hook itself, whatever other names it is given.
  const isOwn = targetArn === undefined ? name === DRAIN_HOOK_NAME : targetArn === queueArn;
  return isOwn || hookNames.some((pattern) => fits(name, pattern));
}
