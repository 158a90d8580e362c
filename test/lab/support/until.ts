import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

type Truthy<T> = Exclude<T, false | 0 | "" | null | undefined>;

/** Resolves with the condition's first truthy value. A condition that throws is tried again. */
export async function until<T>(
  condition: () => T | Promise<T>,
  { timeoutMs = 45_000, what = String(condition) } = {},
): Promise<Truthy<T>> {
  const timeout = new Error(`gave up after ${timeoutMs} ms waiting for ${what}`);
  const startedAtMs = Date.now();
  while (Date.now() - startedAtMs < timeoutMs) {
    try {
      const value = await condition();
      if (value) return value as Truthy<T>;
    } catch (error) {
      if (error instanceof Hopeless) throw error;
      timeout.cause = error;
    }
    await sleep(Date.now() - startedAtMs < 500 ? 20 : 50);
  }
  throw timeout;
}

/** Thrown by a condition that can no longer come true, to end the wait at once. */
export class Hopeless extends Error {}
