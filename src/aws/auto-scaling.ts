import { AutoScaling } from "@aws-sdk/client-auto-scaling";
import type { Account } from "./account.ts";
import { Limiter } from "./limiter.ts";

/** The Auto Scaling client behind its limiter. The SDK's paginators would go round the limiter, so pages are followed here. */
export class AutoScalingApi {
  readonly #account: Account;
  readonly #client: AutoScaling;
  readonly #limiter = new Limiter();

  constructor(account: Account) {
    this.#account = account;
    this.#client = new AutoScaling(account.clientConfig());
  }

  call<Reply>(action: string, send: (client: AutoScaling) => Promise<Reply>): Promise<Reply> {
    return this.#limiter.run(() => this.#account.call(action, () => send(this.#client)));
  }

  callFirst<Reply>(action: string, send: (client: AutoScaling) => Promise<Reply>): Promise<Reply> {
    return this.#limiter.runFirst(
      () => this.#account.call(action, () => send(this.#client)),
      action.endsWith("Heartbeat"),
    );
  }

  async *pages<Page extends { NextToken?: string | undefined }>(
    action: string,
    send: (client: AutoScaling, token: string | undefined) => Promise<Page>,
  ): AsyncGenerator<Page> {
    let token: string | undefined;
    do {
      const page = await this.call(action, (client) => send(client, token));
      yield page;
      token = page.NextToken || undefined;
    } while (token !== undefined);
  }
}
