/** What the drain's own rules say of each pod that a rollout would move, gathered by app. */

import type { Finding } from "../checks/findings.ts";
import { type LeavingNode, nodeFindings, type PodFacts } from "../checks/preflight-pods.ts";
import { asksForBestEffort, isBestEffortNamespace } from "../drain/annotations.ts";
import { type App, appOf } from "../drain/apps/app.ts";
import { type Preview, type PreviewFacts, previewDrain, type Wait } from "../drain/preview.ts";
import type { Place } from "../drain/room.ts";
import type { Terms } from "../drain/rules/app-limit.ts";
import { ownerOf } from "../drain/surge-record.ts";
import { isSkipped, isWorkload } from "../drain/verdict.ts";
import type { BudgetView, PodView } from "../model/cluster.ts";
import { isPinnedTo } from "../scheduling/selectors.ts";
import { laterWaits } from "./later-waits.ts";

/** One pod, which may stand for the replicas that are like it. */
export interface ForeseenMove {
  pod: PodView;
  /** Undefined for a pod that is no replica, or whose controller may not be read. */
  app: App | undefined;
  terms: Terms | undefined;
  place: Place | undefined;
  budget: BudgetView | undefined;
  isBestEffort: boolean;
  isPinned: boolean;
  waits: Wait[];
}

/** All that a rollout would move of one app, one Job or one pod with no owner. */
export interface MovingApp {
  namespace: string;
  kind: string;
  name: string;
  app: App | undefined;
  /** Its pods on the nodes that leave. */
  pods: readonly PodView[];
  moves: readonly ForeseenMove[];
}

function foreseeMoves(facts: PreviewFacts & PodFacts, preview: Preview): ForeseenMove[] {
  const { node, pods, isBestEffort, budgetsOf, outlook, ask } = facts;
  const leaving = outlook.forecast?.leaving ?? new Set();
  return pods.filter(isWorkload).map((pod) => {
    const looked = appOf(pod, ask);
    const app = typeof looked === "object" ? looked : undefined;
    const place = app && preview.placeOf(pod);
    const isWaived = isBestEffort || asksForBestEffort(pod) || isBestEffortNamespace(pod.namespace, ask) === true;
    const budget = budgetsOf(pod)[0];
    const isPinned = isPinnedTo(pod.placement, node);
    const own = {
      pod,
      app,
      budget,
      leaving,
      isStranded: isPinned || place === "none",
      rebuilds: preview.rebuilds(pod),
    };
    // Only a PDB makes a best-effort pod wait for the others.
    const later = isSkipped(pod) || (isWaived && !budget) ? [] : laterWaits({ ...facts, ...own });
    return {
      ...{ pod, app, budget, isPinned, terms: app && preview.termsOf(pod, app) },
      place: place === "pending" ? undefined : place,
      isBestEffort: isWaived,
      waits: [...preview.waits.filter((wait) => wait.pod?.uid === pod.uid), ...later],
    };
  });
}

export function foreseeNode(node: LeavingNode, facts: PodFacts): { findings: Finding[]; moves: ForeseenMove[] } {
  const all = { ...node, ...facts };
  const preview = previewDrain(all, facts.policy, facts.ask, facts.nowMs);
  return { findings: nodeFindings(node, preview, facts), moves: foreseeMoves(all, preview) };
}

/** `podsByNode` has every leaving node. An app's own list makes up for a node whose pods were not read. */
export function movingApps(
  moves: readonly ForeseenMove[],
  podsByNode: ReadonlyMap<string, readonly PodView[]>,
): MovingApp[] {
  const ownerUidOf = (pod: PodView): string => ownerOf(pod)?.uid ?? pod.uid;
  const listed = Map.groupBy([...podsByNode.values()].flat().filter(isWorkload), ownerUidOf);
  return [...Map.groupBy(moves, ({ app, pod }) => app?.uid ?? ownerUidOf(pod))].flatMap(([uid, own]): MovingApp[] => {
    const [first] = own;
    if (first === undefined) return [];
    const { app, pod } = first;
    const { kind, name } = app ?? ownerOf(pod) ?? { kind: "Pod", name: pod.name };
    const pods = app?.pods.filter(({ nodeName = "" }) => podsByNode.has(nodeName)) ?? listed.get(uid) ?? [];
    return [{ namespace: pod.namespace, kind, name, app, pods, moves: own }];
  });
}
