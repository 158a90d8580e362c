/** Finds the build that an ASG's old nodes run, and what it takes to get back to it. */
import { pin, readLaunchTarget } from "../../cache/launch-target.ts";
import { enrolment } from "../../core/checks/preflight-groups.ts";
import type { Member } from "../../core/model/capacity.ts";
import { UserError } from "../../core/model/errors.ts";
import type { Launches } from "../../core/model/fleet.ts";
import { isRefreshActive, isStaying, isTerminating, type LaunchSpec } from "../../core/model/fleet.ts";
import { countOf, digestOf, listOf } from "../../core/model/text.ts";
import { DAY_MS, latest } from "../../core/model/time.ts";
import { REPLACEMENTS } from "../../core/replacement/record.ts";
import { isOutdated, templatesOf, versionKeyOf } from "../../core/rollout/drift.ts";
import { idsOf, theyAre } from "../../core/rollout/members.ts";
import { canRollBack, isReversible } from "../../core/rollout/refresh.ts";
import { type RollbackPlan, rollingBack } from "../../core/rollout/rollback.ts";
import type { GroupSurvey } from "../../core/rollout/snapshot.ts";
import { wayBackFrom } from "../../core/verdict/advice.ts";
import type { Brake } from "../../core/verdict/brake.ts";
import { isInForce, isSuspect } from "../../core/verdict/brake.ts";
import type { Build } from "../../core/verdict/build.ts";
import { areAllAmong, buildOf, buildsText, isAmong, templateOf } from "../../core/verdict/build.ts";
import { withBuilds } from "../../core/verdict/build-change.ts";
import { rolloutsOf } from "../../core/verdict/find-rollouts.ts";
import type { LastChange, RolloutRecord } from "../../core/verdict/rollout-record.ts";
import { isNewIn, isWithinGroup } from "../../core/verdict/rollout-record.ts";
import { changeToUndo, launchingOf, typesDroppedFrom } from "../../core/verdict/way-back.ts";
import type { RefreshFlags } from "../cli/operator-flags.ts";
import { paragraph } from "../render/terminal.ts";
import type { Session } from "../session/session.ts";
import { type Proposal, timeoutsOf } from "./plan.ts";

interface ProposedRollback extends RollbackPlan {
  groupName: string;
  back: readonly Build[];
  leaving: Member[];
  hasWork: boolean;
  summary: string;
}

/** Under a Systems Manager parameter, one version of a launch template gives another AMI once the parameter has moved. */
async function movedAmong(
  builds: readonly Build[],
  groupName: string,
  spec: LaunchSpec,
  { fleet }: Session,
): Promise<Build[]> {
  const { images } = await readLaunchTarget(groupName, spec, fleet);
  return builds.filter((build) => {
    const template = templateOf(build);
    const now = template && images?.ofTemplates[versionKeyOf(template)];
    return now?.parameter && build.image && !build.instanceType && now.imageId !== build.image;
  });
}

/** Whether an earlier run has already given those builds versions of their own. */
async function arePinned(
  moved: readonly Build[],
  named: LaunchSpec,
  failed: readonly Build[],
  { fleet }: Session,
): Promise<boolean> {
  for (const { template: old, image } of moved) {
    const template = templatesOf(named).find(({ id }) => id === old?.id);
    if (!template || isAmong(failed, { template }) || (await fleet.templateImage(template)) !== image) return false;
  }
  return moved.length > 0;
}

function summaryOf(
  { groupName, back, leaving, repoints, pins, isNative }: Omit<ProposedRollback, "summary">,
  { refresh }: GroupSurvey,
): string {
  const steps = [
    isRefreshActive(refresh) && (isNative ? "have AWS roll its refresh back" : "cancel its refresh"),
    pins.length > 0 && "add a launch template version that names that AMI",
    repoints && "point the ASG at it",
    leaving.length > 0 && `replace ${countOf(leaving.length, "instance")}`,
  ].filter(Boolean);
  if (steps.length === 0) return `${groupName} already runs ${buildsText(back)}.`;
  return `Take ${groupName} back to ${buildsText(back)}: ${steps.join(", ")}.`;
}

interface Target {
  survey: GroupSurvey;
  rollout: RolloutRecord | undefined;
  brake: Brake | undefined;
  launches: Launches;
  change: LastChange | undefined;
}

async function targetOf(survey: GroupSurvey, session: Session): Promise<Target> {
  const { group, lastChange } = survey;
  const brake = survey.brake && isInForce(survey.brake) ? survey.brake : undefined;
  const launches = await session.fleet.instanceLaunches(group.name);
  // The controller may have yet to see a rollout that has only just begun.
  const groups = new Map([[group.name, survey]]);
  const { started } = REPLACEMENTS.of(session.lease);
  const records = {
    brakes: brake ? [brake] : [],
    known: survey.rollout ? [survey.rollout] : [],
    changes: lastChange ? [lastChange] : [],
  };
  const [found] = rolloutsOf({ groups, started, ...records }, session.clock.now());
  const rollout = found && withBuilds(found, groups, launches);
  const change = changeToUndo({ ...survey, rollout, brake, launches }, session.clock.now());
  const isUnchanged = brake && areAllAmong(change?.back ?? [], brake.to ?? []) && !canRollBack(survey);
  if (brake && (!isWithinGroup(brake) || isUnchanged))
    throw new UserError(`${group.name} has no earlier build to go back to; ${wayBackFrom(brake, rollout?.cause).text}`);
  return { survey, rollout, brake, launches, change };
}

async function proposeGroupRollback(
  { survey, rollout, brake, launches }: Target,
  { back, left }: LastChange,
  flags: RefreshFlags,
  session: Session,
): Promise<ProposedRollback> {
  const { group, members, refresh } = survey;
  const dropped = canRollBack(survey) && isRefreshActive(refresh) ? [] : typesDroppedFrom(group.launch, back);
  if (dropped.length > 0)
    throw new UserError(
      `the old nodes of ${group.name} were ${listOf(dropped)}, which its mixed instances policy no longer has; put its instance types back, and run this again`,
    );
  const named = await pin(group.launch, session.fleet);
  const earlier = launchingOf(back, named);
  const moved = await movedAmong(back, group.name, earlier, session);
  const isPinned = await arePinned(moved, named, left, session);
  const [spec, pins] = isPinned ? [named, []] : [earlier, moved];
  const repoints = pins.length > 0 || digestOf(spec) !== digestOf(named);
  const isOfRollout = (member: Member): boolean =>
    (!!brake && isSuspect(member, brake)) || (!!rollout && isNewIn(rollout, member));
  const stays = (member: Member): boolean => {
    const { instance } = member;
    if (isAmong(back, buildOf(instance, launches)) || (pins.length === 0 && !isOutdated(instance, spec))) return true;
    const isShielded = instance.protectedFromScaleIn && flags.protected !== "refresh";
    // The ASG may have sound nodes of some third build.
    return !isOfRollout(member) && (isShielded || !isAmong(left, buildOf(instance, launches)));
  };
  const leaving = members.filter((member) => isStaying(member.instance) && !stays(member));
  const isUnderWay = isRefreshActive(refresh) || !!brake || members.some(({ instance }) => isTerminating(instance));
  const plan = {
    ...{ groupName: group.name, named: group.launch, back, spec, pins, repoints, leaving },
    isNative: isReversible(survey) && !repoints,
    kept: new Set(idsOf(members.filter(stays))),
    hasWork: repoints || leaving.length > 0 || isUnderWay || survey.state !== undefined,
  };
  return { ...plan, summary: summaryOf(plan, survey) };
}

/** Reads, once all seems done, whether the ASGs launch and run the old builds. */
async function whyNotBack(plans: readonly ProposedRollback[], session: Session): Promise<string | undefined> {
  for (const { group, instances } of await session.operations.listings(plans.map(({ groupName }) => groupName))) {
    const { back = [], kept, spec, pins = [] } = plans.find(({ groupName }) => groupName === group.name) ?? {};
    const launches = pins.length > 0 ? await session.fleet.instanceLaunches(group.name) : {};
    const isBack = ({ instance }: Member): boolean =>
      pins.length > 0
        ? back.some(({ image }) => image === launches[instance.id]?.imageId)
        : !spec || !isOutdated(instance, spec);
    const members = instances
      .filter(isStaying)
      .map((instance): Member => ({ instance, node: undefined, leaving: false }));
    const astray = members.filter((member) => !kept?.has(member.instance.id) && !isBack(member));
    if (astray.length > 0) return `the rollback is over, but ${theyAre(astray)} not on ${buildsText(back)}`;
  }
  return undefined;
}

export async function proposeRollback(
  groups: readonly GroupSurvey[],
  flags: RefreshFlags,
  session: Session,
): Promise<
  Pick<Proposal, "mode" | "isRollback" | "summary" | "leaving" | "rollout" | "objection" | "epilogue" | "findings">
> {
  const targets = await Promise.all(groups.map((survey) => targetOf(survey, session)));
  // A rollout that stopped at one ASG has not reached the later ones, whose own last change is another matter.
  const sinceMs = latest(targets.map(({ change }) => change?.at)) - DAY_MS;
  const plans: ProposedRollback[] = [];
  const untouched: string[] = [];
  for (const target of targets) {
    const { change, survey } = target;
    if (change && change.at > sinceMs) plans.push(await proposeGroupRollback(target, change, flags, session));
    else untouched.push(survey.group.name);
  }
  if (plans.length === 0)
    throw new UserError(
      `no rollout of ${listOf(untouched)} is on record, so no earlier build is known; name one with --version, in place of --rollback`,
    );
  const isLosingNodes = ({ group }: GroupSurvey): boolean =>
    plans.some(({ groupName, leaving }) => groupName === group.name && leaving.length > 0);
  return {
    mode: plans.some(({ hasWork }) => hasWork) ? "undo" : "nothing",
    isRollback: true,
    summary: [
      ...plans.map(({ summary }) => summary),
      ...untouched.map((name) => `${name} was no part of that rollout, and is left alone.`),
    ].join(" "),
    findings: groups.filter(isLosingNodes).flatMap(enrolment),
    leaving: plans.flatMap(({ leaving }) => leaving),
    rollout: rollingBack({
      plans: new Map(plans.map((plan) => [plan.groupName, plan])),
      ...{ batch: flags.batch, waits: !flags.noWait, ...timeoutsOf(flags) },
      allowsLocalData: flags.force || !!flags.allow?.includes("local-data"),
    }),
    objection: async () => (flags.noWait ? undefined : whyNotBack(plans, session)),
    epilogue: (after) =>
      after
        .filter(({ name }) => plans.some(({ groupName, repoints }) => groupName === name && repoints))
        .map(({ name, launch }) =>
          paragraph(
            `${name} now launches ${buildsText([{ template: launch.template, configuration: launch.configurationName }])}. Revert the change in Terraform or CloudFormation too, or its next apply rolls the failed build out again.`,
          ),
        ),
  };
}
