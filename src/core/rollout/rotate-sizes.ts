/** How a rotation changes its group's size, and takes each change back. */
import type { Member } from "../model/capacity.ts";
import { isStaying } from "../model/fleet.ts";
import { SECOND_MS } from "../model/time.ts";
import { record } from "./common-steps.ts";
import { type RoomFacts, spareAmong } from "./rotate-room.ts";
import { act, type GroupSnapshot, type Operation, type Step } from "./snapshot.ts";
import { changeTo, type RolloutState } from "./state.ts";
import { removableAmong } from "./zone-balance.ts";

/**
 * AWS cannot change a size and a tag at once. So the tag says what is about to be done, and `settleDoubt` works out
 * after a crash whether it was.
 */
function journalled(
  group: GroupSnapshot,
  state: RolloutState,
  doing: NonNullable<RolloutState["doing"]>,
  operation: Operation,
): Operation[] {
  return [
    record(group, { ...state, doing }),
    operation,
    record(group, { ...state, extra: doing.extra, size: doing.to }),
  ];
}

/** If someone else has changed the size meanwhile, ours counts as not made. */
export function settleDoubt(snapshot: GroupSnapshot, { doing, ...state }: RolloutState): Operation | undefined {
  if (doing === undefined) return undefined;
  const ended = snapshot.members.find(({ instance }) => instance.id === doing.end)?.instance;
  const wasDone = doing.end === undefined ? snapshot.group.desired === doing.to : !ended || !isStaying(ended);
  return record(snapshot, wasDone ? { ...state, extra: doing.extra, size: doing.to } : state);
}

/** Whoever changes the desired capacity has said what it should be, so there is no longer anything to give back. */
export function yieldToOthers(snapshot: GroupSnapshot, { extra, size, ...state }: RolloutState): Operation | undefined {
  return extra && size !== snapshot.group.desired ? record(snapshot, state) : undefined;
}

export function addNodes(snapshot: GroupSnapshot, state: RolloutState, count: number, raisesMax: boolean): Step {
  const { name: groupName, desired, max } = snapshot.group;
  const to = desired + count;
  if (to > max && !raisesMax) {
    return {
      kind: "halt",
      reason: `${groupName} is at its maximum of ${max}; run again with --raise-max or --no-surge`,
    };
  }
  const next = to > max ? { ...state, max: changeTo(to, max, state.max) } : state;
  const resize: Operation = { kind: "resize", groupName, sizes: { desired: to, ...(to > max && { max: to }) } };
  return act("adding a node", ...journalled(snapshot, next, { to, extra: (state.extra ?? 0) + count }, resize));
}

/**
 * The extra capacity is carried from node to node, and given back with the last ones. A node that would leave its zone
 * short is replaced there instead, and a spare is given back afterwards.
 */
export function terminate(
  snapshot: GroupSnapshot,
  state: RolloutState,
  member: Member,
  extraAfter: number,
): Operation[] {
  const shrinks = (state.extra ?? 0) > extraAfter && removableAmong([member], snapshot).length > 0;
  if (shrinks) return shrinkBy(snapshot, state, member);
  return [{ kind: "terminate", instanceId: member.instance.id, capacity: "replace" }];
}

function shrinkBy(snapshot: GroupSnapshot, state: RolloutState, { instance }: Member): Operation[] {
  const { extra = 0 } = state;
  const instanceId = instance.id;
  const { desired, min } = snapshot.group;
  const [capacity, to] = desired > min ? (["shrink", desired - 1] as const) : (["replace", desired] as const);
  return journalled(
    snapshot,
    state,
    { end: instanceId, extra: extra - 1, to },
    { kind: "terminate", instanceId, capacity },
  );
}

/** Left to choose, AWS would end an old, loaded node. This ends one that the rotation added. */
export function giveBack(state: RolloutState, facts: RoomFacts): Operation[] {
  const { group: snapshot } = facts;
  const { name: groupName, desired, min } = snapshot.group;
  if (desired <= min) return [record(snapshot, { ...state, extra: 0 })];
  const staying = snapshot.members.filter(({ instance }) => isStaying(instance));
  const added = staying.filter(({ node }) => !node?.ready || node.createdAtMs >= state.at * SECOND_MS);
  const spare = spareAmong(added.length > 0 ? added : staying, facts);
  if (spare !== undefined && staying.length >= desired) return shrinkBy(snapshot, state, spare);
  return journalled(
    snapshot,
    state,
    { to: desired - 1, extra: (state.extra ?? 0) - 1 },
    { kind: "resize", groupName, sizes: { desired: desired - 1 } },
  );
}
