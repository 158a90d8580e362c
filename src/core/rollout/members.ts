/** Picking out some of an ASG's instances, and naming them in a message. */
import type { Member } from "../model/capacity.ts";
import { isInStandby } from "../model/fleet.ts";
import { listOf } from "../model/text.ts";

export function idsOf(members: readonly Member[]): string[] {
  return members.map(({ instance }) => instance.id);
}

/** The start of a sentence about some instances of one group. */
export function theyAre(members: readonly Member[]): string {
  return `${listOf(idsOf(members).sort())} of ${members[0]?.instance.groupName} ${members.length === 1 ? "is" : "are"}`;
}

export function standbyIn(members: readonly Member[]): Member[] {
  return members.filter(({ instance }) => isInStandby(instance));
}

export function protectedIn(members: readonly Member[]): Member[] {
  return members.filter(({ instance }) => instance.protectedFromScaleIn && !isInStandby(instance));
}
