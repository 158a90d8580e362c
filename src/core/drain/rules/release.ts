/** The waits between an empty node and its release. */

import { replicasOf } from "../../leader/replicas.ts";
import { nameOf } from "../../model/cluster.ts";
import { formatDuration, MINUTE_MS } from "../../model/time.ts";
import { isFailing } from "../apps/pod-state.ts";
import { mayReleaseUnmarked } from "../unmarked.ts";
import { isOwnPod } from "../verdict.ts";
import type { NodeRule } from "../view.ts";

/** Long enough to pull lastcall's image and start it. */
const LONGEST_REPLICA_START_MS = 2 * MINUTE_MS;

/** The scheduler may yet bind a pod that it placed before it saw the fence. Not even the deadline skips this. */
export const settle: NodeRule = ({ view, policy: { settleMs }, nowMs }) => {
  if (view.hardFenceSeenAtMs === undefined && mayReleaseUnmarked(view, nowMs)) return undefined;
  const text = `the node has been cordoned and tainted for less than ${formatDuration(settleMs)}`;
  return { untilMs: (view.hardFenceSeenAtMs ?? nowMs) + settleMs, blocker: { kind: "settle", text } };
};

export const releaseDelay: NodeRule = ({ view, policy: { releaseDelayMs }, nowMs }) => {
  if (view.cause !== "hook") return undefined;
  const text = `the node is empty, and DaemonSets get ${formatDuration(releaseDelayMs)} to flush`;
  return {
    untilMs: (view.emptySinceMs ?? nowMs) + releaseDelayMs,
    blocker: { kind: "release-delay", text },
  };
};

/** Once another replica is Ready it takes the Lease, and evicts this one like any other pod. */
export const ownSuccessor: NodeRule = ({ view, nowMs, ask, awaitAnswer }) => {
  const own = view.pods.find((pod) => isOwnPod(pod, view.ownPod));
  const query = own && view.cause === "hook" ? replicasOf(own) : undefined;
  const replicas = query ? ask("pods", query) : "unavailable";
  const untilMs = (view.emptySinceMs ?? nowMs) + LONGEST_REPLICA_START_MS;
  if (replicas === "pending") return { ...awaitAnswer("its own other replicas"), untilMs };
  if (replicas === "unavailable") return undefined;
  const others = replicas.filter((pod) => pod.nodeName !== view.node.name && !pod.stopping && pod.phase !== "finished");
  const starting = others.find((pod) => !isFailing(pod, view.outlook.capacityComing));
  if (starting === undefined || others.some(({ ready }) => ready)) return undefined;
  const text = `lastcall's last Ready replica runs here, and pod ${nameOf(starting)} is starting`;
  return { untilMs, blocker: { kind: "own-node", text } };
};

export const ownNodeLast: NodeRule = ({ view }) => {
  const isOwn = view.pods.some((pod) => isOwnPod(pod, view.ownPod));
  if (!isOwn || !view.othersWaiting || view.cause !== "hook") return undefined;
  const text = "lastcall's last replica runs here, and other instances still need it";
  // Every node's deadline comes at once then, and the others' pods are still stopping.
  const isDestroyed = view.outlook.destroyedSinceMs !== undefined && !view.deadline?.isOperators;
  return { untilMs: (isDestroyed && view.deadline?.hardAtMs) || "deadline", blocker: { kind: "own-node", text } };
};
