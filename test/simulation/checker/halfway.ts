import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { SECOND } from "../world/clock.ts";
import type { World } from "../world/world.ts";
import type { Facts } from "./facts.ts";

/** What the deletion itself may take, ahead of the pod's grace period. */
const DELETION_MARGIN_MS = 5 * SECOND;

/** Tells when a node's deadline begins to override a pod's PDB or its app's limit. */
export function deadlineWatch({ cloud, clock }: World, facts: Facts) {
  const noticedAtMs = new Map<string, number>();
  cloud.on("message", ({ body }) => {
    const { "detail-type": type = "", detail, resources } = JSON.parse(body);
    if (!/Spot|Rebalance|Health/.test(type)) return;
    const id = detail["instance-id"] ?? resources[0];
    if (!noticedAtMs.has(id)) noticedAtMs.set(id, clock.now());
  });
  return (pod: PodView, { uid, instanceId = "" }: NodeView) => {
    const deadlineMs = facts.earliestDeadlineMs(instanceId);
    const beginnings = [
      noticedAtMs.get(instanceId),
      facts.lastDrainHook.get(instanceId)?.drainFromMs,
      facts.fencedAtMs.get(uid),
    ];
    const fromMs = Math.min(deadlineMs, ...beginnings.map((atMs) => atMs ?? Infinity));
    return Math.max(deadlineMs - pod.graceMs - DELETION_MARGIN_MS, (fromMs + deadlineMs) / 2 - SECOND);
  };
}
