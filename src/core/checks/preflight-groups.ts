import { howToEnroll } from "../enrolment/protection.ts";
import type { Member } from "../model/capacity.ts";
import { type Group, isStaying } from "../model/fleet.ts";
import { hasOwnDrainer } from "../model/ownership.ts";
import { shellWord } from "../model/text.ts";
import { idsOf, protectedIn, standbyIn, theyAre } from "../rollout/members.ts";
import { type RefreshChoices, whyNoRollback } from "../rollout/refresh-request.ts";
import type { GroupSurvey } from "../rollout/snapshot.ts";
import { PAUSE_PROCESS, suspendedBy } from "../rollout/state.ts";
import { rollbackCommand } from "../verdict/advice.ts";
import { blocker, type Finding, warning } from "./findings.ts";

export function isEnrolled({ ourHooks, isTagged }: GroupSurvey): boolean {
  return isTagged && ourHooks.some(({ transition }) => transition === "terminate");
}

export function managedGroup(group: Group, consequence: string): Finding[] {
  if (!hasOwnDrainer(group)) return [];
  return [
    warning("managed-node-group", `${group.name} is an EKS managed node group, ${consequence}`, upgradeWithEks(group)),
  ];
}

function upgradeWithEks({ tags }: Group): string {
  const names = `--cluster-name ${shellWord(tags["eks:cluster-name"] ?? "CLUSTER")} --nodegroup-name ${shellWord(tags["eks:nodegroup-name"] ?? "")}`;
  return `let EKS replace its nodes: aws eks update-nodegroup-version ${names}`;
}

export function enrolment(survey: GroupSurvey): Finding[] {
  const { group, isTagged } = survey;
  if (isEnrolled(survey)) return [];
  if (hasOwnDrainer(group))
    return [
      blocker(
        "missing-hook",
        `${group.name} is an EKS managed node group, which EKS drains itself`,
        upgradeWithEks(group),
      ),
    ];
  const lack = isTagged ? "has no lastcall terminate hook" : "lacks this cluster's tag";
  return [blocker("missing-hook", `${group.name} ${lack}, so its nodes would not be drained`, howToEnroll(survey))];
}

export function resumeCommand(groupName: string, processes: readonly string[]): string {
  return `aws autoscaling resume-processes --auto-scaling-group-name ${shellWord(groupName)} --scaling-processes ${processes.join(" ")}`;
}

export function suspensions({ group, state, suspension }: GroupSurvey, needed: readonly string[]): Finding[] {
  const ours = [...suspendedBy(state), ...(suspension ? [PAUSE_PROCESS] : [])];
  const suspended = needed.filter((process) => group.suspended.includes(process) && !ours.includes(process));
  if (suspended.length === 0) return [];
  return [
    blocker(
      "suspended",
      `${group.name} has ${suspended.join(" and ")} suspended`,
      resumeCommand(group.name, suspended),
    ),
  ];
}

export function exitStandbyCommand(groupName: string, standby: readonly Member[]): string {
  return `aws autoscaling exit-standby --auto-scaling-group-name ${shellWord(groupName)} --instance-ids ${idsOf(standby).join(" ")}`;
}

/** For the rollouts that end instances themselves, which protection does not stop. */
export function obstacles({ group }: GroupSurvey, leaving: readonly Member[]): Finding[] {
  const standby = standbyIn(leaving);
  const protectedMembers = protectedIn(leaving);
  const findings: Finding[] = [];
  if (standby.length > 0) {
    findings.push(blocker("standby", `${theyAre(standby)} in standby`, exitStandbyCommand(group.name, standby)));
  }
  if (protectedMembers.length > 0) {
    const text = `${theyAre(protectedMembers)} protected from scale-in, and will be terminated all the same`;
    findings.push(warning("protected", text, "make sure that whatever the protection was for is over"));
  }
  return findings;
}

/** A rotation cannot tell such an instance from one that it has added. */
export function unjoined({ members }: GroupSurvey): Finding[] {
  const nodeless = members.filter(({ instance, node }) => node === undefined && isStaying(instance));
  if (nodeless.length === 0) return [];
  const text = `${theyAre(nodeless)} not in the cluster, and the rotation will wait for that`;
  return [warning("no-node", text, "terminate any instance that is not going to join")];
}

/** AWS would wait an hour on such instances and then fail, so a refresh asks for the choice first. */
export function refreshChoices(
  leaving: readonly Member[],
  choices: Pick<RefreshChoices, "protected" | "standby">,
): Finding[] {
  const cases = [
    { code: "protected", members: protectedIn(leaving), state: "protected from scale-in", verb: "refresh" },
    { code: "standby", members: standbyIn(leaving), state: "in standby", verb: "terminate" },
  ] as const;
  return cases.flatMap(({ code, members, state, verb }) => {
    if (members.length === 0 || choices[code] === verb) return [];
    const text = `${theyAre(members)} ${state}`;
    return choices[code] === undefined
      ? blocker(code, text, `choose --${code} ${verb} or --${code} ignore`)
      : warning(code, `${text} and will stay outdated, so the refresh will not succeed`, `use --${code} ${verb}`);
  });
}

export function noRollback({ group }: GroupSurvey, version: number | undefined): Finding[] {
  const why = whyNoRollback(group, version);
  if (why === undefined) return [];
  const text = `AWS cannot roll back this refresh of ${group.name}: ${why}`;
  return [warning("no-rollback", text, `${rollbackCommand(group.name)} goes back all the same`)];
}

export function headroom({ group }: GroupSurvey, size: number, alternative: string): Finding[] {
  if (size <= group.max) return [];
  return [
    blocker(
      "at-maximum",
      `${group.name} needs ${size} instances, but its maximum is ${group.max}`,
      `add --raise-max, or ${alternative}`,
    ),
  ];
}

/** For the commands that set a group's size themselves, and count it in nodes. */
export function weighting({ group, members }: GroupSurvey): Finding[] {
  if (members.every(({ instance }) => instance.weight === 1)) return [];
  const text = `${group.name} counts its capacity in weighted units, and this command counts nodes`;
  return [blocker("weighted", text, "use lastcall refresh, or set the ASG's desired capacity yourself")];
}
