import { expect, test } from "vitest";
import { losesLocalData } from "../../src/core/drain/annotations.ts";
import { slimPod } from "../../src/kube/pods.ts";
import { gistOf, HOUR, MINUTE, planAfter, SECOND, START } from "./drain-views.ts";

const SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const KARPENTER = "karpenter.sh/do-not-disrupt";
const RUNNING = { running: {} };
const waiting = (reason: string) => ({ waiting: { reason } });
const statuses = (states: object) => Object.entries(states).map(([name, state]) => ({ name, state }));

/** As the API server sends it. It has been on its node for ten minutes. */
function podWith(annotations: object, { phase = "Running", main = { main: RUNNING }, init = {}, ...rest } = {}) {
  return slimPod({
    metadata: { name: "a", uid: "a", namespace: "shop", annotations, ...rest.metadata },
    spec: { containers: [], initContainers: [{ name: "proxy", restartPolicy: "Always" }], ...rest.spec },
    status: {
      phase,
      startTime: new Date(START - 10 * MINUTE).toISOString(),
      containerStatuses: statuses(main),
      initContainerStatuses: statuses(init),
    },
  });
}

const gistFor = (pod, afterMs = 0) => gistOf(planAfter(afterMs, { pods: [pod], known: { services: [] } }));

test.for<[string, object, string]>([
  ["works while another crashes", { main: { main: RUNNING, logs: waiting("CrashLoopBackOff") } }, "wait held-job"],
  ["works while a sidecar crashes", { init: { proxy: waiting("CrashLoopBackOff") } }, "wait held-job"],
  [
    "is an init container at work",
    { phase: "Pending", init: { fetch: RUNNING }, main: { main: waiting("PodInitializing") } },
    "wait held-job",
  ],
  ["crashes, and is the only one", { main: { main: waiting("CrashLoopBackOff") } }, "evict a"],
  [
    "cannot start beside a running sidecar",
    { phase: "Pending", init: { proxy: RUNNING }, main: { main: waiting("ImagePullBackOff") } },
    "evict a",
  ],
])("a protected pod is held only while at work: its container %s", ([, state, expected]) => {
  expect(gistFor(podWith({ [SAFE]: "false" }, state))).toBe(`evict: ${expected}`);
});

test.for<[object, string]>([
  [{ [SAFE]: "on-completion" }, "wait held-job"],
  [{ [SAFE]: "true" }, "evict a"],
  [{ [SAFE]: "true", [KARPENTER]: "true" }, "wait held-job"],
  [{ [SAFE]: "never" }, "evict a, InvalidAnnotation"],
  [{ "karpenter.sh/do-not-evict": "true" }, "wait held-job"],
  [{ [KARPENTER]: " True" }, "wait held-job"],
  [{ [KARPENTER]: "false" }, "evict a"],
  [{ [KARPENTER]: "5s" }, "evict a"],
  [{ [KARPENTER]: "3M" }, "wait held-job, InvalidAnnotation"],
  [{ [KARPENTER]: "3M20S" }, "evict a"],
  [{ [SAFE]: "No" }, "wait held-job"],
  [{ "karpenter.sh/do-not-evict": "yes" }, "wait held-job"],
  [{ [KARPENTER]: "9m59s999ms" }, "evict a"],
  [{ [KARPENTER]: "9m61s" }, "wait held-job"],
  [{ [KARPENTER]: ".1h" }, "evict a"],
  [{ [KARPENTER]: "+0.5h" }, "wait held-job"],
  [{ [KARPENTER]: "0" }, "evict a"],
  [{ [KARPENTER]: "-1h" }, "evict a"],
  [{ [KARPENTER]: "1d" }, "wait held-job, InvalidAnnotation"],
  [{ [KARPENTER]: "5" }, "wait held-job, InvalidAnnotation"],
  [{ [KARPENTER]: "" }, "wait held-job, InvalidAnnotation"],
  [{ "lastcall/drain": "true" }, "evict a, InvalidAnnotation"],
  [{ "lastcall/surge": "please" }, "evict a, InvalidAnnotation"],
])("a pod that is ten minutes old, with %j: %s", ([annotations, expected]) => {
  expect(gistFor(podWith(annotations))).toBe(`evict: ${expected}`);
});

test("do-not-disrupt ends with its duration, or with --hold-timeout if that is sooner", () => {
  const pod = podWith({ [KARPENTER]: "15m" });
  expect(planAfter(0, { pods: [pod] }).wakeAtMs).toBe(START + 5 * MINUTE);
  expect(gistFor(pod, 5 * MINUTE)).toBe("evict: evict a");
  expect(gistOf(planAfter(HOUR, { pods: [podWith({ [KARPENTER]: "24h" })], policy: { holdTimeoutMs: HOUR } }))).toBe(
    "evict: evict a, WaitCapped",
  );
});

test.for<[object, string]>([
  [{ "lastcall/drain": "skip" }, "release: verify-and-release"],
  [{ "lastcall/drain": " Skip ", [SAFE]: "false", "lastcall/surge": "true" }, "release: verify-and-release"],
  [{ "cluster-autoscaler.kubernetes.io/daemonset-pod": "true" }, "release: verify-and-release"],
  [
    {
      "cluster-autoscaler.kubernetes.io/daemonset-pod": "true",
      "cluster-autoscaler.kubernetes.io/enable-ds-eviction": "true",
    },
    "evict: evict a",
  ],
])("a node whose only pod has %j goes on to %s", ([annotations, expected]) => {
  expect(gistFor(podWith(annotations), MINUTE)).toBe(expected);
});

test.for([undefined, new Date(START + 30 * SECOND).toISOString()])(
  "a skipped pod's volume is not waited for (deletionTimestamp %s)",
  (deletionTimestamp) => {
    const spec = { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] };
    const pod = podWith({ "lastcall/drain": "skip" }, { spec, metadata: { deletionTimestamp } });
    const known = { attachments: [{ nodeName: "n1", volumeName: "pv-1" }], claim: { volumeName: "pv-1" } };
    expect(gistOf(planAfter(MINUTE, { pods: [pod], known }))).toBe("release: verify-and-release");
    expect(gistOf(planAfter(MINUTE, { pods: [], known }))).toBe("detach: wait volume");
  },
);

test.for<[object, boolean]>([
  [{}, true],
  [{ [`${SAFE}-local-volumes`]: "cache" }, true],
  [{ [`${SAFE}-local-volumes`]: "cache, tmp" }, false],
  [{ [SAFE]: "true" }, false],
])("the loss of two emptyDirs is warned of, with %j: %s", ([annotations, expected]) => {
  const volumes = ["cache", "tmp"].map((name) => ({ name, emptyDir: {} }));
  expect(losesLocalData(podWith(annotations, { spec: { volumes } }))).toBe(expected);
});

const MARKED = { [SAFE]: "false" };
const ofReplicaSet = {
  metadata: { ownerReferences: [{ kind: "ReplicaSet", name: "web", uid: "u1", controller: true }] },
};

test.for<[string, object, number, string]>([
  ["from its template moves like any other", MARKED, 0, "evict a"],
  ["that was put on the pod alone is held", {}, HOUR - 1, "wait held-job"],
  ["for an hour", {}, HOUR, "evict a, WaitCapped"],
])("a replica with a mark %s", ([, podAnnotations, afterMs, expected]) => {
  const known = { workload: { podAnnotations } };
  expect(gistOf(planAfter(afterMs, { pods: [podWith(MARKED, ofReplicaSet)], known }))).toBe(`evict: ${expected}`);
});

test("a marked pod that can finish is held until the deadline", () => {
  expect(gistFor(podWith(MARKED, { spec: { restartPolicy: "Never" } }), 7 * HOUR)).toBe("evict: wait held-job");
});
