/** Which builds a rollout goes from and to, and which one a rollback goes to. */

import type { GroupState, Member } from "../model/capacity.ts";
import { isJoining } from "../model/capacity.ts";
import { isInService, isInTerminateHook, type Launches, type LaunchSpec, type TemplateRef } from "../model/fleet.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import type { Brake } from "./brake.ts";
import { isInForce, isSuspect } from "./brake.ts";
import type { Build } from "./build.ts";
import { areAllAmong, buildOf, buildsAmong, isAmong, templateOf } from "./build.ts";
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
  const { since } = record;
  const byId = new Map(members.map((member) => [member.instance.id, member]));
  const late = Object.entries(launches).flatMap(([id, { atMs }]) => {
    const member = byId.get(id);
    // The inventory may have yet to list it.
    const isLate = member ? !member.node || cameUpAtMs(member.node, false) >= since : atMs > since - LINGER_MS;
    return isLate && atMs + SECOND_MS <= since ? id : [];
  });
  return goesByAge(record) && late.length > 0 ? { ...record, late } : record;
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

export interface RollbackFacts extends GroupState {
  rollout: RolloutRecord | undefined;
  brake: Brake | undefined;
  launches: Launches;
}

/** The builds that the ASG's old nodes run, or ran. With no record of a rollout, they are those of its oldest nodes. */
export function wayBackIn({ members, refresh, rollout, brake, launches }: RollbackFacts): Build[] {
  const failure = brake && isInForce(brake) ? brake : undefined;
  const known = [failure, rollout].flatMap((each) =>
    each && isWithinGroup(each) ? [each.back ?? each.from ?? []] : [],
  );
  const recorded = known.find(({ length }) => length > 0);
  if (recorded) return recorded;
  const sound = members.filter((member) => {
    const { instance, node } = member;
    const isCounted = (isInService(instance) && !instance.protectedFromScaleIn) || isInTerminateHook(instance);
    return isCounted && node !== undefined && !(failure && isSuspect(member, failure));
  });
  const createdBefore = (atMs = -Infinity): Member[] => sound.filter(({ node }) => (node?.createdAtMs ?? 0) < atMs);
  // A successful refresh leaves only nodes that it had no quarrel with.
  const earlier = refresh?.status === "Successful" ? [] : createdBefore(refresh?.startedAtMs);
  const oldest = createdBefore(earliest(sound.map(({ node }) => node?.createdAtMs)) + 1);
  return buildsAmong(earlier.length > 0 ? earlier : oldest, launches);
}

/** `spec`, with each launch template at the version that `builds` have of it. */
export function launchingOf(builds: readonly Build[], spec: LaunchSpec): LaunchSpec {
  const [first] = builds;
  if (first?.template === undefined)
    return { configurationName: first?.configuration, template: undefined, mixed: false, overrides: [] };
  const earlier = (template: TemplateRef | undefined): TemplateRef | undefined =>
    builds.map(templateOf).find((each) => each?.id === template?.id);
  const isOfOverride = ({ template }: Build): boolean =>
    spec.overrides.some((each) => each.template?.id === template?.id);
  const main = builds.find((build) => !isOfOverride(build));
  const overrides = spec.overrides.map((override) => {
    const own = builds.find(({ instanceType }) => instanceType !== undefined && instanceType === override.instanceType);
    const isUnknown = builds.some(({ instanceType }) => instanceType !== undefined);
    const template = override.template && (earlier(override.template) ?? override.template);
    return { ...override, template, imageId: own?.image ?? (isUnknown ? override.imageId : undefined) };
  });
  const template = earlier(spec.template) ?? (main ? templateOf(main) : spec.template);
  return { configurationName: undefined, template, mixed: spec.mixed, overrides };
}
