import type { Member } from "../capacity.ts";
import { isStaying } from "../fleet.ts";
import { listOf } from "../text.ts";
import { formatTime, SECOND_MS } from "../time.ts";
import {
  awaitDisplaced,
  awaitWhole,
  changeTo,
  drainWait,
  isDrained,
  isTerminating,
  liftMarks,
  newState,
  record,
  request,
  restoreAndForget,
  withdrawDrains,
} from "./common-steps.ts";
import {
  act,
  type GroupScene,
  nodesOf,
  type Operation,
  type Patience,
  type Rollout,
  type Scene,
  type Step,
  together,
  wait,
} from "./scene.ts";
import { shareOf, sizeToHold } from "./sizing.ts";
import type { RolloutState } from "./state.ts";

export interface CutoverOptions extends Patience {
  id: string;
  from: readonly string[];
  size: number | undefined;
  soakMs: number;
  raisesMax: boolean;
  /** Go on even though a balancer would be left with no healthy target. */
  forces: boolean;
  aborts: boolean;
}

interface Sides {
  blues: readonly GroupScene[];
  greens: readonly GroupScene[];
  scene: Scene;
  options: CutoverOptions;
}

const STAGES = ["grow", "drain", "soak", "retire", "abort"] as const;
type Stage = (typeof STAGES)[number];

/** With ELB health checks, AWS would replace each blue instance as it left its balancers. */
const REPLACE_UNHEALTHY = "ReplaceUnhealthy";

/** A crash can leave the blue groups' tags at two stages. The later one was decided on. */
export function cutoverStage(blues: readonly GroupScene[]): Stage | undefined {
  return STAGES.findLast((stage) => blues.some(({ state }) => state?.stage === stage));
}

function advance({ blues }: Sides, change: Partial<RolloutState>): Operation[] {
  return blues.flatMap((blue) =>
    blue.state && blue.state.stage !== change.stage ? record(blue, { ...blue.state, ...change }) : [],
  );
}

function stayingIn(groups: readonly GroupScene[]): Member[] {
  return groups.flatMap(({ members }) => members.filter(({ instance }) => isStaying(instance)));
}

function enlarge(green: GroupScene, state: RolloutState, size: number, { raisesMax }: CutoverOptions): Step {
  const { name: groupName, desired, max } = green.group;
  if (size > max && !raisesMax) {
    return {
      kind: "halt",
      reason: `${groupName} needs ${size} nodes, but its maximum is ${max}; run again with --raise-max or --size`,
    };
  }
  const next = {
    ...state,
    desired: changeTo(size, desired, state.desired),
    ...(size > max && { max: changeTo(size, max, state.max) }),
  };
  return act("growing", record(green, next), {
    kind: "resize",
    groupName,
    sizes: { desired: size, ...(size > max && { max: size }) },
  });
}

function growOne(green: GroupScene, state: RolloutState, { blues, greens, scene, options }: Sides): Step {
  const { desired } = green.group;
  if (options.size !== undefined && desired < options.size) return enlarge(green, state, options.size, options);
  const keeps = request(nodesOf(stayingIn([green])), state.id, "keep");
  if (keeps.length > 0) return act("growing", ...keeps);
  const unwhole = awaitWhole("growing", green, scene, options);
  if (unwhole || options.size !== undefined) return unwhole ?? { kind: "done" };
  const { size, zones, isMeasured } = sizeToHold(green, shareOf(green, greens, nodesOf(stayingIn(blues))), scene.pods);
  // Green's machines may be far larger than blue's, so the first few are measured before the rest are asked for.
  const next = isMeasured ? size : Math.max(zones, 1);
  return next > desired ? enlarge(green, state, next, options) : { kind: "done" };
}

function awaitGreenTargets({ blues, scene, options }: Sides): Step | undefined {
  const blueIds = new Set(blues.flatMap(({ members }) => members.map(({ instance }) => instance.id)));
  const exposed = scene.balancers.find(({ targets }) => {
    const healthy = targets.filter(({ state }) => state === "healthy");
    return healthy.length > 0 && healthy.every(({ instanceId }) => blueIds.has(instanceId));
  });
  if (exposed === undefined || options.forces) return undefined;
  return wait(
    "growing",
    `${exposed.name} has no healthy target outside ${listOf(options.from)} (--force goes on regardless)`,
    options.joinTimeoutMs,
  );
}

function grow(sides: Sides): Step {
  const { blues, greens, scene, options } = sides;
  const tag = (groups: readonly GroupScene[], stage: RolloutState["stage"]): Operation[] =>
    groups.flatMap((group) => (group.state ? [] : record(group, newState("cutover", options.id, stage, scene.nowMs))));
  const tags = [...tag(blues, "grow"), ...tag(greens, "receive")];
  if (tags.length > 0) return act("growing", ...tags);
  const growth = together(greens.flatMap((green) => (green.state ? growOne(green, green.state, sides) : [])));
  if (growth.kind !== "done") return growth;
  return awaitGreenTargets(sides) ?? act("draining", ...advance(sides, { stage: "drain" }));
}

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
  const { blues, scene, options } = sides;
  const starts = advance(sides, { stage: "soak", soakAt: Math.ceil(scene.nowMs / SECOND_MS) });
  if (starts.length > 0) return act("soaking", ...starts);
  const endsAtMs = Math.max(...blues.map(({ state }) => state?.soakAt ?? 0)) * SECOND_MS + options.soakMs;
  const from = listOf(options.from);
  if (options.soakMs > 0 && scene.nowMs < endsAtMs)
    return wait("soaking", `${from} is empty but alive until ${formatTime(endsAtMs)}`);
  const question = `${from} is empty. Take it to 0/0/0? After this, --abort cannot bring it back.`;
  return { kind: "confirm", stage: "retiring", question, operations: advance(sides, { stage: "retire" }) };
}

function shrinkToNothing({ group, members }: GroupScene): Operation[] {
  const groupName = group.name;
  const instanceIds = members
    .filter(({ instance }) => instance.protectedFromScaleIn && isStaying(instance))
    .map(({ instance }) => instance.id);
  return [
    ...(instanceIds.length > 0 ? [{ kind: "unprotect", groupName, instanceIds } as const] : []),
    ...(group.max > 0 ? [{ kind: "resize", groupName, sizes: { min: 0, max: 0, desired: 0 } } as const] : []),
  ];
}

/** Green's tag goes before blue's, which says what stage this is. */
function releaseGreens(
  { greens, scene }: Sides,
  stage: "end" | "abort",
  forget: (green: GroupScene) => Operation[],
): Step | undefined {
  const green = greens.find(({ state }) => state !== undefined);
  if (green?.state === undefined) return undefined;
  const label = stage === "end" ? "finishing" : "aborting";
  if (green.state.stage !== stage) return act(label, record(green, { ...green.state, stage }));
  return liftMarks(label, green, scene) ?? act(label, ...forget(green));
}

function retire(sides: Sides): Step {
  const { blues, scene, options } = sides;
  if (options.aborts)
    return { kind: "halt", reason: `${listOf(options.from)} is already being terminated; run again without --abort` };
  const operations = [...advance(sides, { stage: "retire" }), ...blues.flatMap(shrinkToNothing)];
  if (operations.length > 0) return act("retiring", ...operations);
  const left = blues.flatMap(({ members }) =>
    members.filter(({ instance }) => isStaying(instance) || isTerminating(instance)),
  );
  if (left.length > 0) return drainWait("retiring", left, scene);
  // The new sizes are the point of a cutover, so only the suspension is undone.
  const forget = (group: GroupScene): Operation[] =>
    group.state ? restoreAndForget({ ...group, state: { ...group.state, max: undefined } }) : [];
  return (
    awaitDisplaced("retiring", scene, options) ??
    releaseGreens(sides, "end", forget) ??
    act("finishing", ...blues.flatMap(forget))
  );
}

function shrinkBack(green: GroupScene): Operation[] {
  const { group, state } = green;
  if (state?.desired?.set !== group.desired || group.desired <= group.min) return restoreAndForget(green);
  const desired = Math.max(state.desired.was, group.min);
  return [
    { kind: "resize", groupName: group.name, sizes: { desired } },
    ...restoreAndForget({ ...green, group: { ...group, desired } }),
  ];
}

/** Blue takes pods again before green gives any up. */
function abort(sides: Sides): Step {
  const { blues, greens, scene } = sides;
  const starts = advance(sides, { stage: "abort" });
  if (starts.length > 0) return act("aborting", ...starts);
  const lifting = blues
    .values()
    .map((blue) => liftMarks("aborting", blue, scene))
    .find(Boolean);
  if (lifting) return lifting;
  if (!scene.hasController && greens.some(({ state }) => state?.desired)) {
    return wait("aborting", "no lastcall controller is running to drain the nodes that were added");
  }
  const forgets = blues.flatMap((blue) => (blue.state ? restoreAndForget(blue) : []));
  return (
    releaseGreens(sides, "abort", shrinkBack) ?? (forgets.length > 0 ? act("aborting", ...forgets) : { kind: "done" })
  );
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
    onHalt: ({ groups }) => (cutoverStage(groups) === "drain" ? groups.flatMap(withdrawDrains) : []),
    nodesToInspect({ groups }: Pick<Scene, "groups">): ReturnType<typeof nodesOf> {
      const { greens } = split(groups);
      const isWhole = greens.every(
        ({ group, members }) => nodesOf(members).filter(({ ready }) => ready).length >= group.desired,
      );
      return cutoverStage(groups) === "grow" && options.size === undefined && isWhole ? nodesOf(stayingIn(groups)) : [];
    },
  };
}
