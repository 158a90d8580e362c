import { clusterForLookAt, podsOn } from "../cache/pods-on.ts";
import { UsageError } from "../core/model/errors.ts";
import { type Group, isInTerminateHook, isRefreshActive } from "../core/model/fleet.ts";
import { listOf } from "../core/model/text.ts";
import { hasLeftovers } from "../core/rollout/clean-up.ts";
import { isReversible, refreshing, type Undoing } from "../core/rollout/refresh.ts";
import { type GroupSurvey, nodesOf } from "../core/rollout/snapshot.ts";
import { rolloutOf } from "../core/rollout/state.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import type { RefreshFlags } from "./cli/operator-flags.ts";
import { groupNames as parseGroupNames } from "./cli/values.ts";
import { paragraph } from "./render/terminal.ts";
import { type Proposal, timeoutsOf } from "./rollout/plan.ts";
import { inspectPods, podCountsOf } from "./rollout/preflight.ts";
import { whyNotRefreshed } from "./rollout/refresh-outcome.ts";
import { batchesOfRefresh, type ProposedRefresh, proposeGroupRefresh } from "./rollout/refresh-plan.ts";
import { proposeRollback } from "./rollout/rollback-plan.ts";
import { type Proposer, runRolloutCommand } from "./rollout/run-rollout.ts";
import { findGroups } from "./session/find-groups.ts";
import { templateNodesOf } from "./session/forecast.ts";
import { surveyGroups } from "./session/groups.ts";
import { refuseOtherRollouts } from "./session/other-rollouts.ts";
import { itemsOf } from "./session/watch.ts";

/** `--abort` takes AWS's own rollback where there is one. */
function undoingOf(survey: GroupSurvey, { cancel }: RefreshFlags): Undoing {
  return !cancel && (isReversible(survey) || survey.refresh?.status === "RollbackSuccessful") ? "roll-back" : "cancel";
}

type Outline = Pick<Proposal, "mode" | "summary">;

function isUnderWay({ group, refresh }: GroupSurvey): boolean {
  return isRefreshActive(refresh) || rolloutOf(group)?.kind === "refresh";
}

function outlineOfUndo(groups: readonly GroupSurvey[], undoings: ReadonlyMap<string, Undoing>): Outline {
  if (!groups.some(isUnderWay)) {
    return groups.some(hasLeftovers)
      ? { mode: "undo", summary: "No refresh is running. Remove the marks that an earlier rollout left." }
      : { mode: "nothing", summary: "No refresh is running." };
  }
  const names = groups.filter(isUnderWay).map(({ group }) => group.name);
  const sentences = [...Map.groupBy(names, (name) => undoings.get(name))].map(
    ([how, alike]) => `${how === "cancel" ? "Cancel" : "Roll back"} the refresh of ${listOf(alike)}.`,
  );
  const isHeld = groups.some(({ group, brake }) => brake?.stage === "stopped" && undoings.get(group.name) === "cancel");
  const fate = isHeld
    ? "The failed nodes stay, and the brake holds those that are already leaving until their deadline; --rollback ends both."
    : "Instances that are already leaving still drain.";
  return { mode: "undo", summary: `${sentences.join(" ")} ${fate}` };
}

function orderOf({ parallel, noWait }: RefreshFlags): string {
  if (parallel) return "The ASGs go side by side.";
  return noWait ? "With --no-wait, the ASGs all start at once." : "The ASGs go one after another, in that order.";
}

function outlineOf(groups: readonly GroupSurvey[], plans: readonly ProposedRefresh[], flags: RefreshFlags): Outline {
  const starts = plans.filter(({ request }) => request).length;
  const summary = [...plans.map((plan) => plan.summary), ...(starts > 1 ? [orderOf(flags)] : [])].join(" ");
  if (starts > 0) return { mode: "start", summary };
  const isDraining = groups.some(({ members }) => members.some(({ instance }) => isInTerminateHook(instance)));
  // There is nothing to start for such an override, but the command must still end by saying that it is behind.
  const isBehind = plans.some((plan) => plan.hasOverrideBehind);
  return { mode: isDraining || isBehind || groups.some(isUnderWay) ? "resume" : "nothing", summary };
}

function epilogue(groups: readonly Group[], { noWait, version }: RefreshFlags): string[] {
  if (noWait) return ["AWS carries on from here; lastcall status --watch follows it."];
  if (version === undefined) return [];
  return groups.map(({ name, launch }) =>
    paragraph(`${name} now uses version ${launch.template?.version} of its launch template; make Terraform agree.`),
  );
}

export function refreshProposer(operands: readonly string[]): Proposer<RefreshFlags> {
  return async (flags, session, observer) => {
    const nodes = itemsOf(observer.nodes);
    const groups = await surveyGroups(await findGroups(operands.flatMap(parseGroupNames), session), nodes, session);
    refuseOtherRollouts(groups, "refresh", flags.abort);

    const common = { command: "refresh", id: "refresh", groupNames: groups.map(({ group }) => group.name) } as const;
    if (flags.rollback) {
      const proposal = await proposeRollback(groups, flags, session);
      const pods = await podsOn(nodesOf(proposal.leaving), session.cluster);
      return { ...common, ...proposal, podCounts: podCountsOf(pods) };
    }

    const isUndo = flags.cancel || flags.abort;
    const plans = new Map<string, ProposedRefresh>();
    const undoings = new Map<string, Undoing>();
    for (const survey of groups) {
      if (isUndo) undoings.set(survey.group.name, undoingOf(survey, flags));
      else plans.set(survey.group.name, await proposeGroupRefresh(survey, flags, session));
    }
    const all = [...plans.values()];
    const leaving = all.flatMap((plan) => plan.leaving);
    const isParallel = flags.parallel || flags.noWait;
    const move = { groups, leaving, nodes, templateNodes: templateNodesOf(groups) };
    const cluster = await clusterForLookAt(leaving.length, session.cluster);
    const pods = await inspectPods(move, { ...session, cluster }, (timesOf) => {
      const lanes = groups.map((survey) => {
        const plan = plans.get(survey.group.name);
        return plan ? batchesOfRefresh(survey, plan, timesOf(survey)) : [];
      });
      return isParallel ? lanes : [lanes.flat()];
    });
    return {
      ...common,
      ...(isUndo ? outlineOfUndo(groups, undoings) : outlineOf(groups, all, flags)),
      leaving,
      podCounts: pods.podCounts,
      forecast: pods.forecast,
      findings: [...all.flatMap(({ findings }) => findings), ...pods.findings],
      rollout: refreshing({
        plans,
        undoings,
        waits: !flags.noWait,
        isParallel,
        ...timeoutsOf(flags),
      }),
      objection: async () => (flags.noWait ? undefined : whyNotRefreshed(plans, flags, session)),
      epilogue: (after) => epilogue(after, flags),
    };
  };
}

export function refresh(flags: RefreshFlags, operands: readonly string[]): Promise<ExitCode> {
  if ([flags.cancel, flags.rollback, flags.abort].filter(Boolean).length > 1)
    throw new UsageError("give only one of --cancel, --rollback and --abort");
  if (flags.rollback && flags.version !== undefined)
    throw new UsageError("--rollback finds the old version by itself; to choose one, give --version alone");
  return runRolloutCommand(refreshProposer(operands), flags);
}
