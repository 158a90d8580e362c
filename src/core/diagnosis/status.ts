import { type Progress, recordOf } from "../drain/record.ts";
import { capacityOf, type Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { type Hook, isRefreshActive, isRetained, transitionsAwaited } from "../model/fleet.ts";
import { takenAwayAtMs } from "../model/notices.ts";
import { earliest, formatDuration, formatTime, latest, SECOND_MS } from "../model/time.ts";
import type { GroupSurvey } from "../rollout/snapshot.ts";
import { PAUSE_PROCESS } from "../rollout/state.ts";
import { buildsText } from "../verdict/build.ts";
import { kindOf, type Verdict } from "../verdict/rollout-record.ts";

export interface ControllerPresence {
  running: boolean;
  /** Undefined if none has ever run. */
  lastSeenAtMs: number | undefined;
}

/** These shapes are the JSON output, which programs rely on: add fields, and change none. */
export interface GroupStatus {
  name: string;
  min: number;
  max: number;
  desired: number;
  ready: number;
  enrolled: boolean;
  rollout: RolloutStatus | null;
}

export interface RolloutStatus {
  kind: string;
  stage: string;
  percent: number | null;
  /** The old nodes that have gone, and those that are leaving or have yet to. */
  nodesDone: number;
  nodesLeft: number;
  /** These three are null until the controller has come to them. */
  verdict: Verdict | null;
  from: string | null;
  to: string | null;
}

type NodeCounts = Pick<RolloutStatus, "nodesDone" | "nodesLeft">;

export interface NodeStatus {
  node: string | null;
  instanceId: string;
  group: string | null;
  cause: string;
  /** `waiting` is a hook that no controller has recorded on a Node. */
  phase: string;
  blockers: Readonly<Progress["blockers"]>;
  waitingSeconds: number | null;
  deadline: string | null;
  secondsLeft: number | null;
}

export function secondsBetween(fromMs: number | undefined, toMs: number | undefined): number | null {
  return fromMs === undefined || toMs === undefined ? null : Math.max(0, Math.round((toMs - fromMs) / SECOND_MS));
}

export function formatSeconds(seconds: number): string {
  return seconds === 0 ? "0s" : formatDuration(seconds * SECOND_MS);
}

/** AWS calls a refresh `InProgress` however long it is suspended. */
function stageOf({ group, suspension }: GroupSurvey, status: string): string {
  if (!group.suspended.includes(PAUSE_PROCESS) || status === "Cancelling") return status;
  const stages: Record<string, string> = {
    ...{ "local-data": "held", "slow-rebuild": "held", held: "held" },
    ...{ canary: "canary", batch: "replace", rebuild: "replace" },
  };
  return stages[suspension?.reason ?? ""] ?? "suspended";
}

function rolloutStatus(survey: GroupSurvey, counts: NodeCounts): RolloutStatus | null {
  const { state, refresh, rollout } = survey;
  const record = rollout?.endedAt === undefined ? rollout : undefined;
  const judged = {
    ...counts,
    verdict: record?.verdict ?? null,
    from: buildsText(record?.from) ?? null,
    to: buildsText(record?.to) ?? null,
  };
  if (isRefreshActive(refresh))
    return {
      kind: "refresh",
      stage: stageOf(survey, refresh.status),
      percent: refresh.percentComplete ?? 0,
      ...judged,
    };
  if (state) return { kind: state.kind, stage: state.stage, percent: null, ...judged };
  if (record === undefined || record.cause === "scale-to-zero") return null;
  return {
    kind: kindOf(record),
    stage: record.cause === "refresh" ? (refresh?.status ?? "") : "replace",
    percent: null,
    ...judged,
  };
}

export function groupStatus(survey: GroupSurvey, counts: NodeCounts): GroupStatus {
  const { group, members, ourHooks } = survey;
  const { name, min, max, desired } = group;
  return {
    ...{ name, min, max, desired },
    ready: capacityOf(group, members).readyStaying,
    enrolled: ourHooks.some(({ transition }) => transition === "terminate"),
    rollout: rolloutStatus(survey, counts),
  };
}

export function isHeldForTermination({ instance }: Member): boolean {
  return transitionsAwaited(instance).join() === "terminate";
}

function leavesWithoutHook(node: NodeView | undefined): boolean {
  return node !== undefined && (recordOf(node)?.cause ?? "hook") !== "hook";
}

/** A Node whose instance is past its hook is only waiting to be deleted, and does not count. */
export function isLeaving(member: Member): boolean {
  return isHeldForTermination(member) || leavesWithoutHook(member.node);
}

export function looseLeavers(groups: readonly GroupSurvey[], nodes: readonly NodeView[]): NodeView[] {
  const known = new Set(groups.flatMap(({ members }) => members.map(({ instance }) => instance.id)));
  return nodes.filter((node) => !known.has(node.instanceId ?? "") && leavesWithoutHook(node));
}

/**
 * When the wait ends whatever is left on the node. With no controller to extend it, a hook lasts one timeout from its
 * last heartbeat, which may have come a quarter of a timeout before the controller was last seen.
 */
export function givesUpAtMs(
  node: NodeView | undefined,
  open: { hooks: readonly Hook[]; openedAtMs: number | undefined },
  { running, lastSeenAtMs }: ControllerPresence,
): number | undefined {
  const { hooks, openedAtMs } = open;
  const recordedMs = node && recordOf(node)?.progress?.deadline;
  if (hooks.length === 0) return recordedMs;
  if (openedAtMs === undefined) return running ? recordedMs : undefined;
  const hookEndsMs = hooks.map(({ timeoutMs, capMs }) => {
    const lastBeatMs = latest([openedAtMs, lastSeenAtMs && lastSeenAtMs - timeoutMs / 4]);
    return Math.min(openedAtMs + capMs, running ? Infinity : lastBeatMs + timeoutMs);
  });
  const interruption = node && recordOf(node)?.interruption;
  return earliest([
    ...hookEndsMs,
    running ? recordedMs : undefined,
    interruption && takenAwayAtMs({ kind: interruption.kind, atMs: interruption.at }),
  ]);
}

/** Our terminate hooks, if the instance waits on any hook. */
export function ourOpenHooks(member: Member, { ourHooks }: GroupSurvey): Hook[] {
  return isHeldForTermination(member) ? ourHooks.filter(({ transition }) => transition === "terminate") : [];
}

function nodeStatus(
  node: NodeView | undefined,
  hooks: readonly Hook[],
  controller: ControllerPresence,
  nowMs: number,
): NodeStatus {
  const record = node && recordOf(node);
  const { phase: recorded = "waiting", blockers = [], since } = record?.progress ?? {};
  // Its hook is open, and it takes pods again.
  const phase = recorded === "scheduled" && record?.cause === "hook" ? "held" : recorded;
  const deadlineMs = givesUpAtMs(node, { hooks, openedAtMs: record?.hookOpenedAt }, controller);
  return {
    ...{ node: node?.name ?? null, instanceId: node?.instanceId ?? "", group: null },
    ...{ cause: record?.cause ?? "hook", phase, blockers },
    waitingSeconds: secondsBetween(since, nowMs),
    deadline: deadlineMs === undefined ? null : formatTime(deadlineMs),
    secondsLeft: secondsBetween(nowMs, deadlineMs),
  };
}

/** Least time left first. */
export function leavingStatuses(
  groups: readonly GroupSurvey[],
  nodes: readonly NodeView[],
  controller: ControllerPresence,
  nowMs: number,
): NodeStatus[] {
  const inGroups = groups.flatMap((survey) =>
    survey.members.flatMap((member) => {
      const { instance, node } = member;
      if (!isRetained(instance) && !isLeaving(member)) return [];
      return {
        ...nodeStatus(node, ourOpenHooks(member, survey), controller, nowMs),
        ...{ instanceId: instance.id, group: instance.groupName },
        ...(isRetained(instance) && { phase: "retained", blockers: [], deadline: null, secondsLeft: null }),
      };
    }),
  );
  const all = [...inGroups, ...looseLeavers(groups, nodes).map((node) => nodeStatus(node, [], controller, nowMs))];
  return all.sort((a, b) => (a.secondsLeft ?? Number.MAX_SAFE_INTEGER) - (b.secondsLeft ?? Number.MAX_SAFE_INTEGER));
}
