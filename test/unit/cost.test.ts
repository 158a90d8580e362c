import { expect, test } from "vitest";
import { floorMs } from "../bench/workloads/floor.ts";
import { crowdedNode } from "./crowded-node.ts";

function selectorReads(pods: number, budgets: number) {
  const { plan, counts } = crowdedNode(pods, budgets);
  expect(plan().actions.filter(({ kind }) => kind === "evict")).toHaveLength(pods);
  return counts.selectorReads;
}

test("a planning pass tries PDBs in proportion to the node's pods, however many other PDBs there are", () => {
  const reads = selectorReads(125, 500);

  expect(reads).toBeGreaterThan(0);
  expect(selectorReads(125, 5000)).toBe(reads);
  expect(selectorReads(250, 5000)).toBe(2 * reads);
});

test.each([
  { why: "one at a time", openAtMs: [0, 0, 0, 0, 0, 0], maxUnavailable: 1, expectedMs: 5200 },
  { why: "all at once", openAtMs: [0, 0, 0], maxUnavailable: 3, expectedMs: 200 },
  { why: "in waves of two", openAtMs: [0, 0, 0, 0, 0], maxUnavailable: 2, expectedMs: 2200 },
  { why: "after a late hook", openAtMs: [9000, 0, 0], maxUnavailable: 1, expectedMs: 9200 },
  { why: "with two copies", openAtMs: [0, 0, 0, 0, 0, 0], maxUnavailable: 1, maxSurge: 2, expectedMs: 2200 },
  { why: "only after a copy", openAtMs: [0, 0, 5000], maxUnavailable: 0, maxSurge: 1, expectedMs: 6200 },
  { why: "as a StatefulSet's", openAtMs: [0, 0, 0], maxUnavailable: 1, isStatefulSet: true, expectedMs: 2600 },
])("the benchmark's floor follows pods that go $why", ({ openAtMs, expectedMs, ...limits }) => {
  expect(floorMs(openAtMs, { maxSurge: 0, ...limits }, { startMs: 1000, stopMs: 200 })).toBe(expectedMs);
});
