/** The one owner of lastcall's taints, cordon, label and annotations on a Node. Each loop says only what it wishes. */
import { isDeepStrictEqual } from "node:util";
import { BALANCER_EXCLUSION_LABEL, isDrainTaint, LEAVING_TAINT, UNCORDONED_TAINT } from "../drain/marks.ts";
import {
  DEPARTURE_ANNOTATION,
  type DepartureRecord,
  departureFormat,
  recordOf,
  takesPodsBack,
} from "../drain/record.ts";
import { isShieldedFor, shieldAnnotations } from "../drain/shield.ts";
import type { Labels, NodeView } from "../model/cluster.ts";
import type { MetadataPatch, NodePatch } from "../model/ports.ts";
import type { Taint } from "../model/scheduling.ts";
import { isShiftedAway } from "../model/zonal-shift.ts";
import { isOutdatedTaint, OUTDATED_TAINT_KEY, type RolloutMarks, rolloutMarksOn } from "../rollout/marks.ts";
import { hasOutdatedCordon, OUTDATED_CORDON_ANNOTATION, outdatedCordonFormat } from "../rollout/outdated-cordon.ts";

export type DrainWish = Omit<DepartureRecord, "marks"> & { cordons?: boolean | undefined };

/** Whoever is left out wishes for what it has on the Node already. */
export interface Wishes {
  /** Null if the node is staying. */
  drain?: DrainWish | null;
  rollout?: RolloutMarks;
  isPaused?: boolean;
}

interface DrainMarks {
  effect: string | undefined;
  cordons: boolean;
  leavesBalancers: boolean;
  isShielded: boolean;
}

function effectOf(isHard: boolean): string {
  return isHard ? "NoSchedule" : "PreferNoSchedule";
}

function drainMarksOn(node: NodeView): DrainMarks {
  const { cordon = false, balancerLabel = false } = recordOf(node)?.marks ?? {};
  const { effect } = node.taints.findLast(isDrainTaint) ?? {};
  return { effect, cordons: cordon, leavesBalancers: balancerLabel, isShielded: isShieldedFor(node, "drain") };
}

function drainMarksFor(wish: DrainWish | null): DrainMarks {
  const { fencedAt, softTaint, drainStartedAt, cause, cordons = false } = wish ?? {};
  return {
    effect: fencedAt === undefined ? undefined : effectOf(softTaint === undefined || softTaint.until !== undefined),
    cordons,
    leavesBalancers: drainStartedAt !== undefined,
    // A hook holds its node even while the brake keeps it open. A node whose maintenance is days away may be scaled down.
    isShielded: fencedAt !== undefined || cause === "hook",
  };
}

function leavingTaints(effect: string | undefined, isCordoned: boolean): Taint[] {
  if (effect === undefined) return [];
  const soft = { key: LEAVING_TAINT.key, effect: effectOf(false) };
  if (effect === soft.effect) return [soft];
  return isCordoned ? [LEAVING_TAINT] : [soft, UNCORDONED_TAINT];
}

function taintsWith(ours: readonly Taint[], { taints }: NodeView): Taint[] | undefined {
  const isOurs = (taint: Taint): boolean => isDrainTaint(taint) || isOutdatedTaint(taint);
  const isThere = ({ key, effect }: Taint): boolean =>
    taints.some((each) => each.key === key && each.effect === effect);
  const areRight = taints.filter(isOurs).length === ours.length && ours.every(isThere);
  return areRight ? undefined : [...taints.filter((taint) => !isOurs(taint)), ...ours];
}

function changesTo(current: Labels, wanted: MetadataPatch): MetadataPatch | undefined {
  const changes = Object.entries(wanted).filter(([key, value]) => (current[key] ?? null) !== value);
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

/** Encoding is slow, and nearly every plan wants the record that the Node has. */
const foundStored = new WeakMap<NodeView, DepartureRecord>();

function recordText(node: NodeView, record: DepartureRecord): string {
  const stored = node.annotations[DEPARTURE_ANNOTATION];
  if (stored !== undefined && isDeepStrictEqual(record, foundStored.get(node))) return stored;
  const text = departureFormat.write(record);
  if (text === stored) foundStored.set(node, record);
  return text;
}

/** Undefined if the node is already right. A cordon or a label that someone else had set first stays theirs. */
export function marksPatch(node: NodeView, wishes: Wishes): NodePatch | undefined {
  const present = drainMarksOn(node);
  const drain = wishes.drain === undefined ? present : drainMarksFor(wishes.drain);
  const { rollout = rolloutMarksOn(node), isPaused = isShieldedFor(node, "pause") } = wishes;
  const outdated = takesPodsBack(wishes.drain === undefined ? recordOf(node) : wishes.drain)
    ? rollout.taint && "soft"
    : rollout.taint;

  const isOthersCordon = node.cordoned && !present.cordons && !hasOutdatedCordon(node);
  const isOthersLabel = BALANCER_EXCLUSION_LABEL in node.labels && !present.leavesBalancers;
  const marks = { cordon: drain.cordons && !isOthersCordon, balancerLabel: drain.leavesBalancers && !isOthersLabel };
  const cordonsOutdated = outdated === "cordon" && !isOthersCordon;
  // A zonal shift wants the node cordoned too, and uncordons it when it ends.
  const cordoned = isOthersCordon || (node.cordoned && isShiftedAway(node)) || marks.cordon || cordonsOutdated;

  // On a leaving node, only the leaving taint says which pods are kept off.
  const outdatedTaint = { key: OUTDATED_TAINT_KEY, effect: effectOf(outdated === "hard" && !drain.effect) };
  const taints = taintsWith([...(outdated ? [outdatedTaint] : []), ...leavingTaints(drain.effect, cordoned)], node);
  const labels = isOthersLabel
    ? undefined
    : changesTo(node.labels, { [BALANCER_EXCLUSION_LABEL]: marks.balancerLabel ? "true" : null });
  const annotations = changesTo(node.annotations, {
    ...(wishes.drain !== undefined && {
      [DEPARTURE_ANNOTATION]: wishes.drain && recordText(node, { ...wishes.drain, marks }),
    }),
    [OUTDATED_CORDON_ANNOTATION]: cordonsOutdated
      ? outdatedCordonFormat.write({ v: 1, instanceId: node.instanceId })
      : null,
    ...shieldAnnotations(node, { rollout: rollout.scaleDownDisabled, drain: drain.isShielded, pause: isPaused }),
  });
  const patch = {
    ...(taints && { taints }),
    ...(cordoned !== node.cordoned && { cordoned }),
    ...(labels && { labels }),
    ...(annotations && { annotations }),
  };
  return Object.keys(patch).length > 0 ? patch : undefined;
}

/** Opens a leaving node to pods. Its record keeps only why it is leaving, since when, and what its pods no longer show. */
export function reopening(node: NodeView, moves: DepartureRecord["moves"]): Wishes {
  const record = recordOf(node);
  const rollout = { ...rolloutMarksOn(node), taint: undefined };
  if (record === undefined) return { rollout, drain: null };
  const { v, instanceId, cause, hookOpenedAt, interruption, expendableClaims } = record;
  return { rollout, drain: { v, instanceId, cause, hookOpenedAt, interruption, expendableClaims, moves } };
}
