import type { Pace } from "../../core/growth/goal.ts";
import { UsageError } from "../../core/model/errors.ts";
import { DEFAULT_POLICY } from "../../core/model/policy.ts";
import { plainText } from "../../core/model/text.ts";
import { MINUTE_MS } from "../../core/model/time.ts";
import { allowFlag, GROW_CODES } from "./allow-flag.ts";
import { CHANGE_FLAGS, SESSION_FLAGS } from "./common-flags.ts";
import { defaulted, optional, repeatable, toggle, type ValuesOf, wait } from "./flags.ts";
import * as values from "./values.ts";

const LARGEST_TARGET = 100_000;

/** Shared with `cutover`, which grows its new groups the same way. */
export const PACE_FLAGS = {
  step: defaulted("N", values.positiveCount, "100", "machines to add to an ASG or node pool in one step"),
  interval: wait(5 * MINUTE_MS, "time between steps of one ASG or node pool; several are staggered across it"),
  maxJoining: optional(
    "N",
    values.positiveCount,
    "the most machines that may be waiting to become Ready nodes (default: three times --step)",
  ),
};

function bounds(text: string): { min: number; max: number } {
  const [, min, max] = (/^(\d{1,4}) ?(?:[-:,]|\.\.) ?(\d{1,4})$/.exec(text) ?? []).map(Number);
  return min !== undefined && max !== undefined && min <= max && max > 0
    ? { min, max }
    : values.expected("a minimum and a maximum size, such as 3-100");
}

function tags(text: string): Record<string, string> {
  return Object.fromEntries(
    text
      .split(/,(?=[^,=]+=)/)
      .map(values.tagFilter)
      .map(({ key, value = "" }) => [key, value]),
  );
}

function subnetId(text: string): string {
  return /^\/subscriptions\/.+\/subnets\/[^/]+\/?$/i.test(text)
    ? text.replace(/\/$/, "")
    : values.expected("a subnet's resource id: /subscriptions/…/subnets/NAME");
}

function subscriptionId(text: string): string {
  return (
    /\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/i.exec(text)?.[0].toLowerCase() ??
    values.expected("the subscription's id, as az account show prints it")
  );
}

export const AKS_FLAGS = {
  resourceGroup: optional("NAME", values.nonEmpty, "AKS: the cluster's resource group"),
  subscription: optional("ID", subscriptionId, "AKS: the cluster's subscription"),
  vmSize: optional("SIZE", values.nonEmpty, "AKS: VM size for new node pools"),
  kubernetesVersion: optional(
    "VERSION",
    (text) => values.kubeletVersion(text).join("."),
    "AKS: Kubernetes version for new node pools (default: the cluster's)",
  ),
  maxPods: optional("N", values.positiveCount, "AKS: maximum pods per node for new node pools"),
  ephemeralDisks: toggle("AKS: use ephemeral OS disks for new node pools"),
  tag: repeatable(optional("KEY=VALUE", tags, "AKS: Azure tag for new node pools")),
  nodeSubnet: optional("ID", subnetId, "AKS: node subnet for new node pools"),
  podSubnet: optional("ID", subnetId, "AKS: pod subnet for new node pools"),
  autoscale: optional("MIN-MAX", bounds, "AKS: enable the cluster autoscaler on new node pools, with these bounds"),
  azureEndpoint: optional("URL", values.webAddress, "AKS: Azure Resource Manager endpoint, for a sovereign cloud"),
};

export const GROW_FLAGS = {
  ...PACE_FLAGS,
  joinTimeout: wait(
    DEFAULT_POLICY.joinTimeoutMs,
    "replace a machine that has no Ready Node after this long",
    values.positiveDuration,
  ),
  raiseMax: toggle("raise an ASG's maximum size if it is too low"),
  watch: toggle("keep replacing failed machines after the target size is reached"),
  ...CHANGE_FLAGS,
  force: toggle("continue even if the plan reports blockers"),
  allow: allowFlag(GROW_CODES),
  pollInterval: optional(
    "DURATION",
    values.positiveDuration,
    "how often to poll the cloud API (default: 2s or more on AWS, 30s on AKS)",
  ),
  aks: optional("CLUSTER", values.nonEmpty, "grow node pools of the AKS cluster with this name or resource id"),
  ...AKS_FLAGS,
  ...SESSION_FLAGS,
};

export type GrowFlags = ValuesOf<typeof GROW_FLAGS>;

export function paceOf({
  step,
  interval,
  maxJoining,
  joinTimeout,
}: ValuesOf<typeof PACE_FLAGS> & { joinTimeout: number }): Pace {
  return { step, intervalMs: interval, maxJoining: maxJoining ?? 3 * step, joinTimeoutMs: joinTimeout };
}

/** `a=5 b=1,000`, also with commas or spaces between the pairs or spaces around the sign. */
export function parseTargets(operands: readonly string[]): Map<string, number> {
  const joined = operands.join("\0").replace(/[\0\s]*=[\0\s]*/g, "=");
  const targets = new Map<string, number>();
  for (const pair of joined
    .split(/\0|,(?!\d{3}(?:[\0,\s]|$))|(?<==[\d,]+)\s/)
    .map((each) => each.trim())
    .filter(Boolean)) {
    const [, name, digits] = /^([^=]+)=(\d[\d,]*)$/.exec(pair) ?? [];
    const size = Number(digits?.replaceAll(",", ""));
    if (name === undefined)
      throw new UsageError(`"${plainText(pair, 100)}": expected a name and a size, such as workers=500`);
    if (size > LARGEST_TARGET) throw new UsageError(`${plainText(name, 100)}: a size can be at most ${LARGEST_TARGET}`);
    const twin = [...targets].find(
      ([other, otherSize]) => other.toLowerCase() === name.toLowerCase() && otherSize !== size,
    );
    if (twin) throw new UsageError(`${plainText(name, 100)} is given two sizes, ${twin[1]} and ${size}; keep one`);
    targets.set(name, size);
  }
  if (targets.size === 0) throw new UsageError("give a name and a size, such as workers=500");
  return targets;
}
