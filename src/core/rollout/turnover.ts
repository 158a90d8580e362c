import type { Member } from "../capacity.ts";
import type { NodeView } from "../cluster.ts";
import { type Group, isStaying, type LaunchSpec, type Refresh } from "../fleet.ts";
import { SECOND_MS } from "../time.ts";
import { isOutdated } from "./drift.ts";

/** A group's nodes giving way to others, whoever started it. */
export interface Turnover {
  groupName: string;
  startedAtMs: number;
  /** Will leave, and serve until then. */
  outdated: readonly NodeView[];
  replacements: readonly NodeView[];
  /** Kept from cluster-autoscaler's scale-down. New nodes are empty at first, and it would take them. */
  shielded: readonly NodeView[];
  paused: boolean;
}

export interface RefreshFacts {
  group: Group;
  refresh: Refresh;
  members: readonly Member[];
  /** Pinned. Only a refresh that skips matching instances needs it. */
  spec: LaunchSpec | undefined;
  firstSeenAtMs(instanceId: string): number | undefined;
}

export function isRefreshPaused({ suspended }: Group, { statusReason = "" }: Refresh): boolean {
  return (
    /checkpoint/i.test(statusReason) ||
    ["InstanceRefresh", "Launch", "Terminate"].some((name) => suspended.includes(name))
  );
}

export function turnoverOfRefresh(
  { group, refresh, members, spec, firstSeenAtMs }: RefreshFacts,
  nowMs: number,
): Turnover {
  const startedAtMs = refresh.startedAtMs ?? nowMs;
  const isOld = ({ instance, node }: Member): boolean =>
    // A Node's creation time is cut to whole seconds.
    (node?.createdAtMs ?? Infinity) + SECOND_MS <= startedAtMs ||
    (firstSeenAtMs(instance.id) ?? Infinity) < startedAtMs;
  const isReplaced = (member: Member): boolean => {
    const { state, protectedFromScaleIn } = member.instance;
    if (state === "Standby" ? !refresh.replacesStandby : protectedFromScaleIn && !refresh.replacesProtected)
      return false;
    return spec ? isOutdated(member.instance, spec) : isOld(member);
  };
  const nodesOf = (some: readonly Member[]): NodeView[] => some.flatMap(({ node }) => node ?? []);
  const replacements = nodesOf(
    members.filter((member) => isStaying(member.instance) && !isOld(member) && !isReplaced(member)),
  );
  return {
    groupName: group.name,
    startedAtMs,
    outdated: nodesOf(members.filter(isReplaced)),
    replacements,
    shielded: replacements,
    paused: isRefreshPaused(group, refresh) && !members.some(({ leaving }) => leaving),
  };
}
