/** After an app's first wave, no more of it moves and the nodes that it left stay, until it has passed its trial. */

import type { PodView } from "../../model/cluster.ts";
import { formatDuration } from "../../model/time.ts";
import { appTrialOf, longestTrialMs } from "../../verdict/app-trial.ts";
import { asksForBestEffort, isBestEffortNamespace } from "../annotations.ts";
import type { App } from "../apps/app.ts";
import { appOf, appText } from "../apps/app.ts";
import { movedApp } from "../apps/moves.ts";
import { standingOf } from "../apps/standing.ts";
import type { Hold } from "../hold.ts";
import { recordOf } from "../record.ts";
import type { NodeRule, PlanContext, PodContext, PodRule } from "../view.ts";

/** However much an app's PDB would allow, no more of it goes to untried nodes at once. */
export function firstWaveOf(replicas: number): number {
  return Math.max(1, Math.floor(replicas / 4));
}

function trialHold(app: App, untilMs: number, { view, policy, ask }: PlanContext): Hold | undefined {
  if (view.isBestEffort || isBestEffortNamespace(app.namespace, ask) === true) return undefined;
  const text = `a pod of ${appText(app)} has yet to stay Ready on the new nodes for ${formatDuration(policy.trialPeriodMs)}`;
  return { blocker: { kind: "trial-period", text }, untilMs };
}

/** Those that have been let go, and whose successors have no node yet. */
function podsUnderWay(app: App, context: PodContext): number {
  const { view, going } = context;
  const { uncreated, down, surged } = standingOf(app, context);
  const isGone = (pod: PodView): boolean => !!pod.stopping || view.isEvicted(pod) || going.has(pod.uid);
  const unplaced = down.filter(({ nodeName, unschedulable }) => nodeName === undefined && !unschedulable);
  return Math.min(uncreated, app.pods.filter(isGone).length + surged.length) + unplaced.length;
}

export const appTrial: PodRule = (pod, context) => {
  const { view, policy, nowMs, ask } = context;
  const { trial } = view;
  const app = trial && pod.ready && !asksForBestEffort(pod) ? appOf(pod, ask) : undefined;
  if (trial === undefined || typeof app !== "object") return undefined;
  const { passedOn, untilMs } = appTrialOf(app.pods, trial, policy, nowMs);
  if (untilMs !== undefined) return trialHold(app, untilMs, context);
  if (passedOn.some((group) => trial.groups.includes(group))) return undefined;

  const { replicas, available } = standingOf(app, context);
  const isWaveFull = podsUnderWay(app, context) >= firstWaveOf(replicas);
  // Such an app's trial would be an outage, so it waits until the build has run something.
  const isLastReplica = available.every(({ uid }) => uid === pod.uid);
  const waits = isWaveFull || (isLastReplica && trial.awaitsFirstNode);
  return waits ? trialHold(app, (view.drainStartedAtMs ?? nowMs) + longestTrialMs(policy), context) : undefined;
};

/** The node is where its pods go back to, if they fail. */
export const movedAppsTrial: NodeRule = (context) => {
  const { view, policy, nowMs, ask } = context;
  const { trial, node } = view;
  for (const moved of (trial && recordOf(node)?.moves) ?? []) {
    const app = movedApp(moved, ask);
    if (trial === undefined || typeof app !== "object") continue;
    const { untilMs } = appTrialOf(app.pods, trial, policy, nowMs);
    const hold = untilMs === undefined ? undefined : trialHold(app, untilMs, context);
    if (hold) return hold;
  }
  return undefined;
};
