import type { AttachmentView } from "../../model/cluster.ts";
import { listOf } from "../../model/text.ts";
import { isToBeDrained } from "../verdict.ts";
import type { NodeRule } from "../view.ts";

/** Every draining node is given the same list until it changes. */
const indexes = new WeakMap<readonly AttachmentView[], Map<string, AttachmentView[]>>();

function volumesAttachedTo(nodeName: string, attachments: readonly AttachmentView[]): string[] {
  const byNode = indexes.get(attachments) ?? Map.groupBy(attachments, (each) => each.nodeName);
  indexes.set(attachments, byNode);
  return (byNode.get(nodeName) ?? []).flatMap(({ volumeName }) => volumeName ?? []);
}

/**
 * A volume that is still attached when its machine dies is forced off only after six minutes. Those of the pods that
 * stay will never detach, and a dead kubelet unmounts nothing.
 */
export const volumes: NodeRule = ({ view, policy, nowMs, ask, awaitAnswer }) => {
  const { node, pods } = view;
  if (!node.ready) return undefined;
  const untilMs = (view.emptySinceMs ?? nowMs) + policy.detachTimeoutMs;

  const attachments = ask("attachments");
  if (attachments === "pending") return { ...awaitAnswer("its volumes"), untilMs };
  const attached = attachments === "unavailable" ? [] : volumesAttachedTo(node.name, attachments);
  if (attached.length === 0) return undefined;
  const kept = pods
    .filter((pod) => pod.phase !== "finished" && !(pod.stopping && isToBeDrained(pod)))
    .flatMap(({ namespace, claimNames }) => claimNames.map((name) => ask("claim", namespace, name)));
  if (kept.includes("pending")) return { ...awaitAnswer("its volumes"), untilMs };
  const awaited = attached.filter(
    (name) => !kept.some((claim) => typeof claim === "object" && claim.volumeName === name),
  );
  if (awaited.length === 0) return undefined;
  return { untilMs, blocker: { kind: "volume", text: `volume ${listOf(awaited)} is still attached` } };
};
