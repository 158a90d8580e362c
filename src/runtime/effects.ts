import { backoffMs, type Clock } from "./clock.ts";

interface Attempt {
  running: boolean;
  failures: number;
  retryAtMs: number;
  error?: unknown;
}

export interface EffectsOptions {
  clock: Clock;
  /** Asks the owner to plan again. */
  wake(atMs: number): void;
  onError(key: string, error: unknown, failures: number): void;
}

/**
 * Runs a plan's effects in the background, so that a slow one holds up no other. A plan names what it wants on every
 * pass; an effect that is running or backing off is not started again, and one no longer named is not retried.
 */
export class Effects {
  readonly #attempts = new Map<string, Attempt>();
  readonly #options: EffectsOptions;

  constructor(options: EffectsOptions) {
    this.#options = options;
  }

  /** False if the effect is already running or is backing off. */
  start(key: string, effect: () => Promise<unknown>): boolean {
    const { clock, wake, onError } = this.#options;
    const attempt = this.#attempts.get(key) ?? { running: false, failures: 0, retryAtMs: 0 };
    if (attempt.running) return false;
    if (clock.now() < attempt.retryAtMs) {
      wake(attempt.retryAtMs);
      return false;
    }
    attempt.running = true;
    this.#attempts.set(key, attempt);
    effect()
      .then(
        () => this.#attempts.delete(key),
        (error: unknown) => {
          const failures = attempt.failures + 1;
          this.#attempts.set(key, { running: false, failures, retryAtMs: clock.now() + backoffMs(failures), error });
          onError(key, error, failures);
        },
      )
      .then(() => wake(clock.now()));
    return true;
  }

  isRunning(key: string): boolean {
    return this.#attempts.get(key)?.running ?? false;
  }

  /** The last error of an effect that has not succeeded since. */
  errorOf(key: string): unknown {
    return this.#attempts.get(key)?.error;
  }

  forget(key: string): void {
    if (!this.isRunning(key)) this.#attempts.delete(key);
  }
}
