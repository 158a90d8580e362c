import { usableCapMs } from "../drain/deadline.ts";
import type { Startup } from "../model/capacity.ts";
import type { DaemonSetView } from "../model/cluster.ts";
import { type Hook, type Instance, isInWarmPool } from "../model/fleet.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { type JoinView, joinBlocker, joinVerdictNotBeforeMs, lacksOnlyUnplacedPods } from "./joining.ts";
import { type JoinVerdict, joinVerdictOf } from "./verdict.ts";

const DAEMON_SETS_EVERY_MS = 5 * SECOND_MS;

export interface DaemonSetList {
  items: readonly DaemonSetView[];
  readAtMs: number;
}

export interface LaunchHookFacts extends Omit<JoinView, "daemonSets"> {
  instance: Instance;
  /** Asked last, because it looks at every node of the ASG. */
  startup?(): Startup | undefined;
  daemonSets: DaemonSetList | undefined;
  /** The launch hooks of ours that hold the instance. */
  hooks: readonly Pick<Hook, "capMs">[];
  openedAtMs: number;
  /** Since when the API server has answered without a break. */
  reachableSinceMs: number | undefined;
  joinTimeoutMs: number;
}

export function daemonSetsDueAtMs(list: DaemonSetList | undefined): number {
  return (list?.readAtMs ?? -Infinity) + DAEMON_SETS_EVERY_MS;
}

/** Joined means CONTINUE, and failed means ABANDON. */
export function launchHookVerdictOf(facts: LaunchHookFacts, nowMs: number): JoinVerdict {
  if (isInWarmPool(facts.instance)) return { state: "joined" };
  const isRecent = nowMs < daemonSetsDueAtMs(facts.daemonSets) + DAEMON_SETS_EVERY_MS;
  const view = { ...facts, daemonSets: isRecent ? facts.daemonSets?.items : undefined };
  const timeoutMs = earliest([facts.joinTimeoutMs, ...facts.hooks.map(({ capMs }) => usableCapMs(capMs))]);
  const notBeforeMs = joinVerdictNotBeforeMs(facts.reachableSinceMs, timeoutMs);
  const times = { sinceMs: facts.openedAtMs, timeoutMs, notBeforeMs };
  const missing = joinBlocker(view)?.text ?? facts.startup?.()?.text;
  const verdict = joinVerdictOf({ missing, ...times }, nowMs);
  if (verdict.state !== "failed") return verdict;
  // To abandon a launch for what every new node of the group may lack would leave the group empty for good.
  const isBlameless = lacksOnlyUnplacedPods(view) && !facts.startup?.()?.failsJoin;
  return isBlameless ? { state: "joined", despite: verdict.reason } : verdict;
}

export function whyJoined(instance: Instance): string {
  return isInWarmPool(instance)
    ? "it is bound for the warm pool, so no Node is expected"
    : "its Node and DaemonSets are Ready";
}
