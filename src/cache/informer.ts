import type { Versioned } from "../core/model/cluster.ts";
import type { Change, Collection, Freshness } from "../core/model/ports.ts";
import { SECOND_MS } from "../core/model/time.ts";
import { Batcher } from "../runtime/batcher.ts";
import { jitteredBackoffMs, sleep } from "../runtime/clock.ts";
import type { Loop } from "./loop.ts";
import { reportFailure, scoped } from "./loop.ts";

export interface InformerOptions<Item> {
  freshness: Freshness;
  /** For each item that changes, and once with neither after each list, each failure and each recovery. */
  onChange(before: Item | undefined, after: Item | undefined): void;
  /** Lists at this interval instead of watching, until `follow` is called. */
  listEveryMs?: number;
  onAttempt?(): void;
}

const STALE_AFTER_MS = SECOND_MS;
const LONGEST_RETRY_MS = 5 * SECOND_MS;

/** A local copy of a collection, kept by list and watch through any failure. */
export class Informer<Item extends Versioned> {
  /** Why the copy may be stale. */
  error: unknown;
  /** Since when the API server has answered without a failure. */
  reachableSinceMs: number | undefined;

  /** It has begun to follow, from a list so old that it is listing again first. */
  isCatchingUp = false;
  /** Resolves when its first list has arrived, or has failed. */
  readonly firstAttempt: Promise<unknown>;
  readonly #collection: Collection<Item>;
  readonly #context: Loop;
  readonly #options: InformerOptions<Item>;
  readonly #reloads = new Batcher(() => this.#list("consistent"));
  #items: Map<string, Item> | undefined;
  #version: string | undefined;
  #following: boolean;
  #listedAtMs = 0;
  #listsBegun = 0;
  #newestListApplied = 0;
  #interrupt = (): void => {};

  constructor(collection: Collection<Item>, context: Loop, options: InformerOptions<Item>) {
    this.#collection = collection;
    this.#context = context;
    this.#options = options;
    this.#following = options.listEveryMs === undefined;
    const first = this.#list(options.freshness);
    this.firstAttempt = first.catch(() => undefined);
    void this.#run(first);
  }

  /** By uid. Undefined until a whole list has arrived. */
  get items(): ReadonlyMap<string, Item> | undefined {
    return this.#items;
  }

  /** Starts the watch, or goes back to listing at intervals. */
  follow(isWanted = true): void {
    if (this.#following === isWanted) return;
    this.#following = isWanted;
    this.isCatchingUp =
      isWanted && this.#items !== undefined && this.#context.clock.now() > this.#listedAtMs + STALE_AFTER_MS;
    if (this.isCatchingUp) this.#version = undefined;
    this.#interrupt();
  }

  /** Resolves once the copy holds every write made before the call. */
  async reload(): Promise<void> {
    await this.#reloads.add();
  }

  /** Takes in what a write or a read of ours returned, which the watch may not have brought yet. */
  update(item: Item): void {
    if (this.#items?.has(item.uid)) this.#apply({ kind: "put", item });
  }

  remove(item: Item): void {
    this.#apply({ kind: "delete", item });
  }

  async #run(first: Promise<void> | undefined): Promise<void> {
    const { clock, signal } = this.#context;
    for (let failures = 0; !signal.aborted; first = undefined, this.#options.onAttempt?.()) {
      try {
        if (first !== undefined) await first;
        else if (this.#version === undefined)
          await this.#list(
            this.#items && this.#following && !this.isCatchingUp ? "consistent" : this.#options.freshness,
          );
        await this.#keepUp();
        // Only now: where lists work and watches fail, each round would otherwise count as the first failure.
        failures = 0;
      } catch (error) {
        this.error = error;
        this.reachableSinceMs = undefined;
        // A new list shows at once when the server is back; a quiet watch would not.
        this.#version = undefined;
        reportFailure(this.#context, error, ++failures);
        this.#options.onChange(undefined, undefined);
        await sleep(clock, jitteredBackoffMs(clock, failures + 1, LONGEST_RETRY_MS), signal);
      }
    }
  }

  async #keepUp(): Promise<void> {
    const { context, stop } = scoped(this.#context);
    const { clock, signal } = context;
    this.#interrupt = stop;
    try {
      if (!this.#following) {
        await sleep(clock, this.#options.listEveryMs ?? 0, signal);
        if (!signal.aborted) this.#version = undefined;
        return;
      }
      const startedAtMs = clock.now();
      const end = await this.#collection.watch(this.#version ?? "0", (change) => this.#onWatch(change, signal), signal);
      if (end === "expired" && !signal.aborted) this.#version = undefined;
      // A server that ends every watch at once must not be asked in a tight loop, least of all for whole lists.
      await sleep(clock, startedAtMs + (end === "expired" ? SECOND_MS : SECOND_MS / 4) - clock.now(), signal);
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      stop();
    }
  }

  #onWatch(change: Change<Item>, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#version = change.kind === "bookmark" ? change.version : change.item.version;
    if (change.kind !== "bookmark") this.#apply(change);
  }

  #apply({ kind, item }: Exclude<Change<Item>, { kind: "bookmark" }>): void {
    const before = this.#items?.get(item.uid);
    if (kind === "delete") {
      if (this.#items?.delete(item.uid)) this.#options.onChange(before, undefined);
    } else if (before === undefined || Number(item.version) > Number(before.version)) {
      this.#items?.set(item.uid, item);
      this.#options.onChange(before, item);
    }
  }

  async #list(freshness: Freshness): Promise<void> {
    const sequence = ++this.#listsBegun;
    const { items, version } = await this.#collection.list(freshness);
    if (sequence < this.#newestListApplied || this.#context.signal.aborted) return;
    this.#newestListApplied = sequence;
    this.#interrupt();
    const previous = this.#items ?? new Map<string, Item>();
    const current = new Map(items.map((item) => [item.uid, item]));
    this.#items = current;
    this.#listedAtMs = this.#context.clock.now();
    this.isCatchingUp = false;
    this.#version = version;
    this.error = undefined;
    this.reachableSinceMs ??= this.#context.clock.now();
    for (const [uid, before] of previous) if (!current.has(uid)) this.#options.onChange(before, undefined);
    for (const item of items) {
      if (previous.get(item.uid)?.version !== item.version) this.#options.onChange(previous.get(item.uid), item);
    }
    this.#options.onChange(undefined, undefined);
  }
}
