import { randomUUID } from "node:crypto";
import { ACCOUNT, REGION } from "./aws/cloud.ts";
import { Child } from "./support/child.ts";
import { freePort } from "./support/ports.ts";

export const QUEUE_IS_GONE = /QueueDoesNotExist|NonExistentQueue/;

export async function startMoto(host = "127.0.0.1") {
  const port = await freePort();
  const url = `http://${host}:${port}`;
  const child = new Child("moto_server", ["--host", host, "--port", String(port)], {
    AWS_EC2_METADATA_DISABLED: "true",
  });
  await child.until(() => callSqs(url, "ListQueues", {}));
  return { url, pid: child.process.pid, stop: () => child.kill() };
}

async function callSqs(endpoint: string, action: string, input: object) {
  const response = await fetch(endpoint, {
    method: "POST",
    headers: {
      "content-type": "application/x-amz-json-1.0",
      "x-amz-target": `AmazonSQS.${action}`,
      // moto picks the service and the region from the credential's scope, and checks no signature.
      authorization: `AWS4-HMAC-SHA256 Credential=lab/20260101/${REGION}/sqs/aws4_request, SignedHeaders=host, Signature=0`,
    },
    body: JSON.stringify(input),
  });
  const answer = await response.text();
  if (!response.ok) throw new Error(`SQS ${action}: ${answer}`);
  return JSON.parse(answer || "{}");
}

/** A queue in moto. Each test gets a new one, so that an earlier controller's long poll cannot take its messages. */
export class Queue {
  url = "";
  arn = "";
  readonly #endpoint: string;

  private constructor(endpoint: string) {
    this.#endpoint = endpoint;
  }

  static async create(endpoint: string) {
    const queue = new Queue(endpoint);
    await queue.renew();
    return queue;
  }

  /** Becomes a new, empty queue. Hooks made earlier still point at the old one. */
  async renew() {
    const name = `lastcall-${randomUUID().slice(0, 8)}`;
    this.url = (await callSqs(this.#endpoint, "CreateQueue", { QueueName: name })).QueueUrl;
    this.arn = `arn:aws:sqs:${REGION}:${ACCOUNT}:${name}`;
  }

  send = (body: string) => this.#call("SendMessage", { MessageBody: body });
  purge = () => this.#call("PurgeQueue");
  configure = (attributes: Record<string, string>) => this.#call("SetQueueAttributes", { Attributes: attributes });

  /** Messages that nobody has deleted, whether visible or in flight. */
  async depth(): Promise<number> {
    const { Attributes } = await this.#call("GetQueueAttributes", { AttributeNames: ["All"] });
    return Number(Attributes.ApproximateNumberOfMessages) + Number(Attributes.ApproximateNumberOfMessagesNotVisible);
  }

  #call(action: string, input = {}) {
    return callSqs(this.#endpoint, action, { QueueUrl: this.url, ...input });
  }
}
