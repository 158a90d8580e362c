import type { Activity } from "../model/fleet.ts";
import { earliest, latest } from "../model/time.ts";
import { joinVerdictNotBeforeMs } from "./joining.ts";
import { type JoinVerdict, joinVerdictOf } from "./verdict.ts";

/** An instance that was launched during a rollout. */
export interface Replacement extends Pick<Activity, "startedAtMs" | "status"> {
  instanceId: string;
  isReady: boolean;
  /** It is in its group, and not on its way out. */
  isStaying: boolean;
}

/** What earlier looks have shown, by instance id. */
export interface JoinHistory {
  /** A node that has once been Ready has joined, whatever happens to it later. */
  wasReady: ReadonlySet<string>;
  /** cluster-autoscaler removes instances that never register, and they must still count. */
  wasOverdue: ReadonlySet<string>;
}

export const NO_HISTORY: JoinHistory = { wasReady: new Set(), wasOverdue: new Set() };

export interface ReplacementFacts {
  replacements: readonly Replacement[];
  history: JoinHistory;
  /** Since when the API server has answered without a break. */
  reachableSinceMs: number | undefined;
  joinTimeoutMs: number;
}

export interface ReplacementHealth {
  /** True a little ahead of the first failure, so that the wait for room does not run out in the same moment. */
  isFailing: boolean;
  /** Since the last launch that joined, two have failed, or one has run out of time twice. */
  keepsFailing: boolean;
  /** They keep failing, and no outage of the API server explains it. */
  isBadImage: boolean;
  /** The instances that are still in their group, and have run out of time. */
  overdue: string[];
  /** The first failure is the only one so far, and no outage of the API server explains it. */
  mayRetry: boolean;
  changesAtMs: number;
  history: JoinHistory;
}

const FAILURES_OF_A_BAD_IMAGE = 2;
const EARLY_WARNING_SHARE = 0.9;

export function replacementHealthOf(facts: ReplacementFacts, nowMs: number): ReplacementHealth {
  const { replacements, history, reachableSinceMs, joinTimeoutMs } = facts;
  const idsOf = (some: readonly Replacement[]): string[] => some.map(({ instanceId }) => instanceId);
  const wasReady = new Set([...history.wasReady, ...idsOf(replacements.filter(({ isReady }) => isReady))]);
  const verdictOf = ({ instanceId, status, startedAtMs }: Replacement, timeouts = 1): JoinVerdict =>
    joinVerdictOf(
      {
        missing: wasReady.has(instanceId) ? undefined : "it has no Ready Node",
        failure: status === "cancelled" ? "its launch was abandoned" : undefined,
        sinceMs: startedAtMs,
        timeoutMs: timeouts * joinTimeoutMs,
      },
      nowMs,
    );
  const overdue = replacements.filter((each) => each.isStaying && verdictOf(each).state === "failed");
  const wasOverdue = new Set([...history.wasOverdue, ...idsOf(overdue)]);

  const joined = replacements.filter((each) => verdictOf(each).state === "joined");
  const lastJoinedMs = latest(joined.map(({ startedAtMs }) => startedAtMs));
  const since = replacements.filter(({ startedAtMs }) => startedAtMs > lastJoinedMs);
  const abandoned = since.filter(({ status }) => status === "cancelled").length;
  // One that left without ever being overdue may have joined and been scaled in.
  const awaited = since.filter(
    ({ instanceId, status, isStaying }) => status !== "cancelled" && (isStaying || wasOverdue.has(instanceId)),
  );
  const verdictsAfter = (...timeouts: number[]): JoinVerdict[] =>
    awaited.flatMap((each) => timeouts.map((count) => verdictOf(each, count)));
  const failuresAfter = (...timeouts: number[]): number =>
    abandoned + verdictsAfter(...timeouts).filter(({ state }) => state === "failed").length;

  const keepsFailing = failuresAfter(1, 2) >= FAILURES_OF_A_BAD_IMAGE;
  const isFair = nowMs >= joinVerdictNotBeforeMs(reachableSinceMs, joinTimeoutMs);
  return {
    overdue: idsOf(overdue),
    mayRetry: isFair && failuresAfter(1, 2) === 1,
    isFailing: failuresAfter(EARLY_WARNING_SHARE) > 0,
    keepsFailing,
    isBadImage: keepsFailing && isFair,
    changesAtMs: earliest(
      verdictsAfter(EARLY_WARNING_SHARE, 1, 2).map((each) => (each.state === "joining" ? each.untilMs : undefined)),
    ),
    history: { wasReady, wasOverdue },
  };
}
