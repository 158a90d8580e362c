import type { KubeObject } from "../kube/api.ts";
import { type Call, CONTROLLER_USER } from "../kube/audit.ts";
import { hasCondition } from "../kube/pods.ts";
import type { Account } from "./account.ts";
import { isReplaceable, localVolumesOf, writesHostPath } from "./data.ts";
import { hasPlace, hasRoom, isOpen, isPinnedByName } from "./placement.ts";
import type { Flags } from "./settings.ts";
import { conditionOf, type Snapshot } from "./snapshot.ts";

/** Something that promise 7 forbids while a hook has time left. */
export type Harm = {
  /** `limit`: too few replicas. `successor`: a release before a lost pod had a place. */
  kind: "limit" | "successor" | "work" | "data";
  text: string;
  node: string;
  atMs: number;
  /** Or the claim, for a volume that no pod has used. */
  pod: KubeObject;
  /** Whether the app would have been within its limit, had its pods with no node been available. */
  lacksOnlyPlaces?: boolean;
};

/** The world at the moment of a harm. Nothing in it was said by lastcall or by a test. */
export type World = { cluster: Snapshot; account: Account; calls: Call[]; flags: Flags };

const MINUTE_MS = 60_000;
/** AWS dates a scaling activity in whole seconds. */
const ROUNDING_MS = 1000;

/** The design's five exceptions. The first has two names. */
const EXCEPTIONS = {
  deadline: isAtDeadline,
  "dead-node": isDead,
  operator: wasReleasedByHand,
  "best-effort": ({ node, atMs, pod }: Harm, { cluster, account }: World) =>
    cluster.says(pod, "lastcall/drain", "best-effort") || account.isBestEffort(node, atMs),
  "cluster-off": isClusterOff,
  "cannot-help": cannotHelp,
};

export type Exception = keyof typeof EXCEPTIONS;
export const EXCEPTION_NAMES = Object.keys(EXCEPTIONS) as Exception[];

export const exceptionFor = (harm: Harm, world: World): Exception | undefined =>
  EXCEPTION_NAMES.find((name) => EXCEPTIONS[name](harm, world));

/** A pod may go in time for its grace period, with a margin, but not in the first half of the time. */
function isAtDeadline(harm: Harm, world: World): boolean {
  const [{ kind, node, atMs, pod }, { cluster, account, flags }] = [harm, world];
  if (atMs >= account.queueDeletedAtMs && !hasStayingNode(harm, world) && account.unwantedMs(atMs) > 0) return true;
  return account.countdownsOf(node, atMs).some(({ cause, fromMs, untilMs }) => {
    if (cause === "spot" && (kind !== "limit" || !hasRoom(cluster, pod))) return true;
    if (cause === "hook" && kind === "data" && account.retains(node, atMs)) return false;
    const wholeMs = Math.min(untilMs - fromMs, flags.drainDeadlineMs);
    const neededMs = (pod.spec.terminationGracePeriodSeconds ?? 0) * 1000 + Math.min(wholeMs / 4, 5 * MINUTE_MS);
    return atMs + ROUNDING_MS >= fromMs + Math.max(wholeMs / 2, wholeMs - neededMs);
  });
}

/** A node that is only NotReady may come back, with its pods and its disks. */
function isDead({ kind, node, atMs }: Harm, { cluster, account }: World): boolean {
  const object = cluster.named("Node", node);
  if (account.isOff(node, atMs) || !object) return true;
  if (hasCondition(object, "Ready")) return false;
  const silentMs = atMs - Date.parse(conditionOf(object, "Ready").lastTransitionTime);
  return silentMs >= 5 * MINUTE_MS && !(kind === "data" && account.retains(node, atMs));
}

/** `lastcall release` writes on the Lease. So can the controller, so the audit log must show that a person did. */
function wasReleasedByHand({ node, atMs }: Harm, { cluster, account, calls }: World): boolean {
  const isByHand = ({ resource, verb, user, atMs: calledAtMs }: Call) =>
    resource === "leases" && ["patch", "update"].includes(verb) && user !== CONTROLLER_USER && calledAtMs <= atMs;
  const releases = cluster
    .all("Lease")
    .flatMap(({ metadata }) => JSON.parse(metadata.annotations?.["lastcall/controls"] ?? "{}").releases ?? []);
  return releases.some(({ instanceId }) => instanceId === account.instanceOf(node)) && calls.some(isByHand);
}

function hasStayingNode({ atMs }: Harm, { cluster, account }: World): boolean {
  return cluster
    .all("Node")
    .some((node) => isOpen(node) && account.countdownsOf(node.metadata.name, atMs).length === 0);
}

function isClusterOff(harm: Harm, world: World): boolean {
  const waitMs = Math.max(world.flags.roomTimeoutMs, MINUTE_MS);
  return !hasStayingNode(harm, world) && world.account.unwantedMs(harm.atMs) + ROUNDING_MS >= waitMs;
}

/** A pod that is tied to its node by a volume is freed by the node's going only if its owner will make it a new one. */
function cannotHelp({ kind, node, pod, lacksOnlyPlaces }: Harm, { cluster }: World): boolean {
  if (kind === "work" || kind === "data") return false;
  if (localVolumesOf(cluster, pod).length > 0) return kind === "successor" && isReplaceable(cluster, pod);
  if (isPinnedByName(cluster, pod)) return !writesHostPath(cluster, pod) || isReplaceable(cluster, pod);
  const isOfNode = ({ metadata, spec }: KubeObject) => spec.nodeName === node || metadata.name === node;
  return lacksOnlyPlaces && !hasPlace(cluster, pod) && hasPlace(cluster, pod, isOfNode);
}
