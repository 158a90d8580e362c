import { describe, expect, test } from "vitest";
import { lifecycleOf } from "../../src/aws/lifecycle.ts";
import { damageFindings, retentionFindings } from "../../src/core/checks/damage.ts";
import * as doctor from "../../src/core/checks/doctor.ts";
import { type Enrollee, type EnrolmentOptions, planEnrolment, planRemoval } from "../../src/core/checks/enrolment.ts";
import type { PodView } from "../../src/core/model/cluster.ts";
import type { Hook } from "../../src/core/model/fleet.ts";
import { clusterTag, isOurHook, type Ownership } from "../../src/core/model/ownership.ts";
import type { GroupSurvey } from "../../src/core/rollout/snapshot.ts";

const QUEUE = "arn:aws:sqs:us-east-1:1:ours";
const ELSEWHERE = "arn:aws:sqs:us-east-1:1:theirs";
const TAGGED = { "kubernetes.io/cluster/c1": "owned" };
const OWNERSHIP: Ownership = {
  tag: clusterTag("c1"),
  tagIsExplicit: false,
  hookNames: ["lastcall-drain", "lastcall-ready"],
  queueArn: QUEUE,
};

function hook({ timeoutMs = 1_800_000, ...changes }: Partial<Hook> = {}): Hook {
  const capMs = Math.min(100 * timeoutMs, 172_800_000);
  const base = { name: "lastcall-drain", transition: "terminate", defaultResult: "CONTINUE" } as const;
  return { ...base, timeoutMs, capMs, targetArn: QUEUE, roleArn: "role", ...changes };
}
const ready = (changes: Partial<Hook>) =>
  hook({ name: "lastcall-ready", transition: "launch", timeoutMs: 300_000, ...changes });
const foreign = (name: string, changes: Partial<Hook> = {}) => hook({ name, targetArn: undefined, ...changes });

function survey(
  hooks: Hook[],
  { size = 1, joined = true, state = "InService", ...group }: Record<string, unknown> = {},
) {
  const instances = Array.from({ length: Number(size) }, (_, index) => ({
    id: `i-${index}`,
    lifecycle: lifecycleOf(String(state)),
  }));
  return {
    group: { name: "blue", tags: TAGGED, retainsOnAbandon: true, ...group },
    members: instances.map((instance) => ({ instance, node: joined ? { name: instance.id } : undefined })),
    ourHooks: hooks.filter((each) => isOurHook(each, OWNERSHIP)),
    ...{ instances, hooks, isTagged: true },
  } as unknown as GroupSurvey & Enrollee;
}

const pod = (changes: object) =>
  ({ namespace: "shop", name: "db", nodeName: "i-0", phase: "running", labels: {}, ...changes }) as PodView;
const only = (severity: string, code: string, fix: string) => [{ severity, code, fix: expect.stringContaining(fix) }];

describe("doctor", () => {
  test.for<[string, GroupSurvey[], object[]]>([
    ["sound hooks", [survey([hook(), ready({})])], []],
    ["no group", [], only("blocker", "no-groups", "lastcall enroll")],
    ["no hook", [survey([], { name: "my group" })], only("blocker", "missing-hook", "enroll 'my group'")],
    ["an EKS node group", [survey([], { tags: { "eks:nodegroup-name": "a" } })], []],
    ["no target, which EventBridge makes up for", [survey([hook({ targetArn: undefined })])], []],
    ["an ASG that opts out", [survey([], { tags: { ...TAGGED, "lastcall/enroll": "false" } })], []],
    ["another queue", [survey([hook({ targetArn: ELSEWHERE })])], only("blocker", "wrong-target", "--role-arn role")],
    ["a topic", [survey([hook({ targetArn: "arn:aws:sns:us-east-1:1:fan" })])], []],
    [
      "a launch hook that kills",
      [survey([hook(), ready({ defaultResult: "ABANDON" })])],
      only("warning", "default-result", "--default-result CONTINUE"),
    ],
    ["retention of every unfinished node", [survey([hook({ defaultResult: "ABANDON" })])], []],
  ])("hooks: %s", ([, groups, findings]) => {
    expect(doctor.hookFindings(groups, OWNERSHIP)).toMatchObject(findings);
  });

  test("one warning names the drained ASGs that do not retain instances", () => {
    const lacking = (name: string, hooks = [hook()]) => survey(hooks, { name, retainsOnAbandon: false });
    expect(retentionFindings([survey([hook()]), lacking("unhooked", [])])).toEqual([]);
    expect(retentionFindings([lacking("a"), survey([hook()]), lacking("b")])).toMatchObject(
      only("warning", "no-retention", "for group in a b; do"),
    );
  });

  const range = (min: number, max?: number) => ({ min, max });
  test.for([
    ["what is advised", range(100, 110), range(100, 110), 30, []],
    ["no policy", undefined, undefined, 30, ["terminates-first"]],
    ["a minimum with no maximum", range(100, 110), range(100), 30, ["terminates-first"]],
    ["Terraform's defaults", range(100, 110), range(90, 100), 30, ["terminates-first"]],
    ["terraform-aws-eks's defaults", range(100, 110), range(66, 100), 30, ["terminates-first", "large-batch"]],
    ["a policy that doubles", range(100, 200), undefined, 30, ["large-batch"]],
    ["a third of three nodes", range(100, 134), undefined, 3, []],
  ] as const)("rollouts: %s", ([, maintenancePolicy, healthyRange, desired, codes]) => {
    const group = { ...survey([hook()], { maintenancePolicy, desired }), refresh: healthyRange && { healthyRange } };
    expect(damageFindings([group]).map(({ code }) => code)).toEqual(codes);
  });

  test.for([
    ["*-NTHLifecycleHook", "nodes-eu-west-1a-NTHLifecycleHook", true],
    ["*-NTHLifecycleHook", "nodes-NTHLifecycleHook-2", false],
    ["drain*", "drain", true],
    ["a.b", "a-b", false],
    ["(", "a", false],
    ["old", "lastcall-drain", true],
  ] as const)("--hook-name %s claims %s: %s", ([pattern, name, isClaimed]) => {
    expect(isOurHook(foreign(name), { ...OWNERSHIP, hookNames: [pattern] })).toBe(isClaimed);
  });

  test("a claimed hook of another name is given a target where it is", () => {
    const claimed = { ...survey([foreign("old")]), ourHooks: [foreign("old")] };
    expect(doctor.hookFindings([claimed], OWNERSHIP)).toMatchObject(
      only("warning", "no-target", `--lifecycle-hook-name old --notification-target-arn ${QUEUE}`),
    );
  });

  test("one setting claims every group's orphaned hook, and a launch hook is a suspect only under a chosen tag", () => {
    const groups = [survey([foreign("a"), foreign("boot", { transition: "launch" })]), survey([foreign("b")])];
    const [orphan] = only("blocker", "unclaimed-hook", "--hook-name lastcall-drain,lastcall-ready,a,b");
    const [launch] = only("warning", "unclaimed-hook", ",a,b,boot");
    expect(doctor.unclaimedFindings(groups, OWNERSHIP)).toMatchObject([orphan, orphan]);
    expect(doctor.unclaimedFindings(groups, { ...OWNERSHIP, tagIsExplicit: true })).toMatchObject([
      orphan,
      launch,
      orphan,
    ]);
  });

  test("another tool's hook beside ours is only a warning", () => {
    const findings = doctor.unclaimedFindings([survey([hook(), foreign("backup")])], OWNERSHIP);
    expect(findings).toMatchObject(only("warning", "unclaimed-hook", "backup"));
  });

  test.for<[number, number, number, object[]]>([
    [30, 112, 3000, []],
    [30, 1, 3600, only("blocker", "long-grace", "--heartbeat-timeout 72")],
    [7200, 1, 200_000, only("blocker", "long-grace", "terminationGracePeriodSeconds")],
    [30, 1500, 30, only("blocker", "fleet-size", "--heartbeat-timeout 400")],
    [400, 1500, 30, []],
  ])("a timeout of %i s, %i nodes and a grace period of %i s", ([timeout, size, grace, findings]) => {
    const groups = [survey([hook({ timeoutMs: timeout * 1000 })], { size })];
    expect(doctor.timeoutFindings(groups, [pod({ graceMs: grace * 1000, annotations: {} })])).toMatchObject(findings);
  });

  test("a group with a shared tag, no cluster's tag and no node here may be another cluster's", () => {
    const known = [survey([], { joined: false }), survey([], { tags: {} }), survey([], { tags: {}, size: 0 })];
    expect(doctor.strangerFindings(known, "c1")).toEqual([]);
    expect(doctor.strangerFindings([survey([], { tags: {}, joined: false })], "c1")).toMatchObject([
      { code: "stranger" },
    ]);
  });

  test("a rival is reported once, and is only a warning as a DaemonSet", () => {
    const pods = ["DaemonSet", "DaemonSet", "ReplicaSet"].map((kind) =>
      pod({ name: "aws-node-termination-handler-x", owner: { kind, uid: kind } }),
    );
    expect(doctor.rivalFindings([...pods, pod({})], []).map(({ severity }) => severity)).toEqual([
      "warning",
      "blocker",
    ]);
  });
});

describe("enroll", () => {
  const delivery = { targetArn: QUEUE, roleArn: "role" };
  const TERMS: EnrolmentOptions = {
    ...OWNERSHIP,
    clusterName: "c1",
    delivery,
    launchHook: false,
    retain: false,
    noRetain: false,
  };
  const OFF = { retainsOnAbandon: false };

  test.for([{ "kubernetes.io/cluster/c2": "owned" }, { KubernetesCluster: "c2" }])(
    "another cluster's group is neither enrolled nor stripped: %o",
    (tags) => {
      for (const plan of [planEnrolment, planRemoval])
        expect(plan(survey([hook()], { tags }), TERMS)).toMatchObject({
          changes: [],
          findings: [{ code: "other-cluster" }],
        });
    },
  );

  test.for([
    [{}, "CONTINUE"],
    [{ retain: true }, "ABANDON"],
  ] as const)("with %o retention is turned on and recorded, and the hook defaults to %s", ([flags, defaultResult]) => {
    expect(planEnrolment(survey([], OFF), { ...TERMS, ...flags })).toMatchObject({
      changes: [
        { key: "lastcall/enrolled", value: '{"v":1,"retention":true}' },
        { hook: { name: "lastcall-drain", defaultResult } },
        { kind: "retention", retains: true },
      ],
      findings: [],
    });
  });

  test.for([
    ["CONTINUE", true],
    ["CONTINUE", false],
    ["ABANDON", true],
    ["ABANDON", false],
  ] as const)("hooks that default to %s keep that (retention: %s)", ([defaultResult, retainsOnAbandon]) => {
    const stale = { defaultResult, targetArn: undefined };
    const { changes } = planEnrolment(survey([hook(stale), ready(stale)], { retainsOnAbandon }), TERMS);
    expect(changes.flatMap((change) => change.hook?.defaultResult ?? [])).toEqual([defaultResult, defaultResult]);
  });

  test("turning retention on beside a terminate hook that defaults to ABANDON is warned of, unless --retain asks", () => {
    const abandons = { defaultResult: "ABANDON" } as const;
    const group = survey([hook(abandons), ready(abandons), foreign("backup", abandons)], OFF);
    const [ours, theirs] = ["lastcall-drain", "backup"].flatMap((name) => only("warning", "default-result", name));
    expect(planEnrolment(group, TERMS).findings).toMatchObject([ours, theirs]);
    expect(planEnrolment(group, { ...TERMS, retain: true }).findings).toMatchObject([theirs]);
  });

  test("--no-retain turns nothing on, and turns off only what enroll turned on", () => {
    const changesOf = (group) => planEnrolment(survey([hook()], group), { ...TERMS, noRetain: true }).changes;
    expect([changesOf(OFF), changesOf({ retainsOnAbandon: true })]).toEqual([[], []]);
    expect(changesOf({ tags: { ...TAGGED, "lastcall/enrolled": '{"v":1,"tag":"a","retention":true}' } })).toMatchObject(
      [
        { kind: "retention", retains: false },
        { key: "lastcall/enrolled", value: '{"v":1,"tag":"a"}' },
      ],
    );
  });

  test("a longer timeout is kept", () => {
    expect(planEnrolment(survey([hook({ timeoutMs: 7_200_000 })]), TERMS)).toEqual({ changes: [], findings: [] });
  });

  test("a launch hook that is already there gets its target too", () => {
    const { changes } = planEnrolment(survey([hook(), ready({ targetArn: undefined })]), TERMS);
    expect(changes).toMatchObject([{ hook: { name: "lastcall-ready", targetArn: QUEUE } }]);
  });

  test("a hook that will send to another queue is warned of, and one with no target is not", () => {
    const findingsOf = (hooks: Hook[]) => planEnrolment(survey(hooks), { ...TERMS, delivery: undefined }).findings;
    expect(findingsOf([hook({ targetArn: ELSEWHERE })])).toMatchObject(only("warning", "no-target", "--role-arn"));
    expect(findingsOf([])).toEqual([]);
  });

  test("removal is refused while the module lists the ASG", () => {
    const plan = planRemoval(survey([hook(), hook({ name: "lastcall-enroll" })]), TERMS);
    expect(plan).toMatchObject({ changes: [], findings: [{ code: "still-enrolled" }] });
  });

  test("removal leaves the tag, retention and hooks that others set", () => {
    const { changes } = planRemoval(survey([hook(), foreign("backup")], { retainsOnAbandon: true }), TERMS);
    expect(changes).toMatchObject([{ kind: "delete-hook", hookName: "lastcall-drain" }]);
  });

  test("removal undoes what a version 1 record says that enroll added", () => {
    const tags = { ...TAGGED, "lastcall/enrolled": '{"v":1,"tag":"kubernetes.io/cluster/c1","retention":true}' };
    const { changes } = planRemoval(survey([], { tags, retainsOnAbandon: true }), TERMS);
    expect(changes).toMatchObject([
      { kind: "retention", retains: false },
      { kind: "untag", key: "kubernetes.io/cluster/c1" },
      { kind: "untag", key: "lastcall/enrolled" },
    ]);
  });

  test("removal is refused while a hook holds an instance", () => {
    const plan = planRemoval(survey([hook()], { state: "Terminating:Wait" }), TERMS);
    expect(plan).toMatchObject({ changes: [], findings: [{ code: "waiting" }] });
  });
});
