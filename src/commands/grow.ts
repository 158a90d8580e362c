import { UsageError } from "../core/errors.ts";
import { type Finding, hasBlocker, tidy, warning } from "../core/findings.ts";
import type { Pace, PoolProgress } from "../core/growth/standing.ts";
import { formatDuration, SECOND_MS } from "../core/time.ts";
import { explain } from "./cli/advice.ts";
import { EXIT_CODES, type ExitCode } from "./cli/exit-codes.ts";
import { flagName } from "./cli/flags.ts";
import { AKS_FLAGS, type GrowFlags, paceOf, parseTargets } from "./cli/grow-flags.ts";
import type { Ground } from "./growth/ground.ts";
import { type Growth, growPools } from "./growth/grower.ts";
import { actionText, progressOf } from "./growth/narration.ts";
import { Progress } from "./render/progress.ts";
import { findingLines, hanging, paragraph, Terminal, table } from "./render/terminal.ts";

interface Plan {
  pools: { name: string; size: number; target: number; steps: number }[];
  findings: Finding[];
}

async function openGround(flags: GrowFlags, operands: readonly string[]): Promise<Ground> {
  const targets = parseTargets(operands);
  if (flags.aks !== undefined) return (await import("./growth/on-aks.ts")).openAks(targets, flags);
  const stray = Object.keys(AKS_FLAGS).find((key) => flags[key as keyof typeof AKS_FLAGS]);
  if (stray !== undefined) throw new UsageError(`${flagName(stray)} is for AKS; add --aks CLUSTER, or leave it out`);
  return (await import("./growth/on-aws.ts")).openGroups(targets, flags);
}

function planOf({ current, targets, findings }: Ground, { step }: Pace): Plan {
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
  return { pools, findings: tidy([...findings, ...unshrunk]) };
}

function planLines({ pools, findings }: Plan, { step, intervalMs, joinTimeoutMs }: Pace): string[] {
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

export async function grow(flags: GrowFlags, operands: readonly string[]): Promise<ExitCode> {
  const terminal = new Terminal(flags.output);
  const ground = await openGround(flags, operands);
  const pace = paceOf(flags);
  const plan = planOf(ground, pace);
  const finish = (result: keyof typeof EXIT_CODES, lines: readonly string[], more: object = {}): ExitCode => {
    terminal.result({ command: "grow", result, ...plan, ...more }, () => lines);
    return EXIT_CODES[result];
  };

  // Forcing past the maximum would raise it, which only --raise-max may do.
  const isBlocked =
    plan.findings.some(({ code }) => code === "at-maximum") || (!flags.force && hasBlocker(plan.findings));
  if (isBlocked || flags.dryRun)
    return finish(isBlocked ? "blocked" : "planned", [...planLines(plan, pace), "Nothing was changed."]);
  terminal.say(...planLines(plan, pace));
  if (!(await terminal.confirm("Go ahead?", flags.yes))) return finish("declined", ["Nothing was changed."]);

  const progress = new Progress(terminal);
  let latest: PoolProgress[] = [];
  const replaced = new Set<string>();
  const growth = await growPools(
    {
      ...{ ...ground, goal: { ...pace, targets: ground.targets }, watches: flags.watch },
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
    ground.loop,
  ).finally(() => progress.pause());
  const elapsedSeconds = Math.round(progress.elapsedMs / SECOND_MS);
  return finish(growth.result, closingLines(growth, progress.elapsedMs), {
    ...growth,
    progress: latest,
    replaced: replaced.size,
    elapsedSeconds,
  });
}
