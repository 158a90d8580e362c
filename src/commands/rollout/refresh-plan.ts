import type { Member } from "../../core/capacity.ts";
import { UserError } from "../../core/errors.ts";
import type { Finding } from "../../core/findings.ts";
import { isRefreshActive, isStaying, type LaunchSpec, type Refresh } from "../../core/fleet.ts";
import { isOutdated } from "../../core/rollout/drift.ts";
import { enrolment, idsOf, noRollback, refreshChoices, suspensions } from "../../core/rollout/preflight-groups.ts";
import type { RefreshPlan } from "../../core/rollout/refresh-canary.ts";
import { outdatedAmong, refreshRequestFor, withVersion } from "../../core/rollout/refresh-request.ts";
import type { GroupSurvey } from "../../core/rollout/scene.ts";
import { countOf } from "../../core/text.ts";
import type { RefreshFlags } from "../cli/operator-flags.ts";
import { pin } from "../site/groups.ts";
import type { Site } from "../site/site.ts";

export interface GroupPlan extends RefreshPlan {
  leaving: Member[];
  findings: Finding[];
  summary: string;
}

async function numericVersion(
  { group }: GroupSurvey,
  { version }: RefreshFlags,
  site: Site,
): Promise<number | undefined> {
  if (version === undefined) return undefined;
  const { template } = group.launch;
  if (template === undefined)
    throw new UserError(`${group.name} uses a launch configuration, which has no versions; leave out --version`);
  const versions = await site.fleet.templateVersions(template);
  if (typeof version === "string") return version === "$Latest" ? versions.latest : versions.default;
  if (version > versions.latest)
    throw new UserError(
      `the launch template of ${group.name} has no version ${version}; its latest is ${versions.latest}`,
    );
  return version;
}

function describe({ template, configurationName }: LaunchSpec): string {
  return template ? `version ${template.version}` : `launch configuration ${configurationName}`;
}

/** The plan for a refresh that is already running, whoever started it. */
async function attach(
  survey: GroupSurvey,
  refresh: Refresh,
  version: number | undefined,
  site: Site,
): Promise<GroupPlan> {
  const { group } = survey;
  const target = await pin(refresh.desired ?? group.launch, site);
  if (version !== undefined && target.template?.version !== String(version)) {
    throw new UserError(
      `${group.name} is already being refreshed to ${describe(target)}; let that finish, or stop it with --cancel`,
    );
  }
  const isOld = ({ instance, node }: Member): boolean =>
    refresh.skipsMatching
      ? isOutdated(instance, target)
      : (node?.createdAtMs ?? Infinity) < (refresh.startedAtMs ?? Infinity);
  const leaving = presentIn(survey).filter(isOld);
  const summary = `Follow the refresh of ${group.name} to ${describe(target)}, which is already running.`;
  return {
    request: undefined,
    earlierRefreshId: undefined,
    target,
    leaving,
    summary,
    old: new Set(idsOf(leaving)),
    findings: enrolment(survey),
  };
}

function presentIn({ members }: GroupSurvey): Member[] {
  return members.filter(({ instance }) => isStaying(instance) || instance.state === "Standby");
}

export async function planGroup(survey: GroupSurvey, flags: RefreshFlags, site: Site): Promise<GroupPlan> {
  const { group, members, refresh } = survey;
  const version = await numericVersion(survey, flags, site);
  if (isRefreshActive(refresh)) return attach(survey, refresh, version, site);

  const target = await pin(withVersion(group.launch, version), site);
  const leaving = flags.replaceAll ? presentIn(survey) : outdatedAmong(members, target);
  const common = { target, leaving, earlierRefreshId: refresh?.id, old: new Set(idsOf(leaving)) };
  // With matching instances and a group that names something else, the refresh still has the group to repoint.
  const isRepointing =
    version !== undefined &&
    group.launch.template?.version !== String(version) &&
    (await pin(group.launch, site)).template?.version !== String(version);
  if (leaving.length === 0 && !isRepointing)
    return { ...common, request: undefined, findings: [], summary: `${group.name} already runs ${describe(target)}.` };
  const choices = { ...flags, version, canaryWaitMs: flags.canaryWait, replacesAll: flags.replaceAll };
  return {
    ...common,
    request: refreshRequestFor(group, leaving.length, choices),
    summary: `Refresh ${countOf(leaving.length, "instance")} of ${group.name} to ${describe(target)}, launching first${leaving.length > 1 ? ", after one canary" : ""}.`,
    findings: [
      ...enrolment(survey),
      ...suspensions(survey, ["Launch", "Terminate", "InstanceRefresh"]),
      ...refreshChoices(leaving, flags),
      ...noRollback(survey, version, target),
    ],
  };
}
