import type { Cancel, Clock } from "./clock.ts";

/** A keyed work queue: wake-ups for one key merge into the earliest, and the pass never runs inside its waker. */
export class Wakeups<Key> {
  readonly #pending = new Map<Key, { atMs: number; cancel: Cancel }>();
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  readonly #pass: (key: Key) => void;

  constructor(clock: Clock, signal: AbortSignal, pass: (key: Key) => void) {
    this.#clock = clock;
    this.#signal = signal;
    this.#pass = pass;
    signal.addEventListener("abort", () => {
      for (const { cancel } of this.#pending.values()) cancel();
    });
  }

  wake(key: Key, atMs: number = this.#clock.now()): void {
    const pending = this.#pending.get(key);
    if (this.#signal.aborted || atMs >= (pending?.atMs ?? Infinity)) return;
    pending?.cancel();
    const cancel = this.#clock.after(atMs - this.#clock.now(), () => {
      this.#pending.delete(key);
      this.#pass(key);
    });
    this.#pending.set(key, { atMs, cancel });
  }
}
