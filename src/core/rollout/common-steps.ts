/** The steps that the rollouts have in common. Each returns undefined when it has nothing to ask. */

import { isRoutine } from "../blockers.ts";
import type { Member } from "../capacity.ts";
import { unitsOf } from "../capacity.ts";
import type { NodeView } from "../cluster.ts";
import { hasDepartureMarks } from "../drain/marks.ts";
import { recordOf } from "../drain/record.ts";
import { type Instance, isRetained, isStaying } from "../fleet.ts";
import { countOf, listOf, plainText } from "../text.ts";
import { SECOND_MS } from "../time.ts";
import { hasRolloutMarks, NO_MARKS, rolloutPatch } from "./marks.ts";
import { theyAre } from "./preflight-groups.ts";
import { act, type GroupScene, nodesOf, type Operation, type Patience, type Scene, type Step, wait } from "./scene.ts";
import { isStillOurs, REQUEST_ANNOTATION, type RolloutState, requestFormat, type Want, wantOf } from "./state.ts";

export function record({ group }: GroupScene, state: RolloutState | undefined): Operation {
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
export function request(nodes: readonly NodeView[], rollout: string, wants: Want | undefined): Operation[] {
  const text = wants && requestFormat.write({ v: 1, rollout, wants });
  const patches = nodes
    .filter(({ annotations }) => annotations[REQUEST_ANNOTATION] !== text)
    .map((node) => ({ node, patch: { annotations: { [REQUEST_ANNOTATION]: text ?? null } } }));
  return patches.length > 0 ? [{ kind: "patch-nodes", patches }] : [];
}

/** Lets a halted rollout's nodes take pods again. */
export function withdrawDrains({ members, state }: GroupScene): Operation[] {
  const draining = nodesOf(members).filter((node) => wantOf(node, state) === "drain");
  return state ? request(draining, state.id, "outdated") : [];
}

export function isTerminating(instance: Instance): boolean {
  return instance.state.startsWith("Terminating") && !isRetained(instance);
}

/** A second old, so that the scheduler has had its say on the last pod to leave. */
export function isDrained(node: NodeView | undefined, nowMs: number): boolean {
  const progress = node && recordOf(node)?.progress;
  return progress?.phase === "drained" && nowMs >= progress.since + SECOND_MS;
}

/** Waits until the group has all its instances, and those that `matter` are Ready and healthy in its balancers. */
export function awaitWhole(
  stage: string,
  { group, members, launchFailure }: GroupScene,
  { balancers }: Scene,
  { joinTimeoutMs }: Patience,
  matters: (member: Member) => boolean = () => true,
): Step | undefined {
  const staying = members.filter(({ instance }) => isStaying(instance));
  const awaited = staying.filter(matters);
  const unready = awaited.filter(
    ({ instance, node }) => !node?.ready || !instance.healthy || instance.state !== "InService",
  );
  // Only a join restarts the clock. Instances that fail to join are often replaced by others that will fail too.
  const subject = `${group.name} has ${awaited.length - unready.length} joined`;
  const waitFor = (text: string): Step => wait(stage, text, joinTimeoutMs, subject);
  if (unitsOf(staying) < group.desired) {
    const missing = `${group.name} has yet to launch ${countOf(group.desired - unitsOf(staying), "instance")}`;
    return waitFor(launchFailure ? `${missing}: ${launchFailure}` : missing);
  }
  if (unready.length > 0) return waitFor(`${theyAre(unready)} not Ready in the cluster`);
  for (const { id, name, targets } of balancers) {
    const states = new Map(targets.map(({ instanceId, state }) => [instanceId, state]));
    const isAttached = group.balancerIds.includes(id);
    const notYet = awaited.filter(({ instance }) =>
      isAttached ? states.get(instance.id) !== "healthy" : states.get(instance.id) === "starting",
    );
    if (notYet.length > 0) return waitFor(`${theyAre(notYet)} not healthy in the balancer ${name}`);
  }
  return undefined;
}

export function awaitDisplaced(
  stage: string,
  { displaced: [first] }: Scene,
  { roomTimeoutMs }: Patience,
): Step | undefined {
  if (first === undefined) return undefined;
  const plight = first.isScheduled ? `has not started: ${plainText(first.message)}` : "cannot be scheduled";
  return wait(stage, `pod ${first.pod}, displaced by this rollout, ${plight}`, roomTimeoutMs, first.pod);
}

/** What the controller says of the leaving nodes, worst first. */
export function drainWait(stage: string, leaving: readonly Member[], { hasController }: Scene): Step {
  if (!hasController) return wait(stage, "no lastcall controller is running");
  const told = nodesOf(leaving).flatMap((node) =>
    (recordOf(node)?.progress?.blockers ?? []).map((blocker) => ({ node, ...blocker })),
  );
  const worst = told.find((blocker) => !isRoutine(blocker)) ?? told[0];
  const names = listOf(leaving.map(({ node, instance }) => node?.name ?? instance.id));
  return wait(
    stage,
    worst ? `${worst.node.name}: ${plainText(worst.text)}` : `${names} ${leaving.length === 1 ? "is" : "are"} leaving`,
  );
}

/** Withdraws a rollout's requests and sees its marks gone. They are the controller's to lift, if there is one. */
export function liftMarks(stage: string, { members, state }: GroupScene, scene: Scene): Step | undefined {
  const nodes = nodesOf(members.filter(({ instance }) => !isTerminating(instance)));
  const withdrawals = request(nodes, state?.id ?? "", undefined);
  if (withdrawals.length > 0) return act(stage, ...withdrawals);
  const fenced = nodes.filter((node) => hasDepartureMarks(node) && recordOf(node)?.cause === "request");
  const marked = nodes.filter((node) => hasRolloutMarks(node) && recordOf(node)?.cause !== "hook");
  if (fenced.length + marked.length === 0) return undefined;
  if (scene.hasController) return wait(stage, "the controller is taking its marks off the nodes");
  if (fenced.length > 0) return act(stage, { kind: "unfence", nodes: fenced });
  return act(stage, {
    kind: "patch-nodes",
    patches: marked.map((node) => ({ node, patch: rolloutPatch(node, NO_MARKS) ?? {} })),
  });
}

/** Puts back the maximum and the suspended process, unless someone else has changed them since, and drops the tag. */
export function restoreAndForget(scene: GroupScene): Operation[] {
  const { group, state } = scene;
  const groupName = group.name;
  const operations: Operation[] = [];
  if (isStillOurs(state?.max, group.max)) {
    operations.push({ kind: "resize", groupName, sizes: { max: Math.max(state.max.was, group.desired) } });
  }
  if (state?.suspended) operations.push({ kind: "resume", groupName, process: state.suspended });
  return [...operations, record(scene, undefined)];
}
