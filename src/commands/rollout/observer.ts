import { BalancerIndex } from "../../cache/balancer-index.ts";
import type { Informer } from "../../cache/informer.ts";
import { podsOn } from "../../cache/pods-on.ts";
import { displacedAmong } from "../../core/drain/displacement.ts";
import { recordOf } from "../../core/drain/record.ts";
import { isLeaseLive } from "../../core/leader/election.ts";
import type { Member } from "../../core/model/capacity.ts";
import { type NodeView, nameOf, type PodView } from "../../core/model/cluster.ts";
import { UserError } from "../../core/model/errors.ts";
import type { Balancer } from "../../core/model/fleet.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import type { Sightings } from "../../core/rollout/node-outcomes.ts";
import type { GroupSnapshot, Rollout, RolloutSnapshot } from "../../core/rollout/snapshot.ts";
import { groupSnapshotOf, nodesByInstance } from "../session/groups.ts";
import type { Session } from "../session/session.ts";
import { itemsOf, watchAll } from "../session/watch.ts";

const SCAN_EVERY_MS = 5 * MINUTE_MS;

/** Takes the looks at AWS and the cluster that a rollout decides from. */
export class RolloutObserver {
  readonly nodes: Informer<NodeView>;
  readonly #session: Session;
  readonly #pending: Informer<PodView>;
  /** By instance id, then by owner key. Gathered as the records pass, since a Node takes its record with it. */
  readonly #drains: Map<string, Map<string, number>>;
  /** By instance id, all that any look has shown. */
  readonly #members = new Map<string, Member>();
  readonly #index: BalancerIndex;
  #first: readonly Member[] | undefined;
  #last: readonly GroupSnapshot[] = [];
  #attachedIds = new Set<string>();
  #scannedAtMs = -Infinity;

  static async open(session: Session): Promise<RolloutObserver> {
    const drains = new Map<string, Map<string, number>>();
    const onNode = (node: NodeView): void => {
      const { displaces, drainStartedAt = 0, instanceId = "" } = recordOf(node) ?? {};
      if (displaces) drains.set(instanceId, new Map(displaces.map((key) => [key, drainStartedAt])));
    };
    const [nodes, pending] = await Promise.all([
      watchAll(session.cluster.nodes, session, onNode),
      watchAll(session.cluster.pods({ on: "any-node", phase: "Pending" }), session),
    ]);
    return new RolloutObserver(session, nodes, pending, drains);
  }

  constructor(
    session: Session,
    nodes: Informer<NodeView>,
    pending: Informer<PodView>,
    drains: Map<string, Map<string, number>>,
  ) {
    this.#session = session;
    this.nodes = nodes;
    this.#pending = pending;
    this.#drains = drains;
    this.#index = new BalancerIndex({
      ...session,
      isOurs: ({ id, targets }) =>
        this.#attachedIds.has(id) || targets.some(({ instanceId }) => this.#members.has(instanceId)),
      // Without the permission, a rollout goes by Node readiness alone, as the controller goes by the label alone.
      onDenied: () => undefined,
    });
  }

  async look(groupNames: readonly string[], rollout: Pick<Rollout, "nodesToInspect">): Promise<RolloutSnapshot> {
    const session = this.#session;
    // Read first, or a refresh could report progress that its ASG's instances do not show yet.
    const refreshes = groupNames.map((name) => session.fleet.latestRefresh(name));
    await Promise.allSettled(refreshes);
    const [listings, lease] = await Promise.all([session.operations.listings(groupNames), session.rereadLease()]);
    const missing = groupNames.find((name) => !listings.some(({ group }) => group.name === name));
    if (missing !== undefined) throw new UserError(`the ASG ${missing} no longer exists`);
    const allNodes = itemsOf(this.nodes);
    const nodes = nodesByInstance(allNodes);
    const ordered = listings.toSorted((a, b) => groupNames.indexOf(a.group.name) - groupNames.indexOf(b.group.name));
    const groups = await Promise.all(
      ordered.map((listing, index) => groupSnapshotOf(listing, nodes, { ...session, lease }, refreshes[index])),
    );
    this.#remember(groups);

    const inspected = rollout.nodesToInspect({ groups });
    const [balancers, pods] = await Promise.all([this.#balancers(groups), podsOn(inspected, session.cluster)]);
    const nowMs = session.clock.now();
    const displaced = displacedAmong(itemsOf(this.#pending), this.#drainedAtMs(groups));
    const names = new Set(displaced.map(({ pod }) => pod));
    const displacedPods = itemsOf(this.#pending).filter((pod) => names.has(nameOf(pod)));
    const hasController = isLeaseLive(lease, nowMs);
    return {
      nowMs,
      groups,
      nodes: allNodes,
      balancers,
      pods,
      displaced,
      displacedPods,
      hasController,
    };
  }

  /** Makes no call, so it serves an interrupted rollout too. */
  sightings(): Sightings {
    const nodes = [...(this.nodes.items?.values() ?? [])];
    return { first: this.#first ?? [], all: this.#members, last: this.#last, nodes };
  }

  #remember(groups: readonly GroupSnapshot[]): void {
    const members = groups.flatMap((group) => group.members);
    this.#first ??= members;
    this.#last = groups;
    for (const member of members) {
      const { id } = member.instance;
      if (member.node !== undefined || !this.#members.has(id)) this.#members.set(id, member);
    }
  }

  #drainedAtMs(groups: readonly GroupSnapshot[]): Map<string, number> {
    const entries = [...this.#drains].flatMap(([instanceId, owners]) =>
      this.#members.has(instanceId) ? [...owners] : [],
    );
    for (const { state } of groups) if (state?.owed) entries.push([state.owed, state.at * SECOND_MS]);
    return new Map(entries.sort(([, a], [, b]) => b - a));
  }

  async #balancers(groups: readonly GroupSnapshot[]): Promise<Balancer[]> {
    const { clock } = this.#session;
    this.#attachedIds = new Set(groups.flatMap(({ group }) => group.balancerIds));
    if (clock.now() < this.#scannedAtMs + SCAN_EVERY_MS) return this.#index.reread();
    const ours = await this.#index.scan();
    this.#scannedAtMs = clock.now();
    return ours;
  }
}
