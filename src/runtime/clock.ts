export type Cancel = () => void;

/** The only source of time, so that a simulation can own it. */
export interface Clock {
  /** Read it once for each decision: a timer can fire early, and its moment then comes between two readings. */
  now(): number;
  after(delayMs: number, task: () => void): Cancel;
  /** From 0 up to 1. A clock without it adds no jitter, so that its runs repeat exactly. */
  random?(): number;
}

/** Node fires a longer timer at once. Everything that waits so long looks at the time again on waking. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  random: Math.random,
  after(delayMs: number, task: () => void): Cancel {
    const timer = setTimeout(task, Math.min(Math.max(delayMs, 0), LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Resolves early, without an error, when the signal aborts. */
export function sleep(clock: Clock, delayMs: number, signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = (): void => {
      cancel();
      signal.removeEventListener("abort", finish);
      resolve();
    };
    const cancel = clock.after(delayMs, finish);
    signal.addEventListener("abort", finish);
  });
}

/** Up to a quarter of a delay, so that calls that failed together do not all come back together. */
export function jitterMs(clock: Clock, delayMs: number): number {
  return Math.round(((clock.random?.() ?? 0) * delayMs) / 4);
}

const FIRST_BACKOFF_MS = 250;

export function backoffMs(failures: number, longestMs = 10_000): number {
  return Math.min(FIRST_BACKOFF_MS * 2 ** (failures - 1), longestMs);
}

/** The jitter is taken off, so that the longest wait stays the longest. */
export function jitteredBackoffMs(clock: Clock, failures: number, longestMs?: number): number {
  const delayMs = backoffMs(failures, longestMs);
  return delayMs - jitterMs(clock, delayMs);
}
