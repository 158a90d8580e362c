import { listOf } from "../model/text.ts";
import { SECOND_MS } from "../model/time.ts";
import { awaitDesiredCapacity, newState, record, request } from "./common-steps.ts";
import { advance, type CutoverOptions, type Sides, stayingIn } from "./cutover-sides.ts";
import { shareOf, sizeToAimAt, sizeToHold } from "./sizing.ts";
import { act, type GroupSnapshot, nodesOf, type Operation, type Step, together, wait } from "./snapshot.ts";
import { changeTo, isOnTheWay, type RolloutState, type SizeChange, sizeBeforeGrowth } from "./state.ts";

/** Records the size to grow to, and makes room for it. */
function aimAt(green: GroupSnapshot, state: RolloutState, size: number, { raisesMax }: CutoverOptions): Step {
  const { name: groupName, desired, max } = green.group;
  if (size > max && !raisesMax) {
    return {
      kind: "halt",
      reason: `${groupName} needs ${size} nodes, but its maximum is ${max}; run again with --raise-max or --size`,
    };
  }
  const next = {
    ...state,
    desired: { was: sizeBeforeGrowth(state.desired, desired) ?? desired, set: size, from: desired },
  };
  if (size <= max) return act("growing", record(green, next));
  const raise: Operation = { kind: "resize", groupName, sizes: { max: size } };
  return act("growing", record(green, { ...next, max: changeTo(size, max, state.max) }), raise);
}

function pursue(green: GroupSnapshot, state: RolloutState, { was, set }: SizeChange, options: CutoverOptions): Step {
  const { name, desired, max } = green.group;
  // A rerun may bring another --size, or find that the maximum was never raised.
  const size = Math.max(options.size ?? set, desired);
  if (size !== set || size > max) return aimAt(green, state, size, options);
  const onArrival = [record(green, { ...state, desired: { was, set } })];
  return { kind: "grow", stage: "growing", targets: new Map([[name, size]]), pace: options.pace, onArrival };
}

function growOne(green: GroupSnapshot, state: RolloutState, { blues, greens, snapshot, options, ask }: Sides): Step {
  const { desired, max } = green.group;
  const keeps = request(nodesOf(stayingIn([green])), state.id, "keep");
  if (keeps.length > 0) return act("growing", ...keeps);
  if (state.desired && isOnTheWay(state.desired, desired)) return pursue(green, state, state.desired, options);
  if (options.size !== undefined && desired < options.size) return aimAt(green, state, options.size, options);
  const shortfall = awaitDesiredCapacity("growing", green, snapshot, options);
  if (shortfall || options.size !== undefined) return shortfall ?? { kind: "done" };
  const need = sizeToHold(green, shareOf(green, greens, nodesOf(stayingIn(blues))), { ...snapshot, ask });
  // Green's machines may be far larger than blue's, so the first few are measured before the rest are asked for.
  const next = need.isMeasured ? sizeToAimAt(need, max, options.raisesMax) : Math.max(need.zones, 1);
  return next > desired ? aimAt(green, state, next, options) : { kind: "done" };
}

function awaitGreenTargets({ blues, snapshot, options }: Sides): Step | undefined {
  const blueIds = new Set(blues.flatMap(({ members }) => members.map(({ instance }) => instance.id)));
  const exposed = snapshot.balancers.find(({ targets }) => {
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
  const { blues, greens, snapshot, options } = sides;
  const tag = (groups: readonly GroupSnapshot[], stage: RolloutState["stage"], soak?: number): Operation[] =>
    groups.flatMap((group) =>
      group.state
        ? []
        : record(group, { ...newState("cutover", options.id, stage, snapshot.nowMs), ...(soak && { soak }) }),
    );
  const tags = [...tag(blues, "grow"), ...tag(greens, "receive", Math.ceil(options.soakMs / SECOND_MS))];
  if (tags.length > 0) return act("growing", ...tags);
  const growth = together(greens.flatMap((green) => (green.state ? growOne(green, green.state, sides) : [])));
  if (growth.kind !== "done") return growth;
  return awaitGreenTargets(sides) ?? act("draining", ...advance(sides.blues, { stage: "drain" }));
}
