import { ownerKeyOf } from "../drain/displacement.ts";
import type { DepartureRecord } from "../drain/record.ts";
import { ownerOf } from "../drain/surge-record.ts";
import { isToBeDrained } from "../drain/verdict.ts";
import type { PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import { latest, SECOND_MS } from "../model/time.ts";
import { isInDoubt, usualStartMs } from "./trouble.ts";

/** How a node's pods were doing as its drain began. It is all that is left to compare with, once they have moved. */

export type Revisions = NonNullable<DepartureRecord["revisions"]>;

export interface Evidence {
  ready: number;
  broken: number;
  startMs: number;
}

/** A StatefulSet or a DaemonSet owns the pods of all its revisions. */
export function revisionOf(pod: PodView): string {
  const hash = pod.labels["controller-revision-hash"];
  return `${ownerKeyOf(pod)}${hash ? ` ${hash.slice(-10)}` : ""}`;
}

export function revisionsOn(pods: readonly PodView[], policy: Policy, nowMs: number): Revisions {
  const replicas = pods.filter((pod) => isToBeDrained(pod) && ownerOf(pod) && !pod.runsToCompletion && !pod.stopping);
  return Object.fromEntries(
    [...Map.groupBy(replicas, revisionOf)].map(([revision, own]) => [
      revision,
      [
        own.filter(({ ready }) => ready).length,
        own.filter((pod) => isInDoubt(pod, policy, nowMs)).length,
        Math.round(usualStartMs(own) / SECOND_MS),
      ],
    ]),
  );
}

/** Undefined if none of the nodes had such a pod. */
export function evidenceOf(revision: string, nodes: Iterable<Revisions>): Evidence | undefined {
  const found = [...nodes].flatMap((revisions) => (revisions[revision] ? [revisions[revision]] : []));
  if (found.length === 0) return undefined;
  return {
    ready: found.reduce((sum, [ready]) => sum + ready, 0),
    broken: found.reduce((sum, [, broken]) => sum + broken, 0),
    startMs: latest(found.map(([, , seconds]) => seconds)) * SECOND_MS,
  };
}
