import { expect, test } from "vitest";
import type { BudgetView } from "../../../src/core/cluster.ts";
import type { Finding } from "../../../src/core/findings.ts";
import { cutoverFindings, growthOf } from "../../../src/core/rollout/preflight-cutover.ts";
import * as groups from "../../../src/core/rollout/preflight-groups.ts";
import { type PodFacts, podFindings, prospectLike } from "../../../src/core/rollout/preflight-pods.ts";
import { launch, member, node, pod, survey, template, ZONE_LABEL } from "./views.ts";

const codes = (findings: Finding[]) => findings.map(({ severity, code }) => `${severity} ${code}`).join();
const among = (key: string, ...values: string[]) => [{ key, operator: "In", values }];
const budget = (name: string, neededPods: number) =>
  ({ namespace: "shop", name, selector: among("app", "web"), expectedPods: 2, neededPods }) as BudgetView;
const replicas = (count: number): PodFacts["around"] => ({
  workload: () => ({ replicas: count, selector: [], owner: { kind: "Deployment", name: "web", uid: "u2" } }),
  deployment: () => ({ recreates: false, paused: false }),
  services: () => [],
  claim: () => undefined,
});
const volumeIn = (zone: string) => () => [[among(ZONE_LABEL, zone)]];
const SURGING = [pod({ annotations: { "lastcall/surge": "true" } })];

test.for<[string, Partial<PodFacts>, string]>([
  ["replicas under a budget with slack", { budgets: [budget("web", 1)] }, ""],
  ["a budget that never allows an eviction", { budgets: [budget("web", 2)] }, "blocker budget"],
  ["such a budget on pods that surge", { budgets: [budget("web", 2)], pods: SURGING }, ""],
  ["two budgets on one pod", { budgets: [budget("web", 1), budget("all", 1)] }, "blocker overlapping-budgets"],
  ["a single replica", { around: replicas(1) }, "warning single-replica"],
  ["a single replica that surges", { around: replicas(1), pods: SURGING }, ""],
  ["a pod with no owner", { pods: [pod({ owner: undefined })] }, "warning ownerless"],
  [
    "one that is held",
    { pods: [pod({ owner: undefined })], policy: { surge: "off", ownerless: "hold" } },
    "blocker ownerless",
  ],
  ["a held job", { pods: [pod({ annotations: { "karpenter.sh/do-not-disrupt": "true" } })] }, "warning held-job"],
  ["a grace period beyond the hook's cap", { hookCapMs: () => 29_000 }, "blocker long-grace"],
  ["a selector that no node meets", { pods: [pod({ placement: [among("pool", "gpu")] })] }, "blocker nowhere-to-go"],
  ["a volume outside the group's zones", { volumePlacements: volumeIn("c") }, "blocker nowhere-to-go"],
  ["a volume in one of the group's zones", { volumePlacements: volumeIn("a") }, "warning one-zone"],
  ["a volume in a zone where a node stays", { volumePlacements: volumeIn("a"), stayingNodes: [node()] }, ""],
])("the plan's findings for %s", ([, facts, expected]) => {
  const findings = podFindings({
    pods: [pod(), pod({ name: "web-2" })],
    budgets: [],
    around: replicas(2),
    volumePlacements: () => [],
    hookCapMs: () => 30_000,
    stayingNodes: [],
    prospects: [prospectLike(node(), ["a", "b"])],
    policy: { surge: "annotated", ownerless: "evict" },
    ...facts,
  });
  expect(codes(findings)).toBe(expected);
});

const HELD = [member({ protectedFromScaleIn: true }), member({ id: "i-2", state: "Standby" })];
const blue = survey([member(), member({ zone: "b" }, { name: "n2", zone: "b" })]);
const loaded = new Map([["n1", Array(15).fill(pod())]]);
const growth = (max: number, size?: number) =>
  growthOf([blue], [survey([], { name: "green", max })], loaded, { size, raisesMax: false }).findings;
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
