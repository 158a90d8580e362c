/** The scaling processes that would replace blue's instances while a cutover empties them. */
import { record, resumeProcesses } from "./common-steps.ts";
import { HEALTH_PROCESSES } from "./health-checks.ts";
import { act, type GroupSnapshot, type Operation, type Step } from "./snapshot.ts";
import { suspendedBy } from "./state.ts";
import { AZ_REBALANCE } from "./zone-balance.ts";

/** The tag is written first, so that a crash leaves no suspension that nobody would resume. */
export function suspendReplacements(blue: GroupSnapshot): Operation[] {
  const { group, state } = blue;
  const running = [
    ...(group.balancerIds.length > 0 ? HEALTH_PROCESSES : []),
    // Rebalancing launches past the maximum size.
    ...(group.zones.length > 1 ? [AZ_REBALANCE] : []),
  ].filter((process) => !group.suspended.includes(process));
  if (state === undefined || running.length === 0) return [];
  return [
    record(blue, { ...state, suspended: [...new Set([...suspendedBy(state), ...running])] }),
    ...running.map((process): Operation => ({ kind: "suspend", groupName: group.name, process })),
  ];
}

export function resumeReplacements(stage: string, blue: GroupSnapshot): Step | undefined {
  const resumes = resumeProcesses(blue);
  if (blue.state === undefined || resumes.length === 0) return undefined;
  return act(stage, ...resumes, record(blue, { ...blue.state, suspended: undefined }));
}
