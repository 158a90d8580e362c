/** Which builds a rollout goes from and to, and which one a rollback goes to. */

import type { GroupState, Member } from "../model/capacity.ts";
import { isJoining } from "../model/capacity.ts";
import { isInService, isInTerminateHook, type LaunchSpec, type TemplateRef } from "../model/fleet.ts";
import { earliest } from "../model/time.ts";
import type { Brake } from "./brake.ts";
import { isInForce, isSuspect } from "./brake.ts";
import type { Build, Images } from "./build.ts";
import { areAllAmong, buildOf, buildsAmong, isAmong, templateOf } from "./build.ts";
import { membersOf } from "./find-rollouts.ts";
import type { RolloutRecord } from "./rollout-record.ts";
import { isNewIn, isOldIn, isWithinGroup } from "./rollout-record.ts";

/** The old nodes grow fewer, and the last of them may be of an older build still. So the answer is kept once it is whole. */
export function areBuildsKnown({ from = [], to = [] }: RolloutRecord): boolean {
  return from.length > 0 && to.length > 0 && to.every(({ image }) => image !== undefined);
}

export function launchedIn(record: RolloutRecord, members: readonly Member[]): Member[] {
  const joined = members.filter((member) => isNewIn(record, member));
  return joined.length > 0 ? joined : members.filter((member) => member.node === undefined && isJoining(member));
}

export function withBuilds(
  record: RolloutRecord,
  groups: ReadonlyMap<string, GroupState>,
  images: Images,
): RolloutRecord {
  if (areBuildsKnown(record)) return record;
  const launched = buildsAmong(launchedIn(record, membersOf([record.group], groups)), images);
  const to = launched.length > 0 ? launched : (record.to ?? []);
  const old = membersOf(record.holds, groups).filter((member) => isOldIn(record, member));
  const differing = old.filter(({ instance }) => !isAmong(to, buildOf(instance, images)));
  if (differing.length > 0) return { ...record, to, from: buildsAmong(differing, images) };
  const isKept = old.length === 0 || (record.from?.length && !areAllAmong(to, record.from));
  return { ...record, to, from: isKept ? record.from : buildsAmong(old, images) };
}

export interface RollbackFacts extends GroupState {
  rollout: RolloutRecord | undefined;
  brake: Brake | undefined;
  images: Images;
}

/** The builds that the ASG's old nodes run, or ran. With no record of a rollout, they are those of its oldest nodes. */
export function wayBackIn({ members, refresh, rollout, brake, images }: RollbackFacts): Build[] {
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
  return buildsAmong(earlier.length > 0 ? earlier : oldest, images);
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
