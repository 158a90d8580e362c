import type { Member } from "../core/capacity.ts";
import type { NodeView } from "../core/cluster.ts";
import type { Casebook, Diagnosis } from "../core/diagnosis/casebook.ts";
import { diagnose } from "../core/diagnosis/diagnose.ts";
import { isLeaving } from "../core/diagnosis/instances.ts";
import { recordOf } from "../core/drain/record.ts";
import { isLeaseLive } from "../core/election.ts";
import { UserError } from "../core/errors.ts";
import { DEFAULT_POLICY } from "../core/policy.ts";
import { type GroupSurvey, nodesOf } from "../core/rollout/scene.ts";
import { secondsBetween } from "../core/status.ts";
import { plainText } from "../core/text.ts";
import { formatDuration, SECOND_MS } from "../core/time.ts";
import { explain } from "./cli/advice.ts";
import { EXIT, type ExitCode } from "./cli/exit-codes.ts";
import type { WhyFlags } from "./cli/operator-flags.ts";
import { groupNames } from "./cli/values.ts";
import { advice, hanging, styled, Terminal } from "./render/terminal.ts";
import { nearMatches, recentActivities, surveyGroups } from "./site/groups.ts";
import { podsOn, withReads } from "./site/pods.ts";
import { openSite, type Site } from "./site/site.ts";

/** The pods of this many leaving nodes are read; for the rest, the controller's record has to do. */
const MOST_NODES_EXAMINED = 50;
const MOST_SHOWN = 20;

/** The JSON output, which programs rely on: add fields, and change none. */
interface Entry {
  cause: string;
  group: string | null;
  instanceId: string | null;
  node: string | null;
  pod: string | null;
  owner: string | null;
  budget: string | null;
  chain: string[];
  waitingSeconds: number | null;
  secondsLeft: number | null;
  next: string;
}

/** A name, an id, an ARN or a provider id, in any letter case. A node may be given without its domain. */
function narrow(groups: readonly GroupSurvey[], typed: string): { groups: GroupSurvey[]; isWholeGroup: boolean } {
  const name = (groupNames(typed)[0] ?? "").toLowerCase();
  const whole = groups.filter(({ group }) => group.name.toLowerCase() === name);
  if (whole.length > 0) return { groups: whole, isWholeGroup: true };
  const last = name.split("/").at(-1);
  const isNamed = ({ instance, node }: Member): boolean =>
    [instance.id, node?.name, node?.name.split(".")[0]].includes(last);
  const holding = groups
    .filter(({ members }) => members.some(isNamed))
    .map((group) => ({ ...group, members: group.members.filter(isNamed) }));
  if (holding.length > 0) return { groups: holding, isWholeGroup: false };
  const known = groups.flatMap(({ group, members }) => [
    group.name,
    ...members.flatMap(({ instance, node }) => [instance.id, node?.name ?? instance.id]),
  ]);
  const near = nearMatches(name, [...new Set(known)]);
  throw new UserError(
    `"${plainText(typed, 100)}" is no group, instance or node of this cluster; ${near ? `did you mean ${near}?` : "it may be gone already"}`,
  );
}

function mostPressing(groups: readonly GroupSurvey[]): NodeView[] {
  const leaving = nodesOf(groups.flatMap(({ members }) => members.filter(isLeaving)));
  const startedAtMs = (node: NodeView): number => recordOf(node)?.drainStartedAt ?? Number.MAX_SAFE_INTEGER;
  return leaving.sort((a, b) => startedAtMs(a) - startedAtMs(b)).slice(0, MOST_NODES_EXAMINED);
}

async function investigate(flags: WhyFlags, name: string | undefined, site: Site): Promise<Diagnosis[]> {
  const { cluster, lease } = site;
  const [listings, { items: nodes }] = await Promise.all([
    site.fleet.groupsTagged(site.ownership.tag),
    cluster.nodes.list("cached"),
  ]);
  const all = await surveyGroups(listings, nodes, site);
  const { groups, isWholeGroup } = name === undefined ? { groups: all, isWholeGroup: true } : narrow(all, name);
  const examined = mostPressing(groups);
  const nothing = { items: [] };
  const [pods, pending, budgets, attachments, activities] = await Promise.all([
    podsOn(examined, cluster),
    examined.length > 0 ? cluster.pods({ on: "no-node" }).list("cached") : nothing,
    examined.length > 0 ? cluster.budgets.list("cached") : nothing,
    examined.length > 0 ? cluster.attachments.list("cached") : nothing,
    Promise.all(groups.map(async ({ group }) => [group.name, await recentActivities(group.name, site)] as const)),
  ]);
  const nowMs = site.clock.now();
  const casebook: Omit<Casebook, "read"> = {
    ...{
      nowMs,
      groups,
      nodes,
      pods,
      pendingPods: pending.items,
      budgets: budgets.items,
      attachments: attachments.items,
    },
    activities: new Map(activities),
    controller: { running: isLeaseLive(lease, nowMs), lastSeenAtMs: lease?.renewedAtMs, namespace: lease?.namespace },
    policy: { ownerless: (lease?.installation ?? DEFAULT_POLICY).ownerless, joinTimeoutMs: flags.joinTimeout },
  };
  const diagnoses = await withReads(cluster, (read) => diagnose({ ...casebook, read }));
  return diagnoses.filter(({ group, instanceId }) => isWholeGroup || group === undefined || instanceId !== undefined);
}

async function withoutKubernetes(site: Site): Promise<Diagnosis[]> {
  const instances = (await site.fleet.groupsTagged(site.ownership.tag)).flatMap((listing) => listing.instances);
  const waiting = instances.filter(({ state }) => state.endsWith(":Wait"));
  const chain = [
    `nothing can be drained, and the ${waiting.length} waiting instances are held by heartbeats if a controller runs`,
    explain(site.kubernetesError),
  ];
  return [{ cause: "no-kubernetes", chain, next: "kubectl cluster-info" }];
}

function entryOf(diagnosis: Diagnosis, nowMs: number): Entry {
  const {
    cause,
    group = null,
    instanceId = null,
    node = null,
    pod = null,
    owner = null,
    budget = null,
    chain,
    next,
  } = diagnosis;
  const times = {
    waitingSeconds: secondsBetween(diagnosis.sinceMs, nowMs),
    secondsLeft: secondsBetween(nowMs, diagnosis.givesUpAtMs),
  };
  return { cause, group, instanceId, node, pod, owner, budget, chain, ...times, next };
}

function entryLines({
  cause,
  group,
  instanceId,
  node,
  pod,
  owner,
  chain,
  waitingSeconds,
  secondsLeft,
  next,
}: Entry): string[] {
  const subject = [node, instanceId, group && `group ${group}`].filter(Boolean).join(", ") || "the cluster";
  const times = [
    waitingSeconds !== null && `waiting for ${formatDuration(Math.max(waitingSeconds, 1) * SECOND_MS)}`,
    secondsLeft !== null && `${formatDuration(secondsLeft * SECOND_MS)} until AWS gives up`,
  ].filter(Boolean);
  return [
    `${styled("bold", subject)}: ${styled("yellow", cause)}`,
    ...(pod ? [hanging("  pod      ", owner ? `${pod}, of ${owner}` : pod, "dim")] : []),
    ...chain.map((link, index) => hanging(index === 0 ? "  what     " : "  because  ", link, "dim")),
    ...(times.length > 0 ? [hanging("  time     ", times.join("; "), "dim")] : []),
    advice("  next     ", next),
  ];
}

export async function why(flags: WhyFlags, name: string | undefined): Promise<ExitCode> {
  const site = await openSite(flags, "optional");
  const diagnoses = await (site.kubernetesError ? withoutKubernetes(site) : investigate(flags, name, site));
  const stuck = diagnoses.map((diagnosis) => entryOf(diagnosis, site.clock.now()));
  const rest = stuck.length - MOST_SHOWN;
  const blocks = stuck.slice(0, MOST_SHOWN).map((entry) => entryLines(entry).join("\n"));
  if (rest > 0) blocks.push(`and ${rest} more; name a group, instance or node, or use --output json`);
  new Terminal(flags.output).result({ cluster: site.clusterName, stuck }, () => [
    blocks.join("\n\n") || "Nothing is stuck.",
  ]);
  return EXIT.ok;
}
