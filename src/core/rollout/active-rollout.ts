import type { Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { type Group, isInStandby, isStaying, type LaunchSpec, type Refresh } from "../model/fleet.ts";
import { SECOND_MS } from "../model/time.ts";
import { driftOf } from "./drift.ts";
import { nodesOf } from "./snapshot.ts";
import { isWindingDown, type RolloutState, wantOf } from "./state.ts";

/** A group's nodes giving way to others, whoever started it. */
export interface ActiveRollout {
  groupName: string;
  startedAtMs: number;
  /** Will leave, and serve until then. */
  outdated: readonly NodeView[];
  replacements: readonly NodeView[];
  /** Kept from cluster-autoscaler's scale-down. New nodes are empty at first, and it would take them. */
  scaleDownDisabled: readonly NodeView[];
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

export function activeRolloutOfRefresh(
  { group, refresh, members, spec, firstSeenAtMs }: RefreshFacts,
  nowMs: number,
): ActiveRollout {
  const startedAtMs = refresh.startedAtMs ?? nowMs;
  const isOld = ({ instance, node }: Member): boolean =>
    // A Node's creation time is cut to whole seconds.
    (node?.createdAtMs ?? Infinity) + SECOND_MS <= startedAtMs ||
    (firstSeenAtMs(instance.id) ?? Infinity) < startedAtMs;
  const isReplaced = (member: Member): boolean => {
    const { instance } = member;
    if (isInStandby(instance) ? !refresh.replacesStandby : instance.protectedFromScaleIn && !refresh.replacesProtected)
      return false;
    // Skip matching is not known to see an AMI, and a node that the refresh skips must not be tainted.
    return spec ? driftOf(instance, spec) === "template" : isOld(member);
  };
  const replacements = nodesOf(
    members.filter((member) => isStaying(member.instance) && !isOld(member) && !isReplaced(member)),
  );
  return {
    groupName: group.name,
    startedAtMs,
    outdated: nodesOf(members.filter(isReplaced)),
    replacements,
    scaleDownDisabled: replacements,
    paused: isRefreshPaused(group, refresh) && !members.some(({ leaving }) => leaving),
  };
}

export interface TaggedGroup {
  groupName: string;
  state: RolloutState;
  members: readonly Member[];
}

/** What a command's rollout asks of one of its groups. It stands while the command is away, and covers late arrivals. */
export function activeRolloutOfCommand(
  { groupName, state, members }: TaggedGroup,
  all: readonly TaggedGroup[],
): ActiveRollout | undefined {
  if (state.kind === "refresh" || state.stage === "grow" || isWindingDown(state)) return undefined;
  const nodes = nodesOf(members);
  const startedAtMs = state.at * SECOND_MS;
  const common = { groupName, startedAtMs, paused: false };
  if (state.stage === "receive") return { ...common, outdated: [], replacements: [], scaleDownDisabled: nodes };
  if (state.kind === "cutover") {
    const greens = all.filter((other) => other.state.id === state.id && other.state.stage === "receive");
    return {
      ...common,
      outdated: nodes,
      replacements: greens.flatMap((green) => nodesOf(green.members)),
      scaleDownDisabled: nodes,
    };
  }
  const { outdated = [], drain = [], keep = [] } = Object.groupBy(nodes, (node) => wantOf(node, state) ?? "nothing");
  return { ...common, outdated: [...outdated, ...drain], replacements: keep, scaleDownDisabled: [...keep, ...drain] };
}
