import { isRoutine } from "../blockers.ts";
import type { Member } from "../capacity.ts";
import type { NodeView } from "../cluster.ts";
import { recordOf } from "../drain/record.ts";
import { type Hook, isRetained, isStaying, type Transition } from "../fleet.ts";
import type { GroupSurvey } from "../rollout/scene.ts";
import { givesUpAtMs, isHeldForTermination, isLeaving, ourOpenHooks } from "../status.ts";
import { listOf, shellWord } from "../text.ts";
import { earliest, formatDuration, MINUTE_MS } from "../time.ts";
import type { Casebook, Cause, TimedCause } from "./casebook.ts";
import { drainCauses, podsHolding, WATCH_COMMAND } from "./drains.ts";

export function noController(symptom: string, { controller }: Casebook): Cause {
  return {
    cause: "no-controller",
    chain: [symptom, "no lastcall controller is running"],
    next: controller.namespace ? `kubectl -n ${controller.namespace} get pods` : "lastcall doctor",
  };
}

function startedAtMs({ instance }: Member, transition: Transition, { activities }: Casebook): number | undefined {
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
      "that hook is someone else's, and lastcall answers only those in --hook-name or on its queue",
    ],
    next: `aws autoscaling describe-lifecycle-hooks --auto-scaling-group-name ${shellWord(group.name)}`,
  };
}

/** A leaving node always has an entry, since silence would read as "nothing is waiting". */
export function leavingCauses(
  node: NodeView | undefined,
  open: { hooks: readonly Hook[]; openedAtMs: number | undefined },
  casebook: Casebook,
): TimedCause[] {
  const progress = node && recordOf(node)?.progress;
  const causes = node && progress?.phase !== "scheduled" ? drainCauses(node, casebook) : [];
  if (!casebook.controller.running) {
    causes.unshift(
      noController(`nothing drains the node${open.hooks.length > 0 ? " or extends its hook" : ""}`, casebook),
    );
  } else if (causes.length === 0) {
    const state = progress
      ? `it is in phase ${progress.phase}, with no blocker`
      : "the controller has recorded nothing about it yet";
    causes.push({ cause: "leaving", chain: [state], next: WATCH_COMMAND });
  }
  const times = {
    sinceMs: open.openedAtMs ?? progress?.since,
    givesUpAtMs: givesUpAtMs(node, open, casebook.controller),
  };
  return causes.map((cause) => ({ ...cause, ...times }));
}

function departureCauses(member: Member, survey: GroupSurvey, casebook: Casebook): TimedCause[] {
  const { node } = member;
  if (!isHeldForTermination(member)) return leavingCauses(node, { hooks: [], openedAtMs: undefined }, casebook);
  const openedAtMs = (node && recordOf(node)?.hookOpenedAt) ?? startedAtMs(member, "terminate", casebook);
  const hooks = ourOpenHooks(member, survey);
  const causes = hooks.length > 0 ? leavingCauses(node, { hooks, openedAtMs }, casebook) : [];
  // AWS does not say which hook is open. With nothing left for ours to wait for, it is the other.
  const isEmpty = node === undefined || podsHolding(node, casebook)?.length === 0;
  const isOursDone = isEmpty && causes.every(({ cause }) => cause === "leaving" || isRoutine({ kind: cause }));
  const foreign = hooks.length === 0 || isOursDone ? foreignHook(survey, "terminate") : undefined;
  if (foreign === undefined) return causes;
  return [
    { ...foreign, sinceMs: openedAtMs },
    ...causes.filter(({ cause }) => cause !== "leaving" && cause !== "settle"),
  ];
}

function launchHookCause(node: NodeView, survey: GroupSurvey, casebook: Casebook): Cause | undefined {
  const hasOurs = survey.ourHooks.some(({ transition }) => transition === "launch");
  if (hasOurs && !casebook.controller.running) return noController("nothing answers its launch hook", casebook);
  const foreign = foreignHook(survey, "launch");
  if (foreign || !hasOurs) return foreign;
  return {
    cause: "joining",
    chain: ["its Node is Ready, and its launch hook stays open until its DaemonSet pods are too"],
    next: `kubectl get pods -A --field-selector spec.nodeName=${node.name}`,
  };
}

/** A Node registers as not Ready, so a much later change means that it has been Ready in between. */
function hasFallen({ taints, readyChangedAtMs, createdAtMs }: NodeView): boolean {
  return (
    taints.some(({ key }) => key === "node.kubernetes.io/unreachable") || readyChangedAtMs > createdAtMs + MINUTE_MS
  );
}

function stayingCause(member: Member, survey: GroupSurvey, casebook: Casebook): TimedCause | undefined {
  const { instance, node } = member;
  const sinceMs = startedAtMs(member, "launch", casebook);
  if (node?.ready) {
    const cause = instance.state === "Pending:Wait" ? launchHookCause(node, survey, casebook) : undefined;
    return cause && { ...cause, sinceMs };
  }
  const next = node
    ? `kubectl describe node ${node.name}`
    : `aws ec2 get-console-output --latest --instance-id ${instance.id}`;
  if (node && hasFallen(node)) {
    const chain = ["the instance is in the group, but its Node has stopped being Ready"];
    return { cause: "not-ready", sinceMs: node.readyChangedAtMs, chain, next };
  }
  // A launch that is not among the activities read is at least as old as the oldest of them.
  const launchedByMs = sinceMs ?? casebook.activities.get(instance.groupName)?.at(-1)?.startedAtMs ?? 0;
  const { joinTimeoutMs } = casebook.policy;
  const state = node ? "its Node is not Ready" : "no Node has registered for it";
  return casebook.nowMs - launchedByMs >= joinTimeoutMs
    ? {
        cause: "failed-join",
        sinceMs,
        chain: [`the instance is not serving after ${formatDuration(joinTimeoutMs)}`, state],
        next,
      }
    : { cause: "joining", sinceMs, chain: ["the instance is still joining", state], next };
}

export function instanceCauses(member: Member, survey: GroupSurvey, casebook: Casebook): TimedCause[] {
  const { instance } = member;
  if (isRetained(instance)) {
    const chain = ["the instance is retained, and billed", "its hook was abandoned before its drain finished"];
    const next = `aws autoscaling terminate-instance-in-auto-scaling-group --no-should-decrement-desired-capacity --instance-id ${instance.id}`;
    return [{ cause: "retained", chain, next }];
  }
  if (instance.state === "Terminating" && survey.group.balancerIds.length > 0) {
    const chain = ["its hook has not opened yet", "AWS first drains its connections from the group's balancers"];
    return [{ cause: "balancer", chain, next: WATCH_COMMAND, sinceMs: startedAtMs(member, "terminate", casebook) }];
  }
  if (isLeaving(member)) return departureCauses(member, survey, casebook);
  const cause = isStaying(instance) ? stayingCause(member, survey, casebook) : undefined;
  return cause ? [cause] : [];
}
