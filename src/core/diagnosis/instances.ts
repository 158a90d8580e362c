import { isFenced } from "../drain/marks.ts";
import { recordOf } from "../drain/record.ts";
import { startupAmong } from "../join/startup.ts";
import { joinVerdictOf } from "../join/verdict.ts";
import { isRoutine } from "../model/blockers.ts";
import type { Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { type Hook, isBeforeTerminateHook, isRetained, isStaying, type Transition } from "../model/fleet.ts";
import { listOf, shellWord } from "../model/text.ts";
import { earliest, formatDuration, MINUTE_MS } from "../model/time.ts";
import { type GroupSurvey, nodesOf } from "../rollout/snapshot.ts";
import { drainCauses, podsHolding, STOPS, WATCH_COMMAND } from "./drains.ts";
import type { Cause, DiagnosisInput, TimedCause } from "./input.ts";
import { givesUpAtMs, isHeldForTermination, isLeaving, ourOpenHooks } from "./status.ts";

export function noController(symptom: string, { controller }: DiagnosisInput): Cause {
  return {
    cause: "no-controller",
    chain: [symptom, "no lastcall controller is running"],
    next: controller.namespace ? `kubectl -n ${controller.namespace} get pods` : "lastcall doctor",
  };
}

function startedAtMs({ instance }: Member, transition: Transition, { activities }: DiagnosisInput): number | undefined {
  const own = activities.get(instance.groupName)?.find(({ instanceId }) => instanceId === instance.id);
  return own?.transition === transition ? own.startedAtMs : undefined;
}

/** No time is given: its owner may be extending it, and AWS does not say. */
function foreignHook({ group, hooks, ourHooks }: GroupSurvey, transition: Transition): Cause | undefined {
  const foreign = hooks.filter((hook) => hook.transition === transition && !ourHooks.includes(hook));
  if (foreign.length === 0) return undefined;
  const timeout = formatDuration(earliest(foreign.map(({ timeoutMs }) => timeoutMs)));
  return {
    cause: "foreign-hook",
    chain: [
      `the instance waits on hook ${listOf(foreign.map(({ name }) => name))}, which ends after ${timeout} without a heartbeat`,
      "that lifecycle hook is not lastcall's, and lastcall answers only those in --hook-name or on its queue",
    ],
    next: `aws autoscaling describe-lifecycle-hooks --auto-scaling-group-name ${shellWord(group.name)}`,
  };
}

/** Longer than a takeover and a sweep together. */
const TAINT_DUE_MS = MINUTE_MS;

function isOverdueForTaint(node: NodeView, openedAtMs: number | undefined, nowMs: number): boolean {
  return !isFenced(node) && nowMs >= (openedAtMs ?? Infinity) + TAINT_DUE_MS;
}

/** The controller cannot record this on the Node, so it is told from the lack of any record. */
function untaintedCause({ name }: NodeView): Cause {
  return {
    cause: "api-error",
    chain: [
      "its lifecycle hook is open, but the controller has not tainted it",
      "an admission webhook or RBAC may be refusing changes to the Node; its Events have the error",
    ],
    next: `kubectl describe node ${name}`,
  };
}

/** A leaving node always has an entry, since silence would read as "nothing is waiting". */
export function leavingCauses(
  node: NodeView | undefined,
  open: { hooks: readonly Hook[]; openedAtMs: number | undefined },
  input: DiagnosisInput,
): TimedCause[] {
  const { progress, cause: trigger } = (node && recordOf(node)) ?? {};
  // Such a node is open to pods although it is leaving: it is stopped, or has been reopened to take its pods back.
  const isKeptOpen = progress?.blockers.some(
    ({ kind, app }) => trigger === "hook" || [...STOPS, "control-plane"].includes(kind) || app !== undefined,
  );
  const isScheduled = progress?.phase === "scheduled";
  const causes = node && (!isScheduled || isKeptOpen) ? drainCauses(node, input) : [];
  if (!input.controller.running) {
    causes.unshift(
      noController(`nothing drains the node${open.hooks.length > 0 ? " or extends its hook" : ""}`, input),
    );
  } else if (!isScheduled && node && isOverdueForTaint(node, open.openedAtMs, input.nowMs)) {
    causes.unshift(untaintedCause(node));
  } else if (causes.length === 0) {
    const state = progress
      ? `it is in phase ${progress.phase}, with no blocker`
      : "the controller has recorded nothing about it yet";
    causes.push({ cause: "leaving", chain: [state], next: WATCH_COMMAND });
  }
  const times = {
    sinceMs: open.openedAtMs ?? progress?.since,
    givesUpAtMs: givesUpAtMs(node, open, input.controller),
  };
  return causes.map((cause) => ({ ...cause, ...times }));
}

function departureCauses(member: Member, survey: GroupSurvey, input: DiagnosisInput): TimedCause[] {
  const { node } = member;
  if (!isHeldForTermination(member)) return leavingCauses(node, { hooks: [], openedAtMs: undefined }, input);
  const openedAtMs = (node && recordOf(node)?.hookOpenedAt) ?? startedAtMs(member, "terminate", input);
  const hooks = ourOpenHooks(member, survey);
  const causes = hooks.length > 0 ? leavingCauses(node, { hooks, openedAtMs }, input) : [];
  // AWS does not say which hook is open. With nothing left for ours to wait for, it is the other.
  const isEmpty = node === undefined || podsHolding(node, input)?.length === 0;
  const isOursDone =
    isEmpty &&
    causes.every(
      ({ cause, app }) =>
        ["leaving", "skipped"].includes(cause) || (isRoutine({ kind: cause }) && !app && cause !== "control-plane"),
    );
  const foreign = hooks.length === 0 || isOursDone ? foreignHook(survey, "terminate") : undefined;
  if (foreign === undefined) return causes;
  return [
    { ...foreign, sinceMs: openedAtMs },
    ...causes.filter(({ cause }) => cause !== "leaving" && cause !== "settle"),
  ];
}

function launchHookCause(node: NodeView, survey: GroupSurvey, input: DiagnosisInput): Cause | undefined {
  const hasOurs = survey.ourHooks.some(({ transition }) => transition === "launch");
  if (hasOurs && !input.controller.running) return noController("nothing answers its launch hook", input);
  const foreign = foreignHook(survey, "launch");
  if (foreign || !hasOurs) return foreign;
  return {
    cause: "joining",
    chain: ["its Node is Ready, and its launch hook stays open until its DaemonSet pods are too"],
    next: `kubectl get pods -A --field-selector spec.nodeName=${node.name}`,
  };
}

/** A Node registers as not Ready, so a much later change means that it has been Ready in between. */
function wasOnceReady({ taints, readyChangedAtMs, createdAtMs }: NodeView): boolean {
  return (
    taints.some(({ key }) => key === "node.kubernetes.io/unreachable") || readyChangedAtMs > createdAtMs + MINUTE_MS
  );
}

function unreadyCause(member: Member, survey: GroupSurvey, input: DiagnosisInput): TimedCause | undefined {
  const { instance, node } = member;
  const sinceMs = startedAtMs(member, "launch", input);
  const { joinTimeoutMs } = input.policy;
  const startup = node?.ready ? startupAmong(nodesOf(survey.members), joinTimeoutMs, input.nowMs)(node) : undefined;
  if (node?.ready && startup === undefined) {
    const cause = instance.lifecycle.hook === "open" ? launchHookCause(node, survey, input) : undefined;
    return cause && { ...cause, sinceMs };
  }
  const next = node
    ? `kubectl describe node ${node.name}`
    : `aws ec2 get-console-output --latest --instance-id ${instance.id}`;
  if (node && !node.ready && wasOnceReady(node)) {
    const chain = ["the instance is in the ASG, but its Node has stopped being Ready"];
    return { cause: "not-ready", sinceMs: node.readyChangedAtMs, chain, next };
  }
  // A launch that is not among the activities read is at least as old as the oldest of them.
  const launchedByMs = sinceMs ?? input.activities.get(instance.groupName)?.at(-1)?.startedAtMs ?? 0;
  const unready = node ? "its Node is not Ready" : "no Node has registered for it";
  const missing = startup?.text ?? unready;
  const times = { sinceMs: launchedByMs, timeoutMs: joinTimeoutMs, notBeforeMs: startup?.untilMs ?? 0 };
  const verdict = joinVerdictOf({ missing, ...times }, input.nowMs);
  return verdict.state === "failed"
    ? {
        cause: "failed-join",
        sinceMs,
        chain: [`the instance is not serving after ${formatDuration(joinTimeoutMs)}`, missing],
        next,
      }
    : { cause: "joining", sinceMs, chain: ["the instance is still joining", missing], next };
}

export function instanceCauses(member: Member, survey: GroupSurvey, input: DiagnosisInput): TimedCause[] {
  const { instance } = member;
  if (isRetained(instance)) {
    const chain = [
      "the instance is retained, and billed",
      "its lifecycle hook was abandoned before its drain finished; terminating it destroys any data on its disks",
    ];
    const next = `aws autoscaling terminate-instance-in-auto-scaling-group --no-should-decrement-desired-capacity --instance-id ${instance.id}`;
    return [{ cause: "retained", chain, next }];
  }
  if (isBeforeTerminateHook(instance) && survey.group.balancerIds.length > 0) {
    const chain = [
      "its lifecycle hook has not started yet",
      "AWS first drains its connections from the ASG's load balancers",
    ];
    return [{ cause: "balancer", chain, next: WATCH_COMMAND, sinceMs: startedAtMs(member, "terminate", input) }];
  }
  if (isLeaving(member)) return departureCauses(member, survey, input);
  const cause = isStaying(instance) ? unreadyCause(member, survey, input) : undefined;
  return cause ? [cause] : [];
}
