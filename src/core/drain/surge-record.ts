import { z } from "zod";
import type { Owner, PodView } from "../cluster.ts";
import type { PodPatch } from "../ports.ts";
import { storedFormat, storedTime } from "../stored.ts";

export const SURGED_ANNOTATION = "lastcall/surged";
/** Without this label a pod no longer belongs to its ReplicaSet, which starts another while the first serves on. */
export const HASH_LABEL = "pod-template-hash";

const schema = z.object({
  v: z.literal(1),
  podUid: z.string(),
  hash: z.string(),
  replicaSet: z.object({ name: z.string().regex(/^[a-z0-9][a-z0-9.-]*$/), uid: z.string() }),
  at: storedTime,
});
const surgeFormat = storedFormat(schema);

export type SurgeRecord = z.output<typeof schema>;

export function surgeOf(pod: PodView): SurgeRecord | undefined {
  const record = surgeFormat.read(pod.annotations[SURGED_ANNOTATION]);
  return record?.podUid === pod.uid && !(HASH_LABEL in pod.labels) ? record : undefined;
}

/** A surged pod has been disowned, but its ReplicaSet still stands behind it. */
export function ownerOf(pod: PodView): Owner | undefined {
  const surged = surgeOf(pod);
  return surged ? { kind: "ReplicaSet", ...surged.replicaSet } : pod.owner;
}

export function surgePatch({ uid, labels, owner }: PodView, nowMs: number): PodPatch {
  const replicaSet = { name: owner?.name ?? "", uid: owner?.uid ?? "" };
  const record = surgeFormat.write({ v: 1, podUid: uid, hash: labels[HASH_LABEL] ?? "", replicaSet, at: nowMs });
  return { labels: { [HASH_LABEL]: null }, annotations: { [SURGED_ANNOTATION]: record } };
}

/** The ReplicaSet adopts the pod again, and removes whichever copy is surplus. */
export function unsurgePatch({ hash }: SurgeRecord): PodPatch {
  return { labels: { [HASH_LABEL]: hash }, annotations: { [SURGED_ANNOTATION]: null } };
}
