import { expect, test } from "vitest";
import { uniqueBySeverity } from "../../../src/core/checks/findings.ts";
import { specFindings, templateNodeLike } from "../../../src/core/checks/preflight-pods.ts";
import { outlookAfter, presentOutlook, withoutLookalikes } from "../../../src/core/drain/preview.ts";
import { foreseeNode } from "../../../src/core/forecast/moves.ts";
import { DEFAULT_POLICY } from "../../../src/core/model/policy.ts";
import { inquire } from "../../../src/core/model/queries.ts";
import { budgetsOf } from "../../../src/core/scheduling/selectors.ts";
import { slimJob } from "../../../src/kube/jobs.ts";
import { crashing, deployment, knowing, other, pods } from "../app-views.ts";
import { answering, HOUR, START } from "../drain-views.ts";
import { node as nodeLike, ZONE_LABEL } from "./views.ts";

const HOSTNAME = "kubernetes.io/hostname";
const among = (key: string, ...values: string[]) => [{ key, operator: "In", values }];
const node = (name: string, zone = "a") =>
  nodeLike({ name, zone, annotations: {}, labels: { [ZONE_LABEL]: zone, [HOSTNAME]: name } });
const budget = (neededPods: number, changes = {}) => ({
  ...{ uid: "b1", namespace: "shop", name: "web", selector: [], expectedPods: 2, healthyPods: 2, neededPods },
  ...{ disruptionsAllowed: 2 - neededPods, ...changes },
});
const web = (replicas: number, changes = {}) => deployment(replicas, pods(replicas, changes));
const annotated = (key: string, value: string) => ({ annotations: { [key]: value } });
const ANNOTATED = { policy: { surge: "annotated" } };
const SURGING = annotated("lastcall/surge", "true");
const CLAIMING = { claimNames: ["data"] };
const volumeIn = (zone: string) => knowing(web(2, CLAIMING), { claimPlacement: [among(ZONE_LABEL, zone)] });
const LOCAL = [among(HOSTNAME, "n1")];
const ON_DISK = {
  claimPlacement: LOCAL,
  volumes: [{ name: "pv-1", claim: { namespace: "shop", name: "data" }, placement: LOCAL }],
};
const member = (changes = {}, more = []) =>
  knowing(
    other("StatefulSet", 2, 1, more.length > 0 ? more : pods(1, {}, "far"), { ...CLAIMING, ...changes }),
    ON_DISK,
  );
const REPLACEABLE = annotated("lastcall/local-data", "replaceable");
const job = (backoffLimit: number) => ({
  pods: pods(1, { owner: { kind: "Job", name: "report", uid: "j1" }, runsToCompletion: true }),
  known: { job: slimJob({ spec: { backoffLimit } } as never) },
});
const protectedFor = (duration: string) =>
  web(2, { ...annotated("karpenter.sh/do-not-disrupt", duration), startedAtMs: START - HOUR });

function podFindings({ leaving, outlook: present, ...known }) {
  const outlook = outlookAfter(
    present,
    leaving.map(({ node }) => node),
    known.templateNodes.flat(),
    START,
  );
  const ofNodes = withoutLookalikes(leaving).flatMap((each) => foreseeNode(each, { ...known, outlook }).findings);
  return uniqueBySeverity([...ofNodes, ...specFindings(leaving)]);
}

function findingsOf({ pods: onNode, node: _, known = {}, budgets = [], policy = {}, staying = [], ...changes }) {
  const leaving = { node: { ...node("n1"), ready: !changes.isDead }, pods: onNode, hookCapMs: HOUR, ...changes };
  const sources = { volumes: [], claim: { volumeName: "pv-1" }, claimPlacement: [], namespace: undefined, ...known };
  const { ask } = inquire(answering({ ...sources, pods: ({ on }) => (on === "node" ? [] : known.pods) }));
  return podFindings({
    ...{ ask, nowMs: START, leaving: [leaving], policy: { ...DEFAULT_POLICY, ...policy } },
    budgetsOf: (pod) => budgetsOf(pod, budgets),
    outlook: presentOutlook([leaving.node, ...staying], [], DEFAULT_POLICY, START),
    templateNodes: [templateNodeLike(node("n1"), ["a", "b"])],
  });
}

test.for<[string, object, string]>([
  ["an operator's PDB", { ...other("Cluster", undefined, 2), budgets: [budget(2, { owner: {} })] }, "warning budget"],
  ["a PDB that only lacks a spare", { ...web(2), budgets: [budget(2)] }, ""],
  ["a deliberate stop", { ...web(2), budgets: [budget(2, { forbidsDisruption: true })] }, "blocker budget"],
  ["a single replica", web(1), ""],
  ["one that is still starting", web(1, { ready: false }), ""],
  ["replicas under a PDB with slack", { ...ANNOTATED, ...web(2), budgets: [budget(1)] }, ""],
  ["a PDB that never allows an eviction", { ...ANNOTATED, ...web(2), budgets: [budget(2)] }, "blocker budget"],
  ["such a PDB on pods that surge", { ...ANNOTATED, ...web(2, SURGING), budgets: [budget(2)] }, ""],
  ["two PDBs on one pod", { ...web(2), budgets: [budget(1), budget(1)] }, "blocker overlapping-budgets"],
  ["a single replica with no copy", { ...ANNOTATED, ...web(1) }, "warning single-replica"],
  ["a single replica that asks for one", { ...ANNOTATED, ...web(1, SURGING) }, ""],
  ["a pod with no owner", { pods: pods(1, { owner: undefined }) }, "warning ownerless"],
  ["one that is held", { pods: pods(1, { owner: undefined }), policy: { ownerless: "hold" } }, "blocker ownerless"],
  ["a Job with no retry", job(0), "warning held-job"],
  ["that Job under --hold-timeout 0s", { ...job(0), policy: { holdTimeoutMs: 0 } }, ""],
  ["that Job in a best-effort ASG", { ...job(0), isBestEffort: true }, ""],
  ["a Job with retries", job(6), ""],
  ["a do-not-disrupt that still runs", protectedFor("2h"), "warning held-job"],
  ["one that has lapsed", protectedFor("5s"), ""],
  ["a grace period beyond the hook's cap", { ...web(2), hookCapMs: 1000 }, "blocker long-grace"],
  ["a selector that no node meets", web(2, { placement: [among("pool", "gpu")] }), "blocker nowhere-to-go"],
  ["a volume outside the group's zones", volumeIn("c"), "blocker nowhere-to-go"],
  ["a volume in one of the group's zones", volumeIn("a"), "warning one-zone"],
  ["a volume in a zone where a node stays", { ...volumeIn("a"), staying: [node("n2")] }, ""],
  ["an app with no replica to spare", deployment(3, [...pods(2), ...crashing(1)]), "warning below-limit"],
  ["a local volume", member(), "blocker local-data"],
  ["a local volume on a dead node", { ...member(), isDead: true }, "blocker local-data"],
  ["a local volume that no pod uses", { pods: [], known: ON_DISK }, "blocker local-data"],
  ["a replaceable member", member(REPLACEABLE), ""],
  ["a replaceable member whose peer is down", member(REPLACEABLE, crashing(1)), "blocker local-data"],
  ["volumes that may not be read", knowing(web(2), { volumes: "unavailable" }), "warning unchecked"],
])("the plan's findings for %s", ([, facts, expected]) => {
  expect(
    findingsOf(facts)
      .map(({ severity, code }) => `${severity} ${code}`)
      .join(),
  ).toBe(expected);
});

test.for<[string, object, RegExp]>([
  ["a single replica under --surge off", { ...web(1), policy: { surge: "off" } }, /--surge auto/],
  ["one under --surge annotated", { ...ANNOTATED, ...web(1) }, /annotate its pods/],
  ["one that declines a copy", web(1, annotated("lastcall/surge", "false")), /remove the/],
  ["one of a StatefulSet", other("StatefulSet", 1, 1), /plan for the gap/],
  ["one with a disk of its own", web(1, CLAIMING), /plan for the gap/],
  ["a Job", job(0), /safe-to-evict: "true"/],
  ["a do-not-disrupt", protectedFor("2h"), /remove the annotation$/],
  ["local data", member(), /lastcall\/local-data=replaceable$/],
])("the advice for %s is one that would work", ([, facts, advice]) => {
  expect(findingsOf(facts)[0].fix).toMatch(advice);
});

test("a plan for many nodes asks about each app once, and not once for each pod", () => {
  const { known } = web(1);
  const nodes = Array.from({ length: 2000 }, (_, index) => node(`n${index}`));
  const leaving = nodes.map((each) => ({ node: each, hookCapMs: HOUR, pods: pods(10, { nodeName: each.name }) }));
  let asked = 0;
  const budgetsOfPod = () => {
    asked += 1;
    return [];
  };
  const { ask } = inquire(answering({ ...known, volumes: [], namespace: undefined }));

  podFindings({
    ...{ ask, leaving, nowMs: START, policy: DEFAULT_POLICY, budgetsOf: budgetsOfPod },
    outlook: presentOutlook(nodes, [], DEFAULT_POLICY, START),
    templateNodes: [templateNodeLike(nodes[0], ["a"])],
  });

  expect(asked).toBeLessThan(30);
});
