import { z } from "zod";
import { isLeaseLive } from "../leader/election.ts";
import { leaseValue } from "../leader/lease-value.ts";
import type { Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import type { Instance } from "../model/fleet.ts";
import type { LeaseView } from "../model/ports.ts";
import { storedFormat, storedTime } from "../model/stored.ts";
import { digestOf, listOf, shellWord } from "../model/text.ts";
import { SECOND_MS } from "../model/time.ts";

/** What the controller remembers of each brake that it has applied. */

const workload = z.object({
  namespace: z.string(),
  /** The pods' direct owner, which is a ReplicaSet for a Deployment. */
  owner: z.object({ kind: z.string(), name: z.string(), uid: z.string() }),
  /** For people, such as `Deployment shop/web`. */
  name: z.string(),
  symptom: z.string(),
});

const brake = z.object({
  /** The ASG whose new nodes are at fault. */
  group: z.string(),
  /** The ASGs whose nodes keep their pods. In a blue/green move they are others than `group`. */
  holds: z.array(z.string()),
  /** Which rollout this is about. For an instance refresh, its id. */
  trial: z.string(),
  /**
   * `reverting` means that the suspects are being replaced. `cleared` means that the pods failed on the old nodes too.
   * `alerted` is all that `--on-bad-image alert` does.
   */
  stage: z.enum(["stopped", "reverting", "alerted", "cleared", "overruled"]),
  at: storedTime,
  /** The suspects are the nodes of these builds that came up from `since`, and before `until`. */
  builds: z.array(z.string()),
  since: storedTime,
  until: storedTime.optional(),
  /** The nodes got new root volumes, and so are known by when they turned Ready. */
  inPlace: z.literal(true).optional(),
  /** Written before the `InstanceRefresh` process is suspended, and removed after it is resumed. */
  suspended: z.literal(true).optional(),
  workloads: z.array(workload),
});

export type Brake = z.output<typeof brake>;
export type FailedWorkload = z.output<typeof workload>;

const format = storedFormat(z.object({ v: z.literal(1), brakes: z.array(brake) }));
export const BRAKES = leaseValue("lastcall/brakes", format, { v: 1, brakes: [] });

const builds = new WeakMap<Instance, string>();

/** Instances with one build were launched from the same template version, or launch configuration. */
export function buildOf(instance: Instance): string {
  const { template, configurationName, imageId } = instance;
  const build = builds.get(instance) ?? digestOf([template?.id, template?.version, configurationName, imageId]);
  builds.set(instance, build);
  return build;
}

/** A Node's creation time is cut to whole seconds, so this is the latest that it can have been. */
export function cameUpAtMs({ createdAtMs, readyChangedAtMs }: NodeView, inPlace: boolean | undefined): number {
  return (inPlace ? readyChangedAtMs : createdAtMs) + SECOND_MS - 1;
}

/** It steers pods, and does not only inform. */
export function isApplied({ stage }: Brake): boolean {
  return stage === "stopped" || stage === "reverting";
}

export function needsPerson({ stage }: Brake): boolean {
  return stage === "stopped" || stage === "alerted";
}

export function isSuspect({ instance, node }: Pick<Member, "instance" | "node">, brake: Brake): boolean {
  const { group, builds, since, until = Infinity, inPlace } = brake;
  if (instance.groupName !== group || node === undefined) return false;
  const atMs = cameUpAtMs(node, inPlace);
  return atMs >= since && atMs < until && builds.includes(buildOf(instance));
}

export function concerns({ group, holds }: Brake, groupName: string): boolean {
  return group === groupName || holds.includes(groupName);
}

export function faultOf({ group, workloads }: Pick<Brake, "group" | "workloads">): string {
  const failures = listOf(workloads.map(({ name, symptom }) => `${name} (${symptom})`));
  return `pods that are healthy on the old nodes fail on the new nodes of ${group}: ${failures}`;
}

export function overruleCommand({ group }: Brake): string {
  return `lastcall resume --brake ${shellWord(group)}`;
}

export function wayBackFrom(brake: Brake): string {
  const undo = brake.holds.includes(brake.group)
    ? `cancel the rollout of ${brake.group}, point the ASG at a working AMI and refresh it`
    : `raise ${listOf(brake.holds)} again and scale ${brake.group} to zero`;
  return `to go back, ${undo}; to go on regardless, run ${overruleCommand(brake)}`;
}

/** With no controller, nothing keeps a brake's marks up to date, and they are leftovers like any other. */
export function isBraked(groupName: string, lease: LeaseView | undefined, nowMs: number): boolean {
  return (
    isLeaseLive(lease, nowMs) && BRAKES.of(lease).brakes.some((brake) => isApplied(brake) && concerns(brake, groupName))
  );
}
