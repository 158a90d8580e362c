import type { Clock } from "./clock.ts";

/** Liveness: a loop beats after every attempt, failed or not, so an outage elsewhere does not look like a hang. */
export class Watchdog {
  readonly #dueAtMs = new Map<string, number>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Returns the loop's beat. The loop is watched until the signal aborts. */
  watch(loop: string, allowanceMs: number, signal: AbortSignal): () => void {
    const beat = (): void => {
      if (!signal.aborted) this.#dueAtMs.set(loop, this.#clock.now() + allowanceMs);
    };
    signal.addEventListener("abort", () => this.#dueAtMs.delete(loop));
    beat();
    return beat;
  }

  stalled(): string[] {
    return [...this.#dueAtMs].filter(([, dueAtMs]) => dueAtMs < this.#clock.now()).map(([loop]) => loop);
  }
}
