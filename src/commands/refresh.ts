import type { Member } from "../core/capacity.ts";
import { UsageError, UserError } from "../core/errors.ts";
import { blocker, type Finding, warning } from "../core/findings.ts";
import { isRefreshActive, isStaying, type LaunchSpec } from "../core/fleet.ts";
import { isOutdated } from "../core/rollout/drift.ts";
import { enrolment, idsOf, protectedIn, standbyIn, suspensions } from "../core/rollout/preflight-groups.ts";
import { type RefreshOptions, type RefreshPlan, refreshing } from "../core/rollout/refresh.ts";
import { outdatedAmong, refreshRequestFor, whyNoRollback, withVersion } from "../core/rollout/refresh-request.ts";
import type { GroupSurvey } from "../core/rollout/scene.ts";
import { countOf, listOf, shellWord } from "../core/text.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import type { RefreshFlags } from "./cli/operator-flags.ts";
import { groupNames as parseGroupNames } from "./cli/values.ts";
import { conduct, type Proposal } from "./rollout/conduct.ts";
import { Lookout } from "./rollout/lookout.ts";
import { inspectPods, prospectsOf, refuseOtherRollouts } from "./rollout/preflight.ts";
import { findGroups, pin, surveyGroups } from "./site/groups.ts";
import { openSite, type Site } from "./site/site.ts";
import { itemsOf } from "./site/watch.ts";

interface GroupPlan extends RefreshPlan {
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

/** AWS would wait an hour on such instances and then fail, so the choice is asked for first. */
function choiceFindings({ group }: GroupSurvey, leaving: readonly Member[], flags: RefreshFlags): Finding[] {
  const cases = [
    {
      code: "protected",
      members: protectedIn(leaving),
      choice: flags.protected,
      state: "protected from scale-in",
      verb: "refresh",
    },
    { code: "standby", members: standbyIn(leaving), choice: flags.standby, state: "in standby", verb: "terminate" },
  ];
  return cases.flatMap(({ code, members, choice, state, verb }) => {
    const text = `${listOf(idsOf(members))} of ${group.name} is ${state}`;
    if (members.length === 0 || choice === verb) return [];
    if (choice === undefined) return blocker(code, text, `choose --${code} ${verb} or --${code} ignore`);
    return warning(
      code,
      `${text} and will stay outdated, so the refresh will not count as a success`,
      `use --${code} ${verb}`,
    );
  });
}

function rollbackFindings({ group }: GroupSurvey, version: number | undefined, leaving: readonly Member[]): Finding[] {
  const why = whyNoRollback(group, version);
  if (why === undefined) return [];
  const current = leaving.find(({ instance }) => instance.template)?.instance.template?.version;
  const fix = current
    ? `to go back, refresh forward: lastcall refresh ${shellWord(group.name)} --version ${current}`
    : "to go back, point the group at what it ran before, and refresh again";
  return [warning("no-rollback", `AWS cannot roll back this refresh of ${group.name}: ${why}`, fix)];
}

async function planGroup(survey: GroupSurvey, flags: RefreshFlags, site: Site): Promise<GroupPlan> {
  const { group, members, refresh } = survey;
  const version = await numericVersion(survey, flags, site);
  const present = members.filter(({ instance }) => isStaying(instance) || instance.state === "Standby");
  if (isRefreshActive(refresh)) {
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
    const leaving = present.filter(isOld);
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

  const target = await pin(withVersion(group.launch, version), site);
  const leaving = flags.replaceAll ? present : outdatedAmong(members, target);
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
      ...choiceFindings(survey, leaving, flags),
      ...rollbackFindings(survey, version, leaving),
    ],
  };
}

function whyIrreversible({ group, refresh }: GroupSurvey): string | undefined {
  if (!isRefreshActive(refresh)) return "no refresh is running";
  return refresh.desired?.template
    ? whyNoRollback(group, Number(refresh.desired.template.version))
    : "it was started with no desired configuration";
}

function undoIntent(groups: readonly GroupSurvey[], { rollback, abort }: RefreshFlags): RefreshOptions["intent"] {
  const stuck = groups.find(
    (group) => whyIrreversible(group) !== undefined && group.refresh?.status !== "RollbackSuccessful",
  );
  if (rollback && stuck) {
    const forward = `lastcall refresh ${shellWord(stuck.group.name)} --version N`;
    throw new UserError(
      `AWS cannot roll back ${stuck.group.name}: ${whyIrreversible(stuck)}; stop any refresh with --cancel, then go forward to the old version with ${forward}`,
    );
  }
  return rollback || (abort && !stuck) ? "roll-back" : "cancel";
}

export async function refresh(flags: RefreshFlags, operands: readonly string[]): Promise<ExitCode> {
  const undoFlags = [flags.cancel, flags.rollback, flags.abort].filter(Boolean).length;
  if (undoFlags > 1) throw new UsageError("give only one of --cancel, --rollback and --abort");
  const site = await openSite(flags);
  const lookout = await Lookout.open(site);
  const nodes = itemsOf(lookout.nodes);
  const groups = await surveyGroups(await findGroups(operands.flatMap(parseGroupNames), site), nodes, site);
  refuseOtherRollouts(groups, "refresh");

  const groupNames = groups.map(({ group }) => group.name);
  const intent = undoFlags > 0 ? undoIntent(groups, flags) : "refresh";
  const plans = new Map<string, GroupPlan>();
  if (intent === "refresh")
    for (const group of groups) plans.set(group.group.name, await planGroup(group, flags, site));
  const all = [...plans.values()];
  const leaving = all.flatMap((plan) => plan.leaving);
  const pods = await inspectPods({ groups, leaving, nodes, prospects: prospectsOf(groups) }, site);

  const isUnderWay = groups.some(({ refresh, state }) => isRefreshActive(refresh) || state !== undefined);
  const isFinishing =
    intent === "refresh" &&
    groups.some(({ members }) => members.some(({ instance }) => instance.state === "Terminating:Wait"));
  const idleMode = isUnderWay || isFinishing ? (intent === "refresh" ? "resume" : "undo") : "nothing";
  const undoSummary = `${intent === "cancel" ? "Cancel" : "Roll back"} the refresh of ${listOf(groupNames)}. Instances that are already leaving still drain.`;
  const proposal: Proposal = {
    ...{ command: "refresh", id: "refresh", groupNames, leaving, podCounts: pods.podCounts },
    mode: all.some(({ request }) => request) ? "start" : idleMode,
    summary:
      intent === "refresh"
        ? all.map(({ summary }) => summary).join(" ")
        : isUnderWay
          ? undoSummary
          : "No refresh is running.",
    findings: [...all.flatMap(({ findings }) => findings), ...pods.findings],
    rollout: refreshing({
      plans,
      intent,
      waits: !flags.noWait,
      joinTimeoutMs: flags.joinTimeout,
      roomTimeoutMs: flags.roomTimeout,
    }),
    epilogue: () => (flags.noWait ? ["AWS carries on from here; lastcall status --watch follows it."] : []),
  };
  return conduct(proposal, flags, site, lookout);
}
