import { BudgetIndex } from "../../src/core/scheduling/budget-index.ts";
import { budget, planAfter, replica } from "./drain-views.ts";

/** A draining node whose pods each have a PDB of their own, in a namespace that has many more. */
export function crowdedNode(podCount: number, budgetCount: number) {
  const index = new BudgetIndex();
  const counts = { selectorReads: 0 };
  for (let app = 0; app < budgetCount; app++) {
    const selector = [{ key: "app", operator: "In", values: [`app-${app}`] }];
    const read = () => ++counts.selectorReads && selector;
    index.add(Object.defineProperty(budget({ uid: `b${app}`, name: `app-${app}` }), "selector", { get: read }));
  }
  const pods = Array.from({ length: podCount }, (_, app) => replica(`app-${app}`, { labels: { app: `app-${app}` } }));
  const known = { replicaSets: "unavailable", deployments: "unavailable", pods: "unavailable" };
  counts.selectorReads = 0;
  return { counts, plan: () => planAfter(0, { pods, known, budgetsOf: (pod) => index.of(pod) }) };
}
