/** The irreversible steps. Each reads afresh, and lets an error through: "could not tell" never means "empty". */

import { nameOf, type PodView } from "../../core/cluster.ts";
import { isUnidentified, strangerDoubt, unidentifiedDoubt, wrongClusterDoubt } from "../../core/drain/absence.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { EXCEPTION_REASONS, type Verdict, verdictFor } from "../../core/drain/verdict.ts";
import { messageOf } from "../../core/errors.ts";
import { formatDuration } from "../../core/time.ts";
import type { Departure } from "./departure.ts";

type Verdicts = { pod: PodView; verdict: Verdict }[];

/** Undefined unless the node is still fenced and one consistent list shows no workload. */
async function proveEmpty(departure: Departure): Promise<Verdicts | undefined> {
  const { world, node: cached, fenceSeenAtMs } = departure;
  const node = cached && (await world.nodes.reread(cached));
  if (node === undefined || !isFenced(node)) return undefined;
  const { items } = await world.cluster.pods({ on: "node", nodeName: node.name }).list("consistent");
  const facts = departure.verdictFacts(node);
  const verdicts = items.map((pod) => ({ pod, verdict: verdictFor(pod, facts, world.clock.now()) }));
  if (verdicts.some(({ verdict }) => verdict === "workload")) {
    await departure.pods?.mirror.reload();
    return undefined;
  }
  return departure.fenceSeenAtMs === fenceSeenAtMs ? verdicts : undefined;
}

function reportExceptions(verdicts: Verdicts, departure: Departure): void {
  for (const { pod, verdict } of verdicts) {
    if (verdict === "stays" || verdict === "workload") continue;
    const text = `pod ${nameOf(pod)} is still on the node and is not waited for: ${EXCEPTION_REASONS[verdict]}`;
    departure.narrator.once({ event: "ReleaseException", text, pod: nameOf(pod), exception: verdict });
  }
}

async function release(departure: Departure, state: string): Promise<void> {
  const { world, instanceId, reasons } = departure;
  const accepted = await world.hooks.complete(world.hooks.open(instanceId, "terminate"), "CONTINUE");
  const elapsedMs = world.clock.now() - reasons.startedAtMs;
  const outcome = accepted ? "completed the hook" : "AWS shows the hook as over";
  departure.report({ event: "Released", text: `${state}; ${outcome} after ${formatDuration(elapsedMs)}`, elapsedMs });
}

export async function verify(departure: Departure): Promise<void> {
  const verdicts = await proveEmpty(departure);
  if (verdicts === undefined) return;
  departure.verifiedEmpty = true;
  reportExceptions(verdicts, departure);
  departure.narrator.once({ event: "Drained", text: "the node is empty", cause: departure.reasons.cause });
}

export async function verifyAndRelease(departure: Departure): Promise<void> {
  const { world, instanceId, candidate, reasons } = departure;
  if (candidate.hostsController && world.clock.now() < (reasons.deadline?.atMs ?? Infinity)) {
    await world.ownPod.allowHandover(world.signal);
    if (world.signal.aborted) return;
    // Whatever is still in the queue would have no one to answer it.
    await world.inventory.sweep();
    if (world.othersWaiting(instanceId)) return;
  }
  const verdicts = await proveEmpty(departure);
  if (verdicts === undefined) return;
  reportExceptions(verdicts, departure);
  const isClean = verdicts.every(({ verdict }) => verdict === "stays");
  await release(departure, isClean ? "the node is empty" : "no pod is left to wait for");

  // Otherwise no replica would run until Kubernetes noticed that the machine is gone.
  const own = verdicts.find(({ verdict }) => verdict === "own-replica");
  if (own !== undefined) await world.cluster.evict(own.pod);
}

export async function releaseIfNoNode(departure: Departure): Promise<void> {
  const { world, instanceId, reasons } = departure;
  await world.nodes.mirror.reload();
  if (departure.node !== undefined || reasons.cause !== "hook") return;
  const doubt = await doubtAbout(departure);
  if (departure.node !== undefined) return;
  if (doubt !== undefined) {
    departure.unidentified = { atMs: world.clock.now(), doubt };
    if (world.clock.now() < (reasons.deadline?.atMs ?? Infinity) || reasons.deadline?.retains) return;
    const text = `no Node is known to be ${instanceId}, and ${EXCEPTION_REASONS.deadline}`;
    departure.report({ event: "ReleaseException", text, exception: "deadline" });
  }
  await release(departure, "the instance has no Node");
}

async function doubtAbout(departure: Departure): Promise<string | undefined> {
  const { nodes, inventory, fleet, ownership } = departure.world;
  if (nodes.all().some(isUnidentified)) {
    const addresses = await fleet.machine(departure.instanceId).then(
      (machine) => machine?.addresses ?? [],
      (error: unknown) => void departure.narrator.once({ event: "CallFailed", text: messageOf(error) }),
    );
    const doubt = unidentifiedDoubt(nodes.all(), addresses);
    if (doubt !== undefined) return doubt;
  }
  const group = inventory.group(departure.candidate.groupName)?.group;
  const [all, instances] = [nodes.all(), inventory.instances()];
  return wrongClusterDoubt(all, instances) ?? (group && strangerDoubt(group, ownership.tag, all, instances));
}

export async function abandon(departure: Departure): Promise<void> {
  const { world, instanceId, candidate } = departure;
  // With retention switched off meanwhile, ABANDON would terminate the instance under its pods.
  await world.inventory.rereadGroup(candidate.groupName ?? "");
  if (!world.inventory.group(candidate.groupName)?.group.retainsOnAbandon) return;
  if (!(await world.hooks.complete(world.hooks.open(instanceId, "terminate"), "ABANDON"))) return;
  const text =
    "the deadline has come; the group retains the instance, with its pods, until someone terminates it again";
  departure.report({ event: "Retained", text });
}
