import type { Nodes } from "../../cache/nodes.ts";
import type { PastDeparture } from "../../core/history/history.ts";
import { isReplaced, launchedFromMs, replacementAmong } from "../../core/history/history.ts";
import { isStaying } from "../../core/model/fleet.ts";
import type { Context } from "../context.ts";
import type { Inventory } from "../hooks/inventory.ts";

const MOST_CLAIMS = 10_000;

type SuccessorDeps = Pick<Context, "policy" | "clock"> & { nodes: Nodes; inventory: Inventory };
type Departed = { left: PastDeparture; zone: string | undefined; fromMs: number };

/** Pairs each node that left with one that came. An empty node can be gone before its replacement has registered. */
export class Successors {
  readonly #deps: SuccessorDeps;
  /** The names of the nodes that are known as some other's replacement, and whose. */
  readonly #claims = new Map<string, string>();
  #unmatched: Departed[] = [];

  constructor(deps: SuccessorDeps) {
    this.#deps = deps;
  }

  get isWaiting(): boolean {
    return this.#unmatched.length > 0;
  }

  expect(left: PastDeparture, zone: string | undefined): void {
    const { group, refresh } = this.#deps.inventory.group(left.group) ?? {};
    if (isReplaced(left)) this.#unmatched.push({ left, zone, fromMs: launchedFromMs(left, group, refresh) });
  }

  claim({ replacement, instanceId }: PastDeparture): void {
    if (replacement !== undefined) this.#claims.set(replacement, instanceId);
    for (const name of this.#claims.keys().take(Math.max(0, this.#claims.size - MOST_CLAIMS)))
      this.#claims.delete(name);
  }

  /** The departures whose replacement has been found since the last call. */
  match(): PastDeparture[] {
    const { inventory, nodes, policy, clock } = this.#deps;
    const staying = Map.groupBy(
      this.isWaiting ? inventory.instances().filter(isStaying) : [],
      ({ groupName }) => groupName,
    );
    const matched: PastDeparture[] = [];
    this.#unmatched = this.#unmatched.filter(({ left, zone, fromMs }) => {
      const candidates = (staying.get(left.group ?? "") ?? []).flatMap(({ id }) => nodes.of(id) ?? []);
      const free = candidates.filter(({ name }) => (this.#claims.get(name) ?? left.instanceId) === left.instanceId);
      const replacement = replacementAmong(free, fromMs, zone);
      if (replacement === undefined) return clock.now() < left.endedAt + policy.joinTimeoutMs;
      matched.push({ ...left, replacement });
      this.claim({ ...left, replacement });
      return false;
    });
    return matched;
  }
}
