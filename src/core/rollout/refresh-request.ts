import type { Member } from "../capacity.ts";
import { type Group, isStaying, type LaunchSpec, type RefreshRequest } from "../fleet.ts";
import type { Limit } from "../policy.ts";
import { shellWord } from "../text.ts";
import { isAlias, isOutdated, templatesOf } from "./drift.ts";

export interface RefreshChoices {
  version: number | undefined;
  batch: Limit;
  canaryWaitMs: number;
  replacesAll: boolean;
  protected: "refresh" | "ignore" | undefined;
  standby: "terminate" | "ignore" | undefined;
}

export function withVersion(spec: LaunchSpec, version: number | undefined): LaunchSpec {
  return version === undefined || !spec.template
    ? spec
    : { ...spec, template: { ...spec.template, version: String(version) } };
}

export function outdatedAmong(members: readonly Member[], target: LaunchSpec): Member[] {
  return members.filter(
    ({ instance }) => (isStaying(instance) || instance.state === "Standby") && isOutdated(instance, target),
  );
}

/** Why AWS could not undo this refresh, or undefined if it could. A rollback goes to what the group names. */
export function whyNoRollback({ launch }: Group, version: number | undefined): string | undefined {
  if (version === undefined) return "no --version was given";
  if (templatesOf(launch).some(isAlias)) return "the group names its launch template version by an alias";
  return launch.template?.version === String(version) ? `the group already names version ${version}` : undefined;
}

/** Where AWS cannot roll back, the way back is another refresh. */
export function wayBack({ name }: Group, members: readonly Member[], target: LaunchSpec): string {
  const old = members.find(({ instance }) => instance.template && isOutdated(instance, target))?.instance.template;
  const isSameTemplate = old !== undefined && old.id === target.template?.id;
  return isSameTemplate
    ? `to go back, run lastcall refresh ${shellWord(name)} --version ${old.version}`
    : "to go back, point the group at what it ran before, and refresh again";
}

/** Launches before it terminates, and stops at a checkpoint after the first instance. */
export function refreshRequestFor(group: Group, instancesToReplace: number, choices: RefreshChoices): RefreshRequest {
  const { batch, version } = choices;
  const percent = "percent" in batch ? batch.percent : Math.ceil((100 * batch.count) / Math.max(group.desired, 1));
  return {
    version,
    maxHealthyPercent: 100 + Math.min(percent, 100),
    canary:
      instancesToReplace > 1
        ? { percent: Math.max(1, Math.floor(100 / instancesToReplace)), waitMs: choices.canaryWaitMs }
        : undefined,
    skipsMatching: !choices.replacesAll,
    rollsBackOnFailure: whyNoRollback(group, version) === undefined,
    protected: choices.protected,
    standby: choices.standby,
  };
}
