import type { Cancel, Clock } from "./clock.ts";
import { Listeners } from "./listeners.ts";

/** An HTTP `Date` is cut to whole seconds. */
const RESOLUTION_MS = 1000;
/** More than a step can leave it behind by, so that one step is enough. */
const LONGEST_LAG_MS = 1500;

/** One reply: its `Date`, and when by the local clock it was asked for and came. */
export interface TimeReading {
  dateMs: number;
  sentAtMs: number;
  receivedAtMs: number;
}

/**
 * Tells the time as a server does, so that its timestamps are never compared with another machine's clock. It is the
 * local clock for as long as no reply contradicts that.
 */
export class ServerClock implements Clock {
  /** The time has jumped, so whatever was scheduled by it is wrong. */
  readonly stepped = new Listeners<[]>();
  readonly #local: Clock;
  #offsetMs = 0;

  constructor(local: Clock) {
    this.#local = local;
  }

  /** How far the local clock is ahead of the server's. */
  get skewMs(): number {
    return -this.#offsetMs;
  }

  now(): number {
    return this.#local.now() + this.#offsetMs;
  }

  after(delayMs: number, task: () => void): Cancel {
    return this.#local.after(delayMs, task);
  }

  observe({ dateMs, sentAtMs, receivedAtMs }: TimeReading): void {
    // Either the reply had no date, or the local clock was set back during the call.
    if (!Number.isFinite(dateMs) || receivedAtMs < sentAtMs) return;
    const leastMs = dateMs - receivedAtMs;
    const mostMs = dateMs + RESOLUTION_MS - sentAtMs;
    const isStep = this.#offsetMs < leastMs - LONGEST_LAG_MS || this.#offsetMs > mostMs + RESOLUTION_MS;
    // It would rather lag than lead, and never creeps forward, which would cut a wait short.
    this.#offsetMs = isStep ? leastMs : Math.min(this.#offsetMs, mostMs);
    if (isStep) this.stepped.emit();
  }
}
