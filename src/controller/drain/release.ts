/** The irreversible steps. Each reads afresh, and lets an error through: "could not tell" never means "empty". */
import { isUnidentified, strangerDoubt, unidentifiedDoubt, wrongClusterDoubt } from "../../core/drain/absence.ts";
import type { ActionResult } from "../../core/drain/actions.ts";
import { DONE } from "../../core/drain/actions.ts";
import { isHardFenced } from "../../core/drain/marks.ts";
import { mayReleaseUnmarked } from "../../core/drain/unmarked.ts";
import type { Verdict } from "../../core/drain/verdict.ts";
import { EXCEPTION_REASONS, verdictFor } from "../../core/drain/verdict.ts";
import type { PodView } from "../../core/model/cluster.ts";
import { nameOf } from "../../core/model/cluster.ts";
import { messageOf } from "../../core/model/errors.ts";
import { formatDuration } from "../../core/model/time.ts";
import type { ActionContext } from "./deps.ts";

type Verdicts = { pod: PodView; verdict: Verdict }[];

/** The verdicts on what remains, if the node is still fenced and one consistent list shows no workload. */
async function proveEmpty(context: ActionContext): Promise<Verdicts | ActionResult> {
  const { deps, instanceId, viewOf, reportOnce } = context;
  const cached = deps.nodes.of(instanceId);
  const fencedSinceMs = cached && viewOf(cached).hardFenceSeenAtMs;
  const node = cached && (await deps.nodes.reread(cached));
  if (node === undefined) return DONE;
  if (!isHardFenced(node)) {
    if (!mayReleaseUnmarked(viewOf(node), deps.clock.now())) return DONE;
    const exception = context.trigger().deadline?.isOperators ? "operator" : "deadline";
    const text = `the node could not be cordoned and tainted, and ${EXCEPTION_REASONS[exception]}`;
    reportOnce({ event: "ReleaseException", text, exception });
  }
  const { items } = await deps.cluster.pods({ on: "node", nodeName: node.name }).list("consistent");
  const facts = viewOf(node);
  const verdicts = items.map((pod) => ({ pod, verdict: verdictFor(pod, facts, deps.clock.now()) }));
  if (verdicts.some(({ verdict }) => verdict === "workload")) return { kind: "occupied" };
  if (facts.hardFenceSeenAtMs !== fencedSinceMs) return DONE;
  deps.conditions.note(node, isEmpty(verdicts) ? "empty" : "excepted-pods");
  return verdicts;
}

function isEmpty(verdicts: Verdicts): boolean {
  return verdicts.every(({ verdict }) => verdict === "stays");
}

function reportExceptions(verdicts: Verdicts, { reportOnce }: ActionContext): void {
  for (const { pod, verdict } of verdicts) {
    if (verdict === "stays" || verdict === "workload") continue;
    const text = `pod ${nameOf(pod)} is still on the node and is not waited for: ${EXCEPTION_REASONS[verdict]}`;
    reportOnce({ event: "ReleaseException", text, pod: nameOf(pod), exception: verdict });
  }
}

async function release({ deps, instanceId, trigger, report }: ActionContext, state: string): Promise<void> {
  const { startedAtMs } = trigger();
  const accepted = await deps.hooks.complete(deps.hooks.open(instanceId, "terminate"), "CONTINUE");
  const elapsedMs = deps.clock.now() - startedAtMs;
  const outcome = accepted ? "completed the lifecycle hook" : "AWS shows the lifecycle hook as already ended";
  report({ event: "Released", text: `${state}; ${outcome} after ${formatDuration(elapsedMs)}`, elapsedMs });
}

export async function verify(context: ActionContext): Promise<ActionResult> {
  const verdicts = await proveEmpty(context);
  if (!Array.isArray(verdicts)) return verdicts;
  reportExceptions(verdicts, context);
  context.reportOnce({ event: "Drained", text: "the node is empty", cause: context.trigger().cause });
  return { kind: "empty" };
}

export async function verifyAndRelease(context: ActionContext): Promise<ActionResult> {
  const { deps, instanceId, entry, trigger } = context;
  if (entry().hostsController && deps.clock.now() < (trigger().deadline?.atMs ?? Infinity)) {
    await deps.ownPod.allowHandover(deps.signal);
    if (deps.signal.aborted) return DONE;
    // Whatever is still in the queue would have no one to answer it.
    await deps.inventory.sweep();
    if (deps.othersWaiting(instanceId)) return DONE;
  }
  const verdicts = await proveEmpty(context);
  if (!Array.isArray(verdicts)) return verdicts;
  reportExceptions(verdicts, context);
  deps.conditions.hurry(deps.nodes.of(instanceId));
  await release(context, isEmpty(verdicts) ? "the node is empty" : "no pod is left to wait for");
  // Otherwise no replica would run until Kubernetes noticed that the machine is gone.
  const own = verdicts.find(({ verdict }) => verdict === "own-replica");
  if (own !== undefined) await deps.cluster.evict(own.pod);
  return DONE;
}

export async function releaseIfNoNode(context: ActionContext): Promise<ActionResult> {
  const { deps, instanceId } = context;
  const { cause, deadline } = context.trigger();
  // A new process finds the hooks before it has the Nodes, which need not be listed twice for that.
  await deps.nodes.informer.firstAttempt;
  if (deps.nodes.of(instanceId) === undefined) await deps.nodes.informer.reload();
  if (deps.nodes.of(instanceId) !== undefined || cause !== "hook") return DONE;
  const doubt = await doubtAbout(context);
  if (deps.nodes.of(instanceId) !== undefined) return DONE;
  if (doubt !== undefined) {
    if (deps.clock.now() < (deadline?.atMs ?? Infinity) || deadline?.retains) return { kind: "doubted", doubt };
    const text = `no Node is known to be ${instanceId}, and ${EXCEPTION_REASONS.deadline}`;
    context.report({ event: "ReleaseException", text, exception: "deadline" });
  }
  await release(context, "the instance has no Node");
  return DONE;
}

async function doubtAbout({ deps, instanceId, entry, reportOnce }: ActionContext): Promise<string | undefined> {
  const { nodes, inventory, fleet, ownership } = deps;
  if (nodes.all().some(isUnidentified)) {
    const addresses = await fleet.machine(instanceId).then(
      (machine) => machine?.addresses ?? [],
      (error: unknown) => void reportOnce({ event: "CallFailed", text: messageOf(error) }),
    );
    const doubt = unidentifiedDoubt(nodes.all(), addresses);
    if (doubt !== undefined) return doubt;
  }
  const group = inventory.group(entry().groupName)?.group;
  const [all, instances] = [nodes.all(), inventory.instances()];
  return wrongClusterDoubt(all, instances) ?? (group && strangerDoubt(group, ownership.tag, all, instances));
}

export async function abandon({ deps, instanceId, entry, report }: ActionContext): Promise<ActionResult> {
  const { groupName = "" } = entry();
  // With retention switched off meanwhile, ABANDON would terminate the instance under its pods.
  await deps.inventory.rereadGroup(groupName);
  if (!deps.inventory.group(groupName)?.group.retainsOnAbandon) return DONE;
  if (!(await deps.hooks.complete(deps.hooks.open(instanceId, "terminate"), "ABANDON"))) return DONE;
  const text =
    "the deadline was reached; the ASG retains the instance, with its pods, until someone terminates it again";
  report({ event: "Retained", text });
  return DONE;
}
