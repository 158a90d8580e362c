import type { Member } from "../capacity.ts";
import { isStaying } from "../fleet.ts";
import { listOf } from "../text.ts";
import { SECOND_MS } from "../time.ts";
import { awaitDisplaced, drainWait, isTerminating, liftMarks, record, restoreAndForget } from "./common-steps.ts";
import { advance, type Sides } from "./cutover-sides.ts";
import { act, type GroupScene, type Operation, type Step, wait } from "./scene.ts";
import { sizeBeforeGrowth } from "./state.ts";

function unprotect(groupName: string, members: readonly Member[]): Operation[] {
  const instanceIds = members
    .filter(({ instance }) => instance.protectedFromScaleIn && instance.state === "InService")
    .map(({ instance }) => instance.id);
  return instanceIds.length > 0 ? [{ kind: "unprotect", groupName, instanceIds }] : [];
}

function shrinkToNothing({ group, members }: GroupScene): Operation[] {
  const groupName = group.name;
  return [
    ...unprotect(groupName, members),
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

export function retire(sides: Sides): Step {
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
  const { group, members, state } = green;
  const was = sizeBeforeGrowth(state?.desired, group.desired);
  if (was === undefined || group.desired <= group.min) return restoreAndForget(green);
  const desired = Math.max(was, group.min);
  const added = members.filter(({ node }) => (node?.createdAtMs ?? Infinity) >= (state?.at ?? 0) * SECOND_MS);
  return [
    ...unprotect(group.name, added),
    { kind: "resize", groupName: group.name, sizes: { desired } },
    ...restoreAndForget({ ...green, group: { ...group, desired } }),
  ];
}

/** Blue takes pods again before green gives any up. */
export function abort(sides: Sides): Step {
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
