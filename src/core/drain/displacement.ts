import { type NodeView, nameOf, type PodView } from "../model/cluster.ts";
import type { Ask } from "../model/queries.ts";
import { SECOND_MS } from "../model/time.ts";
import { isOutdatedTaint } from "../rollout/marks.ts";
import { misfitOf, type VolumePlacements, volumePlacementsOf } from "../scheduling/fits.ts";
import { expectedSince, type Forecast, needsRemoval, shapeLike } from "../scheduling/forecast.ts";
import { NO_RESOURCES } from "../scheduling/resources.ts";
import { mayRunOn } from "../scheduling/selectors.ts";
import { asksForBestEffort, isBestEffortNamespace } from "./annotations.ts";
import { ownerOf } from "./surge-record.ts";

export interface Displaced {
  pod: string;
  sinceMs: number;
  message: string;
  isScheduled: boolean;
}

/** The start of the owner's uid: enough to tell owners apart, and short enough to keep a node's worth in its record. */
export function ownerKeyOf(pod: PodView): string | undefined {
  return ownerOf(pod)?.uid.slice(0, 13);
}

/** A Job makes new pods all the time, so one of them that is starting says nothing about a drain. */
function plightOf(pod: PodView): Omit<Displaced, "pod"> | undefined {
  if (pod.unschedulable) return { ...pod.unschedulable, isScheduled: false };
  if (pod.nodeName === undefined || pod.owner?.kind === "Job") return undefined;
  return { sinceMs: pod.createdAtMs, message: pod.waitingReason ?? "Pending", isScheduled: true };
}

/**
 * The Pending pods that stand in for ones we evicted, longest waiting first. `drainedAtMs` has, by owner key, when
 * a drain first touched that owner; a pod that was Pending before then is not our doing.
 */
export function displacedAmong(pending: Iterable<PodView>, drainedAtMs: ReadonlyMap<string, number>): Displaced[] {
  return [...pending]
    .flatMap((pod) => {
      // Creation times are cut to whole seconds.
      const isOurDoing = pod.createdAtMs > (drainedAtMs.get(ownerKeyOf(pod) ?? "") ?? Infinity) - SECOND_MS;
      const plight = isOurDoing && !pod.stopping && plightOf(pod);
      return plight ? [{ pod: nameOf(pod), ...plight }] : [];
    })
    .sort((a, b) => a.sinceMs - b.sinceMs || a.pod.localeCompare(b.pod));
}

export interface DisplacementFacts {
  drainedAtMs: ReadonlyMap<string, number>;
  forecast: Forecast | undefined;
  /** The names of the leaving nodes that do not wait in the queue. */
  draining: ReadonlySet<string>;
  /** A node that has been on its way since before this is not counted on. */
  comingSinceMs: number;
}

/** Each costs reads. Past these, a pod is taken to be worth the wait, and only its placement is looked at. */
const MOST_OWNERS_JUDGED = 20;

/** A displaced pod that has no node, and the pods that would only join it. */
export interface Unplaced extends Displaced {
  /** Whether any of this leaving node's pods wants the same room. */
  isRivalledBy(pods: readonly PodView[], nodeName: string | undefined): boolean;
}

function placementKeyOf({ placement, tolerations }: PodView): string {
  return JSON.stringify([placement, tolerations]);
}

interface PodKinds {
  owners: ReadonlySet<string | undefined>;
  byPlacement: ReadonlyMap<string, PodView>;
}

/** Each queued node is compared with each displaced pod, at every turn of the queue. */
const podKinds = new WeakMap<readonly PodView[], PodKinds>();

function kindsAmong(pods: readonly PodView[]): PodKinds {
  const kinds = podKinds.get(pods) ?? {
    owners: new Set(pods.map(ownerKeyOf)),
    byPlacement: new Map(pods.map((pod) => [placementKeyOf(pod), pod])),
  };
  podKinds.set(pods, kinds);
  return kinds;
}

/** A pod that has some other place to go is no rival, since the scheduler serves the older Pending pod first. */
function rivalryWith(pod: PodView, volumes: VolumePlacements, forecast: Forecast): Unplaced["isRivalledBy"] {
  const { nodes, staying, outdated, coming } = forecast;
  const suits = (node: NodeView): boolean => misfitOf(pod, volumes, node) === undefined;
  const places = [...staying, ...outdated, ...coming.flatMap(({ shape }) => shape ?? [])];
  const { wanted = [], elsewhere = [] } = Object.groupBy(places, (node) => (suits(node) ? "wanted" : "elsewhere"));
  const byName = new Map<string | undefined, NodeView>(nodes.map((node) => [node.name, node]));
  const known = new Map<string, { hasOtherPlace: boolean; sharesPlace: boolean }>();
  return (pods, nodeName) => {
    const { owners, byPlacement } = kindsAmong(pods);
    if (owners.has(ownerKeyOf(pod))) return true;
    const own = byName.get(nodeName);
    return byPlacement.entries().some(([key, other]) => {
      const takes = (node: NodeView): boolean => mayRunOn(other, node, isOutdatedTaint);
      const found = known.get(key) ?? { hasOtherPlace: elsewhere.some(takes), sharesPlace: wanted.some(takes) };
      known.set(key, found);
      // What replaces a node is likely to be like it.
      return !found.hasOtherPlace && (found.sharesPlace || (own !== undefined && suits(shapeLike(own, own.name))));
    });
  };
}

/** The displaced pods, longest waiting first, but for those that only the removal of the queued nodes can settle. */
export function worthWaitingFor(facts: DisplacementFacts, ask: Ask): Unplaced[] | "unknown" {
  const { drainedAtMs, forecast, draining, comingSinceMs } = facts;
  const pending = ask("pods", { on: "no-node" });
  if (drainedAtMs.size === 0 || pending === "unavailable") return [];
  if (pending === "pending") return "unknown";
  const byName = new Map(pending.map((pod) => [nameOf(pod), pod]));
  const judged = new Set<string | undefined>();
  return displacedAmong(pending, drainedAtMs).flatMap((displaced) => {
    const pod = byName.get(displaced.pod);
    if (pod === undefined || forecast === undefined) return { ...displaced, isRivalledBy: () => true };
    if (asksForBestEffort(pod) || isBestEffortNamespace(pod.namespace, ask) === true) return [];
    const mayRead = judged.size < MOST_OWNERS_JUDGED;
    // An owner's pods are alike, unless each has a volume of its own.
    const alike = pod.claimNames.length > 0 ? pod.uid : ownerKeyOf(pod);
    const key = mayRead ? alike : placementKeyOf(pod);
    if (judged.has(alike) || judged.has(key)) return [];
    judged.add(key);
    const expected = { ...expectedSince(comingSinceMs, forecast), vanishing: forecast.vanishing.union(draining) };
    if (!mayRead) return { ...displaced, isRivalledBy: rivalryWith({ ...pod, requests: NO_RESOURCES }, [], expected) };
    if (needsRemoval(pod, expected, ask) === true) return [];
    const volumes = volumePlacementsOf(pod, ask);
    return { ...displaced, isRivalledBy: rivalryWith(pod, volumes === "pending" ? [] : volumes, expected) };
  });
}
