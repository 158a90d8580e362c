import { UsageError, UserError } from "../core/errors.ts";
import { type Finding, warning } from "../core/findings.ts";
import { type Group, isStaying } from "../core/fleet.ts";
import { cutoverStage, cuttingOver, isRetired } from "../core/rollout/cutover.ts";
import { enrolment, headroom, obstacles, suspensions } from "../core/rollout/preflight-groups.ts";
import { type GroupSurvey, nodesOf } from "../core/rollout/scene.ts";
import { shareOf, sizeToHold } from "../core/rollout/sizing.ts";
import { digestOf, listOf } from "../core/text.ts";
import { formatDuration } from "../core/time.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import type { CutoverFlags } from "./cli/operator-flags.ts";
import { paragraph, table } from "./render/terminal.ts";
import { conduct, type Proposal } from "./rollout/conduct.ts";
import { Lookout } from "./rollout/lookout.ts";
import { inspectPods, prospectsOf, refuseOtherRollouts } from "./rollout/preflight.ts";
import { findGroups, surveyGroups } from "./site/groups.ts";
import { podsOn } from "./site/pods.ts";
import { openSite, type Site } from "./site/site.ts";
import { itemsOf } from "./site/watch.ts";

function namesOf(groups: readonly GroupSurvey[]): string[] {
  return groups.map(({ group }) => group.name).sort();
}

async function planGrowth(
  blues: readonly GroupSurvey[],
  greens: readonly GroupSurvey[],
  flags: CutoverFlags,
  site: Site,
): Promise<{ text: string; findings: Finding[] }> {
  const blueNodes = blues.flatMap(({ members }) => nodesOf(members));
  const pods = await podsOn([...blueNodes, ...greens.flatMap(({ members }) => nodesOf(members))], site.cluster);
  const sized = greens.map((green) => {
    const estimate = sizeToHold(green, shareOf(green, greens, blueNodes), pods);
    const size = flags.size === undefined ? estimate.size : Math.max(flags.size, green.group.desired);
    const isCertain = estimate.isMeasured || flags.size !== undefined;
    const isTooSmall = estimate.isMeasured && size < estimate.size;
    const findings = [
      ...(flags.raiseMax
        ? []
        : headroom(green, isCertain ? size : Math.max(estimate.zones, 1), "give a smaller --size")),
      ...(isTooSmall
        ? [
            warning(
              "too-small",
              `${green.group.name} needs ${estimate.size} nodes for the pods, not ${size}`,
              "raise --size, or leave it out",
            ),
          ]
        : []),
    ];
    return { text: `${green.group.name} from ${green.group.desired} to ${isCertain ? "" : "about "}${size}`, findings };
  });
  const uncovered = [...new Set(blueNodes.flatMap(({ zone }) => zone ?? []))].filter(
    (zone) => !greens.some(({ group }) => group.zones.includes(zone)),
  );
  const zones = uncovered.map((zone) =>
    warning("zone", `${listOf(namesOf(greens))} has no subnet in ${zone}`, "add one, if any pod is tied to that zone"),
  );
  return {
    text: sized.map(({ text }) => text).join(", "),
    findings: [...sized.flatMap(({ findings }) => findings), ...zones],
  };
}

function groupFindings(blues: readonly GroupSurvey[], greens: readonly GroupSurvey[]): Finding[] {
  return [
    ...blues.flatMap((blue) => [
      ...enrolment(blue),
      ...suspensions(blue, ["Terminate"]),
      ...obstacles(blue, blue.members),
    ]),
    ...greens.flatMap((green) => [...enrolment(green), ...suspensions(green, ["Launch", "AddToLoadBalancer"])]),
  ];
}

function finalSizes(groups: readonly Group[]): string[] {
  const rows = groups.map(({ name, min, max, desired }) => [name, ...[min, max, desired].map(String)]);
  return [
    "",
    paragraph("Put these sizes in Terraform, or its next apply will undo them:"),
    table(["group", "min_size", "max_size", "desired_capacity"], rows),
  ];
}

export async function cutover(flags: CutoverFlags): Promise<ExitCode> {
  const site = await openSite(flags);
  const lookout = await Lookout.open(site);
  const nodes = itemsOf(lookout.nodes);
  const blues = await surveyGroups(await findGroups(flags.from, site), nodes, site);
  const greens = await surveyGroups(await findGroups(flags.to, site), nodes, site);
  const [from, to] = [namesOf(blues), namesOf(greens)];
  const both = from.find((name) => to.includes(name));
  if (both !== undefined)
    throw new UsageError(`${both} is in both --from and --to; the pods need another group to go to`);
  const id = digestOf(["cutover", from, to]);
  const groups = [...blues, ...greens];
  refuseOtherRollouts(groups, id);
  const stage = cutoverStage(blues);
  if (flags.abort && stage === "retire")
    throw new UserError(`${listOf(from)} is already being terminated; run again without --abort to finish`);

  const isUnderWay = groups.some(({ state }) => state !== undefined);
  const isUndo = flags.abort || stage === "abort";
  const isIdle = !isUnderWay && (flags.abort || blues.every(isRetired));
  const mode = isIdle ? "nothing" : isUndo ? "undo" : isUnderWay ? "resume" : "start";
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
    resume: `Resume the cutover from ${listOf(from)} to ${listOf(to)}, at its ${stage} stage.`,
    start: `Grow ${growth?.text}, drain ${listOf(from)}${soak}, then take it to 0/0/0.`,
  };
  const proposal: Proposal = {
    ...{
      command: "cutover",
      id,
      mode,
      leaving,
      summary: summaries[mode],
      podCounts: pods.podCounts,
      groupNames: [...from, ...to],
    },
    findings: isMoving ? [...groupFindings(blues, greens), ...(growth?.findings ?? []), ...pods.findings] : [],
    rollout: cuttingOver({
      ...{
        id,
        from,
        size: flags.size,
        soakMs: flags.soak,
        raisesMax: flags.raiseMax,
        forces: flags.force,
        aborts: flags.abort,
      },
      ...{ joinTimeoutMs: flags.joinTimeout, roomTimeoutMs: flags.roomTimeout },
    }),
    epilogue: (after) => (isUndo ? [] : finalSizes(after)),
  };
  return conduct(proposal, flags, site, lookout);
}
