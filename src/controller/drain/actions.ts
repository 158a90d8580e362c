import { type NodeView, nameOf, type PodView } from "../../core/cluster.ts";
import { versionsOf } from "../../core/drain/budget-line.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { Action, EvictionAttempt } from "../../core/drain/view.ts";
import type { NodePatch } from "../../core/ports.ts";
import { formatTime } from "../../core/time.ts";
import type { Departure } from "./departure.ts";
import { abandon, releaseIfNoNode, verify, verifyAndRelease } from "./release.ts";

export function perform(action: Action, departure: Departure): Promise<void> {
  switch (action.kind) {
    case "mark":
      return mark(action.node, action.patch, departure);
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

async function evict(pod: PodView, departure: Departure): Promise<void> {
  const { world, pods } = departure;
  const budgetVersions = versionsOf(world.budgets.of(pod));
  const note = (answer: EvictionAttempt["answer"]): unknown =>
    pods?.attempts.set(pod.uid, { answer, budgetVersions, atMs: world.clock.now() });
  note({ kind: "pending" });
  pods?.noteEviction(pod, world.clock.now());
  const answer = await world.budgets.evict(pod).catch((error: unknown) => {
    note({ kind: "failed" });
    throw error;
  });
  note(answer);
  if (answer.kind !== "accepted") return;

  const name = nameOf(pod);
  departure.report({ event: "Evicted", text: `evicted pod ${name}`, pod: name });
  if (pod.usesEmptyDir) {
    departure.report({ event: "LocalDataLost", text: `pod ${name} loses what it kept in emptyDir`, pod: name });
  }
  if (pod.owner === undefined) {
    departure.report({ event: "OwnerlessPodEvicted", text: `pod ${name} has no owner to recreate it`, pod: name });
  }
}

async function forceDelete(pod: PodView, departure: Departure): Promise<void> {
  const { world, pods } = departure;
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
