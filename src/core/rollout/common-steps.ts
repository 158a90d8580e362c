/** The steps that the rollouts have in common. Each returns undefined when it has nothing to ask. */

import { ownerKeyOf } from "../drain/displacement.ts";
import { recordOf } from "../drain/record.ts";
import { startupAmong } from "../join/startup.ts";
import { isRoutine } from "../model/blockers.ts";
import type { Member } from "../model/capacity.ts";
import { unitsOf } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { isInService, isRefreshActive, isStaying } from "../model/fleet.ts";
import type { Ask } from "../model/queries.ts";
import { countOf, listOf, plainText } from "../model/text.ts";
import { SECOND_MS } from "../model/time.ts";
import { isStartupTaint } from "../scheduling/usable.ts";
import { cancelsAtOnce } from "../verdict/steering.ts";
import { theyAre } from "./members.ts";
import { isInTheWay, settlesAll, vanishingIn } from "./removal.ts";
import {
  act,
  type GroupSnapshot,
  nodesOf,
  type Operation,
  type RolloutSnapshot,
  type Step,
  type Timeouts,
  wait,
} from "./snapshot.ts";
import {
  isStillOurs,
  PAUSE_PROCESS,
  REQUEST_ANNOTATION,
  type RolloutState,
  requestFormat,
  rolloutOf,
  suspendedBy,
  type Want,
  wantOf,
} from "./state.ts";
import { isAwaitedTarget, plightOfTargets } from "./targets.ts";

export function record({ group }: GroupSnapshot, state: RolloutState | undefined): Operation {
  return { kind: "record", groupName: group.name, state };
}

export function newState(
  kind: RolloutState["kind"],
  id: string,
  stage: RolloutState["stage"],
  nowMs: number,
): RolloutState {
  return { v: 1, kind, id, stage, at: Math.floor(nowMs / SECOND_MS) };
}

/** An undefined `wants` withdraws the request. Empty when every node already says so. */
export function request(
  nodes: readonly NodeView[],
  rollout: string,
  wants: Want | undefined,
  replacedAfter?: true,
): Operation[] {
  const text = wants && requestFormat.write({ v: 1, rollout, wants, replacedAfter });
  const patches = nodes
    .filter(({ annotations }) => annotations[REQUEST_ANNOTATION] !== text)
    .map((node) => ({ node, patch: { annotations: { [REQUEST_ANNOTATION]: text ?? null } } }));
  return patches.length > 0 ? [{ kind: "patch-nodes", patches }] : [];
}

/** Lets a halted rollout's nodes take pods again. */
export function withdrawDrains({ members, state }: GroupSnapshot): Operation[] {
  const draining = nodesOf(members).filter((node) => wantOf(node, state) === "drain");
  return state ? request(draining, state.id, "outdated") : [];
}

/** A second old, so that the scheduler has had its say on the last pod to leave. */
export function isDrained(node: NodeView | undefined, nowMs: number): boolean {
  const progress = node && recordOf(node)?.progress;
  return progress?.phase === "drained" && nowMs >= progress.since + SECOND_MS;
}

/** Waits until the group has all its instances, and those that `matter` are Ready and healthy in its balancers. */
export function awaitDesiredCapacity(
  stage: string,
  { group, members, launchFailure, state }: GroupSnapshot,
  { balancers, nowMs }: RolloutSnapshot,
  { joinTimeoutMs }: Timeouts,
  matters: (member: Member) => boolean = () => true,
): Step | undefined {
  const staying = members.filter(({ instance }) => isStaying(instance));
  const awaited = staying.filter(matters);
  const unready = awaited.filter(({ instance, node }) => !node?.ready || !instance.healthy || !isInService(instance));
  const longAgoMs = (state ? state.at * SECOND_MS : nowMs - joinTimeoutMs) - joinTimeoutMs;
  // A taint that the group's older nodes never lost is not one that a new node is about to lose.
  const older = nodesOf(
    members.filter((member) => !matters(member) || (member.node?.createdAtMs ?? nowMs) < longAgoMs),
  );
  const lasting = new Set(older.flatMap(({ ready, taints }) => (ready ? taints.map(({ key }) => key) : [])));
  const startupTaintOf = ({ node }: Member): string | undefined =>
    node?.taints.find((taint) => isStartupTaint(taint) && !lasting.has(taint.key))?.key;
  const starting = awaited.filter(startupTaintOf);
  // Only a join restarts the clock. Instances that fail to join are often replaced by others that will fail too.
  const subject = `${group.name} has ${awaited.length - new Set([...unready, ...starting]).size} joined`;
  const waitFor = (text: string): Step => wait(stage, text, joinTimeoutMs, subject);
  if (unitsOf(staying) < group.desired) {
    const missing = `${group.name} has yet to launch ${countOf(group.desired - unitsOf(staying), "instance")}`;
    return waitFor(launchFailure ? `${missing}: ${launchFailure}` : missing);
  }
  if (unready.length > 0) return waitFor(`${theyAre(unready)} not Ready in the cluster`);
  if (starting[0]) return waitFor(`${theyAre(starting)} still tainted ${startupTaintOf(starting[0])}`);
  const startupOf = startupAmong(nodesOf(members), joinTimeoutMs, nowMs);
  for (const node of nodesOf(awaited)) {
    const startup = startupOf(node);
    if (startup?.untilMs) return wait(stage, `${node.name} is starting up: ${startup.text}`);
  }
  for (const { id, name, targets } of balancers) {
    const states = new Map(targets.map(({ instanceId, state }) => [instanceId, state]));
    const isAttached = group.balancerIds.includes(id);
    const notYet = awaited.filter(({ instance }) => isAwaitedTarget(states.get(instance.id), isAttached));
    const plight = plightOfTargets(notYet.map(({ instance }) => states.get(instance.id)));
    if (notYet.length > 0) return waitFor(`${theyAre(notYet)} ${plight} the load balancer or target group ${name}`);
  }
  return undefined;
}

export function awaitDisplaced(
  stage: string,
  { displaced: [first] }: RolloutSnapshot,
  { roomTimeoutMs }: Timeouts,
): Step | undefined {
  if (first === undefined) return undefined;
  const plight = first.isScheduled ? `has not started: ${plainText(first.message)}` : "cannot be scheduled";
  return wait(stage, `pod ${first.pod}, displaced by this rollout, ${plight}`, roomTimeoutMs, first.pod);
}

/** While the nodes that are in the displaced pods' way are being terminated, the pods' own time limit does not run. */
export function awaitRemoval(stage: string, snapshot: RolloutSnapshot, ask: Ask): Step | undefined {
  const vanishing = vanishingIn(snapshot);
  const isAwaited = settlesAll(snapshot, (pod) => isInTheWay(nodesOf(vanishing), pod, snapshot, ask));
  return isAwaited ? drainWait(stage, vanishing, snapshot) : undefined;
}

/** So that a rerun still waits for the displaced pods, once their Node is gone. */
export function owing(state: RolloutState, { displacedPods: [first] }: RolloutSnapshot): RolloutState {
  return first ? { ...state, owed: ownerKeyOf(first) } : state;
}

/** What the controller says of the leaving nodes, worst first. */
export function drainWait(stage: string, leaving: readonly Member[], { hasController }: RolloutSnapshot): Step {
  if (!hasController) return wait(stage, "no lastcall controller is running");
  const told = nodesOf(leaving).flatMap((node) =>
    (recordOf(node)?.progress?.blockers ?? []).map((blocker) => ({ node, ...blocker })),
  );
  const worst = told.find((blocker) => !isRoutine(blocker)) ?? told[0];
  const names = listOf(leaving.map(({ node, instance }) => node?.name ?? instance.id));
  if (worst === undefined) return wait(stage, `${names} ${leaving.length === 1 ? "is" : "are"} leaving`);
  const ways = worst.advice ? `; lastcall why ${worst.node.name} gives the ways out` : "";
  const text = `${worst.node.name}: ${plainText(worst.text)}${ways}`;
  const homeless = told.find(({ kind, app }) => app !== undefined && (kind === "room" || kind === "successor"));
  const lacksRoom = homeless && {
    subject: `${homeless.node.name} ${homeless.app}`,
    text: `${homeless.node.name}: ${plainText(homeless.text)}`,
  };
  return { kind: "wait", stage, wait: { text, lacksRoom } };
}

export function resumeProcesses(snapshot: GroupSnapshot): Operation[] {
  return suspendedBy(snapshot.state).map((process) => ({ kind: "resume", groupName: snapshot.group.name, process }));
}

/** Puts back the maximum and the suspended processes, unless someone else has changed them since, and drops the tag. */
export function restoreAndForget(snapshot: GroupSnapshot): Operation[] {
  const { group, state } = snapshot;
  const groupName = group.name;
  const operations: Operation[] = [];
  if (isStillOurs(state?.max, group.max)) {
    operations.push({ kind: "resize", groupName, sizes: { max: Math.max(state.max.was, group.desired) } });
  }
  return [...operations, ...resumeProcesses(snapshot), record(snapshot, undefined)];
}

/** For a refresh that is being stopped, where no controller is left to resume it. */
export function resumeForController({ group, suspension }: GroupSnapshot): Operation[] {
  const isSuspended = suspension !== undefined && group.suspended.includes(PAUSE_PROCESS);
  return isSuspended ? [{ kind: "resume", groupName: group.name, process: PAUSE_PROCESS }] : [];
}

/** Takes off the tag of a refresh, which says that a command has suspended it. */
export function forgetRefresh(stage: string, group: GroupSnapshot): Step | undefined {
  return rolloutOf(group.group) && act(stage, ...restoreAndForget(group));
}

export function cancelRefresh(snapshot: GroupSnapshot): Operation {
  return { kind: "cancel-refresh", groupName: snapshot.group.name, atOnce: cancelsAtOnce(snapshot) };
}

/** Waits until AWS has ended the refresh, and the controller has resumed its process. */
export function awaitStop(stage: string, group: GroupSnapshot, { hasController }: RolloutSnapshot): Step | undefined {
  const resumption = resumeForController(group);
  if (resumption.length > 0 && !hasController) return act(stage, ...resumption);
  if (isRefreshActive(group.refresh)) return wait(stage, group.refresh.statusReason ?? `AWS is ${stage}`);
  return resumption.length > 0
    ? wait(stage, `the controller has yet to resume the ${PAUSE_PROCESS} process`)
    : undefined;
}
