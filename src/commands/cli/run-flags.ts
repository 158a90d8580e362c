import { DEFAULT_POLICY as DEFAULTS, type Policy } from "../../core/policy.ts";
import { parseQueueRef } from "../../core/queue-ref.ts";
import { AWS_FLAGS, KUBE_FLAGS, OWNERSHIP_FLAGS } from "./common-flags.ts";
import { choice, defaulted, optional, required, toggle, type ValuesOf, wait } from "./flags.ts";
import * as values from "./values.ts";

export const RUN_FLAGS = {
  ...OWNERSHIP_FLAGS,
  queueUrl: required("URL", parseQueueRef, "the SQS queue that hooks and events arrive on; its ARN or name works too"),
  sharedQueue: toggle("leave other consumers' messages in the queue instead of deleting them"),
  settle: wait(DEFAULTS.settleMs, "how long a node stays fenced before it can count as empty"),
  releaseDelay: wait(DEFAULTS.releaseDelayMs, "how long an empty node's DaemonSets get to flush"),
  drainDeadline: optional(
    "DURATION",
    values.positiveDuration,
    "the longest a drain may take (default: AWS's cap on the hook)",
  ),
  maxDraining: optional("N|N%", values.limit, "nodes that drain at once (default: 10% of the cluster, at least 10)"),
  maxDrainingPerZone: optional("N|N%", values.limit, "nodes that drain at once in one zone (default: no limit)"),
  roomTimeout: wait(DEFAULTS.roomTimeoutMs, "the longest wait for a replacement node, pod or target"),
  joinTimeout: wait(
    DEFAULTS.joinTimeoutMs,
    "how long a new instance has to become a Ready node",
    values.positiveDuration,
  ),
  holdTimeout: wait(DEFAULTS.holdTimeoutMs, "the longest wait for a pod that asks not to be evicted"),
  detachTimeout: wait(DEFAULTS.detachTimeoutMs, "the longest wait for volumes to detach"),
  ownerless: choice(["evict", "hold"], DEFAULTS.ownerless, "what to do with a pod that nothing will recreate"),
  surge: choice(["off", "annotated", "all"], DEFAULTS.surge, "which pods get a Ready copy before they leave"),
  onRebalance: choice(["ignore", "replace"], DEFAULTS.onRebalance, "what to do on a rebalance recommendation"),
  onBadImage: choice(
    ["cancel", "alert"],
    DEFAULTS.onBadImage,
    "what to do with a refresh whose replacements fail to join",
  ),
  dryRun: toggle("say what would be done, and touch no node, hook or message"),
  webhookUrl: {
    ...optional("URL", values.webAddress, "where to post each drain's start, blockers, forced deletions and end"),
    secret: true as const,
  },
  webhookFormat: choice(["auto", "json", "slack"], "auto", "auto is slack for hooks.slack.com, else json"),
  listen: defaulted("ADDRESS", values.listenAddress, ":9092", "where to serve /metrics, /healthz and /readyz"),
  logLevel: choice(["debug", "info", "warn", "error"], "info", "the least level to log"),
  logFormat: choice(["auto", "json", "text"], "auto", "auto is text on a terminal, else JSON"),
  podName: optional(
    "NAME",
    values.kubernetesName,
    "the pod that lastcall runs in (default: the host name, in a cluster)",
  ),
  ...KUBE_FLAGS,
  ...AWS_FLAGS,
};

export type RunFlags = ValuesOf<typeof RUN_FLAGS>;

export function policyOf(flags: RunFlags): Policy {
  const { maxDraining, maxDrainingPerZone, ownerless, surge, onRebalance, onBadImage, sharedQueue } = flags;
  return {
    ...{ maxDraining, maxDrainingPerZone, ownerless, surge, onRebalance, onBadImage, sharedQueue },
    settleMs: flags.settle,
    releaseDelayMs: flags.releaseDelay,
    drainDeadlineMs: flags.drainDeadline,
    roomTimeoutMs: flags.roomTimeout,
    joinTimeoutMs: flags.joinTimeout,
    holdTimeoutMs: flags.holdTimeout,
    detachTimeoutMs: flags.detachTimeout,
  };
}
