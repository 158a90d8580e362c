import { podsOn } from "../../cache/pods-on.ts";
import { recordOf } from "../../core/drain/record.ts";
import { ownerOf } from "../../core/drain/surge-record.ts";
import { isWorkload } from "../../core/drain/verdict.ts";
import type { Estimate } from "../../core/forecast/estimate.ts";
import { type GroupProgress, isUnderWay, remainingBatches } from "../../core/forecast/progress.ts";
import { startMsOf, stopMsOf } from "../../core/forecast/times.ts";
import type { NodeView, PodView } from "../../core/model/cluster.ts";
import type { Cluster } from "../../core/model/ports.ts";
import { nodesOf } from "../../core/rollout/snapshot.ts";
import { readFlags } from "../cli/flags.ts";
import { PACE_FLAGS, paceOf } from "../cli/grow-flags.ts";
import { MOST_NODES_EXAMINED } from "./examine.ts";
import { estimate, foresee, templateNodesOf } from "./forecast.ts";
import type { Session } from "./session.ts";

const MOST_APPS_EXAMINED = 50;

/** The pods of the first nodes' slowest apps. Each of those apps is then read whole. */
async function sampleOfPods(nodes: readonly NodeView[], cluster: Cluster): Promise<Map<string, PodView[]>> {
  const byNode = await podsOn(nodes.slice(0, MOST_NODES_EXAMINED), cluster);
  const byOwner = Map.groupBy([...byNode.values()].flat().filter(isWorkload), (pod) => ownerOf(pod)?.uid ?? pod.uid);
  const slowest = [...byOwner.values()]
    .map((pods) => ({
      pods,
      costMs: pods.reduce((sumMs, pod) => sumMs + stopMsOf(pod), pods.length * startMsOf(pods)),
    }))
    .sort((a, b) => b.costMs - a.costMs)
    .slice(0, MOST_APPS_EXAMINED);
  const kept = new Set(slowest.flatMap(({ pods }) => pods));
  return new Map([...byNode].map(([name, pods]) => [name, pods.filter((pod) => kept.has(pod))]));
}

/** Until the rollouts that are under way are over, and the nodes that are leaving have gone. */
export async function timeLeft(
  all: readonly GroupProgress[],
  nodes: readonly NodeView[],
  session: Session,
): Promise<Estimate | undefined> {
  const leaving = [...all.flatMap((each) => each.leaving), ...all.flatMap(({ next }) => next)];
  const busy = all.filter(isUnderWay);
  if (busy.length === 0) return undefined;
  const groups = busy.map(({ survey }) => survey);
  const launching = groups.filter(
    ({ group, state }) => group.desired > 0 && (state?.kind !== "cutover" || state.stage === "receive"),
  );
  const move = { groups, leaving, nodes, templateNodes: templateNodesOf(launching, nodesOf(leaving)) };
  const { apps } = await foresee(move, session, sampleOfPods);
  const pace = paceOf({ ...readFlags(PACE_FLAGS, {}, {}), joinTimeout: Infinity });
  const balancerIds = nodesOf(leaving).flatMap(
    (node) => recordOf(node)?.deregistered?.map(({ balancer }) => balancer) ?? [],
  );
  return estimate({ ...move, apps, balancerIds }, session, (timesOf) => {
    const facts = { all: busy, timesOf, pace, nowMs: session.clock.now() };
    const lanes = busy.map((progress) => ({ progress, batches: remainingBatches(progress, facts) }));
    // A rotation that has yet to begin in an ASG follows the one that has.
    const waits = ({ survey: { state }, leaving: now }: GroupProgress): boolean =>
      state?.kind === "rotate" && !state.extra && now.length === 0;
    const byTurn = Map.groupBy(lanes, ({ progress }) => {
      const { state, group } = progress.survey;
      return lanes.some((other) => other.progress.survey.state?.id === state?.id && waits(other.progress))
        ? state?.id
        : group.name;
    });
    return [...byTurn.values()].map((turn) =>
      turn.toSorted((a, b) => Number(waits(a.progress)) - Number(waits(b.progress))).flatMap(({ batches }) => batches),
    );
  });
}
