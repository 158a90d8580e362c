import type { Clock } from "./clock.ts";

export interface Rate {
  perSecond: number;
  burst: number;
}

/** Hands out turns in the order asked, evenly once the burst is spent. p-queue's windows would stop and start instead. */
export class TokenBucket {
  readonly #rate: Rate;
  readonly #clock: Clock;
  /** Below zero while callers wait. */
  #tokens: number;
  #filledAtMs: number;

  constructor(rate: Rate, clock: Clock) {
    this.#rate = rate;
    this.#clock = clock;
    this.#tokens = rate.burst;
    this.#filledAtMs = clock.now();
  }

  async take(): Promise<void> {
    const spacingMs = 1000 / this.#rate.perSecond;
    const nowMs = this.#clock.now();
    // A clock that is set back must not stop the calls until it has caught up.
    const elapsedMs = Math.max(0, nowMs - this.#filledAtMs);
    this.#tokens = Math.min(this.#rate.burst, this.#tokens + elapsedMs / spacingMs) - 1;
    this.#filledAtMs = nowMs;
    if (this.#tokens < 0) await new Promise<void>((resolve) => this.#clock.after(-this.#tokens * spacingMs, resolve));
  }
}
