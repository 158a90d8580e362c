import type { Member } from "../capacity.ts";
import { blocker, type Finding, warning } from "../findings.ts";
import { listOf, shellWord } from "../text.ts";
import type { GroupSurvey } from "./scene.ts";

export function idsOf(members: readonly Member[]): string[] {
  return members.map(({ instance }) => instance.id);
}

export function enrolment({ group, ourHooks, isTagged }: GroupSurvey): Finding[] {
  if (isTagged && ourHooks.some(({ transition }) => transition === "terminate")) return [];
  const lack = isTagged ? "has no terminate hook of ours" : "lacks this cluster's tag";
  return [
    blocker(
      "missing-hook",
      `${group.name} ${lack}, so its nodes would not be drained`,
      `lastcall enroll ${shellWord(group.name)}`,
    ),
  ];
}

export function resumeCommand(groupName: string, processes: readonly string[]): string {
  return `aws autoscaling resume-processes --auto-scaling-group-name ${shellWord(groupName)} --scaling-processes ${processes.join(" ")}`;
}

export function suspensions({ group, state }: GroupSurvey, needed: readonly string[]): Finding[] {
  const suspended = needed.filter((process) => group.suspended.includes(process) && process !== state?.suspended);
  if (suspended.length === 0) return [];
  return [
    blocker(
      "suspended",
      `${group.name} has ${suspended.join(" and ")} suspended`,
      resumeCommand(group.name, suspended),
    ),
  ];
}

export function standbyIn(members: readonly Member[]): Member[] {
  return members.filter(({ instance }) => instance.state === "Standby");
}

export function protectedIn(members: readonly Member[]): Member[] {
  return members.filter(({ instance }) => instance.protectedFromScaleIn && instance.state !== "Standby");
}

export function exitStandbyCommand(groupName: string, standby: readonly Member[]): string {
  return `aws autoscaling exit-standby --auto-scaling-group-name ${shellWord(groupName)} --instance-ids ${idsOf(standby).join(" ")}`;
}

/** For the rollouts that end instances themselves, which protection does not stop. */
export function obstacles({ group }: GroupSurvey, leaving: readonly Member[]): Finding[] {
  const standby = standbyIn(leaving);
  const shielded = protectedIn(leaving);
  const findings: Finding[] = [];
  if (standby.length > 0) {
    findings.push(
      blocker(
        "standby",
        `${listOf(idsOf(standby))} of ${group.name} is in standby`,
        exitStandbyCommand(group.name, standby),
      ),
    );
  }
  if (shielded.length > 0) {
    const text = `${listOf(idsOf(shielded))} of ${group.name} is protected from scale-in, and will be terminated all the same`;
    findings.push(warning("protected", text, "make sure that whatever the protection was for is over"));
  }
  return findings;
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
