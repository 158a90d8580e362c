import { surgeAnnotationOf } from "../drain/annotations.ts";
import type { App } from "../drain/apps/app.ts";
import { appOwnedBy } from "../drain/apps/app.ts";
import { isCreatedSince } from "../drain/apps/baseline.ts";
import { hasDepartureMarks } from "../drain/marks.ts";
import { HASH_LABEL, ownerOf, surgeOf, surgeRecordOf } from "../drain/surge-record.ts";
import { isToBeDrained } from "../drain/verdict.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import { earliest } from "../model/time.ts";
import { isOutdatedTaint } from "../rollout/marks.ts";
import { CORDON_TAINT } from "../scheduling/daemon-sets.ts";
import { findRoom } from "../scheduling/search.ts";
import { tolerates } from "../scheduling/selectors.ts";
import { isUsable } from "../scheduling/usable.ts";
import type { Brake } from "./record.ts";
import { troubleOf, usualStartMs } from "./trouble.ts";

/** Bringing the failed pods back to the old nodes. */

export interface RecoveryFacts {
  brake: Brake;
  nodes: readonly NodeView[];
  /** By name. */
  suspects: ReadonlySet<string>;
  isEvicted(pod: PodView): boolean;
}

export interface Recovery {
  /** Not serving, with room elsewhere, and unable to land on a suspect again. */
  toMove: { pod: PodView; mayBeCopied: boolean }[];
  /** Disowned for a copy, and still kept by their PDB after `--room-timeout`. */
  toGiveBack: PodView[];
  /** The pods that were moved back fail as well. */
  failsOnOldNodesToo: boolean;
  wakeAtMs: number;
}

function keepsOff(node: NodeView, { tolerations }: PodView): boolean {
  if (node.cordoned) return !tolerates(tolerations, CORDON_TAINT);
  return node.taints.some(
    (taint) => isOutdatedTaint(taint) && taint.effect === "NoSchedule" && !tolerates(tolerations, taint),
  );
}

function mayBeCopied(pod: PodView, { deployment }: App, { surge }: Policy): boolean {
  const isAllowed =
    surge !== "off" && surgeAnnotationOf(pod) !== "false" && HASH_LABEL in pod.labels && !surgeRecordOf(pod);
  return (
    isAllowed && deployment !== undefined && !deployment.recreates && !deployment.paused && pod.claimNames.length === 0
  );
}

export function planRecovery(
  { brake, nodes, suspects, isEvicted }: RecoveryFacts,
  ask: Ask,
  policy: Policy,
  nowMs: number,
): Recovery {
  const closed = nodes.filter(({ name }) => suspects.has(name));
  const candidates = nodes.filter((node) => !suspects.has(node.name) && isUsable(node));
  const toMove: Recovery["toMove"] = [];
  const toGiveBack: PodView[] = [];
  const timesMs: number[] = [];
  // A node that is being drained looks after its own copies.
  const staying = new Set(closed.filter((node) => !hasDepartureMarks(node)).map(({ name }) => name));

  function mayMove(pod: PodView): boolean {
    if (!closed.every((node) => keepsOff(node, pod))) return false;
    // A disowned pod already has its successor.
    if (surgeOf(pod)) return true;
    const { room } = findRoom(
      pod,
      { nodes, candidates, isGone: isEvicted, ahead: toMove.map((move) => move.pod) },
      ask,
    );
    return room === "fits" || room === "unknown";
  }

  const failsEverywhere = brake.workloads.map(({ namespace, owner }) => {
    const app = owner.kind === "DaemonSet" ? undefined : appOwnedBy(namespace, owner, ask);
    if (typeof app !== "object") return false;
    const pods = app.pods.filter((pod) => ownerOf(pod)?.uid === owner.uid && !pod.stopping && !isEvicted(pod));
    const { onSuspects = [], elsewhere = [] } = Object.groupBy(pods, ({ nodeName = "" }) =>
      suspects.has(nodeName) ? "onSuspects" : "elsewhere",
    );
    for (const pod of onSuspects) {
      const surgedAtMs = staying.has(pod.nodeName ?? "") ? surgeOf(pod)?.at : undefined;
      const giveBackAtMs = (surgedAtMs ?? Infinity) + policy.roomTimeoutMs;
      timesMs.push(giveBackAtMs);
      if (nowMs >= giveBackAtMs) toGiveBack.push(pod);
      else if (!pod.ready && isToBeDrained(pod) && mayMove(pod))
        toMove.push({ pod, mayBeCopied: mayBeCopied(pod, app, policy) });
    }

    const returned = elsewhere.filter((pod) => isCreatedSince(brake.at, pod));
    const provenAtMs = returned.map((pod) => troubleOf(pod, policy, nowMs, usualStartMs(pods))?.provenAtMs ?? Infinity);
    timesMs.push(...provenAtMs);
    return returned.length > 0 && provenAtMs.every((atMs) => nowMs >= atMs);
  });
  return {
    toMove,
    toGiveBack,
    failsOnOldNodesToo: failsEverywhere.every(Boolean),
    wakeAtMs: earliest(timesMs.filter((atMs) => atMs > nowMs)),
  };
}
