import { expect, test } from "vitest";
import { isLate, isOver, mostUrgent } from "../../src/core/drain/interruptions.ts";
import type { Interruption } from "../../src/core/model/notices.ts";
import { HOUR_MS, MINUTE_MS } from "../../src/core/model/time.ts";
import { node } from "./rollout/views.ts";

const notice = (kind: Interruption["kind"], atMs = 0): Interruption => ({ kind, atMs });

test.each([
  ["spot", 5 * MINUTE_MS],
  ["stopped", 5 * MINUTE_MS],
  ["maintenance", HOUR_MS],
  ["rebalance", 2 * HOUR_MS],
] as const)("a %s notice counts for %d ms after its time", (kind, lifetimeMs) => {
  expect([lifetimeMs - 1, lifetimeMs].map((nowMs) => isOver(notice(kind), undefined, nowMs))).toEqual([false, true]);
});

test.each([
  ["a stopped instance is Ready again", "stopped", true, 1, true],
  ["a hibernated Spot instance is Ready again", "spot", true, 1, true],
  ["the Node has been Ready since before the stop", "stopped", true, -1, false],
  ["the Node has stopped being Ready", "stopped", false, 1, false],
  ["the Node turned Ready after a mere recommendation", "rebalance", true, 1, false],
] as const)("whether a notice ends early when %s", (_, kind, ready, readyChangedAtMs, expected) => {
  expect(isOver(notice(kind), node({ ready, readyChangedAtMs }), 1000)).toBe(expected);
});

test.each([
  ["spot", -1, false],
  ["spot", 0, true],
  ["maintenance", -1, false],
  ["maintenance", 0, true],
  ["rebalance", 2 * HOUR_MS - 1, false],
  ["rebalance", 2 * HOUR_MS, true],
  ["stopped", 9 * HOUR_MS, false],
] as const)(
  "a %s notice that arrives %d ms after its time is too late to start a drain: %s",
  (kind, nowMs, expected) => {
    expect(isLate(notice(kind), nowMs)).toBe(expected);
  },
);

test.each([
  ["the earlier deadline wins", notice("maintenance", 1), notice("spot", 2)],
  ["any deadline beats a recommendation", notice("maintenance", 9), notice("rebalance", 1)],
  ["a Spot warning beats the stop that it announced", notice("spot", 1), notice("stopped", 1)],
  ["a recommendation beats nothing", notice("rebalance", 1), undefined],
])("of two notices in either order, %s", (_, winner, loser) => {
  expect([mostUrgent([winner, loser]), mostUrgent([loser, winner])]).toEqual([winner, winner]);
});
