import { z } from "zod";
import type { Member } from "../capacity.ts";
import { type Group, isRefreshActive, type LaunchSpec, type Refresh, type RefreshRequest } from "../fleet.ts";
import { storedFormat } from "../stored.ts";
import { digestOf } from "../text.ts";
import { protectedIn, standbyIn } from "./preflight-groups.ts";
import { outdatedAmong, refreshRequestFor } from "./refresh-request.ts";
import { liveRolloutOf } from "./state.ts";

export const AUTO_REFRESH_TAG = "lastcall/auto-refresh";
export const AUTO_REFRESH_RECORD_TAG = "lastcall/auto-refresh-tried";

/** `after` is the group's last refresh at the time. While it still is the last, the attempt never reached AWS. */
const triedFormat = storedFormat(z.object({ v: z.literal(1), target: z.string(), after: z.string().optional() }));

export function wantsAutoRefresh({ tags }: Group, refresh: Refresh | undefined): boolean {
  return tags[AUTO_REFRESH_TAG]?.trim().toLowerCase() === "true" && !isRefreshActive(refresh);
}

/** Each launch specification gets one refresh. One that failed or was cancelled waits for a person, or a new version. */
export function autoRefreshOf(
  group: Group,
  last: Refresh | undefined,
  members: readonly Member[],
  target: LaunchSpec,
  canaryWaitMs: number,
): { request: RefreshRequest; record: string } | undefined {
  const tried = triedFormat.read(group.tags[AUTO_REFRESH_RECORD_TAG]);
  const digest = digestOf(target);
  const isTaken = liveRolloutOf(group, last) !== undefined;
  if (isTaken || (tried?.target === digest && tried.after !== last?.id)) return undefined;
  const outdated = outdatedAmong(members, target);
  const replaceable = outdated.length - protectedIn(outdated).length - standbyIn(outdated).length;
  if (replaceable === 0) return undefined;
  const choices = {
    version: undefined,
    batch: { percent: 10 },
    canaryWaitMs,
    replacesAll: false,
    protected: "ignore",
    standby: "ignore",
  } as const;
  return {
    request: refreshRequestFor(group, replaceable, choices),
    record: triedFormat.write({ v: 1, target: digest, after: last?.id }),
  };
}
