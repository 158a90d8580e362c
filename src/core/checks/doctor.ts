import { isToBeDrained } from "../drain/verdict.ts";
import { type Candidate, howToEnroll, isLeftAlone, neededHookNames, orphanedHooksOf } from "../enrolment/protection.ts";
import { type NodeView, nameOf, type PodView } from "../model/cluster.ts";
import type { Hook, Transition } from "../model/fleet.ts";
import { clusterTag, DRAIN_HOOK_NAME, hasOwnTag, type Ownership, READY_HOOK_NAME } from "../model/ownership.ts";
import { countOf, listOf, shellWord } from "../model/text.ts";
import { formatDuration, HOUR_MS, SECOND_MS } from "../model/time.ts";
import { idsOf, protectedIn } from "../rollout/members.ts";
import type { GroupSurvey } from "../rollout/snapshot.ts";
import { blocker, type Finding, warning } from "./findings.ts";
import { enrolment } from "./preflight-groups.ts";

/** Of the twenty Auto Scaling calls a second that the controller allows itself. */
const HEARTBEATS_PER_SECOND = 15;
const LONGEST_HOOK_TIMEOUT_SECONDS = 7200;
/** AWS ends any lifecycle action after 100 timeouts, or after this. */
const LONGEST_HOOK_MS = 48 * HOUR_MS;
const MOST_IDS_PER_COMMAND = 50;
const NTH_TAINT_PREFIX = "aws-node-termination-handler/";
const RIVALS = /aws-node-termination-handler|lifecycle-manager|kubedrainer|node-drainer/;

export function putHookCommand(groupName: string, hook: Hook, setting: string): string {
  return `aws autoscaling put-lifecycle-hook --auto-scaling-group-name ${shellWord(groupName)} --lifecycle-hook-name ${shellWord(hook.name)} ${setting}`;
}

function drainHooksOf({ ourHooks }: GroupSurvey): Hook[] {
  return ourHooks.filter(({ transition }) => transition === "terminate");
}

function unclaimedIn({ group, hooks, ourHooks }: GroupSurvey, transition: Transition = "terminate"): Hook[] {
  return isLeftAlone(group) ? [] : hooks.filter((hook) => hook.transition === transition && !ourHooks.includes(hook));
}

function wiring({ group }: GroupSurvey, hook: Hook, { queueArn }: Ownership): Finding[] {
  const subject = `hook ${hook.name} of ${group.name}`;
  const role = `--role-arn ${shellWord(hook.roleArn ?? "ROLE")}`;
  // The module's and the template's EventBridge rule forwards these by name.
  const isForwarded = [DRAIN_HOOK_NAME, READY_HOOK_NAME].includes(hook.name);
  const retarget = isForwarded
    ? `lastcall enroll ${shellWord(group.name)} ${role}`
    : putHookCommand(group.name, hook, `--notification-target-arn ${queueArn ?? "QUEUE"} ${role}`);
  const findings: Finding[] = [];
  if (hook.targetArn === undefined && !isForwarded) {
    const text = `${subject} has no target, so it is found up to 30s late unless an EventBridge rule forwards it`;
    findings.push(warning("no-target", text, retarget));
  } else if (queueArn !== undefined && hook.targetArn !== queueArn && hook.targetArn?.includes(":sqs:")) {
    findings.push(
      blocker("wrong-target", `${subject} sends to ${hook.targetArn}, which is not lastcall's queue`, retarget),
    );
  }
  if (hook.transition === "launch" && hook.defaultResult === "ABANDON") {
    const text = `${subject} defaults to ABANDON, so with the controller down every new instance would be terminated`;
    findings.push(warning("default-result", text, putHookCommand(group.name, hook, "--default-result CONTINUE")));
  }
  return findings;
}

export function hookFindings(groups: readonly GroupSurvey[], ownership: Ownership): Finding[] {
  if (groups.length === 0)
    return [blocker("no-groups", `no Auto Scaling group has the tag ${ownership.tag.key}`, "lastcall enroll GROUP")];
  return groups.flatMap((survey) => [
    // An unclaimed hook is the better lead, and has a check of its own.
    ...(isLeftAlone(survey.group) || unclaimedIn(survey).length > 0 ? [] : enrolment(survey)),
    ...survey.ourHooks.flatMap((hook) => wiring(survey, hook, ownership)),
  ]);
}

export function unclaimedFindings(groups: readonly GroupSurvey[], ownership: Ownership): Finding[] {
  const needed = neededHookNames(groups, ownership);
  const claim = (hook: Hook): string =>
    `run the controller with --hook-name ${shellWord([...new Set([...needed, hook.name])].join())}`;

  return groups.flatMap((survey) => {
    // Launch hooks usually have an owner. Under a chosen tag, that may have been the drainer that lastcall replaces.
    const hooks = [...unclaimedIn(survey), ...(ownership.tagIsExplicit ? unclaimedIn(survey, "launch") : [])];
    return hooks.map((hook) => {
      const text = `${hook.transition} hook ${hook.name} of ${survey.group.name} is not lastcall's`;
      if (orphanedHooksOf(survey).includes(hook))
        return blocker("unclaimed-hook", `${text}, so nothing drains the ASG's nodes`, claim(hook));
      const fate = `${formatDuration(hook.timeoutMs)} and then gets ${hook.defaultResult}`;
      const harm = `${text}; if nothing else answers it, each instance waits ${fate}`;
      return warning("unclaimed-hook", harm, `if so, delete it, or ${claim(hook)}`);
    });
  });
}

export function timeoutFindings(groups: readonly GroupSurvey[], pods: readonly PodView[]): Finding[] {
  const raise = (survey: GroupSurvey, hook: Hook, seconds: number): string =>
    putHookCommand(
      survey.group.name,
      hook,
      `--heartbeat-timeout ${Math.min(Math.ceil(seconds), LONGEST_HOOK_TIMEOUT_SECONDS)}`,
    );
  const byNode = Map.groupBy(pods.filter(isToBeDrained), ({ nodeName }) => nodeName);
  const hooked = groups.flatMap((survey) => drainHooksOf(survey).map((hook) => ({ survey, hook })));
  const beats = hooked.reduce((sum, { survey }) => sum + 4 * survey.members.length, 0);
  const beatsPerSecond = hooked.reduce(
    (sum, { survey, hook }) => sum + (4 * survey.members.length * SECOND_MS) / hook.timeoutMs,
    0,
  );
  const neededSeconds = beats / HEARTBEATS_PER_SECOND;

  return hooked.flatMap(({ survey, hook }) => {
    const subject = `hook ${hook.name} of ${survey.group.name}`;
    const [slowest] = survey.members
      .flatMap(({ node }) => (node && byNode.get(node.name)) ?? [])
      .sort((a, b) => b.graceMs - a.graceMs);
    const findings: Finding[] = [];
    if (slowest !== undefined && slowest.graceMs > hook.capMs) {
      const text = `${subject} can last ${formatDuration(hook.capMs)}, but pod ${nameOf(slowest)} has a grace period of ${formatDuration(slowest.graceMs)}`;
      const fix =
        slowest.graceMs > LONGEST_HOOK_MS
          ? "shorten its terminationGracePeriodSeconds, since no hook lasts more than 48 hours"
          : raise(survey, hook, (2 * slowest.graceMs) / 100 / SECOND_MS);
      findings.push(blocker("long-grace", text, fix));
    }
    if (beatsPerSecond > HEARTBEATS_PER_SECOND && hook.timeoutMs < neededSeconds * SECOND_MS) {
      const text = `${subject} times out after ${formatDuration(hook.timeoutMs)}, too soon to heartbeat every instance if all terminated at once`;
      findings.push(blocker("fleet-size", text, raise(survey, hook, neededSeconds)));
    }
    return findings;
  });
}

export function protectionFindings(groups: readonly GroupSurvey[]): Finding[] {
  return groups.flatMap(({ group, members }) => {
    const ids = idsOf(protectedIn(members));
    const text = `${group.name} protects ${listOf(ids)} from scale-in, which stalls a refresh or a scale to zero`;
    const fix = `aws autoscaling set-instance-protection --auto-scaling-group-name ${shellWord(group.name)} --no-protected-from-scale-in --instance-ids ${ids.slice(0, MOST_IDS_PER_COMMAND).join(" ")}`;
    return ids.length > 0 ? warning("protected", text, fix) : [];
  });
}

/** A chosen tag may be shared. To lastcall, another cluster's instance has no Node, and so nothing to wait for. */
export function strangerFindings(groups: readonly GroupSurvey[], clusterName: string): Finding[] {
  return groups.flatMap(({ group, members }) => {
    const isKnown = hasOwnTag(group.tags, clusterTag(clusterName)) || members.some(({ node }) => node !== undefined);
    if (isKnown || members.length === 0) return [];
    const text = `${group.name} has lastcall's tag and no node in this cluster; if it is another cluster's, lastcall would release its instances undrained`;
    return blocker("stranger", text, "tag the ASG kubernetes.io/cluster/NAME, with the name of its cluster");
  });
}

export function coverageFindings(strays: readonly Candidate[]): Finding[] {
  return strays.flatMap((stray) => {
    const { group, nodes } = stray;
    const text = `${group.name} has ${countOf(nodes, "node")} in this cluster, but is not enrolled`;
    return isLeftAlone(group) ? [] : blocker("not-enrolled", text, howToEnroll(stray));
  });
}

export function rivalFindings(pods: readonly PodView[], nodes: readonly NodeView[]): Finding[] {
  const rivals = pods.filter(
    ({ name, labels, phase }) => phase === "running" && RIVALS.test(`${name} ${labels["app.kubernetes.io/name"]}`),
  );
  const byOwner = new Map(rivals.map((pod) => [(pod.owner ?? pod).uid, pod]));
  const running = [...byOwner.values()].map((pod) => {
    const text = `pod ${nameOf(pod)} looks like another drainer, which could take lastcall's SQS messages or complete a lifecycle hook early`;
    // As a DaemonSet it reads instance metadata, and touches neither the queue nor the hooks.
    return (pod.owner?.kind === "DaemonSet" ? warning : blocker)(
      "rival-drainer",
      text,
      "uninstall it, or scale it to zero",
    );
  });
  const leftovers = nodes.flatMap(({ name, taints }) =>
    taints.flatMap(({ key }) => (key.startsWith(NTH_TAINT_PREFIX) ? { name, key } : [])),
  );
  const tainted = [...Map.groupBy(leftovers, ({ key }) => key)].map(([key, own]) => {
    const names = own.map(({ name }) => name);
    const text = `the taint ${key} is on ${listOf(names)}, and lastcall will not remove it`;
    return warning("rival-taint", text, `kubectl taint node ${names.join(" ")} ${key}-`);
  });
  return [...running, ...tainted];
}
