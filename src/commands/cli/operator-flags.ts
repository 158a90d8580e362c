import { DEFAULT_POLICY } from "../../core/model/policy.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { allowFlag, ROLLOUT_CODES } from "./allow-flag.ts";
import { CHANGE_FLAGS, REFRESH_CARE_FLAGS, SESSION_FLAGS } from "./common-flags.ts";
import { defaulted, optional, repeatable, required, toggle, type ValuesOf, wait } from "./flags.ts";
import { PACE_FLAGS } from "./grow-flags.ts";
import * as values from "./values.ts";

const joinTimeout = wait(
  DEFAULT_POLICY.joinTimeoutMs,
  "how long a new instance has to become a Ready node",
  values.positiveDuration,
);
const pollInterval = optional(
  "DURATION",
  values.positiveDuration,
  "how often to poll AWS (default: 2s, longer for a large fleet)",
);
const raiseMax = toggle("raise an ASG's maximum size if it is too low");
const parallel = toggle("work on all the ASGs at once, instead of one after another in the order given");
const abort = toggle("cancel the rollout in progress and restore the ASGs' settings");

const ROLLOUT_FLAGS = {
  ...CHANGE_FLAGS,
  force: toggle("continue even if the plan reports blockers"),
  allow: allowFlag(ROLLOUT_CODES),
  joinTimeout,
  roomTimeout: wait(
    DEFAULT_POLICY.roomTimeoutMs,
    "halt if the replacement for an evicted pod stays Pending this long",
    values.positiveDuration,
  ),
  timeout: optional(
    "DURATION",
    values.duration,
    "halt if the rollout has not finished after this long (default: no limit)",
  ),
  pollInterval,
  ...SESSION_FLAGS,
};

export const STATUS_FLAGS = {
  watch: { ...toggle("keep updating the output until interrupted"), short: "-w" },
  pollInterval,
  ...SESSION_FLAGS,
};

export const WHY_FLAGS = { joinTimeout, ...SESSION_FLAGS };

export const WAIT_FLAGS = {
  timeout: optional(
    "DURATION",
    values.duration,
    "exit with 4 if the wait is not over after this long (default: no limit)",
  ),
  since: optional(
    "DURATION",
    values.duration,
    "how far back to look for nodes that left and refreshes that failed (default: 1h, and 24h for a refresh that left outdated nodes)",
  ),
  quietPeriod: wait(15 * SECOND_MS, "how long the ASGs must be at rest, in case AWS has yet to show a change"),
  batchGap: wait(
    6 * MINUTE_MS,
    "how long to wait for the next batch of a rolling update, while outdated nodes are left",
  ),
  pollInterval,
  ...SESSION_FLAGS,
};

export const REFRESH_FLAGS = {
  version: optional(
    "N",
    values.templateVersion,
    "launch template version to move to (default: the one that the ASG names)",
  ),
  batch: defaulted("N|N%", values.limit, "10%", "instances to replace at once, after the canary"),
  canaryWait: wait(MINUTE_MS, "minimum pause after the first instance, the canary"),
  ...REFRESH_CARE_FLAGS,
  replaceAll: toggle("also replace instances that are already up to date"),
  protected: optional(
    "refresh|ignore",
    values.oneOf(["refresh", "ignore"]),
    "what to do with instances protected from scale-in",
  ),
  standby: optional("terminate|ignore", values.oneOf(["terminate", "ignore"]), "what to do with instances in Standby"),
  parallel,
  noWait: toggle("start the refresh or the rollback, and exit"),
  cancel: toggle("cancel the running refresh, keeping the instances already replaced"),
  rollback: toggle("go back to the build that the old nodes run, and replace the failed nodes"),
  abort: toggle("roll back the running refresh if AWS can, and otherwise cancel it"),
  ...ROLLOUT_FLAGS,
};

export const ROTATE_FLAGS = {
  group: { ...repeatable(optional("NAMES", values.groupNames, "select nodes in these ASGs")), short: "-g" },
  selector: { ...repeatable(optional("LABELS", values.labelSelector, "select nodes with these labels")), short: "-l" },
  kubeletVersion: optional(
    "VERSION",
    values.kubeletVersion,
    "select nodes on this kubelet version, such as 1.33 or v1.33.4",
  ),
  olderThan: optional("DURATION", values.positiveDuration, "select nodes at least this old, such as 30d"),
  outdated: toggle("select nodes that do not match their ASG's current launch template or configuration"),
  batch: defaulted("N", values.positiveCount, "1", "nodes of an ASG to replace at once"),
  parallel,
  noSurge: toggle("drain each node without adding a replacement first"),
  raiseMax,
  abort,
  ...ROLLOUT_FLAGS,
};

export const CUTOVER_FLAGS = {
  from: repeatable(required("GROUPS", values.groupNames, "the old ASGs, which are drained and scaled to zero")),
  to: repeatable(required("GROUPS", values.groupNames, "the new ASGs, which receive the pods")),
  size: optional("N", values.positiveCount, "desired capacity of each new ASG (default: enough for the pods)"),
  ...PACE_FLAGS,
  soak: wait(0, "how long to keep the old ASGs' instances running after they are drained"),
  raiseMax,
  abort,
  ...ROLLOUT_FLAGS,
};

export type RolloutFlags = ValuesOf<typeof ROLLOUT_FLAGS>;
export type StatusFlags = ValuesOf<typeof STATUS_FLAGS>;
export type WhyFlags = ValuesOf<typeof WHY_FLAGS>;
export type WaitFlags = ValuesOf<typeof WAIT_FLAGS>;
export type RefreshFlags = ValuesOf<typeof REFRESH_FLAGS>;
export type RotateFlags = ValuesOf<typeof ROTATE_FLAGS>;
export type CutoverFlags = ValuesOf<typeof CUTOVER_FLAGS>;
