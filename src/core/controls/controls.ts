import { z } from "zod";
import { leaseValue } from "../leader/lease-value.ts";
import { storedFormat, storedTime } from "../model/stored.ts";
import { formatTime, HOUR_MS } from "../model/time.ts";

/** What operators have asked for. Commands write it, on the controller's Lease, and the controller obeys. */

export const CONTROLS_ANNOTATION = "lastcall/controls";

const pause = z.object({
  /** Neither is set on a pause of the whole cluster. */
  instanceId: z.string().optional(),
  node: z.string().optional(),
  at: storedTime,
  /** A pause that has ended stays for a while, since `--drain-deadline` counts from its end. */
  until: storedTime.optional(),
  reason: z.string().optional(),
});

const schema = z.object({
  v: z.literal(1),
  pauses: z.array(pause),
  releases: z.array(z.object({ instanceId: z.string(), at: storedTime })),
  /** Each lifts the brake that was applied to the group before then. */
  overrules: z.array(z.object({ group: z.string(), at: storedTime })),
});

export type Pause = z.output<typeof pause>;
export type Controls = z.output<typeof schema>;

export const NO_CONTROLS: Controls = { v: 1, pauses: [], releases: [], overrules: [] };
export const CONTROLS = leaseValue(CONTROLS_ANNOTATION, storedFormat(schema), NO_CONTROLS);

/** A Lease's annotations hold 256 KiB in all. */
export const MOST_NODE_CONTROLS = 200;
/** The rest is for the controller, which could not renew a Lease that was too full for what it stores. */
export const MOST_PAUSE_BYTES = 128 * 1024;

/** No hook lasts longer. */
const KEEP_ENDED_FOR_MS = 48 * HOUR_MS;

export function endOf({ until }: Pause): number {
  return until ?? Infinity;
}

export function activePauses({ pauses }: Controls, nowMs: number): Pause[] {
  return pauses.filter((each) => nowMs < endOf(each));
}

/** The one that ends last, even if it has ended. With no instance, only a pause of the whole cluster counts. */
export function lastPauseOf({ pauses }: Controls, instanceId?: string): Pause | undefined {
  return pauses
    .filter((each) => each.instanceId === undefined || each.instanceId === instanceId)
    .reduce<Pause | undefined>((last, each) => (last && endOf(last) >= endOf(each) ? last : each), undefined);
}

export function pausedUntilMs(controls: Controls, instanceId?: string): number {
  const last = lastPauseOf(controls, instanceId);
  return last ? endOf(last) : -Infinity;
}

export function pauseText({ instanceId, until, reason }: Pause): string {
  const scope = instanceId === undefined ? "lastcall is paused" : "this node is paused";
  return `${scope} until ${until === undefined ? "someone resumes it" : formatTime(until)}${reason ? `: ${reason}` : ""}`;
}

/** A release is for one departure. The same instance may leave again, as from a warm pool. */
export function releasedAtMs({ releases }: Controls, instanceId: string, startedAtMs: number): number | undefined {
  return releases.find((each) => each.instanceId === instanceId && each.at >= startedAtMs)?.at;
}

export function withoutExpired({ v, pauses, releases, overrules }: Controls, nowMs: number): Controls {
  const isRecent = (atMs: number): boolean => nowMs < atMs + KEEP_ENDED_FOR_MS;
  const ended = pauses
    .filter((each) => endOf(each) <= nowMs && isRecent(endOf(each)))
    .sort((a, b) => endOf(a) - endOf(b))
    .filter(({ instanceId }, index, all) => instanceId === undefined || index >= all.length - MOST_NODE_CONTROLS)
    // All that is still wanted of it is when it ended.
    .map(({ instanceId, at, until }) => ({ instanceId, at, until }));
  return {
    v,
    pauses: [...ended, ...pauses.filter((each) => nowMs < endOf(each))],
    releases: releases.filter(({ at }) => isRecent(at)).slice(-MOST_NODE_CONTROLS),
    overrules: overrules.filter(({ at }) => isRecent(at)),
  };
}

/** Pausing again never shortens a pause, which may be someone else's. One that is lengthened is as old as it was. */
export function withPauses(controls: Controls, added: readonly Pause[], nowMs: number): Controls {
  const active = activePauses(controls, nowMs);
  const renewed = added.map((each) => {
    const earlier = active.find(({ instanceId }) => instanceId === each.instanceId);
    if (earlier && endOf(earlier) > endOf(each)) return earlier;
    return { ...each, at: earlier?.at ?? each.at, reason: each.reason ?? earlier?.reason };
  });
  const others = controls.pauses.filter((each) => !added.some(({ instanceId }) => instanceId === each.instanceId));
  return { ...controls, pauses: [...others, ...renewed] };
}

export function withoutPauses(controls: Controls, lifted: readonly Pause[], nowMs: number): Controls {
  const isLifted = (each: Pause): boolean =>
    nowMs < endOf(each) && lifted.some(({ instanceId }) => instanceId === each.instanceId);
  return { ...controls, pauses: controls.pauses.map((each) => (isLifted(each) ? { ...each, until: nowMs } : each)) };
}
