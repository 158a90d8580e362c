import type { BudgetView, PodView } from "../../../src/core/model/cluster.ts";
import { type App, type Budget, NAMESPACE, selectorOf } from "./app.ts";
import type { ApiServer } from "./cluster.ts";
import type { Workloads } from "./workloads.ts";

export const forbidsDisruption = (budget: Budget) =>
  typeof budget === "number" ? budget === 0 : budget.minAvailable === "100%";

export const appsUnder = ({ selector }: BudgetView) => selector?.[0].values ?? [];

const SYNC_FAILED = { kind: "sync-failed", message: "jobs.batch does not implement the scale subresource" } as const;

/** The disruption controller. An app's own PDBs are named for it, and numbered from zero. */
export class Budgets {
  readonly #api: ApiServer;
  readonly #workloads: Workloads;
  /** By the PDB's name. */
  readonly #specs = new Map<string, Budget>();

  constructor(api: ApiServer, workloads: Workloads) {
    this.#api = api;
    this.#workloads = workloads;
  }

  of({ name }: App) {
    return this.#api.budgets.under(`app ${name}`);
  }

  specOf({ name }: BudgetView) {
    return this.#specs.get(name) as Budget;
  }

  apply(app: App) {
    const { budgets } = this.#api;
    const wanted = new Map((app.budgets ?? []).map((budget, index) => [`${app.name}-${index}`, budget]));
    if (app.sharedBudget) wanted.set(app.sharedBudget.name, app.sharedBudget.budget);
    const select = (values: string[]) => [{ key: "app", operator: "In", values }];
    for (const view of this.of(app).filter(({ name }) => !wanted.has(name))) {
      const others = appsUnder(view).filter((name) => name !== app.name);
      if (others.length > 0) budgets.update(view.uid, { selector: select(others) });
      else budgets.remove(view.uid);
    }
    for (const [name, budget] of wanted) {
      const existing = this.#specs.has(name) ? budgets.view().find((view) => view.name === name) : undefined;
      this.#specs.set(name, budget);
      if (existing === undefined) {
        budgets.create({
          ...{ namespace: NAMESPACE, name, selector: selectorOf({ app: app.name }), owner: undefined },
          ...{ evictsUnhealthy: false, forbidsDisruption: forbidsDisruption(budget) },
          ...{ disruptionsAllowed: 0, healthyPods: 0, neededPods: 0, expectedPods: 0 },
        });
      } else if (!appsUnder(existing).includes(app.name)) {
        budgets.update(existing.uid, { selector: select([...appsUnder(existing), app.name]) });
      }
    }
  }

  count(app: App) {
    for (const view of this.of(app)) {
      const budget = this.specOf(view);
      const pods = appsUnder(view).flatMap((name) => this.#workloads.podsOf(name));
      const minAvailable = typeof budget.minAvailable === "number" ? budget.minAvailable : undefined;
      if (
        minAvailable === undefined &&
        appsUnder(view).some((name) => this.#workloads.apps.get(name)?.budgetSelectsJob)
      ) {
        // The counts stay as they were.
        this.#api.budgets.update(view.uid, { disruptionsAllowed: 0, fault: SYNC_FAILED });
        continue;
      }
      const expectedPods = minAvailable === undefined ? this.#scaleOf(pods) : pods.length;
      const neededPods = minAvailable ?? Math.max(0, expectedPods - (typeof budget === "number" ? budget : 0));
      const healthyPods = pods.filter(({ ready, stopping }) => ready && !stopping).length;
      const disruptionsAllowed = expectedPods === 0 ? 0 : Math.max(0, healthyPods - neededPods);
      this.#api.budgets.update(view.uid, {
        ...{ expectedPods, healthyPods, neededPods, disruptionsAllowed },
        ...{ fault: undefined, minAvailable, forbidsDisruption: forbidsDisruption(budget) },
      });
    }
  }

  /**
   * Controllers are found through their pods, so one that has none is forgotten. A ReplicaSet stands for its Deployment,
   * but not for its Rollout, which is therefore counted on top of it while the Rollout owns a pod itself.
   */
  #scaleOf(pods: readonly PodView[]) {
    const workloads = this.#workloads;
    const scales = new Map<string, number>();
    for (const pod of pods) {
      const { name, kind, replicas = 0 } = workloads.appOf(pod);
      if (pod.owner === undefined || workloads.isGarbage(pod)) continue;
      if (kind !== "Rollout" || pod.owner.kind === "Rollout") scales.set(name, replicas);
      else scales.set(pod.owner.uid, workloads.replicaSet(pod.owner.name)?.replicas ?? 0);
    }
    return scales.values().reduce((sum, replicas) => sum + replicas, 0);
  }
}
