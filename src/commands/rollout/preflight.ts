import type { Member } from "../../core/capacity.ts";
import type { NodeView } from "../../core/cluster.ts";
import { isWorkload } from "../../core/drain/verdict.ts";
import { isLeaseLive } from "../../core/election.ts";
import { UserError } from "../../core/errors.ts";
import { blocker, type Finding } from "../../core/findings.ts";
import { isRefreshActive } from "../../core/fleet.ts";
import { DEFAULT_POLICY } from "../../core/policy.ts";
import { type Prospect, podFindings, prospectLike } from "../../core/rollout/preflight-pods.ts";
import { type GroupScene, type GroupSurvey, nodesOf } from "../../core/rollout/scene.ts";
import type { RolloutState } from "../../core/rollout/state.ts";
import { shellWord } from "../../core/text.ts";
import { earliest } from "../../core/time.ts";
import { podsOn, withReads } from "../site/pods.ts";
import type { Site } from "../site/site.ts";

export const NO_CONTROLLER = "no-controller";

export function controllerFindings({ lease, clock }: Site): Finding[] {
  if (isLeaseLive(lease, clock.now())) return [];
  return [
    blocker(
      NO_CONTROLLER,
      "no lastcall controller is running, and only the controller drains nodes",
      "lastcall doctor",
    ),
  ];
}

function wayOut({ kind }: RolloutState, name: string): string {
  if (kind === "cutover") return "that command and --abort";
  return kind === "rotate" ? `lastcall rotate --group ${name} --abort` : `lastcall refresh ${name} --abort`;
}

/** A refresh passes `id` "refresh", and may attach to one that is running. */
export function refuseOtherRollouts(groups: readonly GroupScene[], id: string, aborts: boolean): void {
  for (const { group, state, refresh } of groups) {
    const name = shellWord(group.name);
    if (state !== undefined && state.id !== id) {
      throw new UserError(
        `${group.name} is in the middle of another rollout (${state.kind}); run that command again to finish it, or take it back with ${wayOut(state, name)}`,
      );
    }
    if (state?.stage === "abort" && !aborts)
      throw new UserError(`the rollout of ${group.name} is being taken back; add --abort to finish that`);
    if (id !== "refresh" && state === undefined && isRefreshActive(refresh)) {
      throw new UserError(
        `${group.name} is in the middle of an instance refresh; follow it with lastcall refresh ${name}, or add --cancel to that`,
      );
    }
  }
}

/** Replacements are taken to be like a node that their group has now. */
export function prospectsOf(groups: readonly GroupSurvey[], otherwise: readonly NodeView[] = []): Prospect[] {
  return groups.flatMap(({ group, members }) => {
    const own = nodesOf(members);
    const models = own.length > 0 ? own : otherwise;
    const oneOfEachType = new Map(models.map((node) => [JSON.stringify(node.allocatable), node]));
    return [...oneOfEachType.values()].map((model) => prospectLike(model, group.zones));
  });
}

export interface Move {
  groups: readonly GroupSurvey[];
  leaving: readonly Member[];
  prospects: readonly Prospect[];
  nodes: readonly NodeView[];
}

/** What would block or hurt the pods on the nodes that are to leave. */
export async function inspectPods(
  { groups, leaving, prospects, nodes }: Move,
  site: Site,
): Promise<{ findings: Finding[]; podCounts: Map<string, number> }> {
  const [byNode, { items: budgets }] = await Promise.all([
    podsOn(nodesOf(leaving), site.cluster),
    site.cluster.budgets.list("cached"),
  ]);
  const capsMs = new Map(
    groups.map(({ group, ourHooks }) => [
      group.name,
      earliest(ourHooks.filter(({ transition }) => transition === "terminate").map(({ capMs }) => capMs)),
    ]),
  );
  const capByNode = new Map(leaving.map(({ node, instance }) => [node?.name, capsMs.get(instance.groupName)]));
  const facts = {
    budgets,
    prospects,
    pods: [...byNode.values()].flat().filter((pod) => isWorkload(pod) && !pod.stopping),
    stayingNodes: nodes.filter(({ name, ready, cordoned }) => ready && !cordoned && !byNode.has(name)),
    policy: site.lease?.installation ?? DEFAULT_POLICY,
  };
  const findings = await withReads(site.cluster, (reader) =>
    podFindings({
      ...facts,
      around: reader,
      volumePlacements: reader.volumePlacements,
      hookCapMs: (pod) => capByNode.get(pod.nodeName) ?? Infinity,
    }),
  );
  return { findings, podCounts: new Map([...byNode].map(([name, pods]) => [name, pods.filter(isWorkload).length])) };
}
