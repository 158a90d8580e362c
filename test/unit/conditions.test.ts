import { expect, test } from "vitest";
import { conditionsPatch, drainStateOf } from "../../src/core/drain/conditions.ts";
import { LEAVING_TAINT } from "../../src/core/drain/marks.ts";
import type { NodeView } from "../../src/core/model/cluster.ts";
import { conditionPatchOf } from "../../src/kube/node-conditions.ts";
import { node } from "./rollout/views.ts";

const TIME = "2027-01-01T00:00:00.000Z";
const record = { v: 1, instanceId: "i-1", cause: "hook", marks: { cordon: true, balancerLabel: true } };

const draining = (changes: Partial<NodeView> = {}) =>
  node({
    ...{ instanceId: "i-1", cordoned: true, taints: [LEAVING_TAINT] },
    annotations: { "lastcall/departure": JSON.stringify({ ...record, fencedAt: TIME, drainStartedAt: TIME }) },
    ...changes,
  });

/** Clusters hold conditions like these across upgrades. Never edit them to make a test pass. */
const COMPLETED = [
  { type: "MaintenancePlanned", status: "True", reason: "LastcallNodeLeaving" },
  { type: "DrainInProgress", status: "False", reason: "LastcallDrainCompleted" },
  { type: "Drained", status: "True", reason: "LastcallDrainCompleted" },
] as const;
const drained = (changes: Partial<NodeView> = {}) => draining({ lifecycleConditions: COMPLETED, ...changes });

test.each([
  ["a drain that has proved nothing yet", draining(), true, undefined, "started"],
  ["an empty node", draining(), true, "empty", "completed"],
  ["a node with only excepted pods", draining(), true, "excepted-pods", "incomplete"],
  ["a node whose hook ended under its pods", draining(), false, "workload", "incomplete"],
  ["a node that an earlier release drained", draining(), false, undefined, undefined],
  ["a node that an earlier leader found empty", drained(), false, undefined, "completed"],
  ["a drained node that someone uncordoned", drained({ cordoned: false }), true, "empty", "started"],
  ["a node that is staying", drained({ annotations: {} }), false, "empty", undefined],
] as const)("the state of %s", (_, each, isLeaving, occupancy, state) => {
  expect(drainStateOf(each, { isLeaving, occupancy })).toBe(state);
});

test("only what changes is written, and a transition's time only when the status changes", () => {
  expect(conditionsPatch(drained(), "completed", 0)).toBeUndefined();
  const items = conditionsPatch(drained(), "incomplete", 0).conditions.map(conditionPatchOf);
  expect(items.map((item) => [item.type, "lastTransitionTime" in item])).toEqual([
    ["DrainInProgress", false],
    ["Drained", true],
  ]);
});

test.each(["started", "completed", undefined] as const)(
  "someone else's conditions stay when the state is %s",
  (state) => {
    const lifecycleConditions = COMPLETED.map((each) => ({ ...each, reason: "AdminRequested" }));
    expect(conditionsPatch(draining({ lifecycleConditions }), state, 0)).toBeUndefined();
  },
);
