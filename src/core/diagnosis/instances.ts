import type { Member } from "../capacity.ts";
import { type NodeView, nameOf } from "../cluster.ts";
import { recordOf } from "../drain/record.ts";
import { isWorkload } from "../drain/verdict.ts";
import { type Hook, isStaying, type Transition } from "../fleet.ts";
import type { GroupSurvey } from "../rollout/scene.ts";
import { isHeldForTermination } from "../status.ts";
import { listOf, shellWord } from "../text.ts";
import { earliest, formatDuration, latest } from "../time.ts";
import type { Casebook, Cause, Diagnosis } from "./casebook.ts";
import { podCause, whyPending } from "./pods.ts";

export function controllerCommand({ controller }: Casebook): string {
  return controller.namespace ? `kubectl -n ${controller.namespace} get pods` : "lastcall doctor";
}

export function isLeaving(member: Member): boolean {
  const cause = member.node && recordOf(member.node)?.cause;
  return isHeldForTermination(member) || (cause !== undefined && cause !== "hook");
}

function hooksOf(hooks: readonly Hook[], transition: Transition): Hook[] {
  return hooks.filter((hook) => hook.transition === transition);
}

function foreignHookCause({ group, hooks, ourHooks }: GroupSurvey, transition: Transition): Cause | undefined {
  const names = hooksOf(hooks, transition)
    .filter((hook) => !ourHooks.includes(hook))
    .map(({ name }) => name);
  if (names.length === 0) return undefined;
  return {
    cause: "foreign-hook",
    chain: [
      `the instance waits on hook ${listOf(names)}`,
      "that hook is someone else's, and lastcall answers only those in --hook-name or on its queue",
    ],
    next: `aws autoscaling describe-lifecycle-hooks --auto-scaling-group-name ${shellWord(group.name)}`,
  };
}

/** What only the controller knows, such as a place in its queue. */
function recordedCauses(node: NodeView, casebook: Casebook): Cause[] {
  return (recordOf(node)?.progress?.blockers ?? []).map(({ kind, text, pod }): Cause => {
    const pending = casebook.pendingPods.find((candidate) => nameOf(candidate) === pod);
    const deeper = pending && whyPending(pending, casebook);
    const next = deeper?.next ?? (kind === "api-error" ? "lastcall doctor" : "lastcall status --watch");
    return { cause: kind, pod, chain: [text, ...(deeper?.chain.slice(1) ?? [])], next };
  });
}

function volumeCause(node: NodeView, { pods, attachments, read }: Casebook): Cause | undefined {
  const kept = (pods.get(node.name) ?? []).flatMap(({ namespace, claimNames }) =>
    claimNames.map((name) => read.claim(namespace, name)),
  );
  const names = attachments.flatMap(({ nodeName, volumeName }) =>
    nodeName === node.name &&
    volumeName &&
    !kept.some((claim) => typeof claim === "object" && claim.volumeName === volumeName)
      ? volumeName
      : [],
  );
  if (names.length === 0) return undefined;
  const chain = [
    `the pods are gone, but volume ${listOf(names)} is still attached`,
    "the CSI driver has not detached it; lastcall waits up to --detach-timeout",
  ];
  return { cause: "volume", chain, next: `kubectl get volumeattachments | grep ${node.name}` };
}

function drainCauses(node: NodeView, casebook: Casebook): Cause[] {
  const pods = casebook.pods.get(node.name);
  const workload = pods?.filter(isWorkload) ?? [];
  const seen = workload.flatMap((pod) => podCause(pod, node, casebook) ?? []);
  const volume = pods && workload.length === 0 ? volumeCause(node, casebook) : undefined;
  const found = [...seen, ...(volume ? [volume] : [])];
  const told = casebook.controller.running ? recordedCauses(node, casebook) : [];
  const isNews = ({ cause, pod }: Cause): boolean =>
    !found.some((each) => (pod ? each.pod === pod : each.cause === cause));
  // Replicas under one budget are held for one reason.
  return [
    ...new Map(
      [...found, ...told.filter(isNews)].map((each) => [`${each.cause} ${each.budget ?? each.pod}`, each]),
    ).values(),
  ];
}

function leavingDiagnoses(
  member: Member,
  survey: GroupSurvey,
  casebook: Casebook,
): Omit<Diagnosis, "group" | "instanceId" | "node">[] {
  const { instance, node } = member;
  const { controller } = casebook;
  const record = node && recordOf(node);
  const isHeld = isHeldForTermination(member);
  const ours = hooksOf(survey.ourHooks, "terminate");
  const activity = casebook.activities.get(survey.group.name)?.find(({ instanceId }) => instanceId === instance.id);
  const openedAtMs = record?.hookOpenedAt ?? (isHeld ? activity?.startedAtMs : undefined);
  const expiresAtMs = (hooks: readonly Hook[], lastBeatMs: number | undefined): number | undefined =>
    isHeld && openedAtMs !== undefined && hooks.length > 0
      ? latest([openedAtMs, lastBeatMs]) + earliest(hooks.map(({ timeoutMs }) => timeoutMs))
      : undefined;

  const foreign = isHeld ? foreignHookCause(survey, "terminate") : undefined;
  const foreignDiagnosis = foreign && {
    ...foreign,
    sinceMs: openedAtMs,
    givesUpAtMs: expiresAtMs(
      hooksOf(survey.hooks, "terminate").filter((hook) => !ours.includes(hook)),
      undefined,
    ),
  };
  if (foreignDiagnosis && ours.length === 0) return [foreignDiagnosis];

  const causes = node ? drainCauses(node, casebook) : [];
  const isEmpty = node === undefined || casebook.pods.get(node.name)?.some(isWorkload) === false;
  if (!controller.running) {
    causes.unshift({
      cause: "no-controller",
      chain: ["nothing drains the node or extends its hook", "no lastcall controller is running"],
      next: controllerCommand(casebook),
    });
  } else if (foreignDiagnosis && isEmpty && causes.every(({ cause }) => cause === "settle")) {
    return [foreignDiagnosis];
  }
  const deadlineMs =
    record?.progress?.deadline ??
    (openedAtMs && ours.length > 0 ? openedAtMs + earliest(ours.map(({ capMs }) => capMs)) : undefined);
  const givesUpAtMs = controller.running ? deadlineMs : (expiresAtMs(ours, controller.lastSeenAtMs) ?? deadlineMs);
  return causes.map((cause) => ({ ...cause, sinceMs: record?.progress?.since ?? openedAtMs, givesUpAtMs }));
}

function joiningDiagnosis(
  { instance, node }: Member,
  survey: GroupSurvey,
  casebook: Casebook,
): Omit<Diagnosis, "group" | "instanceId" | "node"> | undefined {
  const sinceMs = casebook.activities
    .get(survey.group.name)
    ?.find(({ instanceId }) => instanceId === instance.id)?.startedAtMs;
  const isHeld = instance.state === "Pending:Wait";
  if (node?.ready) {
    if (!isHeld) return undefined;
    if (hooksOf(survey.ourHooks, "launch").length === 0) return foreignHookCause(survey, "launch");
    if (!casebook.controller.running)
      return {
        cause: "no-controller",
        sinceMs,
        chain: ["nothing answers its launch hook", "no lastcall controller is running"],
        next: controllerCommand(casebook),
      };
    return {
      cause: "joining",
      sinceMs,
      chain: ["its Node is Ready, but a DaemonSet pod on it is not"],
      next: `kubectl get pods -A --field-selector spec.nodeName=${node.name}`,
    };
  }
  const ageMs = casebook.nowMs - (node?.readyChangedAtMs || sinceMs || 0);
  const isOverdue = ageMs >= casebook.policy.joinTimeoutMs;
  const state = node ? "its Node is not Ready" : "no Node has registered for it";
  return {
    cause: isOverdue ? "failed-join" : "joining",
    sinceMs,
    chain: [
      isOverdue
        ? `the instance is not serving after ${formatDuration(casebook.policy.joinTimeoutMs)}`
        : "the instance is still joining",
      state,
    ],
    next: node
      ? `kubectl describe node ${node.name}`
      : `aws ec2 get-console-output --latest --instance-id ${instance.id}`,
  };
}

export function instanceDiagnoses(member: Member, survey: GroupSurvey, casebook: Casebook): Diagnosis[] {
  const { instance, node } = member;
  const about = { group: survey.group.name, instanceId: instance.id, node: node?.name };
  if (instance.state === "Terminating:Retained") {
    const next = `aws autoscaling terminate-instance-in-auto-scaling-group --no-should-decrement-desired-capacity --instance-id ${instance.id}`;
    return [
      {
        ...about,
        cause: "retained",
        chain: ["the instance is retained, and billed", "its drain did not finish by the deadline"],
        next,
      },
    ];
  }
  if (instance.state === "Terminating" && survey.group.balancerIds.length > 0) {
    const chain = [
      "its hook has not opened yet",
      "AWS first drains its connections from the balancers attached to the group",
    ];
    return [{ ...about, cause: "balancer", chain, next: "lastcall status --watch" }];
  }
  if (isLeaving(member))
    return leavingDiagnoses(member, survey, casebook).map((diagnosis) => ({ ...about, ...diagnosis }));
  const joining = isStaying(instance) ? joiningDiagnosis(member, survey, casebook) : undefined;
  return joining ? [{ ...about, ...joining }] : [];
}
