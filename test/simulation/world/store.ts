import type { Versioned } from "../../../src/core/model/cluster.ts";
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
  /** An item is filed under each of its keys, so that a cluster of thousands need not be searched. */
  readonly #keysOf: (item: Item) => string[];
  readonly #filed = new Map<string, Map<string, Item>>();
  readonly #keyListeners = new Map<string, Set<(revision: Revision<Item>) => void>>();
  readonly #sorted = new Map<string, Item[]>();
  #view: readonly Item[] | undefined;

  constructor(clock: SimulatedClock, keysOf: (item: Item) => string[] = () => []) {
    this.#clock = clock;
    this.#keysOf = keysOf;
  }

  /** As `all`, but the same array until something changes. */
  view() {
    this.#view ??= this.all();
    return this.#view;
  }

  /** In the order of their creation. */
  under(key: string) {
    if (!this.#sorted.has(key))
      this.#sorted.set(
        key,
        [...(this.#filed.get(key)?.values() ?? [])].sort(
          (a, b) => a.uid.length - b.uid.length || (a.uid < b.uid ? -1 : 1),
        ),
      );
    return this.#sorted.get(key).slice();
  }

  /** With a key, only of the items that have or had it. Returns the way to stop. */
  listen(key: string | undefined, listener: (revision: Revision<Item>) => void) {
    const listeners = key === undefined ? this.listeners : (this.#keyListeners.get(key) ?? new Set());
    if (key !== undefined) this.#keyListeners.set(key, listeners);
    listeners.add(listener);
    return () => listeners.delete(listener);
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
  snapshot(lagMs: number, key?: string) {
    const items = new Map(key === undefined ? this.#items : this.under(key).map((item) => [item.uid, item]));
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
    this.#view = undefined;
    const [had, has] = [revision.before, after].map((item) => (item ? this.#keysOf(item) : []));
    for (const key of [...had, ...has]) this.#sorted.delete(key);
    for (const key of had) this.#filed.get(key)?.delete(uid);
    for (const key of has) this.#filed.set(key, (this.#filed.get(key) ?? new Map()).set(uid, after));
    this.history.push(revision);
    for (const listener of this.listeners) listener(revision);
    for (const key of new Set([...had, ...has]))
      for (const listener of this.#keyListeners.get(key) ?? []) listener(revision);
  }
}
