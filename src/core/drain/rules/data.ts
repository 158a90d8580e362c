/** A node with local data is held, unless its owner has said that the data can be rebuilt. */

import { podBlocker } from "../../model/blockers.ts";
import type { PodView } from "../../model/cluster.ts";
import { losesPowerNow } from "../../model/notices.ts";
import type { Looked } from "../../model/queries.ts";
import { isReplaceable, LOCAL_DATA_ANNOTATION } from "../annotations.ts";
import { appOf, appText, ownerText } from "../apps/app.ts";
import { movedApp } from "../apps/moves.ts";
import { shortageOf, standingOf } from "../apps/standing.ts";
import { unlessLifted } from "../exceptions.ts";
import type { Hold } from "../hold.ts";
import type { LocalData } from "../local-data.ts";
import {
  claimsOf,
  FREE_THE_MEMBER,
  givesUpItsData,
  isReplaceableIn,
  localDataOf,
  localVolumesOf,
} from "../local-data.ts";
import { protect, unlessPowerCut, untilKnown } from "../protection.ts";
import { recordOf } from "../record.ts";
import type { PlanContext, PodRule } from "../view.ts";

const MOVE_HOST_PATH = "move the data, and then release the node";

function remedyFor({ namespace }: LocalData, otherwise: string): string {
  return `${otherwise}, or if the app can rebuild the data, annotate namespace ${namespace} ${LOCAL_DATA_ANNOTATION}=replaceable`;
}

/** Undefined if the pod has no local data on this node. */
function dataOf(pod: PodView, context: PlanContext): Looked<(LocalData & { isKept: boolean }) | undefined> {
  const { view, ask } = context;
  const data = localDataOf(pod, view.node, view.workload, ask);
  if (typeof data !== "object") return data;
  const mayGo = isReplaceable(pod) || isReplaceableIn(pod.namespace, ask);
  return typeof mayGo === "string" ? mayGo : { ...data, isKept: !mayGo };
}

/** Its successor keeps the claim, and so can be placed only once this node and its volume have gone. */
export function isTiedByReplaceableData(pod: PodView, context: PlanContext): boolean {
  const data = dataOf(pod, context);
  return typeof data === "object" && data.claim !== undefined && !data.isKept;
}

function keptData(pod: PodView, context: PlanContext): Hold | undefined {
  const data = dataOf(pod, context);
  if (typeof data === "string") return untilKnown("its volumes", pod, context);
  if (!data?.isKept) return undefined;
  const { namespace } = pod;
  return protect(
    {
      blocker: podBlocker("local-data", pod, `keeps data in ${data.text}, which would be destroyed with this node`),
      app: ownerText(pod),
      remedy: remedyFor(data, data.claim ? "move the data, and delete the pod and its claim" : MOVE_HOST_PATH),
      ...{ namespace, routineUntilMs: -Infinity, isForeseeable: true },
    },
    context,
  );
}

/** Whatever a PDB allows, and even if this member is not Ready: its disk may be what another is being rebuilt from. */
function oneMemberAtATime(pod: PodView, context: PlanContext): Hold | undefined {
  const app = dataOf(pod, context) && appOf(pod, context.ask);
  if (typeof app === "string") return untilKnown("its workload's other pods", pod, context);
  if (app === undefined) return undefined;
  const standing = standingOf(app, context);
  if (standing.available.filter(({ uid }) => uid !== pod.uid).length >= standing.replicas - 1) return undefined;
  const { cause, ...shortage } = shortageOf(app, standing, context);
  const isShared = app.pods.some(({ uid, nodeName }) => uid !== pod.uid && nodeName === pod.nodeName);
  const predicate = isShared
    ? `has local data, as has another member of ${appText(app)} on this node, and only one may lose its disk at a time`
    : `has local data, and waits until every other member of ${appText(app)} is Ready`;
  return protect(
    {
      blocker: podBlocker("local-data", pod, cause ? `${predicate}: ${cause}` : predicate),
      ...{ ...shortage, app: appText(app), namespace: app.namespace, recheckAtMs: standing.recheckAtMs },
      ...(standing.down.some(({ unschedulable }) => unschedulable) && { remedy: FREE_THE_MEMBER }),
      ...(isShared && { remedy: "delete the claim and the pod of one of them, so that it is rebuilt elsewhere" }),
      isForeseeable: true,
    },
    context,
  );
}

/** The node's release destroys the disk, so the other members have to be Ready then too. */
export function mayRebuildElsewhere(pod: PodView, context: PlanContext): boolean {
  return isTiedByReplaceableData(pod, context) && oneMemberAtATime(pod, context) === undefined;
}

export const localData: PodRule = (pod, context) =>
  unlessPowerCut(keptData(pod, context) ?? oneMemberAtATime(pod, context), context);

function hostPathsLeft({ view, ask }: PlanContext): LocalData[] {
  return (recordOf(view.node)?.moves ?? []).flatMap((moved) => {
    const { namespace, owner, hostPath } = moved;
    const isUser = (pod: PodView): boolean => pod.owner?.uid === owner.uid && !pod.stopping;
    if (hostPath === undefined || view.workload.some(isUser) || movedApp(moved, ask) === undefined) return [];
    return { text: `hostPath ${hostPath} of ${appText({ ...owner, namespace })}`, namespace };
  });
}

/** A pod that is restarting, or a StatefulSet that is scaled down, leaves its data behind. */
function unusedData(context: PlanContext): Hold[] {
  const { view, ask } = context;
  const volumes = localVolumesOf(view.node, view.workload, ask);
  if (typeof volumes === "string") return [untilKnown("the node's volumes", undefined, context)];
  const spokenFor = [
    ...(recordOf(view.node)?.expendableClaims ?? []),
    ...view.pods
      .filter((pod) => givesUpItsData(pod) || (view.workload.includes(pod) && !pod.stopping))
      .flatMap(claimsOf),
  ];
  return [...volumes, ...hostPathsLeft(context)].flatMap((data) => {
    const { text, namespace, claim = "" } = data;
    const mayGo = spokenFor.includes(claim) || isReplaceableIn(namespace, ask);
    if (typeof mayGo === "string") return untilKnown("the node's volumes", undefined, context);
    const blocker = { kind: "local-data", text: `${text} has data that would be destroyed with this node` } as const;
    const remedy = remedyFor(data, data.claim ? "delete the claim if the data is not needed" : MOVE_HOST_PATH);
    const protection = { blocker, app: text, namespace, remedy, routineUntilMs: -Infinity, isForeseeable: true };
    return mayGo ? [] : protect(protection, context);
  });
}

/**
 * Such a member is down from its eviction until its node has gone. If it left ahead of the node's other pods, two nodes
 * could each take down a member of one app, and each wait for the other's to come back.
 */
export function untilNodeCanGo(pod: PodView, staying: readonly Hold[], context: PlanContext): Hold | undefined {
  if (losesPowerNow(context.view.interruption) || !isTiedByReplaceableData(pod, context)) return undefined;
  if (staying.length === 0 && !unusedData(context).some((hold) => unlessLifted(hold, context).hold)) return undefined;
  const blocker = podBlocker("critical-last", pod, "has local data, so it stays until nothing else holds the node");
  // What it waits for may be waiting for the cordon.
  return { blocker, untilMs: "deadline", isLetGo: staying.some(({ isLetGo }) => isLetGo) };
}

/** Everything that keeps the node's disks from being destroyed, each with its pod if it has one. */
export function dataHolds(context: PlanContext): { hold: Hold; pod?: PodView }[] {
  const { pods, workload, isEvicted } = context.view;
  // On a silent node a pod stays Terminating, and the other members may have gone down since it was deleted.
  const deleted = pods.filter((pod) => pod.stopping && pod.claimNames.length > 0);
  const living = workload.filter((pod) => !pod.stopping && !isEvicted(pod));
  const ofPods = [...living, ...deleted].flatMap((pod) => {
    const hold = (pod.stopping ? undefined : keptData(pod, context)) ?? oneMemberAtATime(pod, context);
    return hold ? [{ hold, pod }] : [];
  });
  return [...ofPods, ...unusedData(context).map((hold) => ({ hold }))].map((each) => ({
    ...each,
    hold: unlessPowerCut(each.hold, context),
  }));
}
