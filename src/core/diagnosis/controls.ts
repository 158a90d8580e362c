import type { Pause } from "../controls/controls.ts";
import { activePauses, CONTROLS, pauseText } from "../controls/controls.ts";
import type { LaunchTarget } from "../model/fleet.ts";
import { DEFAULT_POLICY } from "../model/policy.ts";
import type { LeaseView } from "../model/ports.ts";
import { earliest, formatTime, SECOND_MS } from "../model/time.ts";
import { opensAtMs } from "../replacement/calendar.ts";
import { REPLACEMENTS } from "../replacement/record.ts";
import type { Defaults } from "../replacement/rules.ts";
import { rulesOf, TAG_FIX } from "../replacement/rules.ts";
import { outdatedAmong, presentAmong } from "../rollout/refresh-request.ts";
import type { GroupSurvey } from "../rollout/snapshot.ts";
import { nodesOf } from "../rollout/snapshot.ts";
import { unreadableRolloutOf } from "../rollout/state.ts";
import {
  causeBehind,
  type FailureSummary,
  overruleCommand,
  summaryOf,
  wayBackFrom,
  waysOutOf,
} from "../verdict/advice.ts";
import type { Brake } from "../verdict/brake.ts";
import { BRAKES, faultOf, needsPerson } from "../verdict/brake.ts";
import { concerns } from "../verdict/rollout-record.ts";
import type { Diagnosis, DiagnosisInput } from "./input.ts";
import { isInFocus } from "./input.ts";
import { secondsBetween } from "./status.ts";

/** Pauses, brakes and the replacement policy, as `status` and `why` tell of them. */

/** These shapes are the JSON output, which programs rely on: add fields, and change none. */
export interface PauseStatus {
  /** Null for the whole cluster. */
  node: string | null;
  since: string;
  until: string | null;
  reason: string | null;
}

export interface BrakeStatus extends FailureSummary {
  stage: string;
  since: string;
  workloads: { name: string; symptom: string }[];
}

export interface Upkeep {
  oldestNodeSeconds: number | null;
  maxNodeAgeSeconds: number | null;
  /** How many instances differ from what the ASG would launch now. Null if that could not be read. */
  outdated: number | null;
  /** Null with no window and no freeze. */
  window: { open: boolean; opensAt: string } | null;
  /** One sentence for each tag that cannot be read. */
  invalidTags: string[];
}

export function pauseStatus({ node, at, until, reason }: Pause): PauseStatus {
  return {
    node: node ?? null,
    since: formatTime(at),
    until: until === undefined ? null : formatTime(until),
    reason: reason ?? null,
  };
}

export function brakeStatus(brake: Brake, lease: LeaseView | undefined): BrakeStatus {
  const { stage, at, workloads } = brake;
  return {
    ...summaryOf(brake, causeBehind(brake, lease)),
    ...{ stage, since: formatTime(at) },
    workloads: workloads.map(({ name, symptom }) => ({ name, symptom })),
  };
}

export function upkeepOf(
  { group, members }: GroupSurvey,
  target: LaunchTarget | undefined,
  defaults: Defaults,
  nowMs: number,
): Upkeep {
  const rules = rulesOf(group, defaults);
  const { maxNodeAgeMs = Infinity, windows, freezes } = rules;
  const nodes = nodesOf(presentAmong(members));
  const atMs = opensAtMs(rules, nowMs);
  return {
    oldestNodeSeconds:
      nodes.length > 0 ? secondsBetween(earliest(nodes.map(({ createdAtMs }) => createdAtMs)), nowMs) : null,
    maxNodeAgeSeconds: maxNodeAgeMs === Infinity ? null : maxNodeAgeMs / SECOND_MS,
    outdated: target ? outdatedAmong(members, target).length : null,
    window: windows.length + freezes.length > 0 ? { open: atMs <= nowMs, opensAt: formatTime(atMs) } : null,
    invalidTags: rules.faults,
  };
}

export function resumeCommandFor({ node }: Pause): string {
  return node ? `lastcall resume ${node}` : "lastcall resume";
}

function brakeDiagnosis(brake: Brake, { lease }: DiagnosisInput): Diagnosis {
  const { group, stage, at, workloads } = brake;
  const cause = causeBehind(brake, lease);
  const { next } = wayBackFrom(brake, cause);
  const pod = workloads.find((each) => each.pod)?.pod;
  const isOutage = workloads.every(({ failsElsewhere }) => failsElsewhere);
  return {
    ...{ cause: "brake", group, sinceMs: at, next },
    chain: [
      stage === "stopped" ? "the brake has stopped the rollout" : "the rollout goes on, since --on-bad-image is alert",
      faultOf(brake),
      ...(isOutage
        ? ["new pods fail on the old nodes too, so the cause may lie elsewhere; the brake lifts when they recover"]
        : []),
    ],
    evidence: pod && `${pod} failed first: kubectl -n ${pod.replace("/", " events --for pod/")}`,
    advice: waysOutOf(brake, cause),
    otherwise: overruleCommand(brake),
  };
}

function tagDiagnoses({ group }: GroupSurvey): Diagnosis[] {
  return rulesOf(group, DEFAULT_POLICY).faults.map((fault) => ({
    cause: fault === unreadableRolloutOf(group) ? "rollout-halted" : "invalid-tag",
    ...{ group: group.name, chain: [fault], next: TAG_FIX },
  }));
}

/** What the controller's Lease and the ASGs' tags say of the ASGs and instances in question. */
export function controlDiagnoses(input: DiagnosisInput): Diagnosis[] {
  const { lease, groups, nowMs } = input;
  const members = new Map(groups.flatMap((survey) => survey.members).map((member) => [member.instance.id, member]));
  const isAskedAbout = (instanceId: string): boolean => members.has(instanceId) && isInFocus(instanceId, input);
  const pauses = activePauses(CONTROLS.of(lease), nowMs)
    .filter(({ instanceId }) => instanceId === undefined || isAskedAbout(instanceId))
    .map((pause): Diagnosis => {
      const { instanceId, node, at } = pause;
      return {
        cause: "paused",
        instanceId,
        node,
        sinceMs: at,
        chain: [pauseText(pause)],
        next: resumeCommandFor(pause),
      };
    });
  const brakes = BRAKES.of(lease).brakes.filter(
    (brake) => needsPerson(brake) && groups.some(({ group }) => concerns(brake, group.name)),
  );
  const passedOver = REPLACEMENTS.of(lease)
    .passedOver.filter(({ instanceId }) => isAskedAbout(instanceId))
    .map(({ instanceId, cause, reason, since }): Diagnosis => {
      const { instance, node } = members.get(instanceId) ?? {};
      const chain = [`the node is due for replacement (${cause}), but could not be drained now`, reason];
      return {
        cause: "passed-over",
        instanceId,
        group: instance?.groupName,
        node: node?.name,
        sinceMs: since,
        chain,
        next: `lastcall rotate ${instanceId} --dry-run`,
      };
    });
  return [
    ...brakes.map((brake) => brakeDiagnosis(brake, input)),
    ...pauses,
    ...passedOver,
    ...groups.flatMap(tagDiagnoses),
  ];
}
