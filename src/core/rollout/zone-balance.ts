/**
 * When one zone of an ASG has two instances more than another, AWS launches an instance and terminates one of its own
 * choosing. A launch goes to an emptiest zone, so only lowering the desired capacity can bring that about.
 */
import type { Member } from "../model/capacity.ts";
import { isStaying } from "../model/fleet.ts";
import { countsByZone } from "./packing.ts";
import type { GroupSnapshot } from "./snapshot.ts";

export const AZ_REBALANCE = "AZRebalance";

export function zoneCounts({ group, members }: GroupSnapshot, without?: Member): Map<string, number> {
  const staying = members.filter((member) => isStaying(member.instance) && member !== without);
  return countsByZone(
    group.zones,
    staying.map(({ instance }) => instance.zone),
  );
}

/** Those of `members` that the group can shrink by without being rebalanced. */
export function removableAmong(members: readonly Member[], snapshot: GroupSnapshot): readonly Member[] {
  if (snapshot.group.suspended.includes(AZ_REBALANCE)) return members;
  const counts = zoneCounts(snapshot);
  const most = Math.max(...counts.values());
  // A zone that has been taken off the group is one that AWS wants empty.
  return members.filter(({ instance }) => (counts.get(instance.zone) ?? most) === most);
}
