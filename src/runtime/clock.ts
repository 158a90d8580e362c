export type Cancel = () => void;

/** The only source of time, so that a simulation can own it. */
export interface Clock {
  now(): number;
  after(delayMs: number, task: () => void): Cancel;
}

/** Node fires a longer timer at once. Everything that waits so long looks at the time again on waking. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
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

const FIRST_BACKOFF_MS = 250;

export function backoffMs(failures: number, longestMs = 10_000): number {
  return Math.min(FIRST_BACKOFF_MS * 2 ** (failures - 1), longestMs);
}
