import { reportFailure } from "../../cache/loop.ts";
import { isAtRest, isInLine } from "../../core/drain/control-plane.ts";
import { type Unplaced, worthWaitingFor } from "../../core/drain/displacement.ts";
import type { Outlook } from "../../core/drain/outlook.ts";
import { type GroupOutlook, planQueue, replacementTurns } from "../../core/drain/queue.ts";
import { recordOf } from "../../core/drain/record.ts";
import { earliest, HOUR_MS, latest } from "../../core/model/time.ts";
import { timingMs } from "../../core/model/timings.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import type { OutdatedMarks } from "../rollout/outdated-marks.ts";
import type { Verdicts } from "../verdict/verdicts.ts";
import type { Budgets } from "./budgets.ts";
import type { Departure } from "./departure.ts";
import { OutlookTracker } from "./outlook-tracker.ts";

/** The queue counts every node and sorts every departure, so it runs less often as they grow many. */
const DELAY_MS_PER_NODE = 0.05;
const DELAY_MS_PER_DEPARTURE = 0.2;
const REMEMBER_OWNERS_FOR_MS = HOUR_MS;

/** The other loops whose findings bear on the queue. */
export interface Advisers {
  outdated: OutdatedMarks;
  verdicts: Verdicts;
}

function standingOf({ status, isQueueable }: Departure): "scheduled" | "fenced" | "unready" {
  return status.phase === "scheduled" ? "scheduled" : isQueueable ? "fenced" : "unready";
}

/** Gathers the facts for the core's queue rules, and tells each departure the outcome. */
export class DrainQueue {
  readonly #deps: LeaderDeps;
  readonly #advisers: Advisers & { budgets: Budgets };
  readonly #departures: ReadonlyMap<string, Departure>;
  readonly #reconciler: Reconciler<"queue">;
  readonly #tracker: OutlookTracker;
  /** By owner key. Outlasts the drained Node, whose record is where it came from. */
  readonly #drainedAtMs = new Map<string, number>();
  readonly #gists = new WeakMap<Departure, string>();

  constructor(departures: ReadonlyMap<string, Departure>, advisers: Advisers & { budgets: Budgets }, deps: LeaderDeps) {
    this.#deps = deps;
    this.#advisers = advisers;
    this.#departures = departures;
    this.#tracker = new OutlookTracker(departures, advisers.verdicts, deps);
    this.#reconciler = new Reconciler(deps, {
      reconcile: () => this.#reconcile(),
      onError: (_, error, failures) => reportFailure(deps, error, failures),
    });
    for (const source of [
      deps.inventory.becameKnown,
      deps.inventory.groupChanged,
      advisers.outdated.changed,
      advisers.verdicts.changed,
      this.#tracker.outdated,
    ]) {
      source.add(this.soon, deps.signal);
    }
  }

  readonly soon = (): void => {
    const { clock, nodes } = this.#deps;
    const delayMs =
      (nodes.informer.items?.size ?? 0) * DELAY_MS_PER_NODE + this.#departures.size * DELAY_MS_PER_DEPARTURE;
    this.#reconciler.enqueue("queue", clock.now() + Math.floor(delayMs));
  };

  /** Decides again if the departure has changed, in a way that matters here, since this was last called. */
  notice(departure: Departure): void {
    const gist = JSON.stringify([
      departure.status.entry,
      standingOf(departure),
      departure.status.phase,
      isInLine(departure.status),
    ]);
    if (gist !== this.#gists.get(departure)) this.soon();
    this.#gists.set(departure, gist);
  }

  /** As of the last reconcile, which any change to it brings about. */
  get outlook(): Outlook {
    return this.#tracker.outlook;
  }

  #reconcile(): number | undefined {
    if (this.#departures.size === 0) {
      this.#deps.cache.need(this.soon, []);
      this.#tracker.reset();
      return undefined;
    }
    const { nodes, hooks, policy, clock } = this.#deps;
    const { verdicts, budgets } = this.#advisers;
    // A node that is admitted below asks at once which rollout it is part of.
    verdicts.rollouts.current();
    const groups = new Map<string, GroupOutlook>();
    const startupEndsMs: number[] = [];
    for (const { name, capacity, members } of this.#tracker.update()) {
      const endsMs = members.flatMap(({ startup }) => startup?.untilMs ?? []);
      startupEndsMs.push(...endsMs);
      groups.set(name, {
        ...capacity,
        failingToJoin: verdicts.failsToJoin(name),
        undecidedUntilMs: latest([verdicts.undecidedUntilMs(name) ?? 0, ...endsMs]),
      });
    }

    const { fenced = [], scheduled = [], unready = [] } = Object.groupBy(this.#departures.values(), standingOf);
    const facts = {
      groups,
      entries: fenced.map(({ status }) => status.entry),
      nodeCount: nodes.informer.items?.size ?? 0,
      allowsEviction: (uid: string): boolean => budgets.allowsEviction(uid),
      displaced: this.outlook.somewhereToGo ? this.#displaced(fenced) : undefined,
      taintingSinceMs: this.#advisers.outdated.taintingSinceMs(),
      isFencing: hooks.isConfirmingDeparture || unready.some(({ status }) => status.phase === "fence"),
    };
    const { decisions, wakeAtMs } = planQueue(facts, policy, clock.now());
    for (const departure of fenced) departure.decide(decisions.get(departure.instanceId));

    this.#grantReplacements(scheduled, groups);
    return earliest([wakeAtMs, ...startupEndsMs]);
  }

  #grantReplacements(scheduled: readonly Departure[], groups: ReadonlyMap<string, GroupOutlook>): void {
    const replaceable = scheduled.map(({ status }) => status).filter(({ trigger }) => trigger.replaceable !== "no");
    // A group still looks whole while the request for its last turn is on its way.
    const taken = new Set(replaceable.flatMap((each) => (each.hasReplacementTurn ? [each.entry.groupName] : [])));
    const wanting = replaceable
      .filter(({ entry }) => !taken.has(entry.groupName) && !entry.isStopped)
      .map(({ entry }) => ({ ...entry, groupName: entry.groupName ?? "" }));
    const { controlPlane } = this.outlook;
    const isOfControlPlane = (id: string): boolean => !!controlPlane?.members.some((each) => each.instanceId === id);
    const { ofControlPlane = [], others = [] } = Object.groupBy(replacementTurns(wanting, groups), (id) =>
      isOfControlPlane(id) ? "ofControlPlane" : "others",
    );
    const isFree =
      controlPlane !== undefined &&
      isAtRest(controlPlane) &&
      !replaceable.some(({ entry, hasReplacementTurn }) => hasReplacementTurn && isOfControlPlane(entry.instanceId));
    for (const instanceId of [...others, ...ofControlPlane.slice(0, Number(isFree))])
      this.#departures.get(instanceId)?.grantReplacement();
  }

  #displaced(departures: readonly Departure[]): Unplaced[] | "unknown" {
    const nowMs = this.#deps.clock.now();
    for (const [key, atMs] of this.#drainedAtMs)
      if (nowMs > atMs + REMEMBER_OWNERS_FOR_MS) this.#drainedAtMs.delete(key);
    for (const { instanceId } of departures) {
      const node = this.#deps.nodes.of(instanceId);
      const { displaces = [], drainStartedAt = nowMs } = (node && recordOf(node)) ?? {};
      for (const key of displaces) if (!this.#drainedAtMs.has(key)) this.#drainedAtMs.set(key, drainStartedAt);
    }
    // These go whatever the queue decides. A command may keep a node that it has had drained.
    const underWay = departures.filter(({ status }) => status.entry.draining && status.trigger.cause !== "request");
    const facts = {
      drainedAtMs: this.#drainedAtMs,
      forecast: this.outlook.forecast,
      draining: new Set(underWay.flatMap(({ instanceId }) => this.#deps.nodes.of(instanceId)?.name ?? [])),
      comingSinceMs: nowMs - timingMs("routine", this.#deps.policy),
    };
    return this.#deps.cache.decide(this.soon, (ask) => worthWaitingFor(facts, ask));
  }
}
