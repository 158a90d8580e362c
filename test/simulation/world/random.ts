/** The small accidents of a run, such as each call's delay. A seed gives the same ones every time. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = seed >>> 0;
  }

  /** From 0 up to, but not including, 1. A linear congruential generator is random enough for delays. */
  fraction() {
    this.#state = (Math.imul(this.#state, 1_664_525) + 1_013_904_223) >>> 0;
    return this.#state / 2 ** 32;
  }

  between(least: number, most: number) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  chance(probability: number) {
    return probability > 0 && this.fraction() < probability;
  }
}
