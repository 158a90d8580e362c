/** Holds that begin only once one of an app's pods has moved, so that no rule meets them ahead of the drain. */

import type { App } from "../drain/apps/app.ts";
import { isFailing, troubleText } from "../drain/apps/pod-state.ts";
import { BALANCER_CONTROLLER, controllerReadyAtMs } from "../drain/apps/target-gates.ts";
import { LEAVING_TAINT } from "../drain/marks.ts";
import { heldJobObstacle } from "../drain/obstacles.ts";
import type { Wait } from "../drain/preview.ts";
import type { PlanContext } from "../drain/view.ts";
import { type BlockerKind, podBlocker } from "../model/blockers.ts";
import type { BudgetView, PodView } from "../model/cluster.ts";
import { tolerates } from "../scheduling/selectors.ts";
import { isInDoubt } from "../verdict/trouble.ts";

export interface MoveFacts extends Pick<PlanContext, "ask" | "policy" | "nowMs"> {
  pod: PodView;
  app: App | undefined;
  budget: BudgetView | undefined;
  /** Its successor will find no node. */
  isStranded: boolean;
  rebuilds: boolean;
  /** The names of all the nodes that the rollout takes. */
  leaving: ReadonlySet<string | undefined>;
}

export function laterWaits(facts: MoveFacts): Wait[] {
  const { pod, app, budget, isStranded, rebuilds, leaving, ask, policy, nowMs } = facts;
  const wait = (kind: BlockerKind, predicate: string, prospect: Wait["prospect"] = "short"): Wait => ({
    ...{ pod, prospect },
    blocker: podBlocker(kind, pod, predicate),
  });
  if (app === undefined) {
    // The evictions of one Job's pods add up, from node to node.
    const isGoing = ({ uid, nodeName }: PodView): boolean => uid !== pod.uid && leaving.has(nodeName);
    const obstacle = heldJobObstacle(pod, { ...facts, isGoing });
    return typeof obstacle === "object" ? [wait("held-job", `${obstacle.reason} after the Job's other pods`)] : [];
  }
  const ailing = app.pods.find(
    (other) => !other.stopping && !other.ready && (isFailing(other, false) || isInDoubt(other, policy, nowMs)),
  );
  const waits = [
    ailing &&
      app.pods.some(({ ready }) => ready) &&
      wait(ailing.unschedulable ? "room" : "max-unavailable", `may have to wait, since ${troubleText(ailing)}`),
    app.pods.length > 1 &&
      tolerates(pod.tolerations, LEAVING_TAINT) &&
      wait("max-unavailable", "tolerates the taint, and if it comes back, stays until its app can spare it"),
    isStranded &&
      budget &&
      app.pods.length > budget.disruptionsAllowed &&
      wait("budget", `will have no successor, so PDB ${budget.name} will stop the app's other pods`, "held"),
    rebuilds && wait("local-data", "is down until its node has gone and something has deleted its claim", "operator"),
    app.deployment === undefined &&
      app.kind !== "ReplicaSet" &&
      pod.finalizers.length > 0 &&
      wait("finalizer", `gets no successor until its finalizer ${pod.finalizers.join(", ")} is removed`),
    pod.hasTargetGate &&
      controllerReadyAtMs(ask) === Infinity &&
      wait("successor", `needs ${BALANCER_CONTROLLER} to admit its successor, and no pod of that is Ready`),
  ];
  return waits.filter((each) => typeof each === "object");
}
