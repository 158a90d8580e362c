import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { SECOND_MS } from "../core/time.ts";

const CALLS_PER_SECOND = 20;
const BURST_CALLS = 200;
const CALL_SPACING_MS = SECOND_MS / CALLS_PER_SECOND;

/**
 * One limit for all Auto Scaling calls, because the account's quota is shared with cluster-autoscaler. A throttled
 * call keeps its place while the SDK backs off, which slows the rest.
 */
export class Limiter {
  readonly #all = new PQueue({ concurrency: 8 });
  /** Narrower than the whole, so that thousands of heartbeats cannot starve the reads that find new hooks. */
  readonly #hooks = new PQueue({ concurrency: 6 });
  /** Narrower again. Only completions make the hooks fewer, so an endless round of heartbeats must leave them a lane. */
  readonly #heartbeats = new PQueue({ concurrency: 5 });
  #nextAtMs = -Infinity;

  run<Reply>(call: () => Promise<Reply>, priority = 0): Promise<Reply> {
    return this.#all.add(() => this.#turn().then(call), { priority });
  }

  /** Heartbeats go even before completions: a late completion costs time, and a late heartbeat a node's pods. */
  runFirst<Reply>(call: () => Promise<Reply>, isHeartbeat = false): Promise<Reply> {
    const send = (): Promise<Reply> => this.#hooks.add(() => this.run(call, 1), { priority: Number(isHeartbeat) });
    return isHeartbeat ? this.#heartbeats.add(send) : send();
  }

  /** Paces evenly once the burst is spent. p-queue's own windows would stop everything until the next one began. */
  async #turn(): Promise<void> {
    const nowMs = performance.now();
    this.#nextAtMs = Math.max(this.#nextAtMs, nowMs - BURST_CALLS * CALL_SPACING_MS) + CALL_SPACING_MS;
    if (this.#nextAtMs > nowMs) await sleep(this.#nextAtMs - nowMs);
  }
}
