import { admit, type GroupOutlook, replacementTurns } from "../../core/admission.ts";
import { takesPods } from "../../core/capacity.ts";
import type { PodView } from "../../core/cluster.ts";
import { type Displaced, displacedAmong } from "../../core/displacement.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { recordOf } from "../../core/drain/record.ts";
import { HOUR_MS } from "../../core/time.ts";
import { Wakeups } from "../../runtime/wakeups.ts";
import type { JoinWatch } from "../join-watch.ts";
import type { OnDemand } from "../on-demand.ts";
import type { OutdatedMarks } from "../rollout/outdated-marks.ts";
import { capacities, type World } from "../world.ts";
import type { Departure } from "./departure.ts";

/** Admission counts every node and sorts every departure, so it runs less often as they grow many. */
const DELAY_MS_PER_NODE = 0.05;
const REMEMBER_OWNERS_FOR_MS = HOUR_MS;

/** The other loops whose findings bear on admission. */
export interface Advisers {
  joins: JoinWatch;
  outdated: OutdatedMarks;
  pendingPods: OnDemand<PodView>;
}

function standingOf({ plan, node, pods }: Departure): "scheduled" | "fenced" | "unready" {
  if (plan.phase === "scheduled") return "scheduled";
  return node !== undefined && isFenced(node) && pods?.mirror.items !== undefined ? "fenced" : "unready";
}

/** Gathers the facts for the core's admission rules, and tells each departure the outcome. */
export class Admissions {
  readonly #world: World;
  readonly #advisers: Advisers;
  readonly #departures: ReadonlyMap<string, Departure>;
  readonly #wakeups: Wakeups<"admit">;
  /** By owner key. Outlasts the drained Node, whose record is where it came from. */
  readonly #drainedAtMs = new Map<string, number>();
  readonly #gists = new WeakMap<Departure, string>();
  #outlook: { somewhereToGo: boolean; capacityComing: boolean } | undefined;

  constructor(departures: ReadonlyMap<string, Departure>, advisers: Advisers, world: World) {
    this.#world = world;
    this.#advisers = advisers;
    this.#departures = departures;
    this.#wakeups = new Wakeups(world.clock, world.signal, () => this.#admit());
    for (const source of [world.inventory.groupChanged, advisers.joins.changed, advisers.outdated.changed]) {
      source.add(this.soon, world.signal);
    }
  }

  readonly soon = (): void => {
    const { clock, nodes } = this.#world;
    const size = (nodes.mirror.items?.size ?? 0) + this.#departures.size;
    this.#wakeups.wake("admit", clock.now() + Math.floor(size * DELAY_MS_PER_NODE));
  };

  /** Admits again if the departure has changed, in a way that matters here, since this was last called. */
  notice(departure: Departure): void {
    const gist = JSON.stringify([departure.candidate, standingOf(departure), departure.plan.phase]);
    if (gist !== this.#gists.get(departure)) this.soon();
    this.#gists.set(departure, gist);
  }

  /** As of the last admission, which any change to it brings about. */
  get outlook(): { somewhereToGo: boolean; capacityComing: boolean } {
    return this.#outlook ?? { somewhereToGo: true, capacityComing: false };
  }

  #admit(): void {
    if (this.#departures.size === 0) {
      this.#advisers.pendingPods.release(this.soon);
      return;
    }
    const { nodes, hooks, policy, clock } = this.#world;
    const { joins } = this.#advisers;
    const groups = new Map<string, GroupOutlook>();
    for (const [name, capacity] of capacities(this.#world)) {
      groups.set(name, {
        ...capacity,
        failingToJoin: joins.isFailing(name),
        undecidedUntilMs: joins.undecidedUntilMs(name),
      });
    }
    this.#survey([...groups.values()]);

    const { fenced = [], scheduled = [], unready = [] } = Object.groupBy(this.#departures.values(), standingOf);
    const facts = {
      groups,
      candidates: fenced.map(({ candidate }) => candidate),
      nodeCount: nodes.mirror.items?.size ?? 0,
      displaced: this.outlook.somewhereToGo ? this.#displaced(fenced) : undefined,
      taintingSinceMs: this.#advisers.outdated.taintingSinceMs(),
      isFencing: hooks.isConfirmingDeparture || unready.some(({ plan }) => plan.phase === "fence"),
    };
    const { decisions, wakeAtMs } = admit(facts, policy, clock.now());
    for (const departure of fenced) departure.decide(decisions.get(departure.instanceId));

    const replaceable = scheduled.filter(({ reasons }) => reasons.replaceable !== "no");
    // A group still looks whole while the request for its last turn is on its way.
    const taken = new Set(replaceable.flatMap((each) => (each.hasReplacementTurn ? [each.candidate.groupName] : [])));
    const wanting = replaceable
      .filter(({ candidate }) => !taken.has(candidate.groupName))
      .map(({ candidate }) => ({ ...candidate, groupName: candidate.groupName ?? "" }));
    for (const instanceId of replacementTurns(wanting, groups)) this.#departures.get(instanceId)?.grantReplacement();
    this.#wakeups.wake("admit", wakeAtMs);
  }

  #survey(groups: readonly GroupOutlook[]): void {
    const { nodes } = this.#world;
    const capacityComing = groups.some(({ shortfall, joining }) => shortfall + joining > 0);
    const somewhereToGo =
      capacityComing || nodes.all().some((node) => takesPods(node) && !this.#departures.has(node.instanceId ?? ""));
    const hasChanged = somewhereToGo !== this.outlook.somewhereToGo;
    this.#outlook = { somewhereToGo, capacityComing };
    if (hasChanged) for (const departure of this.#departures.values()) departure.wake();
  }

  #displaced(departures: readonly Departure[]): Displaced | "unknown" | undefined {
    const nowMs = this.#world.clock.now();
    for (const [key, atMs] of this.#drainedAtMs)
      if (nowMs > atMs + REMEMBER_OWNERS_FOR_MS) this.#drainedAtMs.delete(key);
    for (const { node } of departures) {
      const { displaces = [], drainStartedAt = nowMs } = (node && recordOf(node)) ?? {};
      for (const key of displaces) if (!this.#drainedAtMs.has(key)) this.#drainedAtMs.set(key, drainStartedAt);
    }
    const pending = this.#advisers.pendingPods.look(this.soon);
    if (this.#drainedAtMs.size === 0 || pending === "unavailable") return undefined;
    return pending === "pending" ? "unknown" : displacedAmong(pending, this.#drainedAtMs)[0];
  }
}
