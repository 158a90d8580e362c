import { type Cancel, type Clock, jitteredBackoffMs } from "./clock.ts";
import { Defect } from "./defect.ts";
import { Turns } from "./turns.ts";

export interface ReconcilerOptions<Key> {
  /** Looks at the key's state and starts whatever tasks it calls for. Returns when to look again, if at any set time. */
  reconcile(key: Key): number | undefined;
  onError(key: Key, error: unknown, failures: number): void;
}

export interface TaskOptions {
  longestBackoffMs?: number | undefined;
  /** Of this name, for all keys together. The other keys are reconciled again when it is their turn. */
  mostAtOnce?: number;
}

interface Attempt {
  isRunning: boolean;
  failures: number;
  retryAtMs: number;
  error?: unknown;
}

/**
 * A keyed work queue with background tasks. `reconcile` never waits: it names the tasks that it wants each time it
 * runs, and runs again when one of them ends. A task that fails is retried with backoff for as long as it is named.
 */
export class Reconciler<Key> {
  readonly #queued = new Map<Key, { atMs: number; cancel: Cancel }>();
  /** Only the tasks that are running, or that failed when they last ran. */
  readonly #attempts = new Map<Key, Map<string, Attempt>>();
  /** How often in a row `reconcile` has thrown. */
  readonly #defects = new Map<Key, number>();
  /** By task name. */
  readonly #turns = new Map<string, Turns<Key>>();
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  readonly #options: ReconcilerOptions<Key>;

  constructor({ clock, signal }: { clock: Clock; signal: AbortSignal }, options: ReconcilerOptions<Key>) {
    this.#clock = clock;
    this.#signal = signal;
    this.#options = options;
    signal.addEventListener("abort", () => {
      for (const { cancel } of this.#queued.values()) cancel();
    });
  }

  /** Requests for one key merge into the earliest. `reconcile` never runs inside the caller. */
  enqueue(key: Key, atMs: number = this.#clock.now()): void {
    const queued = this.#queued.get(key);
    if (this.#signal.aborted || atMs >= (queued?.atMs ?? Infinity)) return;
    queued?.cancel();
    const cancel = this.#clock.after(atMs - this.#clock.now(), () => {
      this.#queued.delete(key);
      this.enqueue(key, this.#reconcile(key) ?? Infinity);
    });
    this.#queued.set(key, { atMs, cancel });
  }

  /** What one key's state does to the code must not end the process, which has other keys to look after. */
  #reconcile(key: Key): number | undefined {
    const failures = (this.#defects.get(key) ?? 0) + 1;
    this.#defects.delete(key);
    try {
      return this.#options.reconcile(key);
    } catch (cause) {
      this.#defects.set(key, failures);
      this.#options.onError(key, new Defect(cause instanceof Error ? cause.stack : String(cause)), failures);
      return this.#clock.now() + jitteredBackoffMs(this.#clock, failures);
    } finally {
      for (const turns of this.#turns.values()) for (const next of turns.after(key)) this.enqueue(next);
    }
  }

  /** Does nothing while the key's task of this name is running or backing off. */
  start(key: Key, name: string, task: () => Promise<unknown>, options: TaskOptions = {}): void {
    const { longestBackoffMs, mostAtOnce = Infinity } = options;
    const attempts = this.#attempts.get(key) ?? new Map<string, Attempt>();
    const attempt = attempts.get(name) ?? { isRunning: false, failures: 0, retryAtMs: 0 };
    if (attempt.isRunning) return;
    if (this.#clock.now() < attempt.retryAtMs) {
      this.enqueue(key, attempt.retryAtMs);
      return;
    }
    const turns = mostAtOnce < Infinity ? (this.#turns.get(name) ?? new Turns<Key>(mostAtOnce)) : undefined;
    if (turns !== undefined) this.#turns.set(name, turns);
    if (turns?.take(key) === false) return;
    attempt.isRunning = true;
    this.#attempts.set(key, attempts.set(name, attempt));
    const succeed = (): void => {
      attempts.delete(name);
      if (attempts.size === 0) this.#attempts.delete(key);
    };
    const fail = (error: unknown): void => {
      const failures = attempt.failures + 1;
      const retryAtMs = this.#clock.now() + jitteredBackoffMs(this.#clock, failures, longestBackoffMs);
      attempts.set(name, { isRunning: false, failures, retryAtMs, error });
      this.#options.onError(key, error, failures);
    };
    void task()
      .then(succeed, fail)
      .then(() => {
        turns?.giveBack();
        this.enqueue(key);
      });
  }

  /** Ends a task's backoff by this time at the latest. Its count of failures stays. */
  retryBy(key: Key, name: string, atMs: number): void {
    const attempt = this.#attempts.get(key)?.get(name);
    if (attempt) attempt.retryAtMs = Math.min(attempt.retryAtMs, atMs);
    this.enqueue(key, atMs);
  }

  isRunning(key: Key, name: string): boolean {
    return this.#attempts.get(key)?.get(name)?.isRunning ?? false;
  }

  /** The last error of a task that has not succeeded since. */
  errorOf(key: Key, name: string): unknown {
    return this.#attempts.get(key)?.get(name)?.error;
  }

  /** Drops the failures of a key that has no more work. */
  forget(key: Key): void {
    const attempts = this.#attempts.get(key);
    for (const [name, { isRunning }] of attempts ?? []) if (!isRunning) attempts?.delete(name);
    if (attempts?.size === 0) this.#attempts.delete(key);
  }
}
