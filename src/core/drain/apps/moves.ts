/** The apps whose Ready pods a node is losing. They are in its record, because nothing else names them once the pods have gone. */

import type { NodeView, PodView } from "../../model/cluster.ts";
import type { Ask, Looked } from "../../model/queries.ts";
import { isPinnedTo } from "../../scheduling/selectors.ts";
import { asksForBestEffort, asksToBeSkipped } from "../annotations.ts";
import type { LocalData } from "../local-data.ts";
import { givesUpItsData, localDataOf } from "../local-data.ts";
import type { Moved } from "../record.ts";
import { recordOf } from "../record.ts";
import { ownerOf, surgeOf } from "../surge-record.ts";
import type { DrainView, MovedApps } from "../view.ts";
import type { App } from "./app.ts";
import { appOf, appOwnedBy, asOwner, deploymentApp, isReadable } from "./app.ts";

export function movedAppsOf(moves: readonly Moved[]): MovedApps {
  const counted = Map.groupBy(
    moves.filter(({ isCounted }) => isCounted),
    ({ owner }) => owner.uid,
  );
  const oneEach = new Map(moves.map((moved) => [`${moved.pdb} ${moved.owner.uid}`, moved]));
  const byBudget = Map.groupBy(oneEach.values(), ({ pdb }) => pdb);
  return {
    podsOf: (ownerUid) => Math.max(0, ...(counted.get(ownerUid) ?? []).map(({ pods }) => pods)),
    under: (budgetUid) => byBudget.get(budgetUid) ?? [],
  };
}

/** A plan asks for each of the node's pods. */
const movesByOwner = new WeakMap<readonly Moved[], ReadonlyMap<string | undefined, readonly Moved[]>>();

export function movedOf(pod: PodView, node: NodeView): Moved | undefined {
  const moves = recordOf(node)?.moves;
  if (moves === undefined) return undefined;
  const index = movesByOwner.get(moves) ?? Map.groupBy(moves, ({ owner }) => owner.uid);
  movesByOwner.set(moves, index);
  return index.get(ownerOf(pod)?.uid)?.[0];
}

/** Undefined if its controller has been deleted. */
export function movedApp({ namespace, owner, deployment, isCounted }: Moved, ask: Ask): Looked<App | undefined> {
  const app = appOwnedBy(namespace, owner, ask);
  if (typeof app !== "object" || app.replicas !== undefined || isCounted) return app;
  // A rolling update can delete the ReplicaSet before the pod's successor has a place.
  return deployment && deploymentApp(namespace, deployment, [], ask);
}

function isLosing(pod: PodView, node: NodeView): boolean {
  return pod.ready && !pod.stopping && !asksForBestEffort(pod) && !isPinnedTo(pod.placement, node);
}

/** A StatefulSet's Terminating pod keeps its name, and so still stands for its successor. */
function placedCount({ kind, pods, replicas = Infinity }: App): number {
  const placed = pods.filter((pod) => pod.nodeName && (!pod.stopping || kind === "StatefulSet") && !surgeOf(pod));
  return Math.min(placed.length, replicas);
}

/** Once a pod has gone, only the Node's record shows that it needs a successor, and how large an operator's app is. */
export function awaitsRecord(pod: PodView, app: App, { node, unwritableSinceMs }: DrainView): boolean {
  const record = recordOf(node);
  const isDue = app.replicas === undefined ? (record ?? unwritableSinceMs) : record?.drainStartedAt;
  return isDue !== undefined && isLosing(pod, node) && !movedOf(pod, node);
}

/** An operator's app that is whole again without this node. Its old size would hold the node if it then shrank. */
export function isSettled(moved: Moved, workload: readonly PodView[], ask: Ask): boolean {
  const { owner, isCounted, hostPath, takenBackAt } = moved;
  if (!isCounted || hostPath || takenBackAt || workload.some((pod) => pod.owner?.uid === owner.uid)) return false;
  const app = movedApp(moved, ask);
  return (
    typeof app === "object" &&
    app.pods.every(({ ready, stopping }) => ready || stopping) &&
    placedCount(app) >= moved.pods
  );
}

/**
 * The entries that the node's record lacks, or in which an app has fewer pods than it has since gained. One whose app
 * has yet to be read stands as the answer to that read. A pod with local data counts from the cordon on, since the
 * cordon would keep it from its disk if it restarted.
 */
export function unrecordedMoves(
  view: Pick<DrainView, "node" | "workload" | "budgetsOf">,
  hasBegun: boolean,
  ask: Ask,
): Looked<Moved>[] {
  const { node, workload } = view;
  // Replaceable data counts too, since a refresh waits for its rebuild whether or not the member was Ready.
  const dataOf = (pod: PodView): LocalData | undefined => {
    const data = asksForBestEffort(pod) || asksToBeSkipped(pod) ? undefined : localDataOf(pod, node, workload, ask);
    return typeof data === "object" ? data : undefined;
  };
  // Until an operator has replaced a pod, Ready or not, its app would look so small that it could spare another.
  const countsForOthers = (pod: PodView): boolean => {
    const app = pod.stopping || pod.ready || !pod.owner || isReadable(pod.owner) ? undefined : appOf(pod, ask);
    return app === "pending" || (typeof app === "object" && app.pods.some(({ ready }) => ready));
  };
  const isLost = (pod: PodView): boolean => hasBegun && (isLosing(pod, node) || countsForOthers(pod));
  const concerned = workload.filter((pod) => (movedOf(pod, node) ? isLost(pod) : isLost(pod) || dataOf(pod)));
  return [...new Map(concerned.map((pod) => [ownerOf(pod)?.uid, pod])).values()].flatMap((pod): Looked<Moved>[] => {
    const [owner, app] = [ownerOf(pod), appOf(pod, ask)];
    if (owner === undefined || app === undefined) return [];
    if (typeof app === "string") return [app];
    const pods = placedCount(app);
    const known = movedOf(pod, node);
    if (known !== undefined) return pods > known.pods ? [{ ...known, pods }] : [];
    const isCounted = app.replicas === undefined || undefined;
    const pdb = view.budgetsOf(pod)[0]?.uid;
    const deployment = app.deployment && asOwner(app);
    const hostPath = givesUpItsData(pod) ? undefined : dataOf(pod)?.hostPath;
    return [{ namespace: pod.namespace, owner, deployment, pods, isCounted, pdb, hostPath }];
  });
}
