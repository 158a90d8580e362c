import type { Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { isInStandby, isStaying, type LaunchSpec } from "../model/fleet.ts";
import type { Selector } from "../model/scheduling.ts";
import { matches } from "../scheduling/selectors.ts";
import { isOutdated } from "./drift.ts";

/** All that is given must match. */
export interface Selection {
  selector: Selector | undefined;
  /** Leading parts of a version: `[1, 33]` or `[1, 33, 4]`. */
  kubeletVersion: readonly number[] | undefined;
  olderThanMs: number | undefined;
  outdated: boolean;
  /** In lower case. A node matches if any of them is among its `namesOf`. */
  names?: readonly string[] | undefined;
}

/** By whole parts, so that 1.3 does not match 1.33. A suffix such as `-eks-113cf36` is ignored. */
export function isKubeletVersion(reported: string, wanted: readonly number[]): boolean {
  const parts = (/\d+(\.\d+)*/.exec(reported)?.[0] ?? "").split(".").map(Number);
  return wanted.every((part, index) => parts[index] === part);
}

/** A Node's name may be given without its domain. */
export function namesOf(instanceId: string | undefined, node: NodeView | undefined): string[] {
  return [instanceId, node?.name, node?.name.split(".")[0]].filter((name) => name !== undefined);
}

/** By the parts of a selection that a Node can answer for itself. */
export function isNodeSelected(node: NodeView, selection: Selection, nowMs: number): boolean {
  const { selector, kubeletVersion, olderThanMs } = selection;
  return (
    (selector === undefined || matches(selector, node.labels)) &&
    (kubeletVersion === undefined || isKubeletVersion(node.kubeletVersion, kubeletVersion)) &&
    (olderThanMs === undefined || nowMs - node.createdAtMs >= olderThanMs)
  );
}

export function isSelected(
  { instance, node }: Member,
  launch: LaunchSpec | undefined,
  selection: Selection,
  nowMs: number,
): boolean {
  const { selector, kubeletVersion, olderThanMs, outdated, names } = selection;
  if (!isStaying(instance) && !isInStandby(instance)) return false;
  if (names !== undefined && !namesOf(instance.id, node).some((name) => names.includes(name))) return false;
  if (outdated && (launch === undefined || !isOutdated(instance, launch))) return false;
  if (node === undefined) return selector === undefined && kubeletVersion === undefined && olderThanMs === undefined;
  return isNodeSelected(node, selection, nowMs);
}

/** Whether the goal is to be rid of a kubelet version. Beside an age, drift or names, a version only narrows the choice. */
export function isLeavingKubelet({ kubeletVersion, olderThanMs, outdated, names }: Selection): boolean {
  return kubeletVersion !== undefined && olderThanMs === undefined && !outdated && names === undefined;
}

/** A node that runs the kubelet version that the rotation is to be rid of. */
export function runsOldKubelet({ instance, node }: Member, selection: Selection): boolean {
  return isLeavingKubelet(selection) && isStaying(instance) && node !== undefined && isNodeSelected(node, selection, 0);
}
