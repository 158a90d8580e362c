import { type Activity, isRefreshAdvancing, isStaying, type Refresh } from "../core/fleet.ts";
import { joinRecordOf, joinVerdictNotBeforeMs, type Launch, STRIKES_OF_A_BAD_IMAGE } from "../core/joining.ts";
import { SECOND_MS } from "../core/time.ts";
import { Effects } from "../runtime/effects.ts";
import { Listeners } from "../runtime/listeners.ts";
import { Wakeups } from "../runtime/wakeups.ts";
import { reportFailure } from "./context.ts";
import type { World } from "./world.ts";

/** One page. A run of failures is at the newest end. */
const MOST_ACTIVITIES = 100;
const LONGEST_REREAD_MS = 15 * SECOND_MS;
const LONGEST_FIRST_LOOK_MS = 60 * SECOND_MS;

interface Watch {
  refreshId: string;
  launches: Activity[];
  readAtMs: number;
  /** cluster-autoscaler removes instances that never register, and they must still count. */
  seenOverdue: Set<string>;
  /** A node that has once been Ready has joined, whatever happens to it later. */
  seenReady: Set<string>;
  isDecided: boolean;
  hasAlerted: boolean;
}

/** Notices when a refresh's replacements fail to join, and stops the refresh before it takes more healthy nodes. */
export class JoinWatch {
  readonly changed = new Listeners<[]>();
  readonly #world: World;
  readonly #watches = new Map<string, Watch>();
  readonly #failing = new Set<string>();
  readonly #passes: Wakeups<string>;
  readonly #effects: Effects;
  readonly #startedAtMs: number;

  constructor(world: World) {
    const { clock, signal, inventory, nodes } = world;
    this.#world = world;
    this.#startedAtMs = clock.now();
    this.#passes = new Wakeups(clock, signal, (groupName) => this.#pass(groupName));
    const wakeAll = (atMs?: number): void => {
      for (const { group } of inventory.groups()) this.#passes.wake(group.name, atMs);
    };
    this.#effects = new Effects({
      clock,
      wake: wakeAll,
      onError: (_, error, count) => reportFailure(world, error, count),
    });
    inventory.groupChanged.add((groupName) => this.#passes.wake(groupName), signal);
    nodes.changed.add((before, after) => {
      if (before?.ready !== after?.ready || (!before && !after)) wakeAll();
    }, signal);
    wakeAll();
  }

  isFailing(groupName: string): boolean {
    return this.#failing.has(groupName);
  }

  /** A new leader needs a few calls before `isFailing` means anything. Undefined once it does. */
  undecidedUntilMs(groupName: string): number | undefined {
    const isWatched = isRefreshAdvancing(this.#world.inventory.group(groupName)?.refresh);
    return isWatched && !this.#watches.get(groupName)?.isDecided
      ? this.#startedAtMs + LONGEST_FIRST_LOOK_MS
      : undefined;
  }

  #pass(groupName: string): void {
    const { inventory, nodes, clock, policy } = this.#world;
    const nowMs = clock.now();
    const refresh = inventory.group(groupName)?.refresh;
    if (refresh === undefined || !(isRefreshAdvancing(refresh) || this.#failing.has(groupName))) {
      this.#watches.delete(groupName);
      this.#setFailing(groupName, false);
      return;
    }

    const known = this.#watches.get(groupName);
    const watch = known?.refreshId === refresh.id ? known : this.#begin(groupName, refresh);
    const rereadAtMs = watch.readAtMs + Math.min(LONGEST_REREAD_MS, policy.joinTimeoutMs / 4);
    if (nowMs >= rereadAtMs) this.#effects.start(`read ${groupName}`, () => this.#read(groupName, refresh, watch));
    else this.#passes.wake(groupName, rereadAtMs);

    const launches = watch.launches.map((launch) => this.#withOutcome(launch, watch));
    const { strikes, doubtful, wakeAtMs } = joinRecordOf(launches, policy.joinTimeoutMs, nowMs);
    this.#passes.wake(groupName, wakeAtMs);
    if (nodes.known) this.#setFailing(groupName, doubtful);
    if (nodes.known && watch.readAtMs > -Infinity && !watch.isDecided) {
      watch.isDecided = true;
      this.changed.emit();
    }

    const reachableSinceMs = nodes.reachableSinceMs(this.#startedAtMs);
    const mayJudge = nowMs >= joinVerdictNotBeforeMs(reachableSinceMs, policy.joinTimeoutMs);
    if (mayJudge && strikes >= STRIKES_OF_A_BAD_IMAGE && !watch.hasAlerted && isRefreshAdvancing(refresh)) {
      this.#effects.start(`stop ${groupName}`, () => this.#stop(groupName, watch));
    }
  }

  #begin(groupName: string, refresh: Refresh): Watch {
    const watch = {
      refreshId: refresh.id,
      launches: [],
      readAtMs: -Infinity,
      seenOverdue: new Set<string>(),
      seenReady: new Set<string>(),
      isDecided: false,
      hasAlerted: false,
    };
    this.#watches.set(groupName, watch);
    return watch;
  }

  #withOutcome(launch: Activity, watch: Watch): Launch {
    const { inventory, nodes, clock, policy } = this.#world;
    const id = launch.instanceId ?? "";
    if (nodes.of(id)?.ready) watch.seenReady.add(id);
    if (launch.status !== "cancelled" && watch.seenReady.has(id)) return { ...launch, outcome: "joined" };
    const instance = inventory.instance(id);
    const isAwaited = instance !== undefined && isStaying(instance);
    if (isAwaited && clock.now() >= launch.startedAtMs + policy.joinTimeoutMs) watch.seenOverdue.add(id);
    return { ...launch, outcome: isAwaited || watch.seenOverdue.has(id) ? "joining" : "gone" };
  }

  async #read(groupName: string, refresh: Refresh, watch: Watch): Promise<void> {
    const { fleet, inventory, clock } = this.#world;
    const launches: Activity[] = [];
    let count = 0;
    for await (const activity of fleet.activities(groupName)) {
      if (activity.startedAtMs < (refresh.startedAtMs ?? Infinity)) break;
      if (activity.transition === "launch" && activity.instanceId !== undefined) launches.push(activity);
      if (++count === MOST_ACTIVITIES) break;
    }
    const unknown = launches.filter(({ instanceId }) => !watch.launches.some((seen) => seen.instanceId === instanceId));
    await Promise.all(unknown.map(({ instanceId = "" }) => inventory.rereadInstance(instanceId)));
    watch.launches = launches;
    watch.readAtMs = clock.now();
  }

  async #stop(groupName: string, watch: Watch): Promise<void> {
    const { fleet, nodes, inventory, policy, clock, report, signal } = this.#world;
    await Promise.all([nodes.mirror.reload(), inventory.rereadGroup(groupName)]);
    const refresh = inventory.group(groupName)?.refresh;
    const launches = watch.launches.map((launch) => this.#withOutcome(launch, watch));
    const { strikes } = joinRecordOf(launches, policy.joinTimeoutMs, clock.now());
    if (strikes < STRIKES_OF_A_BAD_IMAGE || refresh?.id !== watch.refreshId || signal.aborted) return;
    if (!isRefreshAdvancing(refresh)) return;
    report({
      event: "BadImage",
      group: groupName,
      text: `replacements in ${groupName} keep failing to join the cluster`,
    });
    if (policy.onBadImage === "cancel") {
      // A cancellation would wait for the nodes that we hold, and bar the refresh that gives them room. With none held
      // it should wait: an extra instance that is still launching would otherwise push a healthy one out.
      const holdsNodes = inventory
        .instances()
        .some((each) => each.groupName === groupName && each.state === "Terminating:Wait" && nodes.of(each.id)?.ready);
      await fleet.cancelRefresh(groupName, holdsNodes ? "at-once" : undefined);
      report({ event: "RefreshCancelled", group: groupName, text: `cancelled refresh ${refresh.id} of ${groupName}` });
    }
    watch.hasAlerted = true;
    await inventory.rereadGroup(groupName);
  }

  #setFailing(groupName: string, isFailing: boolean): void {
    if (isFailing === this.#failing.has(groupName)) return;
    if (isFailing) this.#failing.add(groupName);
    else this.#failing.delete(groupName);
    this.changed.emit();
  }
}
