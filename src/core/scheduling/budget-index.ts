import type { BudgetView, PodView } from "../model/cluster.ts";
import { budgetsOf } from "./selectors.ts";

/** Finds the PDBs that select a pod without trying them all. Nearly every PDB asks for one value of some label. */
export class BudgetIndex {
  /** By `keysOf`, and then by uid. */
  readonly #shelves = new Map<string, Map<string, BudgetView>>();

  add(budget: BudgetView): void {
    for (const key of keysOf(budget))
      this.#shelves.set(key, (this.#shelves.get(key) ?? new Map()).set(budget.uid, budget));
  }

  remove(budget: BudgetView): void {
    for (const key of keysOf(budget)) {
      const shelf = this.#shelves.get(key);
      if (shelf?.delete(budget.uid) && shelf.size === 0) this.#shelves.delete(key);
    }
  }

  of(pod: PodView): BudgetView[] {
    const { namespace, labels } = pod;
    const keys = [namespace, ...Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`)];
    return budgetsOf(
      pod,
      keys.flatMap((key) => [...(this.#shelves.get(key)?.values() ?? [])]),
    );
  }
}

/** The labels that the most PDBs have in common come last, since they narrow the search least. */
const COMMON_KEYS = /^app\.kubernetes\.io\/(component|managed-by|part-of)$|^(env|environment|tier|role|component)$/;

function keysOf({ namespace, selector = [] }: BudgetView): string[] {
  const exact = selector.filter(({ operator }) => operator === "In");
  const chosen = exact.find(({ key }) => !COMMON_KEYS.test(key)) ?? exact[0];
  return chosen?.values?.map((value) => `${namespace} ${chosen.key}=${value}`) ?? [namespace];
}
