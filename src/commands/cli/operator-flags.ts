import { DEFAULT_POLICY } from "../../core/policy.ts";
import { MINUTE_MS } from "../../core/time.ts";
import { CHANGE_FLAGS, SITE_FLAGS } from "./common-flags.ts";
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
  "time between looks at AWS (default: 2s, more for a large fleet)",
);
const raiseMax = toggle("raise a group's maximum size where it is in the way");
const abort = toggle("take back a rollout that is under way");

const ROLLOUT_FLAGS = {
  ...CHANGE_FLAGS,
  force: toggle("go ahead despite the plan's blockers"),
  joinTimeout,
  roomTimeout: wait(
    DEFAULT_POLICY.roomTimeoutMs,
    "halt when a displaced pod stays Pending this long",
    values.positiveDuration,
  ),
  pollInterval,
  ...SITE_FLAGS,
};

export const STATUS_FLAGS = {
  watch: { ...toggle("keep it up to date until interrupted"), short: "-w" },
  pollInterval,
  ...SITE_FLAGS,
};

export const WHY_FLAGS = { joinTimeout, ...SITE_FLAGS };

export const REFRESH_FLAGS = {
  version: optional("N", values.templateVersion, "the launch template version to move to, so that AWS can roll back"),
  batch: defaulted("N|N%", values.limit, "10%", "instances replaced at once, after the canary"),
  canaryWait: wait(MINUTE_MS, "the least pause after the first instance"),
  replaceAll: toggle("replace instances that already match, too"),
  protected: optional(
    "refresh|ignore",
    values.oneOf(["refresh", "ignore"]),
    "what to do with instances protected from scale-in",
  ),
  standby: optional("terminate|ignore", values.oneOf(["terminate", "ignore"]), "what to do with instances in standby"),
  noWait: toggle("start the refresh and return; nothing then gates on the canary"),
  cancel: toggle("stop the running refresh where it is"),
  rollback: toggle("have AWS undo the running refresh"),
  abort: toggle("roll back where AWS can, else cancel"),
  ...ROLLOUT_FLAGS,
};

export const ROTATE_FLAGS = {
  group: { ...repeatable(optional("NAMES", values.groupNames, "nodes of these groups")), short: "-g" },
  selector: { ...repeatable(optional("LABELS", values.labelSelector, "nodes with these labels")), short: "-l" },
  kubeletVersion: optional("VERSION", values.kubeletVersion, "nodes on this version, such as 1.33 or v1.33.4"),
  olderThan: optional("DURATION", values.positiveDuration, "nodes at least this old, such as 30d"),
  outdated: toggle("nodes that differ from what their group launches now"),
  batch: defaulted("N", values.positiveCount, "1", "nodes replaced at once"),
  noSurge: toggle("drain without adding a node first"),
  raiseMax,
  abort,
  ...ROLLOUT_FLAGS,
};

export const CUTOVER_FLAGS = {
  from: repeatable(required("GROUPS", values.groupNames, "the groups to empty and take to zero")),
  to: repeatable(required("GROUPS", values.groupNames, "the groups that take the pods")),
  size: optional("N", values.positiveCount, "the size of each new group (default: enough for the pods)"),
  ...PACE_FLAGS,
  soak: wait(0, "how long the old groups stay empty but alive"),
  raiseMax,
  abort,
  ...ROLLOUT_FLAGS,
};

export type RolloutFlags = ValuesOf<typeof ROLLOUT_FLAGS>;
export type StatusFlags = ValuesOf<typeof STATUS_FLAGS>;
export type WhyFlags = ValuesOf<typeof WHY_FLAGS>;
export type RefreshFlags = ValuesOf<typeof REFRESH_FLAGS>;
export type RotateFlags = ValuesOf<typeof ROTATE_FLAGS>;
export type CutoverFlags = ValuesOf<typeof CUTOVER_FLAGS>;
