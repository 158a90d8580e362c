import { withAnswers } from "../../cache/sources.ts";
import { UserError } from "../../core/model/errors.ts";
import { countOf } from "../../core/model/text.ts";
import { formatDuration } from "../../core/model/time.ts";
import { removeLeftovers } from "../../core/rollout/clean-up.ts";
import { forgetHalt, recordHalt } from "../../core/rollout/halts.ts";
import { act, type Operation, type Rollout, type RolloutSnapshot, type Step } from "../../core/rollout/snapshot.ts";
import { faultOf } from "../../core/verdict/brake.ts";
import { stopsRolloutOf } from "../../core/verdict/brake-stages.ts";
import { sleep } from "../../runtime/clock.ts";
import { explain } from "../cli/advice.ts";
import type { Progress } from "../render/progress.ts";
import { hanging, paragraph } from "../render/terminal.ts";
import { refuseOtherRollouts } from "../session/other-rollouts.ts";
import { retryUntilDone, throwUnlessDenied } from "../session/retry.ts";
import type { Session } from "../session/session.ts";
import { pollIntervalMs } from "../session/watch.ts";
import { rolloutGrower } from "./growth.ts";
import type { RolloutObserver } from "./observer.ts";
import { operate } from "./operate.ts";

export type Outcome = { result: "done" | "interrupted" } | { result: "halted"; reason: string; advice: string[] };

function wayOnward({ isUndo }: Pick<Drive, "isUndo">): string {
  return isUndo ? "The same command resumes it." : "The same command resumes it; add --abort to undo it.";
}

export function haltLines(outcome: Outcome, job: Pick<Drive, "isUndo">): string[] {
  if (outcome.result !== "halted") return [paragraph(`Interrupted. ${wayOnward(job)}`)];
  return [hanging("Halted: ", outcome.reason, "red"), ...outcome.advice.map(paragraph)];
}

export interface Drive {
  rollout: Rollout;
  /** Undefined for one that ends any rollout, whoever's it is. */
  id: string | undefined;
  isUndo: boolean;
  groupNames: readonly string[];
  pollIntervalMs: number | undefined;
  /** For the whole of this run. */
  timeoutMs: number;
  roomTimeoutMs: number;
  progress: Progress;
  confirm(question: string): Promise<boolean>;
}

/** Looks, asks the rollout for its next step, takes it, and looks again. It keeps nothing that a rerun would miss. */
export async function drive(job: Drive, session: Session, observer: RolloutObserver): Promise<Outcome> {
  const { rollout, progress } = job;
  const { clock, signal } = session;
  const grower = rolloutGrower(job, session, observer);
  const endsAtMs = clock.now() + job.timeoutMs;
  let waiting: { subject: string; sinceMs: number } | undefined;
  let lastOperations = "";
  let remaining = "";
  /** Groups on which this process has seen the rollout's tag, and those that it has taken the tag off. */
  const tagged = new Set<string>();
  const released = new Set<string>();

  async function take(operations: readonly Operation[], snapshot: RolloutSnapshot): Promise<undefined> {
    for (const operation of operations) {
      if (operation.kind === "record" && operation.state === undefined) released.add(operation.groupName);
      if (!signal.aborted) await operate(operation, snapshot, session, observer);
    }
    return undefined;
  }

  async function halt(reason: string, snapshot: RolloutSnapshot): Promise<Outcome> {
    const operations = rollout.onHalt(snapshot);
    await take([...operations, ...recordHalt(snapshot, operations)], snapshot);
    return {
      result: "halted",
      reason,
      advice: [...(rollout.afterHalt?.(snapshot) ?? [wayOnward(job)]), "lastcall why may say more."],
    };
  }

  function rest({ groups }: RolloutSnapshot): Promise<void> {
    const intervalMs = pollIntervalMs(job.pollIntervalMs, groups.flatMap(({ members }) => members).length);
    return sleep(clock, Math.min(intervalMs, Math.max(endsAtMs - clock.now(), 0)), signal);
  }

  async function follow(step: Step, snapshot: RolloutSnapshot): Promise<Outcome | undefined> {
    if (step.kind === "done") return { result: "done" };
    if (step.kind === "halt") return halt(step.reason, snapshot);
    if (snapshot.nowMs >= endsAtMs) {
      const detail = step.kind === "wait" ? `: ${step.wait.text}` : "";
      return halt(`the --timeout of ${formatDuration(job.timeoutMs)} ran out (${step.stage})${detail}`, snapshot);
    }
    if (step.kind === "grow") {
      const growth = await grower.turn(step);
      if (growth?.result === "halted") return halt(growth.reason, snapshot);
      return growth && follow(act(step.stage, ...step.onArrival), snapshot);
    }
    progress.show({ stage: step.stage, remaining, waitingFor: step.kind === "wait" ? step.wait.text : undefined });
    if (step.kind === "wait") {
      const { lacksRoom, limit = lacksRoom && { subject: lacksRoom.subject, ms: job.roomTimeoutMs } } = step.wait;
      const { subject = "", ms: limitMs = Infinity } = limit ?? {};
      if (waiting?.subject !== subject) waiting = { subject, sinceMs: snapshot.nowMs };
      if (snapshot.nowMs >= waiting.sinceMs + limitMs)
        return halt(`after ${formatDuration(limitMs)}, ${(lacksRoom ?? step.wait).text}`, snapshot);
      await rest(snapshot);
      return undefined;
    }
    if (step.kind === "confirm") {
      progress.pause();
      if (!(await job.confirm(step.question))) {
        // The question may have stood for hours.
        const now = await observer.look(job.groupNames, rollout);
        await take(recordHalt(now, []), now);
        return { result: "halted", reason: "the last step was not confirmed", advice: [wayOnward(job)] };
      }
    }
    // The same step twice means that a read lagged behind a write. Asking faster would not help.
    const operations = JSON.stringify(step.operations);
    if (operations === lastOperations) await rest(snapshot);
    lastOperations = operations;
    return take(step.operations, snapshot);
  }

  /** To the rollout, a tag that an --abort elsewhere has removed looks like one that is yet to be written. */
  function refuseToStartOver({ groups }: RolloutSnapshot): void {
    for (const { group, state } of groups) {
      if (state !== undefined && state.kind !== "refresh") tagged.add(group.name);
      else if (tagged.has(group.name) && !released.has(group.name))
        throw new UserError(`someone else has ended the rollout of ${group.name}; see lastcall status`);
    }
  }

  async function turn(): Promise<Outcome | undefined> {
    const snapshot = await observer.look(job.groupNames, rollout);
    const underWay = snapshot.groups.filter(({ state }) => state !== undefined);
    if (job.id !== undefined) refuseOtherRollouts(underWay, job.id, job.isUndo);
    if (!job.isUndo) refuseToStartOver(snapshot);
    remaining = job.isUndo ? "" : `${countOf(rollout.remaining(snapshot), "node")} remaining`;
    const brake = snapshot.groups.find((group) => group.brake && stopsRolloutOf(group.brake, group))?.brake;
    if (brake && !job.isUndo) return halt(`the brake is on, since ${faultOf(brake)}`, snapshot);
    const resumptions = forgetHalt(snapshot);
    if (resumptions.length > 0) return follow(act("resuming", ...resumptions), snapshot);
    const step = await withAnswers(session.cluster, ({ ask }) => rollout.step(snapshot, ask), throwUnlessDenied);
    return follow(step.kind === "done" && job.isUndo ? (removeLeftovers(snapshot) ?? step) : step, snapshot);
  }

  function onRetry(error: unknown): void {
    grower.noteFailure(error);
    progress.show({ stage: "retrying", remaining, waitingFor: explain(error) });
  }

  try {
    return (await retryUntilDone(turn, onRetry, session)) ?? { result: "interrupted" };
  } finally {
    progress.pause();
  }
}
