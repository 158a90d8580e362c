import type { Blocker } from "./blockers.ts";
import { type DaemonSetView, type NodeView, nameOf, type PodView } from "./cluster.ts";
import type { Activity } from "./fleet.ts";
import { mayRunOn } from "./selectors.ts";
import { listOf } from "./text.ts";
import { earliest, latest, MINUTE_MS } from "./time.ts";

export interface JoinView {
  node: NodeView | undefined;
  pods: readonly PodView[] | undefined;
  daemonSets: readonly DaemonSetView[] | undefined;
  /** Nodes on which an unready pod says nothing about its DaemonSet: the new and the broken. */
  unsettledNodes: readonly NodeView[];
}

function belongsOn(daemonSet: DaemonSetView, node: NodeView): boolean {
  // The DaemonSet controller adds tolerations for these to every pod that it makes.
  return mayRunOn(daemonSet, node, ({ key }) => key.startsWith("node.kubernetes.io/"));
}

/** On a tenth of the settled nodes, and at least one. One bad pod among thousands does not excuse a DaemonSet. */
function failsElsewhere(daemonSet: DaemonSetView, unsettledNodes: readonly NodeView[]): boolean {
  const unsettled = unsettledNodes.filter((node) => belongsOn(daemonSet, node)).length;
  return daemonSet.unreadyPods - unsettled >= Math.max(1, (daemonSet.scheduledPods - unsettled) / 10);
}

/** Undefined once the instance may enter service. */
export function joinBlocker({ node, pods, daemonSets, unsettledNodes }: JoinView): Blocker | undefined {
  if (node === undefined) return { kind: "joining", text: "its Node has not registered" };
  if (!node.ready) return { kind: "joining", text: "its Node is not Ready" };
  if (pods === undefined || daemonSets === undefined) return { kind: "joining", text: "its pods are not known yet" };
  const missing = daemonSets.filter(
    (daemonSet) =>
      belongsOn(daemonSet, node) &&
      !pods.some(({ owner, ready }) => ready && owner?.uid === daemonSet.uid) &&
      !failsElsewhere(daemonSet, unsettledNodes),
  );
  if (missing.length === 0) return undefined;
  return { kind: "joining", text: `DaemonSet ${listOf(missing.map(nameOf))} has no Ready pod on it` };
}

/** No kubelet can register during an API outage, so each gets a fair moment after one. */
export function joinVerdictNotBeforeMs(reachableSinceMs: number | undefined, joinTimeoutMs: number): number {
  return (reachableSinceMs ?? Infinity) + Math.min(joinTimeoutMs, 2 * MINUTE_MS);
}

export interface Launch extends Activity {
  /** `gone` is for an instance that left without ever being seen overdue: it may have joined and been scaled in. */
  outcome: "joined" | "joining" | "gone";
}

export interface JoinRecord {
  /** Launches since the last one that joined that were abandoned or ran out of time. A second timeout counts again. */
  strikes: number;
  /** True a little ahead of the first strike, so that the wait for room does not run out in the same moment. */
  doubtful: boolean;
  wakeAtMs: number;
}

export const STRIKES_OF_A_BAD_IMAGE = 2;

export function joinRecordOf(launches: readonly Launch[], joinTimeoutMs: number, nowMs: number): JoinRecord {
  const lastJoinedMs = latest(
    launches.filter(({ outcome }) => outcome === "joined").map(({ startedAtMs }) => startedAtMs),
  );
  const since = launches.filter(({ startedAtMs }) => startedAtMs > lastJoinedMs);
  const abandoned = since.filter(({ status }) => status === "cancelled").length;
  const startsMs = since
    .filter(({ outcome, status }) => outcome === "joining" && status !== "cancelled")
    .map(({ startedAtMs }) => startedAtMs);
  const marksMs = (timeouts: number): number[] => startsMs.map((startMs) => startMs + timeouts * joinTimeoutMs);
  const passed = (timeouts: number): number => marksMs(timeouts).filter((atMs) => atMs <= nowMs).length;
  return {
    strikes: abandoned + passed(1) + passed(2),
    doubtful: abandoned + passed(0.9) > 0,
    wakeAtMs: earliest([0.9, 1, 2].flatMap(marksMs).filter((atMs) => atMs > nowMs)),
  };
}
