import { mayHaveOperator } from "../drain/cordon.ts";
import type { DaemonSetView, NodeView } from "../model/cluster.ts";
import type { Ask, Looked } from "../model/queries.ts";
import { timingMs } from "../model/timings.ts";
import { wouldShutOut } from "../scheduling/daemon-sets.ts";
import { volumePlacementsOf } from "../scheduling/fits.ts";
import type { ActiveRollout } from "./active-rollout.ts";
import type { RolloutMarks } from "./marks.ts";
import { NO_MARKS, OUTDATED_TAINT_KEY, rolloutMarksOn, withoutOutdatedCordon } from "./marks.ts";
import type { StuckPod, TaintEffect, TaintEffectFacts } from "./taint-effect.ts";
import { taintEffectOf } from "./taint-effect.ts";
export interface MarksFacts extends Pick<TaintEffectFacts, "stuck" | "capacityComing" | "roomTimeoutMs"> {
  rollouts: readonly ActiveRollout[];
  daemonSets: Looked<readonly DaemonSetView[]>;
  ask: Ask;
  /** By group, as the last plan left them. */
  effects: ReadonlyMap<string, TaintEffect>;
}

export interface MarksPlan {
  /** By node name. A node that is not here should have no marks. */
  wanted: ReadonlyMap<string, RolloutMarks>;
  effects: ReadonlyMap<string, TaintEffect>;
}

/** Every change to any Node plans them all again, and few of them have changed. */
const judged = new WeakMap<NodeView, { daemonSets: readonly DaemonSetView[]; isShutOut: boolean }>();

function shutsOutDaemonSet(node: NodeView, daemonSets: readonly DaemonSetView[]): boolean {
  const known = judged.get(node);
  if (known?.daemonSets === daemonSets) return known.isShutOut;
  const isShutOut = wouldShutOut(daemonSets, node, [OUTDATED_TAINT_KEY]);
  judged.set(node, { daemonSets, isShutOut });
  return isShutOut;
}

/** Each costs a watch. */
const MOST_CORDONS = 50;

/**
 * NoSchedule, unless that would keep a DaemonSet off. A cordon would not, but it has operators restart their pods. So it
 * closes only a failed node that has no such pod, and a sound node makes do with PreferNoSchedule.
 */
function closingTaint(
  node: NodeView,
  { haveFailed, outdated }: ActiveRollout,
  { daemonSets, ask }: MarksFacts,
): RolloutMarks["taint"] {
  const { taint = "soft" } = rolloutMarksOn(node);
  const isShutOut = typeof daemonSets === "object" ? shutsOutDaemonSet(node, daemonSets) : undefined;
  if (isShutOut === false) return "hard";
  if (!haveFailed) return isShutOut || taint !== "hard" ? "soft" : "hard";
  if (taint === "cordon") return taint;
  const pods = isShutOut && outdated.length <= MOST_CORDONS && ask("pods", { on: "node", nodeName: node.name });
  return typeof pods === "object" && !pods.some(mayHaveOperator) ? "cordon" : "hard";
}

/** Which nodes should have the outdated taint, with which effect, and which should be kept from scale-down. */
export function planMarks(facts: MarksFacts, nowMs: number): MarksPlan {
  const wanted = new Map<string, RolloutMarks>();
  const effects = new Map<string, TaintEffect>();
  const want = (name: string, marks: Partial<RolloutMarks>): unknown =>
    wanted.set(name, { ...(wanted.get(name) ?? NO_MARKS), ...marks });
  for (const rollout of facts.rollouts) {
    const softened = facts.effects.get(rollout.groupName)?.softened ?? new Map();
    const outdated = rollout.outdated.map(withoutOutdatedCordon);
    const effect = taintEffectOf({ ...facts, rollout: { ...rollout, outdated }, softened }, nowMs);
    effects.set(rollout.groupName, effect);
    for (const node of rollout.outdated) {
      const isClosed = effect.hard && !effect.softened.has(node.zone ?? "");
      want(node.name, { taint: isClosed ? closingTaint(node, rollout, facts) : "soft" });
    }
    for (const { name } of rollout.scaleDownDisabled) want(name, { scaleDownDisabled: true });
  }
  return { wanted, effects };
}

/** Pods stuck in their thousands are stuck for few reasons. */
const MOST_STUCK_PODS = 100;

/** One for each owner, except that each pod with a volume is a case of its own. */
export function stuckPods(ask: Ask, roomTimeoutMs: number, nowMs: number): StuckPod[] {
  const pending = ask("pods", { on: "no-node" });
  const stuck = (typeof pending === "string" ? [] : pending).filter(
    ({ unschedulable, stopping }) => unschedulable && !stopping,
  );
  const oneEach = new Map(
    stuck
      .toSorted((a, b) => b.createdAtMs - a.createdAtMs)
      .map((pod) => [pod.claimNames.length > 0 ? pod.uid : (pod.owner ?? pod).uid, pod]),
  );
  return [...oneEach.values()].slice(0, MOST_STUCK_PODS).flatMap((pod) => {
    const sinceMs = pod.unschedulable?.sinceMs ?? nowMs;
    // Most are scheduled within moments, and their volumes need never be read.
    const volumePlacements =
      nowMs >= sinceMs + timingMs("softening", { roomTimeoutMs }) ? volumePlacementsOf(pod, ask) : [];
    return volumePlacements === "pending" ? [] : [{ pod, sinceMs, volumePlacements }];
  });
}
