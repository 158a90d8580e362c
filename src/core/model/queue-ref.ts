import { UserError } from "./errors.ts";

export type QueueRef = { region: string | undefined } & (
  | { url: string }
  | { name: string; accountId: string | undefined }
);

const QUEUE_NAME = /^[\w-]{1,80}$/;

/** Takes a queue's URL, its ARN or its name. */
export function parseQueueRef(text: string): QueueRef {
  if (/\.fifo\/*$/i.test(text)) throw new UserError("lifecycle hooks cannot send to a FIFO queue; use a standard one");
  if (QUEUE_NAME.test(text)) return { name: text, accountId: undefined, region: undefined };
  const [, region, accountId, name] = /^arn:[\w-]+:sqs:([\w-]+):(\d+):([\w-]+)$/i.exec(text) ?? [];
  if (name !== undefined) return { name, accountId, region: region?.toLowerCase() };

  const url = URL.parse(/^sqs\./i.test(text) ? `https://${text}` : text);
  const path = url?.pathname.replace(/\/+$/, "") ?? "";
  if (!url?.protocol.startsWith("http") || !/\/\d+\/[\w-]+$/.test(path)) {
    throw new UserError("give the queue's URL (https://sqs.REGION.amazonaws.com/ACCOUNT/NAME), its ARN or its name");
  }
  return {
    url: url.origin + path,
    region: /\b([a-z]{2,4}(?:-[a-z]+)+-\d)\.(?:queue\.|vpce\.)?(?:amazonaws|api\.aws)/.exec(url.hostname)?.[1],
  };
}

export function arnOfQueueUrl(url: string, region: string): string {
  const [accountId, name] = url.split("/").slice(-2);
  const partition = region.startsWith("cn-") ? "aws-cn" : region.startsWith("us-gov-") ? "aws-us-gov" : "aws";
  return `arn:${partition}:sqs:${region}:${accountId}:${name}`;
}
