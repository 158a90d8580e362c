import { GroupPools } from "../../aws/pools.ts";
import { blocker } from "../../core/checks/findings.ts";
import { headroom, suspensions, weighting } from "../../core/checks/preflight-groups.ts";
import { UsageError } from "../../core/model/errors.ts";
import type { GroupListing } from "../../core/model/fleet.ts";
import { shellWord } from "../../core/model/text.ts";
import type { GrowFlags } from "../cli/grow-flags.ts";
import { groupNames } from "../cli/values.ts";
import { findGroups } from "../session/find-groups.ts";
import { surveyGroups } from "../session/groups.ts";
import { refuseOtherRollouts } from "../session/other-rollouts.ts";
import { openSession } from "../session/session.ts";
import { itemsOf, pollIntervalMs, watchAll } from "../session/watch.ts";
import { type GrowTarget, wrongCluster } from "./grow-target.ts";

export async function openGroups(typed: ReadonlyMap<string, number>, flags: GrowFlags): Promise<GrowTarget> {
  const session = await openSession(flags);
  const nodes = await watchAll(session.cluster.nodes, session);
  const targets = new Map<string, number>();
  const listings: GroupListing[] = [];
  for (const [name, size] of typed) {
    for (const listing of await findGroups(groupNames(name), session)) {
      const earlier = targets.get(listing.group.name);
      if (earlier === undefined) listings.push(listing);
      else if (earlier !== size)
        throw new UsageError(`${listing.group.name} is given two sizes, ${earlier} and ${size}; keep one`);
      targets.set(listing.group.name, size);
    }
  }
  const groups = await surveyGroups(listings, itemsOf(nodes), session);
  refuseOtherRollouts(groups, "grow", false);

  const instanceIds = new Set(itemsOf(nodes).flatMap(({ instanceId }) => instanceId ?? []));
  const instances = [...listings, ...(await session.fleet.groupsTagged(session.ownership.tag))].flatMap(
    (listing) => listing.instances,
  );
  const isStranger = instanceIds.size > 0 && !instances.some(({ id }) => instanceIds.has(id));
  const pools = new GroupPools([...targets.keys()], flags.raiseMax, session);
  return {
    ...{ pools, targets, nodes, cluster: session.cluster, loop: session, current: (await pools.read()).pools },
    pollIntervalMs: (machines) => pollIntervalMs(flags.pollInterval, machines),
    findings: [
      ...(isStranger || (itemsOf(nodes).length > 0 && instanceIds.size === 0)
        ? [wrongCluster(`an ASG of ${session.clusterName}`)]
        : []),
      ...groups.flatMap((survey) => {
        const { name } = survey.group;
        const untagged = blocker(
          "not-enrolled",
          `${name} lacks this cluster's tag, so its machines may be another cluster's`,
          `lastcall enroll ${shellWord(name)}`,
        );
        return [
          ...(survey.isTagged ? [] : [untagged]),
          ...suspensions(survey, ["Launch"]),
          ...weighting(survey),
          ...(flags.raiseMax ? [] : headroom(survey, targets.get(name) ?? 0, "ask for fewer")),
        ];
      }),
    ],
  };
}
