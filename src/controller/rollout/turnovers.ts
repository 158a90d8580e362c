import type { Looked } from "../../core/drain/view.ts";
import { isRefreshAdvancing, type LaunchSpec, type TemplateRef, type TemplateVersions } from "../../core/fleet.ts";
import { isAlias, pinned, templatesOf } from "../../core/rollout/drift.ts";
import { rolloutOf } from "../../core/rollout/state.ts";
import { type Turnover, turnoverOfCommand, turnoverOfRefresh } from "../../core/rollout/turnover.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/time.ts";
import type { KnownGroup } from "../inventory.ts";
import { Lookups } from "../lookups.ts";
import { membersByGroup, type World } from "../world.ts";

/** Finds the groups whose nodes are being replaced, and which nodes those are. */
export class Turnovers {
  readonly #world: World;
  readonly #versions: Lookups<TemplateVersions>;

  constructor(world: World) {
    this.#world = world;
    this.#versions = new Lookups(world, { freshForMs: MINUTE_MS, patienceMs: 30 * SECOND_MS });
  }

  get isAnyUnderWay(): boolean {
    return this.#world.inventory
      .groups()
      .some((known) => this.#isRefreshing(known) || rolloutOf(known.group) !== undefined);
  }

  current(wake: () => void): Turnover[] | "pending" {
    const { inventory, clock } = this.#world;
    const members = membersByGroup(this.#world);
    const tagged = inventory.groups().flatMap(({ group }) => {
      const state = rolloutOf(group);
      return state ? [{ groupName: group.name, state, members: members.get(group.name) ?? [] }] : [];
    });
    const turnovers = tagged.flatMap((group) => turnoverOfCommand(group, tagged) ?? []);
    for (const { group, refresh } of inventory.groups().filter((known) => this.#isRefreshing(known))) {
      if (refresh === undefined) continue;
      const spec = refresh.skipsMatching
        ? this.pinnedSpec(refresh.desired ?? group.launch, refresh.id, wake)
        : undefined;
      if (spec === "pending") return spec;
      // Tainting a node that the refresh will skip does more harm than tainting none.
      if (spec === "unavailable") continue;
      const firstSeenAtMs = (id: string): number | undefined => inventory.firstSeenAtMs(id);
      turnovers.push(
        turnoverOfRefresh({ group, refresh, spec, firstSeenAtMs, members: members.get(group.name) ?? [] }, clock.now()),
      );
    }
    return turnovers;
  }

  /** `occasion` keeps an answer from before a refresh from being used for it. */
  pinnedSpec(spec: LaunchSpec, occasion: string, wake: () => void): Looked<LaunchSpec> {
    const look = (template: TemplateRef): Looked<TemplateVersions> =>
      this.#versions.get(
        `${occasion} ${template.id ?? template.name}`,
        () => this.#world.fleet.templateVersions(template),
        wake,
      );
    const unanswered = templatesOf(spec)
      .filter(isAlias)
      .map(look)
      .find((answer) => typeof answer === "string");
    return unanswered ?? pinned(spec, (template) => look(template) as TemplateVersions);
  }

  /** A new root volume brings the same node back, so there is no fresh capacity to steer pods to. */
  #isRefreshing({ group, refresh }: KnownGroup): boolean {
    return isRefreshAdvancing(refresh) && !refresh.replacesRootVolumes && this.#world.inventory.isOurs(group.name);
  }
}
