import type { PodView } from "../../../src/core/model/cluster.ts";
import { TERMINATING } from "../../lab/aws/cloud.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { OWN_APP } from "../world/hosting.ts";
import { isReleasedByOperator, pausedUntilMs } from "./controls.ts";
import { retentionOf } from "./data.ts";
import { isWorkload, LEAVING_TAINT, type OpenHook } from "./facts.ts";
import type { Rule } from "./rule.ts";

/** Enough for a takeover or the longest backoff, and then a sweep. */
const RECOVERY_MS = 45 * SECOND;

/** A hook may time out only if no replica had a fair chance to reach AWS. Kubernetes being down is no excuse. */
export const heartbeats: Rule = ({ world, facts, breach }) => {
  world.cloud.on("hookClosed", ({ token, how }) => {
    const hook = facts.hooks.get(token);
    if (hook === undefined) return;
    facts.hooks.delete(token);
    const { hookName, instanceId, timeoutMs, beatAtMs } = hook;
    const calmMs = facts.longestCalmMs(beatAtMs + timeoutMs / 4, world.clock.now(), "silencing");
    if (how === "timeout" && calmMs >= Math.min(RECOVERY_MS, timeoutMs * 0.75)) {
      breach("no-hook-expires", `hook ${hookName} of ${instanceId} timed out`);
    }
    if (how === "cap" && facts.hasBeenCalmFor(3 * MINUTE)) {
      breach("every-hook-ends", `hook ${hookName} of ${instanceId} ran into AWS's cap`);
    }
  });
  return undefined;
};

/** Whatever was killed meanwhile, the deadline counts from when the hook really opened. */
export const deadlines: Rule = (watching) => {
  const { world, facts, breach } = watching;
  function judge({ instanceId, openedAtMs, capMs }: OpenHook) {
    const nowMs = world.clock.now();
    const fromMs = Math.max(openedAtMs, pausedUntilMs(world, instanceId));
    const lateMs = nowMs - Math.min(openedAtMs + capMs, fromMs + (world.policy.drainDeadlineMs ?? Infinity));
    const node = world.api.nodeOf(instanceId);
    if (lateMs < 15 * SECOND || node === undefined || !facts.hasBeenCalmFor(RECOVERY_MS)) return;
    if (facts.wereLookupsThrottled(RECOVERY_MS)) return;
    const isGivenUp = facts.powerEndsAtMs.has(instanceId) || isReleasedByOperator(world, instanceId);
    if (retentionOf(watching, instanceId).must && !isGivenUp) {
      breach("kill-it-anywhere", `${node.name} is past its deadline, and has not been retained`);
    }
    const pods = world.api.podsOn(node.name).filter(isWorkload);
    const isAnyStopping = pods.some(({ stopping }) => stopping?.dueAtMs > nowMs);
    const goesLast = ({ agent, critical, placement }: PodView) => agent || critical || placement.length > 0;
    const untold = pods
      .filter((pod) => !(isAnyStopping && goesLast(pod)))
      .find((pod) => !pod.stopping && pod.tolerations.length === 0 && pod.labels.app !== OWN_APP);
    if (untold) breach("kill-it-anywhere", `${node.name} is past its deadline, and ${untold.name} still runs`);
  }
  return () => {
    for (const hook of facts.hooks.values()) if (hook.transition === TERMINATING) judge(hook);
  };
};

/** A node that is in service again gets our marks taken off, once any notice or request for it is over. */
export const leftovers: Rule = ({ world, facts, breach }) => {
  const inServiceAtMs = new Map<string, number>();
  world.cloud.on("stateChanged", ({ id, state }) => {
    if (state === "InService") inServiceAtMs.set(id, world.clock.now());
    else inServiceAtMs.delete(id);
  });
  return () => {
    for (const { name, instanceId = "", taints, ready } of world.api.nodes.all()) {
      if (!ready || !taints.some(({ key }) => key === LEAVING_TAINT)) continue;
      if (facts.maintenanceAtMs.has(instanceId) || facts.rebalanced.has(instanceId)) continue;
      const noticeOverAtMs = (facts.powerEndsAtMs.get(instanceId) ?? -Infinity) + 5 * MINUTE;
      const sinceMs = Math.max(
        inServiceAtMs.get(instanceId) ?? Infinity,
        noticeOverAtMs,
        facts.requests.lastAtMs(instanceId),
      );
      if (world.clock.now() > sinceMs + 2 * MINUTE && facts.hasBeenCalmFor(2 * MINUTE)) {
        breach("kill-it-anywhere", `${name} is in service, and still has our taint`);
      }
    }
  };
};

const WINDOW_MS = 10 * SECOND;
const MOST_LIKE_CALLS_PER_WINDOW = 100;

/** No loop spins, and none stalls so that `/healthz` would fail. */
export const loops: Rule = ({ world, breach }) => {
  const counts = new Map<string, number>();
  let windowEndsAtMs = 0;
  world.on("attempt", ({ replica, action, input, atMs }) => {
    if (atMs >= windowEndsAtMs) {
      counts.clear();
      windowEndsAtMs = atMs + WINDOW_MS;
    }
    // Thousands of hooks send as many messages, and a poll that follows a new one is no spinning.
    const whole = () =>
      action === "ReceiveMessage" ? `after message ${world.queue.firstReceives}` : JSON.stringify(input);
    const target = input.name ?? input.nodeName ?? input.id ?? input.InstanceId ?? input.InstanceIds ?? whole();
    const key = `${replica.name} called ${action} ${target}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
    if (counts.get(key) === MOST_LIKE_CALLS_PER_WINDOW) breach("no-busy-loop", `${key} ten times a second`);
  });
  world.on("report", ({ event, text }) => {
    const isOurOwnError = /Cannot read|Cannot destructure|is not a function|is not iterable|Invalid time/.test(text);
    if (event === "InternalError" || (event === "CallFailed" && isOurOwnError)) breach("no-crash", text);
  });
  return () => {
    for (const { name, watchdog, frozenUntilMs } of world.running()) {
      const [loop] = watchdog.stalled();
      if (loop && world.clock.now() > frozenUntilMs + MINUTE) breach("no-crash", `${name}'s ${loop} loop stalled`);
    }
  };
};
