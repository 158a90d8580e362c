import { Informer } from "../../cache/informer.ts";
import type { Loop } from "../../cache/loop.ts";
import type { Versioned } from "../../core/model/cluster.ts";
import type { Collection } from "../../core/model/ports.ts";
import { SECOND_MS } from "../../core/model/time.ts";

/** Resolves with the first list, or rejects if that fails. Later failures are the informer's to retry. */
export function watchAll<Item extends Versioned>(
  collection: Collection<Item>,
  loop: Loop,
  onItem?: (item: Item) => void,
): Promise<Informer<Item>> {
  return new Promise((resolve, reject) => {
    const informer: Informer<Item> = new Informer(collection, loop, {
      freshness: "consistent",
      onChange: (before, after) => {
        if (after !== undefined) onItem?.(after);
        if (before !== undefined || after !== undefined) return;
        if (informer.items === undefined) reject(informer.error);
        else resolve(informer);
      },
    });
  });
}

/** Never a copy that is known to be stale. */
export function itemsOf<Item extends Versioned>(informer: Informer<Item>): Item[] {
  if (informer.error !== undefined) throw informer.error;
  return [...(informer.items?.values() ?? [])];
}

/** Describing a large group is costly, and the account's quota is shared. */
export function pollIntervalMs(chosenMs: number | undefined, instances: number): number {
  return chosenMs ?? Math.max(2 * SECOND_MS, instances * 4);
}
