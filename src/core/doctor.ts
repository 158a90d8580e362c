import { type NodeView, nameOf, type PodView } from "./cluster.ts";
import { isWorkload } from "./drain/verdict.ts";
import { blocker, type Finding, warning } from "./findings.ts";
import type { Hook, Instance } from "./fleet.ts";
import { hasOwnDrainer, type Ownership } from "./ownership.ts";
import { enrolment, idsOf, protectedIn } from "./rollout/preflight-groups.ts";
import type { GroupSurvey } from "./rollout/scene.ts";
import { countOf, listOf, shellWord } from "./text.ts";
import { formatDuration, SECOND_MS } from "./time.ts";

/** Of the twenty Auto Scaling calls a second that the controller allows itself. */
const HEARTBEATS_PER_SECOND = 15;
const LONGEST_HOOK_TIMEOUT_SECONDS = 7200;
const RIVALS = /aws-node-termination-handler|lifecycle-manager|kubedrainer|node-drainer/;

function putHookCommand(groupName: string, hook: Hook, setting: string): string {
  return `aws autoscaling put-lifecycle-hook --auto-scaling-group-name ${shellWord(groupName)} --lifecycle-hook-name ${shellWord(hook.name)} ${setting}`;
}

function drainHooksOf({ ourHooks }: GroupSurvey): Hook[] {
  return ourHooks.filter(({ transition }) => transition === "terminate");
}

function unclaimedIn({ group, hooks, ourHooks }: GroupSurvey): Hook[] {
  return hasOwnDrainer(group)
    ? []
    : hooks.filter((hook) => hook.transition === "terminate" && !ourHooks.includes(hook));
}

function wiring({ group }: GroupSurvey, hook: Hook, { queueArn }: Ownership): Finding[] {
  const subject = `hook ${hook.name} of ${group.name}`;
  const findings: Finding[] = [];
  if (hook.targetArn === undefined) {
    const fix = `unless an EventBridge rule forwards it, run lastcall enroll ${shellWord(group.name)} --role-arn ROLE`;
    findings.push(warning("no-target", `${subject} sends no messages, so each drain starts up to 30 s late`, fix));
  } else if (queueArn !== undefined && hook.targetArn !== queueArn && hook.targetArn.includes(":sqs:")) {
    const fix = putHookCommand(
      group.name,
      hook,
      `--notification-target-arn ${queueArn} --role-arn ${shellWord(hook.roleArn ?? "ROLE")}`,
    );
    findings.push(blocker("wrong-target", `${subject} sends to ${hook.targetArn}, which is not our queue`, fix));
  }
  const wanted = hook.transition === "terminate" && group.retainsOnAbandon ? "ABANDON" : "CONTINUE";
  if (hook.defaultResult !== wanted && (hook.transition === "launch" || group.retainsOnAbandon)) {
    const harm =
      hook.transition === "launch" ? "every new instance would be terminated" : "no instance would be retained";
    findings.push(
      warning(
        "default-result",
        `${subject} defaults to ${hook.defaultResult}, so with the controller down ${harm}`,
        putHookCommand(group.name, hook, `--default-result ${wanted}`),
      ),
    );
  }
  return findings;
}

export function hookFindings(groups: readonly GroupSurvey[], ownership: Ownership): Finding[] {
  if (groups.length === 0)
    return [blocker("no-groups", `no Auto Scaling group has the tag ${ownership.tag.key}`, "lastcall enroll GROUP")];
  return groups.flatMap((survey) => [
    // An unclaimed hook is the better lead, and has a check of its own.
    ...(hasOwnDrainer(survey.group) || unclaimedIn(survey).length > 0 ? [] : enrolment(survey)),
    ...survey.ourHooks.flatMap((hook) => wiring(survey, hook, ownership)),
  ]);
}

export function unclaimedFindings(groups: readonly GroupSurvey[], { hookNames }: Ownership): Finding[] {
  const orphaned = groups.filter((survey) => drainHooksOf(survey).length === 0);
  const setting = (some: readonly GroupSurvey[]): string =>
    `--hook-name ${shellWord([...new Set([...hookNames, ...some.flatMap(unclaimedIn).map(({ name }) => name)])].join())}`;
  return groups.flatMap((survey) => {
    const names = listOf(unclaimedIn(survey).map(({ name }) => name));
    if (names === "") return [];
    const text = `terminate hook ${names} of ${survey.group.name} is not ours`;
    return orphaned.includes(survey)
      ? blocker(
          "unclaimed-hook",
          `${text}, and the group has no other, so its nodes are not drained`,
          `run the controller with ${setting(orphaned)}`,
        )
      : warning(
          "unclaimed-hook",
          `${text}, so each instance also waits for whoever owns it`,
          `if nobody does, delete it, or run the controller with ${setting([survey])}`,
        );
  });
}

export function timeoutFindings(groups: readonly GroupSurvey[], pods: readonly PodView[]): Finding[] {
  const raise = (survey: GroupSurvey, hook: Hook, seconds: number): string =>
    putHookCommand(
      survey.group.name,
      hook,
      `--heartbeat-timeout ${Math.min(Math.ceil(seconds), LONGEST_HOOK_TIMEOUT_SECONDS)}`,
    );
  const byNode = Map.groupBy(pods.filter(isWorkload), ({ nodeName }) => nodeName);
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
      findings.push(blocker("long-grace", text, raise(survey, hook, (2 * slowest.graceMs) / 100 / SECOND_MS)));
    }
    if (beatsPerSecond > HEARTBEATS_PER_SECOND && hook.timeoutMs < neededSeconds * SECOND_MS) {
      const text = `${subject} times out after ${formatDuration(hook.timeoutMs)}, too soon to heartbeat the whole fleet if it left at once`;
      findings.push(blocker("fleet-size", text, raise(survey, hook, neededSeconds)));
    }
    return findings;
  });
}

export function protectionFindings(groups: readonly GroupSurvey[]): Finding[] {
  return groups.flatMap(({ group, members }) => {
    const ids = idsOf(protectedIn(members));
    const text = `${listOf(ids)} of ${group.name} is protected from scale-in, which stalls a refresh or a scale to zero`;
    return ids.length > 0
      ? warning("protected", text, `lastcall refresh ${shellWord(group.name)} --protected refresh --dry-run`)
      : [];
  });
}

/** `strays` are the instances, in any group, of Nodes that no tagged group has. */
export function coverageFindings(strays: readonly Instance[]): Finding[] {
  return [...Map.groupBy(strays, ({ groupName }) => groupName)].map(([name, instances]) =>
    blocker(
      "not-enrolled",
      `${name} has ${countOf(instances.length, "node")} in this cluster, but is not enrolled`,
      `lastcall enroll ${shellWord(name)}`,
    ),
  );
}

export function rivalFindings(pods: readonly PodView[], nodes: readonly NodeView[]): Finding[] {
  const rivals = pods.filter(
    ({ name, labels, phase }) => phase === "running" && RIVALS.test(`${name} ${labels["app.kubernetes.io/name"]}`),
  );
  const byOwner = new Map(rivals.map((pod) => [(pod.owner ?? pod).uid, pod]));
  const running = [...byOwner.values()].map((pod) => {
    const text = `pod ${nameOf(pod)} looks like another drainer, which could take our messages or complete a hook early`;
    // As a DaemonSet it reads instance metadata, and touches neither the queue nor the hooks.
    return (pod.owner?.kind === "DaemonSet" ? warning : blocker)(
      "rival-drainer",
      text,
      "uninstall it, or scale it to zero",
    );
  });
  const tainted = nodes
    .filter(({ taints }) => taints.some(({ key }) => key.startsWith("aws-node-termination-handler/")))
    .map(({ name }) => name);
  const text = `${listOf(tainted)} carries a taint from aws-node-termination-handler, which lastcall will not remove`;
  return [
    ...running,
    ...(tainted.length > 0 ? [warning("rival-taint", text, `kubectl describe node ${tainted[0]}`)] : []),
  ];
}
