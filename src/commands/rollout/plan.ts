import { type Finding, uniqueBySeverity, waiving } from "../../core/checks/findings.ts";
import type { Member } from "../../core/model/capacity.ts";
import type { Group } from "../../core/model/fleet.ts";
import type { Rollout, Timeouts } from "../../core/rollout/snapshot.ts";
import type { RolloutFlags } from "../cli/operator-flags.ts";
import { forecastLines } from "../render/forecast.ts";
import { findingLines, paragraph, table } from "../render/terminal.ts";
import type { Session } from "../session/session.ts";
import { controllerFindings, type RolloutForecast } from "./preflight.ts";

/** What a command proposes to do. The three rollouts differ only in how they arrive at one. */
export interface Proposal {
  command: "refresh" | "rotate" | "cutover";
  id: string;
  groupNames: readonly string[];
  /** `resume` is not stopped by blockers, since stopping half way is worse; `undo` needs no controller either. */
  mode: "start" | "resume" | "undo" | "nothing";
  /** An undo that has a goal of its own, so that `objection` and `epilogue` count. */
  isRollback?: boolean;
  summary: string;
  /** In order. */
  leaving: readonly Member[];
  podCounts: ReadonlyMap<string, number>;
  forecast?: RolloutForecast | undefined;
  findings: readonly Finding[];
  rollout: Rollout;
  /** Said after success, given the groups as they then are. */
  epilogue?(groups: readonly Group[]): string[];
  /** A reason why success would be a false report. */
  objection?(): Promise<string | undefined>;
}

const MOST_NODES_SHOWN = 20;
const MOST_FINDINGS_ALIKE = 5;

export interface RolloutPlan extends RolloutForecast {
  summary: string;
  nodes: { node: string | null; instanceId: string; group: string; zone: string; pods: number }[];
  findings: Finding[];
}

export function rolloutPlanOf(
  { summary, leaving, podCounts, forecast, findings, mode }: Proposal,
  { allow }: RolloutFlags,
  session: Session,
): RolloutPlan {
  const nodes = leaving.map(({ node, instance: { id, groupName, zone } }) => {
    return {
      node: node?.name ?? null,
      instanceId: id,
      group: groupName,
      zone,
      pods: podCounts.get(node?.name ?? "") ?? 0,
    };
  });
  return {
    summary,
    nodes,
    findings: uniqueBySeverity([
      ...(mode === "start" || mode === "resume" ? controllerFindings(session) : []),
      ...waiving(findings, allow),
    ]),
    ...(forecast ?? { apps: [], estimate: null }),
  };
}

function cappedFindingLines(findings: readonly Finding[]): string[] {
  return [...Map.groupBy(findings, ({ severity, code }) => `${severity} ${code}`)].flatMap(([kind, alike]) => {
    const rest = alike.length - MOST_FINDINGS_ALIKE;
    const more = `and ${rest} more like that (${kind}); --output json lists them all`;
    return [...findingLines(alike.slice(0, MOST_FINDINGS_ALIKE)), ...(rest > 0 ? [paragraph(more)] : [])];
  });
}

export function rolloutPlanLines({ summary, nodes, findings, apps, estimate }: RolloutPlan): string[] {
  const shown = nodes.slice(0, MOST_NODES_SHOWN);
  const rows = shown.map(({ node, instanceId, zone, pods }) => [node ?? "(no Node)", instanceId, zone, String(pods)]);
  return [
    paragraph(summary),
    ...(rows.length > 0 ? ["", table(["NODE", "INSTANCE", "ZONE", "PODS"], rows)] : []),
    ...(nodes.length > shown.length ? [`and ${nodes.length - shown.length} more; --output json lists them all`] : []),
    ...forecastLines(apps, estimate),
    ...(findings.length > 0 ? ["", ...cappedFindingLines(findings)] : []),
  ];
}

export function timeoutsOf({ joinTimeout, roomTimeout }: RolloutFlags): Timeouts {
  return { joinTimeoutMs: joinTimeout, roomTimeoutMs: roomTimeout };
}
