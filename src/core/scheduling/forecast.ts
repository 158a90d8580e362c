/** The cluster's nodes as they are about to be, and what that means for a pod that fits none of them now. */

import { isDrainTaint } from "../drain/marks.ts";
import { takesPods } from "../model/capacity.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import type { Ask } from "../model/queries.ts";
import type { Taint } from "../model/scheduling.ts";
import { isZonalShiftTaint, shiftedAwayAmong } from "../model/zonal-shift.ts";
import { isOutdatedTaint, withoutOutdatedCordon } from "../rollout/marks.ts";
import { nodesWith } from "./node-index.ts";
import { isExtendedResource } from "./resources.ts";
import { findRoom, hasTopologyRules, type Search } from "./search.ts";
import { HOSTNAME_LABEL } from "./selectors.ts";
import { isStartupTaint } from "./usable.ts";

export interface ComingNode {
  /** Its instance, Node or ASG. */
  name: string;
  sinceMs: number;
  /** As it will be once it is usable. Undefined if nothing shows what it will be like. */
  shape: NodeView | undefined;
}

export interface Forecast {
  nodes: readonly NodeView[];
  /** Ready, and neither cordoned nor leaving. Replacements come first, and outdated nodes last. */
  staying: readonly NodeView[];
  /** Those that only a rollout's marks keep pods off, as they would be without them. */
  outdated: readonly NodeView[];
  /** By node name. */
  leaving: ReadonlySet<string>;
  /** Those of `leaving` that wait for nothing more. */
  vanishing: ReadonlySet<string>;
  /** Those of `vanishing` that lastcall has let go. Their pods look Ready for a minute more. */
  released: ReadonlySet<string>;
  /** Those of `leaving` that are held for something other than room, so that their removal is not counted on. */
  held: ReadonlySet<string>;
  coming: readonly ComingNode[];
}

/** As far as the Nodes alone tell. */
export function forecastOf(nodes: readonly NodeView[], isLeaving: (node: NodeView) => boolean): Forecast {
  const leaving = new Set(nodes.filter(isLeaving).map(({ name }) => name));
  const rank = (node: NodeView): number => Number(!takesPods(node) || node.taints.some(isOutdatedTaint));
  const staying = nodes
    .filter(({ name, ready, cordoned }) => ready && !cordoned && !leaving.has(name))
    .map((node) => ({ node, rank: rank(node) }))
    .sort((a, b) => a.rank - b.rank || b.node.createdAtMs - a.node.createdAtMs)
    .map(({ node }) => node);
  const outdated = nodes
    .filter(({ name, ready, taints }) => ready && !leaving.has(name) && taints.some(isOutdatedTaint))
    .map(withoutOutdatedCordon)
    .map((node) => ({ ...node, taints: node.taints.filter((taint) => !isOutdatedTaint(taint)) }));
  return { nodes, staying, outdated, leaving, vanishing: new Set(), released: new Set(), held: new Set(), coming: [] };
}

export function expectedSince(sinceMs: number, forecast: Forecast): Forecast {
  return { ...forecast, coming: forecast.coming.filter((node) => node.sinceMs > sinceMs) };
}

const PASSING_TAINT_KEYS = /^(node\.kubernetes\.io\/|(ToBeDeletedBy|DeletionCandidateOf)ClusterAutoscaler$)/;
/** The CSI driver adds it only once it runs. */
const EBS_ZONE_LABEL = "topology.ebs.csi.aws.com/zone";

/** A usable node like `model`, under another name and perhaps in another zone. */
export function shapeLike(model: NodeView, name: string, zone = model.zone): NodeView {
  const isPassing = (taint: Taint): boolean =>
    [isStartupTaint, isDrainTaint, isOutdatedTaint, isZonalShiftTaint].some((is) => is(taint)) ||
    PASSING_TAINT_KEYS.test(taint.key);
  const labels = Object.entries(model.labels).map(([key, value]) => [key, (value === model.zone && zone) || value]);
  return {
    ...model,
    ...{ name, zone, ready: true, cordoned: false },
    taints: model.taints.filter((taint) => !isPassing(taint)),
    labels: { ...Object.fromEntries(labels), [HOSTNAME_LABEL]: name, ...(zone && { [EBS_ZONE_LABEL]: zone }) },
  };
}

/** The nodes on their way that the pod may fit. Their own pods are not read: they have hardly any. */
export function comingFor(
  pod: PodView,
  { nodes, coming: all }: Pick<Forecast, "nodes" | "coming">,
  ask: Ask,
  isGone?: Search["isGone"],
): ComingNode[] | "pending" {
  const coming = all.filter(({ shape }) => !shiftedAwayAmong(nodes).zones.has(shape?.zone));
  const shapes = coming.flatMap(({ shape }) => shape ?? []);
  if (shapes.length === 0) return [...coming];
  const future = hasTopologyRules(pod) ? nodesWith(nodes, shapes) : shapes;
  const { room, judge } = findRoom(pod, { nodes: future, candidates: [], isGone }, ask);
  if (room === "pending") return room;
  return coming.filter(({ name, shape }) => {
    const judgement = shape && judge(shape);
    if (judgement?.fit !== "does-not-fit") return true;
    // A Node that has only just registered lacks what its device plugins will add.
    const isExtended = judgement.rule === "size" && isExtendedResource(judgement.detail ?? "");
    return isExtended && nodes.some((node) => node.name === name);
  });
}

/**
 * Whether a pod fits no node, nor any on its way, until the leaving nodes and their pods are gone. The
 * scheduler counts an empty, cordoned node as a domain to spread over, and a pod on it repels others from its zone.
 */
export function needsRemoval(
  pod: PodView,
  forecast: Forecast,
  ask: Ask,
  isGone?: Search["isGone"],
  /** The node that asks knows better than the forecast whether it is held. */
  own?: { name: string; mayGo: boolean },
): boolean | "pending" {
  const { staying: candidates, coming, vanishing } = forecast;
  if (!hasTopologyRules(pod)) return false;
  const leaving = forecast.leaving.difference(forecast.held);
  if (own?.mayGo === false) leaving.delete(own.name);
  else if (own && forecast.leaving.has(own.name)) leaving.add(own.name);
  if (leaving.isSubsetOf(vanishing)) return false;
  const hasRoomWithout = (removed: ReadonlySet<string>): boolean | "pending" => {
    const nodes = forecast.nodes.filter(({ name }) => !removed.has(name));
    const { room } = findRoom(pod, { nodes, candidates, isGone }, ask);
    const suitable = comingFor(pod, { nodes, coming }, ask, isGone);
    if (room === "pending" || suitable === "pending") return "pending";
    return room !== "does-not-fit" || suitable.length > 0;
  };
  const hasRoomSoon = hasRoomWithout(vanishing);
  return hasRoomSoon === "pending" ? hasRoomSoon : !hasRoomSoon && hasRoomWithout(leaving);
}
