import type { BudgetView, PodView } from "../model/cluster.ts";
import { budgetsOf } from "./selectors.ts";

/** Finds the PDBs that select a pod without trying them all. Nearly every PDB asks for one value of some label. */
export class BudgetIndex {
  /** By `keysOf`, and then by uid. */
  readonly #shelves = new Map<string, Map<string, BudgetView>>();
  /** A plan asks several times about each pod, and a node is planned more often than a PDB changes. */
  #found = new WeakMap<PodView["labels"], { namespace: string; budgets: BudgetView[] }>();

  add(budget: BudgetView): void {
    this.#found = new WeakMap();
    for (const key of keysOf(budget))
      this.#shelves.set(key, (this.#shelves.get(key) ?? new Map()).set(budget.uid, budget));
  }

  remove(budget: BudgetView): void {
    this.#found = new WeakMap();
    for (const key of keysOf(budget)) {
      const shelf = this.#shelves.get(key);
      if (shelf?.delete(budget.uid) && shelf.size === 0) this.#shelves.delete(key);
    }
  }

  of(pod: PodView): BudgetView[] {
    const { namespace, labels } = pod;
    const known = this.#found.get(labels);
    if (known?.namespace === namespace) return known.budgets;
    const keys = [namespace, ...Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`)];
    const budgets = budgetsOf(
      pod,
      keys.flatMap((key) => [...(this.#shelves.get(key)?.values() ?? [])]),
    );
    this.#found.set(labels, { namespace, budgets });
    return budgets;
  }
}

/** The labels that the most PDBs have in common come last, since they narrow the search least. */
const COMMON_KEYS = /^app\.kubernetes\.io\/(component|managed-by|part-of)$|^(env|environment|tier|role|component)$/;

function keysOf({ namespace, selector = [] }: BudgetView): string[] {
  const exact = selector.filter(({ operator }) => operator === "In");
  const chosen = exact.find(({ key }) => !COMMON_KEYS.test(key)) ?? exact[0];
  return chosen?.values?.map((value) => `${namespace} ${chosen.key}=${value}`) ?? [namespace];
}
