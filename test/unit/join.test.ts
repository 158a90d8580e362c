import { describe, expect, test } from "vitest";
import { lifecycleOf } from "../../src/aws/lifecycle.ts";
import { type LaunchHookFacts, launchHookVerdictOf } from "../../src/core/join/launch-hook.ts";
import { NO_HISTORY, type Replacement, replacementHealthOf } from "../../src/core/join/replacements.ts";
import { type JoinFacts, joinVerdictOf } from "../../src/core/join/verdict.ts";
import type { DaemonSetView, PodView } from "../../src/core/model/cluster.ts";
import { HOUR_MS, MINUTE_MS } from "../../src/core/model/time.ts";
import { instance, node, pod } from "./rollout/views.ts";

const joined = { state: "joined" };
const joining = (reason: string, untilMs: number) => ({ state: "joining", reason, untilMs });
const failed = (reason: string) => ({ state: "failed", reason });

describe("a new instance", () => {
  test.each<[string, Partial<JoinFacts>, number, object]>([
    ["is joining until its timeout", {}, 699, joining("no Node", 700)],
    ["has failed at its timeout", {}, 700, failed("no Node")],
    ["has joined once it lacks nothing, however late", { missing: undefined }, 9000, joined],
    ["has failed at once if the cloud says so", { failure: "no disk" }, 100, failed("no disk")],
    ["has failed if the cloud says so, though Ready", { failure: "no disk", missing: undefined }, 0, failed("no disk")],
    ["gets more time after an outage", { notBeforeMs: 900 }, 800, joining("no Node", 900)],
    ["gets no less time after an early outage", { notBeforeMs: 200 }, 300, joining("no Node", 700)],
    ["never times out during an outage", { notBeforeMs: Infinity }, 9000, joining("no Node", Infinity)],
  ])("%s", (_, changes, nowMs, verdict) => {
    expect(joinVerdictOf({ missing: "no Node", sinceMs: 100, timeoutMs: 600, ...changes }, nowMs)).toEqual(verdict);
  });
});

describe("an instance in its launch hook", () => {
  const NOW_MS = HOUR_MS;
  const END_MS = NOW_MS + 9 * MINUTE_MS;
  const LATE = { node: undefined, openedAtMs: 0 };
  const NO_NODE = "its Node has not registered";
  const NO_CNI = joining("DaemonSet kube-system/cni has no Ready pod on it", END_MS);
  const cniPod = (ready: boolean) => pod({ ready, owner: { kind: "DaemonSet", uid: "cni" } as PodView["owner"] });
  const cni = (changes: Partial<DaemonSetView> = {}, readAtMs = NOW_MS) => {
    const names = { uid: "cni", namespace: "kube-system", name: "cni" };
    const item = { ...names, placement: [], tolerations: [], scheduledPods: 100, unreadyPods: 0, ...changes };
    return { daemonSets: { items: [item], readAtMs } };
  };

  test.each<[string, Partial<LaunchHookFacts>, object]>([
    ["joins when its Node and DaemonSets are Ready", {}, joined],
    [
      "needs no Node for the warm pool",
      { ...LATE, instance: instance({ lifecycle: lifecycleOf("Warmed:Pending:Wait") }) },
      joined,
    ],
    ["waits for its Node to register", { node: undefined }, joining(NO_NODE, END_MS)],
    ["waits for its Node to be Ready", { node: node({ ready: false }) }, joining("its Node is not Ready", END_MS)],
    ["waits for its pods to be listed", { pods: undefined }, joining("its pods are not known yet", END_MS)],
    ["trusts no old list of DaemonSets", cni({}, NOW_MS - 10_000), joining("its pods are not known yet", END_MS)],
    ["waits for a DaemonSet's pod", { pods: [cniPod(false)] }, NO_CNI],
    ["waits for a DaemonSet that fails on a few other nodes", { pods: [], ...cni({ unreadyPods: 9 }) }, NO_CNI],
    ["does not wait for a DaemonSet that fails on a tenth of them", { pods: [], ...cni({ unreadyPods: 10 }) }, joined],
    [
      "is not excused by other new nodes",
      { pods: [], ...cni({ unreadyPods: 10 }), unsettledNodes: () => Array(10).fill(node()) },
      NO_CNI,
    ],
    [
      "does not wait for a DaemonSet that its taint keeps off",
      { pods: [], node: node({ taints: [{ key: "gpu", effect: "NoSchedule" }] }) },
      joined,
    ],
    ["fails after the join timeout", LATE, failed(NO_NODE)],
    [
      "is answered before its hook's global timeout",
      { node: undefined, hooks: [{ capMs: 200_000 }] },
      joining(NO_NODE, NOW_MS - MINUTE_MS + 198_000),
    ],
    [
      "is not compared with every node while its own pods are starting",
      { pods: [cniPod(false)], startup: () => expect.unreachable(), unsettledNodes: () => expect.unreachable() },
      expect.objectContaining({ state: "joining" }),
    ],
    [
      "is not blamed while the API server is down",
      { ...LATE, reachableSinceMs: undefined },
      joining(NO_NODE, Infinity),
    ],
    [
      "gets two minutes once the API server is back",
      { ...LATE, reachableSinceMs: NOW_MS },
      joining(NO_NODE, NOW_MS + 2 * MINUTE_MS),
    ],
  ])("%s", (_, changes, verdict) => {
    const facts = {
      instance: instance({ lifecycle: lifecycleOf("Pending:Wait") }),
      node: node(),
      pods: [cniPod(true)],
      ...cni(),
      unsettledNodes: () => [],
      hooks: [{ capMs: 48 * HOUR_MS }],
      openedAtMs: NOW_MS - MINUTE_MS,
      reachableSinceMs: 0,
      joinTimeoutMs: 10 * MINUTE_MS,
    };
    expect(launchHookVerdictOf({ ...facts, ...changes }, NOW_MS)).toEqual(verdict);
  });
});

describe("a refresh's replacements", () => {
  const facts = { history: NO_HISTORY, reachableSinceMs: 0, joinTimeoutMs: 1000 };
  const launchedAt = (startedAtMs: number, changes: Partial<Replacement> = {}): Replacement => ({
    ...{ instanceId: `i-${startedAtMs}`, startedAtMs, status: "succeeded", isReady: false, isStaying: true },
    ...changes,
  });
  const abandonedAt = (atMs: number) => launchedAt(atMs, { status: "cancelled", isStaying: false });

  test.each<[string, Replacement[], number, [isFailing: boolean, isBadImage: boolean, changesAtMs: number]]>([
    ["one that is joining is no failure", [launchedAt(0)], 899, [false, false, 900]],
    ["the warning comes just before the timeout", [launchedAt(0)], 900, [true, false, 1000]],
    ["one timeout may be bad luck", [launchedAt(0)], 1000, [true, false, 2000]],
    ["one that runs out of time twice is a bad image", [launchedAt(0)], 2000, [true, true, Infinity]],
    ["two timeouts are a bad image", [launchedAt(0), launchedAt(50)], 1050, [true, true, 2000]],
    ["an abandoned launch counts once", [abandonedAt(0)], 5000, [true, false, Infinity]],
    ["two abandoned launches are a bad image", [abandonedAt(0), abandonedAt(50)], 1000, [true, true, Infinity]],
    [
      "a later join clears the count",
      [launchedAt(0), abandonedAt(10), launchedAt(50, { isReady: true })],
      5000,
      [false, false, Infinity],
    ],
    ["an earlier join does not", [launchedAt(0, { isReady: true }), launchedAt(50)], 5000, [true, true, Infinity]],
    [
      "one that left before it was overdue does not count",
      [launchedAt(0, { isStaying: false })],
      5000,
      [false, false, Infinity],
    ],
  ])("%s", (_, replacements, nowMs, expected) => {
    const { isFailing, isBadImage, changesAtMs } = replacementHealthOf({ ...facts, replacements }, nowMs);
    expect([isFailing, isBadImage, changesAtMs]).toEqual(expected);
  });

  test.each([
    ["one that was overdue still counts once it is removed", launchedAt(0), launchedAt(0, { isStaying: false }), true],
    ["one that was Ready has joined for good", launchedAt(0, { isReady: true }), launchedAt(0), false],
  ])("%s", (_, before, after, isBadImage) => {
    const { history } = replacementHealthOf({ ...facts, replacements: [before] }, 1000);
    expect(replacementHealthOf({ ...facts, history, replacements: [after] }, 2000).isBadImage).toBe(isBadImage);
  });

  test.each([undefined, 4500])("the image is not blamed with the API server reachable since %s", (reachableSinceMs) => {
    const health = replacementHealthOf({ ...facts, reachableSinceMs, replacements: [launchedAt(0)] }, 5000);
    expect(health).toMatchObject({ keepsFailing: true, isBadImage: false });
  });
});
