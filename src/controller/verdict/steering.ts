import { reportFailure } from "../../cache/loop.ts";
import { CONTROLS, pausedUntilMs } from "../../core/controls/controls.ts";
import { isPausedAsUnreadable } from "../../core/controls/unreadable.ts";
import type { Blocker } from "../../core/model/blockers.ts";
import type { GroupState } from "../../core/model/capacity.ts";
import { failureOf } from "../../core/model/errors.ts";
import { isInService, isRefreshActive, isRefreshAdvancing } from "../../core/model/fleet.ts";
import type { Ask } from "../../core/model/queries.ts";
import { inquire } from "../../core/model/queries.ts";
import { earliest, SECOND_MS } from "../../core/model/time.ts";
import { PAUSE_PROCESS } from "../../core/rollout/state.ts";
import { dudsToReplace, suspectsToReplace } from "../../core/verdict/failed-nodes.ts";
import type { Order, SteeringFacts } from "../../core/verdict/steering.ts";
import { batchOverdueAtMs, cancellationOf, suspensionOrderOf } from "../../core/verdict/steering.ts";
import type { Suspension } from "../../core/verdict/suspension.ts";
import { eventOf, isRoutineSuspension, purposeOf, SUSPENSIONS, suspensionsOn } from "../../core/verdict/suspension.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { Departures } from "../drain/departures.ts";
import { type LeaderDeps, soonAtMs } from "../leader/deps.ts";
import { groupStates } from "../leader/groups.ts";
import type { Verdicts } from "./verdicts.ts";

/** Whoever cancels or undoes a suspended refresh waits for the controller to notice. */
const LOOK_AGAIN_MS = 10 * SECOND_MS;

/** The one loop that suspends, resumes and cancels instance refreshes. */
export class Steering {
  readonly #verdicts: Verdicts;
  readonly #departures: Departures;
  readonly #deps: LeaderDeps;
  readonly #reconciler: Reconciler<"steering">;
  /** Ahead of the Lease, which a change takes a renewal to reach. */
  #suspensions: readonly Suspension[];
  /** The instances that have been held for their data, and whose ASG has been read since. Until then, its refresh may be unknown. */
  #looked = new Set<string>();
  #isActive = false;

  constructor(verdicts: Verdicts, departures: Departures, deps: LeaderDeps) {
    const { inventory, nodes, lease, signal } = deps;
    this.#verdicts = verdicts;
    this.#departures = departures;
    this.#deps = deps;
    this.#suspensions = suspensionsOn(lease);
    this.#reconciler = new Reconciler(deps, {
      reconcile: () => this.#reconcile(),
      onError: (_, error, failures) => reportFailure(deps, error, failures),
    });
    for (const source of [inventory.becameKnown, inventory.groupChanged, verdicts.changed])
      source.add(this.soon, signal);
    // A Node's record changes whenever its holds do.
    for (const source of [inventory.instanceChanged, lease.changed, nodes.changed])
      source.add(() => this.#isActive && this.soon(), signal);
    this.soon();
  }

  readonly soon = (): void => {
    this.#reconciler.enqueue("steering", soonAtMs(this.#deps));
  };

  #reconcile(): number | undefined {
    const { nodes, inventory, cache, clock } = this.#deps;
    if (!nodes.known || !inventory.known) return undefined;
    this.#lookAtGroupsWithData();
    const names = new Set([
      ...inventory.groups().flatMap(({ group, refresh }) => (isRefreshActive(refresh) ? group.name : [])),
      ...this.#suspensions.map(({ group }) => group),
    ]);
    this.#isActive = names.size > 0;
    const states = this.#isActive ? groupStates(this.#deps) : new Map<string, GroupState>();
    // `enroll --remove` resumes the process of an ASG that is no longer lastcall's.
    this.#suspensions = this.#suspensions.filter(({ group }) => states.has(group));
    if (this.#isUnsaved) this.#reconciler.start("steering", "save", () => this.#save());
    const steered = [...names].flatMap((name) => states.get(name) ?? []);
    const timesMs = cache.decide(this.soon, (ask) => steered.flatMap((state) => this.#steer(state, ask)));
    return earliest(timesMs.filter((atMs) => atMs > clock.now()));
  }

  /** Returns when to look again. */
  #steer(state: GroupState, ask: Ask): number[] {
    const { inventory, clock } = this.#deps;
    const { name } = state.group;
    const facts = this.#factsOf(state);
    const { brake, recorded, rollout } = facts;
    const start = (task: string, work: () => Promise<unknown>): void =>
      this.#reconciler.start("steering", `${task} ${name}`, work);
    if (suspensionOrderOf(facts, ask, clock.now())) start("suspension", () => this.#suspendOrResume(name));
    if (cancellationOf(facts)) start("cancellation", () => this.#cancel(name));

    const outcome = rollout && this.#verdicts.outcomeOf(rollout);
    const dud =
      recorded && outcome?.awaits === "canary" && isRefreshAdvancing(state.refresh) ? outcome.joins?.dud : undefined;
    if (dud && isInService(inventory.instance(dud)))
      start("replacement", () =>
        this.#replace([dud], "it has not joined, and another will show whether the build is at fault"),
      );
    const failed = [
      ...(brake ? suspectsToReplace(brake, state, ask) : []),
      ...(rollout ? dudsToReplace(rollout, state, ask) : []),
    ].map(({ instance }) => instance.id);
    if (failed.some(this.#mayReplace))
      start("replacement", () =>
        this.#replace(failed, "its build has failed, and an old node waits in its hook for a sound one"),
      );

    const isWatched = recorded !== undefined || (brake !== undefined && state.refresh?.status === "Cancelling");
    const lookAtMs = isWatched ? (inventory.group(name)?.detailsReadAtMs ?? 0) + LOOK_AGAIN_MS : Infinity;
    if (clock.now() >= lookAtMs) start("look", () => inventory.rereadGroup(name));
    return [lookAtMs, batchOverdueAtMs(state)];
  }

  #factsOf(state: GroupState): SteeringFacts {
    const { name } = state.group;
    const rollout = this.#verdicts.rollouts.current().find(({ group }) => group === name);
    const outcome = rollout && this.#verdicts.outcomeOf(rollout);
    return {
      ...{ ...state, rollout, policy: this.#deps.policy },
      standing: outcome?.joins?.isDecided === false && !outcome.awaits ? undefined : outcome,
      brake: this.#verdicts.brakes.of(name),
      recorded: this.#suspensions.find(({ group }) => group === name),
      wasCancelled: this.#verdicts.wasCancelled(state.refresh?.id ?? ""),
      isLeaseUnreadable: isPausedAsUnreadable(this.#deps.lease, this.#deps.clock.now()),
      blockersOf: (instanceId): readonly Blocker[] | undefined => this.#departures.blockersOf(instanceId),
    };
  }

  /** Someone may have just suspended, cancelled or replaced the refresh, so each call follows a fresh read. */
  async #freshFactsOf(name: string): Promise<SteeringFacts | undefined> {
    await this.#deps.inventory.rereadGroup(name);
    return this.#presentFactsOf(name);
  }

  #presentFactsOf(name: string): SteeringFacts | undefined {
    const state = this.#deps.signal.aborted ? undefined : groupStates(this.#deps).get(name);
    return state && this.#factsOf(state);
  }

  async #suspendOrResume(name: string): Promise<void> {
    const { fleet, inventory, cache, clock, report } = this.#deps;
    const orderFrom = (facts: SteeringFacts | undefined): Order | undefined =>
      facts && suspensionOrderOf(facts, inquire(cache).ask, clock.now());
    const facts = await this.#freshFactsOf(name);
    let order = orderFrom(facts);
    const told = facts?.recorded && facts.group.suspended.includes(PAUSE_PROCESS) && eventOf(facts.recorded);
    if (
      order?.kind === "record" &&
      told &&
      !isRoutineSuspension(order.suspension) &&
      eventOf(order.suspension) !== told
    )
      this.#tell(order.suspension);
    if (order?.kind === "record") this.#record(name, order.suspension);
    if (order?.kind === "forget") this.#record(name, undefined);
    if (this.#isUnsaved) {
      await this.#save();
      order = orderFrom(this.#presentFactsOf(name));
    }
    if (order?.kind !== "suspend" && order?.kind !== "resume") return;
    await fleet[order.kind](name, PAUSE_PROCESS);
    if (order.kind === "suspend") this.#tell(order.suspension);
    else {
      // Whoever suspends it from now on is someone else.
      this.#record(name, undefined);
      report({ event: "RefreshResumed", group: name, text: `resumed the ${PAUSE_PROCESS} process of ${name}` });
    }
    await inventory.rereadGroup(name);
  }

  #record(name: string, suspension: Suspension | undefined): void {
    this.#suspensions = [
      ...this.#suspensions.filter(({ group }) => group !== name),
      ...(suspension ? [suspension] : []),
    ];
  }

  #tell(suspension: Suspension): void {
    const { group } = suspension;
    const text = `suspended the ${PAUSE_PROCESS} process of ${group}, since ${purposeOf(suspension)}`;
    this.#deps.report({ event: eventOf(suspension), group, text });
  }

  async #cancel(name: string): Promise<void> {
    const { fleet, inventory, report } = this.#deps;
    const facts = await this.#freshFactsOf(name);
    const when = facts && cancellationOf(facts);
    if (!when || facts.refresh === undefined) return;
    const { id, status } = facts.refresh;
    const isSecond = status === "Cancelling";
    await fleet.cancelRefresh(name, when === "at-once" ? when : undefined).catch((error: unknown) => {
      // AWS does not say whether it takes a second cancellation.
      if (!isSecond || failureOf(error)?.kind !== "rejected") throw error;
    });
    if (when === "at-once") this.#verdicts.noteCancellation(id);
    const text = isSecond
      ? `asked AWS to end refresh ${id} of ${name} at once, since its cancellation waits for nodes that are held`
      : `cancelled refresh ${id} of ${name}`;
    report({ event: "RefreshCancelled", group: name, text });
    await inventory.rereadGroup(name);
  }

  readonly #mayReplace = (instanceId: string): boolean => {
    const { lease, clock } = this.#deps;
    return clock.now() >= pausedUntilMs(lease.get(CONTROLS), instanceId);
  };

  async #replace(instanceIds: readonly string[], reason: string): Promise<void> {
    const { fleet, inventory, nodes, signal, report } = this.#deps;
    for (const instanceId of instanceIds.filter(this.#mayReplace)) {
      await inventory.rereadInstance(instanceId);
      const instance = inventory.instance(instanceId);
      if (signal.aborted || !isInService(instance)) continue;
      await fleet.terminate(instanceId, "replace");
      const about = { instanceId, group: instance?.groupName, node: nodes.of(instanceId) };
      report({ event: "Replacing", text: `asked its ASG to replace it, because ${reason}`, ...about });
    }
    // Only a sweep shows the replacements, which would otherwise be asked for twice.
    await inventory.sweep();
  }

  #lookAtGroupsWithData(): void {
    const { inventory } = this.#deps;
    const held = this.#departures
      .all()
      .filter(({ status }) => status.blockers.some(({ kind }) => kind === "local-data"));
    const unseen = held.flatMap(({ instanceId }) =>
      this.#looked.has(instanceId) ? [] : (inventory.instance(instanceId)?.groupName ?? []),
    );
    if (unseen.length === 0) return;
    this.#reconciler.start("steering", "look at data", async () => {
      await Promise.all([...new Set(unseen)].map((name) => inventory.rereadGroup(name)));
      this.#looked = new Set(held.map(({ instanceId }) => instanceId));
    });
  }

  get #isUnsaved(): boolean {
    return !this.#deps.lease.holds(SUSPENSIONS, { v: 1, suspensions: [...this.#suspensions] });
  }

  #save(): Promise<void> {
    return this.#deps.lease.save(SUSPENSIONS, { v: 1, suspensions: [...this.#suspensions] });
  }
}
