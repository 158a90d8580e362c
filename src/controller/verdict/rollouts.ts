import type { GroupState } from "../../core/model/capacity.ts";
import type { Ask } from "../../core/model/queries.ts";
import { REPLACEMENTS } from "../../core/replacement/record.ts";
import type { Brake } from "../../core/verdict/brake.ts";
import { unreadIn, withBuilds } from "../../core/verdict/build-change.ts";
import { membersOf, rolloutsOf } from "../../core/verdict/find-rollouts.ts";
import type { LastChange, RolloutRecord } from "../../core/verdict/rollout-record.ts";
import { isNewIn, isOldIn, ROLLOUTS } from "../../core/verdict/rollout-record.ts";
import { changesAfter } from "../../core/verdict/way-back.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { groupStates } from "../leader/groups.ts";

/** Keeps the record of each rollout. It is ahead of the Lease, which a change takes a renewal to reach. */
export class Rollouts {
  readonly #deps: LeaderDeps;
  readonly #brakes: () => readonly Brake[];
  #records: readonly RolloutRecord[];
  #changes: readonly LastChange[];
  #isStale = true;

  constructor(brakes: () => readonly Brake[], deps: LeaderDeps) {
    const { inventory, nodes, lease, signal } = deps;
    this.#deps = deps;
    this.#brakes = brakes;
    this.#records = lease.get(ROLLOUTS).rollouts;
    this.#changes = lease.get(ROLLOUTS).changes;
    const goStale = (): void => {
      this.#isStale = true;
    };
    for (const source of [inventory.becameKnown, inventory.groupChanged, inventory.instanceChanged, lease.changed])
      source.add(goStale, signal);
    nodes.changed.add((before, after) => (!before || before.ready !== after?.ready) && goStale(), signal);
  }

  /** A rollout counts as soon as the inventory shows it, so that no node is drained ahead of its trial. */
  current(): readonly RolloutRecord[] {
    const { inventory, nodes } = this.#deps;
    return this.#isStale && inventory.known && nodes.known ? this.follow(groupStates(this.#deps)) : this.#records;
  }

  follow(groups: ReadonlyMap<string, GroupState>): readonly RolloutRecord[] {
    const { lease, clock } = this.#deps;
    const facts = {
      groups,
      started: lease.get(REPLACEMENTS).started,
      brakes: this.#brakes(),
      known: this.#records,
      changes: this.#changes,
    };
    this.#isStale = false;
    this.#records = rolloutsOf(facts, clock.now());
    return this.#records;
  }

  /** One look at EC2 names the AMIs of both builds. It is taken again for as long as the new instances are missing from it. */
  withBuilds(record: RolloutRecord, groups: ReadonlyMap<string, GroupState>, ask: Ask): RolloutRecord {
    const launched = unreadIn(record, membersOf([record.group], groups))?.instance.id;
    const names = launched ? [...new Set([record.group, ...record.holds])] : [];
    const answers = names.map((name) => ask("instanceLaunches", name, `${record.id} ${launched}`));
    const isRead = answers.every((answer) => typeof answer === "object");
    return withBuilds(record, groups, isRead ? Object.assign({}, ...answers) : {});
  }

  adopt(records: readonly RolloutRecord[]): void {
    this.#records = records;
    this.#changes = changesAfter(this.#changes, records, this.#deps.clock.now());
  }

  get changes(): readonly LastChange[] {
    return this.#changes;
  }

  /** This and the next two are as of the last look, and cost nothing however large the fleet is. */
  get known(): readonly RolloutRecord[] {
    return this.#records;
  }

  taking(instanceId: string): RolloutRecord[] {
    const { inventory, nodes } = this.#deps;
    const instance = inventory.instance(instanceId);
    const node = nodes.of(instanceId);
    return instance ? this.#records.filter((record) => isOldIn(record, { instance, node })) : [];
  }

  /** A node can take pods before its instance is known to be in any ASG. It is then taken for `guess`'s. */
  groupOfNew(nodeName: string | undefined, guess: RolloutRecord): string | undefined {
    const { inventory, nodes } = this.#deps;
    const node = nodes.named(nodeName);
    if (!node?.ready) return undefined;
    const instance = inventory.instance(node.instanceId);
    if (instance === undefined) return node.createdAtMs > guess.at ? guess.group : undefined;
    return this.#records.find((record) => isNewIn(record, { instance, node }))?.group;
  }
}
