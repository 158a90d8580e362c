import PQueue from "p-queue";
import type { NodeView, PodView, Selector } from "../../core/cluster.ts";
import { recordOf } from "../../core/drain/record.ts";
import { firmnessOf, patienceMs, type StuckPod } from "../../core/rollout/firmness.ts";
import { hasRolloutMarks, NO_MARKS, type RolloutMarks, rolloutPatch } from "../../core/rollout/marks.ts";
import type { Turnover } from "../../core/rollout/turnover.ts";
import { countOf } from "../../core/text.ts";
import { MINUTE_MS } from "../../core/time.ts";
import { throwFirstFailure } from "../../runtime/batcher.ts";
import { Effects } from "../../runtime/effects.ts";
import { Listeners } from "../../runtime/listeners.ts";
import { Wakeups } from "../../runtime/wakeups.ts";
import { reportFailure } from "../context.ts";
import { Lookups } from "../lookups.ts";
import type { OnDemand } from "../on-demand.ts";
import { capacities, type World } from "../world.ts";
import type { Turnovers } from "./turnovers.ts";

/** Few enough that a Spot fence is never stuck behind thousands of these. */
const PATCHES_AT_ONCE = 8;
/** A pass looks at every node, so it runs less often as they grow many. */
const DELAY_MS_PER_NODE = 0.1;
/** Pods stuck in their thousands are stuck for few reasons. */
const MOST_STUCK_PODS = 100;

/** Keeps the outdated taint and the scale-down shield on the nodes that should have them, and off all others. */
export class OutdatedMarks {
  readonly changed = new Listeners<[]>();
  readonly #world: World;
  readonly #turnovers: Turnovers;
  readonly #pendingPods: OnDemand<PodView>;
  readonly #placements: Lookups<Selector[]>;
  readonly #wakeups: Wakeups<"pass">;
  readonly #effects: Effects;
  /** By group, then by zone. */
  #softened = new Map<string, ReadonlyMap<string, number>>();
  #summaries = new Map<string, string>();
  /** By node name. */
  #wanted = new Map<string, RolloutMarks>();
  #isStale = true;
  #mayHaveMarks = true;
  #taintingSinceMs: number | undefined;

  constructor(turnovers: Turnovers, pendingPods: OnDemand<PodView>, world: World) {
    const { clock, signal, nodes, inventory } = world;
    this.#world = world;
    this.#turnovers = turnovers;
    this.#pendingPods = pendingPods;
    this.#placements = new Lookups(world, { freshForMs: 10 * MINUTE_MS, patienceMs: 0 });
    this.#wakeups = new Wakeups(clock, signal, () => this.#pass());
    this.#effects = new Effects({
      clock,
      wake: (atMs) => this.#wakeups.wake("pass", atMs),
      onError: (_, error, failures) => reportFailure(world, error, failures),
    });
    inventory.groupChanged.add(this.#soon, signal);
    inventory.instanceChanged.add(this.#soon, signal);
    nodes.changed.add((_, after) => {
      this.#mayHaveMarks ||= after !== undefined && hasRolloutMarks(after);
      if (this.#mayHaveMarks || this.#summaries.size > 0) this.#soon();
    }, signal);
    this.#soon();
  }

  /** Set while some node lacks the taint that it should have. Up to date with every change seen so far. */
  taintingSinceMs(): number | undefined {
    if (this.#isStale) this.#pass();
    return this.#taintingSinceMs;
  }

  readonly #soon = (): void => {
    const { clock, nodes } = this.#world;
    this.#isStale = true;
    this.#wakeups.wake("pass", clock.now() + Math.floor((nodes.mirror.items?.size ?? 0) * DELAY_MS_PER_NODE));
  };

  #pass(): void {
    const { nodes, inventory, clock } = this.#world;
    this.#isStale = false;
    const isUnderWay = this.#turnovers.isAnyUnderWay;
    if (!isUnderWay) this.#pendingPods.release(this.#soon);
    if (!nodes.known || (!isUnderWay && !(inventory.known && (this.#mayHaveMarks || this.#summaries.size > 0)))) return;

    const turnovers = this.#turnovers.current(this.#soon);
    let isTainting = turnovers === "pending";
    if (turnovers !== "pending") {
      this.#plan(turnovers);
      const all = nodes.all();
      const wrong = all.filter((node) => this.#patchFor(node) !== undefined);
      this.#mayHaveMarks = all.some(hasRolloutMarks);
      isTainting = wrong.some((node) => this.#wanted.get(node.name)?.taint && this.#patchFor(node)?.taints);
      if (wrong.length > 0) this.#effects.start("patch", () => this.#patchAll(wrong));
    }
    if (isTainting === (this.#taintingSinceMs !== undefined)) return;
    this.#taintingSinceMs = isTainting ? clock.now() : undefined;
    this.changed.emit();
  }

  #plan(turnovers: readonly Turnover[]): void {
    const { clock, policy, report } = this.#world;
    const { roomTimeoutMs } = policy;
    const stuck = turnovers.length > 0 ? this.#stuckPods() : [];
    const capacityComing =
      stuck.length > 0 && [...capacities(this.#world).values()].some((each) => each.shortfall + each.joining > 0);
    const before = { softened: this.#softened, summaries: this.#summaries };
    this.#wanted = new Map();
    this.#softened = new Map();
    this.#summaries = new Map();
    for (const turnover of turnovers) {
      const { groupName: group, outdated, shielded } = turnover;
      const facts = {
        turnover,
        stuck,
        capacityComing,
        roomTimeoutMs,
        softened: before.softened.get(group) ?? new Map(),
      };
      const { hard, softened, wakeAtMs } = firmnessOf(facts, clock.now());
      this.#softened.set(group, softened);
      this.#wakeups.wake("pass", wakeAtMs);
      for (const { name, zone = "" } of outdated)
        this.#want(name, { taint: hard && !softened.has(zone) ? "hard" : "soft" });
      for (const { name } of shielded) this.#want(name, { shield: true });

      const exceptions =
        softened.size > 0 ? `, but soft in ${[...softened.keys()].join(", ")} where pods had nowhere to go` : "";
      const summary = hard ? `hard${exceptions}` : "soft";
      this.#summaries.set(group, summary);
      if (outdated.length > 0 && summary !== before.summaries.get(group)) {
        report({
          event: "OutdatedTaint",
          group,
          text: `the taint on ${countOf(outdated.length, "outdated node")} of ${group} is ${summary}`,
        });
      }
    }
  }

  #want(nodeName: string, marks: Partial<RolloutMarks>): void {
    this.#wanted.set(nodeName, { ...(this.#wanted.get(nodeName) ?? NO_MARKS), ...marks });
  }

  #stuckPods(): StuckPod[] {
    const { cluster, clock, policy } = this.#world;
    const pending = this.#pendingPods.look(this.#soon);
    const stuck = (typeof pending === "string" ? [] : pending).filter(
      ({ unschedulable, stopping }) => unschedulable && !stopping,
    );
    const oneEach = new Map(
      stuck
        .toSorted((a, b) => b.createdAtMs - a.createdAtMs)
        .map((pod) => [pod.claimNames.length > 0 ? pod.uid : (pod.owner ?? pod).uid, pod]),
    );
    return [...oneEach.values()].slice(0, MOST_STUCK_PODS).flatMap((pod) => {
      const sinceMs = pod.unschedulable?.sinceMs ?? clock.now();
      // Most are scheduled within moments, and their volumes need never be read.
      const isRipe = clock.now() >= sinceMs + patienceMs(policy.roomTimeoutMs);
      const answers = (isRipe ? pod.claimNames : []).map((name) => {
        const read = async (): Promise<Selector[]> => {
          const volumeName = (await cluster.claim(pod.namespace, name))?.volumeName;
          return volumeName === undefined ? [] : cluster.volumePlacement(volumeName);
        };
        return this.#placements.get(`${pod.namespace}/${name}`, read, this.#soon);
      });
      return answers.includes("pending")
        ? []
        : [{ pod, sinceMs, volumePlacements: answers.filter((each) => typeof each === "object") }];
    });
  }

  /** A node that is held by its hook is left alone: it takes no pods, and is about to go. */
  #patchFor(node: NodeView): ReturnType<typeof rolloutPatch> {
    const isHeld =
      recordOf(node)?.cause === "hook" || this.#world.hooks.open(node.instanceId ?? "", "terminate").length > 0;
    return isHeld ? undefined : rolloutPatch(node, this.#wanted.get(node.name) ?? NO_MARKS);
  }

  async #patchAll(wrong: readonly NodeView[]): Promise<void> {
    const { nodes, signal } = this.#world;
    const queue = new PQueue({ concurrency: PATCHES_AT_ONCE });
    const outcomes = await Promise.allSettled(
      wrong.map(({ name }) =>
        queue.add(async () => {
          const node = nodes.named(name);
          const patch = node && this.#patchFor(node);
          if (node && patch && !signal.aborted) await nodes.patch(node, patch);
        }),
      ),
    );
    throwFirstFailure(outcomes);
  }
}
