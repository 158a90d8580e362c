import { expect, test } from "vitest";
import { OPEN_OUTLOOK } from "../../src/core/drain/outlook.ts";
import {
  crashing,
  DEPLOYMENT,
  deployment,
  knowing,
  LONG_AGO,
  lost,
  other,
  ownedBy,
  pending,
  pods,
  SPOT,
  starting,
  unready,
} from "./app-views.ts";
import { budget, deadlineIn, gistOf, HOUR, MINUTE, markedNode, planAfter, SECOND, START } from "./drain-views.ts";

const NO_SURGE = { policy: { surge: "off" } };
const secondRevision = { owner: { kind: "ReplicaSet", name: "web-2", uid: "u2" } };
const counted = (count: number) => ({ moved: { podsOf: () => count, under: () => [] } });
const under = (changes: object) => ({ budgetsOf: ({ uid }) => [budget({ uid: `of ${uid}`, ...changes })] });
const allowing = (count: number, replicas: number) =>
  under({ expectedPods: replicas, neededPods: replicas - count, healthyPods: replicas, disruptionsAllowed: count });
const annotated = (value: string) => ({ annotations: { "lastcall/surge": value } });
const SINGLE = deployment(1, pods(1));
const withClaim = (claim: unknown, changes = {}) =>
  knowing(deployment(1, pods(1, { claimNames: ["data"], ...changes })), { claim });

function countsOf(afterMs: number, view: object) {
  const { actions, holds } = planAfter(afterMs, view);
  expect(holds.filter(({ blocker }) => blocker.kind === "lookup")).toEqual([]);
  return ["evict", "surge"].map((kind) => actions.filter((action) => action.kind === kind).length);
}

test.for<[string, object, number, number]>([
  ["a Deployment", deployment(20, pods(20)), 5, 5],
  ["its limits as numbers", deployment(20, pods(20), { maxUnavailable: { count: 7 }, maxSurge: { count: 2 } }), 7, 2],
  ["a Deployment of 1", SINGLE, 0, 1],
  ["a Deployment of 2", deployment(2, pods(2)), 0, 1],
  ["a Deployment of 3", deployment(3, pods(3)), 0, 1],
  ["a Deployment of 4", deployment(4, pods(4)), 1, 1],
  [
    "a blue-green Rollout beside its preview",
    deployment(
      3,
      [...pods(3), ...pods(3, secondRevision, "x")],
      { kind: "Rollout", maxUnavailable: { count: 0 } },
      { u1: 3, u2: 3 },
    ),
    0,
    1,
  ],
  [
    "a quota that its own rollout is stuck on",
    deployment(3, pods(3), { creationFailure: "quota", isQuotaFull: true }),
    0,
    1,
  ],
  [
    "a Rollout whose update has spent its limit",
    deployment(5, [...pods(4), ...pods(1, unready(secondRevision), "x")], { kind: "Rollout" }, { u1: 4, u2: 1 }),
    0,
    2,
  ],
  ["an Argo Rollout of 1", deployment(1, pods(1), { kind: "Rollout" }), 0, 1],
  [
    "one replica with maxSurge: 0",
    deployment(1, pods(1), { maxSurge: { count: 0 }, maxUnavailable: { count: 1 } }),
    1,
    0,
  ],
  ["a maxSurge of 0 and a share that rounds to 0", deployment(3, pods(3), { maxSurge: { percent: 0 } }), 1, 0],
  ["pods that are down for other reasons", deployment(20, [...pods(17), ...starting(3)]), 2, 5],
  [
    "a pod that another node has just evicted",
    { ...deployment(8, [...pods(6), ...pods(2, {}, "x")]), isEvicted: ({ name }) => name === "x0" },
    1,
    2,
  ],
  [
    "a copy that another node has just begun",
    { ...deployment(2, [...pods(1), ...pods(1, {}, "x")]), isSurging: ({ name }) => name === "x0" },
    0,
    0,
  ],
  [
    "pods within minReadySeconds",
    deployment(8, [...pods(6), ...pods(2, { readyChangedAtMs: START }, "x")], { minReadyMs: MINUTE }),
    0,
    2,
  ],
  [
    "a rolling update of its own that is stuck",
    deployment(2, [...pods(1), ...pods(2, unready(secondRevision), "x")], {}, { u1: 1, u2: 2 }),
    0,
    1,
  ],
  [
    "a rolling update that has a pod to spare",
    deployment(2, [...pods(1), ...pods(2, secondRevision, "x")], {}, { u1: 1, u2: 2 }),
    1,
    0,
  ],
  ["another Deployment's pods under its selector", deployment(4, [...pods(3), ...pods(3, secondRevision, "x")]), 0, 1],
  ["Recreate", deployment(8, pods(8), { recreates: true, maxUnavailable: { count: 8 } }), 2, 0],
  ["maxUnavailable: 0", deployment(8, pods(8), { maxUnavailable: { count: 0 } }), 0, 2],
  ["the same under --surge off", { ...deployment(8, pods(8), { maxUnavailable: { count: 0 } }), ...NO_SURGE }, 1, 0],
  ["pods that ask for a copy", deployment(8, pods(8, annotated(" On"))), 0, 2],
  ["a pod that declines one", deployment(1, pods(1, annotated("no"))), 1, 0],
  ["--surge annotated", { ...SINGLE, policy: { surge: "annotated" } }, 1, 0],
  ["the same, when asked", { ...deployment(1, pods(1, annotated("yes"))), policy: { surge: "annotated" } }, 0, 1],
  ["a ReadWriteOnce claim", withClaim({ shareable: false }), 1, 0],
  ["a ReadWriteMany claim", withClaim({ shareable: true }), 0, 1],
  ["an ephemeral volume", withClaim({ shareable: false }, { ephemeralClaimNames: ["data"] }), 0, 1],
  ["a Deployment whose new pods are refused", deployment(8, pods(8), { creationFailure: "no webhook" }), 0, 2],
  ["a PDB, with copies for the pods that wait", { ...deployment(12, pods(12)), ...allowing(1, 12) }, 1, 3],
  ["a PDB that is looser than the app", { ...deployment(8, pods(8)), ...allowing(4, 8) }, 4, 2],
  ["a PDB that would let the only replica go", { ...SINGLE, ...allowing(1, 1) }, 0, 1],
  [
    "a PDB that lacks only a spare",
    { ...SINGLE, ...under({ minAvailable: 1, healthyPods: 1, expectedPods: 1, neededPods: 1 }) },
    0,
    1,
  ],
  [
    "a PDB whose status counts pods within minReadySeconds",
    {
      ...deployment(4, [...pods(3), ...pods(1, { readyChangedAtMs: START }, "x")], { minReadyMs: MINUTE }),
      ...{ ...NO_SURGE, ...under({ minAvailable: 3, healthyPods: 4, expectedPods: 4, neededPods: 3 }) },
    },
    0,
    0,
  ],
  [
    "a PDB whose status already counts a pod that is not yet seen to be Ready",
    {
      ...deployment(4, [...pods(3), ...starting(1)], { minReadyMs: MINUTE }),
      ...NO_SURGE,
      ...under({ minAvailable: 3, healthyPods: 4, expectedPods: 4, neededPods: 3, disruptionsAllowed: 1 }),
    },
    0,
    0,
  ],
  ["a StatefulSet", other("StatefulSet", 9, 9), 1, 0],
  ["a StatefulSet with a member down", other("StatefulSet", 3, 2, crashing(1, { createdAtMs: LONG_AGO })), 0, 0],
  ["a bare ReplicaSet", other("ReplicaSet", 9, 9), 2, 0],
  ["an operator's kind", other("CloneSet", undefined, 8), 2, 0],
  ["one that has yet to replace two pods", { ...other("CloneSet", undefined, 6), ...counted(8) }, 0, 0],
  ["one with a Terminating pod", other("CloneSet", undefined, 4, pods(1, { stopping: { sinceMs: START } }, "x")), 0, 0],
  ["one that has grown", { ...other("CloneSet", undefined, 8), ...counted(2) }, 2, 0],
  ["one under a built-in kind's name", other("StatefulSet", undefined, 8), 1, 0],
  ["one with a single pod", other("CloneSet", undefined, 1), 1, 0],
  ["pods that are not Ready", deployment(3, pods(3, unready())), 3, 0],
  ["a Deployment on Spot", { ...deployment(8, pods(8)), ...SPOT }, 2, 2],
])("%s: how many pods are evicted, and how many get a copy", ([, view, evicted, surged]) => {
  expect(countsOf(0, view)).toEqual([evicted, surged]);
});

const AT_ITS_LIMIT = deployment(8, [...pods(6), ...crashing(2)], { maxSurge: { count: 0 } });

test.for([10 * MINUTE, HOUR, 7 * HOUR])("no timer lifts a limit: after %i ms", (afterMs) => {
  expect(countsOf(afterMs, AT_ITS_LIMIT)).toEqual([0, 0]);
  expect(countsOf(afterMs, { ...AT_ITS_LIMIT, policy: { roomTimeoutMs: 0 } })).toEqual([0, 0]);
});

const BEST_EFFORT = { "lastcall/drain": " Best-Effort" };
const turningOff = { outlook: { ...OPEN_OUTLOOK, somewhereToGo: false, turningOffSinceMs: START } };
const pinned = { placement: [[{ key: "metadata.name", operator: "In", values: ["n1"] }]] };
const atLimitWith = (changes: object) => deployment(8, [...pods(6, changes), ...crashing(2)], { recreates: true });

test.for<[string, number, object, string]>([
  ["the deadline", HOUR - 35 * SECOND, { ...AT_ITS_LIMIT, deadline: deadlineIn(HOUR) }, "deadline"],
  ["Spot with no room", 0, { ...deployment(8, [...pods(6), ...pending(2)]), ...SPOT }, "deadline"],
  [
    "a dead node",
    5 * MINUTE,
    { ...AT_ITS_LIMIT, node: markedNode({}, { ready: false, readyChangedAtMs: START }) },
    "dead-node",
  ],
  [
    "a release",
    0,
    { ...AT_ITS_LIMIT, deadline: deadlineIn(0, { isOperators: true, hardAtMs: Infinity, windowMs: HOUR }) },
    "operator",
  ],
  ["the ASG's tag", 0, { ...AT_ITS_LIMIT, isBestEffort: true }, "best-effort"],
  ["the pod's annotation", 0, atLimitWith({ annotations: BEST_EFFORT }), "best-effort"],
  [
    "the Namespace's annotation",
    0,
    knowing(AT_ITS_LIMIT, { namespace: { annotations: BEST_EFFORT, labels: {} } }),
    "best-effort",
  ],
  [
    "the Namespace's label",
    0,
    knowing(AT_ITS_LIMIT, { namespace: { annotations: {}, labels: { "lastcall/drain": "best-effort" } } }),
    "best-effort",
  ],
  ["a cluster that is turned off", 10 * MINUTE, { ...AT_ITS_LIMIT, ...turningOff }, "cluster-off"],
  ["being pinned to the node", 0, atLimitWith(pinned), "cannot-help"],
])("a limit is lifted by %s, which is reported by name", ([, afterMs, view, exception]) => {
  const evictions = planAfter(afterMs, view).actions.filter(({ kind }) => kind === "evict");
  expect(evictions.map(({ lifted }) => lifted)).toMatchObject(
    Array(6).fill({ event: "HoldLifted", exception, app: "Deployment shop/web" }),
  );
});

test("an exception is not reported for a pod that the limit lets go", () => {
  const { actions } = planAfter(0, { ...deployment(8, pods(8)), isBestEffort: true });
  expect(actions.filter(({ kind, lifted }) => kind === "evict" && !lifted)).toHaveLength(2);
});

test("a wait on a PDB names the app and the ways out after --room-timeout, and best-effort is not among them", () => {
  const view = { ...SINGLE, ...NO_SURGE, ...under({ mayTryAtMs: Infinity }) };
  expect(planAfter(2 * MINUTE, view).wakeAtMs).toBe(START + 10 * MINUTE);
  expect(planAfter(10 * MINUTE, view).holds[0].blocker).toMatchObject({
    app: "Deployment shop/web",
    advice: expect.stringMatching(/loosen its PDB; to go on regardless, run lastcall release n1$/),
  });
});

test("a node's record follows an app that gains pods before the node has lost its own", () => {
  const { actions } = planAfter(0, { ...other("StatefulSet", 7, 7), ...lost("StatefulSet", 4) });
  expect(JSON.parse(actions[0].patch.annotations["lastcall/departure"]).moves).toMatchObject([{ pods: 7 }]);
});

test("best-effort does not lift a PDB", () => {
  const view = { ...SINGLE, ...NO_SURGE, isBestEffort: true, ...under({ mayTryAtMs: Infinity }) };
  expect(gistOf(planAfter(0, view))).toBe("evict: wait budget");
});

test("a cluster is not taken to be off within a minute, even with --room-timeout 0s", () => {
  const view = { ...AT_ITS_LIMIT, ...turningOff, policy: { roomTimeoutMs: 0 } };
  expect(countsOf(MINUTE - 1, view)).toEqual([0, 0]);
  expect(planAfter(MINUTE - 1, view).wakeAtMs).toBe(START + MINUTE);
  expect(countsOf(MINUTE, view)).toEqual([6, 0]);
});

test("a long grace period does not lift the limit before half the time has passed", () => {
  const view = { ...deployment(8, pods(8, { graceMs: 12 * HOUR })), ...NO_SURGE, deadline: deadlineIn(HOUR) };
  expect(countsOf(29 * MINUTE, view)).toEqual([2, 0]);
  expect(countsOf(30 * MINUTE, view)).toEqual([8, 0]);
});

test.for(["workload", "deployment", "pods", "claim"])("a pod stays while its %s cannot be read", (source) => {
  const view = knowing(withClaim({ shareable: false }), { [source]: "unavailable" });
  expect(gistOf(planAfter(HOUR, view))).toBe("evict: wait lookup");
  expect(planAfter(HOUR, view).holds[0].blocker.advice).toContain("lastcall doctor");
});

test("no pod of an operator's app goes before the node's record has its size", () => {
  const { actions } = planAfter(0, { ...other("CloneSet", undefined, 8), node: markedNode(), isUnrecorded: true });
  expect(actions).toMatchObject([{ kind: "mark" }]);
  expect(JSON.parse(actions[0].patch.annotations["lastcall/departure"]).moves).toMatchObject([
    { pods: 8, isCounted: true },
  ]);
});

test("a pod is down until its successor is available, though its shared PDB has forgotten it", () => {
  const sibling = { namespace: "shop", owner: { kind: "StatefulSet", name: "twin", uid: "u2" }, pods: 1 };
  const forgetful = under({ expectedPods: 1, neededPods: 0, healthyPods: 1 });
  const view = (twins) => ({
    ...knowing(other("StatefulSet", 1, 1), { pods: [...pods(1, ownedBy("StatefulSet")), ...twins] }),
    ...{ ...forgetful, moved: { podsOf: () => 0, under: () => [sibling] } },
  });
  expect(gistOf(planAfter(0, view([])))).toBe("evict: wait budget");
  expect(gistOf(planAfter(0, view(pods(1, { owner: sibling.owner }, "x"))))).toBe("evict: evict p0");
});

test.for([
  ["is put to the API server for a pod that its app can spare", deployment(4, pods(4)), 4, /^evict: evict p0/],
  [
    "is not relied on, since it may be deleted meanwhile, nor got around with a copy",
    SINGLE,
    1,
    /^evict: wait budget$/,
  ],
] as const)("a PDB that forbids every disruption %s", ([, app, count, gist]) => {
  const shut = { forbidsDisruption: true, disruptionsAllowed: 0, expectedPods: count, neededPods: count };
  expect(gistOf(planAfter(0, { ...app, ...under({ ...shut, mayTryAtMs: Infinity }) }))).toMatch(gist);
});

test("a Ready pod stays until the Node's record names its app, or the next leader would not wait for its successor", () => {
  const view = deployment(1, pods(1), { recreates: true });
  expect(gistOf(planAfter(0, { ...view, isUnrecorded: true }))).toBe("evict: wait lookup");
  expect(gistOf(planAfter(0, view))).toBe("evict: evict p0");
});

const surged = (count: number, fields = {}, changes = {}) =>
  pods(count, { owner: DEPLOYMENT, ...changes }).map((pod) => {
    const record = { v: 2, podUid: pod.uid, replicaSet: { name: "web", uid: "u1" }, at: new Date(START), ...fields };
    return { ...pod, annotations: { "lastcall/surged": JSON.stringify(record) } };
  });
const copies = (count: number) => pods(count, { createdAtMs: START, readyChangedAtMs: START }, "new");
const FULL = { creationFailure: "exceeded quota", isQuotaFull: true };
const PAUSED = { pause: { at: START } };
const refused = { patchRefusals: new Map([["p0", { message: "denied", atMs: START }]]) };
const byLastRelease = surged(1, { v: 1, hash: "1" }, { owner: undefined, labels: { app: "web" } });
const DOUBLED = under({ expectedPods: 2, neededPods: 1, disruptionsAllowed: 0, mayTryAtMs: Infinity });
const ROLLOUT_WITH_COPY = deployment(1, [...surged(1), ...copies(1)], { kind: "Rollout" });

test.for<[string, number, object, string]>([
  ["serves on until its copy exists", 0, deployment(1, surged(1)), "wait surge"],
  ["and while that starts", 0, deployment(1, [...surged(1), ...starting(1)]), "wait surge"],
  ["goes once that is Ready", 0, deployment(1, [...surged(1), ...copies(1)]), "evict p0"],
  [
    "goes alone, when two share one copy",
    0,
    deployment(2, [...surged(2), ...copies(1)], { maxSurge: { count: 2 } }),
    "evict p0, wait surge",
  ],
  ["stays for hours if its copy crashes", 7 * HOUR, deployment(1, [...surged(1), ...crashing(1)]), "wait surge"],
  ["or finds no room", 7 * HOUR, deployment(1, [...surged(1), ...pending(1)]), "wait surge"],
  ["or cannot be created", MINUTE, deployment(1, surged(1), { creationFailure: "no webhook" }), "wait surge"],
  [
    "which is then tried afresh",
    2 * MINUTE,
    deployment(1, surged(1), { creationFailure: "no webhook" }),
    "hand-back p0, wait surge",
  ],
  [
    "waits for a quota's one spare place",
    MINUTE,
    deployment(2, [...surged(2), ...starting(1)], FULL),
    "wait surge, wait surge",
  ],
  [
    "stays for a crashing copy, though the limit would let it go",
    0,
    deployment(4, [...surged(1), ...pods(3, {}, "x"), ...crashing(1)]),
    "wait surge",
  ],
  ["is handed back if a quota is full", 4 * SECOND, deployment(1, surged(1), FULL), "hand-back p0, wait surge"],
  ["unless its copy got in", MINUTE, deployment(1, [...surged(1), ...starting(1)], FULL), "wait surge"],
  [
    "is evicted after a full quota",
    SECOND,
    deployment(1, surged(1, { isQuotaFull: true }, ownedBy("ReplicaSet"))),
    "evict p0, SurgeRefused",
  ],
  ["from the last release waits too", 0, deployment(1, [...byLastRelease, ...starting(1)]), "wait surge"],
  ["and then goes", 0, deployment(1, [...byLastRelease, ...copies(1)]), "evict p0"],
  [
    "of a Rollout is retired, if its PDB counts double",
    0,
    { ...ROLLOUT_WITH_COPY, ...DOUBLED },
    "hand-back p0, wait budget",
  ],
])("a surged pod %s", ([, afterMs, view, expected]) => {
  expect(gistOf(planAfter(afterMs, view))).toBe(`evict: ${expected}`);
});

test.for<[string, object, string]>([
  ["left as it is", deployment(1, [...surged(1), ...copies(1)]), "wait paused"],
  ["scaled to zero", deployment(0, surged(1), {}, { u1: 1 }), "hand-back p0, wait paused"],
  [
    "rolled",
    deployment(1, [...surged(1), ...pods(1, secondRevision, "x")], {}, { u1: 0, u2: 1 }),
    "hand-back p0, wait paused",
  ],
  ["deleted", knowing(deployment(1, byLastRelease), { workload: undefined }), "hand-back p0, wait paused"],
])("under a pause, a surged pod follows a Deployment that is %s", ([, view, expected]) => {
  expect(gistOf(planAfter(0, { ...view, ...PAUSED }))).toBe(`queue: ${expected}`);
});

test("a held pod that misses a probe, or whose kubelet restarts, gets two minutes to recover", () => {
  const faltering = surged(1, {}, { ready: false, readyChangedAtMs: START + HOUR });
  const view = { ...deployment(1, [...faltering, ...crashing(1)]), ...lost("ReplicaSet", 1) };
  const blip = { ...view, node: { ...view.node, ready: false, readyChangedAtMs: START + HOUR } };
  expect(gistOf(planAfter(HOUR + MINUTE, blip))).toBe("evict: wait surge");
  expect(planAfter(HOUR + MINUTE, view).wakeAtMs).toBe(START + HOUR + 2 * MINUTE);
  expect(gistOf(planAfter(HOUR + 2 * MINUTE, view))).toBe("evict: evict p0");
});

test("a refused patch holds the pod, says how to go on, and is tried again each minute", () => {
  const plan = planAfter(0, { ...SINGLE, ...refused });
  expect(gistOf(plan)).toBe("evict: wait surge");
  expect(plan.holds[0].blocker).toMatchObject({
    text: /denied/,
    advice: expect.stringContaining("lastcall/surge=false"),
  });
  expect(gistOf(planAfter(MINUTE, { ...SINGLE, ...refused }))).toBe("evict: surge p0, wait surge");
});

test.for<[string, object, number, string]>([
  ["a crashing pod", AT_ITS_LIMIT, 2 * MINUTE, "pod shop/bad0 is in CrashLoopBackOff"],
  ["a silent one", other("StatefulSet", 3, 2, starting(1)), 10 * MINUTE, "pod shop/new0 is not Ready"],
  ["one that is never created", other("StatefulSet", 3, 2), 10 * MINUTE, "has not replaced a pod"],
])(
  "a wait behind %s stops being routine, and then names the app, the cause and the ways out",
  ([, view, afterMs, cause]) => {
    const before = planAfter(afterMs - 1, view);
    expect(before.holds[0].blocker.advice).toBeUndefined();
    expect(before.wakeAtMs).toBe(START + afterMs);
    expect(planAfter(afterMs, view).holds[0].blocker).toMatchObject({
      app: expect.stringMatching(/ shop\/web$/),
      text: expect.stringContaining(cause),
      advice: expect.stringMatching(/kubectl -n shop describe .*lastcall\/drain=best-effort.*lastcall release n1/),
    });
  },
);

const emptied = (all, changes = {}) => ({ ...deployment(2, all), ...lost("ReplicaSet", 2, changes) });
const SURVIVOR = pods(1, {}, "x");
const RELEASED = "release: verify-and-release";
const reopened = (all) => {
  const { moves } = JSON.parse(lost("ReplicaSet", 2).node.annotations["lastcall/departure"]);
  const record = { fencedAt: undefined, drainStartedAt: undefined, moves: [{ ...moves[0], takenBackAt: START }] };
  return { ...deployment(2, all), pods: [], node: markedNode(record) };
};

test.for<[string, number, object, string]>([
  ["goes once the successor is scheduled", MINUTE, emptied([...SURVIVOR, ...starting(1)]), RELEASED],
  ["even if that crashes", MINUTE, emptied([...SURVIVOR, ...crashing(1)]), RELEASED],
  ["stays until the successor exists", HOUR, emptied(SURVIVOR), "detach: wait successor"],
  ["and has a node", MINUTE, emptied([...SURVIVOR, ...pending(1)]), "detach: wait successor"],
  [
    "takes it back if it gets none",
    2 * MINUTE,
    emptied([...SURVIVOR, ...pending(1)]),
    "scheduled: reopen, wait successor",
  ],
  ["stays open until then", HOUR, reopened([...SURVIVOR, ...pending(1)]), "scheduled: wait successor"],
  ["closes once it is placed", HOUR, reopened([...SURVIVOR, ...starting(1)]), "fence:"],
  ["or ahead of the deadline", 8 * HOUR - 5 * MINUTE, reopened([...SURVIVOR, ...pending(1)]), "fence:"],
  [
    "does not stay for a pod that was Pending before",
    MINUTE,
    { ...emptied([...SURVIVOR, ...pending(1)]), ...lost("ReplicaSet", 1) },
    RELEASED,
  ],
  [
    "nor for a successor that a finalizer here keeps from being made",
    2 * MINUTE,
    { ...other("StatefulSet", 1, 1, [], { stopping: { dueAtMs: START }, containersExited: true }) },
    `${RELEASED}, HoldLifted`,
  ],
  ["nor for an app that has shrunk", MINUTE, { ...deployment(1, SURVIVOR), ...lost("ReplicaSet", 2) }, RELEASED],
  ["nor for one that is deleted", MINUTE, knowing(emptied([]), { workload: undefined }), RELEASED],
  ["nor under best-effort", MINUTE, { ...emptied(SURVIVOR), isBestEffort: true }, `${RELEASED}, HoldLifted`],
  ["nor past the deadline", 8 * HOUR, emptied([...SURVIVOR, ...pending(1)]), `${RELEASED}, HoldLifted`],
])("a node that has lost a Ready pod %s", ([, afterMs, view, expected]) => {
  expect(gistOf(planAfter(afterMs, view))).toBe(expected);
});
