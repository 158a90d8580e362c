/** Resolves the nodes that a user typed. */

import { KARPENTER_LABEL } from "../../core/drain/outlook.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import { UsageError, UserError } from "../../core/model/errors.ts";
import { isInStandby, isStaying } from "../../core/model/fleet.ts";
import { listOf, plainText, shellWord } from "../../core/model/text.ts";
import { namesOf } from "../../core/rollout/selection.ts";
import type { GroupSurvey } from "../../core/rollout/snapshot.ts";
import { nearMatches } from "../cli/near-matches.ts";

/** Takes lists with commas, `node/NAME` as kubectl prints it, and provider ids, in any letter case. */
export function nodeNamesIn(operands: readonly string[]): string[] | undefined {
  if (operands.length === 0) return undefined;
  const names = operands
    .flatMap((operand) => operand.split(/[,\s]+/))
    .flatMap((word) => word.toLowerCase().split("/").findLast(Boolean) ?? []);
  if (names.length === 0) throw new UsageError("a node's name is empty; give a Node's name or an instance id");
  return [...new Set(names)].sort();
}

function whyNotFound(name: string, scope: readonly GroupSurvey[], nodes: readonly NodeView[]): string {
  const groupNames = scope.map(({ group }) => group.name);
  const outsider = nodes.find((node) => namesOf(node.instanceId, node).includes(name));
  if (outsider && KARPENTER_LABEL in outsider.labels)
    return `${outsider.name} is Karpenter's, and in no ASG; to have Karpenter replace it, run kubectl delete node ${shellWord(outsider.name)}`;
  if (outsider)
    return `${outsider.name} is not in ${listOf(groupNames) || "an ASG of this cluster"}; check --group, or enroll its ASG`;
  const group = groupNames.find((each) => each.toLowerCase() === name);
  if (group) return `${group} is an ASG, not a node; use --group ${shellWord(group)}`;
  return noSuchNode(name, nodes);
}

export function noSuchNode(name: string, nodes: readonly NodeView[]): string {
  const near = nearMatches(
    name,
    nodes.map((node) => node.name),
  );
  return `there is no node "${plainText(name, 100)}"; ${near ? `did you mean ${near}?` : "it may be gone already"}`;
}

export function refuseUnknownNodes(
  names: readonly string[],
  scope: readonly GroupSurvey[],
  nodes: readonly NodeView[],
): void {
  const members = scope.flatMap((group) => group.members);
  for (const name of names) {
    const [match, rival] = members.filter(({ instance, node }) => namesOf(instance.id, node).includes(name));
    if (match === undefined) throw new UserError(whyNotFound(name, scope, nodes));
    if (rival !== undefined) throw new UserError(`several nodes are called ${name}; give its full name or instance id`);
    if (!isStaying(match.instance) && !isInStandby(match.instance))
      throw new UserError(`${name} is already ${match.instance.lifecycle.name}; lastcall status --watch follows it`);
  }
}
