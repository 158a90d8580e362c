import type { Member } from "../../core/capacity.ts";
import { type Finding, hasBlocker, tidy } from "../../core/findings.ts";
import type { Group } from "../../core/fleet.ts";
import type { Rollout } from "../../core/rollout/scene.ts";
import { countOf } from "../../core/text.ts";
import { formatDuration } from "../../core/time.ts";
import { EXIT, type ExitCode } from "../cli/exit-codes.ts";
import type { RolloutFlags } from "../cli/operator-flags.ts";
import { Progress } from "../render/progress.ts";
import { findingLines, hanging, paragraph, Terminal, table } from "../render/terminal.ts";
import type { Site } from "../site/site.ts";
import { drive, type Outcome } from "./engine.ts";
import type { Lookout } from "./lookout.ts";
import { controllerFindings, NO_CONTROLLER } from "./preflight.ts";

/** What a command proposes to do. The three rollouts differ only in how they arrive at one. */
export interface Proposal {
  command: "refresh" | "rotate" | "cutover";
  id: string;
  groupNames: readonly string[];
  /** `resume` is not stopped by blockers, since stopping half way is worse; `undo` needs no controller either. */
  mode: "start" | "resume" | "undo" | "nothing";
  summary: string;
  /** In order. */
  leaving: readonly Member[];
  podCounts: ReadonlyMap<string, number>;
  findings: readonly Finding[];
  rollout: Rollout;
  /** Said after success, given the groups as they then are. */
  epilogue?(groups: readonly Group[]): string[];
  /** A reason why success would be a false report. */
  objection?(): Promise<string | undefined>;
}

const MOST_NODES_SHOWN = 20;

const EXIT_CODES = {
  planned: EXIT.ok,
  done: EXIT.ok,
  blocked: EXIT.blocked,
  declined: EXIT.usage,
  halted: EXIT.halted,
  interrupted: EXIT.interrupted,
} as const;

interface Plan {
  summary: string;
  nodes: { node: string | null; instanceId: string; group: string; zone: string; pods: number }[];
  findings: Finding[];
}

function planOf({ summary, leaving, podCounts, findings, mode }: Proposal, site: Site): Plan {
  const nodes = leaving.map(({ node, instance: { id, groupName, zone } }) => {
    return {
      node: node?.name ?? null,
      instanceId: id,
      group: groupName,
      zone,
      pods: podCounts.get(node?.name ?? "") ?? 0,
    };
  });
  return {
    summary,
    nodes,
    findings: tidy([...(mode === "start" || mode === "resume" ? controllerFindings(site) : []), ...findings]),
  };
}

function planLines({ summary, nodes, findings }: Plan, showsAll: boolean): string[] {
  const shown = showsAll ? nodes : nodes.slice(0, MOST_NODES_SHOWN);
  const rows = shown.map(({ node, instanceId, zone, pods }) => [node ?? "(no Node)", instanceId, zone, String(pods)]);
  return [
    paragraph(summary),
    ...(rows.length > 0 ? ["", table(["NODE", "INSTANCE", "ZONE", "PODS"], rows)] : []),
    ...(nodes.length > shown.length ? [`and ${nodes.length - shown.length} more; --dry-run lists them all`] : []),
    ...(findings.length > 0 ? ["", ...findingLines(findings)] : []),
  ];
}

function closingLines(outcome: Outcome, elapsedMs: number): string[] {
  if (outcome.result === "done") return [`Done in ${formatDuration(elapsedMs)}.`];
  const onward = paragraph("The same command resumes it; add --abort to take it back. lastcall why says more.");
  return outcome.result === "halted" ? [hanging("Halted: ", outcome.reason, "red"), onward] : ["Interrupted.", onward];
}

/** Shows the plan, asks, drives the rollout and reports. */
export async function conduct(
  proposal: Proposal,
  flags: RolloutFlags,
  site: Site,
  lookout: Lookout,
): Promise<ExitCode> {
  const terminal = new Terminal(flags.output);
  const plan = planOf(proposal, site);
  const finish = (result: keyof typeof EXIT_CODES, lines: readonly string[], more: object = {}): ExitCode => {
    terminal.result({ command: proposal.command, result, ...plan, ...more }, () => lines);
    return EXIT_CODES[result];
  };

  const hasNoController = plan.findings.some(({ code }) => code === NO_CONTROLLER);
  const isBlocked = hasNoController || (proposal.mode === "start" && !flags.force && hasBlocker(plan.findings));
  if (isBlocked) {
    const blockers = countOf(plan.findings.filter(({ severity }) => severity === "blocker").length, "blocker");
    const way = hasNoController ? "" : " --force goes ahead regardless.";
    return finish("blocked", [...planLines(plan, flags.dryRun), "", `Nothing was changed: ${blockers}.${way}`]);
  }
  if (proposal.mode === "nothing") return finish(flags.dryRun ? "planned" : "done", planLines(plan, true));
  if (flags.dryRun) return finish("planned", [...planLines(plan, true), "", "Nothing was changed."]);
  terminal.say(...planLines(plan, false), "");
  if (!(await terminal.confirm("Go ahead?", flags.yes))) return finish("declined", ["Nothing was changed."]);

  const progress = new Progress(terminal);
  const confirm = (question: string): Promise<boolean> => terminal.confirm(question, flags.yes);
  const driven = await drive({ ...proposal, pollIntervalMs: flags.pollInterval, progress, confirm }, site, lookout);
  const reason = driven.result === "done" ? await proposal.objection?.() : undefined;
  const outcome: Outcome = reason === undefined ? driven : { result: "halted", reason };
  const groups = outcome.result === "interrupted" ? [] : await site.fleet.groupsNamed(proposal.groupNames);
  const lines = [
    ...closingLines(outcome, progress.elapsedMs),
    ...((outcome.result === "done" && proposal.epilogue?.(groups)) || []),
  ];
  const sizes = groups.map(({ name, min, max, desired }) => ({ name, min, max, desired }));
  return finish(outcome.result, lines, {
    ...outcome,
    elapsedSeconds: Math.round(progress.elapsedMs / 1000),
    groups: sizes,
  });
}
