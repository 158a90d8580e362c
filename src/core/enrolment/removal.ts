/** Whether lastcall itself is being destroyed. The module and the template delete its queue first, and its role last. */
import { z } from "zod";
import { leaseValue } from "../leader/lease-value.ts";
import { storedFormat, storedTime } from "../model/stored.ts";
import { MINUTE_MS, SECOND_MS } from "../model/time.ts";

/** Stored, or each new leader would take a queue that went long ago for news. */
export const QUEUE_DELETION = leaseValue(
  "lastcall/queue-deletion",
  storedFormat(z.object({ v: z.literal(1), at: storedTime.optional() })),
  { v: 1 },
);

/** A role that outlasts its queue by more than this is not being destroyed. */
const LONGEST_REMOVAL_MS = 10 * MINUTE_MS;
/** Time for another poll to find the queue, and for the same apply to make another ASG. */
const CONFIRMATION_MS = 20 * SECOND_MS;

export function isBeingRemoved(queueDeletedAtMs: number | undefined, nowMs: number): boolean {
  return queueDeletedAtMs !== undefined && nowMs < queueDeletedAtMs + LONGEST_REMOVAL_MS;
}

/** When lastcall was sure that the cluster goes with it. `beforeMs` is the last answer, which stands while both causes do. */
export function destroyedSinceMs(
  { queueDeletedAtMs, turningOffSinceMs }: Record<"queueDeletedAtMs" | "turningOffSinceMs", number | undefined>,
  beforeMs: number | undefined,
  nowMs: number,
): number | undefined {
  if (queueDeletedAtMs === undefined || turningOffSinceMs === undefined) return undefined;
  const isSure = nowMs >= Math.max(queueDeletedAtMs, turningOffSinceMs) + CONFIRMATION_MS;
  return beforeMs ?? (isSure && isBeingRemoved(queueDeletedAtMs, nowMs) ? nowMs : undefined);
}
