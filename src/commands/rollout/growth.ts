import { GroupPools } from "../../aws/pools.ts";
import type { GrowStep } from "../../core/rollout/scene.ts";
import { type Grower, type Growth, growerOf } from "../growth/grower.ts";
import { actionText, progressOf } from "../growth/narration.ts";
import type { Progress } from "../render/progress.ts";
import type { Site } from "../site/site.ts";
import { pollIntervalMs } from "../site/watch.ts";
import type { Lookout } from "./lookout.ts";

export interface RolloutGrower extends Pick<Grower, "noteFailure"> {
  turn(step: GrowStep): Promise<Growth | undefined>;
}

/** `lastcall grow` a turn at a time, so that the rollout can shield new nodes, and notice an --abort, in between. */
export function rolloutGrower(
  job: { progress: Progress; pollIntervalMs: number | undefined },
  site: Site,
  { nodes }: Lookout,
): RolloutGrower {
  let current: { aim: string; grower: Grower } | undefined;

  function start({ stage, targets, pace }: GrowStep): Grower {
    return growerOf(
      {
        ...{ nodes, cluster: site.cluster, goal: { ...pace, targets }, watches: false },
        // The rollout raises a maximum itself, to record it first.
        pools: new GroupPools([...targets.keys()], false, site),
        pollIntervalMs: (machines) => pollIntervalMs(job.pollIntervalMs, machines),
        onPlan: (plan) => job.progress.show({ ...progressOf(plan), stage }),
        onAction: (action) => job.progress.note(actionText(action)),
      },
      site,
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
