/**
 * Shares one run among all who ask while the previous run is under way. No caller is ever handed a run that began
 * before it asked, which is what makes the answer fresh.
 */
export class Batcher<Item = void> {
  readonly #run: (items: Item[]) => Promise<void>;
  #previous: Promise<unknown> = Promise.resolve();
  #next: { items: Set<Item>; done: Promise<void> } | undefined;

  constructor(run: (items: Item[]) => Promise<void>) {
    this.#run = run;
  }

  add(item: Item): Promise<void> {
    if (this.#next === undefined) {
      const items = new Set<Item>();
      const done = this.#previous.then(() => {
        this.#next = undefined;
        return this.#run([...items]);
      });
      this.#previous = done.catch(() => undefined);
      this.#next = { items, done };
    }
    this.#next.items.add(item);
    return this.#next.done;
  }
}

export function chunksOf<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, n) => items.slice(n * size, (n + 1) * size));
}

/** For work in which one part's failure must not stop the others. */
export function throwFirstFailure(outcomes: readonly PromiseSettledResult<unknown>[]): void {
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}
