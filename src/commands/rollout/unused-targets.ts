import type { Finding } from "../../core/checks/findings.ts";
import { unusedTargets } from "../../core/checks/unused-targets.ts";
import { isStaying } from "../../core/model/fleet.ts";
import type { AwsSession } from "../session/session.ts";

/** Only a warning is at stake, so a balancer that cannot be read is passed over. */
export async function unusedTargetFindings(groupNames: readonly string[], session: AwsSession): Promise<Finding[]> {
  const listings = await session.operations.listings(groupNames).catch(() => []);
  const attachedIds = [...new Set(listings.flatMap(({ group }) => group.balancerIds))];
  const targets = await Promise.all(attachedIds.map((id) => session.balancers.targets(id).catch(() => [])));
  return listings.flatMap(({ group, instances }) => {
    const own = new Set(instances.filter(isStaying).map(({ id }) => id));
    return group.balancerIds.flatMap((id) =>
      unusedTargets(
        group.name,
        id,
        targets[attachedIds.indexOf(id)]?.filter(({ instanceId }) => own.has(instanceId)) ?? [],
      ),
    );
  });
}
