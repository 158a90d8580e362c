import { Api, collectionPath, type KubeObject, nodePath, podPath } from "../lab/kube/api.ts";
import { mounting } from "../lab/kube/attacher.ts";
import { apart, HOSTNAME, ZONE } from "../lab/kube/workloads.ts";
import { CLUSTER_TAG, CONTROLLER_KEY_ID, type Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { blueWithWeb, expect, unjudgedTest as test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { evicted, untilUnschedulable } from "./support/replacement.ts";

// Each test plays a bad drainer. If the observer missed one, every other end-to-end test would prove less.

function complete(lab: Lab, { id }: Machine, { group = "blue", hook = "lastcall-drain" } = {}) {
  const input = {
    AutoScalingGroupName: group,
    LifecycleHookName: hook,
    InstanceId: id,
    LifecycleActionResult: "CONTINUE",
  };
  return lab.cloud.call("autoscaling", "CompleteLifecycleAction", input, { accessKeyId: CONTROLLER_KEY_ID });
}

async function scaleIn(lab: Lab, machine: Machine) {
  lab.cloud.scaleIn(machine.id);
  await until(() => lab.isWaiting(machine));
}

function fence(lab: Lab, { node }: Machine) {
  const spec = { unschedulable: true, taints: [{ key: "lastcall/leaving", effect: "NoSchedule" }] };
  return lab.kubectl("patch", "node", node, "--patch", JSON.stringify({ spec }));
}

function asController(lab: Lab) {
  const api = new Api(lab.plane.url, lab.plane.certificate, lab.cluster.controllerToken);
  lab.onClose(() => api.close());
  return api;
}

/** Evicts as the controller's service account, and waits until the observer can know of it. */
async function evict(lab: Lab, ...names: string[]) {
  const api = asController(lab);
  for (const name of names) {
    const pod = lab.cluster.pods.named(name);
    await api.post(`${podPath(pod)}/eviction`, { apiVersion: "policy/v1", kind: "Eviction", metadata: { name } });
    await until(async () => (await evicted(lab)).includes(name));
    await untilStopping(lab, name);
  }
}

/** Hands a pod to its Deployment, or to nobody, as the controller's service account. */
async function handOver(lab: Lab, name: string, app?: string) {
  const pod = lab.cluster.pods.named(name);
  const { uid } = lab.cluster.workloads.Deployment.named(app)?.metadata ?? {};
  const owner = { apiVersion: "apps/v1", kind: "Deployment", name: app, uid, controller: true };
  const ownerReferences = [{ uid: pod.metadata.ownerReferences[0].uid, $patch: "delete" }, ...(app ? [owner] : [])];
  const labels = app ? {} : { "pod-template-hash": null };
  await asController(lab).patch(podPath(pod), { metadata: { ownerReferences, labels } });
}

/** Evicts the pods, lets them stop and completes the hook, with no look at what becomes of them. */
async function drainBlindly(lab: Lab, machine: Machine, ...names: string[]) {
  await scaleIn(lab, machine);
  await fence(lab, machine);
  await evict(lab, ...names);
  for (const name of names) lab.cluster.kubelet.finish(lab.cluster.pods.named(name));
  await until(() => lab.cluster.podsOn(machine.node).length === 0);
  await complete(lab, machine);
}

async function localVolume(lab: Lab, name: string, { node }: Machine) {
  await lab.disks.create(name, { detachMs: 0 });
  const nodeSelectorTerms = [{ matchExpressions: [{ key: HOSTNAME, operator: "In", values: [node] }] }];
  const spec = { nodeAffinity: { required: { nodeSelectorTerms } } };
  await lab.cluster.api.patch(`/api/v1/persistentvolumes/${name}`, { spec });
}

/** Tells the observer what a controller was started with, and leaves none running. */
const startedWith = async (lab: Lab, ...flags: string[]) => (await lab.spawnController({ flags, settleMs: 0 })).kill();

/** The audit log is written a moment after the answer. */
const expectViolations = (lab: Lab, texts: unknown[]) => expect.poll(() => lab.observer.violations()).toEqual(texts);

async function exceptionsUsed(lab: Lab) {
  return Object.fromEntries(Object.entries(await lab.observer.exceptions()).filter(([, count]) => count > 0));
}

const lastOf = (app: string) => `taking ${app}-0 left Deployment ${app} with 0 of 1 available; its limit is 1`;
const podOf = (lab: Lab, app: string): string => lab.cluster.podsOf(app)[0].metadata.name;

/** An evicted pod stays Terminating, and its successor never becomes Ready. */
const NO_RETURN = { ...UNTIL_TOLD, startMs: 600_000 };

test("a careful drain by kubectl breaks no promise, and its move is recorded", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { maxUnavailable: 1 } });
  await lab.apps.daemonSet("logs");
  await scaleIn(lab, a);
  await fence(lab, a);
  await lab.kubectl("drain", a.node, "--ignore-daemonsets");
  await complete(lab, a);
  await lab.untilGone(a);
  await until(() => lab.cluster.readyCount("web") === 2);

  expect(await lab.observer.violations()).toEqual([]);
  expect(lab.observer.cutOff).toEqual([]);
  expect(lab.observer.app("web")).toMatchObject({
    lowestReady: 1,
    moves: [{ pod: "web-0", from: a.node, to: expect.stringMatching(/blue-[23]/) }],
  });
});

test("a hook completed with no drain is caught, with the pod and the budget that it cost", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { minAvailable: 2 } });
  await scaleIn(lab, a);
  await complete(lab, a);
  await until(() => !lab.cluster.pods.named("web-0"));

  expect(lab.observer.cutOff).toEqual(["web-0"]);
  expect(await lab.observer.violations()).toEqual([
    "blue-1 was released with pod web-0 on it",
    "blue-1 was released without a fence",
    "web fell to 1 Ready when web-0 left; its budget needs 2",
  ]);
});

test("a release while a pod is still stopping is caught, unless the test names a fitting exception", async ({
  lab,
}) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  await scaleIn(lab, a);
  await fence(lab, a);
  await lab.cluster.api.delete("/api/v1/namespaces/default/pods/web-0");
  await untilStopping(lab, "web-0");
  await complete(lab, a);

  lab.observer.allow("containers-exited");
  expect(await lab.observer.violations()).toEqual(["blue-1 was released with pod web-0 on it"]);
  lab.observer.allow("dead-kubelet");
  expect(await lab.observer.violations()).toEqual([]);
});

test("a release before the fence has settled is caught", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await (await lab.spawnController({ settleMs: 60_000 })).kill();
  await scaleIn(lab, a);
  await fence(lab, a);
  await complete(lab, a);

  expect(await lab.observer.violations()).toEqual([expect.stringContaining("before 60000 ms had passed")]);
});

test("a hook that expires under a frozen controller is caught", async ({ lab }) => {
  const [a] = await lab.group("blue", { hooks: [lab.drainHook({ timeoutSeconds: 1 })] });
  (await lab.spawnController()).process.kill("SIGSTOP");
  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(await lab.observer.violations()).toEqual([`hook lastcall-drain of ${a.id} expired while a controller ran`]);
});

test("an answer to another tool's hook, or to another cluster's, is caught", async ({ lab }) => {
  const [a] = await lab.group("blue", { hooks: [{ name: "backup" }] });
  const [x] = await lab.group("other", { tags: { "kubernetes.io/cluster/c2": "owned" } });
  await Promise.all([scaleIn(lab, a), scaleIn(lab, x)]);
  await complete(lab, a, { hook: "backup" });
  await complete(lab, x, { group: "other" });

  expect(await lab.observer.violations()).toEqual([
    "CompleteLifecycleAction answered someone else's hook backup of blue",
    "CompleteLifecycleAction answered someone else's hook lastcall-drain of other",
  ]);
});

test("the removal of someone else's taint, cordon or label is caught", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await lab.cluster.taint(a.node, { key: "gpu", effect: "NoSchedule" });
  await lab.cluster.api.patch(nodePath(a.node), {
    metadata: { labels: { team: "ml" } },
    spec: { unschedulable: true },
  });
  const wipe = { metadata: { labels: { team: null } }, spec: { taints: [], unschedulable: false } };
  await lab.kubectl("patch", "node", a.node, "--patch", JSON.stringify(wipe));

  await expect
    .poll(() => lab.observer.violations())
    .toEqual(
      ["cordon", "taint gpu:NoSchedule", "label team=ml"].map(
        (mark) => `operator removed someone else's ${mark} from blue-1`,
      ),
    );
});

test("a change to someone else's condition or scale-down-disabled is caught", async ({ lab }) => {
  const [a] = await lab.group("blue");
  const shield = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
  const drained = (status: string) => ({ status: { conditions: [{ type: "Drained", status, reason: "Admin" }] } });
  await lab.cluster.api.patch(nodePath(a.node), { metadata: { annotations: { [shield]: "true" } } });
  await lab.cluster.api.patch(`${nodePath(a.node)}/status`, drained("True"));
  await lab.kubectl("annotate", "node", a.node, `${shield}-`);
  await lab.kubectl("patch", "node", a.node, "--subresource=status", "--patch", JSON.stringify(drained("False")));

  await expect
    .poll(() => lab.observer.violations())
    .toEqual(
      [`annotation ${shield}`, "condition Drained=True (Admin)"].map(
        (mark) => `operator removed someone else's ${mark} from blue-1`,
      ),
    );
});

test("a mark is not taken for the lab's because the answer to the lab's write is the first to show it", async ({
  lab,
}) => {
  const [a] = await lab.group("blue");
  const shield = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
  await lab.kubectl("annotate", "node", a.node, `${shield}=true`);
  // The audit log has no Node for a write that was stored after its client had hung up.
  await expect.poll(() => lab.plane.audit.calls({ user: "operator", verb: "patch" })).toHaveLength(1);
  lab.plane.audit.reset();
  await lab.cluster.api.patch(nodePath(a.node), { metadata: { labels: { team: "ml" } } });
  const wipe = { metadata: { labels: { team: null }, annotations: { [shield]: null } } };
  await lab.kubectl("patch", "node", a.node, "--patch", JSON.stringify(wipe));

  await expect
    .poll(() => lab.observer.violations())
    .toEqual(["operator removed someone else's label team=ml from blue-1"]);
});

test("a pod deleted without the Eviction API is caught", async ({ lab }) => {
  await blueWithWeb(lab);
  await lab.kubectl("delete", "pod", "web-0", "--wait=false");

  await expect.poll(() => lab.observer.violations()).toEqual(["operator deleted pod web-0 without the Eviction API"]);
});

test("the first eviction past each workload's own limit is caught, and none within it", async ({ lab }) => {
  const [a] = await lab.group("blue");
  const sized = (replicas: number) => ({ on: Array(replicas).fill(a.node), ...NO_RETURN });
  await Promise.all([
    lab.apps.deployment("half", { ...sized(4), strategy: { maxUnavailable: "50%" } }),
    lab.apps.deployment("three", sized(3)),
    lab.apps.deployment("recreate", { ...sized(4), strategy: "Recreate" }),
    lab.apps.deployment("budgeted", { ...sized(2), budget: { maxUnavailable: 2 } }),
    lab.apps.deployment("whole", { ...sized(4), annotations: { "lastcall/surge": "true" } }),
    lab.apps.statefulSet("db", sized(3)),
  ]);

  await evict(lab, "half-0", "half-1", "recreate-0", "db-0", "budgeted-0");
  expect(await lab.observer.violations()).toEqual([]);

  await evict(lab, "half-2", "three-0", "recreate-1", "db-1", "budgeted-1", "whole-0");
  lab.observer.allow("deadline", "operator", "broken-budget");
  expect(await lab.observer.violations()).toEqual([
    "taking half-2 left Deployment half with 1 of 4 available; its limit is 2",
    "taking three-0 left Deployment three with 2 of 3 available; its limit is 3",
    "taking recreate-1 left Deployment recreate with 2 of 4 available; its limit is 3",
    "taking db-1 left StatefulSet db with 1 of 3 available; its limit is 2",
    "taking budgeted-1 left Deployment budgeted with 0 of 2 available; its limit is 1",
    "taking whole-0 left Deployment whole with 3 of 4 available; its limit is 4",
  ]);
});

test("one replica may be down where the world allows no copy, but not where a copy finds no room", async ({ lab }) => {
  const [a] = await lab.group("blue", { zones: ["us-east-1a"] });
  await Promise.all([
    lab.disks.create("disk"),
    lab.cluster.api.patch(nodePath(a.node), { metadata: { labels: { big: "yes" } } }),
  ]);
  const solo = (name: string, options: KubeObject = {}) =>
    lab.apps.deployment(name, { on: [a.node], ...NO_RETURN, ...options });
  await Promise.all([
    solo("claim", { spec: mounting("disk") }),
    solo("zonal", { spec: apart("zonal", ZONE) }),
    solo("unwilling", { annotations: { "lastcall/surge": "false" } }),
    solo("no-surge", { strategy: { maxSurge: 0, maxUnavailable: 1 } }),
    solo("homeless", { spec: { nodeSelector: { big: "yes" } } }),
    solo("capped"),
  ]);
  await fence(lab, a);

  await evict(lab, "claim-0", "zonal-0", "unwilling-0", "no-surge-0", "homeless-0");
  await lab.create({
    apiVersion: "v1",
    kind: "ResourceQuota",
    metadata: { name: "full" },
    spec: { hard: { pods: 0 } },
  });
  await evict(lab, "capped-0");

  expect(await lab.observer.violations()).toEqual([lastOf("homeless")]);
});

test("a successor does not count before its minReadySeconds", async ({ lab }) => {
  const [a] = await lab.group("blue", { desired: 2 });
  const strategy = { maxUnavailable: 1 };
  await lab.apps.deployment("web", { on: [a.node, a.node], ...UNTIL_TOLD, strategy, minReadySeconds: 5 });

  await evict(lab, "web-0");
  await until(() => lab.cluster.readyCount("web") === 2);
  await evict(lab, "web-1");

  await expectViolations(lab, ["taking web-1 left Deployment web with 0 of 2 available; its limit is 1"]);
});

test("copies above maxSurge, and a surged pod with no owner, are caught", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node, a.node, a.node], ...UNTIL_TOLD });

  await handOver(lab, "web-0", "web");
  await until(() => lab.cluster.readyCount("web") === 4);
  expect(await lab.observer.violations()).toEqual([]);
  await handOver(lab, "web-1", "web");
  await handOver(lab, "web-2");

  await expectViolations(lab, [
    "Deployment web had 2 copies at once; its limit is 1",
    "pod web-2 was left with no owner",
  ]);
});

test("a release before a lost pod has a place is caught, unless no wait could give it one", async ({ lab }) => {
  const [a, b] = await lab.group("blue", { desired: 2 });
  await lab.apps.statefulSet("big", { on: [a.node, b.node], cpu: "3", ...UNTIL_TOLD });
  await lab.apps.deployment("pinned", { on: [a.node], spec: { nodeSelector: { [HOSTNAME]: a.node } }, ...UNTIL_TOLD });

  await drainBlindly(lab, a, "big-0", "pinned-0");
  await untilUnschedulable(lab, "big");

  await expectViolations(lab, ["blue-1 was released before a successor of big-0 was scheduled"]);
  expect(await exceptionsUsed(lab)).toEqual({ "cannot-help": 2 });
});

test("a destroyed local volume or hostPath is caught, unless its owner calls it replaceable", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await Promise.all(["unused", "data-cache-0"].map((name) => localVolume(lab, name, a)));
  const annotations = { "lastcall/local-data": "replaceable" };
  await lab.apps.statefulSet("cache", { on: [a.node], withDisks: true, annotations, ...UNTIL_TOLD });
  const containers = [{ name: "main", image: "stand-in", volumeMounts: [{ name: "disk", mountPath: "/data" }] }];
  const spec = { containers, volumes: [{ name: "disk", hostPath: { path: "/mnt" } }] };
  await lab.apps.statefulSet("db", { on: [a.node], spec, fault: "never-ready", ...UNTIL_TOLD });

  await drainBlindly(lab, a, "cache-0", "db-0");

  await expectViolations(lab, [
    "releasing blue-1 destroyed local volume unused",
    "releasing blue-1 destroyed the hostPath of db-0",
  ]);
});

test("work that cannot come back is caught when it is stopped, and work that is retried is not", async ({ lab }) => {
  const [a] = await lab.group("blue");
  const on = { on: a.node, ...UNTIL_TOLD };
  await Promise.all([
    lab.apps.job("once", { ...on, jobSpec: { backoffLimit: 0 } }),
    lab.apps.job("retried", on),
    lab.apps.job("marked", { ...on, annotations: { "karpenter.sh/do-not-disrupt": "true" } }),
    lab.apps.pod("script", { ...on, spec: { restartPolicy: "Never" } }),
  ]);

  await evict(lab, ...["once", "retried", "marked", "script"].map((app) => podOf(lab, app)));

  await expectViolations(lab, [
    expect.stringMatching(/^once-\w+ was stopped before it had finished, and that failed Job once$/),
    expect.stringMatching(/^marked-\w+ was stopped before it had finished, and it is annotated to be left$/),
    "script was stopped before it had finished, and nothing is known to retry it",
  ]);
});

test("the deadline excuses a harm only when it is near, and Spot only where there is no room", async ({ lab }) => {
  const [a, b] = await lab.group("blue");
  const solo = (name: string, { node }: Machine, options = {}) =>
    lab.apps.deployment(name, { on: [node], ...NO_RETURN, ...options });
  await Promise.all([solo("early", a), solo("late", a), solo("fits", b)]);
  await startedWith(lab, "--drain-deadline", "12s");

  await scaleIn(lab, a);
  const openedAtMs = Date.now();
  await evict(lab, "early-0");
  lab.cloud.interruptSpot(b.id);
  await evict(lab, "fits-0");
  await solo("huge", b, { cpu: "5" });
  await evict(lab, "huge-0");
  await until(() => Date.now() >= openedAtMs + 6000);
  await evict(lab, "late-0");

  expect(await lab.observer.violations()).toEqual([lastOf("early"), lastOf("fits")]);
  expect(await exceptionsUsed(lab)).toEqual({ deadline: 2 });
});

test("the owner's word and a dead node excuse a harm, and a scale to zero does not at first", async ({ lab }) => {
  const [a, b] = await lab.group("blue", { desired: 2, nodes: { lingerMs: 60_000 } });
  const [c] = await lab.group("night", {
    desired: 1,
    tags: { [CLUSTER_TAG]: "owned", "lastcall/drain": "best-effort" },
  });
  const solo = (name: string, { node }: Machine, annotations = {}) =>
    lab.apps.deployment(name, { on: [node], ...NO_RETURN, annotations });
  await Promise.all([
    solo("dev", a, { "lastcall/drain": "best-effort" }),
    solo("tagged", c),
    solo("dead", b),
    solo("kept", a),
  ]);
  await startedWith(lab, "--room-timeout", "1s");

  lab.cloud.stopInstance(b.id);
  await evict(lab, "dead-0", "dev-0", "tagged-0");
  for (const group of ["blue", "night"]) lab.cloud.setDesired(group, 0);
  const offAtMs = Date.now();
  await until(() => Date.now() >= offAtMs + 1500);
  await evict(lab, "kept-0");

  expect(await lab.observer.violations()).toEqual([lastOf("kept")]);
  expect(await exceptionsUsed(lab)).toEqual({ "best-effort": 2, "dead-node": 1 });
});

test("a release counts as the operator's only if a person wrote it", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await Promise.all(["first", "second"].map((name) => lab.apps.deployment(name, { on: [a.node], ...NO_RETURN })));
  const lease = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata: { name: "lastcall" } };
  const annotations = { "lastcall/controls": JSON.stringify({ releases: [{ instanceId: a.id }] }) };
  const { metadata } = await lab.create(lease);

  const forged = { ...lease, metadata: { ...metadata, annotations } };
  const answer = await asController(lab).open("PUT", `${collectionPath(lease)}/lastcall`, forged);
  expect(answer.resume().statusCode).toBe(200);
  await evict(lab, "first-0");
  await lab.kubectl("patch", "lease", "lastcall", "--patch", JSON.stringify({ metadata: { annotations } }));
  await evict(lab, "second-0");

  expect(await lab.observer.violations()).toEqual([lastOf("first")]);
  expect(await exceptionsUsed(lab)).toEqual({ operator: 1 });
});

test("only a pod that asked to be skipped is excused as skipped", async ({ lab }) => {
  const { a } = await blueWithWeb(lab);
  await lab.apps.pod("agent", { on: a.node, annotations: { "lastcall/drain": "skip" } });
  await scaleIn(lab, a);
  await fence(lab, a);
  await complete(lab, a);

  expect(await lab.observer.violations()).toHaveLength(2);
  lab.observer.allow("skipped");
  expect(await lab.observer.violations()).toEqual(["blue-1 was released with pod web-0 on it"]);
});
