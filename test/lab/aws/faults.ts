import type { Clock } from "./clock.ts";
import type { Call } from "./model/types.ts";

export interface FaultScope {
  /** Without it the fault lasts until cleared. */
  times?: number;
  /** Without it every caller is affected. */
  accessKeyId?: string;
  /** Without it every call of the action is affected. */
  when?: (call: Call) => boolean;
}

interface Fault extends FaultScope {
  action: string;
  kind: "deny" | "fail" | "hang" | "loseReply";
  code?: string;
}

interface Bucket {
  perSecond: number;
  burst: number;
  tokens: number;
  filledAtMs: number;
}

/** Each version of the ELB API has its own. These are the lowest that an edition of its guide gives. */
const ELB_QUOTAS = { read: { perSecond: 10, burst: 40 }, registration: { perSecond: 4, burst: 20 } };

/** Each method takes an action's name or `*`, and returns a function that clears its fault. */
export class Faults {
  readonly #clock: Clock;
  readonly #faults = new Set<Fault>();
  readonly #elbBuckets = new Map<string, Bucket>();
  #bucket?: Bucket;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  deny(action: string, scope: FaultScope = {}) {
    return this.#add({ ...scope, action, kind: "deny" });
  }

  fail(action: string, scope: FaultScope & { code?: string } = {}) {
    return this.#add({ ...scope, action, kind: "fail" });
  }

  /** The call takes no effect and is never answered. */
  hang(action: string, scope: FaultScope = {}) {
    return this.#add({ ...scope, action, kind: "hang" });
  }

  /** The call takes effect, then its connection is reset. */
  loseReply(action: string, scope: FaultScope = {}) {
    return this.#add({ ...scope, action, kind: "loseReply" });
  }

  /** One token bucket for every Auto Scaling call in the account. */
  rateLimit(perSecond: number, burst = perSecond) {
    this.#bucket = { perSecond, burst, tokens: burst, filledAtMs: this.#clock.now() };
    return () => {
      this.#bucket = undefined;
    };
  }

  clear() {
    this.#faults.clear();
    this.#elbBuckets.clear();
    this.#bucket = undefined;
  }

  /** Spends a token, if the call needs one, and says whether there was none. */
  throttles(call: Pick<Call, "service" | "action" | "atMs">) {
    const { atMs } = call;
    const bucket = this.#bucketFor(call);
    if (!bucket) return false;
    bucket.tokens = Math.min(bucket.burst, bucket.tokens + ((atMs - bucket.filledAtMs) * bucket.perSecond) / 1000);
    bucket.filledAtMs = atMs;
    if (bucket.tokens < 1) return true;
    bucket.tokens--;
    return false;
  }

  /** Uses up one turn of the first fault that applies to the call. */
  take(call: Call) {
    const fault = this.#faults
      .values()
      .find(
        ({ action, accessKeyId = call.accessKeyId, when = () => true }) =>
          [call.action, "*"].includes(action) && accessKeyId === call.accessKeyId && when(call),
      );
    if (fault?.times !== undefined && --fault.times <= 0) this.#faults.delete(fault);
    return fault;
  }

  #bucketFor({ service, action, atMs }: Pick<Call, "service" | "action" | "atMs">) {
    if (!service.startsWith("elb")) return service === "autoscaling" ? this.#bucket : undefined;
    const category = action.startsWith("Describe") ? "read" : "registration";
    const key = `${service} ${category}`;
    const quota = ELB_QUOTAS[category];
    if (!this.#elbBuckets.has(key)) this.#elbBuckets.set(key, { ...quota, tokens: quota.burst, filledAtMs: atMs });
    return this.#elbBuckets.get(key);
  }

  #add(fault: Fault) {
    this.#faults.add(fault);
    return () => void this.#faults.delete(fault);
  }
}
