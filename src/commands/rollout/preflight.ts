import { calendarFindings, installationFindings } from "../../core/checks/controls.ts";
import { blocker, type Finding } from "../../core/checks/findings.ts";
import { preStopFindings } from "../../core/checks/pre-stop.ts";
import { annotationFindings } from "../../core/checks/preflight-annotations.ts";
import { specFindings } from "../../core/checks/preflight-pods.ts";
import { CONTROLS } from "../../core/controls/controls.ts";
import { isWorkload } from "../../core/drain/verdict.ts";
import type { AppForecast } from "../../core/forecast/apps.ts";
import type { Estimate } from "../../core/forecast/estimate.ts";
import { isLeaseLive } from "../../core/leader/election.ts";
import type { PodView } from "../../core/model/cluster.ts";
import { defaultsOf } from "../../core/replacement/rules.ts";
import { type Course, estimate, foresee, likelyBalancerIds, type Move } from "../session/forecast.ts";
import type { Session } from "../session/session.ts";

export interface RolloutForecast {
  /** Worst first. */
  apps: AppForecast[];
  estimate: Estimate | null;
}

export const NO_CONTROLLER = "no-controller";

export function controllerFindings({ lease, clock }: Session): Finding[] {
  if (isLeaseLive(lease, clock.now())) return [];
  return [
    blocker(
      NO_CONTROLLER,
      "no lastcall controller is running, and only the controller drains nodes",
      "lastcall doctor",
    ),
  ];
}

export async function timingFindings(
  groupNames: readonly string[],
  { fleet, lease, clock }: Session,
): Promise<Finding[]> {
  const groups = await fleet.groupsNamed(groupNames);
  return [
    ...installationFindings(lease),
    ...calendarFindings(groups, defaultsOf(lease?.installation), CONTROLS.of(lease), clock.now()),
  ];
}

export function podCountsOf(byNode: ReadonlyMap<string, readonly PodView[]>): Map<string, number> {
  return new Map([...byNode].map(([name, all]) => [name, all.filter(isWorkload).length]));
}

/** What would become of the pods on the nodes that are to leave, and how long that would take. */
export async function inspectPods(
  move: Move,
  session: Session,
  course: Course,
): Promise<{ findings: Finding[]; podCounts: Map<string, number>; forecast?: RolloutForecast }> {
  if (move.leaving.length === 0) return { findings: [], podCounts: new Map() };
  const [{ leaving, findings, apps }, services, balancerIds] = await Promise.all([
    foresee(move, session),
    // They serve only a warning, which is no reason to stop a rollout.
    session.cluster.servicesByNamespace().catch(() => new Map()),
    likelyBalancerIds(session),
  ]);
  const pods = leaving.flatMap((each) => each.pods).filter(({ stopping }) => !stopping);
  return {
    findings: [...findings, ...specFindings(leaving), ...annotationFindings(pods), ...preStopFindings(pods, services)],
    podCounts: podCountsOf(new Map(leaving.map((each) => [each.node.name, each.pods]))),
    forecast: {
      apps: apps.map(({ forecast }) => forecast),
      estimate: (await estimate({ ...move, apps, balancerIds }, session, course)) ?? null,
    },
  };
}
