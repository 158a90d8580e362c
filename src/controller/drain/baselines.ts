import type { Baseline } from "../../core/drain/record.ts";
import { MINUTE_MS } from "../../core/model/time.ts";
import type { Clock } from "../../runtime/clock.ts";

/** Longer than the pause between two nodes of one refresh. */
const FORGET_AFTER_MS = 15 * MINUTE_MS;

/** How each app stood before any drain touched it. Shared by all departures, and copied into their Nodes' records. */
export class Baselines {
  /** By app key, least recently used first. */
  readonly #known = new Map<string, { baseline: Baseline; usedAtMs: number }>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get(key: string): Baseline | undefined {
    const known = this.#known.get(key);
    return known && this.#clock.now() < known.usedAtMs + FORGET_AFTER_MS ? known.baseline : undefined;
  }

  /** Takes what an earlier process recorded on a Node, where that goes back further. */
  adopt(recorded: readonly [key: string, baseline: Baseline][]): void {
    this.keep(recorded.filter(([key, { at }]) => at < (this.get(key)?.at ?? Infinity)));
  }

  keep(baselines: Iterable<[key: string, baseline: Baseline]>): void {
    const nowMs = this.#clock.now();
    for (const [key, baseline] of baselines) {
      this.#known.delete(key);
      this.#known.set(key, { baseline, usedAtMs: nowMs });
    }
    for (const key of this.#known.keys()) {
      if (this.get(key) !== undefined) break;
      this.#known.delete(key);
    }
  }
}
