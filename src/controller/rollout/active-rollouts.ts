import type { GroupState } from "../../core/model/capacity.ts";
import { isRefreshAdvancing } from "../../core/model/fleet.ts";
import {
  type ActiveRollout,
  activeRolloutOfCommand,
  activeRolloutOfRefresh,
  gradualRollout,
  withBrakes,
} from "../../core/rollout/active-rollout.ts";
import { pinnedBy } from "../../core/rollout/drift.ts";
import { rolloutOf } from "../../core/rollout/state.ts";
import { closesSuspects } from "../../core/verdict/brake.ts";
import type { RolloutRecord } from "../../core/verdict/rollout-record.ts";
import { concerns } from "../../core/verdict/rollout-record.ts";
import { suspensionsOn } from "../../core/verdict/suspension.ts";
import type { Listeners } from "../../runtime/listeners.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { groupStates } from "../leader/groups.ts";
import type { Verdicts } from "../verdict/verdicts.ts";

/** Finds which nodes each rollout will replace. */
export class ActiveRollouts {
  readonly #deps: LeaderDeps;
  readonly #verdicts: Verdicts;

  constructor(verdicts: Verdicts, deps: LeaderDeps) {
    this.#deps = deps;
    this.#verdicts = verdicts;
  }

  /** For a change that neither the inventory nor the Nodes show. */
  get changed(): Listeners<[]> {
    return this.#verdicts.changed;
  }

  get isAnyUnderWay(): boolean {
    const { rollouts, brakes } = this.#verdicts;
    return rollouts.current().some(({ cause }) => cause !== "scale-to-zero") || brakes.all.some(closesSuspects);
  }

  current(wake: () => void): ActiveRollout[] | "pending" {
    const { policy, clock } = this.#deps;
    const groups = groupStates(this.#deps);
    const records = this.#verdicts.rollouts.current();
    const tagged = [...groups.values()].flatMap(({ group, members }) => {
      const state = records.some((record) => concerns(record, group.name)) ? rolloutOf(group) : undefined;
      return state ? [{ groupName: group.name, state, members }] : [];
    });
    const rollouts = tagged.flatMap((group) => activeRolloutOfCommand(group, tagged) ?? []);
    for (const record of records) {
      const state = groups.get(record.group);
      const isGradual = record.cause === "policy" || record.cause === "rolling-update";
      const rollout =
        state &&
        (isGradual ? gradualRollout(record, state, policy, clock.now()) : this.#ofRefresh(record, state, wake));
      if (rollout === "pending") return rollout;
      if (rollout) rollouts.push(rollout);
    }
    return withBrakes(rollouts, this.#verdicts.brakes.all, groups);
  }

  #ofRefresh(
    record: RolloutRecord,
    { group, refresh, members }: GroupState,
    wake: () => void,
  ): ActiveRollout | "pending" | undefined {
    const { inventory, cache, lease } = this.#deps;
    // A new root volume brings the same node back, so there is no fresh capacity to steer pods to.
    if (refresh?.id !== record.id || !isRefreshAdvancing(refresh) || record.inPlace) return undefined;
    const spec = refresh.skipsMatching
      ? pinnedBy(refresh.desired ?? group.launch, refresh.id, cache.askOnce(wake))
      : undefined;
    // Tainting a node that the refresh will skip does more harm than tainting none.
    if (typeof spec === "string") return spec === "pending" ? spec : undefined;
    const firstSeenAtMs = (id: string): number | undefined => inventory.firstSeenAtMs(id);
    const isSteered = suspensionsOn(lease).some((each) => each.group === group.name);
    return activeRolloutOfRefresh(record, { group, refresh, members, spec, firstSeenAtMs, isSteered });
  }
}
