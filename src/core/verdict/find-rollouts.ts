/** Which rollouts are under way. The taints, the trials, the brake, the policy and the history all go by this. */

import { recordOf } from "../drain/record.ts";
import type { GroupState, Member } from "../model/capacity.ts";
import { isJoining, unitsOf } from "../model/capacity.ts";
import type { LaunchSpec } from "../model/fleet.ts";
import { isBeforeTerminateHook, isInTerminateHook, isRefreshAdvancing, isStaying } from "../model/fleet.ts";
import { digestOf } from "../model/text.ts";
import { earliest, latest, MINUTE_MS, SECOND_MS } from "../model/time.ts";
import type { StartedReplacement } from "../replacement/record.ts";
import { isOutdated, pinned } from "../rollout/drift.ts";
import { nodesOf } from "../rollout/snapshot.ts";
import type { RolloutState } from "../rollout/state.ts";
import { isWindingDown, rolloutOf } from "../rollout/state.ts";
import type { Brake } from "./brake.ts";
import { isInForce } from "./brake.ts";
import type { Build } from "./build.ts";
import { areAllAmong, buildKeyOf, buildsNamedBy } from "./build.ts";
import type { LastChange, RolloutRecord } from "./rollout-record.ts";
import { isOldIn } from "./rollout-record.ts";

type Found = Pick<RolloutRecord, "id" | "cause" | "group" | "holds" | "at" | "since" | "builds" | "inPlace" | "to">;

export interface RolloutFacts {
  /** By name. */
  groups: ReadonlyMap<string, GroupState>;
  started: readonly StartedReplacement[];
  brakes: readonly Brake[];
  known: readonly RolloutRecord[];
  changes: readonly LastChange[];
}

/** A pod that was moved last may fail after the rollout is over, and the next batch may follow a pause. */
export const LINGER_MS = 10 * MINUTE_MS;
/** Each is watched on several nodes, and a blue/green move has few targets. */
const MOST_GREEN_GROUPS = 10;

export function isBeingDrained({ instance, leaving }: Member): boolean {
  return isBeforeTerminateHook(instance) || isInTerminateHook(instance) || (leaving && isStaying(instance));
}

export function membersOf(names: readonly string[], groups: ReadonlyMap<string, GroupState>): Member[] {
  return names.flatMap((name) => groups.get(name)?.members ?? []);
}

function firstSeenAtMs(id: string, known: RolloutRecord | undefined, nowMs: number): number {
  return known?.id === id ? known.at : nowMs;
}

function ofRefresh(
  { group, refresh, members }: GroupState,
  known: RolloutRecord | undefined,
  nowMs: number,
): Found | undefined {
  if (refresh === undefined) return undefined;
  const { id, status, replacesRootVolumes } = refresh;
  // A Pending refresh has no start time, and may launch its first instances before it is read again.
  const at = refresh.startedAtMs ?? firstSeenAtMs(id, known, nowMs);
  // AWS may call a refresh successful while its last hooks are open.
  const isDraining =
    status === "Successful" &&
    members.some(({ instance, node }) => isInTerminateHook(instance) && (node?.createdAtMs ?? Infinity) < at);
  if (!isRefreshAdvancing(refresh) && status !== "Baking" && !isDraining) return undefined;
  const to = buildsNamedBy(refresh.desired ?? group.launch);
  const { name } = group;
  return {
    id,
    cause: "refresh",
    group: name,
    holds: [name],
    at,
    since: at,
    inPlace: replacesRootVolumes || undefined,
    to,
  };
}

export function rolloutIdOf({ kind, id, at }: RolloutState): string {
  return `${kind} ${id} ${at}`;
}

function ofCommand({ group }: GroupState, all: readonly GroupState[]): Found | undefined {
  const state = rolloutOf(group);
  if (state === undefined || state.kind === "refresh" || isWindingDown(state)) return undefined;
  const found = { id: rolloutIdOf(state), cause: state.kind, group: group.name, at: state.at * SECOND_MS };
  if (state.kind === "rotate") return { ...found, holds: [group.name], since: found.at };
  if (state.stage !== "receive") return undefined;
  const blues = all.filter(
    (other) => rolloutOf(other.group)?.id === state.id && rolloutOf(other.group)?.stage !== "receive",
  );
  return { ...found, holds: blues.map((blue) => blue.group.name), since: 0 };
}

function keysOf(members: readonly Member[]): string[] {
  return [...new Set(members.map(({ instance }) => buildKeyOf(instance)))];
}

/** Nodes are replaced one by one over days, so earlier ones of the same build are new too. */
function ofPolicy({ group: { name }, members }: GroupState, started: readonly StartedReplacement[]): Found | undefined {
  const own = started.filter(({ instanceId }) => members.some(({ instance }) => instance.id === instanceId));
  if (own.length === 0) return undefined;
  const at = earliest(own.map((each) => each.at));
  const added = keysOf(members.filter(({ node }) => (node?.createdAtMs ?? 0) + SECOND_MS > at));
  const isMixed = added.length > 0 && keysOf(members).length > added.length;
  return {
    id: `policy ${at}`,
    cause: "policy",
    group: name,
    holds: [name],
    at,
    since: at,
    builds: isMixed ? added : undefined,
  };
}

/** An alias stands for the version of the youngest instance, which needs no call and shows a change at the first launch. */
function launchedLately({ group, members }: GroupState): LaunchSpec {
  return pinned(group.launch, ({ id }) => {
    const own = members.filter(({ instance }) => instance.template?.id === id && isStaying(instance));
    const ageOf = ({ node }: Member): number => node?.createdAtMs ?? Number.MAX_SAFE_INTEGER;
    const version = Number(own.sort((a, b) => ageOf(b) - ageOf(a))[0]?.instance.template?.version);
    return version ? { latest: version, default: version } : undefined;
  });
}

export function awaitsNodes({ group, members }: GroupState): boolean {
  return members.some(isJoining) || unitsOf(members.filter(({ instance }) => isStaying(instance))) < group.desired;
}

/** Nothing announces a rolling update. It shows as a sound node that leaves while its ASG launches another build. */
function ofRollingUpdate(state: GroupState, known: RolloutRecord | undefined, nowMs: number): Found | undefined {
  const { group, members } = state;
  const leaving = members.filter(
    (member) => isBeingDrained(member) && member.node?.ready && !recordOf(member.node)?.interruption,
  );
  if (leaving.length === 0 || group.desired === 0 || rolloutOf(group) !== undefined) return undefined;
  const target = launchedLately(state);
  const to = buildsNamedBy(target);
  if (to.length === 0 || !leaving.some(({ instance }) => isOutdated(instance, target))) return undefined;
  // These are the last hooks of a rollout that has been cancelled.
  if (known && known.cause !== "rolling-update" && areAllAmong(to, known.to ?? [])) return undefined;
  const id = `update ${digestOf(target)}`;
  // A scale-in takes the outdated nodes first too, and launches nothing.
  const hasLaunched = nodesOf(members).some(({ createdAtMs }) => createdAtMs > nowMs - LINGER_MS);
  if (known?.id !== id && !hasLaunched && !awaitsNodes(state)) return undefined;
  const at = firstSeenAtMs(id, known, nowMs);
  const builds = keysOf(members.filter(({ instance }) => !isOutdated(instance, target)));
  return { id, cause: "rolling-update", group: group.name, holds: [group.name], at, since: at, builds, to };
}

/** Nothing says where the pods of an ASG that is scaled to zero are meant to go. Any ASG with a newer node will do. */
function ofScaleToZero(all: readonly GroupState[], known: readonly RolloutRecord[], nowMs: number): Found[] {
  const createdAtMs = ({ members }: GroupState): number[] => nodesOf(members).map((node) => node.createdAtMs);
  const blues = all.filter(({ group, members }) => group.desired === 0 && members.some(isBeingDrained));
  if (blues.length === 0) return [];
  const names = blues.map(({ group }) => group.name);
  const blueAtMs = earliest(blues.flatMap(createdAtMs));
  return all
    .filter((each) => each.group.desired > 0 && (each.members.some(isJoining) || latest(createdAtMs(each)) > blueAtMs))
    .sort((a, b) => b.group.createdAtMs - a.group.createdAtMs)
    .slice(0, MOST_GREEN_GROUPS)
    .map(({ group: { name: group } }): Found => {
      const earlier = known.find((each) => each.group === group && each.cause === "scale-to-zero" && !each.endedAt);
      const { id = `from ${digestOf(names)}`, at = nowMs } = earlier ?? {};
      return { id, cause: "scale-to-zero", group, holds: names, at, since: 0 };
    });
}

function begun(
  found: Found,
  earlier: RolloutRecord | undefined,
  brake: Brake | undefined,
  before: Build[] = [],
): RolloutRecord {
  // One that follows a failure stands for it until it has passed itself.
  const isUnmended = earlier?.verdict === "failed" || (earlier?.back !== undefined && earlier.passedAt === undefined);
  const failed = brake && isInForce(brake) ? brake : isUnmended ? earlier : undefined;
  const back = failed ? (failed.back ?? failed.from) : areAllAmong(before, found.to ?? []) ? before : undefined;
  return { ...found, back, verdict: "joining" };
}

/** Undefined once it has lingered. */
function afterItsCause(
  record: RolloutRecord,
  { groups, brakes }: RolloutFacts,
  nowMs: number,
): RolloutRecord | undefined {
  const state = groups.get(record.group);
  if (state === undefined) return undefined;
  const isUnfinished =
    membersOf(record.holds, groups).some((member) => isBeingDrained(member) && isOldIn(record, member)) ||
    (record.failsToJoin && awaitsNodes(state));
  const endedAt = record.endedAt ?? (isUnfinished ? undefined : nowMs);
  const isBraked = brakes.some(
    (brake) => brake.trial === record.id && brake.group === record.group && isInForce(brake),
  );
  const isAwaited = record.verdict === "joining" && awaitsNodes(state);
  return isUnfinished || isBraked || isAwaited || nowMs < (endedAt ?? Infinity) + LINGER_MS
    ? { ...record, endedAt }
    : undefined;
}

/** At most one for each ASG. */
export function rolloutsOf(facts: RolloutFacts, nowMs: number): RolloutRecord[] {
  const { groups, started, brakes } = facts;
  const all = [...groups.values()];
  const guesses = ofScaleToZero(all, facts.known, nowMs);
  return all.flatMap((state) => {
    const { name } = state.group;
    const known = facts.known.find(({ group }) => group === name);
    const found =
      ofRefresh(state, known, nowMs) ??
      ofCommand(state, all) ??
      ofPolicy(state, started) ??
      ofRollingUpdate(state, known, nowMs) ??
      guesses.find(({ group }) => group === name);
    if (found === undefined) return (known && afterItsCause(known, facts, nowMs)) ?? [];
    if (known?.id === found.id)
      return {
        ...known,
        ...found,
        since: Math.max(known.since, found.since),
        to: known.to ?? found.to,
        endedAt: undefined,
      };
    return begun(
      found,
      known,
      brakes.find(({ group }) => group === name),
      facts.changes.find(({ group }) => group === name)?.back,
    );
  });
}
