import type { Member } from "../model/capacity.ts";
import type { Limit } from "../model/cluster.ts";
import {
  type Group,
  isInStandby,
  isStaying,
  type LaunchSpec,
  type LaunchTarget,
  type Refresh,
  type RefreshRequest,
} from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import { MINUTE_MS } from "../model/time.ts";
import { driftOf, isAlias, isOutdated, isSameVersion, parameterOf, templatesOf } from "./drift.ts";

/** AWS has one delay for all checkpoints. A longer wait for the canary is not worth repeating after every batch. */
const LONGEST_BATCH_WAIT_MS = MINUTE_MS;

export type RefreshCare = Pick<Policy, "soakMs" | "instanceWarmupMs" | "alarms">;

export interface RefreshChoices extends Partial<RefreshCare> {
  version: number | undefined;
  batch: Limit;
  canaryWaitMs: number;
  replacesAll: boolean;
  protected: "refresh" | "ignore" | undefined;
  standby: "terminate" | "ignore" | undefined;
}

/** An override that repeats the group's template and version moves with it. */
export function withVersion(spec: LaunchSpec, version: number | undefined): LaunchSpec {
  if (version === undefined || !spec.template) return spec;
  const template = { ...spec.template, version: String(version) };
  const overrides = spec.overrides.map((override) =>
    isSameVersion(override.template, spec.template) ? { ...override, template } : override,
  );
  return { ...spec, template, overrides };
}

export function presentAmong(members: readonly Member[]): Member[] {
  return members.filter(({ instance }) => isStaying(instance) || isInStandby(instance));
}

export function outdatedAmong(members: readonly Member[], target: LaunchTarget): Member[] {
  return presentAmong(members).filter(({ instance }) => isOutdated(instance, target));
}

/** Those of the members that a running refresh has yet to take. */
export function leftToRefresh(
  members: readonly Member[],
  refresh: Refresh,
  target: LaunchTarget | undefined,
): Member[] {
  return refresh.skipsMatching && target
    ? outdatedAmong(members, target)
    : presentAmong(members).filter(({ node }) => (node?.createdAtMs ?? Infinity) < (refresh.startedAtMs ?? Infinity));
}

/** Why AWS accepts neither a desired configuration nor skip matching for this target, if it does not. */
export function whyNoDesiredConfiguration(target: LaunchTarget): string | undefined {
  if (target.configurationName !== undefined) return "it uses a launch configuration";
  if (parameterOf(target) !== undefined) return "its AMI is a Systems Manager parameter";
  const isByAttributes = target.overrides.some(({ instanceType }) => instanceType === undefined);
  return isByAttributes ? "it chooses instance types by attributes" : undefined;
}

/** Why a refresh has to replace the instances that are up to date as well, if it has to. */
export function whyNoSkipping(members: readonly Member[], target: LaunchTarget): string | undefined {
  const differsInImage = presentAmong(members).some(({ instance }) => driftOf(instance, target) === "image");
  return whyNoDesiredConfiguration(target) ?? (differsInImage ? "some differ only in their AMI" : undefined);
}

/** Why AWS could not undo this refresh, or undefined if it could. A rollback goes to what the group names. */
export function whyNoRollback({ launch }: Group, version: number | undefined): string | undefined {
  if (version === undefined) return "no --version was given";
  if (templatesOf(launch).some(isAlias)) return "the ASG names its launch template version by an alias";
  return launch.template?.version === String(version) ? `the ASG already uses version ${version}` : undefined;
}

/** The fewest instances that a checkpoint can stop after, since it is a whole percentage of the whole group. */
export function canariesOf({ replaced, present }: RefreshSize): number {
  const onePercent = Math.ceil(present / 100);
  return replaced > onePercent ? onePercent : 1;
}

export interface RefreshSize {
  replaced: number;
  /** With those that the refresh will skip. */
  present: number;
}

function checkpointPercents(size: RefreshSize, batch: number, waitsAfterBatches: boolean): number[] {
  const counts = [canariesOf(size)];
  if (waitsAfterBatches)
    for (let count = canariesOf(size) + batch; count < size.replaced; count += batch) counts.push(count);
  return [...new Set(counts.map((count) => Math.max(1, Math.floor((100 * count) / size.present))))];
}

/** Launches before it terminates, and stops at a checkpoint after the canary and after each batch. */
export function refreshRequestFor(group: Group, size: RefreshSize, choices: RefreshChoices): RefreshRequest {
  const { batch, version, canaryWaitMs, soakMs = 0, instanceWarmupMs, alarms } = choices;
  const waitMs = Math.max(canaryWaitMs, soakMs);
  // Rounded down, so that AWS's own rounding cannot exceed the count. With 0, it replaces one instance at a time.
  const percent = "percent" in batch ? batch.percent : Math.floor((100 * batch.count) / Math.max(group.desired, 1));
  const count = "count" in batch ? batch.count : Math.max(1, Math.ceil((size.present * percent) / 100));
  // So few never reach a checkpoint. One at a time leaves the controller time to suspend the refresh after the first.
  const isBelowOnePercent = size.replaced <= Math.ceil(size.present / 100);
  return {
    version,
    maxHealthyPercent: 100 + (isBelowOnePercent ? 0 : Math.min(percent, 100)),
    checkpoints:
      size.replaced > 1
        ? { percents: checkpointPercents(size, count, soakMs > 0 || waitMs <= LONGEST_BATCH_WAIT_MS), waitMs }
        : undefined,
    skipsMatching: !choices.replacesAll,
    rollsBackOnFailure: whyNoRollback(group, version) === undefined,
    protected: choices.protected,
    standby: choices.standby,
    instanceWarmupMs,
    alarms,
  };
}
