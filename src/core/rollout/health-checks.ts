/**
 * With ELB health checks, AWS would mark each blue instance Unhealthy as it left its load balancers. The mark stays, and
 * has the instance replaced as soon as `ReplaceUnhealthy` runs, so a cutover suspends the marking as well.
 */
import type { Member } from "../model/capacity.ts";
import { isInService } from "../model/fleet.ts";
import { awaitDesiredCapacity } from "./common-steps.ts";
import { theyAre } from "./members.ts";
import type { GroupSnapshot, RolloutSnapshot, Step, Timeouts } from "./snapshot.ts";
import { HEALTH_CHECK, suspendedBy } from "./state.ts";

const REPLACE_UNHEALTHY = "ReplaceUnhealthy";
export const HEALTH_PROCESSES = [HEALTH_CHECK, REPLACE_UNHEALTHY];

function isSound({ instance, node }: Member): boolean {
  return isInService(instance) && node?.ready === true;
}

/** Undefined once resuming would cost no instance that has a Ready node. */
export function awaitPassingChecks(
  stage: string,
  group: GroupSnapshot,
  snapshot: RolloutSnapshot,
  timeouts: Timeouts,
): Step | undefined {
  if (!suspendedBy(group.state).some((process) => HEALTH_PROCESSES.includes(process))) return undefined;
  const marked = group.members.filter((member) => isSound(member) && !member.instance.healthy);
  if (marked[0] === undefined) return awaitDesiredCapacity(stage, group, snapshot, timeouts, isSound);
  const fix = `aws autoscaling set-instance-health --health-status Healthy --instance-id ${marked[0].instance.id}`;
  return {
    kind: "halt",
    reason: `${theyAre(marked)} Ready but marked Unhealthy, and would be replaced as soon as ${REPLACE_UNHEALTHY} resumes; clear each mark as in: ${fix}`,
  };
}
