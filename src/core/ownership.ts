import type { Hook, Tags } from "./fleet.ts";

export const DRAIN_HOOK_NAME = "lastcall-drain";
export const READY_HOOK_NAME = "lastcall-ready";

/** With no value, the key's presence is enough. */
export interface TagFilter {
  key: string;
  value?: string | undefined;
}

export interface Ownership {
  tag: TagFilter;
  /** The user chose the tag, so it claims an instance's Spot and Health notices even where no hook is ours. */
  tagIsExplicit: boolean;
  hookNames: readonly string[];
  queueArn: string | undefined;
}

export function clusterTag(clusterName: string): TagFilter {
  return { key: `kubernetes.io/cluster/${clusterName}` };
}

export function hasTag(tags: Tags, { key, value }: TagFilter): boolean {
  return Object.hasOwn(tags, key) && (value === undefined || tags[key] === value);
}

export function isOurHook(hook: Hook, { hookNames, queueArn }: Ownership): boolean {
  return hookNames.includes(hook.name) || (queueArn !== undefined && hook.targetArn === queueArn);
}
