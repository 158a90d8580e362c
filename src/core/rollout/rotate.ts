import type { Member } from "../model/capacity.ts";
import type { PodView } from "../model/cluster.ts";
import { isStaying, isTerminating } from "../model/fleet.ts";
import type { Ask } from "../model/queries.ts";
import { plainText } from "../model/text.ts";
import { cleanUpNodes } from "./clean-up.ts";
import {
  awaitDesiredCapacity,
  awaitDisplaced,
  awaitRemoval,
  drainWait,
  isDrained,
  newState,
  owing,
  record,
  request,
  restoreAndForget,
  withdrawDrains,
} from "./common-steps.ts";
import { isInTheWay, settlesAll } from "./removal.ts";
import {
  chooseByRoom,
  lastResort,
  needsReplacementOf,
  plightOf,
  type RoomFacts,
  type Stranded,
} from "./rotate-room.ts";
import { addNodes, giveBack, settleDoubt, terminate, yieldToOthers } from "./rotate-sizes.ts";
import { runsOldKubelet, type Selection } from "./selection.ts";
import {
  act,
  type GroupSnapshot,
  nodesOf,
  type Operation,
  type Rollout,
  type RolloutSnapshot,
  type Step,
  type Timeouts,
  together,
  wait,
} from "./snapshot.ts";
import { isAddedSince, isWindingDown, REQUEST_ANNOTATION, type RolloutState, requestFormat, wantOf } from "./state.ts";

export interface RotateOptions extends Timeouts {
  id: string;
  /** What the selection matched when this process began. It counts only until the nodes have been annotated. */
  selected: ReadonlySet<string>;
  selection: Selection;
  /** Every instance that the groups had when this process began. */
  known: ReadonlySet<string>;
  /** In each group. */
  batch: number;
  isParallel: boolean;
  surges: boolean;
  raisesMax: boolean;
  aborts: boolean;
}

function isChosen({ node }: Member, state: RolloutState | undefined): boolean {
  const wants = wantOf(node, state);
  return wants === "outdated" || wants === "drain";
}

/** Nodes that serve nothing go first; then the oldest. */
export function inRotationOrder(members: readonly Member[]): Member[] {
  const rank = ({ node }: Member): number => (node?.ready ? node.createdAtMs : 0);
  return members.toSorted((a, b) => rank(a) - rank(b) || a.instance.id.localeCompare(b.instance.id));
}

/** No node's pods fit until AWS launches in the right zone. Each spare goes to an emptiest zone, so more get there. */
function makeRoom(
  stranded: readonly [Stranded, ...Stranded[]],
  state: RolloutState,
  facts: RoomFacts,
  options: RotateOptions,
): Step {
  const { name, desired, max, zones } = facts.group.group;
  const mayGrow = desired < max || options.raisesMax;
  // Zones in balance differ by one instance, so the last of them is reached within two rounds.
  if (mayGrow && (state.extra ?? 0) < options.batch + 2 * (zones.length - 1))
    return addNodes(facts.group, state, 1, options.raisesMax);
  const member = lastResort(stranded, facts);
  if (member) return act("draining", ...request(nodesOf([member]), state.id, "drain", true));
  const why = mayGrow
    ? `AWS has launched ${name}'s spare nodes elsewhere; add a node there, and run again`
    : `${name} is at its maximum of ${max}; run again with --raise-max`;
  return { kind: "halt", reason: `${plightOf(stranded[0])}, but ${why}` };
}

/** A drained node is kept as the displaced pods' way back, unless they wait for it to go or to be replaced. */
function endDrained(
  member: Member,
  state: RolloutState,
  extraAfter: number,
  facts: RoomFacts,
): Operation[] | undefined {
  const { group, snapshot, ask } = facts;
  if (snapshot.displaced.length === 0) return terminate(group, state, member, extraAfter);
  const drained = nodesOf(group.members).filter((node) => isDrained(node, snapshot.nowMs));
  const isBarred = (pod: PodView): boolean => isInTheWay(drained, pod, snapshot, ask);
  if (!settlesAll(snapshot, (pod) => isBarred(pod) || needsReplacementOf(member, pod, facts))) return undefined;
  const owed = owing(state, snapshot);
  return [
    record(group, owed),
    ...terminate(group, owed, member, settlesAll(snapshot, isBarred) ? extraAfter : Infinity),
  ];
}

function drainNext(
  waiting: readonly Member[],
  draining: readonly Member[],
  state: RolloutState,
  facts: RoomFacts,
  options: RotateOptions,
): Step | undefined {
  const busy = draining.length + facts.group.members.filter(({ instance }) => isTerminating(instance)).length;
  const { next, stranded } = chooseByRoom(waiting, draining, options.batch - busy, facts);
  if (next.length > 0) return act("draining", ...request(nodesOf(next), state.id, "drain"));
  const [first, ...others] = stranded;
  if (first === undefined || busy > 0) return undefined;
  if (options.surges) return makeRoom([first, ...others], state, facts, options);
  return act("draining", ...request(nodesOf([lastResort(stranded, facts) ?? first.member]), state.id, "drain"));
}

/**
 * A new node with the old kubelet shows that the group would only launch more of them. One from before this process
 * began may predate the fix, so it is replaced, and its successor is the test.
 */
function rejectOldKubelets(state: RolloutState, { group }: RoomFacts, options: RotateOptions): Step | undefined {
  const old = group.members.filter((member) => !isChosen(member, state) && runsOldKubelet(member, options.selection));
  const [proof] = nodesOf(old.filter(({ instance }) => !options.known.has(instance.id)));
  if (proof === undefined)
    return old.length > 0 ? act("selecting", ...request(nodesOf(old), state.id, "outdated")) : undefined;
  return {
    kind: "halt",
    reason: `${group.group.name} still launches kubelet ${plainText(proof.kubeletVersion)}, as on its new node ${proof.name}; give it a launch template with the new version, and run again`,
  };
}

/** The request is the only record that the node was selected, so the rotation would end without it. */
function haltOnUnreadableRequest(state: RolloutState, { members }: GroupSnapshot): Step | undefined {
  const old = nodesOf(members.filter((member) => isStaying(member.instance) && !isAddedSince(state, member)));
  const node = old.find(({ annotations }) => requestFormat.faultOf(annotations[REQUEST_ANNOTATION]));
  return (
    node && {
      kind: "halt",
      reason: `the annotation ${REQUEST_ANNOTATION} of ${node.name} cannot be read, so the node may have been selected; add --abort, and then start again`,
    }
  );
}

function replace(state: RolloutState, facts: RoomFacts, options: RotateOptions): Step {
  const { group, snapshot, ask } = facts;
  const { members } = group;
  const chosen = inRotationOrder(members.filter((member) => isChosen(member, state) && isStaying(member.instance)));
  const terminating = members.filter(({ instance }) => isTerminating(instance));
  const draining = chosen.filter(({ node }) => wantOf(node, state) === "drain");
  const isNew = (member: Member): boolean => !isChosen(member, state) && isAddedSince(state, member);
  const extraFor = (nodes: number): number => (options.surges ? Math.min(options.batch, nodes) : 0);

  const keeps = request(
    nodesOf(members.filter((member) => isNew(member) && isStaying(member.instance))),
    state.id,
    "keep",
  );
  if (keeps.length > 0) return act("adding a node", ...keeps);
  const lacking = extraFor(chosen.length) - (state.extra ?? 0);
  if (lacking > 0) return addNodes(group, state, lacking, options.raisesMax);

  const drained = draining.find(({ node }) => isDrained(node, snapshot.nowMs));
  // With no node added first, the drained node's replacement is the room that Pending pods are waiting for.
  const ending =
    drained &&
    (options.surges
      ? endDrained(drained, state, extraFor(chosen.length - 1), facts)
      : terminate(group, state, drained, 0));
  if (ending) return act("terminating", ...ending);
  const shortfall = awaitDesiredCapacity("adding a node", group, snapshot, options, isNew);
  const displaced = awaitDisplaced("draining", snapshot, options);
  if (displaced)
    return awaitRemoval("terminating", snapshot, ask) ?? (draining.length > 0 ? displaced : (shortfall ?? displaced));

  // No old node is drained onto a spare that has itself been rejected.
  const rejected = chosen.filter((member) => isAddedSince(state, member));
  const waiting = (rejected.length > 0 ? rejected : chosen).filter((member) => !draining.includes(member));
  const hasSlot = waiting.length > 0 && draining.length + terminating.length < options.batch;
  const next = hasSlot ? (shortfall ?? drainNext(waiting, draining, state, facts, options)) : undefined;
  if (next) return next;
  if (draining.length > 0) return drainWait("draining", draining, snapshot);
  if (terminating.length > 0) return drainWait("terminating", terminating, snapshot);
  // A spare goes here rather than at the end, so that its pods are waited for like any others.
  return (
    shortfall ?? returnSpare("finishing", state, facts) ?? act("finishing", record(group, { ...state, stage: "end" }))
  );
}

function returnSpare(stage: string, state: RolloutState, facts: RoomFacts): Step | undefined {
  if (!state.extra) return undefined;
  // With no controller, the spare's hook would run out and take its pods with it.
  if (!facts.snapshot.hasController) return wait(stage, "no lastcall controller is running to drain the spare node");
  return act(stage, ...giveBack(state, facts));
}

function windDown(state: RolloutState, facts: RoomFacts): Step {
  const { group, snapshot } = facts;
  const stage = state.stage === "abort" ? "aborting" : "finishing";
  const spares = group.members.filter((member) => isTerminating(member.instance) && isAddedSince(state, member));
  return (
    cleanUpNodes(stage, group, snapshot) ??
    returnSpare(stage, state, facts) ??
    (spares.length > 0 ? drainWait(stage, spares, snapshot) : act(stage, ...restoreAndForget(group)))
  );
}

function stepOf(state: RolloutState, facts: RoomFacts, options: RotateOptions): Step {
  const { group } = facts;
  const settled = settleDoubt(group, state) ?? yieldToOthers(group, state);
  if (settled) return act("checking sizes", settled);
  if (isWindingDown(state)) return windDown(state, facts);
  if (options.aborts) return act("aborting", record(group, { ...state, stage: "abort" }));
  if (state.stage !== "select")
    return (
      haltOnUnreadableRequest(state, group) ??
      rejectOldKubelets(state, facts, options) ??
      replace(state, facts, options)
    );
  const marks = request(
    nodesOf(group.members.filter(({ instance }) => options.selected.has(instance.id))),
    state.id,
    "outdated",
  );
  return act("selecting", ...(marks.length > 0 ? marks : [record(group, { ...state, stage: "replace" })]));
}

function hasBegun({ members }: GroupSnapshot, state: RolloutState): boolean {
  return !!state.extra || members.some(({ node }) => ["drain", "keep"].includes(wantOf(node, state) ?? ""));
}

/** Replaces the selected nodes, one group after another unless it is told otherwise. */
export function rotation(options: RotateOptions): Rollout {
  const isSelected = ({ instance, node }: Member): boolean =>
    options.selected.has(instance.id) && isStaying(instance) && node !== undefined;
  return {
    step(snapshot: RolloutSnapshot, ask: Ask): Step {
      const tagged = snapshot.groups.flatMap((group) => (group.state ? [{ group, state: group.state }] : []));
      // Every group is tagged and annotated before any node is replaced, so that no new node can be selected.
      const untagged = options.aborts
        ? []
        : snapshot.groups.filter(({ state, members }) => !state && members.some(isSelected));
      if (untagged.length > 0) {
        return act(
          "selecting",
          ...untagged.map((group) => record(group, newState("rotate", options.id, "select", snapshot.nowMs))),
        );
      }
      const stepIn = ({ group, state }: (typeof tagged)[number]): Step =>
        stepOf(state, { group, snapshot, ask }, options);
      const selecting = tagged.find(({ state }) => state.stage === "select");
      if (selecting) return stepIn(selecting);
      const active = tagged.filter(({ state }) => !isWindingDown(state));
      if (active.length === 0 || options.isParallel) return together((active.length > 0 ? active : tagged).map(stepIn));
      // A rerun may name the groups in another order.
      const begun = active.filter(({ group, state }) => hasBegun(group, state));
      return together([...begun, ...active].slice(0, 1).map(stepIn));
    },
    remaining: ({ groups }) =>
      groups.flatMap(({ members, state }) => members.filter((member) => isSelected(member) || isChosen(member, state)))
        .length,
    onHalt: ({ groups }) => groups.flatMap(withdrawDrains),
    nodesToInspect: () => [],
  };
}
