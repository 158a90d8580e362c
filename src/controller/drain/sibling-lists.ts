import type { PodView, Selector } from "../../core/cluster.ts";
import { HASH_LABEL } from "../../core/drain/surge-record.ts";
import type { Cluster, Collection } from "../../core/ports.ts";
import { matches } from "../../core/selectors.ts";

type Listing = Awaited<ReturnType<Collection<PodView>["list"]>>;

/** Keeps a request's URL short. */
const MOST_HASHES_PER_LIST = 100;

function hashOf([requirement, ...others]: Selector): string | undefined {
  const isHashAlone = others.length === 0 && requirement?.key === HASH_LABEL && requirement.operator === "In";
  return isHashAlone && requirement.values?.length === 1 ? requirement.values[0] : undefined;
}

/** Finds a workload's pods. A node holds pods of many Deployments, so those asked for together share one list. */
export class SiblingLists {
  readonly #cluster: Cluster;
  /** By namespace. */
  readonly #gathering = new Map<string, { hashes: string[]; listing: Promise<Listing> }>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  of(namespace: string, selector: Selector): Collection<PodView> {
    const own = this.#cluster.pods({ on: "labels", namespace, selector });
    const hash = hashOf(selector);
    return {
      watch: (version, onChange, signal) => own.watch(version, onChange, signal),
      list: async (freshness) => {
        if (hash === undefined || freshness === "consistent") return own.list(freshness);
        const { items, version } = await this.#listWithOthers(namespace, hash);
        return { items: items.filter(({ labels }) => matches(selector, labels)), version };
      },
    };
  }

  #listWithOthers(namespace: string, hash: string): Promise<Listing> {
    let batch = this.#gathering.get(namespace);
    if (batch === undefined || batch.hashes.length >= MOST_HASHES_PER_LIST) {
      const hashes: string[] = [];
      // A plan asks for all of its pods' siblings before it yields.
      const listing = Promise.resolve().then(() => {
        this.#gathering.delete(namespace);
        const selector = [{ key: HASH_LABEL, operator: "In", values: hashes }];
        return this.#cluster.pods({ on: "labels", namespace, selector }).list("cached");
      });
      batch = { hashes, listing };
      this.#gathering.set(namespace, batch);
    }
    batch.hashes.push(hash);
    return batch.listing;
  }
}
