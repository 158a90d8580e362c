import { type Finding, hasBlocker, uniqueBySeverity, waiving, warning } from "../core/checks/findings.ts";
import type { Pace, PoolProgress } from "../core/growth/goal.ts";
import { UsageError } from "../core/model/errors.ts";
import { formatDuration, SECOND_MS } from "../core/model/time.ts";
import { explain } from "./cli/advice.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import { flagName } from "./cli/flags.ts";
import { AKS_FLAGS, type GrowFlags, paceOf, parseTargets } from "./cli/grow-flags.ts";
import type { GrowTarget } from "./growth/grow-target.ts";
import { type Growth, growPools } from "./growth/grower.ts";
import { actionText, progressOf } from "./growth/progress-text.ts";
import {
  type CommandEnding,
  confirmAndApply,
  NOTHING_CHANGED,
  type PlannedChange,
} from "./render/confirm-and-apply.ts";
import { Progress } from "./render/progress.ts";
import { findingLines, hanging, paragraph, Terminal, table } from "./render/terminal.ts";

interface ResizePlan {
  pools: { name: string; size: number; target: number; steps: number }[];
  findings: Finding[];
}

async function openGrowTarget(flags: GrowFlags, operands: readonly string[]): Promise<GrowTarget> {
  const targets = parseTargets(operands);
  if (flags.aks !== undefined) return (await import("./growth/on-aks.ts")).openAks(targets, flags);
  const stray = Object.keys(AKS_FLAGS).find((key) => flags[key as keyof typeof AKS_FLAGS]);
  if (stray !== undefined) throw new UsageError(`${flagName(stray)} is for AKS; add --aks CLUSTER, or leave it out`);
  return (await import("./growth/on-aws.ts")).openGroups(targets, flags);
}

function resizePlanOf({ current, targets, findings }: GrowTarget, { step, allow }: GrowFlags): ResizePlan {
  const pools = current.flatMap(({ name, size, autoscaled }) => {
    const target = targets.get(name);
    return target === undefined
      ? []
      : { name, size, target, steps: autoscaled ? 0 : Math.max(0, Math.ceil((target - size) / step)) };
  });
  const larger = pools.filter(({ size, target }) => size > target);
  const unshrunk = larger.map(({ name, size }) =>
    warning("larger", `${name} already has ${size}, and grow never shrinks a pool`, "lower its size yourself"),
  );
  return { pools, findings: waiving(uniqueBySeverity([...findings, ...unshrunk]), allow) };
}

function resizePlanLines({ pools, findings }: ResizePlan, { step, intervalMs, joinTimeoutMs }: Pace): string[] {
  const pace = `Add up to ${step} machines to each pool every ${formatDuration(intervalMs)}`;
  return [
    paragraph(`${pace}, and replace those that fail or have no Ready Node after ${formatDuration(joinTimeoutMs)}.`),
    "",
    table(
      ["POOL", "SIZE", "TARGET", "STEPS"],
      pools.map(({ name, size, target, steps }) => [name, ...[size, target, steps].map(String)]),
    ),
    ...(findings.length > 0 ? ["", ...findingLines(findings)] : []),
    "",
  ];
}

function closingLines(growth: Growth, elapsedMs: number): string[] {
  if (growth.result === "done") return [`Done in ${formatDuration(elapsedMs)}.`];
  return [
    growth.result === "halted" ? hanging("Halted: ", growth.reason, "red") : "Interrupted.",
    "The same command resumes it.",
  ];
}

async function applyGrowth(growTarget: GrowTarget, flags: GrowFlags, terminal: Terminal): Promise<CommandEnding> {
  const progress = new Progress(terminal);
  let latest: PoolProgress[] = [];
  const replaced = new Set<string>();
  const growth = await growPools(
    {
      ...{ ...growTarget, goal: { ...paceOf(flags), targets: growTarget.targets }, watches: flags.watch },
      onPlan(next) {
        latest = next.progress;
        progress.show(progressOf(next));
      },
      onAction(action) {
        if (action.kind === "remove") for (const id of action.machineIds) replaced.add(id);
        progress.note(actionText(action));
      },
      onRetry: (error) =>
        progress.show({ stage: "retrying", remaining: "nothing is lost", waitingFor: explain(error) }),
    },
    growTarget.loop,
  ).finally(() => progress.pause());
  const elapsedSeconds = Math.round(progress.elapsedMs / SECOND_MS);
  return {
    result: growth.result,
    lines: closingLines(growth, progress.elapsedMs),
    fields: { ...growth, progress: latest, replaced: replaced.size, elapsedSeconds },
  };
}

export async function grow(flags: GrowFlags, operands: readonly string[]): Promise<ExitCode> {
  const terminal = new Terminal(flags.output);
  const growTarget = await openGrowTarget(flags, operands);
  const pace = paceOf(flags);
  const plan = resizePlanOf(growTarget, flags);
  // Forcing past the maximum would raise it, which only --raise-max may do.
  const isBlocked =
    plan.findings.some(({ code }) => code === "at-maximum") || (!flags.force && hasBlocker(plan.findings));
  const change: PlannedChange = {
    command: "grow",
    planLines: resizePlanLines(plan, pace),
    planFields: plan,
    refusal: isBlocked ? NOTHING_CHANGED : undefined,
    apply: () => applyGrowth(growTarget, flags, terminal),
  };
  return confirmAndApply(change, flags, terminal);
}
