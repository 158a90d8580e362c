import { expect, test } from "vitest";
import { lifecycleOf } from "../../../src/aws/lifecycle.ts";
import type { Finding } from "../../../src/core/checks/findings.ts";
import { cutoverFindings, growthOf } from "../../../src/core/checks/preflight-cutover.ts";
import * as groups from "../../../src/core/checks/preflight-groups.ts";
import { type PodFacts, podFindings, templateNodeLike } from "../../../src/core/checks/preflight-pods.ts";
import type { BudgetView } from "../../../src/core/model/cluster.ts";
import { inquire } from "../../../src/core/model/queries.ts";
import { answering } from "../drain-views.ts";
import { launch, member, node, pod, survey, template, ZONE_LABEL } from "./views.ts";

const codes = (findings: Finding[]) => findings.map(({ severity, code }) => `${severity} ${code}`).join();
const among = (key: string, ...values: string[]) => [{ key, operator: "In", values }];
const budget = (name: string, neededPods: number) =>
  ({ namespace: "shop", name, selector: among("app", "web"), expectedPods: 2, neededPods }) as BudgetView;
const asking = (replicas: number, zone?: string) =>
  inquire(
    answering({
      workload: { replicas, selector: [], owner: { kind: "Deployment", name: "web", uid: "u2" } },
      deployment: { replicas, recreates: false, paused: false, maxUnavailable: { percent: 25 } },
      services: [],
      claim: { volumeName: "pv-1" },
      claimPlacement: [among(ZONE_LABEL, zone)],
    }),
  ).ask;
const volumeIn = (zone: string) => ({ pods: [pod({ claimNames: ["data"] })], ask: asking(2, zone) });
const SURGING = [pod({ annotations: { "lastcall/surge": "true" } })];
const AUTO = { policy: { surge: "auto", ownerless: "evict" } } as const;
const OPERATOR = { kind: "Cluster", name: "db", uid: "u9" };

const findingsOf = (facts: Partial<PodFacts>) =>
  podFindings({
    pods: [pod(), pod({ name: "web-2" })],
    budgets: [],
    ask: asking(2),
    hookCapMs: () => 30_000,
    stayingNodes: [],
    templateNodes: [templateNodeLike(node(), ["a", "b"])],
    policy: { surge: "annotated", ownerless: "evict" },
    ...facts,
  });

test.for<[string, Partial<PodFacts>, string]>([
  [
    "an operator's budget that allows no eviction",
    { budgets: [{ ...budget("db", 2), owner: OPERATOR }] },
    "warning budget",
  ],
  ["a budget that only lacks a spare, by default", { ...AUTO, budgets: [budget("web", 2)] }, ""],
  [
    "a deliberate stop, by default",
    { ...AUTO, budgets: [{ ...budget("web", 2), forbidsDisruption: true }] },
    "blocker budget",
  ],
  ["a single replica, by default", { ...AUTO, ask: asking(1) }, ""],
  ["one that is still starting", { ...AUTO, ask: asking(1), pods: [pod({ ready: false })] }, ""],
  ["replicas under a budget with slack", { budgets: [budget("web", 1)] }, ""],
  ["a budget that never allows an eviction", { budgets: [budget("web", 2)] }, "blocker budget"],
  ["such a budget on pods that surge", { budgets: [budget("web", 2)], pods: SURGING }, ""],
  ["two budgets on one pod", { budgets: [budget("web", 1), budget("all", 1)] }, "blocker overlapping-budgets"],
  ["a single replica", { ask: asking(1) }, "warning single-replica"],
  ["a single replica that surges", { ask: asking(1), pods: SURGING }, ""],
  ["a pod with no owner", { pods: [pod({ owner: undefined })] }, "warning ownerless"],
  [
    "one that is held",
    { pods: [pod({ owner: undefined })], policy: { surge: "off", ownerless: "hold" } },
    "blocker ownerless",
  ],
  ["a held job", { pods: [pod({ annotations: { "karpenter.sh/do-not-disrupt": "true" } })] }, "warning held-job"],
  ["a grace period beyond the hook's cap", { hookCapMs: () => 29_000 }, "blocker long-grace"],
  ["a selector that no node meets", { pods: [pod({ placement: [among("pool", "gpu")] })] }, "blocker nowhere-to-go"],
  ["a volume outside the group's zones", { ...volumeIn("c") }, "blocker nowhere-to-go"],
  ["a volume in one of the group's zones", { ...volumeIn("a") }, "warning one-zone"],
  ["a volume in a zone where a node stays", { ...volumeIn("a"), stayingNodes: [node()] }, ""],
])("the plan's findings for %s", ([, facts, expected]) => {
  expect(codes(findingsOf(facts))).toBe(expected);
});

test.for<[string, Partial<PodFacts>, RegExp]>([
  ["under --surge off", { policy: { surge: "off", ownerless: "evict" } }, /--surge auto/],
  ["under --surge annotated", {}, /annotate its pods/],
  ["that declines a copy", { ...AUTO, pods: [pod({ annotations: { "lastcall/surge": "false" } })] }, /remove the/],
  ["of a StatefulSet", { ...AUTO, pods: [pod({ owner: { ...OPERATOR, kind: "StatefulSet" } })] }, /plan for the gap/],
  ["with a disk of its own", { pods: [pod({ claimNames: ["data"] })] }, /plan for the gap/],
])("the advice for a single replica %s is one that would work", ([, facts, advice]) => {
  const findings = findingsOf({ ask: asking(1), ...facts });
  expect(findings.find(({ code }) => code === "single-replica")?.fix).toMatch(advice);
});

const HELD = [member({ protectedFromScaleIn: true }), member({ id: "i-2", lifecycle: lifecycleOf("Standby") })];
const blue = survey([member(), member({ zone: "b" }, { name: "n2", zone: "b" })]);
const loaded = new Map([["n1", Array.from({ length: 15 }, (_, index) => pod({ uid: `p${index}` }))]]);
const growth = (max: number, size?: number) =>
  growthOf(
    [blue],
    [survey([], { name: "green", max })],
    { pods: loaded, nodes: [], ask: asking(2) },
    { size, raisesMax: false },
  ).findings;
const rollback = (named: string, version?: number) =>
  groups.noRollback(survey([member()], { launch: launch({ template: template(named) }) }), version, launch());

test.for<[string, Finding[], string]>([
  ["an enrolled group", groups.enrolment(blue), ""],
  ["no hook", groups.enrolment({ ...blue, ourHooks: [] }), "blocker missing-hook"],
  ["no cluster tag", groups.enrolment({ ...blue, isTagged: false }), "blocker missing-hook"],
  [
    "a needed process suspended",
    groups.suspensions(survey([], { suspended: ["Launch"] }), ["Launch"]),
    "blocker suspended",
  ],
  ["another process suspended", groups.suspensions(survey([], { suspended: ["AZRebalance"] }), ["Launch"]), ""],
  ["held instances", groups.obstacles(blue, HELD), "blocker standby,warning protected"],
  [
    "held instances in a refresh",
    groups.refreshChoices(HELD, { protected: undefined, standby: "ignore" }),
    "blocker protected,warning standby",
  ],
  ["held instances to be replaced", groups.refreshChoices(HELD, { protected: "refresh", standby: "terminate" }), ""],
  ["room up to the maximum", groups.headroom(blue, 10, ""), ""],
  ["a size beyond the maximum", groups.headroom(blue, 11, ""), "blocker at-maximum"],
  ["an instance with no Node", groups.unjoined(survey([{ ...member(), node: undefined }])), "warning no-node"],
  ["a move from one number to another", rollback("1", 2), ""],
  ["no version", rollback("1"), "warning no-rollback"],
  ["a group that was repointed first", rollback("2", 2), "warning no-rollback"],
  ["a group on $Latest", rollback("$Latest", 2), "warning no-rollback"],
  ["a green that may not grow", growth(0), "blocker at-maximum"],
  ["a --size that is too small", growth(10, 1), "warning too-small"],
  ["a green with fewer zones", cutoverFindings([blue], [survey([], { zones: ["a"] })]), "warning zone"],
  [
    "a green outside blue's balancer",
    cutoverFindings([survey([], { balancerIds: ["web"] })], [blue]),
    "warning balancer",
  ],
])("the plan's findings for %s", ([, findings, expected]) => {
  expect(codes(findings)).toBe(expected);
});
