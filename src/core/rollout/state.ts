/** All that a rollout remembers: one tag on each of its groups, and one annotation on each of its nodes. */

import { z } from "zod";
import type { Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { type Group, isRefreshActive, type Refresh } from "../model/fleet.ts";
import { type StoredFormat, storedFormat } from "../model/stored.ts";
import { shellWord } from "../model/text.ts";
import { SECOND_MS } from "../model/time.ts";

export const ROLLOUT_TAG = "lastcall/rollout";
export const REQUEST_ANNOTATION = "lastcall/request";
export const HEALTH_CHECK = "HealthCheck";
export const PAUSE_PROCESS = "InstanceRefresh";

/**
 * A size that we changed. It is put back only while it still has the value that we set, or `from`: the one that we had
 * set before, in case the latest change never reached AWS.
 */
const change = z.object({ was: z.number(), set: z.number(), from: z.number().optional() });

/** A tag's value holds 256 characters, so times are whole seconds. */
const stateSchema = z.object({
  v: z.literal(1),
  kind: z.enum(["refresh", "rotate", "cutover"]),
  /** A digest of what was asked for, by which the same command knows its own rollout. */
  id: z.string(),
  at: z.number(),
  stage: z.enum(["canary", "select", "replace", "grow", "receive", "drain", "soak", "retire", "end", "abort"]),
  max: change.optional(),
  desired: change.optional(),
  /** Instances that we added and have yet to take back. */
  extra: z.number().optional(),
  /** The desired capacity that includes `extra`. Any other is someone else's, and stands. */
  size: z.number().optional(),
  /** A change of size that may or may not have reached AWS, and what `extra` and `size` are if it did. */
  doing: z.object({ extra: z.number(), to: z.number(), end: z.string().optional() }).optional(),
  /** The processes that we suspended, and will resume. Never empty. */
  suspended: z.array(z.string()).optional(),
  /** The command halted, and nobody has run it since. */
  halted: z.literal(true).optional(),
  soakAt: z.number().optional(),
  /** For `status`, the seconds of the soak that a cutover began with. It is on green, whose tag has room. */
  soak: z.number().optional(),
  /** By `keyOfOwner`, whose pod was still Pending when its node, and the node's record of that, was removed. */
  owed: z.string().optional(),
  /** Blue's minimum and desired capacity, if a cutover has terminated some of its nodes ahead of the rest. */
  had: z.tuple([z.number(), z.number()]).optional(),
});

const requestSchema = z.object({
  v: z.literal(1),
  rollout: z.string(),
  wants: z.enum(["outdated", "drain", "keep"]),
  /** The rotation can add no more nodes, so what this one's pods need comes only once it is empty. */
  replacedAfter: z.literal(true).optional(),
});

export type RolloutState = z.output<typeof stateSchema>;
export type SizeChange = z.output<typeof change>;
export type Want = z.output<typeof requestSchema>["wants"];
export const requestFormat = storedFormat(requestSchema);

/** A tag may also name one process as a string, and `HealthCheck` in a field of its own. */
const storedState = storedFormat(
  stateSchema.extend({
    suspended: z.union([z.array(z.string()), z.string()]).optional(),
    healthCheck: z.literal("off").optional(),
  }),
);

export const stateFormat: StoredFormat<RolloutState> = {
  read(text: string | undefined): RolloutState | undefined {
    const value = storedState.read(text);
    if (value === undefined) return undefined;
    const { suspended = [], healthCheck, ...state } = value;
    const processes = [suspended, healthCheck ? HEALTH_CHECK : []].flat();
    return processes.length > 0 ? { ...state, suspended: processes } : state;
  },
  faultOf: storedState.faultOf,
  write: storedState.write,
};

export function rolloutOf(group: Group | undefined): RolloutState | undefined {
  return stateFormat.read(group?.tags[ROLLOUT_TAG]);
}

/** Undefined unless the group has this tag of lastcall's own, and it cannot be read. */
export function unreadableTagOf(
  { name, tags }: Group,
  key: string,
  { faultOf }: Pick<StoredFormat<unknown>, "faultOf">,
): string | undefined {
  const fault = faultOf(tags[key]);
  if (fault === undefined) return undefined;
  const tag = shellWord(`ResourceId=${name},ResourceType=auto-scaling-group,Key=${key}`);
  return `the tag ${key} of ${name} cannot be read (${fault}); use the release that wrote it, correct it, or remove it with aws autoscaling delete-tags --tags ${tag}`;
}

/** A rollout may be under way, and its tag is the only record of the sizes and processes that it has changed. */
export function unreadableRolloutOf(group: Group): string | undefined {
  return unreadableTagOf(group, ROLLOUT_TAG, stateFormat);
}

/** A refresh command that was closed during its canary leaves a tag that means nothing once the refresh is over. */
export function liveRolloutOf(group: Group, refresh: Refresh | undefined): RolloutState | undefined {
  const state = rolloutOf(group);
  return state?.kind === "refresh" && !state.suspended && !isRefreshActive(refresh) ? undefined : state;
}

/** The processes that the rollout has suspended. */
export function suspendedBy(state: RolloutState | undefined): string[] {
  return state?.suspended ?? [];
}

export function isStillOurs(change: SizeChange | undefined, current: number): change is SizeChange {
  return change?.set === current || change?.from === current;
}

/** A paced growth keeps its `from` until it has arrived, and every size on the way is ours. */
export function isOnTheWay(change: SizeChange | undefined, current: number): boolean {
  return change?.from !== undefined && change.from <= current && current <= change.set;
}

/** The desired capacity before a cutover grew it, unless someone else has stepped in. */
export function sizeBeforeGrowth(change: SizeChange | undefined, current: number): number | undefined {
  return change?.set === current || isOnTheWay(change, current) ? change?.was : undefined;
}

/** The change to record when a size is set to `set`. A first `was` stands for as long as nobody else has stepped in. */
export function changeTo(set: number, current: number, earlier: SizeChange | undefined): SizeChange {
  return isStillOurs(earlier, current) && earlier.was !== current
    ? { was: earlier.was, set, from: current }
    : { was: current, set };
}

export function isWindingDown({ stage }: RolloutState): boolean {
  return stage === "end" || stage === "abort";
}

/** An instance with no Node is taken to be new. */
export function isAddedSince(state: RolloutState | undefined, { node }: Member): boolean {
  return (node?.createdAtMs ?? Infinity) >= (state?.at ?? 0) * SECOND_MS;
}

export function wantOf(node: NodeView | undefined, state: RolloutState | undefined): Want | undefined {
  const request = requestFormat.read(node?.annotations[REQUEST_ANNOTATION]);
  return state !== undefined && request?.rollout === state.id ? request.wants : undefined;
}

/** Whether the node's replacement is launched only once a rotation has had it drained. */
export function isRotatedInPlace(node: NodeView | undefined, group: Group | undefined): boolean {
  const state = rolloutOf(group);
  const request = requestFormat.read(node?.annotations[REQUEST_ANNOTATION]);
  return state?.kind === "rotate" && (!state.extra || !!request?.replacedAfter);
}

/** A Node can annotate itself, but cannot tag its group. */
export function isDrainRequested(node: NodeView | undefined, group: Group | undefined): boolean {
  if (node?.annotations[REQUEST_ANNOTATION] === undefined) return false;
  const state = rolloutOf(group);
  return state !== undefined && !isWindingDown(state) && wantOf(node, state) === "drain";
}
