import { type NodeView, nameOf, type PodView } from "../../core/cluster.ts";
import { versionsOf } from "../../core/drain/budget-line.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { recordOf } from "../../core/drain/record.ts";
import { ownerOf, surgePatch } from "../../core/drain/surge-record.ts";
import type { Membership } from "../../core/drain/traffic.ts";
import type { Action, EvictionAttempt } from "../../core/drain/view.ts";
import { failureOf, messageOf } from "../../core/errors.ts";
import type { NodePatch } from "../../core/ports.ts";
import { listOf } from "../../core/text.ts";
import { formatTime } from "../../core/time.ts";
import type { Departure } from "./departure.ts";
import { abandon, releaseIfNoNode, verify, verifyAndRelease } from "./release.ts";

export function perform(action: Action, departure: Departure): Promise<void> {
  switch (action.kind) {
    case "mark":
      return mark(action.node, action.patch, departure);
    case "leave-balancers":
      return leaveBalancers(action.memberships, departure);
    case "surge":
      return surge(action.pod, departure);
    case "evict":
      return evict(action.pod, departure);
    case "force-delete":
      return forceDelete(action.pod, departure);
    case "replace":
      return replace(departure);
    case "verify":
      return verify(departure);
    case "verify-and-release":
      return verifyAndRelease(departure);
    case "release-if-no-node":
      return releaseIfNoNode(departure);
    case "abandon":
      return abandon(departure);
    default:
      return action satisfies never;
  }
}

async function mark(node: NodeView, patch: NodePatch, departure: Departure): Promise<void> {
  const marked = await departure.world.nodes.patch(node, patch);
  if (marked === undefined) return;
  const { cause, deadline } = departure.reasons;
  if (patch.taints !== undefined || patch.cordoned) {
    // An admission webhook can accept a patch and undo it.
    if (!isFenced(marked)) throw new Error("the API server accepted the taint and the cordon, but did not store them");
    const text = `tainted and cordoned${deadline ? `; the deadline is ${formatTime(deadline.atMs)}` : ""}`;
    departure.report({ event: "Fenced", text, cause });
  }
  if (recordOf(node)?.drainStartedAt === undefined && recordOf(marked)?.drainStartedAt !== undefined) {
    departure.report({ event: "Draining", text: "the drain has begun", cause });
  }
}

async function leaveBalancers(memberships: readonly Membership[], departure: Departure): Promise<void> {
  const { left, connectionsEndAtMs } = await departure.world.traffic.leave(departure.instanceId, memberships);
  const deregistered = left.flatMap(({ balancerId, targets }) =>
    targets.map(({ port }) => ({ balancer: balancerId, port })),
  );
  departure.leftBalancers = { connectionsEndAtMs, deregistered: connectionsEndAtMs ? deregistered : undefined };
  if (connectionsEndAtMs === 0) return;
  const names = listOf(left.map(({ balancerName }) => balancerName));
  departure.report({
    event: "Deregistered",
    text: `left ${names}; connections end by ${formatTime(connectionsEndAtMs)}`,
  });
}

async function surge(pod: PodView, departure: Departure): Promise<void> {
  const { world, pods } = departure;
  world.neighbourhood.take(pod);
  try {
    const surged = await world.cluster.patchPod(pod, surgePatch(pod, world.clock.now()));
    if (surged === undefined) return pods?.mirror.remove(pod);
    pods?.mirror.update(surged);
    departure.report({ event: "Surged", text: `pod ${nameOf(pod)} gets a copy before it leaves`, pod: nameOf(pod) });
  } catch (error) {
    const kind = failureOf(error)?.kind;
    if (kind !== "denied" && kind !== "rejected") throw error;
    world.neighbourhood.giveBack(pod);
    pods?.surgeFailures.set(pod.uid, messageOf(error));
  }
}

async function evict(pod: PodView, departure: Departure): Promise<void> {
  const { world, pods } = departure;
  const budgetVersions = versionsOf(world.budgets.of(pod));
  const note = (answer: EvictionAttempt["answer"]): unknown =>
    pods?.attempts.set(pod.uid, { answer, budgetVersions, atMs: world.clock.now() });
  note({ kind: "pending" });
  pods?.noteEviction(pod, world.clock.now());
  world.neighbourhood.take(pod);
  const answer = await world.budgets.evict(pod).catch((error: unknown) => {
    note({ kind: "failed" });
    throw error;
  });
  note(answer);
  if (answer.kind !== "accepted" && answer.kind !== "gone") world.neighbourhood.giveBack(pod);
  if (answer.kind !== "accepted") return;

  const name = nameOf(pod);
  departure.report({ event: "Evicted", text: `evicted pod ${name}`, pod: name });
  if (pod.usesEmptyDir) {
    departure.report({ event: "LocalDataLost", text: `pod ${name} loses what it kept in emptyDir`, pod: name });
  }
  if (ownerOf(pod) === undefined) {
    departure.report({ event: "OwnerlessPodEvicted", text: `pod ${name} has no owner to recreate it`, pod: name });
  }
}

async function forceDelete(pod: PodView, departure: Departure): Promise<void> {
  const { world, pods, reasons, instanceId } = departure;
  // A hook of ours that has yet to open sets no deadline.
  if (!reasons.interruption && !(await world.hooks.prove(world.hooks.open(instanceId, "terminate")))) return;
  await world.cluster.deletePod(pod);
  pods?.attempts.set(pod.uid, { answer: { kind: "accepted" }, budgetVersions: "", atMs: world.clock.now() });
  const text = `deleted pod ${nameOf(pod)}, whose eviction was refused, so that it can stop before the deadline`;
  departure.report({ event: "ForcedDeletion", text, pod: nameOf(pod) });
}

async function replace(departure: Departure): Promise<void> {
  const { world, instanceId } = departure;
  await world.inventory.rereadInstance(instanceId);
  if (world.inventory.instance(instanceId)?.state !== "InService" || world.signal.aborted) return;
  await world.fleet.terminate(instanceId, "replace");
  const { cause } = departure.reasons;
  departure.report({ event: "Replacing", text: `asked its group to replace it, after a ${cause} notice`, cause });
  await world.inventory.rereadInstance(instanceId);
}
