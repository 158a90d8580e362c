import { admit, type GroupOutlook, replacementTurns } from "../../core/admission.ts";
import type { NodeView } from "../../core/cluster.ts";
import { expiresAtMs, mostUrgent } from "../../core/drain/interruptions.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { Interruption } from "../../core/notices.ts";
import { Wakeups } from "../../runtime/wakeups.ts";
import type { JoinWatch } from "../join-watch.ts";
import { capacities, type World } from "../world.ts";
import { Budgets } from "./budgets.ts";
import { Departure, type DrainWorld } from "./departure.ts";
import { reasonsOf } from "./reasons.ts";
import { Tidier } from "./tidier.ts";

/** Admission sorts every departure, so it runs less often as they grow many. */
const ADMISSION_DELAY_MS_PER_DEPARTURE = 0.05;

/** Every instance that is leaving. Wakes each when something it depends on changes, and admits them to drain. */
export class Departures {
  readonly #departures = new Map<string, Departure>();
  /** Notices that no Node's record holds yet, and who waits to hear that one does. */
  readonly #unrecorded = new Map<string, { interruption: Interruption; onRecorded: (() => void)[] }>();
  readonly #world: DrainWorld;
  readonly #joins: JoinWatch;
  readonly #passes: Wakeups<string>;
  readonly #admissions: Wakeups<"admit">;
  readonly #tidier: Tidier;

  constructor(world: World, joins: JoinWatch) {
    const { clock, signal, nodes, inventory, hooks } = world;
    const wake = (instanceId: string, atMs?: number): void => this.#passes.wake(instanceId, atMs);
    this.#joins = joins;
    this.#passes = new Wakeups(clock, signal, (instanceId) => this.#pass(instanceId));
    this.#admissions = new Wakeups(clock, signal, () => this.#admit());
    this.#world = {
      ...world,
      wake,
      budgets: new Budgets(world, wake, (namespace) => this.#wakeDraining(namespace)),
      othersWaiting: (instanceId) => this.#othersWaiting(instanceId),
    };
    this.#tidier = new Tidier(this.#world, (instanceId) => this.#isLeaving(instanceId));

    const onInstance = (instanceId: string): void => {
      wake(instanceId);
      this.#admitSoon();
    };
    hooks.changed.add(onInstance, signal);
    inventory.instanceChanged.add(onInstance, signal);
    inventory.groupChanged.add(() => this.#admitSoon(), signal);
    joins.changed.add(() => this.#admitSoon(), signal);
    nodes.changed.add((before, after) => this.#onNode(before, after), signal);
    for (const instanceId of hooks.instanceIds()) wake(instanceId);
    for (const node of nodes.all()) this.#onNode(undefined, node);
  }

  all(): Departure[] {
    return [...this.#departures.values()];
  }

  /** Resolves once the notice would outlive a crash, or has nothing left to ask. */
  interrupt(instanceId: string, interruption: Interruption): Promise<void> {
    return new Promise((resolve) => {
      const known = this.#unrecorded.get(instanceId);
      this.#unrecorded.set(instanceId, {
        interruption: mostUrgent([known?.interruption, interruption]) ?? interruption,
        onRecorded: [...(known?.onRecorded ?? []), resolve],
      });
      this.#passes.wake(instanceId);
    });
  }

  #isLeaving(instanceId: string): boolean {
    return reasonsOf(instanceId, this.#unrecorded.get(instanceId)?.interruption, this.#world) !== undefined;
  }

  #onNode(before: NodeView | undefined, after: NodeView | undefined): void {
    const node = after ?? before;
    if (node === undefined) for (const instanceId of this.#departures.keys()) this.#passes.wake(instanceId);
    const instanceId = node?.instanceId;
    if (instanceId !== undefined && (this.#departures.has(instanceId) || (after && this.#tidier.concerns(after)))) {
      this.#passes.wake(instanceId);
    }
    if (before?.ready !== after?.ready) this.#admitSoon();
  }

  #pass(instanceId: string): void {
    const unrecorded = this.#unrecorded.get(instanceId);
    const reasons = reasonsOf(instanceId, unrecorded?.interruption, this.#world);
    const node = this.#world.nodes.of(instanceId);
    const recordedAtMs = node && recordOf(node)?.interruption?.at;
    const hasNoNode = this.#world.nodes.known && node === undefined;
    if (unrecorded && (hasNoNode || recordedAtMs === reasons?.interruption?.atMs || reasons === undefined)) {
      this.#unrecorded.delete(instanceId);
      for (const resolve of unrecorded.onRecorded) resolve();
    }

    const known = this.#departures.get(instanceId);
    if (reasons === undefined) {
      known?.end();
      if (this.#departures.delete(instanceId)) this.#admitSoon();
      this.#tidier.tidy(instanceId);
      return;
    }
    const departure = known ?? new Departure(instanceId, reasons, this.#world);
    this.#departures.set(instanceId, departure);
    const gist = (): string => JSON.stringify([departure.candidate, this.#standing(departure)]);
    const before = known && gist();
    departure.pass(reasons);
    if (gist() !== before) this.#admitSoon();
    const overAtMs = reasons.interruption ? expiresAtMs(reasons.interruption) : 0;
    if (overAtMs > this.#world.clock.now()) this.#passes.wake(instanceId, overAtMs);
  }

  #standing({ plan, node, pods }: Departure): "scheduled" | "fenced" | "unready" {
    if (plan.phase === "scheduled") return "scheduled";
    return node !== undefined && isFenced(node) && pods?.mirror.items !== undefined ? "fenced" : "unready";
  }

  #wakeDraining(namespace: string | undefined): void {
    for (const { instanceId, candidate, pods } of this.#departures.values()) {
      const isConcerned = candidate.draining && pods?.mirror.items?.values().some((pod) => pod.namespace === namespace);
      if (namespace === undefined || isConcerned) this.#passes.wake(instanceId);
    }
  }

  #othersWaiting(instanceId: string): boolean {
    const { hooks, inventory } = this.#world;
    return (
      hooks.all().some((tracked) => tracked.state === "open" && tracked.instanceId !== instanceId) ||
      // These are still leaving their balancers; their hooks are yet to open.
      inventory.instances().some(({ state, groupName }) => state === "Terminating" && inventory.isOurs(groupName))
    );
  }

  #admitSoon(): void {
    const delayMs = Math.floor(this.#departures.size * ADMISSION_DELAY_MS_PER_DEPARTURE);
    this.#admissions.wake("admit", this.#world.clock.now() + delayMs);
  }

  #admit(): void {
    if (this.#departures.size === 0) return;
    const { nodes, policy, clock } = this.#world;
    const groups = new Map<string, GroupOutlook>();
    for (const [name, capacity] of capacities(this.#world)) {
      groups.set(name, { ...capacity, failingToJoin: this.#joins.isFailing(name) });
    }
    const { fenced = [], scheduled = [] } = Object.groupBy(this.all(), (departure) => this.#standing(departure));
    const facts = {
      candidates: fenced.map(({ candidate }) => candidate),
      groups,
      nodeCount: nodes.mirror.items?.size ?? 0,
    };
    const { decisions, wakeAtMs } = admit(facts, policy, clock.now());
    for (const departure of fenced) {
      const decision = decisions.get(departure.instanceId) ?? departure.admission;
      const hasChanged = JSON.stringify(decision) !== JSON.stringify(departure.admission);
      departure.admission = decision;
      if (decision === "admitted") departure.candidate.draining = true;
      if (hasChanged || departure.candidate.hostsController) this.#passes.wake(departure.instanceId);
    }

    const replaceable = scheduled.filter(({ reasons }) => reasons.replaceable !== "no");
    const wanting = replaceable.map(({ candidate }) => ({ ...candidate, groupName: candidate.groupName ?? "" }));
    for (const instanceId of replacementTurns(wanting, groups)) {
      const departure = this.#departures.get(instanceId);
      if (departure === undefined || departure.hasReplacementTurn) continue;
      departure.hasReplacementTurn = true;
      this.#passes.wake(instanceId);
    }
    this.#admissions.wake("admit", wakeAtMs);
  }
}
