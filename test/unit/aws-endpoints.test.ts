/** Partitions, and FIPS, dual-stack and VPC endpoints. The SDK's requests end in a stand-in, and open no socket. */
import { Readable } from "node:stream";
import { SQS } from "@aws-sdk/client-sqs";
import { afterEach, expect, test, vi } from "vitest";
import { Account } from "../../src/aws/account.ts";
import { SqsQueue } from "../../src/aws/queue.ts";
import { arnOfQueueUrl, parseQueueRef } from "../../src/core/model/queue-ref.ts";

const PATH = "/111122223333/events";
const PARTITIONS = [
  ["eu-west-1", "aws"],
  ["us-gov-west-1", "aws-us-gov"],
  ["cn-northwest-1", "aws-cn"],
  ["eusc-de-east-1", "aws-eusc"],
  ["us-iso-east-1", "aws-iso"],
  ["us-isob-east-1", "aws-iso-b"],
  ["eu-isoe-west-1", "aws-iso-e"],
  ["us-isof-south-1", "aws-iso-f"],
];

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

test.for(PARTITIONS)("every host that the SDK has for SQS in %s gives that region, and an ARN in %s", (row) => {
  const [Region, partition] = row;
  const { endpointProvider } = new SQS({ region: Region }).config;
  for (const UseFIPS of [false, true]) {
    for (const UseDualStack of [false, true]) {
      const url = endpointProvider({ Region, UseFIPS, UseDualStack }).url.origin + PATH;
      expect([url, parseQueueRef(url).region]).toEqual([url, Region]);
      expect(arnOfQueueUrl(url, Region)).toBe(`arn:${partition}:sqs:${Region}:111122223333:events`);
    }
  }
});

test.for([
  [`https://cn-north-1.queue.amazonaws.com.cn${PATH}`, "cn-north-1"],
  [`https://vpce-0a1b-c2d3-us-gov-west-1a.sqs.us-gov-west-1.vpce.amazonaws.com${PATH}`, "us-gov-west-1"],
  [`https://vpce-0a1b-c2d3.sqs.cn-north-1.vpce.amazonaws.com.cn${PATH}`, "cn-north-1"],
  [`SQS-FIPS.us-east-2.amazonaws.com${PATH}`, "us-east-2"],
  ["arn:aws-cn:sqs:cn-north-1:111122223333:events", "cn-north-1"],
  [`http://[::1]:4566${PATH}`, undefined],
  [`https://sqs.my-proxy-1.example.test${PATH}`, undefined],
])("%s is in %s", ([text, region]) => {
  expect(parseQueueRef(text).region).toBe(region);
});

const USUAL = `https://sqs.us-east-2.amazonaws.com${PATH}`;
const PRIVATE_HOST = "vpce-0a1b-c2d3.sqs.us-east-2.vpce.amazonaws.com";

test.for([
  [USUAL, "", "sqs.us-east-2.amazonaws.com"],
  [USUAL, "AWS_USE_DUALSTACK_ENDPOINT", "sqs.us-east-2.api.aws"],
  [USUAL, "AWS_USE_FIPS_ENDPOINT", "sqs-fips.us-east-2.amazonaws.com"],
  [`https://us-east-2.queue.amazonaws.com${PATH}`, "AWS_USE_FIPS_ENDPOINT", "sqs-fips.us-east-2.amazonaws.com"],
  ["arn:aws:sqs:us-east-2:111122223333:events", "AWS_USE_DUALSTACK_ENDPOINT", "sqs.us-east-2.api.aws"],
  [`https://sqs.us-east-2.api.aws${PATH}`, "", "sqs.us-east-2.api.aws"],
  [`https://${PRIVATE_HOST}${PATH}`, "AWS_USE_FIPS_ENDPOINT", PRIVATE_HOST],
])("the queue %s, with %j, is reached at %s, and nothing is printed", async ([text, variable, host]) => {
  vi.stubEnv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true");
  if (variable) vi.stubEnv(variable, "true");
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const hosts = new Set<string>();
  async function handle({ hostname }) {
    hosts.add(hostname);
    const body = Readable.from([Buffer.from(JSON.stringify({ QueueUrl: USUAL }))]);
    return { response: { statusCode: 200, headers: {}, body } };
  }
  const account = new Account({}, () => {});
  const credentials = { accessKeyId: "lab", secretAccessKey: "not-a-secret" };
  account.clientConfig = () => ({ region: "us-east-2", credentials, requestHandler: { handle } });

  await (await SqsQueue.open(parseQueueRef(text), account)).describe();

  expect([[...hosts], warn.mock.calls]).toEqual([[host], []]);
});
