import { expect, test } from "vitest";
import { forecastOf } from "../../src/core/scheduling/forecast.ts";
import {
  budget,
  deadlineIn,
  gistOf,
  HOUR,
  MINUTE,
  markedNode,
  planAfter,
  replica,
  SECOND,
  START,
} from "./drain-views.ts";
import { node } from "./rollout/views.ts";

const LONG_AGO = START - 5 * HOUR;
const DEPLOYMENT = { kind: "Deployment", name: "web", uid: "d1" };
const PERCENT_25 = { percent: 25 };

const pods = (count: number, changes = {}, prefix = "p") =>
  Array.from({ length: count }, (_, index) =>
    replica(`${prefix}${index}`, { createdAtMs: LONG_AGO, readyChangedAtMs: LONG_AGO, ...changes }),
  );
const unready = (changes = {}) => ({ ready: false, createdAtMs: START, readyChangedAtMs: 0, ...changes });
const starting = (count: number) => pods(count, unready(), "new");
const CRASHING = { waitingReason: "CrashLoopBackOff" };
const crashingBefore = (count: number, changes = {}) =>
  pods(count, unready({ ...CRASHING, createdAtMs: START - MINUTE, ...changes }), "bad");
const crashingSince = (count: number) => pods(count, unready(CRASHING), "new");
const pending = (count: number) => pods(count, unready({ unschedulable: { sinceMs: START } }), "new");
const ownedBy = (kind: string) => ({ owner: { kind, name: "web", uid: "u1" } });

/** Every Ready pod of the app is on the node that drains. */
function deployment(replicas: number, all, spec = {}, sizes: Record<string, number> = { u1: replicas }) {
  const view = { replicas, selector: [], minReadyMs: 0, maxUnavailable: PERCENT_25, maxSurge: PERCENT_25, ...spec };
  const workload = (_, { uid }) => ({
    replicas: sizes[uid] ?? 0,
    selector: [],
    owner: uid in sizes ? DEPLOYMENT : undefined,
  });
  const onNode = all.filter(({ name }) => name.startsWith("p"));
  return { pods: onNode, known: { pods: all, workload, deployment: view, currentDeployment: view, services: [] } };
}
const other = (kind: string, replicas: number | undefined, count: number, more = []) => {
  const own = pods(count, ownedBy(kind));
  return { pods: own, known: { pods: [...own, ...more], workload: replicas && { replicas, selector: [] } } };
};
const since = (baseline: object) => ({ baselineOf: () => ({ at: START, ...baseline }) });
const NO_SURGE = { policy: { surge: "off" } };
const SPOT = {
  cause: "spot",
  interruption: { kind: "spot", atMs: START + 2 * MINUTE },
  deadline: deadlineIn(2 * MINUTE, { cutsPower: true }),
};
const NOWHERE = { outlook: { somewhereToGo: false, capacityComing: false } };
const STALLED = { heldSinceMs: (_kind, _pod, progress) => (progress?.startsWith("8,") ? START : undefined) };
const secondRevision = { owner: { kind: "ReplicaSet", name: "web-2", uid: "u2" } };
const STUCK_ROLLOUT = deployment(8, [...pods(6), ...crashingBefore(4, secondRevision)], {}, { u1: 6, u2: 4 });

/** Beside the node that drains there is `n2`, which has been Ready since `START`. */
function besideNode({ known, ...view }, changes = {}, onNode: unknown = []) {
  const nodes = [node({ name: "n2", readyChangedAtMs: START, ...changes })];
  const forecast = forecastOf(nodes, ({ cordoned }) => cordoned);
  const podsIn = ({ on }) => (on === "node" ? onNode : known.pods);
  return { ...view, known: { ...known, pods: podsIn }, outlook: { somewhereToGo: true, forecast } };
}
const longPending = (changes = {}) => {
  const waiting = unready({ createdAtMs: LONG_AGO, unschedulable: { sinceMs: LONG_AGO }, ...changes });
  return deployment(8, [...pods(6), ...pods(2, waiting, "new")], { paused: true });
};
const withStuckPod = (changes = {}) => {
  const stuck = { ...ownedBy("StatefulSet"), nodeName: "n2", stopping: { sinceMs: LONG_AGO, dueAtMs: LONG_AGO } };
  return other("StatefulSet", 3, 2, pods(1, { ...stuck, ...changes }, "x"));
};

test.for<[string, number, object, number]>([
  ["a Deployment loses its maxUnavailable", 0, deployment(20, pods(20)), 5],
  ["as a number too", 0, deployment(20, pods(20), { maxUnavailable: { count: 7 } }), 7],
  ["or one, where that rounds to zero", 0, deployment(3, pods(3)), 1],
  ["pods that are down for other reasons count", 0, deployment(20, [...pods(17), ...starting(3)]), 2],
  [
    "so do pods that another node has just evicted",
    0,
    { ...deployment(8, [...pods(6), ...pods(2, {}, "x")]), isEvicted: ({ name }) => name === "x0" },
    1,
  ],
  [
    "and pods within minReadySeconds",
    0,
    deployment(8, [...pods(6), ...pods(2, { readyChangedAtMs: START }, "x")], { minReadyMs: MINUTE }),
    0,
  ],
  [
    "until those have passed",
    MINUTE,
    deployment(8, [...pods(6), ...pods(2, { readyChangedAtMs: START }, "x")], { minReadyMs: MINUTE }),
    2,
  ],
  [
    "every ReplicaSet of a rolling update counts",
    0,
    deployment(2, [...pods(1), ...pods(1, secondRevision, "x")], {}, { u1: 1, u2: 2 }),
    1,
  ],
  [
    "so its last old pod waits for the first new one",
    0,
    deployment(2, [...pods(1), ...pods(2, unready(secondRevision), "x")], {}, { u1: 1, u2: 2 }),
    0,
  ],
  [
    "another Deployment's pods under the same selector do not count",
    0,
    deployment(4, [...pods(3), ...pods(3, secondRevision, "x")]),
    0,
  ],
  ["Recreate keeps three quarters", 0, deployment(8, pods(8), { recreates: true, maxUnavailable: { count: 8 } }), 2],
  [
    "maxUnavailable: 0 with no copy keeps all but one",
    0,
    { ...deployment(8, pods(8), { maxUnavailable: { count: 0 } }), ...NO_SURGE },
    1,
  ],
  ["a StatefulSet keeps all but one", 0, other("StatefulSet", 9, 9), 1],
  ["a bare ReplicaSet keeps three quarters", 0, other("ReplicaSet", 9, 9), 2],
  ["an operator's kind is measured by its pods", 0, other("CloneSet", undefined, 8), 2],
  ["as they were before the drain", 0, { ...other("CloneSet", undefined, 6), ...since({ pods: 8 }) }, 0],
  [
    "with a Terminating one that has no successor yet",
    0,
    other("CloneSet", undefined, 4, pods(1, { ...ownedBy("CloneSet"), stopping: { sinceMs: START } }, "x")),
    0,
  ],
  ["or as they are, if it has grown", 0, { ...other("CloneSet", undefined, 8), ...since({ pods: 2 }) }, 2],
  ["even under a built-in kind's name", 0, other("StatefulSet", undefined, 8), 1],
  ["at least one may go", 0, other("CloneSet", undefined, 1), 1],
  [
    "pods that run to completion are no replicas",
    0,
    { pods: pods(8, { ...ownedBy("Workflow"), runsToCompletion: true }), policy: { holdTimeoutMs: 0 } },
    8,
  ],
  ["keep-one keeps one", 0, { ...deployment(20, pods(20)), policy: { withoutPdb: "keep-one" } }, 19],
  ["with no node staying, nothing is kept", 0, { ...deployment(8, pods(8)), ...NOWHERE }, 8],
  ["nor on a dead node", 0, { ...deployment(8, pods(8)), node: markedNode({}, { ready: false }) }, 8],
  ["nor if the app cannot be read", 0, { pods: pods(8), known: { workload: "unavailable", pods: "unavailable" } }, 8],
  [
    "with only its Deployment unreadable, three quarters are",
    0,
    { pods: pods(8), known: { ...deployment(8, pods(8)).known, deployment: "unavailable" } },
    2,
  ],
  ["the limit holds on Spot", 0, { ...deployment(8, pods(8)), ...SPOT }, 2],
  ["until a successor finds no node", 0, { ...deployment(8, [...pods(6), ...pending(2)]), ...since({}), ...SPOT }, 6],
  [
    "a long grace period does not lift it",
    29 * MINUTE,
    { ...deployment(8, pods(8, { graceMs: 12 * HOUR })), deadline: deadlineIn(HOUR) },
    2,
  ],
  [
    "before half the time has passed",
    30 * MINUTE,
    { ...deployment(8, pods(8, { graceMs: 12 * HOUR })), deadline: deadlineIn(HOUR) },
    8,
  ],
  [
    "successors that crash hold the rest",
    9 * MINUTE,
    { ...deployment(8, [...pods(6), ...crashingSince(2)]), ...since({}), ...STALLED },
    0,
  ],
  [
    "and each --room-timeout lets just one more go",
    10 * MINUTE,
    { ...deployment(8, [...pods(6), ...crashingSince(2)]), ...since({}), ...STALLED },
    1,
  ],
  [
    "successors that have found no node for that long show that there is no room",
    10 * MINUTE,
    { ...deployment(8, [...pods(6), ...pending(2)]), ...since({}) },
    6,
  ],
  [
    "an app that was already broken goes one pod at a time",
    0,
    { ...deployment(8, [...pods(4), ...crashingBefore(4)]), ...NO_SURGE },
    1,
  ],
  ["so does one whose own rollout is stuck", 0, { ...STUCK_ROLLOUT, ...NO_SURGE }, 1],
  [
    "a broken pod's broken successor changes nothing",
    0,
    {
      ...other("StatefulSet", 5, 4, pods(1, unready({ ...CRASHING, ...ownedBy("StatefulSet") }), "new")),
      ...since({ broken: 1 }),
    },
    1,
  ],
  [
    "a healthy pod's does, and only the last replica waits",
    0,
    { ...deployment(8, [...pods(5), ...crashingBefore(2), ...crashingSince(1)]), ...since({ broken: 2 }) },
    4,
  ],
  [
    "a pod that the app lacked before the drain may fail without ending the limit",
    0,
    {
      ...deployment(8, [...pods(5), ...crashingSince(1), ...pods(2, unready(), "x")]),
      ...since({ missing: 1, available: 7 }),
    },
    0,
  ],
  [
    "old pods that are written off during the drain do not make a broken pod's successor a failure of the drain",
    9 * MINUTE,
    {
      ...deployment(10, [
        ...pods(3),
        ...pods(4, { ready: false, readyChangedAtMs: START - MINUTE }, "x"),
        ...crashingSince(2),
      ]),
      ...{ ...NO_SURGE, ...since({ broken: 2, available: 4 }) },
    },
    0,
  ],
  [
    "an app that its quota already kept short goes one at a time",
    0,
    deployment(8, pods(4), { creationFailure: "quota" }),
    1,
  ],
  [
    "where the room is this node's own replacement, Pending pods are not waited for",
    MINUTE,
    { ...deployment(8, [...pods(6), ...pending(2)]), ...since({}), isReplacedAfterDrain: true },
    1,
  ],
  ["pods that were long Pending are waited for when a node has just arrived", 0, besideNode(longPending()), 0],
  ["even a drain's own", 0, { ...besideNode(longPending()), ...since({ at: LONG_AGO }) }, 0],
  [
    "and between their binding and the kubelet's first word",
    0,
    besideNode(longPending({ nodeName: "n2", unschedulable: undefined })),
    0,
  ],
  [
    "but not if they do not fit it",
    0,
    besideNode(longPending(), { taints: [{ key: "gpu", effect: "NoSchedule" }] }),
    1,
  ],
  ["nor once the scheduler has had a minute", MINUTE, besideNode(longPending()), 1],
  ["a StatefulSet goes on past a pod that is stuck Terminating", 0, besideNode(withStuckPod()), 1],
  ["unless that pod's node is leaving", 0, besideNode(withStuckPod(), { cordoned: true }), 0],
  ["or has gone", 0, besideNode(withStuckPod({ nodeName: "n3" })), 0],
  ["which does not help against a finalizer", 0, besideNode(withStuckPod({ nodeName: "n3", finalizers: ["a/b"] })), 1],
  ["and this node's own removal cannot be waited for", 0, besideNode(withStuckPod({ nodeName: "n1" })), 1],
  [
    "on Spot the limit holds while another node's pods cannot be read",
    11 * MINUTE,
    {
      ...besideNode(deployment(8, pods(8)), {}, "pending"),
      ...{ ...SPOT, deadline: deadlineIn(HOUR, { cutsPower: true }) },
    },
    2,
  ],
  [
    "a successor that failed while this node was queued is the drain's doing, though a restart has lost the baseline",
    5 * MINUTE,
    {
      ...deployment(8, [...pods(6), ...pods(2, unready({ ...CRASHING, createdAtMs: START + MINUTE }), "new")]),
      ...{ ...NO_SURGE, node: markedNode({ drainStartedAt: START + 5 * MINUTE }) },
    },
    0,
  ],
])("%s", ([, afterMs, view, evictions]) => {
  const { actions, holds } = planAfter(afterMs, view);
  expect(holds.filter(({ blocker }) => blocker.kind === "lookup")).toEqual([]);
  expect(actions.filter(({ kind }) => kind === "evict")).toHaveLength(evictions);
});

test("the cap does not run while a StatefulSet's pod uses its grace period", () => {
  const terminating = pods(1, { ...ownedBy("StatefulSet"), stopping: { sinceMs: START, dueAtMs: START + HOUR } }, "x");
  const plan = planAfter(30 * MINUTE, {
    ...other("StatefulSet", 3, 2, terminating),
    ...since({}),
    heldSinceMs: () => START,
  });
  expect(plan.holds.map(({ untilMs }) => untilMs)).toEqual([START + 70 * MINUTE, START + 70 * MINUTE]);
});

test("an app that a quota kept short has its whole limit again once it has been whole", () => {
  const { baselines } = planAfter(0, { ...deployment(8, pods(8)), ...since({ missing: 2 }) });
  const { actions } = planAfter(MINUTE, {
    ...deployment(8, pods(6), { creationFailure: "quota" }),
    baselineOf: (key) => baselines.get(key),
  });
  expect([baselines.size, actions.filter(({ kind }) => kind === "evict")]).toEqual([1, []]);
});

const record = (changes = {}) =>
  JSON.stringify({
    v: 1,
    podUid: "p0",
    hash: "1",
    replicaSet: { name: "web", uid: "u1" },
    at: new Date(START),
    available: 1,
    ...changes,
  });
const SURGED = pods(1, { owner: undefined, labels: { app: "web" }, annotations: { "lastcall/surged": record() } });
const UNDONE = { annotations: { "lastcall/surged": record({ undoneAt: new Date(START) }) } };
const copying = (copies, replicas = 1, spec = {}) => ({
  ...deployment(replicas, [...SURGED, ...copies], spec),
  ...since({}),
});
const SOLO = deployment(1, pods(1));
const under = (changes) => ({ budgetsOf: () => [budget({ healthyPods: 1, expectedPods: 1, ...changes })] });
const SHUT = { disruptionsAllowed: 0, neededPods: 1, mayTryAtMs: Infinity };
const failed = (isFinal: boolean) => ({ patchFailures: new Map([["p0", { message: "no", isFinal }]]) });
const [WAITS, UNDOES] = ["wait surge", "unsurge p0, wait surge, SurgeRefused"];

test.for<[string, number, object, string]>([
  ["a single replica gets a copy", 0, SOLO, "surge p0, wait surge"],
  ["not under --surge annotated", 0, { ...SOLO, policy: { surge: "annotated" } }, "evict p0"],
  ["nor if it declines", 0, deployment(1, pods(1, { annotations: { "lastcall/surge": "false" } })), "evict p0"],
  ["nor under Recreate", 0, deployment(1, pods(1), { recreates: true }), "evict p0"],
  [
    "nor while its pods cannot be created",
    0,
    deployment(1, pods(1), { creationFailure: "quota" }),
    "evict p0, SurgeRefused",
  ],
  ["a single StatefulSet pod is no news", 0, other("StatefulSet", 1, 1), "evict p0"],
  [
    "maxUnavailable: 0 gets copies, within maxSurge",
    0,
    deployment(2, pods(2), { maxUnavailable: { count: 0 } }),
    "surge p0, wait surge, wait surge",
  ],
  [
    "so does an app whose broken pods have used up its limit",
    0,
    deployment(2, [...pods(1), ...crashingBefore(1)]),
    "surge p0, wait surge",
  ],
  [
    "a volume that is the pod's own is no obstacle",
    0,
    deployment(1, pods(1, { nodeName: "n1", claimNames: ["p0-scratch"], ephemeralClaimNames: ["p0-scratch"] })),
    "surge p0, wait surge",
  ],
  [
    "nor is a finished pod that the PDB counts",
    0,
    { ...SOLO, ...under({ ...SHUT, expectedPods: 2 }) },
    "surge p0, wait surge",
  ],
  ["a PDB that lacks only a spare gets one", 0, { ...SOLO, ...under(SHUT) }, "surge p0, wait surge"],
  [
    "a PDB's maxUnavailable: 0 is put to the API server, and not got around with a copy",
    0,
    { ...SOLO, ...under({ ...SHUT, forbidsDisruption: true }) },
    "evict p0, SurgeRefused",
  ],
  ["a refused patch means a plain eviction", 0, { ...SOLO, ...failed(true) }, "evict p0, SurgeRefused"],
  [
    "a failing patch is tried again",
    9 * SECOND,
    { ...SOLO, ...failed(false), heldSinceMs: () => START },
    "surge p0, wait surge",
  ],
  ["for ten seconds", 10 * SECOND, { ...SOLO, ...failed(false), heldSinceMs: () => START }, "evict p0, SurgeRefused"],
  ["the pod serves while its copy starts", 9 * MINUTE, copying(starting(1)), WAITS],
  ["up to --room-timeout", 10 * MINUTE, copying(starting(1)), "evict p0, WaitCapped"],
  [
    "when it is given back, if anything else could hold it",
    10 * MINUTE,
    { ...copying(starting(1)), ...under(SHUT) },
    "unsurge p0, wait surge, WaitCapped, SurgeRefused",
  ],
  ["and goes once the copy is Ready", 0, copying(pods(1, {}, "new")), "evict p0"],
  [
    "or one of a new revision is",
    0,
    { ...deployment(1, [...SURGED, ...pods(1, secondRevision, "new")], {}, { u1: 0, u2: 1 }) },
    "evict p0",
  ],
  ["scaled up, it waits for the pods that are starting", 0, copying([...pods(1, {}, "x"), ...starting(4)], 5), WAITS],
  ["but not for those that have no node", 0, copying([...pods(1, {}, "x"), ...pending(4)], 5), "evict p0"],
  ["scaled to zero, it needs no copy", 0, copying([], 0), "evict p0"],
  ["but under a PDB, its ReplicaSet has to remove it", 0, { ...copying([], 0), ...under({ expectedPods: 0 }) }, UNDOES],
  [
    "as the garbage collector has once the Deployment is deleted",
    0,
    { pods: SURGED, known: { ...copying([]).known, currentDeployment: undefined } },
    UNDOES,
  ],
  ["a full quota undoes the surge at once", 0, copying([], 1, { creationFailure: "quota" }), UNDOES],
  [
    "even if other pods have come back since it began",
    0,
    copying(pods(3, {}, "x"), 4, { creationFailure: "quota" }),
    UNDOES,
  ],
  [
    "the pod waits while the app's watch still shows it as owned",
    0,
    {
      ...deployment(2, [...pods(1), ...pods(1, {}, "x")]),
      ...{ pods: SURGED, isSurging: ({ name }) => name === "p0" },
    },
    WAITS,
  ],
  ["a Pending copy gets time for an autoscaler", MINUTE, copying(pending(1)), WAITS],
  ["and no more", 2 * MINUTE, copying(pending(1)), UNDOES],
  [
    "unless a node is on its way",
    5 * MINUTE,
    { ...copying(pending(1)), outlook: { somewhereToGo: true, capacityComing: true } },
    WAITS,
  ],
  ["a crashing copy is given up too", 2 * MINUTE, copying(crashingSince(1)), UNDOES],
  [
    "an undone pod waits for its ReplicaSet",
    0,
    { ...deployment(1, pods(1, { ...UNDONE, owner: undefined })), policy: { ownerless: "hold" } },
    WAITS,
  ],
  ["and is then evicted, not surged again", 0, deployment(1, pods(1, UNDONE)), "evict p0"],
])("%s", ([, afterMs, view, expected]) => {
  expect(gistOf(planAfter(afterMs, view))).toBe(`evict: ${expected}`);
});

test("a wait behind a successor that keeps crashing is a warning that names it", () => {
  const view = { ...deployment(4, [...pods(3), ...crashingSince(1)]), ...since({}) };
  expect(planAfter(59 * SECOND, view).notes).toEqual([]);
  expect(planAfter(MINUTE, view).notes[0]).toMatchObject({ event: "Blocked", pod: "shop/new0" });
});
