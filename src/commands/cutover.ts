import { clusterForLookAt, podsOn } from "../cache/pods-on.ts";
import { type Decider, deciderOver } from "../cache/sources.ts";
import { cutoverFindings, type Growth, growthOf } from "../core/checks/preflight-cutover.ts";
import { cutoverBatches, growthMsOf } from "../core/forecast/batches.ts";
import type { NodeView } from "../core/model/cluster.ts";
import { UsageError, UserError } from "../core/model/errors.ts";
import { type Group, isStaying, isTerminated } from "../core/model/fleet.ts";
import { digestOf, listOf } from "../core/model/text.ts";
import { formatDuration, latest } from "../core/model/time.ts";
import { hasLeftovers } from "../core/rollout/clean-up.ts";
import { cuttingOver, isRetired } from "../core/rollout/cutover.ts";
import { cutoverStage } from "../core/rollout/cutover-sides.ts";
import { type GroupSurvey, nodesOf } from "../core/rollout/snapshot.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import { paceOf } from "./cli/grow-flags.ts";
import type { CutoverFlags } from "./cli/operator-flags.ts";
import { paragraph, table } from "./render/terminal.ts";
import type { RolloutObserver } from "./rollout/observer.ts";
import { type Proposal, timeoutsOf } from "./rollout/plan.ts";
import { inspectPods } from "./rollout/preflight.ts";
import { runRolloutCommand } from "./rollout/run-rollout.ts";
import { findGroups } from "./session/find-groups.ts";
import { templateNodesOf } from "./session/forecast.ts";
import { surveyGroups } from "./session/groups.ts";
import { refuseOtherRollouts } from "./session/other-rollouts.ts";
import { throwUnlessDenied } from "./session/retry.ts";
import type { Session } from "./session/session.ts";
import { itemsOf } from "./session/watch.ts";

function namesOf(groups: readonly GroupSurvey[]): string[] {
  return groups.map(({ group }) => group.name).sort();
}

async function planGreenSizes(
  blues: readonly GroupSurvey[],
  greens: readonly GroupSurvey[],
  nodes: readonly NodeView[],
  flags: CutoverFlags,
  session: Session,
  decide: Decider,
): Promise<Growth> {
  const pods = await podsOn(
    [...blues, ...greens].flatMap(({ members }) => nodesOf(members)),
    session.cluster,
  );
  const options = { size: flags.size, raisesMax: flags.raiseMax };
  return decide(({ ask }) => growthOf(blues, greens, { pods, nodes, ask }, options));
}

function finalSizes(groups: readonly Group[]): string[] {
  const rows = groups.map(({ name, min, max, desired }) => [name, ...[min, max, desired].map(String)]);
  return [
    "",
    paragraph("Put these sizes in Terraform, or its next apply will undo them:"),
    table(["group", "min_size", "max_size", "desired_capacity"], rows),
  ];
}

export async function proposeCutover(
  flags: CutoverFlags,
  session: Session,
  observer: RolloutObserver,
): Promise<Proposal> {
  const nodes = itemsOf(observer.nodes);
  const blues = await surveyGroups(await findGroups(flags.from, session), nodes, session);
  const greens = await surveyGroups(await findGroups(flags.to, session), nodes, session);
  const [from, to] = [namesOf(blues), namesOf(greens)];
  const both = from.find((name) => to.includes(name));
  if (both !== undefined)
    throw new UsageError(`${both} is in both --from and --to; the pods need another ASG to go to`);
  const id = digestOf(["cutover", from, to]);
  const groups = [...blues, ...greens];
  refuseOtherRollouts(groups, id, flags.abort);
  const stage = cutoverStage(blues);
  if (flags.abort && stage === "retire")
    throw new UserError(`${listOf(from)} is already being terminated; run again without --abort to finish`);

  const isAtZero = blues.every(isRetired);
  const isUnderWay =
    groups.some(({ state }) => state !== undefined) ||
    (flags.abort ? groups.some(hasLeftovers) : isAtZero && blues.some(({ members }) => members.length > 0));
  const isIdle = !isUnderWay && (flags.abort || isAtZero);
  const mode = isIdle ? "nothing" : flags.abort ? "undo" : isUnderWay ? "resume" : "start";
  const isMoving = mode === "start" || mode === "resume";
  const leaving = isMoving ? blues.flatMap(({ members }) => members.filter(({ instance }) => isStaying(instance))) : [];
  const looking = {
    ...session,
    cluster: await clusterForLookAt(isMoving ? groups.flatMap(({ members }) => members).length : 0, session.cluster),
  };
  const decide = deciderOver(looking.cluster, throwUnlessDenied);
  const growth = isMoving ? await planGreenSizes(blues, greens, nodes, flags, looking, decide) : undefined;
  const shortage = growth?.findings.find(({ code }) => code === "too-small")?.text;
  const move = { groups, leaving, nodes, shortage, decide, templateNodes: templateNodesOf(greens, nodesOf(leaving)) };
  const pods = await inspectPods(move, looking, (timesOf) => {
    const growthsMs = greens.map((green) =>
      growthMsOf(growth?.rounds.get(green.group.name) ?? [], paceOf(flags), timesOf(green)),
    );
    const course = { growthMs: latest(growthsMs), soakMs: flags.soak, isOneByOne: growth?.isTight ?? false };
    return [cutoverBatches(leaving, course, latest(blues.map((blue) => timesOf(blue).delayMs)))];
  });

  const soak = flags.soak > 0 ? `, soak for ${formatDuration(flags.soak)}` : "";
  const summaries: Record<Proposal["mode"], string> = {
    nothing: flags.abort ? "That cutover is not under way." : `${listOf(from)} is already at zero.`,
    undo: `Abort the cutover: ${listOf(from)} serves again, and both sides get their sizes back.`,
    resume: `Resume the cutover from ${listOf(from)} to ${listOf(to)}, at its ${stage ?? (isAtZero ? "retire" : "grow")} stage.`,
    start: `Cut over: ${growth?.text}, drain ${listOf(from)}${soak}, then take ${listOf(from)} to 0/0/0.`,
  };
  return {
    command: "cutover",
    id,
    mode,
    leaving,
    summary: summaries[mode],
    podCounts: pods.podCounts,
    forecast: pods.forecast,
    groupNames: [...from, ...to],
    findings: isMoving
      ? [...cutoverFindings(blues, greens), ...((mode === "start" && growth?.findings) || []), ...pods.findings]
      : [],
    rollout: cuttingOver({
      id,
      from,
      size: flags.size,
      pace: paceOf(flags),
      soakMs: flags.soak,
      raisesMax: flags.raiseMax,
      forces: flags.force,
      aborts: flags.abort,
      isOneByOne: growth?.isTight ?? false,
      ...timeoutsOf(flags),
    }),
    epilogue: finalSizes,
    async objection(): Promise<string | undefined> {
      const instances = (await session.operations.listings(from)).flatMap((listing) => listing.instances);
      const left = instances
        .filter((instance) => !isTerminated(instance))
        .map(({ id, lifecycle }) => `${id} in ${lifecycle.name}`);
      return left.length > 0 ? `the cutover is over, but left ${listOf(left)}` : undefined;
    },
  };
}

export function cutover(flags: CutoverFlags): Promise<ExitCode> {
  return runRolloutCommand(proposeCutover, flags);
}
