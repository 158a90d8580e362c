import type { Versioned } from "../../../src/core/cluster.ts";
import type { SimulatedClock } from "./clock.ts";

export interface Revision<Item> {
  version: number;
  atMs: number;
  before: Item | undefined;
  after: Item | undefined;
}

/** One kind of Kubernetes object, with the history that watches and stale reads need. Objects are never mutated. */
export class Store<Item extends Versioned> {
  readonly history: Revision<Item>[] = [];
  readonly listeners = new Set<(revision: Revision<Item>) => void>();
  readonly #items = new Map<string, Item>();
  readonly #clock: SimulatedClock;

  constructor(clock: SimulatedClock) {
    this.#clock = clock;
  }

  get version() {
    return this.history.length;
  }

  all() {
    return [...this.#items.values()];
  }

  get(uid: string) {
    return this.#items.get(uid);
  }

  create(fields: Omit<Item, keyof Versioned>) {
    const version = String(this.version + 1);
    const item = { ...fields, uid: `uid-${version}`, version } as Item;
    this.#write(item.uid, item);
    return item;
  }

  /** Writes nothing if the object is gone or already has these values. */
  update(uid: string, changes: Partial<Item>) {
    const item = this.#items.get(uid);
    if (item === undefined || Object.entries(changes).every(([key, value]) => item[key] === value)) return item;
    this.#write(uid, { ...item, ...changes, version: String(this.version + 1) });
    return this.#items.get(uid);
  }

  remove(uid: string) {
    if (this.#items.has(uid)) this.#write(uid, undefined);
  }

  /** What a cache that is `lagMs` behind would hold. */
  snapshot(lagMs: number) {
    const items = new Map(this.#items);
    let { version } = this;
    for (; version > 0 && this.history[version - 1].atMs > this.#clock.now() - lagMs; version--) {
      const { before, after } = this.history[version - 1];
      if (before) items.set(before.uid, before);
      else if (after) items.delete(after.uid);
    }
    return { items: [...items.values()], version: String(version) };
  }

  #write(uid: string, after: Item | undefined) {
    const revision = { version: this.version + 1, atMs: this.#clock.now(), before: this.#items.get(uid), after };
    if (after) this.#items.set(uid, after);
    else this.#items.delete(uid);
    this.history.push(revision);
    for (const listener of this.listeners) listener(revision);
  }
}
