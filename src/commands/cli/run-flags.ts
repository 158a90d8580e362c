import { DEFAULT_POLICY as DEFAULTS, type Policy } from "../../core/model/policy.ts";
import { parseQueueRef } from "../../core/model/queue-ref.ts";
import { parseFreezes, parseWindows } from "../../core/replacement/calendar.ts";
import { AWS_FLAGS, KUBE_FLAGS, OWNERSHIP_FLAGS, REFRESH_CARE_FLAGS, refreshCareOf } from "./common-flags.ts";
import { choice, defaulted, optional, repeatable, required, toggle, type ValuesOf, wait } from "./flags.ts";
import * as values from "./values.ts";

export const RUN_FLAGS = {
  ...OWNERSHIP_FLAGS,
  queueUrl: required(
    "URL",
    parseQueueRef,
    "URL, ARN or name of the SQS queue that receives lifecycle hook and EventBridge messages",
  ),
  sharedQueue: toggle("leave other consumers' messages in the queue instead of deleting them"),
  spotForEveryNode: toggle("act on Spot warnings and Health events for every Node, even one in no ASG of lastcall's"),
  settle: wait(
    DEFAULTS.settleMs,
    "minimum time from cordoning a node to treating it as empty, in case the scheduler binds a late pod",
  ),
  releaseDelay: wait(
    DEFAULTS.releaseDelayMs,
    "extra wait before completing the lifecycle hook, so that DaemonSets can flush",
  ),
  drainDeadline: optional(
    "DURATION",
    values.positiveDuration,
    "time limit for a drain; pods still blocked are deleted in time to meet it (default: the hook's global timeout)",
  ),
  maxDraining: optional(
    "N|N%",
    values.limit,
    "maximum nodes draining at once (default: 10% of the cluster, at least 10)",
  ),
  maxDrainingPerZone: optional(
    "N|N%",
    values.limit,
    "maximum nodes draining at once in one Availability Zone (default: no limit)",
  ),
  roomTimeout: wait(
    DEFAULTS.roomTimeoutMs,
    "how long a wait for a node, a pod or a load balancer target is routine; after that, lastcall tells a person",
  ),
  joinTimeout: wait(
    DEFAULTS.joinTimeoutMs,
    "how long a new instance has to become a Ready node",
    values.positiveDuration,
  ),
  holdTimeout: optional(
    "DURATION",
    values.duration,
    "maximum wait for a pod to finish (default: the deadline for a Job that an eviction would fail or an annotated pod that can finish, else 1h)",
  ),
  detachTimeout: wait(DEFAULTS.detachTimeoutMs, "maximum wait for volumes to detach"),
  ownerless: choice(["evict", "hold"], DEFAULTS.ownerless, "what to do with a pod that no controller will recreate"),
  surge: choice(["auto", "annotated", "off"], DEFAULTS.surge, "which pods get a Ready copy before they are evicted"),
  daemonsetEviction: choice(
    ["auto", "off"],
    DEFAULTS.daemonsetEviction,
    "auto stops DaemonSet pods in order before their node loses power, but for those that serve the node itself",
  ),
  onRebalance: choice(["ignore", "replace"], DEFAULTS.onRebalance, "what to do on an EC2 rebalance recommendation"),
  onBadImage: choice(
    ["cancel", "alert"],
    DEFAULTS.onBadImage,
    "cancel stops a rollout whose new nodes fail to join or break applications; alert only reports it",
  ),
  trialPeriod: wait(
    DEFAULTS.trialPeriodMs,
    "how long each app's first pods on a rollout's new nodes must stay Ready before more of it moves",
  ),
  maxNodeAge: optional("DURATION", values.nodeAge, "replace nodes older than this, such as 21d (default: never)"),
  repairAfter: optional(
    "DURATION",
    values.positiveDuration,
    "replace nodes that stay unhealthy for this long, such as 30m (default: never)",
  ),
  allowReplaceRequests: toggle('replace nodes that are annotated lastcall/replace: "true"'),
  maxReplacing: defaulted(
    "N|N%",
    values.limit,
    "1",
    "maximum nodes of one ASG that lastcall replaces at once by policy",
  ),
  window: repeatable(
    optional(
      "WINDOW",
      parseWindows,
      'when replacements may start, such as "Mon-Thu 22:00-04:00 Europe/Berlin" (default: any time)',
    ),
  ),
  freeze: repeatable(
    optional("DAYS", parseFreezes, "days on which no replacement starts, such as 2026-12-20..2027-01-04"),
  ),
  ...REFRESH_CARE_FLAGS,
  dryRun: toggle("log what would be done, without changing any node, lifecycle hook or SQS message"),
  webhookUrl: {
    ...optional("URL", values.webAddress, "where to post each drain's start, blockers, forced deletions and end"),
    secret: true as const,
  },
  webhookFormat: choice(["auto", "json", "slack"], "auto", "auto is slack for hooks.slack.com, else json"),
  listen: defaulted("ADDRESS", values.listenAddress, ":9092", "where to serve /metrics, /healthz and /readyz"),
  logLevel: choice(["debug", "info", "warn", "error"], "info", "minimum level to log"),
  logFormat: choice(["auto", "json", "text"], "auto", "auto is text on a terminal, else JSON"),
  podName: optional(
    "NAME",
    values.kubernetesName,
    "name of the pod that lastcall runs in (default: the host name, when in a cluster)",
  ),
  ...KUBE_FLAGS,
  ...AWS_FLAGS,
};

export type RunFlags = ValuesOf<typeof RUN_FLAGS>;

export function policyOf(flags: RunFlags): Policy {
  const { maxDraining, maxDrainingPerZone, ownerless, surge, onRebalance, onBadImage, sharedQueue } = flags;
  return {
    ...{ maxDraining, maxDrainingPerZone, ownerless, surge, onRebalance, onBadImage, sharedQueue },
    daemonsetEviction: flags.daemonsetEviction,
    settleMs: flags.settle,
    releaseDelayMs: flags.releaseDelay,
    drainDeadlineMs: flags.drainDeadline,
    roomTimeoutMs: flags.roomTimeout,
    joinTimeoutMs: flags.joinTimeout,
    holdTimeoutMs: flags.holdTimeout,
    detachTimeoutMs: flags.detachTimeout,
    trialPeriodMs: flags.trialPeriod,
    maxNodeAgeMs: flags.maxNodeAge,
    repairAfterMs: flags.repairAfter,
    allowReplaceRequests: flags.allowReplaceRequests,
    maxReplacing: flags.maxReplacing,
    windows: flags.window ?? [],
    freezes: flags.freeze ?? [],
    ...refreshCareOf(flags),
  };
}
