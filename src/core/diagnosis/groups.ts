import { isRefreshActive, isRefreshAdvancing, isStaying } from "../fleet.ts";
import { exitStandbyCommand, idsOf, protectedIn, resumeCommand, standbyIn } from "../rollout/preflight-groups.ts";
import type { GroupSurvey } from "../rollout/scene.ts";
import { countOf, listOf, shellWord } from "../text.ts";
import type { Casebook, Cause } from "./casebook.ts";

type Check = (survey: GroupSurvey, casebook: Casebook) => Cause | undefined;

function surplus({ group, members }: GroupSurvey): number {
  return members.filter(({ instance }) => isStaying(instance)).length - group.desired;
}

function activitiesCommand({ group }: GroupSurvey): string {
  return `aws autoscaling describe-scaling-activities --max-items 5 --auto-scaling-group-name ${shellWord(group.name)}`;
}

const noCapacity: Check = (survey) => {
  if (survey.launchFailure === undefined) return undefined;
  const chain = [
    `the group is ${countOf(-surplus(survey), "instance")} short`,
    `AWS cannot launch: ${survey.launchFailure}`,
  ];
  return {
    cause: /capacity|limit|quota/i.test(survey.launchFailure) ? "no-capacity" : "launch-failed",
    chain,
    next: activitiesCommand(survey),
  };
};

const abandonedLaunches: Check = (survey, { activities }) => {
  const launches = (activities.get(survey.group.name) ?? []).filter(
    ({ transition, status }) => transition === "launch" && status !== "running",
  );
  const streak = launches.findIndex(({ status }) => status !== "cancelled");
  const count = streak === -1 ? launches.length : streak;
  if (count === 0) return undefined;
  const chain = [
    `the last ${countOf(count, "instance")} launched never entered service`,
    "no Ready Node appeared in time, which points to a bad image or bootstrap script",
  ];
  return { cause: "failed-join", chain, next: activitiesCommand(survey) };
};

const suspended: Check = (survey) => {
  const { group, refresh, state } = survey;
  const isRefreshing = isRefreshAdvancing(refresh);
  const needed = {
    Launch: isRefreshing || surplus(survey) < 0,
    Terminate: isRefreshing || surplus(survey) > 0,
    InstanceRefresh: isRefreshing,
  };
  const names = Object.entries(needed).flatMap(([name, isNeeded]) =>
    isNeeded && group.suspended.includes(name) ? name : [],
  );
  if (names.length === 0) return undefined;
  if (names.every((name) => name === state?.suspended)) {
    return {
      cause: "canary",
      chain: ["the refresh is paused", "lastcall refresh holds it until the canary has proved itself"],
      next: `lastcall refresh ${shellWord(group.name)}`,
    };
  }
  const symptom = isRefreshing ? "the refresh cannot go on" : "the group cannot reach its desired capacity";
  return {
    cause: "suspended",
    chain: [symptom, `its ${names.join(" and ")} process is suspended`],
    next: resumeCommand(group.name, names),
  };
};

const protection: Check = (survey) => {
  const { group, members, refresh } = survey;
  const staying = members.filter(({ instance }) => isStaying(instance));
  const shielded = protectedIn(staying);
  const stallsRefresh = isRefreshAdvancing(refresh) && refresh.waitsOnProtected;
  if (shielded.length === 0 || !(stallsRefresh || (surplus(survey) > 0 && shielded.length > group.desired)))
    return undefined;
  return {
    cause: "protected",
    chain: [
      stallsRefresh ? "the refresh waits, and fails after an hour" : "the group stays above its desired capacity",
      `${listOf(idsOf(shielded))} is protected from scale-in`,
    ],
    next: `aws autoscaling set-instance-protection --no-protected-from-scale-in --auto-scaling-group-name ${shellWord(group.name)} --instance-ids ${idsOf(shielded).slice(0, 50).join(" ")}`,
  };
};

const standby: Check = ({ group, members, refresh }) => {
  const waiting = standbyIn(members);
  if (waiting.length === 0 || !isRefreshAdvancing(refresh) || !refresh.waitsOnStandby) return undefined;
  return {
    cause: "standby",
    chain: ["the refresh waits, and fails after an hour", `${listOf(idsOf(waiting))} is in standby`],
    next: exitStandbyCommand(group.name, waiting),
  };
};

const checkpoint: Check = ({ group, refresh }) => {
  if (!isRefreshActive(refresh) || !(refresh.status === "Baking" || /checkpoint/i.test(refresh.statusReason ?? "")))
    return undefined;
  const chain = [
    `the refresh rests at ${refresh.percentComplete}%, and goes on by itself`,
    `AWS says: ${refresh.statusReason ?? refresh.status}`,
  ];
  return { cause: "checkpoint", chain, next: `lastcall refresh ${shellWord(group.name)}` };
};

const CHECKS: readonly Check[] = [noCapacity, abandonedLaunches, suspended, protection, standby, checkpoint];

export function groupCauses(survey: GroupSurvey, casebook: Casebook): Cause[] {
  return CHECKS.flatMap((check) => check(survey, casebook) ?? []);
}
