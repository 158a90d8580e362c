/** A hook cannot be taken back, so whether a node could drain is settled before its hook opens. */

import { isBestEffortGroup } from "../drain/annotations.ts";
import type { PreviewFacts, Wait } from "../drain/preview.ts";
import { outlookAfter, previewDrain, withoutLookalikes } from "../drain/preview.ts";
import type { GroupState, Member } from "../model/capacity.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import { isStaying } from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import { isShiftedAway } from "../model/zonal-shift.ts";
import { countsByZone, emptiestZones } from "../rollout/packing.ts";
import { nodesOf } from "../rollout/snapshot.ts";
import { shapeLike } from "../scheduling/forecast.ts";

export interface ObstacleFacts extends Pick<PreviewFacts, "budgetsOf" | "outlook"> {
  ask: Ask;
  policy: Policy;
  nowMs: number;
}

export type Objection = { reason: string } | "pending" | undefined;

/** The node that the ASG would launch in its place, once for each zone that AWS may choose. */
function replacementsOf(node: NodeView, { group, members }: GroupState): NodeView[] {
  const others = members.filter((member) => member.node !== node && isStaying(member.instance));
  const counts = countsByZone(
    group.zones,
    others.map(({ instance }) => instance.zone),
  );
  // A label that was put on this node by hand will not be on the next.
  const type = members.find((member) => member.node === node)?.instance.type;
  const alike = nodesOf(others.filter((member) => member.instance.type === type && member.node?.ready));
  const [model = node] = alike.sort((a, b) => b.createdAtMs - a.createdAtMs);
  return emptiestZones(counts).map((zone) => shapeLike(model, `+${node.name} ${zone}`, zone));
}

/** Why the node could not be drained now, if it could not. */
export function objectionToReplacing({ instance, node }: Member, state: GroupState, facts: ObstacleFacts): Objection {
  const { budgetsOf, policy, nowMs } = facts;
  if (instance.protectedFromScaleIn) return { reason: "its instance is protected from scale-in" };
  if (node === undefined) return undefined;
  // Its traffic is to come back to it, and a node that replaced it now would be elsewhere or take no pods.
  if (isShiftedAway(node)) return { reason: "a zonal shift has moved traffic away from its zone" };
  let isPending = false;
  const ask: Ask = (name, ...args) => {
    const answer = facts.ask(name, ...args);
    isPending ||= answer === "pending";
    return answer;
  };
  const pods = ask("pods", { on: "node", nodeName: node.name });
  if (typeof pods === "string") return isPending ? "pending" : { reason: "its pods cannot be read" };
  const isBestEffort = isBestEffortGroup(state.group);
  const waits = replacementsOf(node, state).flatMap((replacement) => {
    const outlook = outlookAfter(facts.outlook, [node], [replacement], nowMs);
    return previewDrain({ node, pods, budgetsOf, outlook, isBestEffort }, policy, ask, nowMs).waits.map((wait) => ({
      ...wait,
      proviso: wait.blocker.kind === "room" ? `, if its replacement is launched in ${replacement.zone}` : "",
    }));
  });
  if (isPending) return "pending";
  const wait =
    waits.find(({ prospect }) => prospect === "held") ?? waits.find(({ prospect }) => prospect !== "operator");
  return wait && { reason: `it would be held: ${wait.blocker.text}${wait.proviso}` };
}

export interface RefreshFacts extends ObstacleFacts {
  /** By node name, for the nodes that the refresh would replace. */
  pods: ReadonlyMap<string, readonly PodView[]>;
  /** The refresh is the way out of a brake, whose failed pods keep their apps short. */
  isRemedy: boolean;
}

/** A refresh cannot pass a node over, so one that would be held keeps it from starting. A Job ends before its turn comes. */
export function objectionToRefreshing(
  leaving: readonly NodeView[],
  { group }: GroupState,
  { ask, budgetsOf, policy, nowMs, ...facts }: RefreshFacts,
): { node: NodeView; reason: string } | undefined {
  const models = new Map(leaving.map((node) => [JSON.stringify(node.allocatable), node]));
  const launched = [...models.values()].flatMap((model) =>
    group.zones.map((zone) => shapeLike(model, `+${model.name} ${zone}`, zone)),
  );
  const outlook = outlookAfter(facts.outlook, leaving, launched, nowMs);
  const isBestEffort = isBestEffortGroup(group);
  const counts = ({ blocker: { kind }, prospect }: Wait): boolean =>
    prospect === "held" && (facts.isRemedy ? kind === "local-data" : kind !== "held-job");
  const all = leaving.map((node) => ({
    node,
    pods: facts.pods.get(node.name) ?? [],
    budgetsOf,
    outlook,
    isBestEffort,
  }));
  // Every node is asked about, so that all the reads go out together.
  return withoutLookalikes(all).flatMap((each) => {
    const wait = previewDrain(each, policy, ask, nowMs).waits.find(counts);
    return wait ? { node: each.node, reason: `it would be held: ${wait.blocker.text}` } : [];
  })[0];
}
