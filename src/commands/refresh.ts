import { UsageError, UserError } from "../core/errors.ts";
import { type Group, isRefreshActive } from "../core/fleet.ts";
import { refreshing, type Undoing } from "../core/rollout/refresh.ts";
import { whyNoRollback } from "../core/rollout/refresh-request.ts";
import type { GroupSurvey } from "../core/rollout/scene.ts";
import { rolloutOf } from "../core/rollout/state.ts";
import { listOf, shellWord } from "../core/text.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import type { RefreshFlags } from "./cli/operator-flags.ts";
import { groupNames as parseGroupNames } from "./cli/values.ts";
import { paragraph } from "./render/terminal.ts";
import { type Proposer, runRollout } from "./rollout/conduct.ts";
import { type Proposal, patienceOf } from "./rollout/plan.ts";
import { inspectPods, prospectsOf, refuseOtherRollouts } from "./rollout/preflight.ts";
import { type GroupPlan, planGroup } from "./rollout/refresh-plan.ts";
import { findGroups, surveyGroups } from "./site/groups.ts";
import { itemsOf } from "./site/watch.ts";

function whyIrreversible({ group, refresh }: GroupSurvey): string | undefined {
  if (!isRefreshActive(refresh)) return "no refresh is running";
  if (refresh.status === "Cancelling") return "the refresh is being cancelled";
  return refresh.desired?.template
    ? whyNoRollback(group, Number(refresh.desired.template.version))
    : "it was started with no desired configuration";
}

function undoingOf(survey: GroupSurvey, { rollback, cancel }: RefreshFlags): Undoing {
  const { group, refresh } = survey;
  const obstacle = refresh?.status === "RollbackSuccessful" ? undefined : whyIrreversible(survey);
  if (rollback && obstacle) {
    const forward = `lastcall refresh ${shellWord(group.name)} --version N`;
    throw new UserError(
      `AWS cannot roll back ${group.name}: ${obstacle}; stop any refresh with --cancel, then go forward to the old version with ${forward}`,
    );
  }
  return cancel || obstacle ? "cancel" : "roll-back";
}

type Outline = Pick<Proposal, "mode" | "summary">;

function isUnderWay({ group, refresh }: GroupSurvey): boolean {
  return isRefreshActive(refresh) || rolloutOf(group)?.kind === "refresh";
}

function outlineOfUndo(groups: readonly GroupSurvey[], undoings: ReadonlyMap<string, Undoing>): Outline {
  if (!groups.some(isUnderWay)) return { mode: "nothing", summary: "No refresh is running." };
  const names = groups.filter(isUnderWay).map(({ group }) => group.name);
  const sentences = [...Map.groupBy(names, (name) => undoings.get(name))].map(
    ([how, alike]) => `${how === "cancel" ? "Cancel" : "Roll back"} the refresh of ${listOf(alike)}.`,
  );
  return { mode: "undo", summary: `${sentences.join(" ")} Instances that are already leaving still drain.` };
}

function outlineOf(groups: readonly GroupSurvey[], plans: readonly GroupPlan[]): Outline {
  const summary = plans.map((plan) => plan.summary).join(" ");
  if (plans.some(({ request }) => request)) return { mode: "start", summary };
  const isDraining = groups.some(({ members }) =>
    members.some(({ instance }) => instance.state === "Terminating:Wait"),
  );
  return { mode: isDraining || groups.some(isUnderWay) ? "resume" : "nothing", summary };
}

function epilogue(groups: readonly Group[], { noWait, version }: RefreshFlags): string[] {
  if (noWait) return ["AWS carries on from here; lastcall status --watch follows it."];
  if (version === undefined) return [];
  return groups.map(({ name, launch }) =>
    paragraph(`${name} now names version ${launch.template?.version} of its launch template; make Terraform agree.`),
  );
}

export function refreshProposer(operands: readonly string[]): Proposer<RefreshFlags> {
  return async (flags, site, lookout) => {
    const nodes = itemsOf(lookout.nodes);
    const groups = await surveyGroups(await findGroups(operands.flatMap(parseGroupNames), site), nodes, site);
    refuseOtherRollouts(groups, "refresh", flags.abort);

    const isUndo = flags.cancel || flags.rollback || flags.abort;
    const plans = new Map<string, GroupPlan>();
    const undoings = new Map<string, Undoing>();
    for (const survey of groups) {
      if (isUndo) undoings.set(survey.group.name, undoingOf(survey, flags));
      else plans.set(survey.group.name, await planGroup(survey, flags, site));
    }
    const all = [...plans.values()];
    const leaving = all.flatMap((plan) => plan.leaving);
    const pods = await inspectPods({ groups, leaving, nodes, prospects: prospectsOf(groups) }, site);
    return {
      command: "refresh",
      id: "refresh",
      groupNames: groups.map(({ group }) => group.name),
      ...(isUndo ? outlineOfUndo(groups, undoings) : outlineOf(groups, all)),
      leaving,
      podCounts: pods.podCounts,
      findings: [...all.flatMap(({ findings }) => findings), ...pods.findings],
      rollout: refreshing({ plans, undoings, waits: !flags.noWait, ...patienceOf(flags) }),
      epilogue: (after) => epilogue(after, flags),
    };
  };
}

export function refresh(flags: RefreshFlags, operands: readonly string[]): Promise<ExitCode> {
  if ([flags.cancel, flags.rollback, flags.abort].filter(Boolean).length > 1)
    throw new UsageError("give only one of --cancel, --rollback and --abort");
  return runRollout(refreshProposer(operands), flags);
}
