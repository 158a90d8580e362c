import { z } from "zod";
import type { Member } from "../model/capacity.ts";
import { type Group, isRefreshActive, type LaunchTarget, type Refresh, type RefreshRequest } from "../model/fleet.ts";
import { storedFormat } from "../model/stored.ts";
import { digestOf } from "../model/text.ts";
import { driftOf } from "./drift.ts";
import { protectedIn, standbyIn } from "./members.ts";
import type { RefreshCare } from "./refresh-request.ts";
import { outdatedAmong, presentAmong, refreshRequestFor, whyNoSkipping } from "./refresh-request.ts";
import { liveRolloutOf, unreadableTagOf } from "./state.ts";

export const AUTO_REFRESH_TAG = "lastcall/auto-refresh";
export const AUTO_REFRESH_RECORD_TAG = "lastcall/auto-refresh-tried";

/** `after` is the group's last refresh at the time. While it still is the last, the attempt never reached AWS. */
const triedFormat = storedFormat(z.object({ v: z.literal(1), target: z.string(), after: z.string().optional() }));

/** The refresh that it records may have failed, and is not to be tried again. */
export function unreadableAttemptOf(group: Group): string | undefined {
  return unreadableTagOf(group, AUTO_REFRESH_RECORD_TAG, triedFormat);
}

export function wantsAutoRefresh({ tags }: Group, refresh: Refresh | undefined): boolean {
  return tags[AUTO_REFRESH_TAG]?.trim().toLowerCase() === "true" && !isRefreshActive(refresh);
}

/** The digest of a target whose AMIs are all in its templates is the one that every release has stored for it. */
function digestOfTarget({ images, ...spec }: LaunchTarget): string {
  const resolved = Object.values(images?.ofTemplates ?? {}).flatMap(
    ({ parameter, imageId }) => (parameter && imageId) || [],
  );
  return digestOf(resolved.length > 0 ? [spec, resolved] : spec);
}

/** What was stored by a release that did not read AMIs, or under a role that could not. */
function digestWithoutImages({ images: _, ...spec }: LaunchTarget): string {
  return digestOf({ ...spec, overrides: spec.overrides.map((override) => ({ ...override, imageId: undefined })) });
}

function replaceableAmong(members: readonly Member[]): Member[] {
  const ignored = new Set([...protectedIn(members), ...standbyIn(members)]);
  return members.filter((member) => !ignored.has(member));
}

/** Each target gets one refresh. One that failed or was cancelled waits for a person, or for a new version or AMI. */
export function autoRefreshOf(
  group: Group,
  last: Refresh | undefined,
  members: readonly Member[],
  target: LaunchTarget,
  canaryWaitMs: number,
  care: Partial<RefreshCare> = {},
): { request: RefreshRequest; record: string; leaving: Member[] } | undefined {
  const tried = triedFormat.read(group.tags[AUTO_REFRESH_RECORD_TAG]);
  const digest = digestOfTarget(target);
  const outdated = outdatedAmong(members, target);
  const isSameAttempt =
    tried?.target === digest ||
    (tried?.target === digestWithoutImages(target) &&
      outdated.some(({ instance }) => driftOf(instance, target) === "template"));
  const isTaken = liveRolloutOf(group, last) !== undefined;
  if (isTaken || (isSameAttempt && tried?.after !== last?.id) || replaceableAmong(outdated).length === 0)
    return undefined;
  const replacesAll = whyNoSkipping(members, target) !== undefined;
  const present = presentAmong(members);
  const leaving = replaceableAmong(replacesAll ? present : outdated);
  const size = { replaced: leaving.length, present: present.length };
  const choices = {
    version: undefined,
    batch: { percent: 10 },
    canaryWaitMs,
    replacesAll,
    protected: "ignore",
    standby: "ignore",
  } as const;
  return {
    leaving,
    request: refreshRequestFor(group, size, { ...care, ...choices }),
    record: triedFormat.write({ v: 1, target: digest, after: last?.id }),
  };
}
