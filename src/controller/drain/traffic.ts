import { BALANCER_EXCLUSION_LABEL, isFenced } from "../../core/drain/marks.ts";
import { type Membership, membershipIn, TARGETS_FRESH_FOR_MS, type TargetFacts } from "../../core/drain/traffic.ts";
import type { Looked } from "../../core/drain/view.ts";
import { messageOf, unlessDenied } from "../../core/errors.ts";
import type { Balancer } from "../../core/fleet.ts";
import { latest, MINUTE_MS, SECOND_MS } from "../../core/time.ts";
import { Lookups } from "../lookups.ts";
import type { World } from "../world.ts";

const SCAN_FRESH_FOR_MS = MINUTE_MS;
const PATIENCE_MS = 30 * SECOND_MS;
/** A load balancer controller registers a node some time after it turns Ready. */
const REGISTRATION_LAG_MS = MINUTE_MS;

/** Which balancers the nodes are in. One scan of the account finds the cluster's; only those are read again. */
export class Traffic {
  readonly #world: World;
  readonly #scans: Lookups<Balancer[]>;
  readonly #readings: Lookups<Balancer[]>;
  readonly #isLeaving: (instanceId: string) => boolean;
  readonly #delaysMs = new Map<string, Promise<number>>();
  /** Instances that have left since the last scan began. A kept reading can outlast their Nodes, and show them healthy. */
  readonly #leftSinceScan = new Set<string>();
  #lastScan: Balancer[] | undefined;
  #hasWarned = false;

  constructor(world: World, hasBegunToLeave: (instanceId: string) => boolean) {
    const onGiveUp = (error: unknown): void => this.#warnOnce(error);
    this.#world = world;
    this.#scans = new Lookups(world, { freshForMs: SCAN_FRESH_FOR_MS, patienceMs: PATIENCE_MS, onGiveUp });
    this.#readings = new Lookups(world, { freshForMs: TARGETS_FRESH_FOR_MS, patienceMs: PATIENCE_MS, onGiveUp });
    this.#isLeaving = (id) => {
      const node = world.nodes.of(id);
      return hasBegunToLeave(id) || (node ? BALANCER_EXCLUSION_LABEL in node.labels : this.#leftSinceScan.has(id));
    };
  }

  clusterBalancers(wake: () => void): Looked<Balancer[]> {
    // A scan made without the Nodes would take no balancer for the cluster's, and that answer would be kept.
    if (!this.#world.nodes.known) return "pending";
    return this.#scans.get("scan", () => this.#scan(), wake);
  }

  membershipsOf(instanceId: string, isCapacityComing: () => boolean, wake: () => void): Looked<Membership[]> {
    const answer = this.clusterBalancers(wake);
    const scanned = answer === "unavailable" ? (this.#lastScan ?? answer) : answer;
    if (typeof scanned === "string") return scanned;
    if (scanned.length === 0) return [];
    // One key for all of them: read one by one, the first of many would go stale before the last had arrived.
    const reading = this.#readings.get("targets", () => this.#reread(scanned), wake);
    if (reading === "pending") return reading;
    const newcomers = { coming: isCapacityComing(), instanceIds: this.#newcomers() };
    const facts: TargetFacts = { isLeaving: this.#isLeaving, newcomers };
    return (reading === "unavailable" ? scanned : reading).flatMap(
      (balancer) => membershipIn(balancer, instanceId, facts) ?? [],
    );
  }

  /** Leaves the balancers that we may leave. The last connection to them ends at zero if there were none. */
  async leave(
    instanceId: string,
    memberships: readonly Membership[],
  ): Promise<{ left: Membership[]; connectionsEndAtMs: number }> {
    const { balancers, clock } = this.#world;
    const leavings = memberships.map(async (membership) => {
      const delayMs = await this.#delayMs(membership.balancerId);
      for (const { port, state } of membership.targets)
        if (state !== "draining") await balancers.deregister(membership.balancerId, instanceId, port);
      return { ...membership, delayMs };
    });
    const left = await unlessDenied(leavings, (error) => this.#warnOnce(error));
    if (memberships.length > 0) this.#leftSinceScan.add(instanceId);
    return { left, connectionsEndAtMs: left.length > 0 ? clock.now() + latest(left.map(({ delayMs }) => delayMs)) : 0 };
  }

  #delayMs(balancerId: string): Promise<number> {
    const known = this.#delaysMs.get(balancerId);
    if (known !== undefined) return known;
    const delayMs = this.#world.balancers.drainDelayMs(balancerId);
    this.#delaysMs.set(balancerId, delayMs);
    delayMs.catch(() => this.#delaysMs.delete(balancerId));
    return delayMs;
  }

  async #scan(): Promise<Balancer[]> {
    const { balancers, nodes } = this.#world;
    const leftBefore = [...this.#leftSinceScan];
    const all = await balancers.scan((error) => this.#warnOnce(error));
    for (const instanceId of leftBefore) this.#leftSinceScan.delete(instanceId);
    const ours = all.filter(({ targets }) => targets.some(({ instanceId }) => nodes.of(instanceId)));
    this.#delaysMs.clear();
    this.#readings.seed("targets", ours);
    this.#lastScan = ours;
    return ours;
  }

  #reread(scanned: readonly Balancer[]): Promise<Balancer[]> {
    return Promise.all(
      scanned.map(async (balancer) => ({ ...balancer, targets: await this.#world.balancers.targets(balancer.id) })),
    );
  }

  #newcomers(): string[] {
    const { nodes, clock } = this.#world;
    const sinceMs = clock.now() - REGISTRATION_LAG_MS;
    return nodes
      .all()
      .flatMap((node) => (node.ready && node.readyChangedAtMs > sinceMs && !isFenced(node) && node.instanceId) || []);
  }

  #warnOnce(error: unknown): void {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    const text = `${messageOf(error)}; nodes leave such load balancers by the exclusion label alone`;
    this.#world.report({ event: "BalancersUnknown", text });
  }
}
