import { UsageError, UserError } from "../core/errors.ts";
import { type Group, isStaying } from "../core/fleet.ts";
import { cuttingOver, isRetired } from "../core/rollout/cutover.ts";
import { cutoverStage } from "../core/rollout/cutover-sides.ts";
import { cutoverFindings, type Growth, growthOf } from "../core/rollout/preflight-cutover.ts";
import { type GroupSurvey, nodesOf } from "../core/rollout/scene.ts";
import { digestOf, listOf } from "../core/text.ts";
import { formatDuration } from "../core/time.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import { paceOf } from "./cli/grow-flags.ts";
import type { CutoverFlags } from "./cli/operator-flags.ts";
import { paragraph, table } from "./render/terminal.ts";
import { runRollout } from "./rollout/conduct.ts";
import type { Lookout } from "./rollout/lookout.ts";
import { type Proposal, patienceOf } from "./rollout/plan.ts";
import { inspectPods, prospectsOf, refuseOtherRollouts } from "./rollout/preflight.ts";
import { findGroups, surveyGroups } from "./site/groups.ts";
import { podsOn } from "./site/pods.ts";
import type { Site } from "./site/site.ts";
import { itemsOf } from "./site/watch.ts";

function namesOf(groups: readonly GroupSurvey[]): string[] {
  return groups.map(({ group }) => group.name).sort();
}

async function planGrowth(
  blues: readonly GroupSurvey[],
  greens: readonly GroupSurvey[],
  flags: CutoverFlags,
  site: Site,
): Promise<Growth> {
  const nodes = [...blues, ...greens].flatMap(({ members }) => nodesOf(members));
  return growthOf(blues, greens, await podsOn(nodes, site.cluster), { size: flags.size, raisesMax: flags.raiseMax });
}

function finalSizes(groups: readonly Group[]): string[] {
  const rows = groups.map(({ name, min, max, desired }) => [name, ...[min, max, desired].map(String)]);
  return [
    "",
    paragraph("Put these sizes in Terraform, or its next apply will undo them:"),
    table(["group", "min_size", "max_size", "desired_capacity"], rows),
  ];
}

export async function proposeCutover(flags: CutoverFlags, site: Site, lookout: Lookout): Promise<Proposal> {
  const nodes = itemsOf(lookout.nodes);
  const blues = await surveyGroups(await findGroups(flags.from, site), nodes, site);
  const greens = await surveyGroups(await findGroups(flags.to, site), nodes, site);
  const [from, to] = [namesOf(blues), namesOf(greens)];
  const both = from.find((name) => to.includes(name));
  if (both !== undefined)
    throw new UsageError(`${both} is in both --from and --to; the pods need another group to go to`);
  const id = digestOf(["cutover", from, to]);
  const groups = [...blues, ...greens];
  refuseOtherRollouts(groups, id, flags.abort);
  const stage = cutoverStage(blues);
  if (flags.abort && stage === "retire")
    throw new UserError(`${listOf(from)} is already being terminated; run again without --abort to finish`);

  const isUnderWay = groups.some(({ state }) => state !== undefined);
  const isIdle = !isUnderWay && (flags.abort || blues.every(isRetired));
  const mode = isIdle ? "nothing" : flags.abort ? "undo" : isUnderWay ? "resume" : "start";
  const isMoving = mode === "start" || mode === "resume";
  const leaving = isMoving ? blues.flatMap(({ members }) => members.filter(({ instance }) => isStaying(instance))) : [];
  const [pods, growth] = await Promise.all([
    inspectPods({ groups, leaving, nodes, prospects: prospectsOf(greens, nodesOf(leaving)) }, site),
    mode === "start" ? planGrowth(blues, greens, flags, site) : undefined,
  ]);

  const soak = flags.soak > 0 ? `, soak for ${formatDuration(flags.soak)}` : "";
  const summaries: Record<Proposal["mode"], string> = {
    nothing: flags.abort ? "That cutover is not under way." : `${listOf(from)} is already at zero.`,
    undo: `Take back the cutover: ${listOf(from)} serves again, and both sides get their sizes back.`,
    resume: `Resume the cutover from ${listOf(from)} to ${listOf(to)}, at its ${stage ?? "grow"} stage.`,
    start: `Cut over: ${growth?.text}, drain ${listOf(from)}${soak}, then take ${listOf(from)} to 0/0/0.`,
  };
  return {
    command: "cutover",
    id,
    mode,
    leaving,
    summary: summaries[mode],
    podCounts: pods.podCounts,
    groupNames: [...from, ...to],
    findings: isMoving ? [...cutoverFindings(blues, greens), ...(growth?.findings ?? []), ...pods.findings] : [],
    rollout: cuttingOver({
      id,
      from,
      size: flags.size,
      pace: paceOf(flags),
      soakMs: flags.soak,
      raisesMax: flags.raiseMax,
      forces: flags.force,
      aborts: flags.abort,
      ...patienceOf(flags),
    }),
    epilogue: finalSizes,
    async objection(): Promise<string | undefined> {
      const instances = (await site.operations.listings(from)).flatMap((listing) => listing.instances);
      const left = instances.filter(({ state }) => state === "Standby").map(({ id }) => id);
      return left.length > 0 ? `the cutover is over, but left ${listOf(left)} in standby` : undefined;
    },
  };
}

export function cutover(flags: CutoverFlags): Promise<ExitCode> {
  return runRollout(proposeCutover, flags);
}
