import type { NodeView } from "../model/cluster.ts";
import type { Group } from "../model/fleet.ts";
import { type Instance, isInWarmPool } from "../model/fleet.ts";
import { clusterTag, hasOwnTag, type TagFilter } from "../model/ownership.ts";
import { listOf } from "../model/text.ts";

/** Fewer could all have failed to join by chance. */
const FEWEST_STRANGERS = 3;

/** A Node gets its provider id some time after it registers, and some distributions give it one of their own. */
export function isUnidentified({ providerId }: NodeView): boolean {
  return !/^(aws|azure):/.test(providerId ?? "");
}

/** One IPv6 address has many spellings. */
function canonical(address: string): string {
  return URL.parse(`http://[${address}]`)?.hostname ?? address;
}

/** `addresses` are the instance's, and undefined if EC2 could not be asked. Only they can rule such a Node out. */
export function unidentifiedDoubt(
  nodes: readonly NodeView[],
  addresses: readonly string[] | undefined,
): string | undefined {
  const known = addresses?.map(canonical);
  const couldBe = ({ addresses: own }: NodeView): boolean =>
    known === undefined ||
    (known.length > 0 && (own.length === 0 || own.some((each) => known.includes(canonical(each)))));
  const names = nodes.filter((node) => isUnidentified(node) && couldBe(node)).map(({ name }) => name);
  return names.length > 0
    ? `no Node has this instance's id, but ${listOf(names)} has no provider id from AWS and may be it`
    : undefined;
}

/** With one cluster's queue and another's kubeconfig, every instance would seem to have no Node. */
export function wrongClusterDoubt(nodes: readonly NodeView[], instances: readonly Instance[]): string | undefined {
  const here = new Set(nodes.flatMap(({ instanceId }) => instanceId ?? []));
  const ours = instances.filter((instance) => !isInWarmPool(instance));
  if (here.size === 0 || ours.length < FEWEST_STRANGERS || ours.some(({ id }) => here.has(id))) return undefined;
  return "no Node of this cluster is in any enrolled ASG; check that --cluster-name and the kubeconfig mean the same cluster";
}

/** A tag of the user's choosing may be on another cluster's group as well. Only a Node here proves otherwise. */
export function strangerDoubt(
  group: Group,
  tag: TagFilter,
  nodes: readonly NodeView[],
  instances: readonly Instance[],
): string | undefined {
  if (tag.clusterName === undefined || hasOwnTag(group.tags, clusterTag(tag.clusterName))) return undefined;
  const members = new Set(instances.filter(({ groupName }) => groupName === group.name).map(({ id }) => id));
  if (nodes.some(({ instanceId = "" }) => members.has(instanceId))) return undefined;
  return `${group.name} has no Node in this cluster, and may be another cluster's; if it is this one's, tag it ${clusterTag(tag.clusterName).key}`;
}
