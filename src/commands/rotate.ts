import { clusterForLookAt } from "../cache/pods-on.ts";
import type { Finding } from "../core/checks/findings.ts";
import { enrolment, headroom, obstacles, suspensions, unjoined, weighting } from "../core/checks/preflight-groups.ts";
import { rotationBatches } from "../core/forecast/batches.ts";
import type { Member } from "../core/model/capacity.ts";
import { UsageError, UserError } from "../core/model/errors.ts";
import { countOf, digestOf, listOf } from "../core/model/text.ts";
import { hasLeftovers } from "../core/rollout/clean-up.ts";
import { idsOf } from "../core/rollout/members.ts";
import { inRotationOrder, rotation } from "../core/rollout/rotate.ts";
import type { Selection } from "../core/rollout/selection.ts";
import { type GroupSurvey, nodesOf } from "../core/rollout/snapshot.ts";
import { unreadableRolloutOf } from "../core/rollout/state.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import type { RotateFlags } from "./cli/operator-flags.ts";
import { refuseUnknownNodes } from "./rollout/named-nodes.ts";
import type { RolloutObserver } from "./rollout/observer.ts";
import { type Proposal, timeoutsOf } from "./rollout/plan.ts";
import { inspectPods } from "./rollout/preflight.ts";
import {
  leftBehind,
  matchesIn,
  selectionFindings,
  selectionOf,
  stillChosenIn,
  surveyScope,
} from "./rollout/rotate-selection.ts";
import { type Proposer, runRolloutCommand } from "./rollout/run-rollout.ts";
import { templateNodesOf } from "./session/forecast.ts";
import { refuseOtherRollouts } from "./session/other-rollouts.ts";
import type { Session } from "./session/session.ts";
import { itemsOf } from "./session/watch.ts";

function groupFindings(group: GroupSurvey, leaving: readonly Member[], flags: RotateFlags): Finding[] {
  const size = group.group.desired + Math.min(flags.batch, nodesOf(leaving).length) - (group.state?.extra ?? 0);
  return [
    ...enrolment(group),
    ...suspensions(group, ["Launch"]),
    ...obstacles(group, leaving),
    ...weighting(group),
    ...(flags.noSurge || flags.raiseMax ? [] : headroom(group, size, "--no-surge")),
    ...unjoined(group),
  ];
}

/** `--abort` needs no selection: any rotation in the groups given will do, if there is only one. */
function idToAbort(scope: readonly GroupSurvey[], id: string): string {
  const ids = new Set(scope.flatMap(({ state }) => (state?.kind === "rotate" ? state.id : [])));
  if (ids.size > 1 && !ids.has(id)) throw new UserError("several rotations are under way; choose one with --group");
  return ids.has(id) ? id : ([...ids][0] ?? id);
}

function summaryOf(mode: Proposal["mode"], count: number, groupNames: readonly string[], flags: RotateFlags): string {
  const across = groupNames.length < 2 ? "" : flags.parallel ? " in each ASG at once" : " and in that order of ASGs";
  const what = `${countOf(count, "node")} of ${listOf(groupNames)}, ${flags.batch} at a time${across}`;
  return {
    nothing: flags.abort ? "No rotation is under way." : "No node matches, so there is nothing to do.",
    undo: `Abort the rotation of ${listOf(groupNames)}: remove its taints and labels, and restore the sizes.`,
    resume: `Resume the rotation: ${what}.`,
    start: `Replace ${what}, ${flags.noSurge ? "without adding a node" : "adding a node"} first.`,
  }[mode];
}

async function proposeRotation(
  selection: Selection,
  flags: RotateFlags,
  session: Session,
  observer: RolloutObserver,
): Promise<Proposal> {
  const scope = await surveyScope(flags, session, observer);
  // Sorted, so that the same ASGs in any order are the same rollout.
  const sortedNames = scope.map(({ group }) => group.name).sort((a, b) => a.localeCompare(b));
  const typedId = digestOf(["rotate", flags.group && sortedNames, selection]);
  const id = flags.abort ? idToAbort(scope, typedId) : typedId;

  // Once nodes are being replaced, only the annotations say which were chosen: a new node may match as well.
  const underWay = scope.filter(({ state }) => state?.id === id);
  const isSelecting =
    !flags.abort && (underWay.length === 0 || underWay.some(({ state }) => state?.stage === "select"));
  const nodes = itemsOf(observer.nodes);
  const isNew = !flags.abort && underWay.length === 0;
  if (isNew) refuseUnknownNodes(selection.names ?? [], scope, nodes);
  const doubts: Finding[] = [];
  const chosen = new Map<GroupSurvey, Member[]>();
  for (const group of flags.abort ? scope.filter((each) => hasLeftovers(each) || unreadableRolloutOf(each.group)) : [])
    chosen.set(group, []);
  for (const group of isSelecting ? scope : underWay) {
    const { members, findings } = isSelecting
      ? await matchesIn(group, selection, flags, session)
      : { members: stillChosenIn(group, selection), findings: [] };
    doubts.push(...findings);
    if (members.length > 0 || underWay.includes(group)) chosen.set(group, members);
  }
  const groups = [...chosen.keys()];
  refuseOtherRollouts(groups, id, flags.abort);

  const leaving = flags.abort ? [] : [...chosen.values()].flat();
  const drainsFirst = flags.noSurge ? flags.batch * (flags.parallel ? groups.length : 1) : 0;
  const move = { groups, leaving, nodes, templateNodes: templateNodesOf(groups), drainsFirst };
  const cluster = await clusterForLookAt(leaving.length, session.cluster);
  const pods = await inspectPods(move, { ...session, cluster }, (timesOf) => {
    const lanes = [...chosen].map(([group, members]) =>
      rotationBatches(inRotationOrder(members), flags.batch, !flags.noSurge, timesOf(group)),
    );
    return flags.parallel ? lanes : [lanes.flat()];
  });
  const ofGroups = flags.abort ? [] : [...chosen].flatMap(([group, members]) => groupFindings(group, members, flags));
  const found = { scope, nodes, selectsAny: leaving.length > 0 };
  const ofSelection = isNew ? selectionFindings(found, selection, flags, session.clock.now()) : [];
  const groupNames = groups.map(({ group }) => group.name);
  const ongoing = underWay.length > 0 ? "resume" : "start";
  const mode = groups.length === 0 ? "nothing" : flags.abort ? "undo" : ongoing;
  return {
    command: "rotate",
    id,
    groupNames,
    mode,
    leaving,
    summary: summaryOf(mode, leaving.length, groupNames, flags),
    podCounts: pods.podCounts,
    forecast: pods.forecast,
    findings: [...ofSelection, ...ofGroups, ...doubts, ...pods.findings],
    rollout: rotation({
      id,
      selected: new Set(isSelecting ? idsOf(leaving) : []),
      selection,
      known: new Set(idsOf(scope.flatMap(({ members }) => members))),
      batch: flags.batch,
      isParallel: flags.parallel,
      surges: !flags.noSurge,
      raisesMax: flags.raiseMax,
      aborts: flags.abort,
      ...timeoutsOf(flags),
    }),
    async objection(): Promise<string | undefined> {
      const left = await leftBehind(await surveyScope(flags, session, observer), leaving, selection, flags, session);
      return left.length > 0 ? `the rotation is over, but did not replace ${listOf(left)}` : undefined;
    },
  };
}

export function rotationProposer(operands: readonly string[]): Proposer<RotateFlags> {
  return (flags, session, observer) => proposeRotation(selectionOf(flags, operands), flags, session, observer);
}

export function rotate(flags: RotateFlags, operands: readonly string[]): Promise<ExitCode> {
  if (!flags.abort && !flags.group && !Object.values(selectionOf(flags, operands)).some(Boolean)) {
    throw new UsageError(
      "say which nodes: their names, --group, --selector, --kubelet-version, --older-than or --outdated",
    );
  }
  return runRolloutCommand(rotationProposer(operands), flags);
}
