/** Reads what a forecast needs. It writes nothing. */

import { podsOn } from "../../cache/pods-on.ts";
import { type Decider, deciderOver } from "../../cache/sources.ts";
import type { Finding } from "../../core/checks/findings.ts";
import { UNCHECKED } from "../../core/checks/preflight-obstacles.ts";
import { type LeavingNode, type TemplateNode, templateNodeLike } from "../../core/checks/preflight-pods.ts";
import { isBestEffortGroup } from "../../core/drain/annotations.ts";
import { outlookAfter, presentOutlook, withoutLookalikes } from "../../core/drain/preview.ts";
import { type Forecasted, forecastApps } from "../../core/forecast/apps.ts";
import type { Batch, GroupTimes } from "../../core/forecast/batches.ts";
import { type Estimate, estimateOf } from "../../core/forecast/estimate.ts";
import { foreseeNode, movingApps } from "../../core/forecast/moves.ts";
import { shortageWithout } from "../../core/forecast/room.ts";
import { bootMsOf } from "../../core/forecast/times.ts";
import type { Member } from "../../core/model/capacity.ts";
import type { BudgetView, NodeView, PodView } from "../../core/model/cluster.ts";
import { installedPolicy } from "../../core/model/installation.ts";
import type { Cluster } from "../../core/model/ports.ts";
import { earliest, latest } from "../../core/model/time.ts";
import { idsOf } from "../../core/rollout/members.ts";
import { type GroupSurvey, nodesOf } from "../../core/rollout/snapshot.ts";
import { BudgetIndex } from "../../core/scheduling/budget-index.ts";
import { isNewIn } from "../../core/verdict/rollout-record.ts";
import { membersOf, nodesByInstance } from "./groups.ts";
import { throwUnlessDenied } from "./retry.ts";
import type { Session } from "./session.ts";

export interface Move {
  groups: readonly GroupSurvey[];
  leaving: readonly Member[];
  templateNodes: readonly TemplateNode[];
  nodes: readonly NodeView[];
  /** How many nodes are drained at once, if none is added first. */
  drainsFirst?: number | undefined;
  /** Why the nodes that it adds cannot hold all the pods. */
  shortage?: string | undefined;
  /** If the caller has had some of the same questions answered. */
  decide?: Decider;
}

export interface Foresight {
  leaving: LeavingNode[];
  findings: Finding[];
  apps: Forecasted[];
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

function leavingNodesOf({ groups, leaving }: Move, byNode: ReadonlyMap<string, readonly PodView[]>): LeavingNode[] {
  const ofGroups = new Map(
    groups.map(({ group, ourHooks }) => {
      const hookCapMs = earliest(
        ourHooks.map(({ transition, capMs }) => (transition === "terminate" ? capMs : undefined)),
      );
      return [group.name, { isBestEffort: isBestEffortGroup(group), hookCapMs }];
    }),
  );
  return leaving.flatMap(({ node, instance }) => {
    const ofGroup = ofGroups.get(instance.groupName);
    return node && ofGroup ? { node, pods: byNode.get(node.name) ?? [], ...ofGroup } : [];
  });
}

/** Asks the drain's planner about the leaving nodes. `readPods` may give a sample of their pods. */
export async function foresee(
  move: Move,
  session: Session,
  readPods: (nodes: readonly NodeView[], cluster: Cluster) => Promise<Map<string, PodView[]>> = podsOn,
): Promise<Foresight> {
  const { groups, templateNodes, nodes, drainsFirst = 0, shortage } = move;
  const { cluster, fleet, ownership, lease, clock } = session;
  const [byNode, { items: budgets }, listings, quotas] = await Promise.all([
    readPods(nodesOf(move.leaving), cluster),
    cluster.budgets.list("cached"),
    fleet.groupsTagged(ownership.tag),
    cluster.quotas().catch(throwUnlessDenied),
  ]);
  const [policy, nowMs] = [installedPolicy(lease?.installation), clock.now()];
  const index = new BudgetIndex();
  for (const budget of budgets) index.add(budget);
  const budgetsOf = (pod: PodView): BudgetView[] => index.of(pod);
  // The template nodes stand for all that the rollout's own ASGs launch.
  const byInstance = nodesByInstance(nodes);
  const others = listings
    .filter((listing) => !groups.some(({ group }) => group.name === listing.group.name))
    .map(({ group, instances }) => ({ group, members: membersOf(instances, byInstance) }));
  const present = presentOutlook(nodes, others, policy, nowMs);
  const outlook = outlookAfter(present, nodesOf(move.leaving), templateNodes.flat(), nowMs);

  const leaving = leavingNodesOf(move, byNode);
  const { decide = deciderOver(cluster, throwUnlessDenied) } = move;
  const foreseen = await Promise.all(
    withoutLookalikes(leaving).map((each) =>
      decide(({ ask }) => foreseeNode(each, { budgetsOf, outlook, templateNodes, policy, nowMs, ask })),
    ),
  );
  const moving = movingApps(
    foreseen.flatMap(({ moves }) => moves),
    new Map(leaving.map(({ node, pods }) => [node.name, pods])),
  );
  return {
    leaving,
    findings: [...foreseen.flatMap(({ findings }) => findings), ...(quotas ? [] : [UNCHECKED])],
    apps: forecastApps(moving, {
      quotas: quotas ?? [],
      shortage: shortage ? { text: shortage, nodesLost: 0 } : shortageWithout(drainsFirst, leaving),
    }),
  };
}

/** Each costs a call. */
const MOST_BALANCERS_READ = 50;

/** Those that a controller in the cluster may have registered the nodes with. Its names begin so. */
export async function likelyBalancerIds({ balancers }: Session): Promise<string[]> {
  const all = await balancers.list(() => undefined).catch(() => []);
  const likeliest = all.toSorted((a, b) => Number(b.name.startsWith("k8s-")) - Number(a.name.startsWith("k8s-")));
  return likeliest.slice(0, MOST_BALANCERS_READ).map(({ id }) => id);
}

/** Only an estimate is at stake, so what cannot be read is passed over. */
async function readGroupTimes(
  groups: readonly GroupSurvey[],
  otherBalancerIds: readonly string[],
  { fleet, balancers }: Session,
): Promise<(survey: GroupSurvey) => GroupTimes> {
  const members = groups.flatMap((survey) => survey.members);
  const ours = new Set(idsOf(members));
  async function readBalancer(id: string): Promise<{ id: string; instanceIds: Set<string>; delayMs: number }> {
    const instanceIds = new Set((await balancers.targets(id).catch(() => [])).map(({ instanceId }) => instanceId));
    return {
      id,
      instanceIds,
      delayMs: instanceIds.isDisjointFrom(ours) ? 0 : await balancers.drainDelayMs(id).catch(() => 0),
    };
  }
  const balancerIds = new Set([...groups.flatMap(({ group }) => group.balancerIds), ...otherBalancerIds]);
  const [launchesByGroup, read] = await Promise.all([
    Promise.all(groups.map(({ group }) => fleet.instanceLaunches(group.name).catch(() => ({})))),
    Promise.all([...balancerIds].map(readBalancer)),
  ]);
  const launches = Object.assign({}, ...launchesByGroup);
  return ({ group, members: own, hooks }) => {
    const holding = read.filter(({ instanceIds }) => own.some(({ instance }) => instanceIds.has(instance.id)));
    const longestMs = (some: typeof read): number => Math.max(0, latest(some.map(({ delayMs }) => delayMs)));
    return {
      bootMs: bootMsOf(nodesOf(own).length > 0 ? own : members, launches),
      launchedAtMs: latest(own.map(({ instance }) => launches[instance.id]?.atMs)),
      hasLaunchHook: hooks.some(({ transition }) => transition === "launch"),
      attachedDelayMs: longestMs(read.filter(({ id }) => group.balancerIds.includes(id))),
      delayMs: longestMs(holding),
    };
  };
}

/** The batches of a rollout, in lanes that run side by side. */
export type Course = (timesOf: (survey: GroupSurvey) => GroupTimes) => Batch[][];

export async function estimate(
  { groups, nodes, apps, balancerIds }: Move & Pick<Foresight, "apps"> & { balancerIds: readonly string[] },
  session: Session,
  course: Course,
): Promise<Estimate | undefined> {
  const lanes = course(await readGroupTimes(groups, balancerIds, session));
  const fresh = groups.flatMap(({ members, rollout }) =>
    rollout && rollout.endedAt === undefined ? members.filter((member) => isNewIn(rollout, member)) : [],
  );
  const newNodes = new Set(nodesOf(fresh).map(({ name }) => name));
  const policy = installedPolicy(session.lease?.installation);
  return estimateOf(lanes, { apps, policy, newNodes, nodeCount: nodes.length, nowMs: session.clock.now() });
}
