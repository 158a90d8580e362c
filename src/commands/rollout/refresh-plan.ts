import { pin, readLaunchTarget } from "../../cache/launch-target.ts";
import type { Finding } from "../../core/checks/findings.ts";
import { ownTemplateFinding } from "../../core/checks/preflight-drift.ts";
import {
  enrolment,
  managedGroup,
  noRollback,
  refreshChoices,
  suspensions,
} from "../../core/checks/preflight-groups.ts";
import { type Batch, type GroupTimes, refreshBatches } from "../../core/forecast/batches.ts";
import type { Member } from "../../core/model/capacity.ts";
import { UserError } from "../../core/model/errors.ts";
import { isRefreshActive, type LaunchTarget, type Refresh } from "../../core/model/fleet.ts";
import { countOf } from "../../core/model/text.ts";
import { MINUTE_MS } from "../../core/model/time.ts";
import { idsOf } from "../../core/rollout/members.ts";
import type { RefreshPlan } from "../../core/rollout/refresh.ts";
import {
  canariesOf,
  leftToRefresh,
  outdatedAmong,
  presentAmong,
  type RefreshSize,
  refreshRequestFor,
  whyNoDesiredConfiguration,
  whyNoSkipping,
  withVersion,
} from "../../core/rollout/refresh-request.ts";
import { inRotationOrder } from "../../core/rollout/rotate.ts";
import type { GroupSurvey } from "../../core/rollout/snapshot.ts";
import { isNewIn } from "../../core/verdict/rollout-record.ts";
import { refreshCareOf } from "../cli/common-flags.ts";
import type { RefreshFlags } from "../cli/operator-flags.ts";
import type { Session } from "../session/session.ts";
import { isBehind, ownTemplatesOf, type RefreshGoal } from "./refresh-outcome.ts";

/** A Node's creation time and a refresh's start come from different clocks. */
const CLOCK_MARGIN_MS = MINUTE_MS;

export interface ProposedRefresh extends RefreshPlan, RefreshGoal {
  leaving: Member[];
  hasOverrideBehind?: boolean;
  findings: Finding[];
  summary: string;
}

async function numericVersion(
  { group }: GroupSurvey,
  { version }: RefreshFlags,
  session: Session,
): Promise<number | undefined> {
  if (version === undefined) return undefined;
  const { template } = group.launch;
  if (template === undefined)
    throw new UserError(`${group.name} uses a launch configuration, which has no versions; leave out --version`);
  const versions = await session.fleet.templateVersions(template);
  if (typeof version === "string") return version === "$Latest" ? versions.latest : versions.default;
  if (version > versions.latest)
    throw new UserError(
      `the launch template of ${group.name} has no version ${version}; its latest is ${versions.latest}`,
    );
  return version;
}

function describe(target: LaunchTarget): string {
  const { template, configurationName, images } = target;
  if (template === undefined) return `launch configuration ${configurationName}`;
  const resolved = Object.values(images?.ofTemplates ?? {}).find(({ parameter }) => parameter)?.imageId;
  return `version ${template.version}${resolved ? ` with ${resolved}` : ""}`;
}

function describeCanary(size: RefreshSize): string {
  if (size.replaced <= 1) return "";
  return canariesOf(size) === 1 ? ", after one canary" : `, after ${canariesOf(size)} canaries`;
}

/** The plan for a refresh that is already running, whoever started it. */
async function attach(
  survey: GroupSurvey,
  refresh: Refresh,
  version: number | undefined,
  session: Session,
): Promise<ProposedRefresh> {
  const { group, members } = survey;
  const target = await readLaunchTarget(group.name, refresh.desired ?? group.launch, session.fleet);
  if (version !== undefined && target.template?.version !== String(version)) {
    throw new UserError(
      `${group.name} is already being refreshed to ${describe(target)}; let that finish, or stop it with --cancel`,
    );
  }
  const predates = ({ node }: Member): boolean =>
    (node?.createdAtMs ?? Infinity) + CLOCK_MARGIN_MS < (refresh.startedAtMs ?? Infinity);
  const leaving = leftToRefresh(members, refresh, target);
  const old = new Set(idsOf(leaving));
  return {
    request: undefined,
    earlierRefreshId: undefined,
    version,
    leaving,
    summary: `Follow the refresh of ${group.name} to ${describe(target)}, which is already running.`,
    old,
    kept: new Set(idsOf(presentAmong(members).filter(predates))).difference(old),
    // A new root volume leaves the instance in place.
    condemned: refresh.skipsMatching || refresh.replacesRootVolumes ? new Set() : old,
    findings: enrolment(survey),
  };
}

export async function proposeGroupRefresh(
  survey: GroupSurvey,
  flags: RefreshFlags,
  session: Session,
): Promise<ProposedRefresh> {
  const { group, members, refresh } = survey;
  const version = await numericVersion(survey, flags, session);
  if (isRefreshActive(refresh)) return attach(survey, refresh, version, session);

  const launch = withVersion(group.launch, version);
  const target = await readLaunchTarget(group.name, launch, session.fleet);
  const present = presentAmong(members);
  const outdated = outdatedAmong(members, target);
  const noSkipping = whyNoSkipping(members, target);
  const replacesAll = flags.replaceAll || noSkipping !== undefined;
  const leaving = flags.replaceAll || (replacesAll && outdated.length > 0) ? present : outdated;
  const old = new Set(idsOf(leaving));
  const ownTemplates = await ownTemplatesOf(launch, target, members, version, session);
  const common = {
    hasOverrideBehind: ownTemplates.some((own) => isBehind(own, flags)),
    version,
    leaving,
    earlierRefreshId: refresh?.id,
    old,
    kept: new Set(idsOf(present)).difference(old),
    condemned: flags.replaceAll ? old : new Set<string>(),
  };
  const doubts = ownTemplates.map(ownTemplateFinding);
  // With matching instances and a group that names something else, the refresh still has the group to repoint.
  const isRepointing =
    version !== undefined &&
    group.launch.template?.version !== String(version) &&
    (await pin(group.launch, session.fleet)).template?.version !== String(version);
  if (leaving.length === 0 && !isRepointing) {
    return {
      ...common,
      request: undefined,
      findings: doubts,
      summary: `${group.name} already runs ${describe(target)}.`,
    };
  }
  const named = isRepointing || whyNoDesiredConfiguration(target) === undefined ? version : undefined;
  const size = { replaced: leaving.length, present: present.length };
  const aside =
    !flags.replaceAll && leaving.length > outdated.length
      ? ` AWS cannot skip the ${leaving.length - outdated.length} of them that already match, because ${noSkipping}.`
      : "";
  return {
    ...common,
    request: refreshRequestFor(group, size, {
      ...flags,
      ...refreshCareOf(flags),
      version: named,
      canaryWaitMs: flags.canaryWait,
      replacesAll,
    }),
    summary: `Refresh ${countOf(leaving.length, "instance")} of ${group.name} to ${describe(target)}, launching first${describeCanary(size)}.${aside}`,
    findings: [
      ...enrolment(survey),
      ...suspensions(survey, ["Launch", "Terminate", "InstanceRefresh"]),
      ...refreshChoices(leaving, flags),
      ...noRollback(survey, named),
      ...(isRepointing ? managedGroup(group, "and EKS reports another launch template version as a health error") : []),
      ...doubts,
    ],
  };
}

export function batchesOfRefresh(
  survey: GroupSurvey,
  { request, leaving }: ProposedRefresh,
  times: GroupTimes,
): Batch[] {
  const { group, refresh, rollout, members } = survey;
  const next = inRotationOrder(leaving);
  if (request !== undefined) {
    const { maxHealthyPercent: max, checkpoints, instanceWarmupMs: warmupMs } = request;
    const course = { healthyRange: { min: 100, max }, checkpoints, warmupMs, bakeMs: 0 };
    return refreshBatches(group, course, { next, taken: 0, isProven: false }, times);
  }
  const taken = members.filter((member) => rollout && isNewIn(rollout, member)).length;
  return refresh
    ? refreshBatches(group, refresh, { next, taken, isProven: rollout?.passedAt !== undefined }, times)
    : [];
}
