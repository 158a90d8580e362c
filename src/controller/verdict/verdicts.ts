import { isDeepStrictEqual } from "node:util";
import { reportFailure } from "../../cache/loop.ts";
import type { LeaseValue } from "../../core/leader/lease-value.ts";
import type { GroupState } from "../../core/model/capacity.ts";
import type { Ask } from "../../core/model/queries.ts";
import { earliest, MINUTE_MS } from "../../core/model/time.ts";
import { nodesOf } from "../../core/rollout/snapshot.ts";
import type { Trial } from "../../core/verdict/app-trial.ts";
import type { Brake } from "../../core/verdict/brake.ts";
import { asStored, BRAKES, isApplied, isOverruled, isSuspect, suspectsAmong } from "../../core/verdict/brake.ts";
import { membersOf } from "../../core/verdict/find-rollouts.ts";
import type { BrakeHold } from "../../core/verdict/holds.ts";
import { keptForRoom, probationHold, revertingHold, stoppedHold } from "../../core/verdict/holds.ts";
import type { RecoveryFacts } from "../../core/verdict/recovery.ts";
import type { RolloutRecord } from "../../core/verdict/rollout-record.ts";
import { concerns, isNewIn, isWithinGroup, ROLLOUTS } from "../../core/verdict/rollout-record.ts";
import type { Standing } from "../../core/verdict/verdict.ts";
import { standingOf, triesApps, verdictNews } from "../../core/verdict/verdict.ts";
import { Listeners } from "../../runtime/listeners.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { soonAtMs } from "../leader/deps.ts";
import { groupStates } from "../leader/groups.ts";
import { Brakes } from "./brakes.ts";
import type { Findings } from "./hearing.ts";
import { Hearing } from "./hearing.ts";
import type { JoinFindings, Start } from "./joins.ts";
import { Joins } from "./joins.ts";
import { Rollouts } from "./rollouts.ts";

const LONGEST_FIRST_LOOK_MS = MINUTE_MS;
/** A cancellation that was told not to wait, and has not ended by then, is waiting all the same. */
const CANCELLING_TAKES_MS = MINUTE_MS;

/** What the other loops may know of one rollout. */
export interface Outcome extends Pick<Standing, "verdict" | "awaits">, Pick<Findings, "first"> {
  id: string;
  joins: Pick<JoinFindings, "isFailing" | "isDecided" | "dud"> | undefined;
  probation: BrakeHold | undefined;
  /** Its new nodes have yet to show that they work. */
  isUnsettled: boolean;
}

/** Comes to the one verdict on each rollout's new nodes. Everything that acts on it reads it here. */
export class Verdicts {
  readonly changed = new Listeners<[]>();
  readonly rollouts: Rollouts;
  readonly brakes: Brakes;
  readonly #deps: LeaderDeps;
  readonly #reconciler: Reconciler<"verdicts">;
  readonly #startedAtMs: number;
  /** These two are by group name. */
  #cases = new Map<string, { id: string; hearing: Hearing; joins: Joins }>();
  #outcomes = new Map<string, Outcome>();
  /** By instance id, the old nodes that wait for the failed ones' replacements. */
  #kept = new Map<string, BrakeHold>();
  /** By refresh id. */
  readonly #cancelledAtMs = new Map<string | undefined, number>();
  #gist: unknown;

  constructor(budgetsOf: RecoveryFacts["budgetsOf"], deps: LeaderDeps) {
    const { signal, inventory, nodes, lease, clock } = deps;
    this.#deps = deps;
    this.#startedAtMs = clock.now();
    this.#reconciler = new Reconciler(deps, {
      reconcile: () => this.#reconcile(),
      onError: (_, error, failures) => reportFailure(deps, error, failures),
    });
    this.brakes = new Brakes(budgetsOf, this.#start, deps);
    this.rollouts = new Rollouts(() => this.brakes.all, deps);
    for (const source of [inventory.becameKnown, inventory.groupChanged, inventory.instanceChanged, lease.changed])
      source.add(this.#soon, signal);
    nodes.changed.add((before, after) => {
      if (this.#cases.size + this.brakes.all.length > 0 || (!before && !after)) this.#soon();
    }, signal);
    this.#soon();
  }

  outcomeOf({ group, id }: RolloutRecord): Outcome | undefined {
    const outcome = this.#outcomes.get(group);
    return outcome?.id === id ? outcome : undefined;
  }

  failsToJoin(groupName: string): boolean {
    return !!this.#outcomes.get(groupName)?.joins?.isFailing;
  }

  /** A new leader needs a few calls before `failsToJoin` means anything. Undefined once it does. */
  undecidedUntilMs(groupName: string): number | undefined {
    const rollout = this.rollouts.current().find((each) => each.group === groupName && isWithinGroup(each));
    return rollout && !this.outcomeOf(rollout)?.joins?.isDecided
      ? this.#startedAtMs + LONGEST_FIRST_LOOK_MS
      : undefined;
  }

  /** The brake, if the group's new nodes have caused one that waits for a person. */
  stopOf(groupName: string): Brake | undefined {
    return this.brakes.all.find(({ stage, group }) => stage === "stopped" && group === groupName);
  }

  /** No replacement should start in the group: the brake is on, or its new nodes have yet to show that it is not needed. */
  isStopping(groupName: string): boolean {
    if (this.#deps.policy.onBadImage === "alert") return false;
    return (
      this.brakes.all.some((brake) => brake.stage === "stopped" && concerns(brake, groupName)) ||
      this.rollouts.current().some((each) => each.holds.includes(groupName) && this.outcomeOf(each)?.isUnsettled)
    );
  }

  holdOf(instanceId: string): BrakeHold | undefined {
    const { inventory, nodes } = this.#deps;
    const [instance, node] = [inventory.instance(instanceId), nodes.of(instanceId)];
    if (instance === undefined || !node?.ready) return undefined;
    if (this.brakes.all.some((brake) => isApplied(brake) && isSuspect({ instance, node }, brake))) return undefined;
    const stopped = this.brakes.all.find(
      ({ stage, holds }) => stage === "stopped" && holds.includes(instance.groupName),
    );
    if (stopped) return this.#isStillCancelling(instance.groupName) ? undefined : stoppedHold(stopped);
    const probations = this.rollouts.taking(instanceId).map((rollout) => this.outcomeOf(rollout)?.probation);
    return this.#kept.get(instanceId) ?? probations.find(Boolean);
  }

  trialOf(instanceId: string): Trial | undefined {
    const rollouts = triesApps(this.#deps.policy) ? this.rollouts.taking(instanceId) : [];
    const tried = rollouts.filter((rollout) => !isOverruled(rollout, this.brakes.of(rollout.group)));
    const [likeliest] = tried;
    return (
      likeliest && {
        groups: tried.map(({ group }) => group),
        groupOfNew: (nodeName) => this.rollouts.groupOfNew(nodeName, likeliest),
        awaitsFirstNode: !tried.some((rollout) =>
          ["anybody", instanceId].includes(this.outcomeOf(rollout)?.first ?? ""),
        ),
      }
    );
  }

  /** The refresh has been told to stop without waiting for its instances. */
  noteCancellation(refreshId: string): void {
    this.#cancelledAtMs.set(refreshId, this.#deps.clock.now());
    this.#soon();
  }

  wasCancelled(refreshId: string): boolean {
    return this.#cancelledAtMs.has(refreshId);
  }

  /** Only the end of the open hooks can then end the refresh, so their nodes drain onto what sound nodes there are. */
  #isStillCancelling(groupName: string): boolean {
    const { inventory, clock } = this.#deps;
    const refresh = inventory.group(groupName)?.refresh;
    return (
      refresh?.status === "Cancelling" &&
      clock.now() >= (this.#cancelledAtMs.get(refresh.id) ?? Infinity) + CANCELLING_TAKES_MS
    );
  }

  readonly #start: Start = (name, task) => this.#reconciler.start("verdicts", name, task);

  readonly #soon = (): void => {
    this.#reconciler.enqueue("verdicts", soonAtMs(this.#deps));
  };

  #reconcile(): number | undefined {
    const { nodes, inventory, cache, clock } = this.#deps;
    if (!nodes.known || !inventory.known) return undefined;
    const groups = groupStates(this.#deps);
    const wakeAtMs = cache.decide(this.#soon, (ask) => this.#judge(groups, ask));
    const rollouts = this.rollouts.current();
    this.#save(ROLLOUTS, { v: 1, rollouts: [...rollouts], changes: [...this.rollouts.changes] });
    this.#save(BRAKES, { v: 1, brakes: this.brakes.all.map(asStored) });

    const stages = rollouts.map(({ id, endedAt }) => [id, endedAt]);
    const cancelling = this.brakes.all.map(({ group }) => this.#isStillCancelling(group));
    const gist = [stages, this.#outcomes, this.#kept, this.brakes.all, this.brakes.closed, cancelling];
    if (!isDeepStrictEqual(gist, this.#gist)) {
      this.#gist = gist;
      this.changed.emit();
      this.#soon();
    }
    const cancelsMs = this.#cancelledAtMs.values().map((atMs) => atMs + CANCELLING_TAKES_MS);
    return earliest([wakeAtMs, ...cancelsMs.filter((atMs) => atMs > clock.now())]);
  }

  #judge(groups: ReadonlyMap<string, GroupState>, ask: Ask): number {
    const { policy, clock, report } = this.#deps;
    const records = this.rollouts.follow(groups).map((record) => this.rollouts.withBuilds(record, groups, ask));
    const suspects = this.brakes.all
      .filter(isApplied)
      .flatMap((brake) => suspectsAmong(membersOf([brake.group], groups), brake));
    const fresh = records.flatMap((record) =>
      membersOf([record.group], groups).filter((member) => isNewIn(record, member)),
    );
    const doubtful = new Set(nodesOf([...fresh, ...suspects]).map(({ name }) => name));

    const earlier = this.#cases;
    this.#cases = new Map();
    const heard = records.map((rollout) => {
      const { group, id } = rollout;
      const known = earlier.get(group);
      const own =
        known?.id === id
          ? known
          : { id, hearing: new Hearing(this.#deps), joins: new Joins(this.#startedAtMs, this.#deps) };
      this.#cases.set(group, own);
      const state = isWithinGroup(rollout) ? groups.get(group) : undefined;
      const joins = state && own.joins.assess(rollout, state, (name, task) => this.#start(`${name} ${group}`, task));
      return { ...own.hearing.hear(rollout, { groups, brake: this.brakes.of(group), doubtful, ask }), joins };
    });
    const timesMs = [this.brakes.advance(heard, groups, ask)];

    this.#outcomes = new Map();
    const judged = heard.map(({ rollout, doubted, failed, joins, hasJoined, members, first, ...findings }) => {
      const { group, id } = rollout;
      const { isAwaited = false, isFailing = false, keepFailing = false } = joins ?? {};
      const joining = {
        hasJoined,
        keepFailing,
        isOverdue: isFailing,
        isAwaited: isAwaited || (!hasJoined && members.length > 0),
      };
      const facts = {
        ...findings,
        rollout,
        brake: this.brakes.of(group),
        joins: joining,
        isInDoubt: doubted.length + failed.length > 0,
      };
      const { awaits, wakeAtMs, ...standing } = standingOf(facts, policy, clock.now());
      this.#outcomes.set(group, {
        ...{ id, first, awaits, verdict: standing.verdict },
        joins: joins && { isFailing, isDecided: joins.isDecided, dud: joins.dud },
        probation: awaits === "probation" && doubted.length > 0 ? probationHold(group, doubted) : undefined,
        isUnsettled: findings.isSettling || awaits === "probation",
      });
      timesMs.push(wakeAtMs, findings.wakeAtMs, joins?.wakeAtMs ?? Infinity);
      const record = { ...rollout, ...standing };
      const news = verdictNews(rollout, record);
      if (news) report(news);
      return record;
    });
    this.rollouts.adopt(judged);
    this.#keepOldNodes(groups);
    return earliest(timesMs);
  }

  #keepOldNodes(groups: ReadonlyMap<string, GroupState>): void {
    this.#kept = new Map();
    for (const brake of this.brakes.all) {
      const state = brake.stage === "reverting" ? groups.get(brake.group) : undefined;
      if (state === undefined) continue;
      const hold = revertingHold(brake, state, this.#deps.policy);
      for (const instanceId of keptForRoom(brake, state, membersOf(brake.holds, groups)))
        this.#kept.set(instanceId, hold);
    }
  }

  #save<Value>(stored: LeaseValue<Value>, value: Value): void {
    const { lease } = this.#deps;
    if (!lease.holds(stored, value)) this.#start(`save ${stored.key}`, () => lease.save(stored, value));
  }
}
