/** The note in a rollout's tag that it has halted, which is how `why` and `doctor` know that it needs a person. */
import { recordOf } from "../drain/record.ts";
import type { Member } from "../model/capacity.ts";
import { formatDuration, latest, MINUTE_MS, SECOND_MS } from "../model/time.ts";
import { record } from "./common-steps.ts";
import type { GroupSnapshot, Operation, RolloutSnapshot } from "./snapshot.ts";

/** Longer than any wait of a running command's, at the defaults, in which no instance or drain moves. */
const LONGEST_STANDSTILL_MS = 30 * MINUTE_MS;

/** To follow `earlier`, which may itself rewrite a tag. A halted refresh keeps no tag. */
export function recordHalt({ groups }: RolloutSnapshot, earlier: readonly Operation[]): Operation[] {
  const rewritten = new Map(earlier.flatMap((each) => (each.kind === "record" ? [[each.groupName, each.state]] : [])));
  return groups.flatMap((snapshot) => {
    const { name } = snapshot.group;
    const state = rewritten.has(name) ? rewritten.get(name) : snapshot.state;
    return state && state.kind !== "refresh" ? record(snapshot, { ...state, halted: true }) : [];
  });
}

export function forgetHalt({ groups }: RolloutSnapshot): Operation[] {
  return groups.flatMap((group) => (group.state?.halted ? record(group, { ...group.state, halted: undefined }) : []));
}

function movedAtMs({ instance, node }: Member, nowMs: number): number | undefined {
  const progress = node && recordOf(node)?.progress;
  const isMoving = !instance.lifecycle.isAtRest || (progress !== undefined && progress.phase !== "drained");
  return isMoving ? nowMs : (progress?.since ?? node?.createdAtMs);
}

/** A command that was killed leaves no note. Its groups take turns, so they are judged together. */
export function whyNeedsPerson(
  { state }: GroupSnapshot,
  all: readonly GroupSnapshot[],
  nowMs: number,
): string | undefined {
  if (state === undefined || state.kind === "refresh") return undefined;
  if (state.halted) return `a ${state.kind} has halted at its ${state.stage} stage`;
  const groups = all.filter((group) => group.state?.id === state.id);
  if (groups.some((group) => group.state?.stage === "soak")) return undefined;
  const timesMs = groups.flatMap(({ members }) => members.map((member) => movedAtMs(member, nowMs)));
  const stillMs = nowMs - latest([state.at * SECOND_MS, ...timesMs]);
  if (stillMs < LONGEST_STANDSTILL_MS) return undefined;
  return `a ${state.kind} has stood at its ${state.stage} stage for ${formatDuration(stillMs)}`;
}
