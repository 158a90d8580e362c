import { capacityOf, type Member } from "./capacity.ts";
import type { NodeView } from "./cluster.ts";
import { recordOf } from "./drain/record.ts";
import { isRefreshActive, transitionsAwaited } from "./fleet.ts";
import type { GroupSurvey } from "./rollout/scene.ts";
import { formatTime, SECOND_MS } from "./time.ts";

/** These shapes are the JSON output, which programs rely on: add fields, and change none. */
export interface GroupStatus {
  name: string;
  min: number;
  max: number;
  desired: number;
  ready: number;
  enrolled: boolean;
  rollout: { kind: string; stage: string; percent: number | null } | null;
}

export interface NodeStatus {
  node: string | null;
  instanceId: string;
  group: string | null;
  cause: string;
  /** `waiting` is a hook that no controller has recorded on a Node. */
  phase: string;
  blockers: readonly { kind: string; text: string; pod?: string | undefined }[];
  waitingSeconds: number | null;
  deadline: string | null;
  secondsLeft: number | null;
}

export function secondsBetween(fromMs: number | undefined, toMs: number | undefined): number | null {
  return fromMs === undefined || toMs === undefined ? null : Math.max(0, Math.round((toMs - fromMs) / SECOND_MS));
}

export function groupStatus({ group, members, state, refresh, ourHooks }: GroupSurvey): GroupStatus {
  const { name, min, max, desired } = group;
  const native = isRefreshActive(refresh) && {
    kind: "refresh",
    stage: state?.stage ?? refresh.status,
    percent: refresh.percentComplete ?? 0,
  };
  return {
    ...{ name, min, max, desired },
    ready: capacityOf(group, members).readyStaying,
    enrolled: ourHooks.some(({ transition }) => transition === "terminate"),
    rollout: native || (state ? { kind: state.kind, stage: state.stage, percent: null } : null),
  };
}

function nodeStatus(
  instanceId: string,
  node: NodeView | undefined,
  group: string | undefined,
  nowMs: number,
): NodeStatus {
  const record = node && recordOf(node);
  const { phase = "waiting", blockers = [], since, deadline } = record?.progress ?? {};
  return {
    ...{ node: node?.name ?? null, instanceId, group: group ?? null, cause: record?.cause ?? "hook", phase, blockers },
    waitingSeconds: secondsBetween(since, nowMs),
    deadline: deadline === undefined ? null : formatTime(deadline),
    secondsLeft: secondsBetween(nowMs, deadline),
  };
}

export function isHeldForTermination({ instance }: Member): boolean {
  return transitionsAwaited(instance).join() === "terminate";
}

/** Least time left first. A Node whose instance is past its hook is only waiting to be deleted, and is left out. */
export function leavingStatuses(
  groups: readonly GroupSurvey[],
  nodes: readonly NodeView[],
  nowMs: number,
): NodeStatus[] {
  const members = groups.flatMap((group) => group.members);
  const inGroups = members.flatMap((member) => {
    const { instance, node } = member;
    const cause = node && recordOf(node)?.cause;
    const status = (): NodeStatus => nodeStatus(instance.id, node, instance.groupName, nowMs);
    if (instance.state === "Terminating:Retained")
      return { ...status(), phase: "retained", blockers: [], deadline: null, secondsLeft: null };
    return isHeldForTermination(member) || (cause !== undefined && cause !== "hook") ? status() : [];
  });
  const known = new Set(members.map(({ instance }) => instance.id));
  const loose = nodes.filter(
    (node) => !known.has(node.instanceId ?? "") && (recordOf(node)?.cause ?? "hook") !== "hook",
  );
  const all = [...inGroups, ...loose.map((node) => nodeStatus(node.instanceId ?? "", node, undefined, nowMs))];
  return all.sort((a, b) => (a.secondsLeft ?? Number.MAX_SAFE_INTEGER) - (b.secondsLeft ?? Number.MAX_SAFE_INTEGER));
}
