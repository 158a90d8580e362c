import { GroupPools } from "../../aws/pools.ts";
import type { GrowStep } from "../../core/rollout/snapshot.ts";
import { type Grower, type Growth, growerOf } from "../growth/grower.ts";
import { actionText, progressOf } from "../growth/progress-text.ts";
import type { Progress } from "../render/progress.ts";
import type { Session } from "../session/session.ts";
import { pollIntervalMs } from "../session/watch.ts";
import type { RolloutObserver } from "./observer.ts";

export interface RolloutGrower extends Pick<Grower, "noteFailure"> {
  turn(step: GrowStep): Promise<Growth | undefined>;
}

/** `lastcall grow` a turn at a time, so that the rollout can disable scale-down on new nodes and notice an --abort. */
export function rolloutGrower(
  job: { progress: Progress; pollIntervalMs: number | undefined },
  session: Session,
  { nodes }: RolloutObserver,
): RolloutGrower {
  let current: { aim: string; grower: Grower } | undefined;

  function start({ stage, targets, pace }: GrowStep): Grower {
    return growerOf(
      {
        ...{ nodes, cluster: session.cluster, goal: { ...pace, targets }, watches: false },
        // The rollout raises a maximum itself, to record it first.
        pools: new GroupPools([...targets.keys()], false, session),
        pollIntervalMs: (machines) => pollIntervalMs(job.pollIntervalMs, machines),
        onPlan: (plan) => job.progress.show({ ...progressOf(plan), stage }),
        onAction: (action) => job.progress.note(actionText(action)),
      },
      session,
    );
  }

  return {
    turn(step: GrowStep): Promise<Growth | undefined> {
      const aim = JSON.stringify([...step.targets]);
      if (current?.aim !== aim || current.grower.hasArrived()) current = { aim, grower: start(step) };
      return current.grower.turn();
    },
    noteFailure: (error) => current?.grower.noteFailure(error),
  };
}
