import { withAnswers } from "../cache/sources.ts";
import { diagnose, type Entry, entryOf } from "../core/diagnosis/diagnose.ts";
import { type DiagnosisInput, isInFocus } from "../core/diagnosis/input.ts";
import { isLeaving, looseLeavers } from "../core/diagnosis/status.ts";
import { presentOutlook } from "../core/drain/preview.ts";
import { recordOf } from "../core/drain/record.ts";
import { isLeaseLive } from "../core/leader/election.ts";
import type { NodeView } from "../core/model/cluster.ts";
import { UserError } from "../core/model/errors.ts";
import { transitionsAwaited } from "../core/model/fleet.ts";
import { installedPolicy } from "../core/model/installation.ts";
import { countOf, plainText } from "../core/model/text.ts";
import { nodesOf } from "../core/rollout/snapshot.ts";
import { explain } from "./cli/advice.ts";
import { EXIT, type ExitCode } from "./cli/exit-codes.ts";
import { nearMatches } from "./cli/near-matches.ts";
import type { WhyFlags } from "./cli/operator-flags.ts";
import { diagnosisLines } from "./render/diagnoses.ts";
import { Terminal } from "./render/terminal.ts";
import { examine, MOST_NODES_EXAMINED } from "./session/examine.ts";
import { recentActivities, surveyGroups } from "./session/groups.ts";
import { throwUnlessDenied } from "./session/retry.ts";
import { openSession, type Session } from "./session/session.ts";

type Scope = Pick<DiagnosisInput, "groups" | "looseNodes" | "focus">;

/** A name, an id, an ARN or a provider id, in any letter case. A node may be given without its domain. */
function narrow({ groups, looseNodes }: Scope, typed: string): Scope {
  const name = typed
    .trim()
    .toLowerCase()
    .replace(/^arn:.*:autoscalinggroupname\/|\/+$/g, "");
  const named = groups.filter(({ group }) => group.name.toLowerCase() === name);
  if (named.length > 0) return { groups: named, looseNodes: [], focus: undefined };

  const last = name.slice(name.lastIndexOf("/") + 1);
  const machines = [
    ...groups.flatMap(({ members }) => members.map(({ instance, node }) => ({ id: instance.id, node }))),
    ...looseNodes.map((node) => ({ id: node.instanceId ?? "", node })),
  ];
  const matching = machines.filter(({ id, node }) => [id, node?.name, node?.name.split(".")[0]].includes(last));
  const focus = new Set(matching.map(({ id }) => id));
  if (focus.size > 0) {
    return {
      groups: groups.filter(({ members }) => members.some(({ instance }) => focus.has(instance.id))),
      looseNodes: looseNodes.filter(({ instanceId }) => isInFocus(instanceId, { focus })),
      focus,
    };
  }
  const known = [
    ...groups.map(({ group }) => group.name),
    ...machines.flatMap(({ id, node }) => [id, node?.name ?? id]),
  ];
  const near = nearMatches(last, [...new Set(known)]);
  const hint = near ? `did you mean ${near}?` : "it may be gone already, or its ASG may lack this cluster's tag";
  throw new UserError(`there is no ASG, instance or node "${plainText(typed, 100)}" in this cluster; ${hint}`);
}

function mostPressing(scope: Scope): NodeView[] {
  const members = scope.groups.flatMap((survey) => survey.members);
  const leaving = nodesOf(members.filter((member) => isLeaving(member) && isInFocus(member.instance.id, scope)));
  const startedAtMs = (node: NodeView): number => recordOf(node)?.drainStartedAt ?? Number.MAX_SAFE_INTEGER;
  return [...leaving, ...scope.looseNodes]
    .sort((a, b) => startedAtMs(a) - startedAtMs(b))
    .slice(0, MOST_NODES_EXAMINED);
}

async function investigate(flags: WhyFlags, name: string | undefined, session: Session): Promise<Entry[]> {
  const { cluster, lease } = session;
  // Judged now, since the reads below can outlast the Lease in a large fleet.
  const running = isLeaseLive(lease, session.clock.now());
  const [listings, { items: nodes }] = await Promise.all([
    session.fleet.groupsTagged(session.ownership.tag),
    cluster.nodes.list("cached"),
  ]);
  const groups = await surveyGroups(listings, nodes, session);
  const everything = { groups, looseNodes: looseLeavers(groups, nodes), focus: undefined };
  const scope = name?.trim() ? narrow(everything, name) : everything;
  const examined = mostPressing(scope);
  const [evidence, attachments, activities] = await Promise.all([
    examine(examined, session),
    examined.length > 0 ? cluster.attachments.list("cached") : { items: [] },
    Promise.all(
      scope.groups.map(async ({ group }) => [group.name, await recentActivities(group.name, session)] as const),
    ),
  ]);
  const [policy, nowMs] = [installedPolicy(lease?.installation), session.clock.now()];
  const input: Omit<DiagnosisInput, "ask"> = {
    ...scope,
    ...{ lease, nodes, ...evidence, attachments: attachments.items },
    nowMs,
    outlook: presentOutlook(nodes, groups, policy, nowMs),
    activities: new Map(activities),
    controller: { running, lastSeenAtMs: lease?.renewedAtMs, namespace: lease?.namespace },
    policy: { ...policy, joinTimeoutMs: flags.joinTimeout },
  };
  return withAnswers(cluster, ({ ask }) => diagnose({ ...input, ask }), throwUnlessDenied);
}

async function withoutKubernetes(session: Session): Promise<Entry[]> {
  const instances = (await session.fleet.groupsTagged(session.ownership.tag)).flatMap((listing) => listing.instances);
  const waiting = instances.filter((instance) => transitionsAwaited(instance).length > 0);
  const chain = [
    `cannot diagnose ${countOf(waiting.length, "waiting instance")}`,
    "Kubernetes cannot be read from here",
  ];
  const diagnosis = {
    cause: "no-kubernetes",
    chain,
    evidence: explain(session.kubernetesError),
    next: "kubectl cluster-info",
  };
  return [entryOf(diagnosis, session.clock.now())];
}

export async function why(flags: WhyFlags, name: string | undefined): Promise<ExitCode> {
  const session = await openSession(flags, "optional");
  const stuck = await (session.kubernetesError ? withoutKubernetes(session) : investigate(flags, name, session));
  new Terminal(flags.output).result({ cluster: session.clusterName, stuck }, () => diagnosisLines(stuck));
  return EXIT.ok;
}
