import { expect, test } from "vitest";
import { planQueue, replacementTurns } from "../../src/core/drain/queue.ts";
import { DEFAULT_POLICY } from "../../src/core/model/policy.ts";
import { HOUR, MINUTE, SECOND } from "./drain-views.ts";

const entry = (instanceId: string, changes = {}) => ({
  ...{ instanceId, groupName: "blue", zone: "a", startedAtMs: 0, fenceSeenAtMs: 0 },
  ...{ deadlineAtMs: 8 * HOUR, mustStartAtMs: 7 * HOUR, losesPower: false, hostsController: false },
  workload: () => [],
  ...changes,
});
const [A, B] = [entry("a"), entry("b")];
const blue = (changes = {}) => ({ groups: new Map([["blue", { shortfall: 0, terminating: 0, ...changes }]]) });
const ONE = { policy: { maxDraining: { count: 1 } } };
const BLOCKED = entry("a", { draining: true, idleSinceMs: 0, guardedBy: ["spent"] });
const awaiting = (id: string) => entry(id, { draining: true, idleSinceMs: 0, isAwaitingReplicas: true });
const DISPLACED = { displaced: [{ pod: "shop/web-9", sinceMs: 0, isRivalledBy: () => true }] };

test.for<[string, number, object, string]>([
  ["nodes drain side by side", 0, {}, "a go, b go"],
  ["--max-draining limits them", 0, ONE, "a go, b slot"],
  ["the nearest deadline goes first", 0, { ...ONE, entries: [A, entry("b", { deadlineAtMs: HOUR })] }, "b go, a slot"],
  ["lastcall's own node goes last", 0, { ...ONE, entries: [entry("a", { hostsController: true }), B] }, "b go, a slot"],
  ["Spot needs no slot, and takes none", 0, { ...ONE, entries: [A, entry("b", { losesPower: true })] }, "b go, a go"],
  ["nor does an empty node", 0, { ...ONE, entries: [entry("a", { empty: true }), B] }, "a go, b go"],
  ["a node that must start now skips the queue", 7 * HOUR, ONE, "a go, b go"],
  ["a draining node keeps its slot", MINUTE, { ...ONE, entries: [entry("a", { draining: true }), B] }, "b slot"],
  [
    "until it has only waited for 30 s",
    30 * SECOND,
    { ...ONE, entries: [entry("a", { draining: true, idleSinceMs: 0 }), B] },
    "b go",
  ],
  ["or for half a second, if PDBs keep all its pods", 500, { ...ONE, entries: [BLOCKED, B] }, "b go"],
  ["but no sooner", 499, { ...ONE, entries: [BLOCKED, B] }, "b slot"],
  [
    "and not for a node that is as stuck",
    2 * SECOND,
    { ...ONE, entries: [BLOCKED, { ...B, guardedBy: ["spent"] }] },
    "b slot",
  ],
  [
    "unless one of its PDBs has room again",
    2 * SECOND,
    { ...ONE, entries: [BLOCKED, { ...B, guardedBy: ["spent", "open"] }] },
    "b go",
  ],
  ["a node that waits for other replicas gives way too", 2 * SECOND, { ...ONE, entries: [awaiting("a"), B] }, "b go"],
  [
    "but not when 200 do",
    2 * SECOND,
    { ...ONE, entries: [...Array.from({ length: 200 }, (_, n) => awaiting(`a${n}`)), B] },
    "b slot",
  ],
  [
    "each zone has its own limit",
    0,
    { policy: { maxDrainingPerZone: { count: 1 } }, entries: [A, B, entry("c", { zone: "c" })] },
    "a go, b slot, c go",
  ],
  ["each missing replacement holds one node", 0, blue({ shortfall: 1 }), "a go, b room"],
  ["for --room-timeout", 10 * MINUTE, blue({ shortfall: 1 }), "a go, b go"],
  [
    "or for longer if replacements fail to join",
    HOUR,
    blue({ shortfall: 2, failingToJoin: true }),
    "a failed-join, b failed-join",
  ],
  ["outdated nodes are tainted first", 0, { taintingSinceMs: 0 }, "a outdated-taint, b outdated-taint"],
  ["for two minutes at most", 2 * MINUTE, { taintingSinceMs: 0 }, "a go, b go"],
  ["other leaving nodes are cordoned first", 0, { isFencing: true }, "a fencing, b fencing"],
  ["for ten seconds at most", 10 * SECOND, { isFencing: true }, "a go, b go"],
  ["a displaced pod with no node stops new drains", 0, DISPLACED, "a pending-pods, b pending-pods"],
  ["and past the cap lets one go at a time", 10 * MINUTE, DISPLACED, "a go, b pending-pods"],
])("%s", ([, nowMs, { policy, ...facts }, expected]) => {
  const all = { entries: [A, B], nodeCount: 10, allowsEviction: (uid) => uid === "open", ...blue(), ...facts };
  const { decisions } = planQueue(all as never, { ...DEFAULT_POLICY, ...policy }, nowMs);
  const told = [...decisions].map(
    ([id, decision]) => `${id} ${decision === "admitted" ? "go" : decision.blocker.kind}`,
  );
  expect(told.join(", ")).toBe(expected);
});

test("the queue looks again when the first wait ends", () => {
  const facts = { entries: [A], nodeCount: 10, ...blue({ shortfall: 1 }) };
  expect(planQueue(facts as never, DEFAULT_POLICY, 0).wakeAtMs).toBe(10 * MINUTE);
});

test.for([
  [{}, ["a"]],
  [{ shortfall: 1 }, []],
  [{ terminating: 1 }, []],
])("an ASG with %o replaces %o by choice", ([capacity, expected]) => {
  expect(replacementTurns([B, A], blue(capacity).groups as never)).toEqual(expected);
});
