import { type Message, SQS } from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";
import type { Delivery, Queue, QueueListener } from "../core/model/ports.ts";
import { arnOfQueueUrl, hasChosenHost, type QueueRef } from "../core/model/queue-ref.ts";
import { SECOND_MS } from "../core/model/time.ts";
import { Batcher, chunksOf } from "../runtime/batcher.ts";
import { backoffMs } from "../runtime/clock.ts";
import type { Account } from "./account.ts";
import { decodeMessage } from "./envelopes.ts";

const LONG_POLL_SECONDS = 10;
/** A poll that outlasts this has hung, and is made again. */
const POLL_TIMEOUT_MS = (LONG_POLL_SECONDS + 5) * SECOND_MS;
const MESSAGES_PER_CALL = 10;
/** At once would spin, and spend the message's receives before its owner could win one. */
const HAND_BACK_AFTER_SECONDS = 5;
const ignore = (): void => {};
/** With no logger, the SDK writes a warning to the console for each call to a host that it would not have chosen. */
const SILENT = { debug: ignore, info: ignore, warn: ignore, error: ignore };

export interface QueueFacts {
  arn: string;
  deadLetterArn: string | undefined;
  waitingMessages: number;
}

export class SqsQueue implements Queue {
  readonly url: string;
  readonly #account: Account;
  readonly #client: SQS;
  readonly #deletions = new Batcher<string>((receipts) => this.#delete(receipts));

  static async open(ref: QueueRef, account: Account): Promise<SqsQueue> {
    const client = new SQS({
      ...account.clientConfig(POLL_TIMEOUT_MS),
      // By default the URL's host overrides AWS_USE_FIPS_ENDPOINT and AWS_USE_DUALSTACK_ENDPOINT.
      useQueueUrlAsEndpoint: hasChosenHost(ref),
      logger: SILENT,
    });
    if ("url" in ref) return new SqsQueue(ref.url, client, account);
    const reply = await account.call("sqs:GetQueueUrl", () =>
      client.getQueueUrl({ QueueName: ref.name, QueueOwnerAWSAccountId: ref.accountId }),
    );
    return new SqsQueue(reply.QueueUrl ?? "", client, account);
  }

  constructor(url: string, client: SQS, account: Account) {
    this.url = url;
    this.#client = client;
    this.#account = account;
  }

  async describe(): Promise<QueueFacts> {
    const { Attributes: attributes = {} } = await this.#account.call("sqs:GetQueueAttributes", () =>
      this.#client.getQueueAttributes({ QueueUrl: this.url, AttributeNames: ["All"] }),
    );
    return {
      arn: attributes.QueueArn ?? "",
      deadLetterArn: JSON.parse(attributes.RedrivePolicy || "{}").deadLetterTargetArn,
      waitingMessages: Number(attributes.ApproximateNumberOfMessages ?? 0),
    };
  }

  /** For when SQS cannot be asked. */
  async presumedArn(): Promise<string> {
    return arnOfQueueUrl(this.url, await this.#client.config.region());
  }

  consume(listener: QueueListener, signal: AbortSignal): void {
    let failures = 0;
    const consumer = Consumer.create({
      sqs: this.#client,
      queueUrl: this.url,
      batchSize: MESSAGES_PER_CALL,
      waitTimeSeconds: LONG_POLL_SECONDS,
      shouldDeleteMessages: false,
      // The consumer does not poll while this runs, so it only hands the messages on.
      handleMessageBatch: async (messages: Message[]): Promise<Message[]> => {
        for (const message of messages) listener.onDelivery(this.#deliveryOf(message));
        return [];
      },
      postReceiveMessageCallback: async (): Promise<void> => {
        if (failures > 0) consumer.updateOption("pollingWaitTimeMs", 0);
        failures = 0;
        this.#account.succeeded("sqs:ReceiveMessage");
        listener.onPoll();
      },
    });
    consumer.on("error", (error: Error) => {
      if (signal.aborted) return;
      // Left alone, the consumer would poll again with no pause.
      consumer.updateOption("pollingWaitTimeMs", backoffMs(++failures));
      listener.onPoll(this.#account.failed("sqs:ReceiveMessage", error.cause ?? error));
    });
    signal.addEventListener("abort", () => consumer.stop({ abort: true }));
    consumer.start();
  }

  #deliveryOf({ MessageId = "", ReceiptHandle = "", Body = "" }: Message): Delivery {
    return {
      id: MessageId,
      decoded: decodeMessage(Body, Date.now()),
      delete: () => this.#deletions.add(ReceiptHandle),
      handBack: async (): Promise<void> => {
        await this.#account.call("sqs:ChangeMessageVisibility", () =>
          this.#client.changeMessageVisibility({
            QueueUrl: this.url,
            ReceiptHandle,
            VisibilityTimeout: HAND_BACK_AFTER_SECONDS,
          }),
        );
      },
    };
  }

  async #delete(receipts: readonly string[]): Promise<void> {
    const batches = chunksOf(receipts, MESSAGES_PER_CALL).map((batch) =>
      this.#account.call("sqs:DeleteMessage", async () => {
        const Entries = batch.map((ReceiptHandle, index) => ({ Id: String(index), ReceiptHandle }));
        const { Failed: [failed] = [] } = await this.#client.deleteMessageBatch({ QueueUrl: this.url, Entries });
        if (failed !== undefined) throw new Error(failed.Message ?? failed.Code);
      }),
    );
    await Promise.all(batches);
  }
}
