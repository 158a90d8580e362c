import type { Member } from "../model/capacity.ts";
import { isInService, isStaying, isTerminating } from "../model/fleet.ts";
import { listOf } from "../model/text.ts";
import { cleanUpNodes } from "./clean-up.ts";
import { awaitDisplaced, drainWait, record, restoreAndForget } from "./common-steps.ts";
import { advance, firstOf, type Sides } from "./cutover-sides.ts";
import { act, type GroupSnapshot, type Operation, type Step } from "./snapshot.ts";

export function unprotect(groupName: string, members: readonly Member[]): Operation[] {
  const instanceIds = members
    .filter(({ instance }) => instance.protectedFromScaleIn && isInService(instance))
    .map(({ instance }) => instance.id);
  return instanceIds.length > 0 ? [{ kind: "unprotect", groupName, instanceIds }] : [];
}

function shrinkToNothing({ group, members }: GroupSnapshot): Operation[] {
  const groupName = group.name;
  return [
    ...unprotect(groupName, members),
    ...(group.max > 0 ? [{ kind: "resize", groupName, sizes: { min: 0, max: 0, desired: 0 } } as const] : []),
  ];
}

/** Green's tag goes before blue's, which says what stage this is. */
function releaseGreens({ greens, snapshot }: Sides, forget: (green: GroupSnapshot) => Operation[]): Step | undefined {
  const green = greens.find(({ state }) => state !== undefined);
  if (green?.state === undefined) return undefined;
  if (green.state.stage !== "end") return act("finishing", record(green, { ...green.state, stage: "end" }));
  return cleanUpNodes("finishing", green, snapshot) ?? act("finishing", ...forget(green));
}

export function retire(sides: Sides): Step {
  const { blues, snapshot, options } = sides;
  if (options.aborts)
    return { kind: "halt", reason: `${listOf(options.from)} is already being terminated; run again without --abort` };
  const operations = [...advance(sides.blues, { stage: "retire" }), ...blues.flatMap(shrinkToNothing)];
  if (operations.length > 0) return act("retiring", ...operations);
  const left = blues.flatMap(({ members }) =>
    members.filter(({ instance }) => isStaying(instance) || isTerminating(instance)),
  );
  if (left.length > 0) return drainWait("retiring", left, snapshot);
  // The new sizes are the point of a cutover, so only the suspension is undone.
  const forget = (group: GroupSnapshot): Operation[] =>
    group.state ? restoreAndForget({ ...group, state: { ...group.state, max: undefined } }) : [];
  const forgets = blues.flatMap(forget);
  return (
    awaitDisplaced("retiring", snapshot, options) ??
    releaseGreens(sides, forget) ??
    firstOf(blues, (blue) => cleanUpNodes("finishing", blue, snapshot)) ??
    (forgets.length > 0 ? act("finishing", ...forgets) : { kind: "done" })
  );
}
