import type { Member } from "../core/capacity.ts";
import { UsageError, UserError } from "../core/errors.ts";
import type { Finding } from "../core/findings.ts";
import { type GroupListing, isStaying } from "../core/fleet.ts";
import {
  enrolment,
  headroom,
  idsOf,
  obstacles,
  suspensions,
  unjoined,
  weighting,
} from "../core/rollout/preflight-groups.ts";
import { inRotationOrder, rotation } from "../core/rollout/rotate.ts";
import { type GroupSurvey, nodesOf } from "../core/rollout/scene.ts";
import { isSelected, type Selection } from "../core/rollout/selection.ts";
import { wantOf } from "../core/rollout/state.ts";
import { countOf, digestOf, listOf } from "../core/text.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import type { RotateFlags } from "./cli/operator-flags.ts";
import { runRollout } from "./rollout/conduct.ts";
import type { Lookout } from "./rollout/lookout.ts";
import { type Proposal, patienceOf } from "./rollout/plan.ts";
import { inspectPods, prospectsOf, refuseOtherRollouts } from "./rollout/preflight.ts";
import { findGroups, pin, surveyGroups } from "./site/groups.ts";
import type { Site } from "./site/site.ts";
import { itemsOf } from "./site/watch.ts";

/** In a fixed order, so that the same command gives the same rollout. */
async function surveyScope(flags: RotateFlags, site: Site, lookout: Lookout): Promise<GroupSurvey[]> {
  const listings: GroupListing[] = await (flags.group
    ? findGroups(flags.group, site)
    : site.fleet.groupsTagged(site.ownership.tag));
  const groups = await surveyGroups(listings, itemsOf(lookout.nodes), site);
  return groups.sort((a, b) => a.group.name.localeCompare(b.group.name));
}

async function matchesIn({ group, members }: GroupSurvey, selection: Selection, site: Site): Promise<Member[]> {
  const launch = selection.outdated ? await pin(group.launch, site) : undefined;
  return inRotationOrder(members.filter((member) => isSelected(member, launch, selection, site.clock.now())));
}

function stillChosenIn({ members, state }: GroupSurvey): Member[] {
  return inRotationOrder(
    members.filter(({ node, instance }) => isStaying(instance) && (wantOf(node, state) ?? "keep") !== "keep"),
  );
}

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

function selectionOf({ selector, kubeletVersion, olderThan, outdated }: RotateFlags): Selection {
  return { selector, kubeletVersion, olderThanMs: olderThan, outdated };
}

/** Those that were to go and have not, and with `--outdated` any that have become outdated since. */
async function leftBehind(
  groups: readonly GroupSurvey[],
  planned: readonly Member[],
  selection: Selection,
  site: Site,
): Promise<string[]> {
  const matching = selection.outdated ? await Promise.all(groups.map((each) => matchesIn(each, selection, site))) : [];
  const present = groups
    .flatMap(({ members }) => members)
    .filter(({ instance }) => !instance.state.startsWith("Terminat"));
  return [...new Set(idsOf(planned)).intersection(new Set(idsOf(present))).union(new Set(idsOf(matching.flat())))];
}

function summaryOf(mode: Proposal["mode"], count: number, groupNames: readonly string[], flags: RotateFlags): string {
  const what = `${countOf(count, "node")} of ${listOf(groupNames)}, ${flags.batch} at a time`;
  return {
    nothing: flags.abort ? "No rotation is under way." : "No node matches, so there is nothing to do.",
    undo: `Take back the rotation of ${listOf(groupNames)}: lift its marks, and restore the sizes.`,
    resume: `Resume the rotation: ${what}.`,
    start: `Replace ${what}, ${flags.noSurge ? "without adding a node" : "adding a node"} first.`,
  }[mode];
}

export async function proposeRotation(flags: RotateFlags, site: Site, lookout: Lookout): Promise<Proposal> {
  const selection = selectionOf(flags);
  const scope = await surveyScope(flags, site, lookout);
  const typedId = digestOf(["rotate", flags.group && scope.map(({ group }) => group.name), selection]);
  const id = flags.abort ? idToAbort(scope, typedId) : typedId;

  // Once nodes are being replaced, only the annotations say which were chosen: a new node may match as well.
  const underWay = scope.filter(({ state }) => state?.id === id);
  const isSelecting =
    !flags.abort && (underWay.length === 0 || underWay.some(({ state }) => state?.stage === "select"));
  const chosen = new Map<GroupSurvey, Member[]>();
  for (const group of isSelecting ? scope : underWay) {
    const members = isSelecting ? await matchesIn(group, selection, site) : stillChosenIn(group);
    if (members.length > 0 || underWay.includes(group)) chosen.set(group, members);
  }
  const groups = [...chosen.keys()];
  refuseOtherRollouts(groups, id, flags.abort);

  const leaving = flags.abort ? [] : [...chosen.values()].flat();
  const nodes = itemsOf(lookout.nodes);
  const pods = await inspectPods({ groups, leaving, nodes, prospects: prospectsOf(groups) }, site);
  const ofGroups = flags.abort ? [] : [...chosen].flatMap(([group, members]) => groupFindings(group, members, flags));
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
    findings: [...ofGroups, ...pods.findings],
    rollout: rotation({
      id,
      selected: new Set(isSelecting ? idsOf(leaving) : []),
      batch: flags.batch,
      surges: !flags.noSurge,
      raisesMax: flags.raiseMax,
      aborts: flags.abort,
      ...patienceOf(flags),
    }),
    async objection(): Promise<string | undefined> {
      const now = await surveyGroups(await site.operations.listings(groupNames), itemsOf(lookout.nodes), site);
      const left = await leftBehind(now, leaving, selection, site);
      return left.length > 0 ? `the rotation is over, but did not replace ${listOf(left)}` : undefined;
    },
  };
}

export function rotate(flags: RotateFlags): Promise<ExitCode> {
  if (!flags.abort && !flags.group && !Object.values(selectionOf(flags)).some(Boolean))
    throw new UsageError("say which nodes: --group, --selector, --kubelet-version, --older-than or --outdated");
  return runRollout(proposeRotation, flags);
}
