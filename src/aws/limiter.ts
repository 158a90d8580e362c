import PQueue from "p-queue";
import type { Clock } from "../runtime/clock.ts";
import { systemClock } from "../runtime/clock.ts";
import { type Rate, TokenBucket } from "../runtime/token-bucket.ts";

const CALLS: Rate = { perSecond: 20, burst: 200 };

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
  readonly #tokens: TokenBucket;

  constructor(clock: Clock = systemClock) {
    this.#tokens = new TokenBucket(CALLS, clock);
  }

  run<Reply>(call: () => Promise<Reply>, priority = 0): Promise<Reply> {
    return this.#all.add(() => this.#tokens.take().then(call), { priority });
  }

  /** Heartbeats go even before completions: a late completion costs time, and a late heartbeat a node's pods. */
  runFirst<Reply>(call: () => Promise<Reply>, isHeartbeat = false): Promise<Reply> {
    const send = (): Promise<Reply> => this.#hooks.add(() => this.run(call, 1), { priority: Number(isHeartbeat) });
    return isHeartbeat ? this.#heartbeats.add(send) : send();
  }
}
