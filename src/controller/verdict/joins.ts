import {
  type JoinHistory,
  NO_HISTORY,
  type ReplacementHealth,
  replacementHealthOf,
} from "../../core/join/replacements.ts";
import type { GroupState } from "../../core/model/capacity.ts";
import { capacityOf } from "../../core/model/capacity.ts";
import { type Activity, isRefreshAdvancing, isStaying } from "../../core/model/fleet.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { shiftedAwayAmong } from "../../core/model/zonal-shift.ts";
import type { RolloutRecord } from "../../core/verdict/rollout-record.ts";
import { despiteZonalShift } from "../../core/verdict/shifted-launch.ts";
import type { LeaderDeps } from "../leader/deps.ts";

/** One page. A run of failures is at the newest end. */
const MOST_ACTIVITIES = 100;
const LONGEST_REREAD_MS = 15 * SECOND_MS;

/** From the end of an instance that failed until its replacement shows. */
const RELAUNCH_MS = 2 * MINUTE_MS;

export interface JoinFindings extends Pick<ReplacementHealth, "isFailing"> {
  /** The launches have been read. */
  isDecided: boolean;
  /** An instance that the rollout has launched has yet to be a Ready node. */
  isAwaited: boolean;
  /** A fresh list of the Nodes has confirmed it. */
  keepFailing: boolean;
  /** The first instance to run out of time, once that is confirmed. Another would show whether it was only a dud. */
  dud: string | undefined;
  wakeAtMs: number;
}

export type Start = (name: string, task: () => Promise<unknown>) => void;

/** Follows the instances that one rollout launches, until they are Ready nodes. */
export class Joins {
  readonly #deps: LeaderDeps;
  readonly #leadingSinceMs: number;
  #launches: Activity[] = [];
  /** By zone, when a zonal shift away from it was last seen. */
  readonly #shiftedAtMs = new Map<string | undefined, number>();
  #readAtMs = -Infinity;
  #history: JoinHistory = NO_HISTORY;
  #wasFailing = false;
  #awaitedAtMs = -Infinity;
  /** What was last found again after a fresh list of the Nodes. */
  #confirmed: string | undefined;

  constructor(leadingSinceMs: number, deps: LeaderDeps) {
    this.#deps = deps;
    this.#leadingSinceMs = leadingSinceMs;
  }

  assess(rollout: RolloutRecord, { group, refresh, members }: GroupState, start: Start): JoinFindings {
    const { nodes, clock, policy } = this.#deps;
    const { shortfall, joining } = capacityOf(group, members);
    const isOpen = !rollout.endedAt || rollout.verdict === "joining";
    // A refresh that launches first has an instance on its way before anything else shows it.
    const mayLaunch = isRefreshAdvancing(refresh) || this.#wasFailing || (isOpen && shortfall + joining > 0);
    const rereadAtMs = mayLaunch ? this.#readAtMs + Math.min(LONGEST_REREAD_MS, policy.joinTimeoutMs / 4) : Infinity;
    if (clock.now() >= rereadAtMs) start("launches", () => this.#read(rollout));

    const byId = new Map(members.map((member) => [member.instance.id, member]));
    for (const zone of shiftedAwayAmong(nodes.all()).zones) this.#shiftedAtMs.set(zone, clock.now());
    const replacements = this.#launches.flatMap(({ instanceId = "", zone, startedAtMs, status }) => {
      const { instance, node, startup } = byId.get(instanceId) ?? {};
      const isReady = !!node?.ready && !startup?.failsJoin;
      const launch = { instanceId, startedAtMs, status, isReady, isStaying: !!instance && isStaying(instance) };
      return despiteZonalShift(launch, this.#shiftedAtMs.get(zone));
    });
    const reachableSinceMs = nodes.reachableSinceMs(this.#leadingSinceMs);
    const facts = { replacements, history: this.#history, reachableSinceMs, joinTimeoutMs: policy.joinTimeoutMs };
    const { history, isFailing, keepsFailing, isBadImage, mayRetry, overdue, changesAtMs } = replacementHealthOf(
      facts,
      clock.now(),
    );
    this.#history = history;
    this.#wasFailing = isFailing;

    const finding = isBadImage ? "bad image" : mayRetry ? overdue[0] : undefined;
    if (finding === undefined) this.#confirmed = undefined;
    else if (finding !== this.#confirmed) start("confirm", () => this.#confirm(finding));
    const isLaunching = replacements.some((each) => each.isStaying && !history.wasReady.has(each.instanceId));
    if (isLaunching) this.#awaitedAtMs = clock.now();
    const isDecided = this.#readAtMs > -Infinity || !mayLaunch;
    const isConfirmed = finding !== undefined && finding === this.#confirmed;
    return {
      ...{ isFailing, isDecided },
      isAwaited: isLaunching || (isFailing && clock.now() < this.#awaitedAtMs + RELAUNCH_MS),
      keepFailing: rollout.failsToJoin ? keepsFailing || !isDecided : isBadImage && isConfirmed,
      dud: mayRetry && isConfirmed ? finding : undefined,
      wakeAtMs: Math.min(changesAtMs, clock.now() < rereadAtMs ? rereadAtMs : Infinity),
    };
  }

  async #confirm(finding: string): Promise<void> {
    await this.#deps.nodes.informer.reload();
    this.#confirmed = finding;
  }

  async #read({ group, cause, at }: RolloutRecord): Promise<void> {
    const { fleet, inventory, clock } = this.#deps;
    // A rolling update is noticed only after it has launched its first instance.
    const sinceMs = cause === "rolling-update" ? at - MINUTE_MS : at;
    const launches: Activity[] = [];
    let count = 0;
    for await (const activity of fleet.activities(group)) {
      if (activity.startedAtMs < sinceMs) break;
      if (activity.transition === "launch" && activity.instanceId !== undefined) launches.push(activity);
      if (++count === MOST_ACTIVITIES) break;
    }
    const unknown = launches.filter(({ instanceId }) => !this.#launches.some((seen) => seen.instanceId === instanceId));
    await Promise.all(unknown.map(({ instanceId = "" }) => inventory.rereadInstance(instanceId)));
    this.#launches = launches;
    this.#readAtMs = clock.now();
  }
}
