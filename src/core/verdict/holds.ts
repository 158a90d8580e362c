/** What a verdict means for the old nodes. */

import type { Blocker } from "../model/blockers.ts";
import type { GroupState, Member } from "../model/capacity.ts";
import { isServing, unitsOf } from "../model/capacity.ts";
import { isInTerminateHook } from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import { listOf } from "../model/text.ts";
import { latest } from "../model/time.ts";
import { timingMs } from "../model/timings.ts";
import { idsOf } from "../rollout/members.ts";
import { nodesOf } from "../rollout/snapshot.ts";
import type { Brake, FailedWorkload } from "./brake.ts";
import { faultOf, isSuspect } from "./brake.ts";

export interface BrakeHold {
  blocker: Blocker;
  untilMs: number;
  /** The node takes pods again, although its hook is open. */
  reopens: boolean;
}

export function probationHold(group: string, doubted: readonly FailedWorkload[]): BrakeHold {
  const sorted = doubted.toSorted((a, b) => a.name.localeCompare(b.name));
  const names = listOf(sorted.map(({ name, symptom }) => `${name} (${symptom})`));
  const text = `pods that are healthy on the old nodes are in doubt on the new nodes of ${group}, so no more are moved: ${names}`;
  return { blocker: { kind: "probation", text, pod: sorted[0]?.pod }, untilMs: Infinity, reopens: false };
}

export function stoppedHold(brake: Brake): BrakeHold {
  const text = `the brake is on, since ${faultOf(brake)}`;
  return { blocker: { kind: "brake", text }, untilMs: Infinity, reopens: true };
}

function soundAmong(members: readonly Member[], brake: Brake): Member[] {
  return members.filter((member) => isServing(member) && !isSuspect(member, brake));
}

/** Suspects are no room, so each sound node that the ASG lacks keeps one old node that is in its hook. */
export function keptForRoom(brake: Brake, { group, members }: GroupState, old: readonly Member[]): string[] {
  const sound = soundAmong(members, brake);
  const waiting = old.filter((member) => isInTerminateHook(member.instance) && !isSuspect(member, brake));
  return idsOf(waiting)
    .sort()
    .slice(0, Math.max(0, group.desired - unitsOf(sound)));
}

export function revertingHold(brake: Brake, { group, members }: GroupState, policy: Policy): BrakeHold {
  const sound = nodesOf(soundAmong(members, brake));
  const movedAtMs = latest([brake.revertedAt ?? brake.until, ...sound.map(({ readyChangedAtMs }) => readyChangedAtMs)]);
  const text = `the nodes of ${group.name} that failed are being replaced, and this one keeps its pods until there is room`;
  return { blocker: { kind: "room", text }, untilMs: movedAtMs + timingMs("routine", policy), reopens: true };
}
