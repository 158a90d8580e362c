import { unitsOf } from "../model/capacity.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import { isStaying } from "../model/fleet.ts";
import type { Ask } from "../model/queries.ts";
import { listOf } from "../model/text.ts";
import { formatTime, SECOND_MS } from "../model/time.ts";
import {
  awaitDesiredCapacity,
  awaitDisplaced,
  awaitRemoval,
  drainWait,
  isDrained,
  owing,
  record,
  request,
  withdrawDrains,
} from "./common-steps.ts";
import { abort } from "./cutover-abort.ts";
import { retire } from "./cutover-end.ts";
import { grow } from "./cutover-grow.ts";
import { suspendReplacements } from "./cutover-processes.ts";
import { advance, type CutoverOptions, cutoverStage, type Sides, stayingIn } from "./cutover-sides.ts";
import { isInTheWay, settlesAll } from "./removal.ts";
import {
  act,
  type GroupSnapshot,
  nodesOf,
  type Operation,
  type Rollout,
  type RolloutSnapshot,
  type Step,
  together,
  wait,
} from "./snapshot.ts";
import { changeTo, wantOf } from "./state.ts";

/** cluster-autoscaler passes over a group at its maximum, where it would wait on one that cannot launch. */
function stopGrowth(blue: GroupSnapshot): Operation[] {
  const { group, state } = blue;
  if (state === undefined) return [];
  const groupName = group.name;
  if (group.max > group.desired) {
    const max = changeTo(group.desired, group.max, state.max);
    return [record(blue, { ...state, max }), { kind: "resize", groupName, sizes: { max: group.desired } }];
  }
  return suspendReplacements(blue);
}

function terminateDrained(blue: GroupSnapshot, snapshot: RolloutSnapshot): Operation[] {
  const { name: groupName, min, desired } = blue.group;
  const drained = stayingIn([blue]).filter(({ node }) => isDrained(node, snapshot.nowMs));
  if (blue.state === undefined || drained.length === 0) return [];
  const left = desired - unitsOf(drained);
  const capacity = left < 0 ? "replace" : "shrink";
  return [
    record(blue, { had: [min, desired], ...owing(blue.state, snapshot) }),
    ...(min > Math.max(left, 0) ? [{ kind: "resize", groupName, sizes: { min: Math.max(left, 0) } } as const] : []),
    ...drained.map(({ instance }) => ({ kind: "terminate", instanceId: instance.id, capacity }) as const),
  ];
}

/** Blue's emptied nodes are kept for --abort, unless they are the reason that the displaced pods cannot run. */
function clearTheWay(sides: Sides): Step | undefined {
  const { blues, snapshot, ask } = sides;
  const drained = nodesOf(stayingIn(blues)).filter((node) => isDrained(node, snapshot.nowMs));
  const blueNodes = nodesOf(blues.flatMap(({ members }) => members));
  const isBarred = (pod: PodView): boolean => isInTheWay(pod.unschedulable ? blueNodes : drained, pod, snapshot, ask);
  if (drained.length === 0 || !settlesAll(snapshot, isBarred)) return undefined;
  return endDrained(drained, `Pod ${snapshot.displaced[0]?.pod} cannot run`, sides);
}

/** It asks only the first time. */
function endDrained(drained: readonly NodeView[], plight: string, { blues, snapshot }: Sides): Step {
  const operations = blues.flatMap((blue) => terminateDrained(blue, snapshot));
  if (blues.some(({ state }) => state?.had)) return act("draining", ...operations);
  const names = listOf(drained.map(({ name }) => name));
  const question = `${plight} until drained nodes are gone. Terminate ${names} now, and others as needed? --abort would launch new instances in their place.`;
  return { kind: "confirm", stage: "draining", question, operations };
}

/** Undefined while a node is draining, and once none is left to start. */
function drainNextOne(sides: Sides): Step | undefined {
  const { blues, snapshot, options } = sides;
  const staying = nodesOf(stayingIn(blues));
  const asked = snapshot.nodes.filter((node) => blues.some(({ state }) => wantOf(node, state) === "drain"));
  const next = staying.find((node) => !asked.includes(node));
  if (next === undefined || snapshot.displaced.length > 0) return undefined;
  if (asked[0] === undefined) return act("draining", ...request([next], options.id, "drain"));
  const drained = staying.filter((node) => isDrained(node, snapshot.nowMs));
  if (drained.length > 0) return endDrained(drained, "The next node's pods cannot run", sides);
  if (staying.some((node) => asked.includes(node))) return undefined;
  return wait("draining", `Node ${asked[0].name} has yet to be removed`, options.joinTimeoutMs);
}

/** Undefined once blue is empty. It runs through the soak as well, for late arrivals. */
function drain(sides: Sides): Step | undefined {
  const { blues, snapshot, options, ask } = sides;
  const stops = blues.flatMap(stopGrowth);
  if (stops.length > 0) return act("draining", ...stops);
  const members = stayingIn(blues).filter(({ node }) => node !== undefined);
  const requests = options.isOneByOne ? [] : request(nodesOf(members), options.id, "drain");
  if (requests.length > 0) return act("draining", ...requests);
  const undrained = members.filter(({ node }) => !isDrained(node, snapshot.nowMs));
  return (
    (options.isOneByOne ? drainNextOne(sides) : undefined) ??
    clearTheWay(sides) ??
    awaitRemoval("draining", snapshot, ask) ??
    awaitDisplaced("draining", snapshot, options) ??
    (undrained.length > 0 ? drainWait("draining", undrained, snapshot) : undefined)
  );
}

function soak(sides: Sides): Step {
  const { blues, greens, snapshot, options } = sides;
  const starts = advance(sides.blues, { stage: "soak", soakAt: Math.ceil(snapshot.nowMs / SECOND_MS) });
  if (starts.length > 0) return act("soaking", ...starts);
  const endsAtMs = Math.max(...blues.map(({ state }) => state?.soakAt ?? 0)) * SECOND_MS + options.soakMs;
  const from = listOf(options.from);
  const isGone = stayingIn(blues).length === 0 && blues.some(({ state }) => state?.had);
  if (options.soakMs > 0 && snapshot.nowMs < endsAtMs && !isGone)
    return wait("soaking", `${from} is drained, and keeps its instances until ${formatTime(endsAtMs)}`);
  const shortfall = together(
    greens.flatMap((green) => awaitDesiredCapacity("soaking", green, snapshot, options) ?? []),
  );
  if (shortfall.kind !== "done") return shortfall;
  const question = `${from} is drained. Set its min, max and desired capacity to 0? --abort cannot undo this.`;
  return { kind: "confirm", stage: "retiring", question, operations: advance(sides.blues, { stage: "retire" }) };
}

export function isRetired({ group, members, state }: GroupSnapshot): boolean {
  return state === undefined && group.max === 0 && !members.some(({ instance }) => isStaying(instance));
}

/** Blue/green: grow green, empty blue while it is still in service, then take blue to zero. */
export function cuttingOver(options: CutoverOptions): Rollout {
  const split = (groups: readonly GroupSnapshot[]): Pick<Sides, "blues" | "greens"> => ({
    blues: groups.filter(({ group }) => options.from.includes(group.name)),
    greens: groups.filter(({ group }) => !options.from.includes(group.name)),
  });
  return {
    step(snapshot: RolloutSnapshot, ask: Ask): Step {
      const sides = { ...split(snapshot.groups), snapshot, options, ask };
      const stage = cutoverStage(sides.blues);
      if (stage === "retire") return retire(sides);
      if (stage === "abort" || options.aborts) return abort(sides);
      if (sides.blues.every(isRetired)) return retire(sides);
      if (stage === undefined || stage === "grow") return grow(sides);
      const laggards = advance(
        sides.blues.filter(({ state }) => state?.stage === "grow"),
        { stage: "drain" },
      );
      return laggards.length > 0 ? act("draining", ...laggards) : (drain(sides) ?? soak(sides));
    },
    remaining({ groups, nowMs }: RolloutSnapshot): number {
      const { blues } = split(groups);
      const members = blues.flatMap((blue) => blue.members);
      return cutoverStage(blues) === "retire"
        ? members.length
        : members.filter(({ node }) => !isDrained(node, nowMs)).length;
    },
    onHalt(snapshot: RolloutSnapshot): Operation[] {
      const sides = { ...split(snapshot.groups), snapshot, options };
      if (cutoverStage(sides.blues) !== "drain") return [];
      // Blue takes pods again, and a rerun sizes green afresh.
      return [...advance(sides.blues, { stage: "grow" }), ...sides.blues.flatMap(withdrawDrains)];
    },
    nodesToInspect({ groups }: Pick<RolloutSnapshot, "groups">): NodeView[] {
      const { greens } = split(groups);
      const isWhole = greens.every(
        ({ group, members }) => nodesOf(members).filter(({ ready }) => ready).length >= group.desired,
      );
      return cutoverStage(groups) === "grow" && options.size === undefined && isWhole ? nodesOf(stayingIn(groups)) : [];
    },
  };
}
