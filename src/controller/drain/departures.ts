import { reportFailure } from "../../cache/loop.ts";
import { CONTROLS } from "../../core/controls/controls.ts";
import { expiresAtMs, mostUrgent } from "../../core/drain/interruptions.ts";
import { hasDepartureMarks } from "../../core/drain/marks.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { Blocker } from "../../core/model/blockers.ts";
import type { BudgetView, NodeView, PodView } from "../../core/model/cluster.ts";
import { isBeforeTerminateHook, isStaying } from "../../core/model/fleet.ts";
import type { Interruption } from "../../core/model/notices.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { REQUEST_ANNOTATION } from "../../core/rollout/state.ts";
import { sleep } from "../../runtime/clock.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import { AppWatch } from "../history/app-watch.ts";
import { Summaries } from "../history/summaries.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { Budgets } from "./budgets.ts";
import { Departure } from "./departure.ts";
import type { DrainDeps } from "./deps.ts";
import { Disruptions, OPERATOR_REACTS_WITHIN_MS } from "./disruptions.ts";
import { type Advisers, DrainQueue } from "./drain-queue.ts";
import { Moves } from "./moves.ts";
import { NodeConditions } from "./node-conditions.ts";
import { ReleasedNodes } from "./released-nodes.ts";
import { currentTrigger } from "./trigger.ts";
import { UncordonReconciler } from "./uncordon.ts";

/** A change to one replica concerns every node that has another, so a mass drain would plan thousands of times a second. */
const REPLAN_GAP_PER_NODE_MS = 3;
const LONGEST_REPLAN_GAP_MS = 500;

/** Every instance that is leaving. Wakes each when something it depends on changes. */
export class Departures {
  readonly #departures = new Map<string, Departure>();
  /** Notices that no Node's record holds yet, and who waits to hear that one does. */
  readonly #unrecorded = new Map<string, { interruption: Interruption; onRecorded: (() => void)[] }>();
  /** Instances whose Node carries a command's request, which a change of the group's tag can make or unmake. */
  readonly #requested = new Set<string>();
  readonly #deps: DrainDeps;
  readonly #reconciler: Reconciler<string>;
  readonly #drainQueue: DrainQueue;
  readonly #uncordon: UncordonReconciler;
  readonly #released: ReleasedNodes;

  constructor(deps: LeaderDeps, advisers: Advisers) {
    const { clock, signal, nodes, inventory, hooks } = deps;
    const wake = (instanceId: string): void => this.#reconciler.enqueue(instanceId);
    this.#reconciler = new Reconciler(deps, {
      reconcile: (instanceId) => this.#reconcile(instanceId),
      onError: (instanceId, error, failures) =>
        reportFailure(deps, error, failures, { instanceId, node: nodes.of(instanceId) }),
    });
    const budgets = new Budgets(deps, wake, (changed) => {
      this.#wakeDraining(changed);
      this.#drainQueue.soon();
    });
    this.#drainQueue = new DrainQueue(this.#departures, { ...advisers, budgets }, deps);
    const disruptions = new Disruptions(clock);
    const summaries = new Summaries(advisers.verdicts, deps);
    this.#deps = {
      ...deps,
      reconciler: this.#reconciler,
      budgets,
      moves: new Moves(deps),
      verdicts: advisers.verdicts,
      conditions: new NodeConditions(
        {
          isLeaving: (instanceId) => this.#isLeaving(instanceId),
          isPatching: (instanceId) => this.#reconciler.isRunning(instanceId, "mark"),
        },
        deps,
      ),
      disruptions,
      summaries,
      apps: new AppWatch(summaries, (pod) => disruptions.of(pod) === "evicted", deps),
      surges: new Disruptions(clock),
      cordons: new Disruptions(clock),
      noteCordon: (pods) => this.#noteCordon(pods),
      outlook: () => this.#drainQueue.outlook,
      replanGapMs: () => Math.min(LONGEST_REPLAN_GAP_MS, this.#departures.size * REPLAN_GAP_PER_NODE_MS),
      isShort: (groupName) => this.#isShort(groupName),
      hasBegunToLeave: (instanceId) => this.#departures.get(instanceId)?.status.phase === "traffic",
      othersWaiting: (instanceId) => this.#othersWaiting(instanceId),
    };
    this.#uncordon = new UncordonReconciler(this.#deps, (instanceId) => this.#isLeaving(instanceId));
    this.#released = new ReleasedNodes(this.#deps, (instanceId) => this.#isLeaving(instanceId));

    const onInstance = (instanceId: string): void => {
      wake(instanceId);
      this.#drainQueue.soon();
    };
    hooks.changed.add(onInstance, signal);
    advisers.verdicts.changed.add(() => this.#wakeDraining(undefined), signal);
    deps.lease.changed.add((key) => key === CONTROLS.key && this.#wakeDraining(undefined), signal);
    inventory.instanceChanged.add(onInstance, signal);
    inventory.groupChanged.add(() => {
      for (const instanceId of this.#requested) wake(instanceId);
      // A tag can lift a hold, and retention decides what the deadline does.
      for (const departure of this.#departures.values())
        if (departure.status.blockers.some(({ kind }) => kind !== "slot")) departure.wakeSoon();
    }, signal);
    nodes.changed.add((before, after) => this.#onNode(before, after), signal);
    const onEveryNode = (): void => {
      for (const node of nodes.all()) this.#onNode(undefined, node);
    };
    inventory.becameKnown.add(onEveryNode, signal);
    for (const instanceId of hooks.instanceIds()) wake(instanceId);
    onEveryNode();
  }

  get budgets(): Budgets {
    return this.#deps.budgets;
  }

  all(): Departure[] {
    return [...this.#departures.values()];
  }

  /** Undefined if it is not leaving, or has yet to be fenced. */
  blockersOf(instanceId: string): readonly Blocker[] | undefined {
    const status = this.#departures.get(instanceId)?.status;
    return status?.phase === "fence" ? undefined : status?.blockers;
  }

  /** Resolves once the notice would outlive a crash, or has nothing left to ask. */
  interrupt(instanceId: string, interruption: Interruption): Promise<void> {
    return new Promise((resolve) => {
      const known = this.#unrecorded.get(instanceId);
      this.#unrecorded.set(instanceId, {
        interruption: mostUrgent([known?.interruption, interruption]) ?? interruption,
        onRecorded: [...(known?.onRecorded ?? []), resolve],
      });
      this.#reconciler.enqueue(instanceId);
    });
  }

  #isLeaving(instanceId: string): boolean {
    return currentTrigger(instanceId, this.#unrecorded.get(instanceId)?.interruption, this.#deps) !== undefined;
  }

  #onNode(before: NodeView | undefined, after: NodeView | undefined): void {
    const node = after ?? before;
    if (node === undefined) for (const instanceId of this.#departures.keys()) this.#reconciler.enqueue(instanceId);
    const instanceId = node?.instanceId;
    if (instanceId !== undefined) {
      if (after && REQUEST_ANNOTATION in after.annotations) this.#requested.add(instanceId);
      else this.#requested.delete(instanceId);
      const isOfInterest =
        this.#departures.has(instanceId) || this.#released.has(instanceId) || this.#requested.has(instanceId);
      if (isOfInterest || (after && hasDepartureMarks(after))) this.#reconciler.enqueue(instanceId);
    }
    if (before?.ready !== after?.ready) this.#drainQueue.soon();
  }

  #reconcile(instanceId: string): number | undefined {
    const nowMs = this.#deps.clock.now();
    const unrecorded = this.#unrecorded.get(instanceId);
    const trigger = currentTrigger(instanceId, unrecorded?.interruption, this.#deps);
    const node = this.#deps.nodes.of(instanceId);
    const recordedAtMs = node && recordOf(node)?.interruption?.at;
    const hasNoNode = this.#deps.nodes.known && node === undefined;
    if (unrecorded && (hasNoNode || recordedAtMs === trigger?.interruption?.atMs || trigger === undefined)) {
      this.#unrecorded.delete(instanceId);
      for (const resolve of unrecorded.onRecorded) resolve();
    }

    const known = this.#departures.get(instanceId);
    if ((trigger === undefined) !== (known === undefined)) this.#deps.conditions.wake(node);
    if (trigger === undefined) {
      known?.end();
      if (this.#departures.delete(instanceId)) this.#drainQueue.soon();
      const releasedUntilMs = this.#released.reconcile(instanceId);
      if (releasedUntilMs === undefined) this.#uncordon.reconcile(instanceId);
      return releasedUntilMs;
    }
    this.#released.forget(instanceId);
    const departure = known ?? new Departure(instanceId, trigger, this.#deps);
    this.#departures.set(instanceId, departure);
    const requeueAtMs = departure.reconcile(trigger);
    this.#drainQueue.notice(departure);
    const overAtMs = trigger.interruption ? expiresAtMs(trigger.interruption) : 0;
    return overAtMs > nowMs ? Math.min(requeueAtMs, overAtMs) : requeueAtMs;
  }

  #noteCordon(pods: readonly PodView[]): void {
    const { cordons, disruptions, clock, signal } = this.#deps;
    for (const pod of pods) cordons.set(pod, "cordoned");
    if (pods.length === 0) return;
    void sleep(clock, OPERATOR_REACTS_WITHIN_MS + SECOND_MS, signal).then(() => {
      if (!signal.aborted && pods.some((pod) => disruptions.of(pod) !== "evicted")) this.#wakeDraining(undefined);
    });
  }

  /** With no PDBs named, wakes them all. */
  #wakeDraining(budgets: readonly BudgetView[] | undefined): void {
    for (const departure of this.#departures.values()) {
      const isConcerned = budgets === undefined || departure.isDrainingUnder(budgets);
      if (isConcerned) departure.wakeSoon();
    }
  }

  #isShort(groupName: string | undefined): boolean {
    const { inventory, nodes } = this.#deps;
    const desired = inventory.group(groupName)?.group.desired ?? 0;
    if (desired === 0) return false;
    const serving = inventory
      .instancesOf(groupName ?? "")
      .filter((each) => isStaying(each) && nodes.of(each.id)?.ready);
    return serving.reduce((units, { weight }) => units + weight, 0) < desired;
  }

  #othersWaiting(instanceId: string): boolean {
    const { hooks, inventory } = this.#deps;
    return (
      hooks.all().some((tracked) => tracked.state === "open" && tracked.instanceId !== instanceId) ||
      // These are still leaving their balancers; their hooks are yet to open.
      inventory.instances().some((each) => isBeforeTerminateHook(each) && inventory.isOurs(each.groupName))
    );
  }
}
