import { hasBlocker } from "../../core/findings.ts";
import type { Group } from "../../core/fleet.ts";
import { countOf } from "../../core/text.ts";
import { formatDuration, SECOND_MS } from "../../core/time.ts";
import { EXIT_CODES, type ExitCode } from "../cli/exit-codes.ts";
import type { RolloutFlags } from "../cli/operator-flags.ts";
import { Progress } from "../render/progress.ts";
import { hanging, paragraph, Terminal } from "../render/terminal.ts";
import { openSite, type Site } from "../site/site.ts";
import { drive, ONWARD, type Outcome } from "./engine.ts";
import { Lookout } from "./lookout.ts";
import { type Plan, type Proposal, planLines, planOf } from "./plan.ts";
import { NO_CONTROLLER } from "./preflight.ts";

export type Proposer<Flags> = (flags: Flags, site: Site, lookout: Lookout) => Promise<Proposal>;

function closingLines(outcome: Outcome, elapsedMs: number): string[] {
  if (outcome.result === "done") return [`Done in ${formatDuration(elapsedMs)}.`];
  if (outcome.result !== "halted") return [paragraph(`Interrupted. ${ONWARD}`)];
  return [hanging("Halted: ", outcome.reason, "red"), ...outcome.advice.map(paragraph)];
}

/** Why the plan may not go ahead, if it may not. */
function refusalOf({ findings }: Plan, { mode }: Proposal, { force }: RolloutFlags): string | undefined {
  const blockers = countOf(findings.filter(({ severity }) => severity === "blocker").length, "blocker");
  if (findings.some(({ code }) => code === NO_CONTROLLER)) return `Nothing was changed: ${blockers}.`;
  if (mode !== "start" || force || !hasBlocker(findings)) return undefined;
  return `Nothing was changed: ${blockers}. --force goes ahead regardless.`;
}

/** Gets a command's proposal, shows the plan, asks, drives the rollout and reports. */
export async function conduct<Flags extends RolloutFlags>(
  propose: Proposer<Flags>,
  flags: Flags,
  site: Site,
  terminal: Terminal,
): Promise<ExitCode> {
  const lookout = await Lookout.open(site);
  const proposal = await propose(flags, site, lookout);
  const plan = planOf(proposal, site);
  const finish = (result: keyof typeof EXIT_CODES, lines: readonly string[], more: object = {}): ExitCode => {
    terminal.result({ command: proposal.command, result, ...plan, ...more }, () => lines);
    return EXIT_CODES[result];
  };

  const refusal = refusalOf(plan, proposal, flags);
  if (refusal !== undefined) return finish("blocked", [...planLines(plan, flags.dryRun), "", refusal]);
  if (flags.dryRun) return finish("planned", [...planLines(plan, true), "", "Nothing was changed."]);
  if (proposal.mode === "nothing") {
    const groups = await site.fleet.groupsNamed(proposal.groupNames);
    return finish("done", planLines(plan, true), { elapsedSeconds: 0, groups: sizesOf(groups) });
  }
  terminal.say(...planLines(plan, false), "");
  const confirm = (question: string): Promise<boolean> => terminal.confirm(question, flags.yes);
  if (!(await confirm("Go ahead?"))) return finish("declined", ["Nothing was changed."]);

  const progress = new Progress(terminal);
  const job = { ...proposal, isUndo: proposal.mode === "undo", pollIntervalMs: flags.pollInterval, progress, confirm };
  const driven = await drive(job, site, lookout);
  const reason = driven.result === "done" && !job.isUndo ? await proposal.objection?.() : undefined;
  const outcome: Outcome = reason === undefined ? driven : { result: "halted", reason, advice: [] };
  const groups = outcome.result === "interrupted" ? [] : await site.fleet.groupsNamed(proposal.groupNames);
  const epilogue = outcome.result === "done" && !job.isUndo ? (proposal.epilogue?.(groups) ?? []) : [];
  return finish(outcome.result, [...closingLines(outcome, progress.elapsedMs), ...epilogue], {
    ...outcome,
    elapsedSeconds: Math.round(progress.elapsedMs / SECOND_MS),
    groups: sizesOf(groups),
  });
}

function sizesOf(groups: readonly Group[]): object[] {
  return groups.map(({ name, min, max, desired }) => ({ name, min, max, desired }));
}

export async function runRollout<Flags extends RolloutFlags>(
  propose: Proposer<Flags>,
  flags: Flags,
): Promise<ExitCode> {
  return conduct(propose, flags, await openSite(flags), new Terminal(flags.output));
}
