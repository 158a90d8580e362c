export type Pace = { startMs: number; stopMs: number };

/**
 * The earliest time at which an app's last old pod can have stopped. A pod may be evicted once its node's hook is open
 * and the successor of the pod `maxUnavailable` places ahead of it is Ready.
 */
export function floorMs(hooksOpenAtMs: number[], maxUnavailable: number, { startMs, stopMs }: Pace) {
  const evictedAtMs: number[] = [];
  for (const openAtMs of hooksOpenAtMs.toSorted((a, b) => a - b))
    evictedAtMs.push(Math.max(openAtMs, (evictedAtMs.at(-maxUnavailable) ?? -Infinity) + startMs));
  return Math.max(...evictedAtMs) + stopMs;
}
