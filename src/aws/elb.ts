import type { ElasticLoadBalancing } from "@aws-sdk/client-elastic-load-balancing";
import type { ElasticLoadBalancingV2 } from "@aws-sdk/client-elastic-load-balancing-v2";
import type { Clock } from "../runtime/clock.ts";
import { type Rate, TokenBucket } from "../runtime/token-bucket.ts";
import { type Account, lazily } from "./account.ts";

/** Half of ELB's quotas, which the AWS Load Balancer Controller and everyone else in the account also draw on. */
const PEAK_READS: Rate = { perSecond: 5, burst: 20 };
const REGISTRATIONS: Rate = { perSecond: 2, burst: 10 };
/** The burst lets the first scan of a large account run at the peak rate. */
const AVERAGE_READS: Rate = { perSecond: 2, burst: 300 };

export interface ElbClients {
  v2(): Promise<ElasticLoadBalancingV2>;
  classic(): Promise<ElasticLoadBalancing>;
}

export function elbClients(account: Account): ElbClients {
  // Others can use up the quota however slowly we call.
  const config = { ...account.clientConfig(), retryMode: "adaptive", maxAttempts: 6 };
  return {
    v2: lazily(
      async () => new (await import("@aws-sdk/client-elastic-load-balancing-v2")).ElasticLoadBalancingV2(config),
    ),
    classic: lazily(
      async () => new (await import("@aws-sdk/client-elastic-load-balancing")).ElasticLoadBalancing(config),
    ),
  };
}

/** One version of the ELB API, paced within its quotas. Each version has its own. */
export class ElbApi<Client> {
  readonly #account: Account;
  readonly #load: () => Promise<Client>;
  readonly #peakReads: TokenBucket;
  readonly #averageReads: TokenBucket;
  readonly #registrations: TokenBucket;

  constructor(account: Account, load: () => Promise<Client>, clock: Clock) {
    this.#account = account;
    this.#load = load;
    this.#peakReads = new TokenBucket(PEAK_READS, clock);
    this.#averageReads = new TokenBucket(AVERAGE_READS, clock);
    this.#registrations = new TokenBucket(REGISTRATIONS, clock);
  }

  async read<Reply>(action: string, send: (client: Client) => Promise<Reply>): Promise<Reply> {
    const client = await this.#load();
    await this.#averageReads.take();
    await this.#peakReads.take();
    return this.#account.call(action, () => send(client));
  }

  async write<Reply>(action: string, send: (client: Client) => Promise<Reply>): Promise<Reply> {
    const client = await this.#load();
    await this.#registrations.take();
    return this.#account.call(action, () => send(client));
  }

  /** The SDK's paginators would go round the pacing. */
  async pages<Page extends { NextMarker?: string | undefined }>(
    action: string,
    send: (client: Client, marker: string | undefined) => Promise<Page>,
  ): Promise<Page[]> {
    const pages: Page[] = [];
    do pages.push(await this.read(action, (client) => send(client, pages.at(-1)?.NextMarker)));
    while (pages.at(-1)?.NextMarker);
    return pages;
  }
}
