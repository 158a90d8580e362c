import type { Action, ActionResult } from "../../core/drain/actions.ts";
import { DONE } from "../../core/drain/actions.ts";
import { losesLocalData } from "../../core/drain/annotations.ts";
import { isFenced, isHardFenced } from "../../core/drain/marks.ts";
import type { Membership } from "../../core/drain/memberships.ts";
import type { DepartureRecord } from "../../core/drain/record.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { HandBack } from "../../core/drain/surge-record.ts";
import { handBackPatch, ownerOf, surgeOf, surgePatch } from "../../core/drain/surge-record.ts";
import { EXCEPTION_REASONS } from "../../core/drain/verdict.ts";
import { marksPatch, reopening } from "../../core/marks/patch.ts";
import type { NodeView, Owner, PodView } from "../../core/model/cluster.ts";
import { nameOf } from "../../core/model/cluster.ts";
import { failureOf, messageOf } from "../../core/model/errors.ts";
import { isInService } from "../../core/model/fleet.ts";
import type { NodePatch, PodPatch } from "../../core/model/ports.ts";
import type { Report } from "../../core/model/reports.ts";
import { listOf, plainText } from "../../core/model/text.ts";
import { formatTime } from "../../core/model/time.ts";
import type { ActionContext, DrainDeps } from "./deps.ts";
import { abandon, releaseIfNoNode, verify, verifyAndRelease } from "./release.ts";
import { undoDrain } from "./undo.ts";
/** Carries out one action and says what came of it. Nothing here changes what a departure remembers. */
export function perform(action: Action, context: ActionContext): Promise<ActionResult> {
  switch (action.kind) {
    case "mark":
      return mark(action.node, action.patch, context);
    case "reopen":
      return reopen(action.node, action.moves, context);
    case "leave-balancers":
      return leaveBalancers(action.memberships, context);
    case "surge":
      return surge(action.pod, action.deployment, context);
    case "hand-back":
      return handBack(action.pod, action.how, context);
    case "evict":
      return evict(action.pod, context).then((result) => tellOfException(action.lifted, result, context));
    case "evict-daemon":
      return evictDaemon(action.pod, action.isSuccessor, context);
    case "force-delete":
      return forceDelete(action.pod, context).then((result) => tellOfException(action.lifted, result, context));
    case "replace":
      return replace(context);
    case "verify":
      return verify(context);
    case "verify-and-release":
      return verifyAndRelease(context);
    case "release-if-no-node":
      return releaseIfNoNode(context);
    case "abandon":
      return abandon(context);
    default:
      return action satisfies never;
  }
}

function tellOfException(lifted: Report | undefined, result: ActionResult, { report }: ActionContext): ActionResult {
  if (lifted && result.kind === "answered" && result.answer.kind === "accepted") report(lifted);
  return result;
}

async function mark(node: NodeView, patch: NodePatch, { deps, trigger, report }: ActionContext): Promise<ActionResult> {
  const marked = await deps.nodes.patch(node, patch);
  if (marked === undefined) return DONE;
  const { cause, deadline } = trigger();
  if (patch.taints !== undefined || patch.cordoned) {
    // An admission webhook can accept a patch and undo it.
    const asked = { ...node, ...patch, labels: marked.labels, annotations: marked.annotations };
    const differs = (is: (each: NodeView) => boolean): boolean => is(marked) !== is(asked);
    if ([isFenced, isHardFenced].some(differs) || (patch.cordoned && !marked.cordoned))
      throw new Error("the API server accepted the taint and the cordon, but did not store them");
    const text = `tainted as leaving${deadline ? `; the deadline is ${formatTime(deadline.atMs)}` : ""}`;
    if (!isFenced(node) && isFenced(marked)) report({ event: "Fenced", text, cause });
  }
  if (recordOf(node)?.drainStartedAt === undefined && recordOf(marked)?.drainStartedAt !== undefined) {
    report({ event: "Draining", text: "the drain has begun", cause });
  }
  return DONE;
}

async function reopen(
  node: NodeView,
  moves: DepartureRecord["moves"],
  { deps, entry, report }: ActionContext,
): Promise<ActionResult> {
  // The record goes last, so that a crash before then has all of this done again.
  await undoDrain(node, deps.inventory.group(entry().groupName)?.group, (id) => deps.nodes.of(id) !== undefined, deps);
  if (!(await deps.nodes.patch(node, marksPatch(node, reopening(node, moves)) ?? {}))) return DONE;
  const why = moves?.some(({ takenBackAt }) => takenBackAt)
    ? "until those that it lost have a place"
    : "for as long as the brake holds it";
  report({ event: "Reopened", text: `the node takes pods again ${why}; its lifecycle hook stays open` });
  return { kind: "reopened" };
}

async function leaveBalancers(
  memberships: readonly Membership[],
  { deps, instanceId, report }: ActionContext,
): Promise<ActionResult> {
  const { left, connectionsEndAtMs } = await deps.traffic.leave(instanceId, memberships);
  if (connectionsEndAtMs === 0) return { kind: "left-balancers", connectionsEndAtMs, deregistered: undefined };
  const names = listOf(left.map(({ balancerName }) => balancerName));
  report({ event: "Deregistered", text: `left ${names}; connections end by ${formatTime(connectionsEndAtMs)}` });
  const deregistered = left.flatMap(({ balancerId, targets }) =>
    targets.map(({ port }) => ({ balancer: balancerId, port })),
  );
  return { kind: "left-balancers", connectionsEndAtMs, deregistered };
}

async function patchPod(pod: PodView, patch: PodPatch, { cluster }: DrainDeps): Promise<ActionResult> {
  try {
    const patched = await cluster.patchPod(pod, patch);
    if (patched === undefined) return { kind: "vanished", pod };
    const hasEffect =
      patched.owner?.uid === patch.owner.uid && !surgeOf(patched) === (patch.owner.kind === "ReplicaSet");
    if (hasEffect) return { kind: "patched", pod: patched };
    return { kind: "patch-refused", pod, message: "an admission webhook undid the change" };
  } catch (error) {
    const kind = failureOf(error)?.kind;
    if (kind !== "denied" && kind !== "rejected") throw error;
    return { kind: "patch-refused", pod, message: plainText(messageOf(error), 300) };
  }
}

async function surge(pod: PodView, deployment: Owner, { deps, report }: ActionContext): Promise<ActionResult> {
  const result = await patchPod(pod, surgePatch(pod, deployment, deps.clock.now()), deps);
  if (result.kind === "patched")
    report({ event: "Surged", text: `pod ${nameOf(pod)} gets a copy before it leaves`, pod: nameOf(pod) });
  return result;
}

async function handBack(pod: PodView, how: HandBack, { deps }: ActionContext): Promise<ActionResult> {
  const record = surgeOf(pod);
  return record ? patchPod(pod, handBackPatch(record, how, deps.clock.now()), deps) : DONE;
}

function isUrgent(trigger: ActionContext["trigger"]): () => boolean {
  return () => trigger().deadline?.cutsPower ?? false;
}

async function evict(pod: PodView, { deps, trigger, report }: ActionContext): Promise<ActionResult> {
  const answer = await deps.budgets.evict(pod, isUrgent(trigger));
  if (answer.kind === "accepted") {
    const name = nameOf(pod);

    report({ event: "Evicted", text: `evicted pod ${name}`, pod: name });
    if (losesLocalData(pod)) report({ event: "LocalDataLost", text: `pod ${name} loses its emptyDir data`, pod: name });
    if (ownerOf(pod) === undefined)
      report({ event: "OwnerlessPodEvicted", text: `pod ${name} has no owner to recreate it`, pod: name });
  }
  return { kind: "answered", pod, answer };
}

async function evictDaemon(
  pod: PodView,
  isSuccessor: boolean,
  { deps, trigger, report }: ActionContext,
): Promise<ActionResult> {
  const answer = await deps.budgets.evict(pod, isUrgent(trigger));
  if (answer.kind === "accepted" && !isSuccessor) {
    const text = `evicted DaemonSet pod ${nameOf(pod)}, so that it stops before the instance loses power`;
    report({ event: "DaemonPodEvicted", text, pod: nameOf(pod) });
  }
  return { kind: "answered", pod, answer };
}

async function forceDelete(pod: PodView, { deps, instanceId, trigger, report }: ActionContext): Promise<ActionResult> {
  const { interruption, deadline } = trigger();
  // A hook of ours that has yet to open sets no deadline.
  const isDue =
    interruption || deadline?.isOperators || (await deps.hooks.prove(deps.hooks.open(instanceId, "terminate")));
  if (!isDue) return DONE;
  await deps.cluster.deletePod(pod, isUrgent(trigger));
  const purpose = deadline?.isOperators
    ? `since ${EXCEPTION_REASONS.operator}`
    : "so that it can shut down before the deadline";
  const text = `deleted pod ${nameOf(pod)}, whose eviction was refused, ${purpose}`;
  report({ event: "ForcedDeletion", text, pod: nameOf(pod) });
  return { kind: "answered", pod, answer: { kind: "accepted" } };
}

async function replace({ deps, instanceId, trigger, report }: ActionContext): Promise<ActionResult> {
  await deps.inventory.rereadInstance(instanceId);
  if (!isInService(deps.inventory.instance(instanceId)) || deps.signal.aborted) return DONE;
  await deps.fleet.terminate(instanceId, "replace");
  const { cause } = trigger();
  report({ event: "Replacing", text: `asked its ASG to replace it, after a ${cause} notice`, cause });
  await deps.inventory.rereadInstance(instanceId);
  return DONE;
}
