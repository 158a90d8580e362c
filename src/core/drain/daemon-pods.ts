/** Which of the pods that belong to a node are stopped before it loses power, and in which order. */

import type { NodeView, PodView } from "../model/cluster.ts";
import type { Instance } from "../model/fleet.ts";
import { isInWarmPool, isKeptRunning, isReplacedInPlace, isTerminated, isTerminating } from "../model/fleet.ts";
import type { Identity, Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import { latest, MINUTE_MS, SECOND_MS } from "../model/time.ts";
import { matches, selectorFor, tolerates } from "../scheduling/selectors.ts";
import { asksToBeSkipped, daemonEvictionWish, standsForDaemonSetPod } from "./annotations.ts";
import { LEAVING_TAINT } from "./marks.ts";
import type { DaemonEviction } from "./record.ts";
import { recordOf } from "./record.ts";
import { isOwnPod } from "./verdict.ts";

/** Someone else's hook can keep a released machine on for days. */
const LONGEST_POWER_OFF_MS = 10 * MINUTE_MS;

export interface DaemonFacts {
  node: NodeView;
  pods: readonly PodView[];
  ownPod: Identity["pod"];
}

/** In the order of stopping. A log shipper outlasts the pods that write logs, and needs DNS and the network to flush. */
export const DAEMON_RANKS = ["endpoint", "collector", "system"] as const;

export interface Reason {
  /** Why the pod is stopped, as a predicate. */
  text: string;
  rank: (typeof DAEMON_RANKS)[number];
}

/** Mountpoint's pods stand for a DaemonSet's, and a log shipper may be writing to the bucket that one has mounted. */
function isSystem(pod: PodView): boolean {
  const { critical, agent } = pod;
  return agent === "node" || ((critical || standsForDaemonSetPod(pod)) && agent !== "logs");
}

/** Those that may have to be stopped, as far as can be told with no read. The pods of a node that is not Ready are no endpoints. */
export function daemonCandidates({ node, pods, ownPod }: DaemonFacts, policy: Policy): PodView[] {
  if (policy.daemonsetEviction === "off" || !node.ready) return [];
  const hostsController = pods.some((pod) => isOwnPod(pod, ownPod));
  return pods.filter((pod) => {
    if (pod.owner?.kind !== "DaemonSet" && !standsForDaemonSetPod(pod)) return false;
    if (pod.phase === "finished" || pod.mirror || asksToBeSkipped(pod) || daemonEvictionWish(pod) === false)
      return false;
    // lastcall may reach AWS through it, as through an agent for the network, for DNS or for credentials.
    return !(hostsController && (isSystem(pod) || pod.usesHostPorts));
  });
}

/** Undefined if the candidate is left running. */
export function reasonToStop(pod: PodView, ask: Ask, eviction?: DaemonEviction): Reason | "pending" | undefined {
  const services = ask("services", pod.namespace);
  if (services === "pending") return services;
  // The node's own agents tolerate every taint, and have headless Services for their metrics.
  const comesBack = tolerates(pod.tolerations, LEAVING_TAINT);
  // A Service sends requests to a dead node's pod for most of a minute.
  const service = (services === "unavailable" ? [] : services).find(
    ({ reach, selector }) =>
      (reach === "cluster-ip" || (reach === "headless" && !comesBack)) && matches(selectorFor(selector), pod.labels),
  );
  const rank = isSystem(pod) ? "system" : service && pod.agent !== "logs" ? "endpoint" : "collector";
  if (service) return { text: `is behind Service ${service.name}`, rank };
  // One orderly stop is all that any other pod needs.
  if (isSuccessor(pod, eviction)) return undefined;
  if (daemonEvictionWish(pod)) return { text: "is annotated enable-ds-eviction", rank };
  return rank === "collector" ? { text: "may have data to flush", rank } : undefined;
}

export function isToBeStopped(pod: PodView, ask: Ask, eviction?: DaemonEviction): boolean {
  return typeof reasonToStop(pod, ask, eviction) === "object";
}

export function daemonEvictionFrom(nowMs: number, pods: readonly PodView[]): DaemonEviction {
  return { since: nowMs, until: nowMs + Math.max(0, latest(pods.map((pod) => pod.graceMs))) + LONGEST_POWER_OFF_MS };
}

export function daemonEvictionUnderWay(node: NodeView | undefined, nowMs: number): DaemonEviction | undefined {
  const eviction = node && recordOf(node)?.daemonEviction;
  return eviction && nowMs < eviction.until ? eviction : undefined;
}

/** It took the place of a pod that was evicted. Creation times are cut to whole seconds. */
export function isSuccessor({ createdAtMs }: PodView, eviction: DaemonEviction | undefined): boolean {
  return eviction !== undefined && createdAtMs + SECOND_MS > eviction.since;
}

/** It goes off, but can be in service again at any moment. */
export function mayComeBack(instance: Instance | undefined): boolean {
  return instance !== undefined && (isInWarmPool(instance) || isReplacedInPlace(instance));
}

function isGoingOff(instance: Instance): boolean {
  return isTerminating(instance) || isTerminated(instance) || (mayComeBack(instance) && !isKeptRunning(instance));
}

/** For an instance that lastcall no longer holds: the eviction to keep up, if it is on its way to losing power. */
export function daemonEvictionAfterRelease(
  node: NodeView,
  instance: Instance | undefined,
  nowMs: number,
): DaemonEviction | undefined {
  // An instance can have left its group while its Node is still Ready.
  const losesPower = instance ? isGoingOff(instance) : recordOf(node)?.cause === "hook";
  return losesPower && node.ready ? daemonEvictionUnderWay(node, nowMs) : undefined;
}
