import { CONTROLS } from "../../core/controls/controls.ts";
import { ownerOf } from "../../core/drain/surge-record.ts";
import type { GroupState } from "../../core/model/capacity.ts";
import type { NodeView, PodView } from "../../core/model/cluster.ts";
import { isInTerminateHook } from "../../core/model/fleet.ts";
import type { Ask } from "../../core/model/queries.ts";
import { earliest } from "../../core/model/time.ts";
import { nodesOf } from "../../core/rollout/snapshot.ts";
import type { Brake } from "../../core/verdict/brake.ts";
import {
  BRAKES,
  closesSuspects,
  isApplied,
  isInForce,
  rolloutStoppedBy,
  suspectsAmong,
} from "../../core/verdict/brake.ts";
import type { Conviction, StageFacts } from "../../core/verdict/brake-stages.ts";
import { advanced, applied, newsOf, revertStallsAtMs } from "../../core/verdict/brake-stages.ts";
import { launchesAnother } from "../../core/verdict/failed-nodes.ts";
import { membersOf } from "../../core/verdict/find-rollouts.ts";
import type { Recovery, RecoveryFacts } from "../../core/verdict/recovery.ts";
import { planRecovery } from "../../core/verdict/recovery.ts";
import type { RolloutRecord } from "../../core/verdict/rollout-record.ts";
import { SUSPENSIONS } from "../../core/verdict/suspension.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { FailedPods } from "./failed-pods.ts";
import type { Start } from "./joins.ts";

type Groups = ReadonlyMap<string, GroupState>;

function suspectsOf(brake: Brake, groups: Groups): NodeView[] {
  return nodesOf(suspectsAmong(membersOf([brake.group], groups), brake));
}

/** Takes each brake through its stages, and brings its failed pods back to the old nodes. */
export class Brakes {
  /** Ahead of the Lease, which a change takes a renewal to reach. */
  all: readonly Brake[];
  /** The names of the suspects that take no pods. */
  closed: ReadonlySet<string> = new Set();
  readonly #deps: LeaderDeps;
  readonly #budgetsOf: RecoveryFacts["budgetsOf"];
  readonly #failedPods: FailedPods;
  /** By the name of each suspect, the uids of the owners whose pods have failed there. */
  #failedOn = new Map<string | undefined, ReadonlySet<string | undefined>>();

  constructor(budgetsOf: RecoveryFacts["budgetsOf"], start: Start, deps: LeaderDeps) {
    this.#deps = deps;
    this.#budgetsOf = budgetsOf;
    this.#failedPods = new FailedPods(start, deps);
    this.all = deps.lease.get(BRAKES).brakes;
  }

  of(groupName: string): Brake | undefined {
    return this.all.find(({ group }) => group === groupName);
  }

  /** Its app has failed, so that the brake answers for its surge once its node is no longer drained. */
  readonly answersFor = (pod: PodView): boolean =>
    this.all.some((brake) => isApplied(brake) && brake.workloads.some(({ owner }) => owner.uid === ownerOf(pod)?.uid));

  readonly isBoundToFail = (pod: PodView): boolean => !!this.#failedOn.get(pod.nodeName)?.has(ownerOf(pod)?.uid);

  /** Returns when to do it again. */
  advance(convictions: readonly Conviction[], groups: Groups, ask: Ask): number {
    const { policy, clock, report } = this.#deps;
    const rollouts = convictions.map(({ rollout }) => rollout);
    const recoveries = new Map<string, Recovery>();
    const next = new Map<string, Brake>();
    for (const brake of this.all) {
      const recovery = this.#recovery(brake, groups, ask);
      const after = advanced(brake, { ...this.#factsOf(brake, rollouts, groups, ask), recovery }, clock.now());
      recoveries.set(brake.group, after && isApplied(after) ? recovery : { ...recovery, toMove: [] });
      if (after) next.set(brake.group, after);
    }
    for (const conviction of convictions.filter(({ failed }) => failed.length > 0)) {
      const { group, id } = conviction.rollout;
      const known = next.get(group);
      // What has been learnt of this rollout's brake in this very pass comes first.
      if (known?.trial !== id || known.stage === this.of(group)?.stage)
        next.set(group, applied(conviction, known, policy, clock.now()));
    }

    for (const brake of next.values()) {
      const news = newsOf(this.of(brake.group), brake, rolloutStoppedBy(brake, rollouts));
      if (news) report(news);
    }
    this.#adopt([...next.values()], groups);
    const stallsMs = this.all.filter(isApplied).map((brake) => {
      const state = groups.get(brake.group);
      const atMs = state ? revertStallsAtMs(brake, state) : 0;
      return atMs > clock.now() ? atMs : undefined;
    });
    const movesMs = this.#failedPods.carryOut([...recoveries.values()]);
    return earliest([movesMs, ...stallsMs, ...recoveries.values().map(({ wakeAtMs }) => wakeAtMs)]);
  }

  #factsOf(brake: Brake, rollouts: readonly RolloutRecord[], groups: Groups, ask: Ask): Omit<StageFacts, "recovery"> {
    const state = groups.get(brake.group);
    const { overrules } = this.#deps.lease.get(CONTROLS);
    return {
      state,
      rollout: rolloutStoppedBy(brake, rollouts),
      holdsNodes: membersOf(brake.holds, groups).some(({ instance }) => isInTerminateHook(instance)),
      launchesAnother: !!state && isInForce(brake) && launchesAnother(brake, state, ask),
      isOverruled: overrules.some(({ group, at }) => group === brake.group && at >= brake.at),
    };
  }

  #recovery(brake: Brake, groups: Groups, ask: Ask): Recovery {
    const { nodes, policy, clock } = this.#deps;
    const suspects = new Set(suspectsOf(brake, groups).map(({ name }) => name));
    const { isEvicted } = this.#failedPods;
    const isCalledOff = groups.get(brake.group)?.refresh?.status === "Cancelling";
    const facts = { brake, nodes: nodes.all(), suspects, isCalledOff, isEvicted, budgetsOf: this.#budgetsOf };
    return planRecovery(facts, ask, policy, clock.now());
  }

  #adopt(brakes: readonly Brake[], groups: Groups): void {
    const { suspensions } = this.#deps.lease.get(SUSPENSIONS);
    this.all = brakes.map((brake) =>
      suspensions.some(({ group }) => group === brake.group) ? { ...brake, suspended: undefined } : brake,
    );
    const namesOf = (brake: Brake): string[] => suspectsOf(brake, groups).map(({ name }) => name);
    this.closed = new Set(brakes.filter(closesSuspects).flatMap(namesOf));
    this.#failedOn = new Map(
      brakes.filter(isApplied).flatMap((brake) => {
        const owners = new Set(brake.workloads.map(({ owner }) => owner.uid));
        return namesOf(brake).map((name) => [name, owners] as const);
      }),
    );
  }
}
