/** Every reason for which an app may end up below its limit. Each is read from the world, never from a report. */
import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { SECOND } from "../world/clock.ts";
import type { Replica } from "../world/replica.ts";
import type { World } from "../world/world.ts";
import type { AppHistory } from "./app-history.ts";
import type { Capacity } from "./capacity.ts";
import type { Facts } from "./facts.ts";
import { fewestAvailable, fewestWithoutCopy, isCopyDue } from "./limits.ts";

export interface Eviction {
  world: World;
  facts: Facts;
  capacity: Capacity;
  history: AppHistory;
  pod: PodView;
  node: NodeView;
  replica: Replica;
  nowMs: number;
  /** From when the node's deadline overrides the limit. */
  overriddenAtMs: number;
  /** What happened in the cluster since then may not have reached the process. */
  unseenFromMs: number;
}

/** Takes the fewest replicas that must stay available, and gives that number as the excuse leaves it. */
type Excuse = (fewest: number, eviction: Eviction) => number;

const WORKLOAD_REREAD_MS = 15 * SECOND;
/** A new instance is known of from the next poll of the ASGs. */
const FLEET_POLL_MS = 30 * SECOND;
const LONGEST_BACKOFF_MS = 10 * SECOND;

const waivedIf =
  (applies: (eviction: Eviction) => boolean): Excuse =>
  (fewest, eviction) =>
    applies(eviction) ? 0 : fewest;

export function hasNowhereToGo(eviction: Pick<Eviction, "capacity" | "facts" | "nowMs" | "unseenFromMs">) {
  const { capacity, facts, nowMs, unseenFromMs } = eviction;
  if (capacity.noneStayingAtMs < unseenFromMs) return false;
  const calmSince = (atMs: number) => (atMs > -Infinity ? facts.longestCalmMs(atMs, nowMs, "any") : Infinity);
  const couldNotAsk = nowMs - capacity.noneComingAtMs > SECOND && calmSince(capacity.noneComingAtMs) <= SECOND;
  return calmSince(capacity.nowhereAtMs) <= FLEET_POLL_MS || couldNotAsk;
}

function isDeadNode({ world, node, unseenFromMs }: Eviction) {
  return !node.ready || node.readyChangedAtMs >= unseenFromMs || !world.kubelets.isAlive(node.instanceId);
}

/** Its last replica leaves after it has answered the hook, since nothing else could. */
function isOwnPodOnReleasedNode({ world, facts, pod, node, replica }: Eviction) {
  const isHeld = facts.hooks.values().some(({ instanceId }) => instanceId === node.instanceId);
  return pod.uid === replica.podUid && world.cloud.instance(node.instanceId ?? "").state !== "InService" && !isHeld;
}

/** The earlier rule never held a pod on Spot. */
function hasNoRoomOnSpot({ world, facts, history, pod, node, unseenFromMs }: Eviction) {
  if (!facts.powerEndsAtMs.has(node.instanceId ?? "")) return false;
  if (world.policy.withoutPdb === "keep-one" || history.unschedulableAtMs >= unseenFromMs) return true;
  // A node whose instance is leaving is no room, even before its cordon.
  const isKnownRoom = ({ uid, instanceId = "", readyChangedAtMs }: NodeView) =>
    uid !== node.uid &&
    world.cloud.instance(instanceId).state === "InService" &&
    readyChangedAtMs < unseenFromMs - SECOND;
  return !world.workloads.scheduler.nodesFor(pod, history.app).some(isKnownRoom);
}

/** While lookups are throttled, nothing new is learnt of an app's controller. */
function lookedUpUntilMs({ faults }: World, unseenFromMs: number) {
  const throttles = faults.lookupThrottles.filter(({ untilMs }) => untilMs + LONGEST_BACKOFF_MS >= unseenFromMs);
  return Math.min(unseenFromMs, ...throttles.map(({ fromMs }) => fromMs));
}

/** A new pod that has come up was progress, except in the wait for one that was created after it. */
function hasWaitedInVain({ world, history, nowMs, unseenFromMs }: Eviction) {
  const seenUntilMs = lookedUpUntilMs(world, unseenFromMs);
  const gains = history.gains.filter(({ atMs }) => atMs < seenUntilMs);
  const isInVainFrom = (fromMs: number) => {
    const progressAtMs = gains.filter(({ createdAtMs }) => createdAtMs > fromMs).map(({ createdAtMs }) => createdAtMs);
    const sinceMs = Math.max(history.episode?.fromMs ?? nowMs, fromMs, ...progressAtMs);
    return nowMs - sinceMs >= world.policy.roomTimeoutMs - SECOND;
  };
  const awaited = history.living().filter(({ ready }) => !ready);
  const unreplaced = world.workloads.podsOf(history.app.name).flatMap(({ stopping }) => stopping?.sinceMs ?? []);
  return [-Infinity, ...awaited.map(({ createdAtMs }) => createdAtMs), ...unreplaced].some(isInVainFrom);
}

const rereadSpec: Excuse = (fewest, { world, history, pod, unseenFromMs }) => {
  const recent = history.earlierSpecs.filter(
    ({ untilMs }) => untilMs >= lookedUpUntilMs(world, unseenFromMs) - WORKLOAD_REREAD_MS,
  );
  return Math.min(fewest, ...recent.map(({ app }) => fewestAvailable(app, pod, world.policy)));
};

/** Only its pods tell an operator's app's size, so one that it has yet to replace cannot be missed. */
const sizeUnknown: Excuse = (fewest, { world, history, pod, replica, unseenFromMs }) => {
  const { app, episode } = history;
  if (app.kind !== "Custom" || episode === undefined) return fewest;
  const hasGrown = history
    .living()
    .some(({ createdAtMs }) => createdAtMs > episode.fromMs && createdAtMs < unseenFromMs - SECOND);
  // To a second leader, the late pod looks like the successor of one that the first has evicted.
  const hasRival = history.losses.some(({ atMs, by }) => atMs > episode.fromMs && by !== undefined && by !== replica);
  return hasGrown && !hasRival
    ? fewest
    : Math.min(fewest, fewestAvailable({ ...app, replicas: episode.podsAtStart }, pod, world.policy));
};

const noCopyPossible: Excuse = (fewest, { world, history, pod, unseenFromMs }) => {
  const { app, failedSurges, refusedAtMs } = history;
  if (!isCopyDue(app, pod, world.policy)) return fewest;
  const isQuotaFull = (app.quota ?? Infinity) <= (app.replicas ?? 0);
  const isRefused = isQuotaFull || refusedAtMs >= unseenFromMs - WORKLOAD_REREAD_MS;
  const hasFailed = failedSurges.has(pod.uid) || history.lostForGood() > 0;
  const isImpossible = app.volume || app.paused || app.webhook || isRefused || hasFailed;
  return isImpossible ? Math.min(fewest, fewestWithoutCopy(app, world.policy)) : fewest;
};

/** One at a time, of the replicas that it can have. If its healthy pods' successors fail too, it keeps just one. */
const alreadyBroken: Excuse = (fewest, { history, unseenFromMs }) => {
  const lostBefore = history.episode?.lostBefore ?? 0;
  const lookedLost = Math.max(history.unschedulableAtMs, history.lostPodEvictedAtMs) >= unseenFromMs;
  const lost = Math.max(history.lostForGood(), lookedLost ? 1 : 0);
  if (lostBefore === 0 || lost === 0) return fewest;
  const oneAtATime = (history.app.replicas ?? 0) - lost - 1;
  return Math.min(fewest, oneAtATime, history.haveHealthyPodsFailedToMove() ? 1 : Infinity);
};

/** What an app lacked before a drain is stored on that drain's Node, so a new leader loses it once the Node has gone. */
const inheritedPending: Excuse = (fewest, { facts, history, node, replica }) => {
  const cordonedAtMs = facts.fencedAtMs.get(node.uid) ?? -Infinity;
  const pending = history.living().filter(({ unschedulable }) => unschedulable);
  const isInherited = pending.some(({ createdAtMs }) => createdAtMs < cordonedAtMs);
  const wasAnothersDoing = history.losses.some(({ atMs, by }) => atMs < cordonedAtMs && by && by !== replica);
  const oneAtATime = (history.app.replicas ?? 0) - pending.length - 1;
  return isInherited && wasAnothersDoing ? Math.min(fewest, oneAtATime) : fewest;
};

/** Pods that have been down for a whole wait are not waited for again, and the others go one at a time. */
const longDown: Excuse = (fewest, { world, history, nowMs }) => {
  const isOverdue = ({ ready, readyChangedAtMs, createdAtMs }: PodView) =>
    !ready && nowMs >= (readyChangedAtMs || createdAtMs) + world.policy.roomTimeoutMs - SECOND;
  // A StatefulSet's pod keeps its name, and so has no successor, for as long as it is stuck.
  const stuck = (history.app.kind === "StatefulSet" ? world.workloads.podsOf(history.app.name) : []).filter(
    ({ stopping }) => stopping && nowMs >= stopping.dueAtMs + world.policy.roomTimeoutMs - SECOND,
  ).length;
  const overdue = history.living().filter(isOverdue).length;
  const lost = Math.max(overdue, history.lostForGood()) + stuck;
  return overdue + stuck === 0 ? fewest : Math.min(fewest, (history.app.replicas ?? 0) - lost - 1);
};

/** A node that drains while in service is replaced only afterwards, and that is the room that Pending pods wait for. */
const roomFollowsDrain: Excuse = (fewest, { world, facts, capacity, history, node, unseenFromMs }) => {
  const { instanceId = "" } = node;
  const isInService = world.cloud.instance(instanceId).state === "InService";
  const isToBeReplaced = facts.mayBeRequested(instanceId) || facts.maintenanceAtMs.has(instanceId);
  if (!isInService || !isToBeReplaced || capacity.noneComingAtMs < unseenFromMs) return fewest;
  const pending = history.living().filter(({ unschedulable }) => unschedulable).length;
  return pending === 0 ? fewest : Math.min(fewest, (history.app.replicas ?? 0) - pending - 1);
};

/** A process knows of its own evictions, however late its watches are. */
const unseenLosses =
  (counts: (by: Replica | undefined, replica: Replica) => boolean): Excuse =>
  (fewest, { history, replica, unseenFromMs }) =>
    fewest - history.losses.filter(({ atMs, by }) => atMs >= unseenFromMs && counts(by, replica)).length;

/** Each applies on top of those before it, and the one that settles an eviction is counted. */
export const EXCUSES: Record<string, Excuse> = {
  "dead node": waivedIf(isDeadNode),
  "lastcall's own pod, on a released node": waivedIf(isOwnPodOnReleasedNode),
  "Ready too lately to be seen": waivedIf(({ pod, unseenFromMs }) => pod.readyChangedAtMs >= unseenFromMs - SECOND),
  "a PDB deleted too lately to be seen": waivedIf(({ history, unseenFromMs }) =>
    history.earlierSpecs.some(({ app, untilMs }) => untilMs >= unseenFromMs && !!app.budgets?.length),
  ),
  deadline: waivedIf(({ nowMs, overriddenAtMs }) => nowMs >= overriddenAtMs),
  "no node staying or coming": waivedIf(hasNowhereToGo),
  "Spot with no room": waivedIf(hasNoRoomOnSpot),
  "scaled too lately to be read": rereadSpec,
  "an operator's app was a pod short": sizeUnknown,
  "no copy possible": noCopyPossible,
  "already broken": alreadyBroken,
  "Pending since an earlier leader's drain": inheritedPending,
  "down for --room-timeout": longDown,
  "room comes only after the drain": roomFollowsDrain,
  "no progress for --room-timeout": waivedIf(hasWaitedInVain),
  "a loss too recent to be seen": unseenLosses((by) => by === undefined),
  "another leader's eviction": unseenLosses((by, replica) => by !== undefined && by !== replica),
};
