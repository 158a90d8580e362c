import type { Member } from "../capacity.ts";
import { isStaying } from "../fleet.ts";
import type { Pace } from "../growth/standing.ts";
import { record } from "./common-steps.ts";
import type { GroupScene, Operation, Patience, Scene } from "./scene.ts";
import type { RolloutState } from "./state.ts";

export interface CutoverOptions extends Patience {
  id: string;
  from: readonly string[];
  size: number | undefined;
  pace: Pace;
  soakMs: number;
  raisesMax: boolean;
  /** Go on even though a balancer would be left with no healthy target. */
  forces: boolean;
  aborts: boolean;
}

export interface Sides {
  blues: readonly GroupScene[];
  greens: readonly GroupScene[];
  scene: Scene;
  options: CutoverOptions;
}

const STAGES = ["grow", "drain", "soak", "retire", "abort"] as const;
type Stage = (typeof STAGES)[number];

/** A crash can leave the blue groups' tags at two stages. The later one was decided on. */
export function cutoverStage(blues: readonly GroupScene[]): Stage | undefined {
  return STAGES.findLast((stage) => blues.some(({ state }) => state?.stage === stage));
}

export function advance({ blues }: Sides, change: Partial<RolloutState>): Operation[] {
  return blues.flatMap((blue) =>
    blue.state && blue.state.stage !== change.stage ? record(blue, { ...blue.state, ...change }) : [],
  );
}

export function stayingIn(groups: readonly GroupScene[]): Member[] {
  return groups.flatMap(({ members }) => members.filter(({ instance }) => isStaying(instance)));
}
