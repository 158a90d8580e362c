export interface Clock {
  now(): number;
  /** Returns a function that cancels the timer. */
  after(ms: number, fn: () => void): () => void;
}

export const realClock: Clock = {
  now: () => Date.now(),
  after(ms, fn) {
    // An open hook must not keep a finished test's process alive.
    const timer = setTimeout(fn, ms).unref();
    return () => clearTimeout(timer);
  },
};

/** Time that moves only when told to. Timers due at the same moment fire in the order they were set. */
export class VirtualClock implements Clock {
  #nowMs = Date.UTC(2026, 0, 15, 10);
  #latestFirst: { dueMs: number; fn: (() => void) | undefined }[] = [];

  now() {
    return this.#nowMs;
  }

  after(ms: number, fn: () => void) {
    const timer = { dueMs: this.#nowMs + Math.max(0, ms), fn: fn as (() => void) | undefined };
    let [from, to] = [0, this.#latestFirst.length];
    while (from < to) {
      const middle = (from + to) >> 1;
      if (this.#latestFirst[middle].dueMs > timer.dueMs) from = middle + 1;
      else to = middle;
    }
    this.#latestFirst.splice(from, 0, timer);
    return () => {
      timer.fn = undefined;
    };
  }

  advance(ms = 0) {
    const untilMs = this.#nowMs + ms;
    for (let next = this.#latestFirst.at(-1); next && next.dueMs <= untilMs; next = this.#latestFirst.at(-1)) {
      this.#latestFirst.pop();
      this.#nowMs = next.dueMs;
      next.fn?.();
    }
    this.#nowMs = untilMs;
  }
}
