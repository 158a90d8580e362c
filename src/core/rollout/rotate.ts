import type { Member } from "../capacity.ts";
import { isStaying } from "../fleet.ts";
import { SECOND_MS } from "../time.ts";
import {
  awaitDisplaced,
  awaitWhole,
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
  wait,
} from "./scene.ts";
import { changeTo, isWindingDown, type RolloutState, wantOf } from "./state.ts";

export interface RotateOptions extends Patience {
  id: string;
  /** What the selection matched when this process began. It counts only until the nodes have been annotated. */
  selected: ReadonlySet<string>;
  batch: number;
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

/**
 * AWS cannot change a size and a tag at once. So the tag says what is about to be done, and `settleDoubt` works out
 * after a crash whether it was.
 */
function journalled(
  group: GroupScene,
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
function settleDoubt(scene: GroupScene, { doing, ...state }: RolloutState): Operation | undefined {
  if (doing === undefined) return undefined;
  const ended = scene.members.find(({ instance }) => instance.id === doing.end)?.instance;
  const wasDone = doing.end === undefined ? scene.group.desired === doing.to : !ended || !isStaying(ended);
  return record(scene, wasDone ? { ...state, extra: doing.extra, size: doing.to } : state);
}

/** Whoever changes the desired capacity has said what it should be, so there is no longer anything to give back. */
function yieldToOthers(scene: GroupScene, { extra, size, ...state }: RolloutState): Operation | undefined {
  return extra && size !== scene.group.desired ? record(scene, state) : undefined;
}

function addNodes(scene: GroupScene, state: RolloutState, count: number, options: RotateOptions): Step {
  const { name: groupName, desired, max } = scene.group;
  const to = desired + count;
  if (to > max && !options.raisesMax) {
    return {
      kind: "halt",
      reason: `${groupName} is at its maximum of ${max}; run again with --raise-max or --no-surge`,
    };
  }
  const next = to > max ? { ...state, max: changeTo(to, max, state.max) } : state;
  const resize: Operation = { kind: "resize", groupName, sizes: { desired: to, ...(to > max && { max: to }) } };
  return act("adding a node", ...journalled(scene, next, { to, extra: (state.extra ?? 0) + count }, resize));
}

/** The extra capacity is carried from node to node, and given back with the last ones. */
function terminate(scene: GroupScene, state: RolloutState, { instance }: Member, extraAfter: number): Operation[] {
  const { extra = 0 } = state;
  const instanceId = instance.id;
  if (extra <= extraAfter) return [{ kind: "terminate", instanceId, capacity: "replace" }];
  const { desired, min } = scene.group;
  const [capacity, to] = desired > min ? (["shrink", desired - 1] as const) : (["replace", desired] as const);
  return journalled(
    scene,
    state,
    { end: instanceId, extra: extra - 1, to },
    { kind: "terminate", instanceId, capacity },
  );
}

function replace(group: GroupScene, state: RolloutState, scene: Scene, options: RotateOptions): Step {
  const { members } = group;
  const chosen = inRotationOrder(members.filter((member) => isChosen(member, state) && isStaying(member.instance)));
  const terminating = members.filter(({ instance }) => isTerminating(instance));
  const draining = chosen.filter(({ node }) => wantOf(node, state) === "drain");
  const isNew = (member: Member): boolean =>
    !isChosen(member, state) && (member.node?.createdAtMs ?? Infinity) >= state.at * SECOND_MS;
  const extraFor = (nodes: number): number => (options.surges ? Math.min(options.batch, nodes) : 0);

  const keeps = request(
    nodesOf(members.filter((member) => isNew(member) && isStaying(member.instance))),
    state.id,
    "keep",
  );
  if (keeps.length > 0) return act("adding a node", ...keeps);
  const lacking = extraFor(chosen.length) - (state.extra ?? 0);
  if (lacking > 0) return addNodes(group, state, lacking, options);

  const displaced = awaitDisplaced("draining", scene, options);
  const drained = draining.find(({ node }) => isDrained(node, scene.nowMs));
  // With no node added first, the drained node's replacement is the room that Pending pods are waiting for.
  if (drained && !(displaced && options.surges))
    return act("terminating", ...terminate(group, state, drained, extraFor(chosen.length - 1)));
  if (displaced) return displaced;

  const free = options.batch - draining.length - terminating.length;
  const next = chosen.filter((member) => !draining.includes(member)).slice(0, Math.max(free, 0));
  const unwhole = awaitWhole("adding a node", group, scene, options, isNew);
  if (next.length > 0) return unwhole ?? act("draining", ...request(nodesOf(next), state.id, "drain"));
  if (draining.length > 0) return drainWait("draining", draining, scene);
  if (terminating.length > 0) return drainWait("terminating", terminating, scene);
  return unwhole ?? act("finishing", record(group, { ...state, stage: "end" }));
}

/** Left to choose, AWS would end an old, loaded node. This ends one that never joined, else the newest. */
function giveBack(scene: GroupScene, state: RolloutState): Operation[] {
  const { name: groupName, desired, min } = scene.group;
  const extra = (state.extra ?? 0) - 1;
  const staying = scene.members.filter(({ instance }) => isStaying(instance));
  const rank = ({ node }: Member): number => (node?.ready ? node.createdAtMs : Number.MAX_SAFE_INTEGER);
  const [spare] = staying.toSorted((a, b) => rank(b) - rank(a));
  if (desired <= min) return [record(scene, { ...state, extra: 0 })];
  if (spare !== undefined && staying.length >= desired) return terminate(scene, state, spare, 0);
  return journalled(
    scene,
    state,
    { to: desired - 1, extra },
    { kind: "resize", groupName, sizes: { desired: desired - 1 } },
  );
}

function windDown(group: GroupScene, state: RolloutState, scene: Scene): Step {
  const stage = state.stage === "abort" ? "aborting" : "finishing";
  const lifting = liftMarks(stage, group, scene);
  if (lifting) return lifting;
  // With no controller, the spare's hook would run out and take its pods with it.
  if (state.extra && !scene.hasController)
    return wait(stage, "no lastcall controller is running to drain the spare node");
  return act(stage, ...(state.extra ? giveBack(group, state) : restoreAndForget(group)));
}

function stepOf(group: GroupScene, state: RolloutState, scene: Scene, options: RotateOptions): Step {
  const settled = settleDoubt(group, state) ?? yieldToOthers(group, state);
  if (settled) return act("checking sizes", settled);
  if (isWindingDown(state)) return windDown(group, state, scene);
  if (options.aborts) return act("aborting", record(group, { ...state, stage: "abort" }));
  if (state.stage !== "select") return replace(group, state, scene, options);
  const marks = request(
    nodesOf(group.members.filter(({ instance }) => options.selected.has(instance.id))),
    state.id,
    "outdated",
  );
  return act("selecting", ...(marks.length > 0 ? marks : [record(group, { ...state, stage: "replace" })]));
}

/** Replaces the selected nodes, one group after another. */
export function rotation(options: RotateOptions): Rollout {
  const isSelected = ({ instance, node }: Member): boolean =>
    options.selected.has(instance.id) && isStaying(instance) && node !== undefined;
  return {
    step(scene: Scene): Step {
      const tagged = scene.groups.flatMap((group) => (group.state ? [{ group, state: group.state }] : []));
      // Every group is tagged and annotated before any node is replaced, so that no new node can be selected.
      const untagged = options.aborts
        ? []
        : scene.groups.filter(({ state, members }) => !state && members.some(isSelected));
      if (untagged.length > 0) {
        return act(
          "selecting",
          ...untagged.map((group) => record(group, newState("rotate", options.id, "select", scene.nowMs))),
        );
      }
      const next =
        tagged.find(({ state }) => state.stage === "select") ??
        tagged.find(({ state }) =>
          options.aborts ? state.stage !== "abort" && state.stage !== "end" : state.stage === "replace",
        ) ??
        tagged[0];
      return next ? stepOf(next.group, next.state, scene, options) : { kind: "done" };
    },
    remaining: ({ groups }) =>
      groups.flatMap(({ members, state }) => members.filter((member) => isSelected(member) || isChosen(member, state)))
        .length,
    onHalt: ({ groups }) => groups.flatMap(withdrawDrains),
    nodesToInspect: () => [],
  };
}
