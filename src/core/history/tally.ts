import { z } from "zod";
import { HASH_LABEL, ownerOf, ROLLOUT_HASH_LABEL, surgeRecordOf } from "../drain/surge-record.ts";
import type { PodView } from "../model/cluster.ts";
import { storedTime } from "../model/stored.ts";

/** What one departure has cost so far. It rides on the Node's record, so that a new process can carry it on. */

export const tallySchema = z.object({
  cause: z.string(),
  since: storedTime,
  podsMoved: z.number(),
  /** By `namespace/name`: the fewest replicas that an eviction from this node left Ready, and how many there should be. */
  lowest: z.record(z.string(), z.tuple([z.number(), z.number()])),
  /** By blocker. Waits that overlap each count in full. */
  waitedSeconds: z.record(z.string(), z.number()),
  exceptions: z.array(z.string()),
});

export type Tally = z.output<typeof tallySchema>;

/** A node can run hundreds. Those that kept the smallest share are the ones to know of. */
export const MOST_APPS = 10;

export function appNameOf(pod: PodView): string | undefined {
  const name = ownerOf(pod)?.name;
  // A Deployment's ReplicaSet has its name, and then the hash.
  const isDeployments =
    HASH_LABEL in pod.labels || ROLLOUT_HASH_LABEL in pod.labels || surgeRecordOf(pod) !== undefined;
  return name && `${pod.namespace}/${isDeployments ? name.replace(/-[^-]+$/, "") : name}`;
}

export function withLowest(lowest: Tally["lowest"], app: string, ready: number, replicas: number): Tally["lowest"] {
  if (ready >= (lowest[app]?.[0] ?? Infinity)) return lowest;
  const all = Object.entries({ ...lowest, [app]: [ready, replicas] as [number, number] });
  const shareOf = ([kept, wanted]: [number, number]): number => kept / Math.max(wanted, 1);
  return Object.fromEntries(all.sort(([, a], [, b]) => shareOf(a) - shareOf(b)).slice(0, MOST_APPS));
}
