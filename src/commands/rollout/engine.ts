import { UserError } from "../../core/errors.ts";
import { act, type Operation, type Rollout, type Scene, type Step } from "../../core/rollout/scene.ts";
import { countOf } from "../../core/text.ts";
import { formatDuration } from "../../core/time.ts";
import { sleep } from "../../runtime/clock.ts";
import { explain } from "../cli/advice.ts";
import type { Progress } from "../render/progress.ts";
import type { Site } from "../site/site.ts";
import { pollIntervalMs } from "../site/watch.ts";
import { rolloutGrower } from "./growth.ts";
import type { Lookout } from "./lookout.ts";
import { operate } from "./operate.ts";
import { persist } from "./persist.ts";
import { refuseOtherRollouts } from "./preflight.ts";

export type Outcome = { result: "done" | "interrupted" } | { result: "halted"; reason: string; advice: string[] };

export const ONWARD = "The same command resumes it; add --abort to take it back.";

export interface Drive {
  rollout: Rollout;
  id: string;
  isUndo: boolean;
  groupNames: readonly string[];
  pollIntervalMs: number | undefined;
  progress: Progress;
  confirm(question: string): Promise<boolean>;
}

/** Looks, asks the rollout for its next step, takes it, and looks again. It keeps nothing that a rerun would miss. */
export async function drive(job: Drive, site: Site, lookout: Lookout): Promise<Outcome> {
  const { rollout, progress } = job;
  const { clock, signal } = site;
  const grower = rolloutGrower(job, site, lookout);
  let waiting: { subject: string; sinceMs: number } | undefined;
  let lastOperations = "";
  let remaining = "";
  /** Groups on which this process has seen the rollout's tag, and those that it has taken the tag off. */
  const tagged = new Set<string>();
  const released = new Set<string>();

  async function take(operations: readonly Operation[], scene: Scene): Promise<undefined> {
    for (const operation of operations) {
      if (operation.kind === "record" && operation.state === undefined) released.add(operation.groupName);
      if (!signal.aborted) await operate(operation, scene, site, lookout);
    }
    return undefined;
  }

  async function halt(reason: string, scene: Scene): Promise<Outcome> {
    await take(rollout.onHalt(scene), scene);
    return {
      result: "halted",
      reason,
      advice: [...(rollout.afterHalt?.(scene) ?? [ONWARD]), "lastcall why may say more."],
    };
  }

  function rest({ groups }: Scene): Promise<void> {
    return sleep(clock, pollIntervalMs(job.pollIntervalMs, groups.flatMap(({ members }) => members).length), signal);
  }

  async function follow(step: Step, scene: Scene): Promise<Outcome | undefined> {
    if (step.kind === "done") return { result: "done" };
    if (step.kind === "halt") return halt(step.reason, scene);
    if (step.kind === "grow") {
      const growth = await grower.turn(step);
      if (growth?.result === "halted") return halt(growth.reason, scene);
      return growth && follow(act(step.stage, ...step.onArrival), scene);
    }
    progress.show({ stage: step.stage, remaining, waitingFor: step.kind === "wait" ? step.wait.text : undefined });
    if (step.kind === "wait") {
      const { text, limit: { subject, ms: limitMs } = { subject: "", ms: Infinity } } = step.wait;
      if (waiting?.subject !== subject) waiting = { subject, sinceMs: scene.nowMs };
      if (scene.nowMs >= waiting.sinceMs + limitMs) return halt(`after ${formatDuration(limitMs)}, ${text}`, scene);
      await rest(scene);
      return undefined;
    }
    if (step.kind === "confirm") {
      progress.pause();
      if (!(await job.confirm(step.question)))
        return { result: "halted", reason: "the last step was not confirmed", advice: [ONWARD] };
    }
    // The same step twice means that a read lagged behind a write. Asking faster would not help.
    const operations = JSON.stringify(step.operations);
    if (operations === lastOperations) await rest(scene);
    lastOperations = operations;
    return take(step.operations, scene);
  }

  /** To the rollout, a tag that an --abort elsewhere has removed looks like one that is yet to be written. */
  function refuseToStartOver({ groups }: Scene): void {
    for (const { group, state } of groups) {
      if (state !== undefined && state.kind !== "refresh") tagged.add(group.name);
      else if (tagged.has(group.name) && !released.has(group.name))
        throw new UserError(`someone else has ended the rollout of ${group.name}; see lastcall status`);
    }
  }

  async function turn(): Promise<Outcome | undefined> {
    const scene = await lookout.look(job.groupNames, rollout);
    refuseOtherRollouts(
      scene.groups.filter(({ state }) => state !== undefined),
      job.id,
      job.isUndo,
    );
    if (!job.isUndo) refuseToStartOver(scene);
    remaining = job.isUndo ? "" : `${countOf(rollout.remaining(scene), "node")} remaining`;
    return follow(rollout.step(scene), scene);
  }

  function onRetry(error: unknown): void {
    grower.noteFailure(error);
    progress.show({ stage: "retrying", remaining, waitingFor: explain(error) });
  }

  try {
    return (await persist(turn, onRetry, site)) ?? { result: "interrupted" };
  } finally {
    progress.pause();
  }
}
