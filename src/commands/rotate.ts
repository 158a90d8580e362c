import type { Member } from "../core/capacity.ts";
import { UsageError, UserError } from "../core/errors.ts";
import { type Finding, warning } from "../core/findings.ts";
import { type GroupListing, isStaying } from "../core/fleet.ts";
import { enrolment, headroom, idsOf, obstacles, suspensions } from "../core/rollout/preflight-groups.ts";
import { inRotationOrder, rotation } from "../core/rollout/rotate.ts";
import type { GroupSurvey } from "../core/rollout/scene.ts";
import { isSelected, type Selection } from "../core/rollout/selection.ts";
import { wantOf } from "../core/rollout/state.ts";
import { countOf, digestOf, listOf } from "../core/text.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import type { RotateFlags } from "./cli/operator-flags.ts";
import { conduct, type Proposal } from "./rollout/conduct.ts";
import { Lookout } from "./rollout/lookout.ts";
import { inspectPods, prospectsOf, refuseOtherRollouts } from "./rollout/preflight.ts";
import { findGroups, pin, surveyGroups } from "./site/groups.ts";
import { openSite, type Site } from "./site/site.ts";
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
  const nodeless = leaving.filter(({ node }) => node === undefined);
  const size =
    group.group.desired + Math.min(flags.batch, leaving.length - nodeless.length) - (group.state?.extra ?? 0);
  const leftAlone = `${listOf(idsOf(nodeless))} of ${group.group.name} has no Node, and is left alone`;
  return [
    ...enrolment(group),
    ...suspensions(group, ["Launch"]),
    ...obstacles(group, leaving),
    ...(flags.noSurge || flags.raiseMax ? [] : headroom(group, size, "--no-surge")),
    ...(nodeless.length > 0 ? [warning("no-node", leftAlone, "wait for it to join, or terminate it")] : []),
  ];
}

/** `--abort` needs no selection: any rotation in the groups given will do, if there is only one. */
function idToAbort(scope: readonly GroupSurvey[], id: string): string {
  const ids = new Set(scope.flatMap(({ state }) => (state?.kind === "rotate" ? state.id : [])));
  if (ids.size > 1 && !ids.has(id)) throw new UserError("several rotations are under way; choose one with --group");
  return ids.has(id) ? id : ([...ids][0] ?? id);
}

export async function rotate(flags: RotateFlags): Promise<ExitCode> {
  const { selector, kubeletVersion, olderThan: olderThanMs, outdated, batch } = flags;
  const selection = { selector, kubeletVersion, olderThanMs, outdated };
  if (!flags.abort && !flags.group && !Object.values(selection).some(Boolean)) {
    throw new UsageError("say which nodes: --group, --selector, --kubelet-version, --older-than or --outdated");
  }
  const site = await openSite(flags);
  const lookout = await Lookout.open(site);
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
  refuseOtherRollouts(groups, id);

  const leaving = flags.abort ? [] : [...chosen.values()].flat();
  const pods = await inspectPods(
    { groups, leaving, prospects: prospectsOf(groups), nodes: itemsOf(lookout.nodes) },
    site,
  );
  const groupNames = groups.map(({ group }) => group.name);
  const what = `${countOf(leaving.length, "node")} of ${listOf(groupNames)}, ${batch} at a time`;
  const summaries: Record<Proposal["mode"], string> = {
    nothing: flags.abort ? "No rotation is under way." : "No node matches, so there is nothing to do.",
    undo: `Take back the rotation of ${listOf(groupNames)}: lift its marks, and restore the sizes.`,
    resume: `Resume the rotation: ${what}.`,
    start: `Replace ${what}, ${flags.noSurge ? "adding none" : "adding a node"} first.`,
  };
  const mode = groups.length === 0 ? "nothing" : flags.abort ? "undo" : underWay.length > 0 ? "resume" : "start";
  const proposal: Proposal = {
    ...{ command: "rotate", id, groupNames, mode, leaving, summary: summaries[mode], podCounts: pods.podCounts },
    findings: flags.abort
      ? []
      : [...[...chosen].flatMap(([group, members]) => groupFindings(group, members, flags)), ...pods.findings],
    rollout: rotation({
      ...{ id, batch, surges: !flags.noSurge, raisesMax: flags.raiseMax, aborts: flags.abort },
      ...{ joinTimeoutMs: flags.joinTimeout, roomTimeoutMs: flags.roomTimeout },
      selected: new Set(isSelecting ? idsOf(leaving.filter(({ node }) => node !== undefined)) : []),
    }),
    async objection(): Promise<string | undefined> {
      if (flags.abort) return undefined;
      const now = await surveyGroups(await site.operations.listings(groupNames), itemsOf(lookout.nodes), site);
      const planned = new Set(idsOf(leaving));
      const stillMatching = outdated
        ? (await Promise.all(now.map((group) => matchesIn(group, selection, site)))).flat()
        : [];
      const stillThere = now
        .flatMap(({ members }) => members)
        .filter(({ instance }) => planned.has(instance.id) && !instance.state.startsWith("Terminat"));
      const left = [...new Set(idsOf([...stillMatching, ...stillThere]))];
      return left.length > 0 ? `the rotation is over, but ${listOf(left)} has not been replaced` : undefined;
    },
  };
  return conduct(proposal, flags, site, lookout);
}
