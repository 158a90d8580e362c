/** What rollouts have left on a group and its nodes, for `doctor` and for the plan of `enroll --remove`. */
import { isRefreshAdvancing } from "../model/fleet.ts";
import { listOf, shellWord } from "../model/text.ts";
import { hasLeftovers, nodesMarkedByRollout, nodesShieldedForPause } from "../rollout/clean-up.ts";
import { whyNeedsPerson } from "../rollout/halts.ts";
import type { GroupSnapshot, GroupSurvey } from "../rollout/snapshot.ts";
import { ROLLOUT_TAG, rolloutOf, suspendedBy } from "../rollout/state.ts";
import { isHeldRefresh } from "../rollout/withdrawal.ts";
import { type Finding, warning } from "./findings.ts";
import { isEnrolled } from "./preflight-groups.ts";

/** Undefined if there is nothing. */
export function describeMarks(snapshot: GroupSnapshot): string | undefined {
  const nodes = [...new Set([...nodesMarkedByRollout(snapshot), ...nodesShieldedForPause(snapshot)])].map(
    ({ name }) => name,
  );
  const state = rolloutOf(snapshot.group);
  const marks = [
    ...(nodes.length > 0 ? [`lastcall's marks on ${listOf(nodes)}`] : []),
    ...(state ? [`the tag ${ROLLOUT_TAG}`] : []),
    ...(suspendedBy(state).length > 0 ? [`the suspension of ${listOf(suspendedBy(state))}`] : []),
  ];
  return marks.length > 0 ? marks.join("; ") : undefined;
}

export function leftoverFindings(groups: readonly GroupSurvey[], nowMs: number): Finding[] {
  return groups.flatMap((survey) => {
    const { name } = survey.group;
    const marks = describeMarks(survey);
    if (marks === undefined) return [];
    if (!isEnrolled(survey)) {
      const text = `${name} is not enrolled, but still has ${marks}`;
      return warning("leftover-marks", text, `lastcall enroll --remove ${shellWord(name)}`);
    }
    if (hasLeftovers(survey)) {
      const text = `no rollout of ${name} is under way, but it still has ${marks}`;
      return warning("leftover-marks", text, `lastcall refresh ${shellWord(name)} --cancel`);
    }
    const reason = whyNeedsPerson(survey, groups, nowMs);
    if (reason === undefined) return [];
    const fix = `repeat the lastcall ${survey.state?.kind} command, with --abort to undo it`;
    return warning("rollout-halted", `${reason}, and ${name} still has ${marks}`, fix);
  });
}

/** What to know before a group's hooks go. */
export function removalFindings(snapshot: GroupSnapshot): Finding[] {
  const { group, members, refresh, state } = snapshot;
  const findings: Finding[] = [];
  if (isHeldRefresh(snapshot)) {
    const text = `the refresh of ${group.name} that lastcall has suspended will be cancelled`;
    findings.push(warning("refreshing", text, `to finish it first, run lastcall refresh ${shellWord(group.name)}`));
  } else if (isRefreshAdvancing(refresh)) {
    const text = `the refresh of ${group.name} will go on, and nothing will drain its nodes`;
    findings.push(warning("refreshing", text, `lastcall refresh ${shellWord(group.name)} --cancel`));
  }
  if (state && state.kind !== "refresh") {
    const text = `the ${state.kind} of ${group.name} will end where it stands, and keep the instances that it added`;
    findings.push(warning("rollout", text, `to undo it first, repeat the lastcall ${state.kind} command with --abort`));
  }
  if (members.length > 0 && members.every(({ node }) => node === undefined))
    findings.push(marksUnchecked(`no instance of ${group.name} is a Node of this cluster`));
  return findings;
}

export function marksUnchecked(reason: string): Finding {
  return warning(
    "marks-unchecked",
    `lastcall's taints and cordons cannot be looked for: ${reason}`,
    "run this again with the cluster's kubeconfig",
  );
}
