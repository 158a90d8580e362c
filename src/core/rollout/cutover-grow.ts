import { listOf } from "../text.ts";
import { awaitWhole, newState, record, request } from "./common-steps.ts";
import { advance, type CutoverOptions, type Sides, stayingIn } from "./cutover-sides.ts";
import { act, type GroupScene, nodesOf, type Operation, type Step, together, wait } from "./scene.ts";
import { shareOf, sizeToHold } from "./sizing.ts";
import { changeTo, type RolloutState } from "./state.ts";

function enlarge(green: GroupScene, state: RolloutState, size: number, { raisesMax }: CutoverOptions): Step {
  const { name: groupName, desired, max } = green.group;
  if (size > max && !raisesMax) {
    return {
      kind: "halt",
      reason: `${groupName} needs ${size} nodes, but its maximum is ${max}; run again with --raise-max or --size`,
    };
  }
  const change = changeTo(size, desired, state.desired);
  const next = { ...state, desired: change, ...(size > max && { max: changeTo(size, max, state.max) }) };
  const resize: Operation = { kind: "resize", groupName, sizes: { desired: size, ...(size > max && { max: size }) } };
  const confirmation =
    change.from === undefined ? [] : [record(green, { ...next, desired: { was: change.was, set: size } })];
  return act("growing", record(green, next), resize, ...confirmation);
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

export function grow(sides: Sides): Step {
  const { blues, greens, scene, options } = sides;
  const tag = (groups: readonly GroupScene[], stage: RolloutState["stage"]): Operation[] =>
    groups.flatMap((group) => (group.state ? [] : record(group, newState("cutover", options.id, stage, scene.nowMs))));
  const tags = [...tag(blues, "grow"), ...tag(greens, "receive")];
  if (tags.length > 0) return act("growing", ...tags);
  const growth = together(greens.flatMap((green) => (green.state ? growOne(green, green.state, sides) : [])));
  if (growth.kind !== "done") return growth;
  return awaitGreenTargets(sides) ?? act("draining", ...advance(sides, { stage: "drain" }));
}
