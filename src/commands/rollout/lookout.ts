import type { Mirror } from "../../controller/mirror.ts";
import type { NodeView, PodView } from "../../core/cluster.ts";
import { displacedAmong } from "../../core/displacement.ts";
import { recordOf } from "../../core/drain/record.ts";
import { isLeaseLive } from "../../core/election.ts";
import { UserError } from "../../core/errors.ts";
import type { Balancer } from "../../core/fleet.ts";
import type { GroupScene, Rollout, Scene } from "../../core/rollout/scene.ts";
import { MINUTE_MS } from "../../core/time.ts";
import { nodesByInstance, sceneOf } from "../site/groups.ts";
import { podsOn } from "../site/pods.ts";
import type { Site } from "../site/site.ts";
import { itemsOf, watchAll } from "../site/watch.ts";

const SCAN_EVERY_MS = 5 * MINUTE_MS;

/** Takes the looks at AWS and the cluster that a rollout decides from. */
export class Lookout {
  readonly nodes: Mirror<NodeView>;
  readonly #site: Site;
  readonly #pending: Mirror<PodView>;
  /** By instance id, then by owner key. Gathered as the records pass, since a Node takes its record with it. */
  readonly #drains: Map<string, Map<string, number>>;
  readonly #members = new Set<string>();
  #scan: { atMs: number; balancers: Balancer[] } | undefined;

  static async open(site: Site): Promise<Lookout> {
    const drains = new Map<string, Map<string, number>>();
    const onNode = (node: NodeView): void => {
      const { displaces, drainStartedAt = 0, instanceId = "" } = recordOf(node) ?? {};
      if (displaces) drains.set(instanceId, new Map(displaces.map((key) => [key, drainStartedAt])));
    };
    const [nodes, pending] = await Promise.all([
      watchAll(site.cluster.nodes, site, onNode),
      watchAll(site.cluster.pods({ on: "any-node", phase: "Pending" }), site),
    ]);
    return new Lookout(site, nodes, pending, drains);
  }

  constructor(site: Site, nodes: Mirror<NodeView>, pending: Mirror<PodView>, drains: Map<string, Map<string, number>>) {
    this.#site = site;
    this.nodes = nodes;
    this.#pending = pending;
    this.#drains = drains;
  }

  async look(groupNames: readonly string[], rollout: Pick<Rollout, "nodesToInspect">): Promise<Scene> {
    const site = this.#site;
    const [listings, lease] = await Promise.all([site.operations.listings(groupNames), site.rereadLease()]);
    const missing = groupNames.find((name) => !listings.some(({ group }) => group.name === name));
    if (missing !== undefined) throw new UserError(`the group ${missing} no longer exists`);
    const nodes = nodesByInstance(itemsOf(this.nodes));
    const ordered = listings.toSorted((a, b) => groupNames.indexOf(a.group.name) - groupNames.indexOf(b.group.name));
    const groups = await Promise.all(ordered.map((listing) => sceneOf(listing, nodes, site)));
    for (const { instance } of groups.flatMap(({ members }) => members)) this.#members.add(instance.id);

    const inspected = rollout.nodesToInspect({ groups });
    const [balancers, pods, daemonSets] = await Promise.all([
      this.#balancers(groups),
      podsOn(inspected, site.cluster),
      inspected.length > 0 ? site.cluster.daemonSets() : [],
    ]);
    const nowMs = site.clock.now();
    const displaced = displacedAmong(itemsOf(this.#pending), this.#drainedAtMs());
    return { nowMs, groups, balancers, pods, daemonSets, displaced, hasController: isLeaseLive(lease, nowMs) };
  }

  #drainedAtMs(): Map<string, number> {
    const entries = [...this.#drains].flatMap(([instanceId, owners]) =>
      this.#members.has(instanceId) ? [...owners] : [],
    );
    return new Map(entries.sort(([, a], [, b]) => b - a));
  }

  /** Without the permission, a rollout goes by Node readiness alone, as the controller goes by the label alone. */
  async #balancers(groups: readonly GroupScene[]): Promise<Balancer[]> {
    const { balancers, clock } = this.#site;
    if (this.#scan !== undefined && clock.now() < this.#scan.atMs + SCAN_EVERY_MS) {
      return Promise.all(
        this.#scan.balancers.map(async (balancer) => ({ ...balancer, targets: await balancers.targets(balancer.id) })),
      );
    }
    const all = await balancers.scan(() => undefined);
    const attached = groups.flatMap(({ group }) => group.balancerIds);
    const ours = all.filter(
      ({ id, targets }) => attached.includes(id) || targets.some(({ instanceId }) => this.#members.has(instanceId)),
    );
    this.#scan = { atMs: clock.now(), balancers: ours };
    return ours;
  }
}
