import { describe, expect, test } from "vitest";
import { afterAction, FRESH_MEMORY, planGrowth, slowedDown } from "../../src/core/growth/planner.ts";
import type { GrowthLook } from "../../src/core/growth/pool-state.ts";
import type { Pool, PoolMachine } from "../../src/core/growth/pools.ts";
import { MINUTE_MS } from "../../src/core/model/time.ts";
import { node } from "./rollout/views.ts";

const TIMEOUT_MS = 10 * MINUTE_MS;
const GOAL = {
  ...{ step: 10, intervalMs: MINUTE_MS, maxJoining: 15, joinTimeoutMs: TIMEOUT_MS },
  ...{ targets: new Map([["a", 25]]), shrinksOnRemoval: true },
};

const machines = (prefix: string, count: number, failure?: string): PoolMachine[] =>
  Array.from({ length: count }, (_, index) => ({ id: `${prefix}-${index}`, createdAtMs: 0, failure }));
const ready = (count: number) => machines("ready", count);

/** Machines named `ready-*` and `unready-*` have Nodes of the same name. */
function look(members: PoolMachine[], ofPool: Partial<Pool> = {}, changes: Partial<GrowthLook> = {}): GrowthLook {
  const pool = { name: "a", size: members.length, max: 99, autoscaled: false, busy: undefined, trouble: undefined };
  const nodes = members
    .filter(({ id }) => id.includes("ready"))
    .map(({ id }) => [id, node({ name: id, ready: id.startsWith("ready") })] as const);
  return {
    pools: [{ ...pool, machines: members, ...ofPool }],
    nodes: new Map(nodes),
    ...{ wasThrottled: false, unidentified: [], runsWorkload: new Map(), nowMs: 0, mayBlameAtMs: 0 },
    ...changes,
  };
}

/** The plan for the last look, after the cloud has accepted every action of the earlier ones. */
function planAfter(...looks: GrowthLook[]) {
  let memory = FRESH_MEMORY;
  for (const each of looks.slice(0, -1)) {
    const plan = planGrowth(each, memory, GOAL);
    memory = plan.actions.reduce((before, action) => afterAction(before, action, each.nowMs), plan.memory);
  }
  return planGrowth(looks[looks.length - 1], memory, GOAL);
}

const resize = (size: number) => ({ kind: "resize", poolName: "a", size });
const restore = (size: number) => ({ kind: "restore", poolName: "a", size });
const remove = (...machineIds: string[]) => ({ kind: "remove", poolName: "a", machineIds });

describe("growing", () => {
  test.each<[string, GrowthLook[], object[]]>([
    ["takes one step", [look([])], [resize(10)]],
    ["stops the last step at the target", [look(ready(20))], [resize(25)]],
    ["never shrinks a pool", [look(ready(30))], []],
    ["waits out the interval", [look([]), look(ready(10), {}, { nowMs: MINUTE_MS - 1 })], []],
    ["steps again after the interval", [look([]), look(ready(10), {}, { nowMs: MINUTE_MS })], [resize(20)]],
    ["waits longer when throttled", [look([]), look(ready(10), {}, { nowMs: MINUTE_MS, wasThrottled: true })], []],
    ["steps while --max-joining allows it", [look(machines("new", 5))], [resize(15)]],
    ["pauses when it does not", [look(machines("new", 6))], []],
    ["counts machines that have yet to launch as joining", [look([], { size: 6 })], []],
    ["leaves a busy pool alone", [look([], { busy: "it is upgrading" })], []],
    ["leaves an autoscaled pool's size alone", [look([], { autoscaled: true })], []],
    ["does not undo a scale-in after it has arrived", [look(ready(25)), look(ready(5))], []],
  ])("%s", (_, looks, actions) => {
    expect(planAfter(...looks).actions).toEqual(actions);
  });
});

describe("repair", () => {
  const withOne = (prefix: string, changes: Partial<GrowthLook> = {}, failure?: string) =>
    look([...ready(24), ...machines(prefix, 1, failure)], {}, { nowMs: TIMEOUT_MS, ...changes });
  const runs = (isRunning: boolean) => ({ runsWorkload: new Map([["unready-0", isRunning]]) });

  test.each<[string, GrowthLook[], object[]]>([
    ["gives a machine the whole join timeout", [withOne("new", { nowMs: TIMEOUT_MS - 1 })], []],
    ["then removes it", [withOne("new")], [remove("new-0")]],
    ["removes at once what the cloud says has failed", [withOne("new", { nowMs: 0 }, "no disk")], [remove("new-0")]],
    ["blames no machine just after an API outage", [withOne("new", { mayBlameAtMs: TIMEOUT_MS + 1 })], []],
    ["removes no Node before its pods are read", [withOne("unready")], []],
    ["removes no Node that runs workloads", [withOne("unready", runs(true))], []],
    ["removes an empty Node that is not Ready", [withOne("unready", runs(false))], [remove("unready-0")]],
    ["removes no machine that an unidentified Node could be", [withOne("new", { unidentified: [node()] })], []],
    [
      "restores the size that a removal lowered",
      [withOne("new"), look(ready(24), {}, { nowMs: TIMEOUT_MS })],
      [restore(25)],
    ],
    ["restores the size that a killed process left lowered", [look(ready(24), { recordedSize: 25 })], [restore(25)]],
  ])("%s", (_, looks, actions) => {
    expect(planAfter(...looks).actions).toEqual(actions);
  });
});

describe("the outcome", () => {
  const failing = (count: number, others = 0) => look([...ready(others), ...machines("new", count, "no disk")]);
  const refused = (minutes: number) => look([], { trouble: "no quota" }, { nowMs: minutes * MINUTE_MS });
  const stopped = (reason: string) => ({ kind: "stopped", reason: `a: ${reason}` });

  test.each<[string, GrowthLook[], object]>([
    ["is reached when the target is Ready", [look(ready(25))], { kind: "arrived" }],
    ["is not reached while one joins", [look([...ready(24), ...machines("new", 1)])], { kind: "working" }],
    ["survives four failures", [look([]), failing(4)], { kind: "working" }],
    ["survives five failures in ten", [look([]), failing(5, 5)], { kind: "working" }],
    [
      "is a stop when most new machines fail",
      [look([]), failing(5, 4)],
      stopped("5 of its last 9 new machines failed: no disk"),
    ],
    ["ignores failures from before the first look", [failing(9)], { kind: "working" }],
    [
      "is a stop when machines vanish before they join",
      [look(machines("new", 5)), look([])],
      stopped("5 of its last 5 new machines failed: it was terminated before it joined"),
    ],
    [
      "is a stop after three refused requests",
      [0, 1, 2, 3].map(refused),
      stopped("it is still at 0 after 3 requests for more: no quota"),
    ],
    [
      "is a stop when nothing launches for the join timeout",
      [0, TIMEOUT_MS].map((nowMs) => look(ready(23), { size: 25 }, { nowMs })),
      stopped("it has been 2 machines short for 10m: the cloud gives no reason"),
    ],
  ])("%s", (_, looks, outcome) => {
    expect(planAfter(...looks).outcome).toMatchObject(outcome);
  });
});

test.each([
  ["doubles when throttled", 2, true, 0, 4],
  ["stops at eight", 8, true, 0, 8],
  ["stays within a quiet interval", 4, false, MINUTE_MS - 1, 4],
  ["halves after it", 4, false, MINUTE_MS, 2],
  ["never goes below one", 1, false, MINUTE_MS, 1],
])("the slowdown %s", (_, factor, wasThrottled, nowMs, expected) => {
  expect(slowedDown({ factor, sinceMs: 0 }, wasThrottled, MINUTE_MS, nowMs).factor).toBe(expected);
});
