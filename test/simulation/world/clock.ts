interface Timer {
  task: (() => void) | undefined;
}

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;

/** A tick that is queued from a promise runs only once every pending promise has. */
const promisesSettled = () => new Promise((resolve) => process.nextTick(resolve));

/** Fires one timer at a time, and lets all that it set off run to a halt before the next. */
export class SimulatedClock {
  readonly startMs = Date.UTC(2026, 0, 15, 10);
  mostTimersAtOneMoment = 20_000;
  #nowMs = this.startMs;
  /** The times at which timers are due. Thousands can share one, and fire in the order in which they were set. */
  readonly #latestFirst: number[] = [];
  readonly #timers = new Map<number, Timer[]>();

  now() {
    return this.#nowMs;
  }

  after(delayMs: number, task: () => void) {
    if (Number.isNaN(delayMs)) throw new Error("a timer was set for NaN");
    const [dueMs, timer]: [number, Timer] = [this.#nowMs + Math.max(0, Math.ceil(delayMs)), { task }];
    this.#timersAt(dueMs).push(timer);
    return () => {
      timer.task = undefined;
    };
  }

  sleep(delayMs: number) {
    return new Promise<void>((resolve) => this.after(delayMs, resolve));
  }

  /** `spinning` means that timers keep firing and time stands still. */
  async advance(durationMs: number): Promise<"done" | "spinning"> {
    const untilMs = this.#nowMs + durationMs;
    await undefined;
    await promisesSettled();
    while ((this.#latestFirst.at(-1) ?? Infinity) <= untilMs) {
      const dueMs = this.#latestFirst.at(-1);
      let fired = 0;
      for (const timer of this.#timersAt(dueMs)) {
        const { task } = timer;
        if (task === undefined) continue;
        timer.task = undefined;
        if (fired++ > this.mostTimersAtOneMoment) return "spinning";
        this.#nowMs = dueMs;
        task();
        await promisesSettled();
      }
      this.#timers.delete(dueMs);
      this.#latestFirst.pop();
    }
    this.#nowMs = untilMs;
    return "done";
  }

  #timersAt(dueMs: number) {
    if (this.#timers.has(dueMs)) return this.#timers.get(dueMs);
    let index = this.#latestFirst.length;
    for (let low = 0; low < index; ) {
      const middle = (low + index) >> 1;
      if (this.#latestFirst[middle] < dueMs) index = middle;
      else low = middle + 1;
    }
    this.#latestFirst.splice(index, 0, dueMs);
    return this.#timers.set(dueMs, []).get(dueMs);
  }
}
