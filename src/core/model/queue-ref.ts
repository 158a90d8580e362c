import { UserError } from "./errors.ts";

export type QueueRef = { region: string | undefined } & (
  | { url: string }
  | { name: string; accountId: string | undefined }
);

const QUEUE_NAME = /^[\w-]{1,80}$/;
/** The label before AWS's own domain, in any partition. */
const REGION_IN_HOST =
  /(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:queue\.|vpce\.)?(?:amazonaws|api\.(?:aws|amazonwebservices|cloud-aws)|s?c2s|cloud\.adc-e|csp\.hci)\b/;
/** By how their regions' names begin. */
const PARTITIONS: Readonly<Record<string, string>> = {
  "cn-": "aws-cn",
  "us-gov-": "aws-us-gov",
  "eusc-": "aws-eusc",
  "us-iso-": "aws-iso",
  "us-isob-": "aws-iso-b",
  "eu-isoe-": "aws-iso-e",
  "us-isof-": "aws-iso-f",
};

/** Takes a queue's URL, its ARN or its name. */
export function parseQueueRef(text: string): QueueRef {
  if (/\.fifo\/*$/i.test(text)) throw new UserError("lifecycle hooks cannot send to a FIFO queue; use a standard one");
  if (QUEUE_NAME.test(text)) return { name: text, accountId: undefined, region: undefined };
  const [, region, accountId, name] = /^arn:[\w-]+:sqs:([\w-]+):(\d+):([\w-]+)$/i.exec(text) ?? [];
  if (name !== undefined) return { name, accountId, region: region?.toLowerCase() };

  const url = URL.parse(/^sqs(-fips)?\./i.test(text) ? `https://${text}` : text);
  const path = url?.pathname.replace(/\/+$/, "") ?? "";
  if (!url?.protocol.startsWith("http") || !/\/\d+\/[\w-]+$/.test(path)) {
    throw new UserError("give the queue's URL (https://sqs.REGION.amazonaws.com/ACCOUNT/NAME), its ARN or its name");
  }
  return { url: url.origin + path, region: REGION_IN_HOST.exec(url.hostname)?.[1] };
}

/** Whether someone has put a host of their choosing, such as a VPC endpoint, in place of the one that SQS gives out. */
export function hasChosenHost(ref: QueueRef): boolean {
  return "url" in ref && !/^https:\/\/(sqs\.[\w-]+|[\w-]+\.queue)\.amazonaws\./.test(ref.url);
}

export function arnOfQueueUrl(url: string, region: string): string {
  const [accountId, name] = url.split("/").slice(-2);
  const partition = Object.entries(PARTITIONS).find(([start]) => region.startsWith(start))?.[1] ?? "aws";
  return `arn:${partition}:sqs:${region}:${accountId}:${name}`;
}
