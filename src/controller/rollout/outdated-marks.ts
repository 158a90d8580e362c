import PQueue from "p-queue";
import { reportFailure } from "../../cache/loop.ts";
import { recordOf } from "../../core/drain/record.ts";
import { marksPatch } from "../../core/marks/patch.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import type { NodePatch } from "../../core/model/ports.ts";
import type { Ask } from "../../core/model/queries.ts";
import { inquire } from "../../core/model/queries.ts";
import { countOf } from "../../core/model/text.ts";
import { earliest } from "../../core/model/time.ts";
import type { ActiveRollout } from "../../core/rollout/active-rollout.ts";
import { hasRolloutMarks, NO_MARKS, type RolloutMarks } from "../../core/rollout/marks.ts";
import type { MarksPlan } from "../../core/rollout/marks-plan.ts";
import { planMarks, stuckPods } from "../../core/rollout/marks-plan.ts";
import { throwFirstFailure } from "../../runtime/batcher.ts";
import { Listeners } from "../../runtime/listeners.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { soonAtMs } from "../leader/deps.ts";
import { capacities } from "../leader/groups.ts";
import type { ActiveRollouts } from "./active-rollouts.ts";

/** Few enough that a Spot fence is never stuck behind thousands of these. */
const PATCHES_AT_ONCE = 8;
/** Drains wait for these marks. */
const DELAY_MS_PER_NODE = 0.1;

function summaryOf({ groupName, outdated }: ActiveRollout, { effects, wanted }: MarksPlan): string | undefined {
  const effect = effects.get(groupName);
  if (effect === undefined) return undefined;
  const { hard, softened } = effect;
  const others = outdated.filter(({ zone = "" }) => !softened.has(zone)).map(({ name }) => wanted.get(name)?.taint);
  const standIn = others.includes("cordon") ? "a cordon" : others.includes("soft") && "PreferNoSchedule";
  const standIns = standIn ? `, or ${standIn} where a DaemonSet does not tolerate that` : "";
  const exceptions =
    softened.size > 0
      ? `, but PreferNoSchedule in ${[...softened.keys()].join(", ")} where pods had nowhere to go`
      : "";
  return hard ? `NoSchedule${standIns}${exceptions}` : "PreferNoSchedule";
}

/** Keeps the outdated taint, its cordon and the scale-down annotation on the nodes that should have them, and off all others. */
export class OutdatedMarks {
  readonly changed = new Listeners<[]>();
  readonly #deps: LeaderDeps;
  readonly #rollouts: ActiveRollouts;
  readonly #reconciler: Reconciler<"marks">;
  /** Every change to any Node has them all looked at again, and few of them have changed. */
  readonly #foundRight = new WeakMap<NodeView, RolloutMarks>();
  #plan: MarksPlan = { wanted: new Map(), effects: new Map() };
  #isStale = true;
  #mayHaveMarks = true;
  #taintingSinceMs: number | undefined;

  constructor(rollouts: ActiveRollouts, deps: LeaderDeps) {
    const { signal, nodes, inventory } = deps;
    this.#deps = deps;
    this.#rollouts = rollouts;
    this.#reconciler = new Reconciler(deps, {
      reconcile: () => this.#reconcile(),
      onError: (_, error, failures) => reportFailure(deps, error, failures),
    });
    rollouts.changed.add(this.#soon, signal);
    inventory.becameKnown.add(this.#soon, signal);
    inventory.groupChanged.add(this.#soon, signal);
    inventory.instanceChanged.add(this.#soon, signal);
    nodes.changed.add((_, after) => {
      this.#mayHaveMarks ||= after !== undefined && hasRolloutMarks(after);
      if (this.#mayHaveMarks || this.#plan.effects.size > 0) this.#soon();
    }, signal);
    this.#soon();
  }

  /** Set while some node lacks the taint that it should have. Up to date with every change seen so far. */
  taintingSinceMs(): number | undefined {
    const { nodes, cache, clock } = this.#deps;
    if (!this.#isStale || !nodes.known) return this.#taintingSinceMs;
    if (!this.#rollouts.isAnyUnderWay) return undefined;
    const rollouts = this.#rollouts.current(this.#soon);
    const isTainting = rollouts === "pending" || this.#lacksTaints(this.#planFor(rollouts, inquire(cache).ask));
    return isTainting ? (this.#taintingSinceMs ?? clock.now()) : undefined;
  }

  readonly #soon = (): void => {
    this.#isStale = true;
    this.#reconciler.enqueue("marks", soonAtMs(this.#deps, DELAY_MS_PER_NODE));
  };

  #reconcile(): number | undefined {
    const { nodes, inventory, cache, clock } = this.#deps;
    this.#isStale = false;
    // A plan made before the groups are listed has no outdated nodes in it, and would take every mark off.
    if (!nodes.known || !inventory.known) return undefined;
    const mayNeedCleaning = this.#mayHaveMarks || this.#plan.effects.size > 0;
    if (!this.#rollouts.isAnyUnderWay && !mayNeedCleaning) return undefined;

    const rollouts = this.#rollouts.current(this.#soon);
    if (rollouts !== "pending") {
      const plan = cache.decide(this.#soon, (ask) => this.#planFor(rollouts, ask));
      this.#reportChanges(rollouts, plan);
      this.#plan = plan;
      const wrong = nodes.all().filter((node) => this.#patchFor(node, plan) !== undefined);
      this.#mayHaveMarks = nodes.all().some(hasRolloutMarks);
      if (wrong.length > 0) this.#reconciler.start("marks", "patch", () => this.#patchAll(wrong));
    }
    const isTainting = rollouts === "pending" || this.#lacksTaints(this.#plan);
    this.#taintingSinceMs = isTainting ? (this.#taintingSinceMs ?? clock.now()) : undefined;
    this.changed.emit();
    return earliest(this.#plan.effects.values().map(({ wakeAtMs }) => wakeAtMs));
  }

  #planFor(rollouts: readonly ActiveRollout[], ask: Ask): MarksPlan {
    const {
      clock,
      policy: { roomTimeoutMs },
    } = this.#deps;
    const nowMs = clock.now();
    const stuck = rollouts.length > 0 ? stuckPods(ask, roomTimeoutMs, nowMs) : [];
    const capacityComing =
      stuck.length > 0 && [...capacities(this.#deps).values()].some((each) => each.shortfall + each.joining > 0);
    // Asked while the taint is still soft, so that the answer is there when it hardens.
    const daemonSets = rollouts.some(({ outdated }) => outdated.length > 0) ? ask("daemonSets") : [];
    const { effects } = this.#plan;
    return planMarks({ rollouts, stuck, capacityComing, roomTimeoutMs, daemonSets, ask, effects }, nowMs);
  }

  #lacksTaints(plan: MarksPlan): boolean {
    return plan.wanted.entries().some(([name, { taint }]) => {
      const node = taint && this.#deps.nodes.named(name);
      const patch = node && this.#patchFor(node, plan);
      return patch && (patch.taints !== undefined || patch.cordoned === true);
    });
  }

  #reportChanges(rollouts: readonly ActiveRollout[], plan: MarksPlan): void {
    for (const rollout of rollouts) {
      const { groupName: group, outdated } = rollout;
      const [before, after] = [this.#plan, plan].map((each) => summaryOf(rollout, each));
      if (outdated.length === 0 || after === before) continue;
      const text = `the taint on ${countOf(outdated.length, "outdated node")} of ${group} is ${after}`;
      this.#deps.report({ event: "OutdatedTaint", group, text });
    }
  }

  /** A node that is held by its hook is left alone: it takes no pods, and is about to go. */
  #patchFor(node: NodeView, { wanted }: MarksPlan): NodePatch | undefined {
    const isHeld =
      recordOf(node)?.cause === "hook" || this.#deps.hooks.open(node.instanceId ?? "", "terminate").length > 0;
    const rollout = wanted.get(node.name) ?? (hasRolloutMarks(node) ? NO_MARKS : undefined);
    if (isHeld || rollout === undefined) return undefined;
    const { taint, scaleDownDisabled } = this.#foundRight.get(node) ?? {};
    if (taint === rollout.taint && scaleDownDisabled === rollout.scaleDownDisabled) return undefined;
    const patch = marksPatch(node, { rollout });
    if (patch === undefined) this.#foundRight.set(node, rollout);
    return patch;
  }

  async #patchAll(wrong: readonly NodeView[]): Promise<void> {
    const { nodes, signal } = this.#deps;
    const queue = new PQueue({ concurrency: PATCHES_AT_ONCE });
    const patchOne = async (name: string): Promise<void> => {
      const node = nodes.named(name);
      const patch = node && this.#patchFor(node, this.#plan);
      if (node && patch && !signal.aborted) await nodes.patch(node, patch);
    };
    throwFirstFailure(await Promise.allSettled(wrong.map(({ name }) => queue.add(() => patchOne(name)))));
  }
}
