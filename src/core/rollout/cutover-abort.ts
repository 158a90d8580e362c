import { type Member, unitsOf } from "../model/capacity.ts";
import { isTerminating } from "../model/fleet.ts";
import { countOf } from "../model/text.ts";
import { cleanUpNodes } from "./clean-up.ts";
import { awaitDesiredCapacity, drainWait, record, restoreAndForget } from "./common-steps.ts";
import { unprotect } from "./cutover-end.ts";
import { resumeReplacements } from "./cutover-processes.ts";
import { advance, firstOf, type Sides, stayingIn } from "./cutover-sides.ts";
import { awaitPassingChecks } from "./health-checks.ts";
import { act, type GroupSnapshot, type Step, wait } from "./snapshot.ts";
import { isAddedSince, isStillOurs, sizeBeforeGrowth } from "./state.ts";

const STAGE = "aborting";

/** Launches instances in place of those that were terminated early. */
function regrow({ group, state }: GroupSnapshot): Step | undefined {
  if (state?.had === undefined) return undefined;
  const [min, desired] = state.had;
  if (group.desired >= desired && group.min >= min) return undefined;
  const max = Math.max(desired, isStillOurs(state.max, group.max) ? state.max.was : group.max);
  const sizes = { min, max, desired: Math.max(desired, group.desired) };
  return act(STAGE, { kind: "resize", groupName: group.name, sizes });
}

/** The desired capacity to take green back to. Undefined if it is there, or if someone else has set it since. */
function sizeToShrinkTo({ group, state }: GroupSnapshot): number | undefined {
  const desired = Math.max(sizeBeforeGrowth(state?.desired, group.desired) ?? Infinity, group.min);
  return desired < group.desired ? desired : undefined;
}

function unlessForced(step: Step | undefined, { options }: Sides): Step | undefined {
  const hint = " (--force goes on regardless)";
  if (options.forces) return undefined;
  if (step?.kind === "wait") return { ...step, wait: { ...step.wait, text: step.wait.text + hint } };
  return step;
}

function restoreBlue(blue: GroupSnapshot, sides: Sides): Step | undefined {
  const { greens, snapshot, options } = sides;
  const awaitWhole = (): Step | undefined => awaitDesiredCapacity(STAGE, blue, snapshot, options);
  const isNeeded = greens.some((green) => sizeToShrinkTo(green) !== undefined);
  return (
    regrow(blue) ??
    unlessForced(awaitPassingChecks(STAGE, blue, snapshot, options), sides) ??
    resumeReplacements(STAGE, blue) ??
    (blue.state?.had ? awaitWhole() : isNeeded ? unlessForced(awaitWhole(), sides) : undefined)
  );
}

function addedTo({ members, state }: GroupSnapshot): Member[] {
  return members.filter((member) => isAddedSince(state, member));
}

function shrinkBack(green: GroupSnapshot): Step | undefined {
  const { group, state } = green;
  const desired = sizeToShrinkTo(green);
  if (state === undefined || desired === undefined) return undefined;
  return act(
    STAGE,
    ...unprotect(group.name, addedTo(green)),
    { kind: "resize", groupName: group.name, sizes: { desired } },
    record(green, { ...state, desired: { was: desired, set: desired } }),
  );
}

/** Green keeps its tag meanwhile, so that a rerun waits too. */
function awaitShrinking(green: GroupSnapshot, { snapshot, options }: Sides): Step | undefined {
  const { group, members, state } = green;
  if (state?.desired === undefined || group.desired > Math.max(state.desired.was, group.min)) return undefined;
  const surplus = unitsOf(stayingIn([green])) - group.desired;
  // An instance that was still Pending when green shrank enters service protected.
  const unprotections = surplus > 0 ? unprotect(group.name, addedTo(green)) : [];
  if (unprotections.length > 0) return act(STAGE, ...unprotections);
  const terminating = members.filter(({ instance }) => isTerminating(instance));
  if (terminating.length > 0) return drainWait(STAGE, terminating, snapshot);
  const text = `${group.name} has yet to terminate ${countOf(surplus, "instance")}`;
  return surplus > 0 ? wait(STAGE, text, options.joinTimeoutMs) : undefined;
}

/** Blue takes pods and traffic again before green gives any up. */
export function abort(sides: Sides): Step {
  const { blues, greens, snapshot } = sides;
  const enter = (group: GroupSnapshot): Step | undefined => {
    const starts = advance([group], { stage: "abort" });
    return starts.length > 0 ? act(STAGE, ...starts) : undefined;
  };
  const cleanUp = (group: GroupSnapshot): Step | undefined => cleanUpNodes(STAGE, group, snapshot);
  const restoring =
    firstOf(blues, enter) ??
    firstOf(blues, cleanUp) ??
    firstOf(blues, (blue) => restoreBlue(blue, sides)) ??
    firstOf(greens, enter) ??
    firstOf(greens, cleanUp);
  if (restoring) return restoring;
  if (!snapshot.hasController && greens.some((green) => sizeToShrinkTo(green) !== undefined))
    return wait(STAGE, "no lastcall controller is running to drain the nodes that were added");
  // Green's tag goes before blue's, which says what stage this is.
  const forgets = [...greens, ...blues].flatMap((group) => (group.state ? restoreAndForget(group) : []));
  return (
    firstOf(greens, shrinkBack) ??
    firstOf(greens, (green) => awaitShrinking(green, sides)) ??
    (forgets.length > 0 ? act(STAGE, ...forgets) : { kind: "done" })
  );
}
