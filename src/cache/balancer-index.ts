import { failureOf } from "../core/model/errors.ts";
import type { Balancer, BalancerRef } from "../core/model/fleet.ts";
import type { Balancers } from "../core/model/ports.ts";
import { earliest, MINUTE_MS, SECOND_MS } from "../core/model/time.ts";
import { Batcher, throwFirstFailure } from "../runtime/batcher.ts";
import type { Clock } from "../runtime/clock.ts";

/** How long a reading of one of ours stands, for each that there is: so they cost one call a second in all. */
const FRESH_FOR_EACH_MS = SECOND_MS;
/** How many balancers are read at a time, and how many of other people's are read again in one scan. */
const SLICE = 20;
const RECHECK_OTHERS_MS = 10 * MINUTE_MS;

interface Entry {
  balancer: Balancer;
  /** When the read began. */
  readAtMs: number;
  isDenied: boolean;
  /** It is newly made, or has been ours, and so is the likeliest of the others to become ours. */
  isLikelyUntilMs: number;
}

export interface IndexDeps {
  balancers: Pick<Balancers, "list" | "targets">;
  clock: Clock;
  isOurs(balancer: Balancer): boolean;
  /** The balancer, or the whole kind, is left out. */
  onDenied(error: unknown): void;
}

type Work = () => Promise<void>;

/**
 * Which of the region's balancers are ours, and their targets. ELB cannot be asked where an instance is registered, so
 * each balancer costs a call. Each is read once; then ours are kept fresh, and the others are read again by turns.
 */
export class BalancerIndex {
  readonly #deps: IndexDeps;
  /** One piece of work at a time, so that each finds done what the one before it did. */
  readonly #turns = new Batcher<Work>(async (works) => {
    for (const work of works) await work();
  });
  #entries = new Map<string, Entry>();
  #hasListed = false;

  constructor(deps: IndexDeps) {
    this.#deps = deps;
  }

  /** Every reading of ours was begun at or after this time. */
  get oldestReadAtMs(): number {
    return earliest(this.#ours().map(({ readAtMs }) => readAtMs));
  }

  /** Looks for balancers that have become ours, and returns all of ours. */
  async scan(notBeforeMs = -Infinity): Promise<Balancer[]> {
    await this.#turns.add(async () => {
      await this.#list();
      await this.#readOthers();
    });
    return this.reread(notBeforeMs);
  }

  /** Those known to be ours. A reading from before `notBeforeMs` is not good enough, however recent. */
  async reread(notBeforeMs = -Infinity): Promise<Balancer[]> {
    await this.#turns.add(() => {
      const ours = this.#ours();
      const staleAtMs = this.#deps.clock.now() - ours.length * FRESH_FOR_EACH_MS;
      for (const entry of ours) entry.isLikelyUntilMs = Infinity;
      return this.#readAll(ours.filter(({ readAtMs }) => readAtMs <= staleAtMs || readAtMs < notBeforeMs));
    });
    return this.#ours().map(({ balancer }) => balancer);
  }

  /** Whether there are too many for a scan to read them all, so that `readAhead` has to go round them. */
  get isLarge(): boolean {
    return this.#entries.size > SLICE;
  }

  /** In a large account, does the reading that a later scan would otherwise wait for. */
  readAhead(): Promise<void> {
    return this.#turns.add(async () => {
      await this.#list();
      if (this.isLarge) await this.#readOthers();
    });
  }

  #ours(): Entry[] {
    return [...this.#entries.values()].filter((entry) => this.#isOurs(entry));
  }

  #isOurs(entry: Entry): boolean {
    return isRead(entry) && !entry.isDenied && this.#deps.isOurs(entry.balancer);
  }

  async #list(): Promise<void> {
    const { balancers, clock, onDenied } = this.#deps;
    const listed = await balancers.list(onDenied);
    const isLikelyUntilMs = this.#hasListed ? clock.now() + RECHECK_OTHERS_MS : 0;
    const unread = (ref: BalancerRef): Entry => ({
      balancer: { ...ref, targets: [] },
      readAtMs: -Infinity,
      isDenied: false,
      isLikelyUntilMs,
    });
    this.#entries = new Map(listed.map((ref) => [ref.id, this.#entries.get(ref.id) ?? unread(ref)]));
    this.#hasListed = true;
  }

  /** All that were never read, and a slice of the others: in a large account, those that are most overdue. */
  #readOthers(): Promise<void> {
    const dueByMs = this.isLarge ? this.#deps.clock.now() : Infinity;
    const dueAtMs = ({ readAtMs, isLikelyUntilMs }: Entry): number =>
      readAtMs + (readAtMs < isLikelyUntilMs ? 0 : RECHECK_OTHERS_MS);
    const all = [...this.#entries.values()];
    const due = all
      .filter((entry) => isRead(entry) && !this.#isOurs(entry) && dueAtMs(entry) <= dueByMs)
      .sort((a, b) => dueAtMs(a) - dueAtMs(b));
    return this.#readAll([...all.filter((entry) => !isRead(entry)), ...due.slice(0, SLICE)]);
  }

  /** A read that fails goes to the back of the line. Only a slice in which every read fails ends the work. */
  async #readAll(entries: readonly Entry[]): Promise<void> {
    const line = [...entries];
    while (line.length > 0) {
      const slice = line.splice(0, SLICE);
      const outcomes = await Promise.allSettled(slice.map((entry) => this.#read(entry)));
      const failed = slice.filter((_, index) => outcomes[index]?.status === "rejected");
      if (failed.length === slice.length) throwFirstFailure(outcomes);
      line.push(...failed);
    }
  }

  async #read(entry: Entry): Promise<void> {
    const { balancers, clock, onDenied } = this.#deps;
    const readAtMs = clock.now();
    const targets = await balancers.targets(entry.balancer.id).catch((error: unknown) => {
      if (failureOf(error)?.kind !== "denied") throw error;
      onDenied(error);
      return undefined;
    });
    entry.readAtMs = readAtMs;
    entry.isDenied = targets === undefined;
    entry.balancer = { ...entry.balancer, targets: targets ?? [] };
  }
}

function isRead({ readAtMs }: Entry): boolean {
  return readAtMs > -Infinity;
}
