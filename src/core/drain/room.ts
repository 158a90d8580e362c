/** Where a pod of a leaving node could run instead. */

import type { NodeView, PodView } from "../model/cluster.ts";
import { SECOND_MS } from "../model/time.ts";
import { timingMs } from "../model/timings.ts";
import { misfitOf } from "../scheduling/fits.ts";
import { comingFor, expectedSince, type Forecast, needsRemoval, shapeLike } from "../scheduling/forecast.ts";
import { findRoom, hasTopologyRules, type Room } from "../scheduling/search.ts";
import { movedOf } from "./apps/moves.ts";
import { recordOf } from "./record.ts";
import { surgeOf } from "./surge-record.ts";
import type { PlanContext, PodContext } from "./view.ts";

export type Place =
  /** A staying node takes it, or nothing shows that none would. */
  | "now"
  /** Likewise, but not while the pod itself is still there, as under anti-affinity by zone. */
  | "after-pod"
  /** Only while the pod itself is still there. */
  | "as-copy"
  /** Only once this node has gone. */
  | "after-node"
  /** Once the nodes that are already empty have gone. */
  | "after-empty-nodes"
  /** On a node that is on its way. */
  | "coming"
  /** On a node that an autoscaler may add for a Pending pod. */
  | "autoscaler"
  | "none";

/** From an eviction until the successor shows among its new node's pods. */
const SCHEDULING_LAG_MS = 2 * SECOND_MS;
/** The longest that the scheduler backs off before it tries a pod against a new node. */
const SCHEDULER_RETRY_MS = 10 * SECOND_MS;

/** Until when an evicted pod's successor may be missing from its new node. A StatefulSet's comes once the pod has gone. */
export function unplacedUntilMs({ uid, owner }: PodView, { view }: PlanContext): number {
  const attempt = view.attempts.get(uid);
  if (attempt?.answer.kind !== "accepted" && attempt?.answer.kind !== "pending") return -Infinity;
  return owner?.kind === "StatefulSet" ? Infinity : attempt.atMs + SCHEDULING_LAG_MS;
}

/** The pods whose successors are about to take room. A surged pod's has taken it already. */
function podsAhead(pod: PodView, context: PlanContext & Partial<PodContext>): PodView[] {
  const { view, nowMs, going } = context;
  const unplaced = view.workload.filter((other) => other.uid !== pod.uid && nowMs < unplacedUntilMs(other, context));
  return [...unplaced, ...(going?.values() ?? [])].filter((other) => other.owner !== undefined && !surgeOf(other));
}

function roomFor(pod: PodView, forecast: Forecast, { view, ask }: PlanContext, ahead: readonly PodView[] = []): Room {
  const search = (candidates: readonly NodeView[]): Room =>
    findRoom(pod, { nodes: forecast.nodes, candidates, isGone: view.isEvicted, ahead }, ask).room;
  const room = search(forecast.staying);
  // A rollout opens an outdated node again for a pod that is Pending, and for no other.
  return room === "does-not-fit" && forecast.outdated.length > 0 ? search(forecast.outdated) : room;
}

function hasComing(
  pod: PodView,
  forecast: Pick<Forecast, "nodes" | "coming">,
  context: PlanContext,
): boolean | "pending" {
  const coming = comingFor(pod, forecast, context.ask, context.view.isEvicted);
  return coming === "pending" ? coming : coming.length > 0;
}

/** Under spread, a copy can fit where a successor would not, since the pod itself keeps its domain from being empty. */
function placeOfCopy(pod: PodView, forecast: Forecast, context: PlanContext): "now" | "coming" | "none" | "pending" {
  const copy = { ...pod, uid: `copy of ${pod.uid}` };
  const room = roomFor(copy, forecast, context);
  if (room !== "does-not-fit") return room === "pending" ? room : "now";
  const isComing = hasComing(copy, forecast, context);
  return isComing === "pending" ? isComing : isComing ? "coming" : "none";
}

/** What takes this node's place comes only once it is empty. Another empty node may bring the room first. */
function fitsOnlyTheReplacement(pod: PodView, { vanishing }: Forecast, { view }: PlanContext): boolean {
  const { node, isReplacedAfterDrain } = view;
  const isNext = vanishing.size === 0 || vanishing.has(node.name);
  return isReplacedAfterDrain && isNext && misfitOf(pod, [], shapeLike(node, node.name)) === undefined;
}

function placeToCome(pod: PodView, forecast: Forecast, context: PlanContext): Place | "pending" {
  const { view, nowMs, ask } = context;
  const isComing = hasComing(pod, forecast, context);
  if (isComing) return isComing === "pending" ? isComing : "coming";
  const mayGo = !view.isHeld;
  const own = { name: view.node.name, mayGo };
  const needsThisNode = mayGo && needsRemoval(pod, forecast, ask, view.isEvicted, own);
  if (needsThisNode) return needsThisNode === "pending" ? needsThisNode : "after-node";
  const needsAny = needsRemoval(pod, { ...forecast, vanishing: new Set() }, ask, view.isEvicted, own);
  if (needsAny) return needsAny === "pending" ? needsAny : "after-empty-nodes";

  const mayBeAdded = hasComing(pod, { nodes: forecast.nodes, coming: view.outlook.addable }, context);
  if (mayBeAdded === "pending") return mayBeAdded;
  const hasHadItsChance = !mayBeAdded || nowMs >= autoscalerDueAtMs(context);
  if (mayGo && hasHadItsChance && fitsOnlyTheReplacement(pod, forecast, context)) return "after-node";
  return mayBeAdded ? "autoscaler" : "none";
}

export function autoscalerDueAtMs({ view, policy, nowMs }: PlanContext): number {
  return (view.drainStartedAtMs ?? recordOf(view.node)?.fencedAt ?? nowMs) + timingMs("autoscaler", policy);
}

/** For a pod of the node, where its successor would go. For a Pending pod, where it would go itself. */
export function placeFor(
  pod: PodView,
  context: PlanContext & Partial<PodContext>,
  mayHaveCopy = false,
): Place | "pending" {
  const { view, policy, nowMs } = context;
  if (view.outlook.isIncomplete) return "pending";
  if (view.outlook.forecast === undefined) return view.outlook.somewhereToGo ? "now" : "none";
  const forecast = expectedSince(nowMs - timingMs("routine", policy), view.outlook.forecast);
  const room = roomFor(pod, forecast, context, podsAhead(pod, context));
  if (room === "pending") return room;
  const besideItself = (place: Place | "pending"): Place | "pending" => {
    if (!mayHaveCopy || !hasTopologyRules(pod) || (place !== "now" && place !== "after-node")) return place;
    const ofCopy = placeOfCopy(pod, forecast, context);
    if (ofCopy === "none") return place === "now" ? "after-pod" : place;
    return ofCopy === "now" && place === "after-node" ? "as-copy" : ofCopy;
  };
  const place = besideItself(room === "does-not-fit" ? placeToCome(pod, forecast, context) : "now");

  const { takenBackAt, wasMisjudged } = movedOf(pod, view.node) ?? {};
  if (takenBackAt === undefined || !["now", "after-pod", "autoscaler"].includes(place)) return place;
  // The last guess cost a replica, so the next needs better grounds: room that was not there, or a new node.
  if (room === "fits" && !wasMisjudged) return place;
  const staying = forecast.staying.filter(
    ({ readyChangedAtMs }) => readyChangedAtMs > takenBackAt - SCHEDULER_RETRY_MS,
  );
  const onNewNode = roomFor(pod, { ...forecast, staying, outdated: [] }, context);
  return onNewNode === "pending" ? onNewNode : onNewNode === "does-not-fit" ? "none" : place;
}
