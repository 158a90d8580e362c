import type { Loop } from "../../controller/context.ts";
import { Mirror } from "../../controller/mirror.ts";
import type { Versioned } from "../../core/cluster.ts";
import type { Collection } from "../../core/ports.ts";
import { SECOND_MS } from "../../core/time.ts";

/** Resolves with the first list, or rejects if that fails. Later failures are the mirror's to retry. */
export function watchAll<Item extends Versioned>(
  collection: Collection<Item>,
  loop: Loop,
  onItem?: (item: Item) => void,
): Promise<Mirror<Item>> {
  return new Promise((resolve, reject) => {
    const mirror: Mirror<Item> = new Mirror(collection, loop, {
      freshness: "consistent",
      onChange: (before, after) => {
        if (after !== undefined) onItem?.(after);
        if (before !== undefined || after !== undefined) return;
        if (mirror.items === undefined) reject(mirror.error);
        else resolve(mirror);
      },
    });
  });
}

/** Never a copy that is known to be stale. */
export function itemsOf<Item extends Versioned>(mirror: Mirror<Item>): Item[] {
  if (mirror.error !== undefined) throw mirror.error;
  return [...(mirror.items?.values() ?? [])];
}

/** Describing a large group is costly, and the account's quota is shared. */
export function pollIntervalMs(chosenMs: number | undefined, instances: number): number {
  return chosenMs ?? Math.max(2 * SECOND_MS, instances * 4);
}
