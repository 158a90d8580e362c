import { z } from "zod";
import type { Owner, PodView } from "../model/cluster.ts";
import type { PodPatch } from "../model/ports.ts";
import { storedFormat, storedTime } from "../model/stored.ts";

export const SURGED_ANNOTATION = "lastcall/surged";
/** Without this label a pod no longer belongs to its ReplicaSet, which starts another while the first serves on. */
export const HASH_LABEL = "pod-template-hash";

const schema = z.object({
  v: z.literal(1),
  podUid: z.string(),
  hash: z.string(),
  replicaSet: z.object({ name: z.string().regex(/^[a-z0-9][a-z0-9.-]*$/), uid: z.string() }),
  at: storedTime,
  /** How many of its Deployment's pods were available, itself included. */
  available: z.number().optional(),
  /** The surge failed and the label is back. The record stays, so that it is not tried again. */
  undoneAt: storedTime.optional(),
});
const surgeFormat = storedFormat(schema);

export type SurgeRecord = z.output<typeof schema>;

const parsed = new WeakMap<PodView, SurgeRecord | undefined>();

export function surgeRecordOf(pod: PodView): SurgeRecord | undefined {
  const text = pod.annotations[SURGED_ANNOTATION];
  if (text !== undefined && !parsed.has(pod)) parsed.set(pod, surgeFormat.read(text));
  const record = parsed.get(pod);
  return record?.podUid === pod.uid ? record : undefined;
}

/** The record of a surge that is under way. */
export function surgeOf(pod: PodView): SurgeRecord | undefined {
  return HASH_LABEL in pod.labels ? undefined : surgeRecordOf(pod);
}

/** A surged pod has been disowned, but its ReplicaSet still stands behind it. */
export function ownerOf(pod: PodView): Owner | undefined {
  const record = surgeRecordOf(pod);
  return record ? { kind: "ReplicaSet", ...record.replicaSet } : pod.owner;
}

export function surgePatch({ uid, labels, owner }: PodView, available: number, nowMs: number): PodPatch {
  const replicaSet = { name: owner?.name ?? "", uid: owner?.uid ?? "" };
  const record = surgeFormat.write({
    v: 1,
    podUid: uid,
    hash: labels[HASH_LABEL] ?? "",
    replicaSet,
    at: nowMs,
    available,
  });
  return { labels: { [HASH_LABEL]: null }, annotations: { [SURGED_ANNOTATION]: record } };
}

/** The ReplicaSet adopts the pod again, and removes whichever copy is surplus. */
export function unsurgePatch({ hash }: SurgeRecord): PodPatch {
  return { labels: { [HASH_LABEL]: hash }, annotations: { [SURGED_ANNOTATION]: null } };
}

/** As above, for a pod that is still leaving. With its ReplicaSet gone, naming that as its owner has it garbage-collected. */
export function abandonSurgePatch(record: SurgeRecord, isOrphaned: boolean, nowMs: number): PodPatch {
  return {
    ...unsurgePatch(record),
    annotations: { [SURGED_ANNOTATION]: surgeFormat.write({ ...record, undoneAt: nowMs }) },
    ...(isOrphaned && { replicaSet: record.replicaSet }),
  };
}
