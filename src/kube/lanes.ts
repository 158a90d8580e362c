import PQueue from "p-queue";
import { SECOND_MS } from "../core/model/time.ts";
import type { Cancel, Clock } from "../runtime/clock.ts";

/** Each needs a connection of its own, and a handshake costs more than a short wait for one that is open. */
const MOST_CALLS_AT_ONCE = 16;
/**
 * Enough for a full node behind a slow webhook. There is a limit because the API server gives a client only so many
 * seats, and calls that hang keep theirs.
 */
const MOST_URGENT_CALLS_AT_ONCE = 48;
const URGENCY_CHECK_MS = SECOND_MS;

/** Queues of calls, by name, so that calls that hang hold up only their own kind. Each has a twin for urgent calls. */
export class Lanes {
  readonly #queues = new Map<string, PQueue>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `isUrgent` is asked again while the call queues, since a Spot warning can come for a node that is draining. */
  run<Value>(lane: string, work: () => Promise<Value>, isUrgent?: () => boolean): Promise<Value> {
    const { promise, resolve, reject } = Promise.withResolvers<Value>();
    let hasStarted = false;
    let cancelCheck: Cancel | undefined;
    const start = async (): Promise<void> => {
      if (hasStarted) return;
      hasStarted = true;
      cancelCheck?.();
      await work().then(resolve, reject);
    };
    const hurryIfUrgent = (): void => {
      if (hasStarted || isUrgent === undefined) return;
      if (isUrgent()) void this.#queue(`urgent ${lane}`, MOST_URGENT_CALLS_AT_ONCE).add(start);
      else cancelCheck = this.#clock.after(URGENCY_CHECK_MS, hurryIfUrgent);
    };
    void this.#queue(lane, MOST_CALLS_AT_ONCE).add(start);
    hurryIfUrgent();
    return promise;
  }

  #queue(lane: string, concurrency: number): PQueue {
    const queue = this.#queues.get(lane) ?? new PQueue({ concurrency });
    this.#queues.set(lane, queue);
    return queue;
  }
}
