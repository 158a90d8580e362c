import { plainText } from "../../core/model/text.ts";
import { HOUR_MS } from "../../core/model/time.ts";
import { duration, expected, NO, nodeAge, positiveDuration, YES } from "../../core/model/typed.ts";

/** Parsers for what users type. Each forgives what is harmless, and otherwise says what it expects. */

import type { AppPattern } from "../../core/history/filter.ts";
import type { Limit } from "../../core/model/cluster.ts";
import type { TagFilter } from "../../core/model/ownership.ts";
import type { Requirement, Selector } from "../../core/model/scheduling.ts";

export type Parser<Value> = (text: string) => Value;

export { duration, expected, nodeAge, positiveDuration };

export function count(text: string): number {
  return /^(\d{1,9}|\d{1,3}(,\d{3}){1,2})$/.test(text) ? Number(text.replaceAll(",", "")) : expected("a whole number");
}

export function positiveCount(text: string): number {
  return count(text) || expected("a whole number above zero");
}

export function limit(text: string): Limit {
  const [, digits, percent] = /^([1-9]\d{0,8}) ?(%)?$/.exec(text) ?? [];
  if (digits === undefined || (percent && Number(digits) > 100))
    expected("a number of nodes such as 5, or a share such as 10%");
  return percent ? { percent: Number(digits) } : { count: Number(digits) };
}

export function oneOf<const Choice extends string>(choices: readonly Choice[]): Parser<Choice> {
  return (text) =>
    choices.find((choice) => choice.toLowerCase() === text.toLowerCase()) ?? expected(`one of ${choices.join(", ")}`);
}

export function yesOrNo(text: string): boolean {
  if (YES.test(text)) return true;
  return NO.test(text) ? false : expected("true or false");
}

export function nonEmpty(text: string): string {
  return text || expected("a value");
}

export function names(text: string): string[] {
  const list = text.split(/[,\s]+/).filter(Boolean);
  return list.length > 0 ? list : expected("one or more names, with commas between");
}

/** An EKS cluster's ARN is also the name of its kubectl context, so it is often what gets pasted. */
export function clusterName(text: string): string {
  const name = text.replace(/^arn:[\w-]+:eks:[\w-]*:\d*:cluster\//i, "").replace(/\/+$/, "");
  return /^[\w.-]{1,100}$/.test(name) ? name : expected("the cluster's name, as in its tag kubernetes.io/cluster/NAME");
}

export function kubernetesName(text: string): string {
  const name = text.toLowerCase();
  return /^[a-z0-9][a-z0-9.-]{0,252}$/.test(name) ? name : expected("a Kubernetes name: letters, digits and hyphens");
}

export function region(text: string): string {
  const name = text.toLowerCase();
  return /^[a-z]+(-[a-z]+)+-\d+$/.test(name) ? name : expected("a region such as us-east-1");
}

export function tagFilter(text: string): TagFilter {
  const [, key, value] = /^([^=]+)(?:=(.*))?$/.exec(text) ?? [];
  return key === undefined ? expected("a tag as KEY or KEY=VALUE") : { key: key.trim(), value: value?.trim() };
}

export function listenAddress(text: string): { host: string | undefined; port: number } {
  const [, host, port] = /^(?:\[?(.*?)\]?:)?(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) expected("an address such as :9092 or 127.0.0.1:9092");
  return { host: host || undefined, port: Number(port) };
}

/** A group's name or its ARN. */
export function groupNames(text: string): string[] {
  const list = text.split(",").map((name) =>
    name
      .trim()
      .replace(/^arn:.*:autoScalingGroupName\//i, "")
      .replace(/\/+$/, ""),
  );
  return list.some(Boolean) ? list.filter(Boolean) : expected("an ASG's name");
}

const KIND_ALIASES: Readonly<Record<string, string>> = {
  ...{ deploy: "deployment", sts: "statefulset", rs: "replicaset", ro: "rollout", rc: "replicationcontroller" },
  ...{ ds: "daemonset", po: "pod" },
};

/** As lastcall prints an app, or kubectl does: `web`, `shop/web`, `deploy/web` or `Deployment shop/web`. */
export function appNames(text: string): AppPattern[] {
  const kindOf = (word: string): string => {
    const resource = word.replace(/\..*/, "");
    return KIND_ALIASES[resource] ?? resource;
  };
  const list = text
    .toLowerCase()
    .split(",")
    .filter((each) => each.trim());
  return (list.length > 0 ? list : [""]).flatMap((each): AppPattern | AppPattern[] => {
    const words = each
      .trim()
      .split(/\s*\/\s*|\s+/)
      .filter(Boolean);
    const [name, second, third, excess] = words.toReversed();
    if (name === undefined || excess !== undefined || !words.every((word) => /^[a-z0-9.-]{1,253}$/.test(word)))
      return expected("an app as NAME, NAMESPACE/NAME or KIND NAMESPACE/NAME, with commas between several");
    if (second === undefined) return { name };
    // The word before the name may be its namespace or its kind.
    return third
      ? { name, namespace: second, kind: kindOf(third) }
      : [
          { name, namespace: second },
          { name, kind: kindOf(second) },
        ];
  });
}

export function kubeletVersion(text: string): number[] {
  const [, digits] = /^v?(\d+\.\d+(?:\.\d+)?)(?:\.[x*]|[-+]\S*)?$/i.exec(text) ?? [];
  return digits?.split(".").map(Number) ?? expected("a version such as 1.33 or v1.33.4");
}

export function templateVersion(text: string): number | "$Latest" | "$Default" {
  if (/^\$?latest$/i.test(text)) return "$Latest";
  if (/^\$?default$/i.test(text)) return "$Default";
  return /^v?[1-9]\d{0,8}$/i.test(text)
    ? Number(text.replace(/^v/i, ""))
    : expected("a launch template version such as 7, latest or default");
}

function requirement(text: string): Requirement {
  const [, not, key, sign, value, word, list] =
    /^(!?)\s*([\w./-]+)(?:\s*(==?|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([\w.,\s-]*)\))?$/i.exec(text.trim()) ?? [];
  if (key === undefined || (not && (sign || word)))
    expected("a label selector, as for kubectl: role=web,tier in (a,b)");
  if (!sign && !word) return { key, operator: not ? "DoesNotExist" : "Exists" };
  const operator = sign === "!=" || word?.toLowerCase() === "notin" ? "NotIn" : "In";
  return { key, operator, values: list?.split(",").map((each) => each.trim()) ?? [value ?? ""] };
}

export function labelSelector(text: string): Selector {
  return text.split(/,(?![^(]*\))/).map(requirement);
}

export function webAddress(text: string): URL {
  const url = URL.parse(text);
  return url && ["http:", "https:"].includes(url.protocol)
    ? url
    : expected("an address that starts with https:// or http://");
}

export function roleArn(text: string): string {
  return /^arn:[\w-]+:iam::\d+:role\/\S+$/.test(text) ? text : expected("a role's ARN: arn:aws:iam::ACCOUNT:role/NAME");
}

/** An alarm's name or its ARN. AWS watches ten at most. */
export function alarmNames(text: string): string[] {
  const list = [
    ...new Set(text.split(",").map((name) => name.trim().replace(/^arn:[\w-]+:cloudwatch:[\w-]*:\d*:alarm:/i, ""))),
  ].filter(Boolean);
  return list.length > 0 && list.length <= 10
    ? list
    : expected("one to ten CloudWatch alarm names, with commas between");
}

/** AWS takes a checkpoint delay of up to 48 hours. */
export function refreshWait(text: string): number {
  return duration(text) <= 48 * HOUR_MS ? duration(text) : expected("a duration of at most 48h");
}

export function reason(text: string): string {
  return text.length <= 200 ? plainText(nonEmpty(text)) : expected("a reason of at most 200 characters");
}
