import { describe, expect, test } from "vitest";
import {
  cutOffAtMs,
  type Deadline,
  type DeadlineFacts,
  deadlineOf,
  forceAtMs,
  hookOpenedAtMs,
  mustStartAtMs,
} from "../../src/core/drain/deadline.ts";
import type { PodView } from "../../src/core/model/cluster.ts";
import { HOUR_MS, MINUTE_MS } from "../../src/core/model/time.ts";
import { pod } from "./rollout/views.ts";

test.each([
  ["the earliest time on record", [70_000, undefined, 60_000], undefined, 60_000],
  ["never by a time from an earlier life of the instance", [1000, 70_000], 50_000, 70_000],
  ["a record that is early only by clock skew", [45_000], 50_000, 45_000],
  ["its scaling activity, with nothing on record", [], 50_000, 50_000],
  ["when it was found, with nothing else", [undefined], undefined, 90_000],
  ["never later than it was found", [99_000], undefined, 90_000],
])("a hook is dated: %s", (_, recordedMs, notBeforeMs, openedAtMs) => {
  expect(hookOpenedAtMs(recordedMs, notBeforeMs, 90_000)).toBe(openedAtMs);
});

describe("the deadline", () => {
  const hook = { openedAtMs: 0, capMs: 48 * HOUR_MS, retains: false };
  const CAP_MS = 48 * HOUR_MS - MINUTE_MS;
  const none = { startedAtMs: 10_000, hook: undefined, interruption: undefined, drainDeadlineMs: undefined };
  const spot = { kind: "spot", atMs: 120_000 } as const;
  const maintenance = { kind: "maintenance", atMs: HOUR_MS } as const;

  test.each<[string, Partial<DeadlineFacts>]>([
    ["a drain that was only asked for", { drainDeadlineMs: HOUR_MS }],
    ["a rebalance recommendation", { interruption: { kind: "rebalance", atMs: 0 } }],
  ])("does not exist for %s", (_, changes) => {
    expect(deadlineOf({ ...none, ...changes })).toBeUndefined();
  });

  test.each<[string, Partial<DeadlineFacts>, Partial<Deadline>]>([
    [
      "is a minute before a long hook's global timeout",
      { hook },
      { atMs: CAP_MS, hardAtMs: CAP_MS, windowMs: CAP_MS - 10_000 },
    ],
    ["leaves a short hook 99% of its time", { hook: { ...hook, capMs: 3_000_000 } }, { atMs: 2_970_000 }],
    [
      "counts --drain-deadline from the hook's opening",
      { hook, drainDeadlineMs: HOUR_MS },
      { atMs: HOUR_MS, hardAtMs: CAP_MS },
    ],
    [
      "counts it from the drain's start with no hook",
      { interruption: maintenance, drainDeadlineMs: 5000 },
      { atMs: 15_000, hardAtMs: HOUR_MS },
    ],
    ["is never later than AWS's", { hook, drainDeadlineMs: 99 * HOUR_MS }, { atMs: CAP_MS }],
    [
      "is a Spot interruption's time",
      { hook, interruption: spot },
      { atMs: 120_000, hardAtMs: 120_000, cutsPower: true },
    ],
    [
      "is a maintenance date, which is no power cut yet",
      { hook, interruption: maintenance },
      { atMs: HOUR_MS, cutsPower: false },
    ],
    ["keeps the pods of an instance that will be retained", { hook: { ...hook, retains: true } }, { retains: true }],
    ["retains nothing on Spot", { hook: { ...hook, retains: true }, interruption: spot }, { retains: false }],
    ["leaves no window once it has passed", { interruption: { ...spot, atMs: 0 } }, { windowMs: 0 }],
  ])("%s", (_, changes, expected) => {
    expect(deadlineOf({ ...none, ...changes })).toMatchObject(expected);
  });
});

const deadline = (changes: Partial<Deadline> = {}): Deadline => ({
  ...{ atMs: HOUR_MS, hardAtMs: 2 * HOUR_MS, windowMs: HOUR_MS, retains: false },
  ...changes,
});

test("a short window leaves a smaller margin", () => {
  expect(forceAtMs(pod({ graceMs: 5000 }), deadline({ windowMs: 20_000 }))).toBe(HOUR_MS - 7000);
});

test.each([
  ["in time for its whole grace period", deadline(), HOUR_MS - 35_000],
  ["not before half the time has passed, however long that period", deadline({ windowMs: 20_000 }), HOUR_MS - 10_000],
  ["never if its instance is retained", deadline({ retains: true }), Infinity],
  ["never with no deadline", undefined, Infinity],
])("a blocked pod is deleted %s", (_, given, atMs) => {
  expect(forceAtMs(pod(), given)).toBe(atMs);
});

const terminatingSince = (sinceMs: number) => pod({ stopping: { sinceMs } as PodView["stopping"] });

test.each([
  ["at the deadline if it was told in time", terminatingSince(0), deadline(), HOUR_MS],
  ["after its grace period if it was told late", terminatingSince(HOUR_MS), deadline(), HOUR_MS + 30_000],
  ["after the window, if that is shorter", terminatingSince(HOUR_MS), deadline({ windowMs: 8000 }), HOUR_MS + 8000],
  ["when AWS acts, however late it was told", terminatingSince(2 * HOUR_MS - 1), deadline(), 2 * HOUR_MS],
  ["when AWS acts if it was never told", pod(), deadline(), 2 * HOUR_MS],
  [
    "five minutes after a power cut if it is yet to be evicted",
    pod(),
    deadline({ cutsPower: true }),
    2 * HOUR_MS + 5 * MINUTE_MS,
  ],
  ["never if its instance is retained", terminatingSince(0), deadline({ retains: true }), Infinity],
  ["never with no deadline", terminatingSince(0), undefined, Infinity],
])("the wait for a pod ends %s", (_, given, until, atMs) => {
  expect(cutOffAtMs(given, until)).toBe(atMs);
});

test.each([
  [
    "five minutes ahead of its longest grace period",
    [pod(), pod({ graceMs: 10 * MINUTE_MS })],
    deadline(),
    45 * MINUTE_MS,
  ],
  ["a quarter of a short window ahead", [pod()], deadline({ windowMs: 2 * MINUTE_MS }), 59 * MINUTE_MS],
  ["five minutes ahead with no pods", [], deadline(), 55 * MINUTE_MS],
  ["never with no deadline", [pod()], undefined, Infinity],
])("a node leaves the queue without a slot %s", (_, pods, given, atMs) => {
  expect(mustStartAtMs(pods, given)).toBe(atMs);
});
