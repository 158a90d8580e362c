import { expect, test } from "vitest";
import { troubleRemedy, troubleText } from "../../src/core/drain/apps/pod-state.ts";
import { steadyQuote } from "../../src/core/model/quotes.ts";
import { slimDeployment } from "../../src/kube/deployments.ts";
import { slimPod } from "../../src/kube/pods.ts";
import { slimBudget } from "../../src/kube/workloads.ts";
import { crashing, deployment, pods } from "./app-views.ts";
import { HOUR, planAfter } from "./drain-views.ts";

const podWith = (status: object, spec = {}) =>
  slimPod({ metadata: { namespace: "shop", name: "p" }, spec: { containers: [], ...spec }, status });
const turnedDown = (message: string) =>
  podWith({ conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message }] });
const gatedBy = (type: string, condition?: object, containers = "True") =>
  podWith(
    { conditions: [{ type: "ContainersReady", status: containers }, ...(condition ? [{ type, ...condition }] : [])] },
    { readinessGates: [{ conditionType: type }] },
  );
const TARGET = "target-health.elbv2.k8s.aws/web";

test.for([
  [
    'pods "web-7d4b9c6f5-x2k9p" is forbidden: exceeded quota: cpu, requested: cpu=1, used: cpu=9',
    "exceeded quota: cpu",
  ],
  ['found no controllers for pod "web-1"', 'found no controllers for pod "…"'],
  ["require-https: Pod/shop/web-7d4b9c6f5-x2k9p was blocked", "require-https: Pod/shop/web-7d4b9c6f5-… was blocked"],
  ["dial tcp 10.0.3.17:9443: connection refused", "dial tcp …: connection refused"],
])("what varies is left out of %s", ([message, quoted]) => {
  expect(steadyQuote(message)).toBe(quoted);
});

test("the scheduler's reasons stay the same while nodes come and go", () => {
  const texts = [
    "0/3 nodes are available: 1 node(s) were unschedulable, 2 Insufficient cpu. preemption: 0/3 nodes are available: 3 No.",
    "0/9 nodes are available: 1 node(s) had untolerated taint {node.kubernetes.io/not-ready: }, 8 Insufficient cpu.",
    "0/4 nodes are available: 2 Insufficient cpu, 2 node(s) had untolerated taint {lastcall/leaving: }. no new claims",
    "0/3 nodes are available: 1 node(s) had untolerated taint {status-taint.cluster-autoscaler.kubernetes.io/lastcall-leaving: }, 2 Insufficient cpu.",
  ].map((message) => troubleText(turnedDown(message)));

  expect([...new Set(texts)]).toEqual(["pod shop/p cannot be scheduled (Insufficient cpu)"]);
});

test.for([
  [
    "a missing claim",
    turnedDown('0/3 nodes are available: persistentvolumeclaim "data" not found. preemption: none'),
    '(persistentvolumeclaim "data" not found); mend its volume claim',
  ],
  ["a scheduling gate", podWith({}, { schedulingGates: [{ name: "kueue" }] }), "scheduling gate kueue to be removed"],
  ["a gate with no condition", gatedBy(TARGET), "has not set; check the AWS Load Balancer Controller"],
  [
    "a failed health check",
    gatedBy(TARGET, { status: "False", reason: "Target.Timeout" }),
    "(Target.Timeout); check the target group's health check",
  ],
  [
    "another controller's gate",
    gatedBy("example.com/warm", { status: "False", reason: "Cold\u001b[2J" }),
    "example.com/warm (Cold [2J); check the controller that owns that gate",
  ],
  ["unready containers behind a gate", gatedBy(TARGET, undefined, "False"), "is not Ready; mend that pod"],
] as const)("%s has its own cause and remedy", ([, pod, told]) => {
  expect(`${troubleText(pod)}; ${troubleRemedy(pod)}`).toContain(told);
});

const HEALTHY = { observedGeneration: 2, disruptionsAllowed: 1, currentHealthy: 3, desiredHealthy: 2, expectedPods: 3 };
const failed = (message: string) => ({ observedGeneration: 1, conditions: [{ reason: "SyncFailed", message }] });

test.for([
  [failed(`bad\n${"x".repeat(5000)}`), /\(SyncFailed: bad x{296}…\)$/, "narrow the PDB's selector"],
  [{ observedGeneration: 1 }, /until kube-controller-manager has observed/, "kube-controller-manager is running"],
  [{ expectedPods: 0, desiredHealthy: 0, disruptionsAllowed: 0 }, /expects no pods/, "minAvailable that is a number"],
] as const)("a PDB that allows nothing for a reason of its own says so (%#)", ([status, text, advice]) => {
  const budget = slimBudget({ metadata: { name: "web", generation: 2 }, status: { ...HEALTHY, ...status } });

  const { holds, actions } = planAfter(HOUR, { ...deployment(4, pods(4)), budgetsOf: () => [budget] });

  expect(actions.filter(({ kind }) => kind === "evict")).toEqual([]);
  expect(holds[0].blocker).toMatchObject({
    text: expect.stringMatching(text),
    advice: expect.stringContaining(advice),
  });
});

test.for([
  [
    { status: { conditions: [{ reason: "ProgressDeadlineExceeded" }] } },
    /ProgressDeadlineExceeded \(.* undo deployment/,
  ],
  [{ spec: { paused: true } }, /which is paused \(.* resume deployment\/web && .* undo deployment/],
] as const)("a Deployment whose own update is halted is told to undo it (%#)", ([raw, advice]) => {
  const broken = crashing(2, { owner: { kind: "ReplicaSet", name: "web-2", uid: "u2" } });
  const { updateHalt } = slimDeployment(raw);

  const { holds } = planAfter(HOUR, deployment(4, [...pods(3), ...broken], { updateHalt }, { u1: 3, u2: 2 }));

  expect(holds[0].blocker.advice).toMatch(advice);
});
