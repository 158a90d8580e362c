import type { Looked } from "../core/drain/view.ts";
import { failureOf } from "../core/errors.ts";
import { backoffMs, sleep } from "../runtime/clock.ts";
import { type Loop, reportFailure } from "./context.ts";

export interface LookupOptions {
  freshForMs: number;
  /** How long to keep saying `pending` through failures that may pass. */
  patienceMs: number;
  /** Instead of the usual warning. */
  onGiveUp?(error: unknown): void;
}

interface Entry<Value> {
  answer: Looked<Value>;
  waiters: Set<() => void>;
}

/** Reads on demand, shared by all who ask for the same key. Asking never waits: the asker is woken when the answer is in. */
export class Lookups<Value> {
  readonly #entries = new Map<string, Entry<Value>>();
  readonly #context: Loop;
  readonly #options: LookupOptions;

  constructor(context: Loop, options: LookupOptions) {
    this.#context = context;
    this.#options = options;
  }

  get(key: string, read: () => Promise<Value>, wake: () => void): Looked<Value> {
    const known = this.#entries.get(key);
    const entry = known ?? { answer: "pending", waiters: new Set() };
    if (entry.answer === "pending") entry.waiters.add(wake);
    if (known === undefined) {
      this.#entries.set(key, entry);
      void this.#fill(key, entry, read);
    }
    return entry.answer;
  }

  /** Takes an answer that came by another way. */
  seed(key: string, answer: Value): void {
    if (!this.#entries.has(key)) this.#settle(key, { answer, waiters: new Set() });
  }

  async #fill(key: string, entry: Entry<Value>, read: () => Promise<Value>): Promise<void> {
    const { clock, signal } = this.#context;
    const { patienceMs, onGiveUp } = this.#options;
    const giveUpAtMs = clock.now() + patienceMs;
    for (let failures = 1; entry.answer === "pending" && !signal.aborted; failures++) {
      try {
        entry.answer = await read();
      } catch (error) {
        const kind = failureOf(error)?.kind;
        if (kind === "denied" || kind === "rejected" || clock.now() >= giveUpAtMs) entry.answer = "unavailable";
        if (entry.answer === "unavailable" && onGiveUp) onGiveUp(error);
        else reportFailure(this.#context, error, failures);
        if (entry.answer === "pending") await sleep(clock, backoffMs(failures), signal);
      }
    }
    this.#settle(key, entry);
  }

  #settle(key: string, entry: Entry<Value>): void {
    this.#entries.set(key, entry);
    this.#context.clock.after(this.#options.freshForMs, () => this.#entries.delete(key));
    for (const wake of entry.waiters) wake();
  }
}
