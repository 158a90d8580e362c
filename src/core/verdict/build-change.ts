/** Which builds a rollout goes from and to. */

import type { GroupState, Member } from "../model/capacity.ts";
import { isJoining } from "../model/capacity.ts";
import type { Launches } from "../model/fleet.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { areAllAmong, buildOf, buildsAmong, isAmong } from "./build.ts";
import { LINGER_MS, membersOf } from "./find-rollouts.ts";
import type { RolloutRecord } from "./rollout-record.ts";
import { cameUpAtMs, isNewIn, isOldIn, isWithinGroup } from "./rollout-record.ts";

/** The old nodes grow fewer, and the last of them may be of an older build still. So the answer is kept once it is whole. */
function areBuildsKnown({ from = [], to = [] }: RolloutRecord): boolean {
  return from.length > 0 && to.length > 0 && to.every(({ image }) => image !== undefined);
}

function launchedIn(record: RolloutRecord, members: readonly Member[]): Member[] {
  const isComing = (member: Member): boolean =>
    member.node === undefined && isJoining(member) && !record.late?.includes(member.instance.id);
  const joined = members.filter((member) => isNewIn(record, member));
  return joined.length > 0 ? joined : members.filter(isComing);
}

/** Its new nodes are known by their age. */
function goesByAge(record: RolloutRecord): boolean {
  return isWithinGroup(record) && !record.inPlace && !record.builds;
}

/** An alias such as `$Latest` can move during a rollout. What has passed on the one version says nothing of the next. */
function ofLaterVersion(record: RolloutRecord, members: readonly Member[]): Member[] {
  const { from = [], to = [], late = [], endedAt, verdict } = record;
  if (!goesByAge(record) || endedAt || verdict === "failed") return [];
  return members.filter((member) => {
    const build = buildOf(member.instance, {});
    const isSuccessor =
      !isAmong([...from, ...to], build) && to.some(({ template }) => template?.id === build.template?.id);
    return isSuccessor && (member.node ? isNewIn(record, member) : !late.includes(member.instance.id));
  });
}

/** An instance that EC2 has to be asked about, if the builds are not settled. */
export function unreadIn(record: RolloutRecord, members: readonly Member[]): Member | undefined {
  return (areBuildsKnown(record) ? ofLaterVersion(record, members) : launchedIn(record, members))[0];
}

/** An instance that was still booting as the rollout began has the old build, on which every app would pass. */
function withLate(record: RolloutRecord, members: readonly Member[], launches: Launches): RolloutRecord {
  if (!goesByAge(record)) return record;
  const { since } = record;
  const byId = new Map(members.map((member) => [member.instance.id, member]));
  const late = Object.entries(launches).flatMap(([id, { atMs }]) => {
    const member = byId.get(id);
    // The inventory may have yet to list it.
    const isLate = member ? !member.node || cameUpAtMs(member.node, false) >= since : atMs > since - LINGER_MS;
    return isLate && atMs + SECOND_MS <= since ? id : [];
  });
  return late.length > 0 ? { ...record, late } : record;
}

export function withBuilds(
  known: RolloutRecord,
  groups: ReadonlyMap<string, GroupState>,
  launches: Launches,
): RolloutRecord {
  const members = membersOf([known.group], groups);
  if (areBuildsKnown(known)) {
    const later = ofLaterVersion(known, members).filter(({ instance }) => launches[instance.id]);
    if (later.length === 0) return known;
    const since = earliest(later.map(({ instance }) => launches[instance.id]?.atMs));
    const builds = buildsAmong(later, launches);
    const others = known.to?.filter(({ template }) => !builds.some((each) => each.template?.id === template?.id));
    const to = [...builds, ...(others ?? [])];
    return withLate({ ...known, since: Math.max(since, known.since), to, passedAt: undefined }, members, launches);
  }
  const record = withLate(known, members, launches);
  const launched = buildsAmong(launchedIn(record, members), launches);
  const to = launched.length > 0 ? launched : (record.to ?? []);
  const old = membersOf(record.holds, groups).filter((member) => isOldIn(record, member));
  const differing = old.filter(({ instance }) => !isAmong(to, buildOf(instance, launches)));
  if (differing.length > 0) return { ...record, to, from: buildsAmong(differing, launches) };
  const isKept = old.length === 0 || (record.from?.length && !areAllAmong(to, record.from));
  return { ...record, to, from: isKept ? record.from : buildsAmong(old, launches) };
}
