import { expect, test } from "vitest";
import { lifecycleOf } from "../../src/aws/lifecycle.ts";
import { whyPending } from "../../src/core/diagnosis/pending.ts";
import { worthWaitingFor } from "../../src/core/drain/displacement.ts";
import { LEAVING_TAINT } from "../../src/core/drain/marks.ts";
import { outlookOf } from "../../src/core/drain/outlook.ts";
import { placeFor } from "../../src/core/drain/room.ts";
import { UNSTARTED_DRAIN } from "../../src/core/drain/view.ts";
import { capacityOf } from "../../src/core/model/capacity.ts";
import { DEFAULT_POLICY } from "../../src/core/model/policy.ts";
import { inquire } from "../../src/core/model/queries.ts";
import { OUTDATED_TAINT_KEY } from "../../src/core/rollout/marks.ts";
import { answering, gistOf, HOUR, MINUTE, markedNode, planAfter, replica, SECOND, START } from "./drain-views.ts";
import { instance, node, survey, template, ZONE_LABEL } from "./rollout/views.ts";

const HOST = "kubernetes.io/hostname";
const cpus = (count: number, pods = 1) => ({ cpuMillis: count * 1000, memoryBytes: 0, pods });
const host = (name: string, { size = 4, zone = "a", ...changes } = {}) =>
  node({ name, zone, labels: { [HOST]: name, [ZONE_LABEL]: zone }, allocatable: cpus(size, 10), ...changes });
const web = (name: string, size: number, changes = {}) => replica(name, { requests: cpus(size), ...changes });
const OLD = host("old", { size: 8, cordoned: true, taints: [LEAVING_TAINT] });
const booting = (size: number, changes = {}) => host("new", { size, ready: false, createdAtMs: START, ...changes });

/** `members` are those of one ASG. */
function outlook(nodes, members = [], desired = members.length, growsIn = undefined) {
  const groups = [
    { name: "blue", members, growsIn, capacity: capacityOf(survey(members, { desired }).group, members) },
  ];
  const facts = { nodes: [OLD, ...nodes], groups, departureOf: () => undefined, firstSeenAtMs: () => START };
  const { forecast, ...rest } = outlookOf(facts, DEFAULT_POLICY, START);
  return { ...rest, forecast: { ...forecast, vanishing: new Set() } };
}

const listing = (all) => (query) =>
  all.filter(({ nodeName }) => (query.on === "labels" ? true : nodeName === query.nodeName));

const askAbout = (pods) => inquire(answering(pods ? { pods: listing(pods) } : {})).ask;

function placeIn(seen, pod, pods, changes = {}) {
  const view = { ...UNSTARTED_DRAIN, node: { ...OLD, annotations: {} }, outlook: seen, workload: [], ...changes };
  return placeFor(pod, { view, policy: DEFAULT_POLICY, nowMs: START, ask: askAbout(pods) }, pod.nodeName !== undefined);
}

const WHOLE = { replicas: 1, minReadyMs: 0, selector: [], maxUnavailable: { count: 9 }, maxSurge: { count: 9 } };

/** Of a Deployment whose limit would let every pod go. */
const drain = (pods, seen, { others = [], afterMs = 0, ...changes } = {}) =>
  planAfter(afterMs, {
    ...{ pods, outlook: seen, policy: { surge: "off" } },
    known: {
      pods: (query) => (query.on === "labels" ? [...pods, ...others] : listing(others)(query)),
      workload: { ...WHOLE, owner: { kind: "Deployment", name: "web", uid: "d1" } },
      ...{ deployment: WHOLE, currentDeployment: WHOLE },
    },
    ...changes,
  });

const SMALL = host("small");
const BIG = [web("big", 6)];
const WAITS = "evict: wait room";
const GOES = "evict: evict big";
const sibling = { instance: instance({ id: "i-small" }), node: SMALL };
const launched = (changes = {}) => ({
  instance: instance({ id: "i-new", lifecycle: lifecycleOf("Pending"), ...changes }),
});
const tainted = (key: string) => ({ ready: true, taints: [{ key, effect: "NoSchedule" }] });

const outdated = host("outdated", { size: 8, taints: [{ key: OUTDATED_TAINT_KEY, effect: "NoSchedule" }] });
const karpenters = { ...SMALL, labels: { "karpenter.sh/nodepool": "default" } };

test.for<[string, object, string]>([
  ["a staying node has room", outlook([host("large", { size: 8 }), booting(16)]), "now"],
  ["only an outdated node has", outlook([SMALL, outdated]), "now"],
  ["a node that it fits is booting", outlook([SMALL, booting(16)]), "coming"],
  [
    "or has only a startup taint left",
    outlook([SMALL, booting(16, tainted("ebs.csi.aws.com/agent-not-ready"))]),
    "coming",
  ],
  ["the booting node is too small", outlook([SMALL, booting(4)]), "none"],
  ["or is for other pods", outlook([SMALL, booting(16, { ...tainted("gpu"), ready: false })]), "none"],
  ["or has been NotReady for hours", outlook([SMALL, booting(16, { createdAtMs: START - HOUR })]), "none"],
  ["nothing is on its way", outlook([SMALL]), "none"],
  ["an ASG has yet to launch what it wants", outlook([SMALL], [sibling], 2), "coming"],
  ["an instance will be like its small sibling", outlook([SMALL], [sibling, launched()]), "none"],
  ["unless its launch template differs", outlook([SMALL], [sibling, launched({ template: template("2") })]), "coming"],
  ["cluster-autoscaler may raise an empty ASG", outlook([SMALL], [], 0, ["a"]), "autoscaler"],
  ["or only one of small nodes", outlook([SMALL], [sibling], 1, ["a"]), "none"],
  ["Karpenter runs in the cluster", outlook([karpenters]), "autoscaler"],
])("a large pod, when %s", ([, seen, place]) => {
  expect(placeIn(seen, BIG[0], [])).toBe(place);
  expect(gistOf(drain(BIG, seen))).toBe(place === "now" || place === "autoscaler" ? GOES : WAITS);
  const copied = gistOf(drain(BIG, seen, { policy: {} }));
  expect(copied).toBe(place === "now" ? GOES : "evict: surge big, wait room");
});

const COMING = outlook([SMALL, booting(16)]);

test("no timer ends the wait, which is not for a pod that serves nobody", () => {
  expect(gistOf(drain(BIG, COMING, { afterMs: 7 * HOUR }))).toBe(WAITS);
  expect(gistOf(drain([web("big", 6, { ready: false })], COMING))).toBe(GOES);
});

test("a pod that has been taken back goes again only for a new node, or for room that was not there", () => {
  const back = (seen, wasMisjudged?: true, changes = {}) => {
    const moves = [{ namespace: "shop", owner: BIG[0].owner, pods: 1, takenBackAt: START, wasMisjudged }];
    return gistOf(drain([web("big", 6, changes)], seen, { node: markedNode({ moves }), afterMs: 7 * HOUR }));
  };
  const large = (readyChangedAtMs: number) => outlook([host("large", { size: 8, readyChangedAtMs })]);

  expect(back(large(0))).toBe(GOES);
  expect(back(large(0), undefined, { hasOtherRules: true })).toBe(WAITS);
  expect(back(large(0), true)).toBe(WAITS);
  expect(back(large(0), true, { ready: false })).toBe(WAITS);
  expect(back(large(START + SECOND), true)).toBe(GOES);
  expect(back(outlook([host("large", { size: 8 }), host("new", { readyChangedAtMs: START + SECOND })]), true)).toBe(
    WAITS,
  );
  expect(back(outlook([karpenters]))).toBe(WAITS);
});

test("the same room is not given to two pods", () => {
  const pods = [web("one", 3), web("two", 3)];
  const attempts = new Map([["one", { answer: { kind: "accepted" }, atMs: START }]]);
  const others = [web("successor", 3, { nodeName: "small" })];

  expect(gistOf(drain(pods, COMING))).toBe("evict: evict one, wait room");
  expect(gistOf(drain(pods, COMING, { attempts, afterMs: SECOND }))).toBe("evict: wait stopping, wait room");
  expect(gistOf(drain(pods.slice(1), COMING, { others, afterMs: MINUTE }))).toBe(WAITS);
});

test("among 5,000 nodes, pods are read up to the first fit or a bound", () => {
  const fleet = Array.from({ length: 5000 }, (_, index) => host(`n${index}`, { size: 8, createdAtMs: index }));
  const full = fleet.map(({ name }) => web(`on-${name}`, 8, { nodeName: name }));
  const readsOf = ({ needs }) => needs.flatMap(({ name, args }) => (name === "pods" ? (args[0].nodeName ?? []) : []));
  const coming = outlook([...fleet, booting(16)]);

  expect(readsOf(drain(BIG, coming))).toEqual(["n4999"]);
  const crowded = drain(BIG, coming, { others: full });
  expect(readsOf(crowded)).toHaveLength(16);
  expect(gistOf(crowded)).toBe(GOES);
});

const selector = [{ key: "app", operator: "In", values: ["web"] }];
const SPREAD = { spread: [{ topologyKey: HOST, selector, maxSkew: 1, minDomains: 1 }] };
const APART = { antiAffinity: [{ topologyKey: ZONE_LABEL, selector, namespaces: ["shop"] }] };
const PORT = { hostPorts: [{ port: 80, protocol: "TCP" }] };
const on = (nodeName: string, changes = {}) => web(`on-${nodeName}`, 1, { nodeName, ...changes });
const pending = (changes: object) =>
  web("stuck", 1, { createdAtMs: START, unschedulable: { sinceMs: START, message: "0/2 nodes" }, ...changes });
const REPLACED = { isReplacedAfterDrain: true };

test.for<[string, object, object[] | undefined, string, object[]?, object?]>([
  ["the emptied node is a domain of its spread", SPREAD, [on("small")], "after-node"],
  ["but a node that it fits is on its way", SPREAD, [on("small")], "coming", [booting(4)]],
  ["but it is too large for any node anyway", { ...SPREAD, requests: cpus(6) }, [on("small")], "none"],
  ["but the other pods are not known yet", SPREAD, undefined, "pending"],
  ["a pod on the leaving node keeps it out of the zone", APART, [on("old")], "after-node"],
  ["but that pod is Terminating already", APART, [on("old", { stopping: {} })], "now"],
  ["a pod on a staying node keeps it out", APART, [on("small")], "none"],
  ["every node has its host port taken", PORT, [on("old", PORT), on("small", PORT)], "none"],
  ["but this one is replaced once empty", PORT, [on("old", PORT), on("small", PORT)], "after-node", [], REPLACED],
  ["the staying node is merely full", {}, [on("small", { requests: cpus(4) })], "none"],
])("where a Pending pod can go, when %s", ([, rules, pods, expected, more = [], changes = {}]) => {
  expect(placeIn(outlook([SMALL, ...more]), pending(rules), pods, changes)).toBe(expected);
});

test("the removal of a node that is held for something else is not counted on", () => {
  const busy = host("busy", { cordoned: true, taints: [LEAVING_TAINT] });
  const seen = outlook([SMALL, busy]);
  const holding = (...names: string[]) => ({ ...seen, forecast: { ...seen.forecast, held: new Set(names) } });
  const places = [[], ["busy"], ["old"]].map((names) => placeIn(holding(...names), pending(SPREAD), [on("small")]));
  expect(places).toEqual(["after-node", "none", "after-node"]);
  // For the node itself, only the planner's present finding counts.
  expect(placeIn(seen, pending(SPREAD), [on("small")], { isHeld: true })).toBe("none");
});

test("under a hostname spread, a copy fits where a successor would not", () => {
  const pod = on("old", SPREAD);
  expect(placeIn(outlook([SMALL]), pod, [pod, on("small")])).toBe("as-copy");
});

test("a pod that keeps its own copy out of the zone gets none, and goes", () => {
  const pod = on("old", APART);
  expect(placeIn(outlook([SMALL]), pod, [pod])).toBe("after-pod");
  expect(placeIn(outlook([SMALL, host("far", { zone: "b" })]), pod, [pod])).toBe("now");
});

test("the queue waits for a displaced pod unless only the removal of a queued node can settle it", () => {
  const ask = askAbout([on("small"), pending(SPREAD)]);
  const facts = { drainedAtMs: new Map([["u1", START]]), forecast: outlook([SMALL]).forecast, comingSinceMs: 0 };

  expect(worthWaitingFor({ ...facts, draining: new Set() }, ask)).toEqual([]);
  expect(worthWaitingFor({ ...facts, draining: new Set(["old"]) }, ask)).toMatchObject([{ pod: "shop/stuck" }]);
});

test("however many apps are Pending, the queue searches the nodes for a few, and for each further placement", () => {
  const inPool = (pool: string) => ({ placement: [[{ key: "pool", operator: "In", values: [pool] }]] });
  const pods = Array.from({ length: 300 }, (_, index) =>
    pending({
      ...{ name: `app-${1000 + index}`, uid: `p${index}`, ...inPool(index < 299 ? "a" : "b") },
      owner: { kind: "ReplicaSet", name: `app-${index}`, uid: `o${index}` },
    }),
  );
  const nodes = ["a", "b", "c"].map((pool) => host(pool, { labels: { pool } }));
  const drainedAtMs = new Map(pods.map(({ owner }) => [owner.uid, START]));
  const facts = { drainedAtMs, forecast: outlook(nodes).forecast, comingSinceMs: 0, draining: new Set() };

  const unplaced = worthWaitingFor(facts, askAbout(pods));
  const isHeld = (pool: string) => unplaced.some((each) => each.isRivalledBy([on("old", inPool(pool))], "old"));

  expect(unplaced.length).toBeLessThan(25);
  expect(["a", "b", "c"].map(isHeld)).toEqual([true, true, false]);
});

test("why names the rule that keeps a pod off each node, and the removal that would settle it", () => {
  const nodes = [OLD, SMALL];

  expect(whyPending(pending(SPREAD), { nodes, ask: askAbout([on("small")]) }).chain.slice(1)).toEqual([
    "no node suits it: a cordon keeps it off old; its topology spread constraint keeps it off small",
    "it fits only once old has been removed, so waiting for it does not help",
  ]);
  expect(whyPending(pending({ requests: cpus(6) }), { nodes, ask: askAbout([]) }).chain.slice(1)).toEqual([
    "no node suits it: a cordon keeps it off old; too little allocatable cpu keeps it off small",
  ]);
});
