/** Taking a rollout's marks off its nodes and its group. */
import { conditionsPatch, hasStaleConditions } from "../drain/conditions.ts";
import { hasDepartureMarks } from "../drain/marks.ts";
import { recordOf } from "../drain/record.ts";
import { isShieldedFor } from "../drain/shield.ts";
import { marksPatch } from "../marks/patch.ts";
import type { NodeView } from "../model/cluster.ts";
import { isRefreshActive, isTerminating } from "../model/fleet.ts";
import { listOf } from "../model/text.ts";
import { MINUTE_MS } from "../model/time.ts";
import { record, request } from "./common-steps.ts";
import { hasRolloutMarks, NO_MARKS } from "./marks.ts";
import { act, type GroupSnapshot, nodesOf, type Operation, type RolloutSnapshot, type Step, wait } from "./snapshot.ts";
import { REQUEST_ANNOTATION, rolloutOf } from "./state.ts";

/** Several of the controller's sweeps, with time for a new leader to take over. */
const UNMARKING_TIMEOUT_MS = 5 * MINUTE_MS;

function isCordonedOnRequest(node: NodeView): boolean {
  return hasDepartureMarks(node) && recordOf(node)?.cause === "request";
}

function isMarkedOutdated(node: NodeView): boolean {
  return hasRolloutMarks(node) && recordOf(node)?.cause !== "hook";
}

function isRequested(node: NodeView): boolean {
  return REQUEST_ANNOTATION in node.annotations || isCordonedOnRequest(node);
}

export function hasRolloutTraces(node: NodeView): boolean {
  return isRequested(node) || isMarkedOutdated(node) || hasStaleConditions(node);
}

/** A brake uses the same taint and annotation, and keeps them for as long as its suspects are there. */
export function nodesMarkedByRollout({ members, isBraked }: GroupSnapshot): NodeView[] {
  const nodes = nodesOf(members.filter(({ instance }) => !isTerminating(instance)));
  return nodes.filter(isBraked ? isRequested : hasRolloutTraces);
}

export function nodesShieldedForPause({ members }: GroupSnapshot): NodeView[] {
  return nodesOf(members.filter(({ instance }) => !isTerminating(instance))).filter((node) =>
    isShieldedFor(node, "pause"),
  );
}

/** Withdraws a rollout's requests and waits for its taints to go. The controller removes them, if one runs. */
export function cleanUpNodes(stage: string, group: GroupSnapshot, snapshot: RolloutSnapshot): Step | undefined {
  const nodes = nodesMarkedByRollout(group);
  if (nodes.length === 0) return undefined;
  const withdrawals = request(nodes, group.state?.id ?? "", undefined);
  if (withdrawals.length > 0) return act(stage, ...withdrawals);
  if (snapshot.hasController) {
    const text = `the controller has yet to remove its taints and labels from ${listOf(nodes.map(({ name }) => name))}`;
    return wait(stage, text, UNMARKING_TIMEOUT_MS);
  }
  const cordoned = nodes.filter(isCordonedOnRequest);
  if (cordoned.length > 0) return act(stage, { kind: "uncordon", nodes: cordoned });
  return act(stage, {
    kind: "patch-nodes",
    patches: nodes.map((node) => ({
      node,
      patch: marksPatch(node, { rollout: NO_MARKS }) ?? conditionsPatch(node, undefined, snapshot.nowMs) ?? {},
    })),
  });
}

function isIdle({ state, refresh }: GroupSnapshot): boolean {
  return state === undefined && !isRefreshActive(refresh);
}

/** The tag of a refresh that is over, or that AWS never started. */
export function dropStaleTag(group: GroupSnapshot): Operation[] {
  return isIdle(group) && rolloutOf(group.group) ? [record(group, undefined)] : [];
}

/** Whether marks remain from a rollout that is over, as they do if the controller was away or the tag was deleted. */
export function hasLeftovers(group: GroupSnapshot): boolean {
  return isIdle(group) && dropStaleTag(group).length + nodesMarkedByRollout(group).length > 0;
}

/** The last part of undoing any rollout. Undefined once nothing is left. */
export function removeLeftovers(snapshot: RolloutSnapshot): Step | undefined {
  const group = snapshot.groups.find(hasLeftovers);
  return group && (cleanUpNodes("cleaning up", group, snapshot) ?? act("cleaning up", ...dropStaleTag(group)));
}
