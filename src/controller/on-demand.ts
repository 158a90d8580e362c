import type { Versioned } from "../core/cluster.ts";
import type { Looked } from "../core/drain/view.ts";
import { failureOf } from "../core/errors.ts";
import type { Collection } from "../core/ports.ts";
import { sleep } from "../runtime/clock.ts";
import { type Loop, scoped } from "./context.ts";
import { Mirror } from "./mirror.ts";

/** The list usually settles the question. Each watch needs a new TLS connection, which would hold up the evictions. */
const WATCH_AFTER_MS = 500;

/** A watch that runs only while someone uses it. A user is woken by the first change after each time it looks. */
export class OnDemand<Item extends Versioned> {
  readonly #collection: Collection<Item>;
  readonly #context: Loop;
  readonly #users = new Set<() => void>();
  readonly #waiters = new Set<() => void>();
  /** The same array until something changes, so that a user can keep an index of it. */
  #listed: readonly Item[] | undefined;
  #running: { mirror: Mirror<Item>; stop(): void } | undefined;

  constructor(collection: Collection<Item>, context: Loop) {
    this.#collection = collection;
    this.#context = context;
  }

  get isUsed(): boolean {
    return this.#users.size > 0;
  }

  /** `wake` also names the user, for `release`. */
  use(wake: () => void): Mirror<Item> {
    this.#users.add(wake);
    this.#running ??= this.#start();
    return this.#running.mirror;
  }

  look(wake: () => void): Looked<readonly Item[]> {
    this.#waiters.add(wake);
    const { items, error } = this.use(wake);
    this.#listed ??= items && [...items.values()];
    if (this.#listed !== undefined) return this.#listed;
    return failureOf(error)?.kind === "denied" ? "unavailable" : "pending";
  }

  release(wake: () => void): void {
    this.#users.delete(wake);
    this.#waiters.delete(wake);
    if (this.isUsed) return;
    this.#running?.stop();
    this.#running = undefined;
    this.#listed = undefined;
  }

  #start(): { mirror: Mirror<Item>; stop(): void } {
    const { context, stop } = scoped(this.#context);
    const onChange = (): void => {
      this.#listed = undefined;
      for (const wake of this.#waiters) wake();
      this.#waiters.clear();
    };
    const mirror = new Mirror(this.#collection, context, {
      freshness: "cached",
      onChange,
      listEveryMs: 2 * WATCH_AFTER_MS,
    });
    void sleep(context.clock, WATCH_AFTER_MS, context.signal).then(() => mirror.follow());
    return { mirror, stop };
  }
}
