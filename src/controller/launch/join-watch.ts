import { reportFailure } from "../../cache/loop.ts";
import {
  type JoinHistory,
  NO_HISTORY,
  type ReplacementHealth,
  replacementHealthOf,
} from "../../core/join/replacements.ts";
import {
  type Activity,
  isInTerminateHook,
  isRefreshAdvancing,
  isStaying,
  type Refresh,
} from "../../core/model/fleet.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { hasStarted } from "../../core/scheduling/usable.ts";
import { Listeners } from "../../runtime/listeners.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import { awaitedTaints, type LeaderDeps } from "../leader/deps.ts";

/** One page. A run of failures is at the newest end. */
const MOST_ACTIVITIES = 100;
const LONGEST_REREAD_MS = 15 * SECOND_MS;
const LONGEST_FIRST_LOOK_MS = 60 * SECOND_MS;

interface Watch {
  refreshId: string;
  launches: Activity[];
  readAtMs: number;
  history: JoinHistory;
  isDecided: boolean;
  hasAlerted: boolean;
}

/** Notices when a refresh's replacements fail to join, and stops the refresh before it takes more healthy nodes. */
export class JoinWatch {
  readonly changed = new Listeners<[]>();
  readonly #deps: LeaderDeps;
  readonly #watches = new Map<string, Watch>();
  readonly #failing = new Set<string>();
  readonly #reconciler: Reconciler<string>;
  readonly #startedAtMs: number;

  constructor(deps: LeaderDeps) {
    const { clock, signal, inventory, nodes } = deps;
    this.#deps = deps;
    this.#startedAtMs = clock.now();
    this.#reconciler = new Reconciler(deps, {
      reconcile: (groupName) => this.#reconcile(groupName),
      onError: (_, error, failures) => reportFailure(deps, error, failures),
    });
    const enqueueAll = (): void => {
      for (const { group } of inventory.groups()) this.#reconciler.enqueue(group.name);
    };
    inventory.groupChanged.add((groupName) => this.#reconciler.enqueue(groupName), signal);
    nodes.changed.add((before, after) => {
      const hasJustStarted = after && before && hasStarted(after) && !hasStarted(before);
      if (before?.ready !== after?.ready || hasJustStarted || (!before && !after)) enqueueAll();
    }, signal);
    enqueueAll();
  }

  isFailing(groupName: string): boolean {
    return this.#failing.has(groupName);
  }

  /** A new leader needs a few calls before `isFailing` means anything. Undefined once it does. */
  undecidedUntilMs(groupName: string): number | undefined {
    const isWatched = isRefreshAdvancing(this.#refreshOf(groupName));
    return isWatched && !this.#watches.get(groupName)?.isDecided
      ? this.#startedAtMs + LONGEST_FIRST_LOOK_MS
      : undefined;
  }

  /** The instances of someone else's group may never be meant to join. */
  #refreshOf(groupName: string): Refresh | undefined {
    const { inventory } = this.#deps;
    return inventory.isOurs(groupName) ? inventory.group(groupName)?.refresh : undefined;
  }

  #reconcile(groupName: string): undefined {
    const { nodes, clock, policy } = this.#deps;
    const nowMs = clock.now();
    const refresh = this.#refreshOf(groupName);
    if (refresh === undefined || !(isRefreshAdvancing(refresh) || this.#failing.has(groupName))) {
      this.#watches.delete(groupName);
      this.#setFailing(groupName, false);
      return;
    }

    const known = this.#watches.get(groupName);
    const watch = known?.refreshId === refresh.id ? known : this.#begin(groupName, refresh);
    const rereadAtMs = watch.readAtMs + Math.min(LONGEST_REREAD_MS, policy.joinTimeoutMs / 4);
    if (nowMs >= rereadAtMs) this.#reconciler.start(groupName, "read", () => this.#read(groupName, refresh, watch));
    else this.#reconciler.enqueue(groupName, rereadAtMs);

    const { isFailing, isBadImage, changesAtMs } = this.#assess(groupName, watch);
    this.#reconciler.enqueue(groupName, changesAtMs);
    if (nodes.known) this.#setFailing(groupName, isFailing);
    if (nodes.known && watch.readAtMs > -Infinity && !watch.isDecided) {
      watch.isDecided = true;
      this.changed.emit();
    }

    if (isBadImage && !watch.hasAlerted && isRefreshAdvancing(refresh)) {
      this.#reconciler.start(groupName, "stop", () => this.#stop(groupName, watch));
    }
  }

  #begin(groupName: string, refresh: Refresh): Watch {
    const watch = {
      refreshId: refresh.id,
      launches: [],
      readAtMs: -Infinity,
      history: NO_HISTORY,
      isDecided: false,
      hasAlerted: false,
    };
    this.#watches.set(groupName, watch);
    return watch;
  }

  #assess(groupName: string, watch: Watch): ReplacementHealth {
    const { inventory, nodes, clock, policy } = this.#deps;
    const awaited = awaitedTaints(groupName, this.#deps);
    const replacements = watch.launches.map(({ instanceId = "", startedAtMs, status }) => {
      const instance = inventory.instance(instanceId);
      const isReady = !!nodes.of(instanceId)?.ready && !awaited.get(instanceId)?.liftsElsewhere;
      return { instanceId, startedAtMs, status, isReady, isStaying: instance !== undefined && isStaying(instance) };
    });
    const reachableSinceMs = nodes.reachableSinceMs(this.#startedAtMs);
    const health = replacementHealthOf(
      { replacements, history: watch.history, reachableSinceMs, joinTimeoutMs: policy.joinTimeoutMs },
      clock.now(),
    );
    watch.history = health.history;
    return health;
  }

  async #read(groupName: string, refresh: Refresh, watch: Watch): Promise<void> {
    const { fleet, inventory, clock } = this.#deps;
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
    const { fleet, nodes, inventory, policy, report, signal } = this.#deps;
    await Promise.all([nodes.informer.reload(), inventory.rereadGroup(groupName)]);
    const refresh = this.#refreshOf(groupName);
    if (!this.#assess(groupName, watch).keepsFailing || refresh?.id !== watch.refreshId || signal.aborted) return;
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
        .some((each) => each.groupName === groupName && isInTerminateHook(each) && nodes.of(each.id)?.ready);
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
