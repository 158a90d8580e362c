/** Which build a rollback goes to, and which it leaves. A guess could take an ASG to the very build that failed. */

import type { GroupState, Member } from "../model/capacity.ts";
import type { Launches, LaunchSpec, TemplateRef } from "../model/fleet.ts";
import { isInService, isInTerminateHook, isRefreshActive } from "../model/fleet.ts";
import { DAY_MS } from "../model/time.ts";
import type { Brake } from "./brake.ts";
import { isInForce, isSuspect } from "./brake.ts";
import type { Build } from "./build.ts";
import { areAllAmong, buildsAmong, haveSameImages, isAmong, templateOf } from "./build.ts";
import type { LastChange, RolloutRecord } from "./rollout-record.ts";
import { isWithinGroup } from "./rollout-record.ts";

const REMEMBER_MS = 7 * DAY_MS;
/** They share the Lease with much else. */
const MOST_CHANGES = 50;
const MOST_BUILDS_LEFT = 5;

/** Where only the AMI had changed, the way back is a new version that names the old one. */
function undoes({ back, left }: LastChange, to: readonly Build[]): boolean {
  const wasImageOnly = back.some((build) => isAmong(left, { ...build, image: undefined }));
  return areAllAmong(back, to) || (wasImageOnly && haveSameImages(back, to));
}

/** A rollback is itself a rollout, and must not become what the next one undoes. */
function changeAfter(known: LastChange | undefined, record: RolloutRecord): LastChange | undefined {
  const { group, cause, at, from = [], to = [], back = from } = record;
  const isUnread = to.length === 0 || (cause === "rolling-update" && to.some(({ image }) => image === undefined));
  if (!isWithinGroup(record) || isUnread || back.length === 0 || areAllAmong(back, to)) return known;
  if (known && undoes(known, to)) return known;
  const failedBefore = record.back ? (known?.left ?? []).filter((build) => !isAmong([...to, ...back], build)) : [];
  return { group, at, back, left: [...to, ...failedBefore].slice(0, MOST_BUILDS_LEFT) };
}

export function changesAfter(
  known: readonly LastChange[],
  records: readonly RolloutRecord[],
  nowMs: number,
): LastChange[] {
  const byGroup = new Map(known.map((change) => [change.group, change]));
  for (const record of records) {
    const change = changeAfter(byGroup.get(record.group), record);
    if (change) byGroup.set(record.group, change);
  }
  return [...byGroup.values()]
    .filter(({ at, group }) => nowMs < at + REMEMBER_MS || records.some((record) => record.group === group))
    .sort((a, b) => b.at - a.at)
    .slice(0, MOST_CHANGES);
}

export interface RollbackFacts extends GroupState {
  rollout: RolloutRecord | undefined;
  brake: Brake | undefined;
  lastChange?: LastChange | undefined;
  launches: Launches;
}

/** For a refresh that no controller has recorded, or a brake that names no builds. */
function readFromNodes(facts: RollbackFacts, brake: Brake | undefined, nowMs: number): LastChange | undefined {
  const { group, members, refresh, launches } = facts;
  const isUnfinished =
    isRefreshActive(refresh) || (refresh?.status !== "Successful" && (refresh?.startedAtMs ?? 0) > nowMs - DAY_MS);
  const at = brake?.since ?? (isUnfinished ? refresh?.startedAtMs : undefined);
  if (at === undefined) return undefined;
  const isOld = (member: Member): boolean => {
    const { instance, node } = member;
    const isCounted = (isInService(instance) && !instance.protectedFromScaleIn) || isInTerminateHook(instance);
    return isCounted && (node?.createdAtMs ?? Infinity) < at && !(brake && isSuspect(member, brake));
  };
  const back = buildsAmong(members.filter(isOld), launches);
  const later = members.filter(({ node }) => (node?.createdAtMs ?? Infinity) >= at);
  return back.length > 0 ? { group: group.name, at, back, left: buildsAmong(later, launches) } : undefined;
}

/** Undefined if no earlier build is known. */
export function changeToUndo(facts: RollbackFacts, nowMs: number): LastChange | undefined {
  const { group, rollout, lastChange } = facts;
  const brake = facts.brake && isInForce(facts.brake) && isWithinGroup(facts.brake) ? facts.brake : undefined;
  const change = rollout ? changeAfter(lastChange, rollout) : lastChange;
  const isLive = rollout && !rollout.endedAt && isWithinGroup(rollout) && rollout.cause !== "rolling-update";
  const failure = brake ?? (isLive && !(change && undoes(change, rollout.to ?? [])) ? rollout : undefined);
  if (failure === undefined) return change ?? readFromNodes(facts, undefined, nowMs);
  const { at, from = [], to = [], back = from } = failure;
  if (back.length === 0) return readFromNodes(facts, brake, nowMs);
  const earlier = change && areAllAmong(back, change.back) ? change.left : [];
  return { group: group.name, at, back, left: [...to, ...earlier] };
}

/** Those of the builds, if `spec` has none of them. The old AMI may not even start on the ones that it has. */
export function typesDroppedFrom({ overrides }: LaunchSpec, builds: readonly Build[]): string[] {
  const types = [...new Set(builds.flatMap((build) => build.types ?? []))];
  const isOffered = overrides.some(({ instanceType }) => instanceType === undefined || types.includes(instanceType));
  return overrides.length === 0 || isOffered ? [] : types;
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
