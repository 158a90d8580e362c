import { messageOf } from "../core/model/errors.ts";
import { plainText } from "../core/model/text.ts";
import type { AzureClients, CallOptions } from "./clients.ts";

interface Poller {
  readonly isDone: boolean;
  submitted(): Promise<unknown>;
  poll(options: CallOptions): Promise<unknown>;
}

/** Our long-running operation on each pool. They are polled along with the readings, so throttling slows both. */
export class PoolOperations {
  readonly #clients: AzureClients;
  readonly #underWay = new Map<string, Poller>();
  readonly #troubles = new Map<string, string>();

  constructor(clients: AzureClients) {
    this.#clients = clients;
  }

  isUnderWay(poolName: string): boolean {
    return this.#underWay.has(poolName);
  }

  /** Why the pool's last operation failed. */
  troubleOf(poolName: string): string | undefined {
    return this.#troubles.get(poolName);
  }

  /** Returns once Azure has accepted the operation. */
  async begin(poolName: string, action: string, start: (options: CallOptions) => Poller): Promise<void> {
    await this.#clients.call(action, async (options) => {
      // The SDK keeps the signal for every later poll, and those may rightly go on for longer than one call.
      const submission = new AbortController();
      const abort = (): void => submission.abort(options.abortSignal.reason);
      options.abortSignal.addEventListener("abort", abort);
      const poller = start({ abortSignal: submission.signal });
      await poller.submitted().finally(() => options.abortSignal.removeEventListener("abort", abort));
      this.#underWay.set(poolName, poller);
    });
  }

  /** An operation that cannot be polled is let go: the pool's provisioning state still shows it. */
  async poll(): Promise<void> {
    for (const [poolName, poller] of this.#underWay) {
      try {
        await this.#clients.call("an operation", (options) => poller.poll(options));
        if (!poller.isDone) continue;
        this.#troubles.delete(poolName);
      } catch (error) {
        this.#troubles.set(poolName, plainText(messageOf((error as Error).cause), 300));
      }
      this.#underWay.delete(poolName);
    }
  }
}
