import PQueue from "p-queue";
import { SECOND_MS } from "../core/time.ts";

/**
 * One limit for all Auto Scaling calls, because the account's quota is shared with cluster-autoscaler. A throttled
 * call keeps its place while the SDK backs off, which slows the rest.
 */
export class Limiter {
  readonly #all = new PQueue({ concurrency: 8, interval: 10 * SECOND_MS, intervalCap: 200 });
  /** Narrower than the whole, so that thousands of heartbeats cannot starve the reads that find new hooks. */
  readonly #hooks = new PQueue({ concurrency: 6 });

  run<Reply>(call: () => Promise<Reply>): Promise<Reply> {
    return this.#all.add(call);
  }

  runFirst<Reply>(call: () => Promise<Reply>): Promise<Reply> {
    return this.#hooks.add(() => this.#all.add(call, { priority: 1 }));
  }
}
