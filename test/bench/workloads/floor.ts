export type Pace = { startMs: number; stopMs: number };
export type Limits = {
  maxUnavailable: number;
  /** None for a drainer that only evicts. */
  maxSurge: number;
  /** Its successor is created only once a pod has stopped. */
  isStatefulSet?: boolean;
};

/** A Deployment's `maxSurge` is taken to be the default, 25%. */
export const withCopies = (replicas: number, maxUnavailable: number): Limits => ({
  maxUnavailable,
  maxSurge: Math.ceil(replicas / 4),
});

/**
 * The earliest time at which an app's last old pod can have stopped. Nothing happens to a pod before its node's hook is
 * open. Its successor can start once the pod `maxSurge` places ahead has been evicted, and it may be evicted itself once
 * the successor of the pod `maxUnavailable` places ahead is Ready.
 */
export function floorMs(hooksOpenAtMs: number[], limits: Limits, { startMs, stopMs }: Pace) {
  const { maxUnavailable, maxSurge, isStatefulSet } = limits;
  const openAtMs = hooksOpenAtMs.toSorted((a, b) => a - b);
  const evictedAtMs: number[] = [];
  const readyAtMs = (pod: number) =>
    pod < 0 ? 0 : Math.max(openAtMs[pod], evictedAtMs[pod - maxSurge] ?? 0) + (isStatefulSet ? stopMs : 0) + startMs;
  for (const [pod, atMs] of openAtMs.entries()) evictedAtMs.push(Math.max(atMs, readyAtMs(pod - maxUnavailable)));
  return Math.max(...evictedAtMs) + stopMs;
}
