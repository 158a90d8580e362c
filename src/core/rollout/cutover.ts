import type { NodeView } from "../cluster.ts";
import { isStaying } from "../fleet.ts";
import { listOf } from "../text.ts";
import { formatTime, SECOND_MS } from "../time.ts";
import { awaitDisplaced, awaitWhole, drainWait, isDrained, record, request, withdrawDrains } from "./common-steps.ts";
import { abort, retire } from "./cutover-end.ts";
import { grow } from "./cutover-grow.ts";

import { advance, type CutoverOptions, cutoverStage, type Sides, stayingIn } from "./cutover-sides.ts";
import {
  act,
  type GroupScene,
  nodesOf,
  type Operation,
  type Rollout,
  type Scene,
  type Step,
  together,
  wait,
} from "./scene.ts";
import { changeTo } from "./state.ts";

/** With ELB health checks, AWS would replace each blue instance as it left its balancers. */
const REPLACE_UNHEALTHY = "ReplaceUnhealthy";

/** cluster-autoscaler passes over a group at its maximum, where it would wait on one that cannot launch. */
function stopGrowth(blue: GroupScene): Operation[] {
  const { group, state } = blue;
  if (state === undefined) return [];
  const groupName = group.name;
  if (group.max > group.desired) {
    const max = changeTo(group.desired, group.max, state.max);
    return [record(blue, { ...state, max }), { kind: "resize", groupName, sizes: { max: group.desired } }];
  }
  if (group.balancerIds.length === 0 || group.suspended.includes(REPLACE_UNHEALTHY)) return [];
  return [
    record(blue, { ...state, suspended: REPLACE_UNHEALTHY }),
    { kind: "suspend", groupName, process: REPLACE_UNHEALTHY },
  ];
}

/** Undefined once blue is empty. It runs through the soak as well, for late arrivals. */
function drain({ blues, scene, options }: Sides): Step | undefined {
  const stops = blues.flatMap(stopGrowth);
  if (stops.length > 0) return act("draining", ...stops);
  const members = stayingIn(blues).filter(({ node }) => node !== undefined);
  const requests = request(nodesOf(members), options.id, "drain");
  if (requests.length > 0) return act("draining", ...requests);
  const undrained = members.filter(({ node }) => !isDrained(node, scene.nowMs));
  return (
    awaitDisplaced("draining", scene, options) ??
    (undrained.length > 0 ? drainWait("draining", undrained, scene) : undefined)
  );
}

function soak(sides: Sides): Step {
  const { blues, greens, scene, options } = sides;
  const starts = advance(sides, { stage: "soak", soakAt: Math.ceil(scene.nowMs / SECOND_MS) });
  if (starts.length > 0) return act("soaking", ...starts);
  const endsAtMs = Math.max(...blues.map(({ state }) => state?.soakAt ?? 0)) * SECOND_MS + options.soakMs;
  const from = listOf(options.from);
  if (options.soakMs > 0 && scene.nowMs < endsAtMs)
    return wait("soaking", `${from} is empty but alive until ${formatTime(endsAtMs)}`);
  const unwhole = together(greens.flatMap((green) => awaitWhole("soaking", green, scene, options) ?? []));
  if (unwhole.kind !== "done") return unwhole;
  const question = `${from} is empty. Take it to 0/0/0? --abort cannot undo this.`;
  return { kind: "confirm", stage: "retiring", question, operations: advance(sides, { stage: "retire" }) };
}

export function isRetired({ group, members, state }: GroupScene): boolean {
  return state === undefined && group.max === 0 && !members.some(({ instance }) => isStaying(instance));
}

/** Blue/green: grow green, empty blue while it is still in service, then take blue to zero. */
export function cuttingOver(options: CutoverOptions): Rollout {
  const split = (groups: readonly GroupScene[]): Pick<Sides, "blues" | "greens"> => ({
    blues: groups.filter(({ group }) => options.from.includes(group.name)),
    greens: groups.filter(({ group }) => !options.from.includes(group.name)),
  });
  return {
    step(scene: Scene): Step {
      const sides = { ...split(scene.groups), scene, options };
      const stage = cutoverStage(sides.blues);
      if (stage === "retire") return retire(sides);
      if (stage === "abort" || options.aborts) return abort(sides);
      if (sides.blues.every(isRetired)) return { kind: "done" };
      if (stage === undefined || stage === "grow") return grow(sides);
      const laggards = advance(
        { ...sides, blues: sides.blues.filter(({ state }) => state?.stage === "grow") },
        { stage: "drain" },
      );
      return laggards.length > 0 ? act("draining", ...laggards) : (drain(sides) ?? soak(sides));
    },
    remaining({ groups, nowMs }: Scene): number {
      const { blues } = split(groups);
      const members = blues.flatMap((blue) => blue.members);
      return cutoverStage(blues) === "retire"
        ? members.length
        : members.filter(({ node }) => !isDrained(node, nowMs)).length;
    },
    onHalt(scene: Scene): Operation[] {
      const sides = { ...split(scene.groups), scene, options };
      if (cutoverStage(sides.blues) !== "drain") return [];
      // Blue takes pods again, and a rerun sizes green afresh.
      return [...advance(sides, { stage: "grow" }), ...sides.blues.flatMap(withdrawDrains)];
    },
    nodesToInspect({ groups }: Pick<Scene, "groups">): NodeView[] {
      const { greens } = split(groups);
      const isWhole = greens.every(
        ({ group, members }) => nodesOf(members).filter(({ ready }) => ready).length >= group.desired,
      );
      return cutoverStage(groups) === "grow" && options.size === undefined && isWhole ? nodesOf(stayingIn(groups)) : [];
    },
  };
}
