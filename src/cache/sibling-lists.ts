import type { PodView } from "../core/model/cluster.ts";
import type { Cluster, Collection, Freshness } from "../core/model/ports.ts";
import type { Selector } from "../core/model/scheduling.ts";
import { matches } from "../core/scheduling/selectors.ts";
import { sleep } from "../runtime/clock.ts";
import type { Loop } from "./loop.ts";

type Listing = Awaited<ReturnType<Collection<PodView>["list"]>>;

/** Each app's selector is known only once its controller has been read, and those answers come in one by one. */
const GATHER_MS = 30;
/** Keeps a request's URL short. */
const MOST_SELECTORS_PER_LIST = 50;

/** Selects all that any of them does, and perhaps more. They have the same keys, and only the operator `In`. */
function union(selectors: readonly Selector[]): Selector {
  const byKey = Map.groupBy(selectors.flat(), ({ key }) => key);
  return [...byKey].map(([key, all]) => ({
    key,
    operator: "In",
    values: [...new Set(all.flatMap(({ values = [] }) => values))],
  }));
}

/** Finds an app's pods. A node holds pods of many apps, so those asked for at about the same time share a list. */
export class SiblingLists {
  readonly #cluster: Cluster;
  readonly #loop: Loop;
  readonly #freshness: () => Freshness;
  /** By namespace and label keys. */
  readonly #batches = new Map<string, { selectors: Selector[]; listing: Promise<Listing>; hasBegun: boolean }>();

  constructor(cluster: Cluster, freshness: () => Freshness, loop: Loop) {
    this.#loop = loop;
    this.#cluster = cluster;
    this.#freshness = freshness;
  }

  of(namespace: string, selector: Selector): Collection<PodView> {
    const own = this.#cluster.pods({ on: "labels", namespace, selector });
    return {
      watch: (version, onChange, signal) => own.watch(version, onChange, signal),
      list: async (freshness) => {
        if (freshness === "consistent") return own.list(freshness);
        if (selector.some(({ operator }) => operator !== "In")) return own.list(this.#freshness());
        const { items, version } = await this.#listWithOthers(namespace, selector);
        return { items: items.filter(({ labels }) => matches(selector, labels)), version };
      },
    };
  }

  #listWithOthers(namespace: string, selector: Selector): Promise<Listing> {
    const key = [namespace, ...selector.map((requirement) => requirement.key).sort()].join();
    const last = this.#batches.get(key);
    if (last !== undefined && !last.hasBegun && last.selectors.length < MOST_SELECTORS_PER_LIST) {
      last.selectors.push(selector);
      return last.listing;
    }
    const list = async (): Promise<Listing> => {
      await (last?.listing.catch(() => undefined) ?? sleep(this.#loop.clock, GATHER_MS, this.#loop.signal));
      batch.hasBegun = true;
      try {
        return await this.#cluster
          .pods({ on: "labels", namespace, selector: union(batch.selectors) })
          .list(this.#freshness());
      } finally {
        if (this.#batches.get(key) === batch) this.#batches.delete(key);
      }
    };
    const batch = { selectors: [selector], hasBegun: false, listing: list() };
    this.#batches.set(key, batch);
    return batch.listing;
  }
}
