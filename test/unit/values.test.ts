import { expect, test } from "vitest";
import * as values from "../../src/commands/cli/values.ts";
import { UserError } from "../../src/core/model/errors.ts";
import { arnOfQueueUrl, parseQueueRef } from "../../src/core/model/queue-ref.ts";

const parsers = { ...values, queue: parseQueueRef, mode: values.oneOf(["off", "annotated"]) };
const URL = "https://sqs.eu-west-2.amazonaws.com/111122223333/node-events";
const BY_URL = { url: URL, region: "eu-west-2" };
const CHINA = "https://sqs.cn-north-1.amazonaws.com.cn/111122223333/q";

test.for([
  ["duration", "90s", 90_000],
  ["duration", "1h30m", 5_400_000],
  ["duration", "1h 30m", 5_400_000],
  ["duration", "5MIN", 300_000],
  ["duration", "5 Minutes", 300_000],
  ["duration", "1H30M", 5_400_000],
  ["duration", "5M 30S", 330_000],
  ["duration", "500MS", 500],
  ["duration", "2D", 172_800_000],
  ["nodeAge", "3min", 180_000],
  ["nodeAge", "90m", 5_400_000],
  ["nodeAge", "1h3m", 3_780_000],
  ["duration", "1.5 hours", 5_400_000],
  ["duration", "250ms", 250],
  ["duration", "0", 0],
  ["count", "1,200", 1200],
  ["limit", "5", { count: 5 }],
  ["limit", "10 %", { percent: 10 }],
  ["mode", "Annotated", "annotated"],
  ["yesOrNo", "TRUE", true],
  ["yesOrNo", "off", false],
  ["names", "drain, ready  extra,", ["drain", "ready", "extra"]],
  ["clusterName", "Prod_1/", "Prod_1"],
  ["clusterName", "arn:aws:eks:eu-west-2:111122223333:cluster/prod", "prod"],
  ["kubernetesName", "Kube-System", "kube-system"],
  ["region", "US-GOV-WEST-1", "us-gov-west-1"],
  ["tagFilter", "team", { key: "team", value: undefined }],
  ["tagFilter", "team = a=b", { key: "team", value: "a=b" }],
  ["tagFilter", "team=", { key: "team", value: "" }],
  ["listenAddress", ":9092", { host: undefined, port: 9092 }],
  ["listenAddress", "9092", { host: undefined, port: 9092 }],
  ["listenAddress", "[::1]:80", { host: "::1", port: 80 }],
  ["queue", URL, BY_URL],
  ["queue", `${URL}/`, BY_URL],
  ["queue", URL.replace("https://", ""), BY_URL],
  ["queue", URL.replace("https://sqs.eu-west-2", "HTTPS://SQS.EU-WEST-2"), BY_URL],
  ["queue", CHINA, { url: CHINA, region: "cn-north-1" }],
  ["queue", "http://127.0.0.1:4566/000000000000/q", { url: "http://127.0.0.1:4566/000000000000/q", region: undefined }],
  ["queue", "arn:aws:sqs:eu-west-2:111122223333:Q", { name: "Q", accountId: "111122223333", region: "eu-west-2" }],
  ["queue", "node-events", { name: "node-events", accountId: undefined, region: undefined }],
] as const)("%s reads %j", ([parser, text, value]) => {
  expect(parsers[parser](text)).toEqual(value);
});

test.for([
  ["duration", "30", "as in 30s or 30m"],
  ["duration", "-5s", "such as 90s"],
  ["duration", "5 months", "such as 90s"],
  ["duration", "3M", "write 3min for minutes, or 90d for months"],
  ["duration", "1.5 M", "write 1.5min for minutes, or 45d for months"],
  ["duration", "3M2D", "90d for months"],
  ["duration", "2w 1M", "30d for months"],
  ["nodeAge", "3m", "write 3min for minutes, or 90d for months"],
  ["duration", "1h30", "such as 90s"],
  ["duration", "", "such as 90s"],
  ["positiveDuration", "0s", "above zero"],
  ["count", "1,2", "whole number"],
  ["positiveCount", "0", "above zero"],
  ["limit", "0", "such as 5"],
  ["limit", "150%", "such as 10%"],
  ["mode", "on", "one of off, annotated"],
  ["yesOrNo", "maybe", "true or false"],
  ["names", " , ", "one or more names"],
  ["clusterName", "my cluster", "the cluster's name"],
  ["region", "eu-west-2a", "such as us-east-1"],
  ["tagFilter", "=value", "KEY=VALUE"],
  ["listenAddress", ":99999", "such as :9092"],
  ["listenAddress", "localhost", "such as :9092"],
  ["queue", `${URL}.fifo`, "FIFO"],
  ["queue", "arn:aws:sns:eu-west-2:111122223333:topic", "its ARN or its name"],
  ["queue", "https://sqs.eu-west-2.amazonaws.com/", "its ARN or its name"],
] as const)("%s refuses %j, and says what would do", ([parser, text, advice]) => {
  expect(() => parsers[parser](text)).toThrow(UserError);
  expect(() => parsers[parser](text)).toThrow(advice);
});

test.for([
  ["eu-west-2", "aws"],
  ["cn-north-1", "aws-cn"],
  ["us-gov-west-1", "aws-us-gov"],
])("a queue in %s is in the partition %s", ([region, partition]) => {
  expect(arnOfQueueUrl(URL, region)).toBe(`arn:${partition}:sqs:${region}:111122223333:node-events`);
});
