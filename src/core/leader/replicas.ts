import type { PodView } from "../model/cluster.ts";
import type { PodQuery } from "../model/ports.ts";
import { selectorFor } from "../scheduling/selectors.ts";

/** These differ between the replicas of one release. */
const PER_POD_LABEL = /(hash|pod-name|pod-index|^topology\.kubernetes\.io\/.*)$/;

/** Finds lastcall's replicas from one of them. Undefined if its labels would match every pod. */
export function replicasOf({ namespace, labels }: PodView): PodQuery | undefined {
  const shared = Object.entries(labels).filter(([key]) => !PER_POD_LABEL.test(key));
  return shared.length === 0
    ? undefined
    : { on: "labels", namespace, selector: selectorFor(Object.fromEntries(shared)) };
}
