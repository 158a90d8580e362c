import { withBrakes } from "../../core/brake/holds.ts";
import { isApplied } from "../../core/brake/record.ts";
import {
  isRefreshAdvancing,
  type LaunchSpec,
  type TemplateRef,
  type TemplateVersions,
} from "../../core/model/fleet.ts";
import type { Looked } from "../../core/model/queries.ts";
import {
  type ActiveRollout,
  activeRolloutOfCommand,
  activeRolloutOfRefresh,
} from "../../core/rollout/active-rollout.ts";
import { isAlias, pinned, templatesOf } from "../../core/rollout/drift.ts";
import { rolloutOf } from "../../core/rollout/state.ts";
import type { Listeners } from "../../runtime/listeners.ts";
import type { Brakes } from "../brake/brakes.ts";
import type { KnownGroup } from "../hooks/inventory.ts";
import { type LeaderDeps, membersByGroup } from "../leader/deps.ts";

/** Finds the groups whose nodes are being replaced, and which nodes those are. */
export class ActiveRollouts {
  readonly #deps: LeaderDeps;

  readonly #brakes: Brakes;

  constructor(brakes: Brakes, deps: LeaderDeps) {
    this.#deps = deps;
    this.#brakes = brakes;
  }

  /** For a change that neither the inventory nor the Nodes show. */
  get changed(): Listeners<[]> {
    return this.#brakes.changed;
  }

  get isAnyUnderWay(): boolean {
    if (this.#brakes.all().some(isApplied)) return true;
    return this.#deps.inventory
      .groups()
      .some((known) => this.#isRefreshing(known) || rolloutOf(known.group) !== undefined);
  }

  current(wake: () => void): ActiveRollout[] | "pending" {
    const { inventory, clock } = this.#deps;
    const members = membersByGroup(this.#deps);
    const tagged = inventory.groups().flatMap(({ group }) => {
      const state = rolloutOf(group);
      return state ? [{ groupName: group.name, state, members: members.get(group.name) ?? [] }] : [];
    });
    const rollouts = tagged.flatMap((group) => activeRolloutOfCommand(group, tagged) ?? []);
    for (const { group, refresh } of inventory.groups().filter((known) => this.#isRefreshing(known))) {
      if (refresh === undefined) continue;
      const spec = refresh.skipsMatching
        ? this.#pinnedSpec(refresh.desired ?? group.launch, refresh.id, wake)
        : undefined;
      if (spec === "pending") return spec;
      // Tainting a node that the refresh will skip does more harm than tainting none.
      if (spec === "unavailable") continue;
      const firstSeenAtMs = (id: string): number | undefined => inventory.firstSeenAtMs(id);
      rollouts.push(
        activeRolloutOfRefresh(
          { group, refresh, spec, firstSeenAtMs, members: members.get(group.name) ?? [] },
          clock.now(),
        ),
      );
    }
    return withBrakes(rollouts, this.#brakes.all(), members);
  }

  #pinnedSpec(spec: LaunchSpec, occasion: string, wake: () => void): Looked<LaunchSpec> {
    const ask = this.#deps.cache.askOnce(wake);
    const look = (template: TemplateRef): Looked<TemplateVersions> => ask("templateVersions", template, occasion);
    const unanswered = templatesOf(spec)
      .filter(isAlias)
      .map(look)
      .find((answer) => typeof answer === "string");
    return unanswered ?? pinned(spec, (template) => look(template) as TemplateVersions);
  }

  /** A new root volume brings the same node back, so there is no fresh capacity to steer pods to. */
  #isRefreshing({ group, refresh }: KnownGroup): boolean {
    return isRefreshAdvancing(refresh) && !refresh.replacesRootVolumes && this.#deps.inventory.isOurs(group.name);
  }
}
