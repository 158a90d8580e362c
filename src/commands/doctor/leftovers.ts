import { leftoverFindings } from "../../core/checks/leftovers.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import { hasRolloutTraces } from "../../core/rollout/clean-up.ts";
import type { GroupSurvey } from "../../core/rollout/snapshot.ts";
import { surveyGroups } from "../session/groups.ts";
import type { Session } from "../session/session.ts";
import type { CheckResult } from "./result.ts";

/** An ASG that has lost the cluster's tag is found through its marked nodes. */
export async function checkLeftovers(
  tagged: readonly GroupSurvey[],
  nodes: readonly NodeView[],
  session: Session,
): Promise<CheckResult> {
  const covered = new Set(tagged.flatMap(({ members }) => members.map(({ instance }) => instance.id)));
  const strayIds = nodes
    .filter(hasRolloutTraces)
    .flatMap(({ instanceId }) => (instanceId && !covered.has(instanceId) ? instanceId : []));
  const names = new Set((await session.fleet.instances(strayIds)).map(({ groupName }) => groupName));
  for (const { group } of tagged) names.delete(group.name);
  const listings = names.size > 0 ? await session.operations.listings([...names]) : [];
  const groups = [...tagged, ...(await surveyGroups(listings, nodes, session))];
  return { summary: "no rollout has halted or left marks", findings: leftoverFindings(groups, session.clock.now()) };
}
