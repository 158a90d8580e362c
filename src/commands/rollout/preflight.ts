import { podsOn } from "../../cache/pods-on.ts";
import { withAnswers } from "../../cache/sources.ts";
import { calendarFindings, installationFindings } from "../../core/checks/controls.ts";
import { blocker, type Finding } from "../../core/checks/findings.ts";
import { preStopFindings } from "../../core/checks/pre-stop.ts";
import { annotationFindings } from "../../core/checks/preflight-annotations.ts";
import { podFindings, type TemplateNode, templateNodeLike } from "../../core/checks/preflight-pods.ts";
import { CONTROLS } from "../../core/controls/controls.ts";
import { isBestEffortGroup } from "../../core/drain/annotations.ts";
import { presentOutlook } from "../../core/drain/preview.ts";
import { isWorkload } from "../../core/drain/verdict.ts";
import { isLeaseLive } from "../../core/leader/election.ts";
import type { Member } from "../../core/model/capacity.ts";
import type { BudgetView, NodeView, PodView } from "../../core/model/cluster.ts";
import { installedPolicy } from "../../core/model/installation.ts";
import { earliest } from "../../core/model/time.ts";
import { defaultsOf } from "../../core/replacement/rules.ts";
import { type GroupSurvey, nodesOf } from "../../core/rollout/snapshot.ts";
import { BudgetIndex } from "../../core/scheduling/budget-index.ts";
import { membersOf, nodesByInstance } from "../session/groups.ts";
import { throwUnlessDenied } from "../session/retry.ts";
import type { Session } from "../session/session.ts";

export const NO_CONTROLLER = "no-controller";

export function controllerFindings({ lease, clock }: Session): Finding[] {
  if (isLeaseLive(lease, clock.now())) return [];
  return [
    blocker(
      NO_CONTROLLER,
      "no lastcall controller is running, and only the controller drains nodes",
      "lastcall doctor",
    ),
  ];
}

export async function timingFindings(
  groupNames: readonly string[],
  { fleet, lease, clock }: Session,
): Promise<Finding[]> {
  const groups = await fleet.groupsNamed(groupNames);
  return [
    ...installationFindings(lease),
    ...calendarFindings(groups, defaultsOf(lease?.installation), CONTROLS.of(lease), clock.now()),
  ];
}

/** Replacements are taken to be like a node that their group has now. */
export function templateNodesOf(groups: readonly GroupSurvey[], otherwise: readonly NodeView[] = []): TemplateNode[] {
  return groups.flatMap(({ group, members }) => {
    const own = nodesOf(members);
    const models = own.length > 0 ? own : otherwise;
    const oneOfEachType = new Map(models.map((node) => [JSON.stringify(node.allocatable), node]));
    return [...oneOfEachType.values()].map((model) => templateNodeLike(model, group.zones));
  });
}

export function podCountsOf(byNode: ReadonlyMap<string, readonly PodView[]>): Map<string, number> {
  return new Map([...byNode].map(([name, all]) => [name, all.filter(isWorkload).length]));
}

export interface Move {
  groups: readonly GroupSurvey[];
  leaving: readonly Member[];
  templateNodes: readonly TemplateNode[];
  nodes: readonly NodeView[];
}

/** What would block or hurt the pods on the nodes that are to leave. */
export async function inspectPods(
  { groups, leaving, templateNodes, nodes }: Move,
  session: Session,
): Promise<{ findings: Finding[]; podCounts: Map<string, number> }> {
  if (leaving.length === 0) return { findings: [], podCounts: new Map() };
  const [byNode, { items: budgets }, listings, services] = await Promise.all([
    podsOn(nodesOf(leaving), session.cluster),
    session.cluster.budgets.list("cached"),
    session.fleet.groupsTagged(session.ownership.tag),
    // They serve only a warning, which is no reason to stop a rollout.
    session.cluster.servicesByNamespace().catch(() => new Map()),
  ]);
  const capsMs = new Map(
    groups.map(({ group, ourHooks }) => [
      group.name,
      earliest(ourHooks.filter(({ transition }) => transition === "terminate").map(({ capMs }) => capMs)),
    ]),
  );
  const bestEffort = new Set(groups.flatMap(({ group }) => (isBestEffortGroup(group) ? group.name : [])));
  const [policy, nowMs] = [installedPolicy(session.lease?.installation), session.clock.now()];
  const index = new BudgetIndex();
  for (const budget of budgets) index.add(budget);
  // The template nodes stand for all that the rollout's own ASGs launch.
  const byInstance = nodesByInstance(nodes);
  const others = listings
    .filter((listing) => !groups.some(({ group }) => group.name === listing.group.name))
    .map(({ group, instances }) => ({ group, members: membersOf(instances, byInstance) }));
  const facts = {
    ...{ policy, nowMs, templateNodes },
    outlook: presentOutlook(nodes, others, policy, nowMs),
    budgetsOf: (pod: PodView): BudgetView[] => index.of(pod),
    leaving: leaving.flatMap(({ node, instance: { groupName } }) => {
      const ofGroup = { isBestEffort: bestEffort.has(groupName), hookCapMs: capsMs.get(groupName) ?? Infinity };
      return node ? { node, pods: byNode.get(node.name) ?? [], ...ofGroup } : [];
    }),
  };
  const findings = await withAnswers(session.cluster, ({ ask }) => podFindings({ ...facts, ask }), throwUnlessDenied);
  const pods = [...byNode.values()].flat().filter(({ stopping }) => !stopping);
  return {
    findings: [...findings, ...annotationFindings(pods), ...preStopFindings(pods, services)],
    podCounts: podCountsOf(byNode),
  };
}
