import { GroupPools } from "../../aws/pools.ts";
import { UsageError } from "../../core/errors.ts";
import { blocker } from "../../core/findings.ts";
import type { GroupListing } from "../../core/fleet.ts";
import { headroom, suspensions, weighting } from "../../core/rollout/preflight-groups.ts";
import { shellWord } from "../../core/text.ts";
import type { GrowFlags } from "../cli/grow-flags.ts";
import { groupNames } from "../cli/values.ts";
import { refuseOtherRollouts } from "../rollout/preflight.ts";
import { findGroups, surveyGroups } from "../site/groups.ts";
import { openSite } from "../site/site.ts";
import { itemsOf, pollIntervalMs, watchAll } from "../site/watch.ts";
import { type Ground, wrongCluster } from "./ground.ts";

export async function openGroups(typed: ReadonlyMap<string, number>, flags: GrowFlags): Promise<Ground> {
  const site = await openSite(flags);
  const nodes = await watchAll(site.cluster.nodes, site);
  const targets = new Map<string, number>();
  const listings: GroupListing[] = [];
  for (const [name, size] of typed) {
    for (const listing of await findGroups(groupNames(name), site)) {
      const earlier = targets.get(listing.group.name);
      if (earlier === undefined) listings.push(listing);
      else if (earlier !== size)
        throw new UsageError(`${listing.group.name} is given two sizes, ${earlier} and ${size}; keep one`);
      targets.set(listing.group.name, size);
    }
  }
  const groups = await surveyGroups(listings, itemsOf(nodes), site);
  refuseOtherRollouts(groups, "grow", false);

  const instanceIds = new Set(itemsOf(nodes).flatMap(({ instanceId }) => instanceId ?? []));
  const instances = [...listings, ...(await site.fleet.groupsTagged(site.ownership.tag))].flatMap(
    (listing) => listing.instances,
  );
  const isStranger = instanceIds.size > 0 && !instances.some(({ id }) => instanceIds.has(id));
  const pools = new GroupPools([...targets.keys()], flags.raiseMax, site);
  return {
    ...{ pools, targets, nodes, cluster: site.cluster, loop: site, current: (await pools.read()).pools },
    pollIntervalMs: (machines) => pollIntervalMs(flags.pollInterval, machines),
    findings: [
      ...(isStranger || (itemsOf(nodes).length > 0 && instanceIds.size === 0)
        ? [wrongCluster(`a group of ${site.clusterName}`)]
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
