import type { Pace } from "../growth/goal.ts";
import type { Member } from "../model/capacity.ts";
import { isStaying } from "../model/fleet.ts";
import type { Ask } from "../model/queries.ts";
import { record } from "./common-steps.ts";
import type { GroupSnapshot, Operation, RolloutSnapshot, Step, Timeouts } from "./snapshot.ts";
import type { RolloutState } from "./state.ts";

export interface CutoverOptions extends Timeouts {
  id: string;
  from: readonly string[];
  size: number | undefined;
  pace: Pace;
  soakMs: number;
  raisesMax: boolean;
  /** Go on even though a balancer would be left with no healthy target, or blue is not healthy again after an abort. */
  forces: boolean;
  aborts: boolean;
  /** Green is too small for the pods' spread to hold beside an empty blue node, so each goes before the next drains. */
  isOneByOne: boolean;
}

export interface Sides {
  blues: readonly GroupSnapshot[];
  greens: readonly GroupSnapshot[];
  snapshot: RolloutSnapshot;
  options: CutoverOptions;
  ask: Ask;
}

const STAGES = ["grow", "drain", "soak", "retire", "abort"] as const;
type Stage = (typeof STAGES)[number];

/** A crash can leave the blue groups' tags at two stages. The later one was decided on. */
export function cutoverStage(blues: readonly GroupSnapshot[]): Stage | undefined {
  return STAGES.findLast((stage) => blues.some(({ state }) => state?.stage === stage));
}

export function advance(groups: readonly GroupSnapshot[], change: Partial<RolloutState>): Operation[] {
  return groups.flatMap((group) =>
    group.state && group.state.stage !== change.stage ? record(group, { ...group.state, ...change }) : [],
  );
}

export function firstOf(
  groups: readonly GroupSnapshot[],
  step: (group: GroupSnapshot) => Step | undefined,
): Step | undefined {
  return groups.values().map(step).find(Boolean);
}

export function stayingIn(groups: readonly GroupSnapshot[]): Member[] {
  return groups.flatMap(({ members }) => members.filter(({ instance }) => isStaying(instance)));
}
