import { BalancerIndex } from "../../cache/balancer-index.ts";
import type { Nodes } from "../../cache/nodes.ts";
import { BALANCER_EXCLUSION_LABEL, isFenced } from "../../core/drain/marks.ts";
import type { Membership, TargetFacts } from "../../core/drain/memberships.ts";
import { recordOf } from "../../core/drain/record.ts";
import { failureOf, messageOf, unlessDenied } from "../../core/model/errors.ts";
import type { Balancer } from "../../core/model/fleet.ts";
import { latest, MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { sleep } from "../../runtime/clock.ts";
import type { Context } from "../context.ts";

/** A load balancer controller registers a node some time after it turns Ready. */
const REGISTRATION_LAG_MS = MINUTE_MS;
const READ_AHEAD_EVERY_MS = MINUTE_MS;
/** How long a deregistration delay is remembered, for each balancer of the cluster, and at the least. */
const DELAY_FRESH_FOR_EACH_MS = 10 * SECOND_MS;
const SHORTEST_DELAY_FRESHNESS_MS = MINUTE_MS;

/** Which balancers the nodes are in, and the way out of them. */
export class Traffic {
  readonly #nodes: Nodes;
  readonly #context: Context;
  readonly #index: BalancerIndex;
  readonly #delays = new Map<string, { askedAtMs: number; delayMs: Promise<number> }>();
  /** When each instance left, until every reading is newer. One can outlast the Node, and show it healthy. */
  readonly #leftAtMs = new Map<string, number>();
  #lastScan: Balancer[] | undefined;
  #firstScanEndsAtMs = Infinity;
  #isReadingAhead = false;
  #hasWarned = false;

  constructor(nodes: Nodes, context: Context) {
    this.#nodes = nodes;
    this.#context = context;
    this.#index = new BalancerIndex({
      ...context,
      isOurs: ({ targets }) => targets.some(({ instanceId }) => nodes.of(instanceId)),
      onDenied: (error) => this.warnOnce(error),
    });
    void this.#readAhead();
  }

  get lastScan(): readonly Balancer[] | undefined {
    return this.#lastScan;
  }

  targetFacts(hasBegunToLeave: (instanceId: string) => boolean, isCapacityComing: boolean): TargetFacts {
    const isLeaving = (id: string): boolean => {
      const node = this.#nodes.of(id);
      return hasBegunToLeave(id) || (node ? BALANCER_EXCLUSION_LABEL in node.labels : this.#leftAtMs.has(id));
    };
    const newNodes = { coming: isCapacityComing, instanceIds: this.#newNodes() };
    return { isLeaving, newNodes, firstScanEndsAtMs: this.#firstScanEndsAtMs };
  }

  /** Leaves the balancers that we may leave. The last connection to them ends at zero if there were none. */
  async leave(
    instanceId: string,
    memberships: readonly Membership[],
  ): Promise<{ left: Membership[]; connectionsEndAtMs: number }> {
    const { balancers, clock } = this.#context;
    const leavings = memberships.map(async (membership) => {
      const delayMs = await this.#delayMs(membership.balancerId);
      const registered = membership.targets.filter(({ state }) => state !== "draining");
      await Promise.all(registered.map(({ port }) => balancers.deregister(membership.balancerId, instanceId, port)));
      return { ...membership, delayMs };
    });
    const left = await unlessDenied(leavings, (error) => this.warnOnce(error));
    if (memberships.length > 0) this.#leftAtMs.set(instanceId, clock.now());
    return { left, connectionsEndAtMs: left.length > 0 ? clock.now() + latest(left.map(({ delayMs }) => delayMs)) : 0 };
  }

  #delayMs(balancerId: string): Promise<number> {
    const { balancers, clock } = this.#context;
    const freshForMs = Math.max(SHORTEST_DELAY_FRESHNESS_MS, (this.#lastScan?.length ?? 0) * DELAY_FRESH_FOR_EACH_MS);
    for (const [id, { askedAtMs }] of this.#delays) if (clock.now() >= askedAtMs + freshForMs) this.#delays.delete(id);
    const known = this.#delays.get(balancerId);
    if (known !== undefined) return known.delayMs;
    const delayMs = balancers.drainDelayMs(balancerId);
    this.#delays.set(balancerId, { askedAtMs: clock.now(), delayMs });
    delayMs.catch(() => this.#delays.delete(balancerId));
    return delayMs;
  }

  async scan(): Promise<Balancer[]> {
    const { clock } = this.#context;
    const ours = await this.#index.scan(this.#registeredByMs()).catch((error: unknown) => {
      this.#firstScanEndsAtMs = Math.min(this.#firstScanEndsAtMs, clock.now());
      throw error;
    });
    if (this.#lastScan === undefined) this.#firstScanEndsAtMs = clock.now();
    if (this.#index.isLarge) void this.#readAhead();
    return this.#keep(ours);
  }

  async reread(): Promise<Balancer[]> {
    return this.#keep(await this.#index.reread(this.#registeredByMs()));
  }

  #keep(ours: Balancer[]): Balancer[] {
    const { oldestReadAtMs } = this.#index;
    for (const [instanceId, atMs] of this.#leftAtMs) if (atMs < oldestReadAtMs) this.#leftAtMs.delete(instanceId);
    this.#lastScan = ours;
    return ours;
  }

  /** By when every leaving node was in all of its balancers. An earlier reading could miss one that left soon after it joined. */
  #registeredByMs(): number {
    const timesMs = this.#nodes.all().flatMap((node) => {
      const record = node.ready ? recordOf(node) : undefined;
      const leavesAtMs = record?.drainStartedAt ?? record?.fencedAt;
      return leavesAtMs === undefined ? [] : Math.min(leavesAtMs, node.readyChangedAtMs + REGISTRATION_LAG_MS);
    });
    // The times are from other machines' clocks, and one in our future would have every reading taken again and again.
    return latest(timesMs.filter((atMs) => atMs <= this.#context.clock.now()));
  }

  /** Reading hundreds of balancers takes longer than a Spot warning allows, so it is done before a drain needs them. */
  async #readAhead(): Promise<void> {
    if (this.#isReadingAhead) return;
    this.#isReadingAhead = true;
    const { clock, signal } = this.#context;
    for (let isWanted = true; isWanted; ) {
      await sleep(clock, READ_AHEAD_EVERY_MS, signal);
      if (signal.aborted) return;
      // A drain that meets the same failure reports it.
      isWanted = await this.#index.readAhead().then(
        () => this.#index.isLarge,
        (error: unknown) => failureOf(error)?.kind !== "rejected",
      );
    }
    this.#isReadingAhead = false;
  }

  #newNodes(): string[] {
    const sinceMs = this.#context.clock.now() - REGISTRATION_LAG_MS;
    return this.#nodes
      .all()
      .flatMap((node) => (node.ready && node.readyChangedAtMs > sinceMs && !isFenced(node) && node.instanceId) || []);
  }

  warnOnce(error: unknown): void {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    const text = `${messageOf(error)}; nodes leave such load balancers by the exclusion label alone`;
    this.#context.report({ event: "BalancersUnknown", text });
  }
}
