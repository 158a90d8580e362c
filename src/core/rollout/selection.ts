import type { Member } from "../capacity.ts";
import type { Selector } from "../cluster.ts";
import { isStaying, type LaunchSpec } from "../fleet.ts";
import { matches } from "../selectors.ts";
import { isOutdated } from "./drift.ts";

/** All that is given must match. */
export interface Selection {
  selector: Selector | undefined;
  /** Leading parts of a version: `[1, 33]` or `[1, 33, 4]`. */
  kubeletVersion: readonly number[] | undefined;
  olderThanMs: number | undefined;
  outdated: boolean;
}

/** By whole parts, so that 1.3 does not match 1.33. A suffix such as `-eks-113cf36` is ignored. */
export function isKubeletVersion(reported: string, wanted: readonly number[]): boolean {
  const parts = (/\d+(\.\d+)*/.exec(reported)?.[0] ?? "").split(".").map(Number);
  return wanted.every((part, index) => parts[index] === part);
}

export function isSelected(
  { instance, node }: Member,
  launch: LaunchSpec | undefined,
  selection: Selection,
  nowMs: number,
): boolean {
  const { selector, kubeletVersion, olderThanMs, outdated } = selection;
  if (!isStaying(instance) && instance.state !== "Standby") return false;
  if (outdated && (launch === undefined || !isOutdated(instance, launch))) return false;
  if (node === undefined) return selector === undefined && kubeletVersion === undefined && olderThanMs === undefined;
  return (
    (selector === undefined || matches(selector, node.labels)) &&
    (kubeletVersion === undefined || isKubeletVersion(node.kubeletVersion, kubeletVersion)) &&
    (olderThanMs === undefined || nowMs - node.createdAtMs >= olderThanMs)
  );
}
