import type { Member } from "../capacity.ts";
import type { NodeView } from "../cluster.ts";
import { type Group, isStaying, type LaunchSpec, type Refresh } from "../fleet.ts";
import { SECOND_MS } from "../time.ts";
import { isOutdated } from "./drift.ts";
import { nodesOf } from "./scene.ts";
import { isWindingDown, type RolloutState, wantOf } from "./state.ts";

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

export interface TaggedGroup {
  groupName: string;
  state: RolloutState;
  members: readonly Member[];
}

/** What a command's rollout asks of one of its groups. It stands while the command is away, and covers late arrivals. */
export function turnoverOfCommand(
  { groupName, state, members }: TaggedGroup,
  all: readonly TaggedGroup[],
): Turnover | undefined {
  if (state.kind === "refresh" || state.stage === "grow" || isWindingDown(state)) return undefined;
  const nodes = nodesOf(members);
  const startedAtMs = state.at * SECOND_MS;
  const common = { groupName, startedAtMs, paused: false };
  if (state.stage === "receive") return { ...common, outdated: [], replacements: [], shielded: nodes };
  if (state.kind === "cutover") {
    const greens = all.filter((other) => other.state.id === state.id && other.state.stage === "receive");
    return {
      ...common,
      outdated: nodes,
      replacements: greens.flatMap((green) => nodesOf(green.members)),
      shielded: nodes,
    };
  }
  const { outdated = [], drain = [], keep = [] } = Object.groupBy(nodes, (node) => wantOf(node, state) ?? "nothing");
  return { ...common, outdated: [...outdated, ...drain], replacements: keep, shielded: [...keep, ...drain] };
}
