import { type NodeView, nameOf, type PodView } from "../cluster.ts";
import { type Progress, recordOf } from "../drain/record.ts";
import { ownerOf } from "../drain/surge-record.ts";
import { isWorkload } from "../drain/verdict.ts";
import { listOf } from "../text.ts";
import type { Casebook, Cause } from "./casebook.ts";
import { following, ownerName, podCause, whyPending } from "./pods.ts";

export const WATCH_COMMAND = "lastcall status --watch";

const NEXT_STEPS = new Map([
  ["api-error", "lastcall doctor"],
  ["eviction-refused", "kubectl get validatingwebhookconfigurations"],
  ["unidentified-node", "kubectl get nodes -o custom-columns=NAME:.metadata.name,ID:.spec.providerID"],
]);

/** Undefined where the node's pods were not read. A pod whose containers have exited holds nothing, finalizer or not. */
export function podsHolding(node: NodeView, { pods }: Casebook): PodView[] | undefined {
  return pods.get(node.name)?.filter((pod) => isWorkload(pod) && !(pod.stopping && pod.containersExited));
}

/** What only the controller knows, such as a place in its queue. */
function recordedCause(
  { kind, text, pod: name }: Progress["blockers"][number],
  node: NodeView,
  casebook: Casebook,
): Cause {
  const pod = [...(casebook.pods.get(node.name) ?? []), ...casebook.pendingPods].find((each) => nameOf(each) === name);
  const about = { cause: kind, pod: name, owner: pod && ownerName(pod, casebook) };
  if (pod?.unschedulable) {
    const deeper = whyPending(pod, casebook);
    return { ...about, ...deeper, chain: deeper.chain.with(0, text) };
  }
  const ownerUid = kind === "surge" && pod ? ownerOf(pod)?.uid : undefined;
  const copy = ownerUid && casebook.pendingPods.find((each) => each.unschedulable && each.owner?.uid === ownerUid);
  if (copy) return { ...about, ...following(text, whyPending(copy, casebook)) };
  return { ...about, chain: [text], next: NEXT_STEPS.get(kind) ?? WATCH_COMMAND };
}

function volumeCauses(node: NodeView, { pods, attachments, read }: Casebook): Cause[] {
  const kept = (pods.get(node.name) ?? [])
    .filter(({ phase }) => phase !== "finished")
    .flatMap(({ namespace, claimNames }) => claimNames.map((name) => read.claim(namespace, name)))
    .map((claim) => (typeof claim === "object" ? claim.volumeName : undefined));
  const names = attachments.flatMap(({ nodeName, volumeName }) =>
    nodeName === node.name && volumeName && !kept.includes(volumeName) ? volumeName : [],
  );
  if (names.length === 0) return [];
  const chain = [
    `the pods are gone, but volume ${listOf(names)} is still attached`,
    "the CSI driver has not detached it; lastcall waits up to --detach-timeout",
  ];
  return [{ cause: "volume", chain, next: `kubectl get volumeattachments | grep ${node.name}` }];
}

/** What holds one leaving node: first what holds it as a whole, then each pod. */
export function drainCauses(node: NodeView, casebook: Casebook): Cause[] {
  const holding = podsHolding(node, casebook);
  const recorded = casebook.controller.running ? (recordOf(node)?.progress?.blockers ?? []) : [];
  const toldOf = (pod: PodView): string | undefined => recorded.find((each) => each.pod === nameOf(pod))?.kind;
  const seen =
    holding?.length === 0
      ? volumeCauses(node, casebook)
      : (holding ?? []).flatMap((pod) => podCause(pod, node, casebook, toldOf(pod)) ?? []);

  // The record lags by a few seconds, and may name a pod that has left.
  const present = new Set([...(holding ?? []), ...casebook.pendingPods].map(nameOf));
  const news = recorded
    .filter(({ pod }) => pod === undefined || holding === undefined || present.has(pod))
    .filter(({ kind, pod }) => !seen.some((each) => (pod ? each.pod === pod : each.cause === kind)))
    .map((blocker) => recordedCause(blocker, node, casebook));
  // Replicas under one budget are held for one reason.
  const alike = Map.groupBy([...news, ...seen], ({ cause, budget, chain }) => `${cause} ${budget ?? chain[0]}`);
  return [...alike.values()].flatMap((causes) => causes.slice(0, 1));
}
