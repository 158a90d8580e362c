import type { Target } from "../model/fleet.ts";
import { listOf } from "../model/text.ts";
import { type Finding, warning } from "./findings.ts";

/** A target group's ARN ends in its name and a serial. A Classic balancer's id is its name. */
function nameOf(balancerId: string): string {
  return balancerId.split("/").at(-2) ?? balancerId;
}

/** For one balancer that is attached to the group. */
export function unusedTargets(groupName: string, balancerId: string, targets: readonly Target[]): Finding[] {
  const unused = new Set(targets.filter(({ state }) => state === "unused").map(({ instanceId }) => instanceId));
  if (unused.size === 0) return [];
  return [
    warning(
      "unused-target",
      `${nameOf(balancerId)} sends no traffic to ${listOf([...unused])} of ${groupName}, and the rollout does not wait for such a target to be healthy`,
      "check that a listener forwards to it, and that its load balancer has every zone of the ASG enabled",
    ),
  ];
}
