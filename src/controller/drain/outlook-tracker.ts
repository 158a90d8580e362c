import { isDeepStrictEqual } from "node:util";
import { controlPlaneOf } from "../../core/drain/control-plane.ts";
import type { GroupFacts, Outlook, OutlookFacts } from "../../core/drain/outlook.ts";
import { lacksLaunches, OPEN_OUTLOOK, outlookOf } from "../../core/drain/outlook.ts";
import { destroyedSinceMs } from "../../core/enrolment/removal.ts";
import { CSI_DRIVERS_ANNOTATION } from "../../core/join/startup.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import { Listeners } from "../../runtime/listeners.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { controlPlaneFacts, groupFacts } from "../leader/groups.ts";
import type { Verdicts } from "../verdict/verdicts.ts";
import type { Departure, DepartureStatus } from "./departure.ts";

const UNSEEN: Outlook = { ...OPEN_OUTLOOK, isIncomplete: true };

function schedulingFieldsOf(node: NodeView | undefined): unknown {
  const drivers = node?.annotations[CSI_DRIVERS_ANNOTATION];
  return node && [node.ready, node.cordoned, node.taints, node.labels, node.allocatable, drivers];
}

function gistOf({ forecast, addable, turningOffSinceMs, isIncomplete }: Outlook): unknown {
  const coming = forecast?.coming.map(({ name, shape }) => [name, shape === undefined]);
  return [
    addable.length,
    turningOffSinceMs,
    isIncomplete,
    coming,
    forecast?.outdated.length,
    forecast?.leaving,
    forecast?.vanishing,
    forecast?.held,
    forecast?.released,
  ];
}

function stageOf({ entry, phase }: DepartureStatus): ReturnType<OutlookFacts["departureOf"]> {
  if (entry.isHeld) return "held";
  if (phase === "scheduled") return "scheduled";
  return entry.empty ? "finished" : "occupied";
}

/** Keeps the outlook that the drains plan by, and wakes them when it changes. */
export class OutlookTracker {
  /** Something has changed that `update` should see. */
  readonly outdated = new Listeners<[]>();
  readonly #departures: ReadonlyMap<string, Departure>;
  readonly #verdicts: Verdicts;
  readonly #deps: LeaderDeps;
  #outlook = UNSEEN;
  #shortSinceMs = new Map<string, number>();
  #haveNodesChanged = false;

  constructor(departures: ReadonlyMap<string, Departure>, verdicts: Verdicts, deps: LeaderDeps) {
    this.#departures = departures;
    this.#verdicts = verdicts;
    this.#deps = deps;
    deps.nodes.changed.add((before, after) => {
      if (departures.size === 0) return;
      if (before && isDeepStrictEqual(schedulingFieldsOf(before), schedulingFieldsOf(after))) return;
      this.#haveNodesChanged = true;
      this.outdated.emit();
    }, deps.signal);
  }

  get outlook(): Outlook {
    return this.#outlook;
  }

  /** For when no node is leaving, and nothing is kept up to date. */
  reset(): void {
    this.#outlook = UNSEEN;
    this.#shortSinceMs.clear();
  }

  /** Returns the groups that it went by. */
  update(): GroupFacts[] {
    const { nodes, inventory, removal, policy, clock } = this.#deps;
    const nowMs = clock.now();
    const known = groupFacts(this.#deps);
    const short = known.filter(({ capacity }) => lacksLaunches(capacity));
    this.#shortSinceMs = new Map(short.map(({ name }) => [name, this.#shortSinceMs.get(name) ?? nowMs]));
    const groups = known.map((group) => ({
      ...group,
      failingToJoin: this.#verdicts.failsToJoin(group.name),
      shortSinceMs: this.#shortSinceMs.get(group.name),
    }));
    const stages = new Map(this.#departures.values().map(({ instanceId, status }) => [instanceId, stageOf(status)]));
    const facts: OutlookFacts = {
      groups,
      nodes: nodes.all(),
      closed: this.#verdicts.brakes.closed,
      departureOf: (instanceId) => stages.get(instanceId),
      firstSeenAtMs: (instanceId) => inventory.firstSeenAtMs(instanceId),
    };
    const isIncomplete = !nodes.known || !inventory.known;
    const outlook = outlookOf(facts, policy, nowMs);
    const isTurningOff = outlook.turningOffSinceMs !== undefined && !isIncomplete;
    const turningOffSinceMs = isTurningOff ? (this.#outlook.turningOffSinceMs ?? nowMs) : undefined;
    const { queueDeletedAtMs } = removal;
    const destroyed = destroyedSinceMs({ queueDeletedAtMs, turningOffSinceMs }, this.#outlook.destroyedSinceMs, nowMs);
    const controlPlane = controlPlaneOf({
      ...controlPlaneFacts(this.#deps, known),
      departureOf: (instanceId) => this.#departures.get(instanceId)?.status,
    });
    this.#publish({ ...outlook, turningOffSinceMs, destroyedSinceMs: destroyed, isIncomplete, controlPlane });
    return groups;
  }

  #publish(outlook: Outlook): void {
    const before = this.#outlook;
    this.#outlook = outlook;
    const concernsAll =
      outlook.destroyedSinceMs !== before.destroyedSinceMs ||
      outlook.somewhereToGo !== before.somewhereToGo ||
      outlook.capacityComing !== before.capacityComing;
    const concernsPods = this.#haveNodesChanged || !isDeepStrictEqual(gistOf(outlook), gistOf(before));
    this.#haveNodesChanged = false;
    if (!isDeepStrictEqual(outlook.controlPlane, before.controlPlane) || outlook.isIncomplete !== before.isIncomplete)
      for (const { instanceId = "" } of outlook.controlPlane?.members ?? [])
        this.#departures.get(instanceId)?.wakeSoon();
    const needsRoom = ({ phase, blockers }: DepartureStatus): boolean =>
      phase === "evict" || blockers.some(({ app }) => app);
    for (const departure of this.#departures.values())
      if (concernsAll || (concernsPods && needsRoom(departure.status))) departure.wakeSoon();
  }
}
