import type { PodView } from "../../../src/core/model/cluster.ts";
import { isAvailable } from "../world/app.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { brakesOf } from "../world/controls.ts";
import { isDisowned } from "./app-history.ts";
import { pausedUntilMs } from "./controls.ts";
import { isFenced } from "./facts.ts";
import type { Rule } from "./rule.ts";

/** Enough for a takeover or the longest backoff, and then a patch. */
const RECOVERY_MS = 45 * SECOND;

/** A pod that lastcall has disowned is evicted or given back, and a copy that does not come is not waited for. */
export const surges: Rule = ({ world, facts, breach, count }) => {
  const { api, clock, workloads, policy } = world;
  /** By pod uid. `leavingAtMs` is the last time that its node was seen to be on its way out. */
  const disowned = new Map<string, { atMs: number; leavingAtMs: number; hasHadCopy: boolean }>();

  api.pods.listeners.add(({ before, after, atMs }) => {
    const { uid } = (after ?? before) as PodView;
    const isGoing = after === undefined || after.stopping !== undefined;
    if (!isGoing && isDisowned(after, workloads.appOf(after))) {
      if (!disowned.has(uid)) disowned.set(uid, { atMs, leavingAtMs: atMs, hasHadCopy: false });
    } else if (disowned.delete(uid)) count(isGoing ? "surges that ended with the pod gone" : "surges undone");
  });

  function isLeaving({ nodeName }: PodView) {
    const node = api.nodeNamed(nodeName);
    const isRetained = world.instances().some(({ id, state }) => id === node?.instanceId && state.endsWith("Retained"));
    return node === undefined || (isFenced(node) && !isRetained);
  }

  return () => {
    const nowMs = clock.now();
    for (const [uid, surge] of disowned) {
      const pod = api.pods.get(uid) as PodView;
      const app = workloads.appOf(pod);
      const isCopy = (other: PodView) => other.createdAtMs > surge.atMs - SECOND && !isDisowned(other, app);
      surge.hasHadCopy ||= workloads.podsOf(app.name).some((other) => isCopy(other) && isAvailable(other, app, nowMs));
      const isMovedBack = brakesOf(world).length > 0 && nowMs < surge.atMs + policy.roomTimeoutMs;
      if (isLeaving(pod) || isMovedBack) surge.leavingAtMs = nowMs;
      const hasBeenCalmSince = (atMs: number, forMs: number) => nowMs >= atMs + forMs && facts.hasBeenCalmFor(forMs);
      if (hasBeenCalmSince(surge.leavingAtMs, 2 * MINUTE)) {
        breach("surges-end", `${pod.name} is still disowned, on a node that is staying`);
      }
      const pauseEndsAtMs = pausedUntilMs(world, api.nodeNamed(pod.nodeName)?.instanceId ?? "");
      const dueAtMs = Math.max(surge.atMs + policy.roomTimeoutMs, pauseEndsAtMs);
      if (!surge.hasHadCopy && hasBeenCalmSince(dueAtMs, RECOVERY_MS)) {
        breach("surges-end", `${pod.name} is still disowned, though no copy came within --room-timeout`);
      }
    }
  };
};
