import type { NodeView } from "../../core/cluster.ts";
import { expiresAtMs, mostUrgent } from "../../core/drain/interruptions.ts";
import { hasDepartureMarks } from "../../core/drain/marks.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { Interruption } from "../../core/notices.ts";
import { REQUEST_ANNOTATION } from "../../core/rollout/state.ts";
import { Wakeups } from "../../runtime/wakeups.ts";
import type { World } from "../world.ts";
import { Admissions, type Advisers } from "./admissions.ts";
import { Budgets } from "./budgets.ts";
import { Departure, type DrainWorld } from "./departure.ts";
import { Neighbourhood } from "./neighbourhood.ts";
import { reasonsOf } from "./reasons.ts";
import { Tidier } from "./tidier.ts";
import { Traffic } from "./traffic.ts";

/** Every instance that is leaving. Wakes each when something it depends on changes. */
export class Departures {
  readonly #departures = new Map<string, Departure>();
  /** Notices that no Node's record holds yet, and who waits to hear that one does. */
  readonly #unrecorded = new Map<string, { interruption: Interruption; onRecorded: (() => void)[] }>();
  /** Instances whose Node carries a command's request, which a change of the group's tag can make or unmake. */
  readonly #requested = new Set<string>();
  readonly #world: DrainWorld;
  readonly #passes: Wakeups<string>;
  readonly #admissions: Admissions;
  readonly #tidier: Tidier;

  constructor(world: World, advisers: Advisers) {
    const { clock, signal, nodes, inventory, hooks } = world;
    const wake = (instanceId: string, atMs?: number): void => this.#passes.wake(instanceId, atMs);
    this.#passes = new Wakeups(clock, signal, (instanceId) => this.#pass(instanceId));
    this.#admissions = new Admissions(this.#departures, advisers, world);
    this.#world = {
      ...world,
      wake,
      budgets: new Budgets(world, wake, (namespace) => this.#wakeDraining(namespace)),
      neighbourhood: new Neighbourhood(world),
      traffic: new Traffic(world, (instanceId) => this.#departures.get(instanceId)?.plan.phase === "traffic"),
      outlook: () => this.#admissions.outlook,
      othersWaiting: (instanceId) => this.#othersWaiting(instanceId),
    };
    this.#tidier = new Tidier(this.#world, (instanceId) => this.#isLeaving(instanceId));

    const onInstance = (instanceId: string): void => {
      wake(instanceId);
      this.#admissions.soon();
    };
    hooks.changed.add(onInstance, signal);
    inventory.instanceChanged.add(onInstance, signal);
    inventory.groupChanged.add(() => {
      for (const instanceId of this.#requested) wake(instanceId);
    }, signal);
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
    if (instanceId !== undefined) {
      if (after && REQUEST_ANNOTATION in after.annotations) this.#requested.add(instanceId);
      else this.#requested.delete(instanceId);
      const isOfInterest = this.#departures.has(instanceId) || this.#requested.has(instanceId);
      if (isOfInterest || (after && hasDepartureMarks(after))) this.#passes.wake(instanceId);
    }
    if (before?.ready !== after?.ready) this.#admissions.soon();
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
      if (this.#departures.delete(instanceId)) this.#admissions.soon();
      this.#tidier.tidy(instanceId);
      return;
    }
    const departure = known ?? new Departure(instanceId, reasons, this.#world);
    this.#departures.set(instanceId, departure);
    departure.pass(reasons);
    this.#admissions.notice(departure);
    const overAtMs = reasons.interruption ? expiresAtMs(reasons.interruption) : 0;
    if (overAtMs > this.#world.clock.now()) this.#passes.wake(instanceId, overAtMs);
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
}
