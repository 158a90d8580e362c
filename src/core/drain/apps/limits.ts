/** How many of an app's replicas stay available: what its PDB says, or else what its own rolling update keeps. */

import type { BudgetView, DeploymentView, Limit, PodView } from "../../model/cluster.ts";
import type { PlanContext } from "../view.ts";
import type { App } from "./app.ts";
import { movedApp } from "./moves.ts";
import type { Standing } from "./standing.ts";
import { standingOf } from "./standing.ts";

function podsIn(amount: Limit, replicas: number, round: (share: number) => number): number {
  return "count" in amount ? amount.count : round((replicas * amount.percent) / 100);
}

export function mostCopies({ replicas, maxSurge, recreates }: DeploymentView): number {
  return recreates ? 0 : podsIn(maxSurge, replicas, Math.ceil);
}

/**
 * With no PDB. Where a pod cannot have a copy, one may always be down, or it could never move. A StatefulSet's own
 * `maxUnavailable` is never less than one, and is ignored where its feature gate is off, which no API shows.
 */
export function fewestAvailable({ kind, deployment }: App, replicas: number, hasCopy: boolean): number {
  const share = deployment && !deployment.recreates ? deployment.maxUnavailable : { percent: 25 };
  const mostDown = kind === "StatefulSet" ? 1 : podsIn(share, replicas, Math.floor);
  return replicas - Math.max(mostDown, hasCopy ? 0 : 1);
}

function ordinalOf({ name }: PodView): number {
  return Number(name.slice(name.lastIndexOf("-") + 1));
}

/**
 * Whether the pod's successor would only join a wait that has no end in sight, so that a PDB's larger allowance would be
 * spent for nothing. An ordered StatefulSet creates no member behind one that is down.
 */
export function wouldSuccessorWait(pod: PodView, { isOrdered }: App, { down, isStuckAtGates }: Standing): boolean {
  return isStuckAtGates || (!!isOrdered && down.some((member) => ordinalOf(member) < ordinalOf(pod)));
}

/**
 * The PDB's status is not enough to go by. It knows nothing of `minReadySeconds`, and it forgets a controller for as
 * long as that has no pod, as a StatefulSet of one has none between an eviction and its successor.
 */
export function fewestUnder(budget: BudgetView, app: App, replicas: number, context: PlanContext): number | "unknown" {
  const healthyElsewhere = Math.max(0, budget.healthyPods - app.pods.filter(({ ready }) => ready).length);
  // Its watch may be ahead of the pods', and one of the app's own that has just turned Ready must not pass for another app's.
  const podsElsewhere = Math.max(0, budget.expectedPods - app.pods.length);
  if (budget.minAvailable !== undefined) return budget.minAvailable - Math.min(healthyElsewhere, podsElsewhere);
  const downByApp = new Map<string, number>();
  for (const moved of context.view.moved.under(budget.uid)) {
    const other = movedApp(moved, context.ask);
    if (typeof other === "string") return "unknown";
    if (other === undefined || other.uid === app.uid) continue;
    const standing = standingOf(other, context);
    downByApp.set(other.uid, Math.max(0, standing.replicas - standing.available.length));
  }
  // The API server weighs the other apps itself, unless a pod that it counts as healthy is within `minReadySeconds`.
  const isOvercounted = app.kind !== "Rollout" && standingOf(app, context).down.some(({ ready }) => ready);
  const downElsewhere = Math.max(
    downByApp.values().reduce((sum, count) => sum + count, 0),
    isOvercounted ? budget.expectedPods - replicas - healthyElsewhere : 0,
  );
  return replicas - (budget.expectedPods - budget.neededPods) + downElsewhere;
}

/** Whether a PDB that counts each surged Rollout twice would be met, counted rightly, once their spare pods had gone. */
export function isMetWithoutCopies(budget: BudgetView, rollout: App, context: PlanContext): boolean {
  const moved = context.view.moved.under(budget.uid).map((each) => movedApp(each, context.ask));
  const apps = new Map([...moved, rollout].flatMap((app) => (typeof app === "object" ? [[app.uid, app]] : [])));
  let { healthyPods, neededPods } = budget;
  for (const app of apps.values()) {
    const { replicas, available, surged } = standingOf(app, context);
    if (app.kind !== "Rollout" || surged.length === 0) continue;
    neededPods -= replicas;
    healthyPods -= Math.max(0, available.length - replicas);
  }
  return healthyPods >= neededPods;
}
