import { blockersAmong } from "../../core/checks/findings.ts";
import type { Group } from "../../core/model/fleet.ts";
import { countOf } from "../../core/model/text.ts";
import { formatDuration, SECOND_MS } from "../../core/model/time.ts";
import { reportOf } from "../../core/rollout/node-outcomes.ts";
import type { ExitCode } from "../cli/exit-codes.ts";
import type { RolloutFlags } from "../cli/operator-flags.ts";
import { type CommandEnding, confirmAndApply, type PlannedChange } from "../render/confirm-and-apply.ts";
import { Progress } from "../render/progress.ts";
import { findingLines, Terminal } from "../render/terminal.ts";
import { openSession, type Session } from "../session/session.ts";
import { drive, haltLines, type Outcome } from "./engine.ts";
import { RolloutObserver } from "./observer.ts";
import { type Proposal, type RolloutPlan, rolloutPlanLines, rolloutPlanOf } from "./plan.ts";
import { NO_CONTROLLER, timingFindings } from "./preflight.ts";
import { unusedTargetFindings } from "./unused-targets.ts";

export type Proposer<Flags> = (flags: Flags, session: Session, observer: RolloutObserver) => Promise<Proposal>;

function closingLines(outcome: Outcome, elapsedMs: number, isUndo: boolean): string[] {
  return outcome.result === "done" ? [`Done in ${formatDuration(elapsedMs)}.`] : haltLines(outcome, { isUndo });
}

/** Why the plan may not go ahead, if it may not. */
function refusalOf(
  { findings }: RolloutPlan,
  { mode, isRollback }: Proposal,
  { force }: RolloutFlags,
): string | undefined {
  const codes = blockersAmong(findings).map(({ code }) => code);
  const refusal = `Nothing was changed: ${countOf(codes.length, "blocker")}.`;
  if (codes.includes(NO_CONTROLLER)) return refusal;
  if (mode === "resume" || (mode === "undo" && !isRollback) || force || codes.length === 0) return undefined;
  return `${refusal} --force goes ahead regardless, and so does --allow ${[...new Set(codes)].join(",")}.`;
}

/** The plan's nodes keep their place and their fields. */
function nodeFields({ nodes }: RolloutPlan, { leaving, mode }: Proposal, observer: RolloutObserver): object {
  const { planned, others, added } = reportOf(leaving, mode === "undo", observer.sightings());
  return {
    nodes: [
      ...nodes.map((node, index) => ({ ...node, ...planned[index] })),
      ...(mode === "start" ? [] : others.map((other) => ({ ...other, pods: null }))),
    ],
    addedNodes: added,
  };
}

async function applyRollout(
  proposal: Proposal,
  plan: RolloutPlan,
  flags: RolloutFlags,
  { session, observer, terminal }: { session: Session; observer: RolloutObserver; terminal: Terminal },
): Promise<CommandEnding> {
  const confirm = (question: string): Promise<boolean> => terminal.confirm(question, flags.yes);
  const progress = new Progress(terminal);
  const job = {
    ...{ ...proposal, progress, confirm },
    isUndo: proposal.mode === "undo",
    pollIntervalMs: flags.pollInterval,
    timeoutMs: flags.timeout || Infinity,
    roomTimeoutMs: flags.roomTimeout,
  };
  const hasGoal = proposal.mode !== "undo" || proposal.isRollback;
  const driven = await drive(job, session, observer);
  const reason = driven.result === "done" && hasGoal ? await proposal.objection?.() : undefined;
  const outcome: Outcome = reason === undefined ? driven : { result: "halted", reason, advice: [] };
  const groups = outcome.result === "interrupted" ? [] : await session.fleet.groupsNamed(proposal.groupNames);
  const epilogue = outcome.result === "done" && hasGoal ? (proposal.epilogue?.(groups) ?? []) : [];
  const warnings = outcome.result === "done" ? await unusedTargetFindings(proposal.groupNames, session) : [];
  return {
    result: outcome.result,
    lines: [...findingLines(warnings), ...closingLines(outcome, progress.elapsedMs, job.isUndo), ...epilogue],
    fields: {
      ...outcome,
      ...(warnings.length > 0 && { warnings }),
      elapsedSeconds: Math.round(progress.elapsedMs / SECOND_MS),
      groups: sizesOf(groups),
      ...nodeFields(plan, proposal, observer),
    },
  };
}

async function alreadyDone(
  plan: RolloutPlan,
  { groupNames }: Proposal,
  session: Session,
): Promise<PlannedChange["nothingToDo"]> {
  const groups = await session.fleet.groupsNamed(groupNames);
  return {
    lines: rolloutPlanLines(plan),
    fields: { elapsedSeconds: 0, groups: sizesOf(groups), addedNodes: [] },
  };
}

/** Gets a command's proposal, shows the plan, asks, drives the rollout and reports. */
export async function runRollout<Flags extends RolloutFlags>(
  propose: Proposer<Flags>,
  flags: Flags,
  session: Session,
  terminal: Terminal,
): Promise<ExitCode> {
  const observer = await RolloutObserver.open(session);
  const proposal = await propose(flags, session, observer);
  const unused = proposal.mode === "undo" ? [] : await unusedTargetFindings(proposal.groupNames, session);
  const timing = proposal.mode === "start" ? await timingFindings(proposal.groupNames, session) : [];
  const plan = rolloutPlanOf({ ...proposal, findings: [...proposal.findings, ...unused, ...timing] }, flags, session);
  // A dry run prints the same shape whether or not there is work to do.
  const isAlreadyDone = proposal.mode === "nothing" && !flags.dryRun;
  const change: PlannedChange = {
    command: proposal.command,
    planLines: [...rolloutPlanLines(plan), ""],
    planFields: plan,
    refusal: refusalOf(plan, proposal, flags),
    nothingToDo: isAlreadyDone ? await alreadyDone(plan, proposal, session) : undefined,
    apply: () => applyRollout(proposal, plan, flags, { session, observer, terminal }),
  };
  return confirmAndApply(change, flags, terminal);
}

function sizesOf(groups: readonly Group[]): object[] {
  return groups.map(({ name, min, max, desired }) => ({ name, min, max, desired }));
}

export async function runRolloutCommand<Flags extends RolloutFlags>(
  propose: Proposer<Flags>,
  flags: Flags,
): Promise<ExitCode> {
  return runRollout(propose, flags, await openSession(flags), new Terminal(flags.output));
}
