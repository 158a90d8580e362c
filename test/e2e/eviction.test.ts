import { blueWithWeb, evictions, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";

test("the instance is held until its evicted pod has stopped, with the pod's own grace period", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { ...UNTIL_TOLD, graceSeconds: 120 });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  const pod = await untilStopping(lab, "web-0");
  await controller.untilLogged("Waiting", { blocker: "stopping" });

  expect(lab.isWaiting(a)).toBe(true);
  expect(pod.metadata.deletionGracePeriodSeconds).toBe(120);
  expect(await evictions(lab)).toMatchObject([
    { request: { deleteOptions: { preconditions: { uid: pod.metadata.uid } } } },
  ]);
  lab.cluster.kubelet.finish(pod);
  await lab.untilGone(a);
});

test("a namesake that starts on another node is neither evicted nor waited for", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await lab.apps.statefulSet("db", { on: [a.node] });
  await lab.apps.deployment("slow", { on: [a.node], ...UNTIL_TOLD });
  const original = lab.cluster.pods.named("db-0");
  await lab.startController();

  lab.cloud.scaleIn(a.id);
  await until(() => !lab.cluster.pods.get(original.metadata.uid) && lab.cluster.readyCount("db") === 1);
  lab.cluster.kubelet.finish(await untilStopping(lab, "slow-0"));
  await lab.untilGone(a);

  expect(lab.observer.app("db").moves).toEqual([{ pod: "db-0", from: a.node, to: expect.stringMatching(/blue-[23]/) }]);
  expect((await evictions(lab)).filter(({ name }) => name === "db-0")).toHaveLength(1);
});

test("a refused eviction names its budget, and is retried when the budget allows", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { maxUnavailable: 0 } });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  const blocked = await controller.untilLogged("Blocked", { blocker: "budget", node: a.node });
  expect(blocked.msg).toContain("default/web");

  await lab.apps.budget("web", { maxUnavailable: 1 });
  // Shorter than any fallback timer that the controller has, so only its watch of the budget can meet it.
  await until(() => !lab.cluster.pods.named("web-0"), { timeoutMs: 3000 });
  await lab.untilGone(a);
});

test("replicas that share a node leave one by one under their budget", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await lab.apps.deployment("web", { on: Array(6).fill(a.node), budget: { maxUnavailable: 1 }, startMs: 100 });
  await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(lab.observer.app("web")).toMatchObject({ lowestReady: 5, moves: { length: 6 } });
});

test("two budgets on one pod are both named, and the other pods leave meanwhile", async ({ lab }) => {
  const { a, b } = await blueWithWeb(lab);
  await lab.apps.budget("web", { maxUnavailable: 1 }, "from-the-chart");
  await lab.apps.budget("web", { maxUnavailable: 1 }, "from-the-platform");
  await lab.apps.deployment("api", { on: [a.node, b.node] });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  const { msg } = await controller.untilLogged("Blocked", { blocker: "overlapping-budgets" });
  await until(() => !lab.cluster.pods.named("api-0"));

  expect(msg).toContain("from-the-chart");
  expect(msg).toContain("from-the-platform");
  expect(lab.isWaiting(a)).toBe(true);
  await lab.kubectl("delete", "poddisruptionbudget", "from-the-chart");
  await lab.untilGone(a);
});

test("mirror pods and finished pods are neither evicted nor waited for", async ({ lab }) => {
  const { a } = await blueWithWeb(lab);
  const owner = { apiVersion: "v1", kind: "Node", name: a.node, uid: lab.node(a).metadata.uid, controller: true };
  const annotations = { "kubernetes.io/config.mirror": "0f1e2d" };
  await lab.apps.pod("kube-proxy", { on: a.node, annotations, metadata: { ownerReferences: [owner] } });
  await lab.apps.job("report", { on: a.node, runMs: 0 });
  await until(() => lab.cluster.podsOf("report")[0].status.phase === "Succeeded");
  await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(await evictions(lab)).toMatchObject([{ name: "web-0" }]);
});

test("a storage engine and then a log shipper stop after the applications, and the network plugin never", async ({
  lab,
}) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  const privileged = { containers: [{ name: "main", image: "stand-in", securityContext: { privileged: true } }] };
  const mounting = (path: string) => ({ volumes: [{ name: "host", hostPath: { path } }] });
  await lab.apps.daemonSet("cni", {
    spec: { ...privileged, hostNetwork: true, tolerations: [{ operator: "Exists" }] },
  });
  await lab.apps.daemonSet("logs", { spec: { ...mounting("/var/log"), priorityClassName: "system-node-critical" } });
  await lab.apps.pod("engine", { on: a.node, spec: { ...privileged, ...mounting("/dev") } });
  await lab.startController();

  lab.cloud.scaleIn(a.id);
  const pod = await untilStopping(lab, "web-0");
  await expect
    .poll(() => lab.node(a).spec.taints)
    .toContainEqual({ key: "lastcall/leaving", effect: "PreferNoSchedule" });
  lab.cluster.kubelet.finish(pod);
  await lab.untilGone(a);

  const { stops } = lab.cluster.kubelet;
  expect(stops.map((stop) => stop.pod.metadata.labels.app)).toEqual(["web", "engine", "logs"]);
});

test("pods with an emptyDir or with no owner are evicted, each with a warning", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { spec: { volumes: [{ name: "cache", emptyDir: {} }] } });
  await lab.apps.pod("debug", { on: a.node });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(controller.logged("LocalDataLost")).toMatchObject([{ level: "warn", pod: "default/web-0" }]);
  expect(controller.logged("OwnerlessPodEvicted")).toMatchObject([{ level: "warn", pod: "default/debug" }]);
});
