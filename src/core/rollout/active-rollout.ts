import { type GroupState, isJoining, type Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { type Group, isInStandby, isStaying, type LaunchSpec, type Refresh } from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import { SECOND_MS } from "../model/time.ts";
import { dueTimesOf } from "../replacement/due.ts";
import { rulesOf } from "../replacement/rules.ts";
import { type Brake, closesSuspects, isSuspect, suspectsAmong } from "../verdict/brake.ts";
import { LINGER_MS, membersOf } from "../verdict/find-rollouts.ts";
import { concerns, isNewIn, isOldIn, type RolloutRecord } from "../verdict/rollout-record.ts";
import { driftOf } from "./drift.ts";
import { nodesOf } from "./snapshot.ts";
import { isWindingDown, PAUSE_PROCESS, type RolloutState, wantOf } from "./state.ts";

/** What a rollout asks of one group's nodes. */
export interface ActiveRollout {
  groupName: string;
  startedAtMs: number;
  /** Will leave, and serve until then. */
  outdated: readonly NodeView[];
  replacements: readonly NodeView[];
  /** Kept from cluster-autoscaler's scale-down. New nodes are empty at first, and it would take them. */
  scaleDownDisabled: readonly NodeView[];
  /** Nothing says when the next outdated node leaves, or whether it does, so their taint stays soft. */
  paused: boolean;
  /** The outdated nodes are a brake's suspects, which no pod may land on. */
  haveFailed?: boolean;
}

export interface RefreshFacts {
  group: Group;
  refresh: Refresh;
  members: readonly Member[];
  /** Pinned. Only a refresh that skips matching instances needs it. */
  spec: LaunchSpec | undefined;
  firstSeenAtMs(instanceId: string): number | undefined;
  /** The controller has suspended the refresh, and will resume it. */
  isSteered: boolean;
}

function isRefreshPaused({ group, refresh: { statusReason = "" }, isSteered }: RefreshFacts): boolean {
  const needed = ["Launch", "Terminate", ...(isSteered ? [] : [PAUSE_PROCESS])];
  return /checkpoint/i.test(statusReason) || needed.some((name) => group.suspended.includes(name));
}

export function activeRolloutOfRefresh(rollout: RolloutRecord, facts: RefreshFacts): ActiveRollout {
  const { group, refresh, members, spec, firstSeenAtMs } = facts;
  const startedAtMs = rollout.at;
  const isOld = (member: Member): boolean =>
    isOldIn(rollout, member) || (firstSeenAtMs(member.instance.id) ?? Infinity) < startedAtMs;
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
    paused: isRefreshPaused(facts) && !members.some(({ leaving }) => leaving),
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

/** Nodes that go one by one: those that are due by policy, or the old ones while their ASG is launching others. */
export function gradualRollout(
  rollout: RolloutRecord,
  { group, members }: GroupState,
  policy: Policy,
  nowMs: number,
): ActiveRollout {
  const wishes = { ...policy, maxNodeAgeMs: rulesOf(group, policy).maxNodeAgeMs };
  const fresh = nodesOf(members.filter((member) => isNewIn(rollout, member)));
  const isLaunching = members.some(isJoining) || fresh.some(({ createdAtMs }) => createdAtMs > rollout.at - LINGER_MS);
  const isNext = (member: Member): boolean =>
    rollout.cause === "policy"
      ? dueTimesOf(member, wishes).some(({ atMs }) => nowMs >= atMs)
      : isLaunching && isOldIn(rollout, member) && !member.instance.protectedFromScaleIn;
  return {
    ...{ groupName: group.name, startedAtMs: rollout.at, paused: true },
    ...{ outdated: nodesOf(members.filter(isNext)), replacements: fresh, scaleDownDisabled: [] },
  };
}

/** A brake turns its rollout around: the suspects are what is outdated, and the old nodes are where pods should go. */
export function withBrakes(
  rollouts: readonly ActiveRollout[],
  brakes: readonly Brake[],
  groups: ReadonlyMap<string, GroupState>,
): ActiveRollout[] {
  const stopped = brakes.filter(({ stage }) => stage === "stopped");
  const going = rollouts.filter(({ groupName }) => !stopped.some((brake) => concerns(brake, groupName)));
  const reversed = brakes.filter(closesSuspects).map((brake): ActiveRollout => {
    const all = membersOf([...new Set([brake.group, ...brake.holds])], groups);
    const sound = nodesOf(all.filter((member) => !isSuspect(member, brake) && !member.leaving));
    return {
      ...{ groupName: `${brake.group} (failed new nodes)`, startedAtMs: brake.at, paused: false, haveFailed: true },
      outdated: nodesOf(suspectsAmong(all, brake)),
      replacements: sound,
      // cluster-autoscaler would take the old nodes that the drains had emptied.
      scaleDownDisabled: brake.stage === "stopped" ? sound : [],
    };
  });
  return [...going, ...reversed];
}
