import type { PodView } from "../../core/model/cluster.ts";
import { HOUR_MS, MINUTE_MS } from "../../core/model/time.ts";
import type { Clock } from "../../runtime/clock.ts";

export const OPERATOR_REACTS_WITHIN_MS = 2 * MINUTE_MS;

/** From the end of the request. */
const REMEMBER_FOR_MS = {
  // By then a watch has shown what came of the request, or it never arrived.
  evicting: MINUTE_MS,
  surging: MINUTE_MS,
  retiring: MINUTE_MS,
  // An operator that acts on a cordon has done so by then.
  cordoned: OPERATOR_REACTS_WITHIN_MS,
  // A watch can be further behind than that, and an evicted pod never comes back.
  evicted: HOUR_MS,
};

type Disruption = keyof typeof REMEMBER_FOR_MS;

/** What has just been done to which pods, so that a node planning a moment later does not count on them. */
export class Disruptions {
  /** By pod uid. */
  readonly #latest = new Map<string, { disruption: Disruption; untilMs: number }>();
  readonly #clock: Clock;
  #prunedAtMs = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  of({ uid }: PodView): Disruption | undefined {
    const latest = this.#latest.get(uid);
    return latest && this.#clock.now() < latest.untilMs ? latest.disruption : undefined;
  }

  /** A request can queue for any length of time behind others, and still take effect. */
  noteRequestBegun({ uid }: PodView, disruption: Disruption): void {
    this.#latest.set(uid, { disruption, untilMs: Infinity });
  }

  noteRequestEnded(pod: PodView): void {
    this.set(pod, this.of(pod));
  }

  /** Undefined says that the request was refused, or has been undone. */
  set({ uid }: PodView, disruption: Disruption | undefined): void {
    const nowMs = this.#clock.now();
    if (disruption === undefined) this.#latest.delete(uid);
    else this.#latest.set(uid, { disruption, untilMs: nowMs + REMEMBER_FOR_MS[disruption] });
    if (nowMs < this.#prunedAtMs + MINUTE_MS) return;
    this.#prunedAtMs = nowMs;
    for (const [other, { untilMs }] of this.#latest) if (nowMs >= untilMs) this.#latest.delete(other);
  }
}
