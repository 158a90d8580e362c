/** The verdict that a rollout's new nodes break applications. It outlasts the rollout, until those nodes have gone. */

import { z } from "zod";
import { storedOwner } from "../drain/record.ts";
import { isLeaseLive } from "../leader/election.ts";
import { leaseValue } from "../leader/lease-value.ts";
import type { Member } from "../model/capacity.ts";
import type { LeaseView } from "../model/ports.ts";
import { storedFormat, storedTime } from "../model/stored.ts";
import { listOf } from "../model/text.ts";
import { buildKeyOf, buildsText } from "./build.ts";
import type { RolloutRecord } from "./rollout-record.ts";
import { BUILD_CHANGE, cameUpAtMs, concerns } from "./rollout-record.ts";

const workload = z.object({
  namespace: z.string(),
  /** The pods' direct owner, which is a ReplicaSet for a Deployment. */
  owner: storedOwner,
  deployment: storedOwner.optional(),
  /** For people, such as `Deployment shop/web`. */
  name: z.string(),
  symptom: z.string(),
  /** The one that showed it, as `namespace/name`. */
  pod: z.string().optional(),
  /** How long its pods used to take to start. */
  startSeconds: z.number().optional(),
  /** How many of its pods were failing on the old nodes already. */
  failingBefore: z.number().optional(),
  /** Its pods do not fail on the new nodes, but cannot be scheduled there. */
  doesNotFit: z.literal(true).optional(),
  /** Pods that were moved back have failed on the old nodes too. */
  failsElsewhere: z.literal(true).optional(),
});

const brake = z.object({
  /** The ASG whose new nodes are at fault. */
  group: z.string(),
  /** The ASGs whose nodes keep their pods. */
  holds: z.array(z.string()),
  /** The id of the rollout. */
  trial: z.string(),
  /**
   * `reverting` means that the suspects are being replaced, `undone` that they have gone, and `cleared` that the failed pods have recovered.
   * `alerted` is all that `--on-bad-image alert` does.
   */
  stage: z.enum(["stopped", "reverting", "alerted", "cleared", "overruled", "undone"]),
  at: storedTime,
  revertedAt: storedTime.optional(),
  /** The suspects are the nodes of these builds that came up from `since`, and before `until`. */
  builds: z.array(z.string()),
  since: storedTime,
  until: storedTime.optional(),
  inPlace: z.literal(true).optional(),
  ...BUILD_CHANGE,
  /** The suspects ran other apps before the rollout began, and go on taking pods. */
  staysOpen: z.literal(true).optional(),
  /** It has been cleared once in this rollout and fired again, so that the next time takes better evidence. */
  wasCleared: z.literal(true).optional(),
  /** Only read: `suspensionsOn` takes it for a suspension of the refresh. */
  suspended: z.literal(true).optional(),
  workloads: z.array(workload),
});

export type Brake = z.output<typeof brake>;
export type FailedWorkload = z.output<typeof workload>;

const format = storedFormat(z.object({ v: z.literal(1), brakes: z.array(brake) }));
export const BRAKES = leaseValue("lastcall/brakes", format, { v: 1, brakes: [] });

const MOST_STORED_WORKLOADS = 20;

/** A new leader finds the other workloads again, for as long as they have failed pods to move back. */
export function asStored(brake: Brake): Brake {
  return { ...brake, workloads: brake.workloads.slice(0, MOST_STORED_WORKLOADS) };
}

/** It steers pods, and does not only inform. */
export function isApplied({ stage }: Brake): boolean {
  return stage === "stopped" || stage === "reverting";
}

export function needsPerson({ stage }: Brake): boolean {
  return stage === "stopped" || stage === "alerted";
}

export function isInForce(brake: Brake): boolean {
  return isApplied(brake) || needsPerson(brake);
}

export function closesSuspects(brake: Brake): boolean {
  return brake.stage === "reverting" || (brake.stage === "stopped" && !brake.staysOpen);
}

export function isSuspect({ instance, node }: Pick<Member, "instance" | "node">, brake: Brake): boolean {
  const { group, builds, since, until = Infinity, inPlace } = brake;
  if (instance.groupName !== group || node === undefined) return false;
  const atMs = cameUpAtMs(node, inPlace);
  return atMs >= since && atMs < until && builds.includes(buildKeyOf(instance));
}

export function suspectsAmong(members: readonly Member[], brake: Brake): Member[] {
  return members.filter((member) => isSuspect(member, brake));
}

export function rolloutStoppedBy(
  { group, trial }: Brake,
  rollouts: readonly RolloutRecord[],
): RolloutRecord | undefined {
  return rollouts.find((each) => each.group === group && each.id === trial);
}

export function isOverruled({ id }: RolloutRecord, brake: Brake | undefined): boolean {
  return brake?.trial === id && brake.stage === "overruled";
}

export function faultOf({ group, workloads, from, to, staysOpen }: Brake): string {
  const failures = listOf(workloads.map(({ name, symptom }) => `${name} (${symptom})`));
  const [old, fresh] = [from, to].map((builds) => (builds?.length ? ` (${buildsText(builds)})` : ""));
  return `pods that were healthy on the old nodes${old} fail on the ${staysOpen ? "" : "new "}nodes of ${group}${fresh}: ${failures}`;
}

/** With no controller, nothing keeps a brake's marks up to date, and they are leftovers like any other. */
export function isBraked(groupName: string, lease: LeaseView | undefined, nowMs: number): boolean {
  return (
    isLeaseLive(lease, nowMs) && BRAKES.of(lease).brakes.some((brake) => isApplied(brake) && concerns(brake, groupName))
  );
}
