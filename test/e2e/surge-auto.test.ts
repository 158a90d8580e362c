import { serveMetrics } from "../lab/kube/extensions.ts";
import { apart, deploymentPath, ZONE } from "../lab/kube/workloads.ts";
import { expect, test, until } from "./support/fixture.ts";
import { evicted, untilWhole } from "./support/replacement.ts";
import { lowestReady, STARTS_WHEN_TOLD, startAll, untilStarting } from "./support/starting.ts";

test("with no flag or annotation, an app that must lose no replica gets a copy, but not around a PDB's stop", async ({
  lab,
}) => {
  const [a, b] = await lab.group("blue");
  const options = { on: [a.node], startMs: 400 };
  await Promise.all([
    lab.apps.deployment("solo", options),
    lab.apps.deployment("strict", { ...options, on: [a.node, a.node], strategy: { maxUnavailable: 0, maxSurge: 1 } }),
    lab.apps.deployment("apart", {
      ...options,
      on: [a.node, b.node],
      strategy: { maxUnavailable: 0 },
      spec: apart("apart"),
    }),
    lab.apps.deployment("one", { ...options, budget: { minAvailable: 1 } }),
    lab.apps.deployment("stop", { ...options, budget: { maxUnavailable: 0 } }),
  ]);
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await until(() => lab.cluster.podsOn(a.node).length === 1, { timeoutMs: 20_000 });
  await controller.untilLogged("Blocked", { blocker: "budget" });

  expect(lowestReady(lab)).toEqual({ solo: 1, strict: 2, apart: 2, one: 1, stop: 1 });
  expect(lab.cluster.podsOf("stop")).toMatchObject([{ metadata: { name: "stop-0", ownerReferences: [{}] } }]);
  expect(controller.logged("Surged", { pod: "default/stop-0" })).toEqual([]);

  await lab.apps.budget("stop", { maxUnavailable: 1 });
  await lab.untilGone(a);
});

test("a copy that only the old pod's removal lets fit is not waited for", async ({ lab }) => {
  lab.observer.allow("no-copy");
  const [a] = await lab.group("blue", { zones: ["us-east-1a"] });
  await Promise.all([
    lab.apps.deployment("plain", { on: [a.node], spec: apart("plain", ZONE) }),
    lab.apps.deployment("budgeted", { on: [a.node], spec: apart("budgeted", ZONE), budget: { maxUnavailable: 1 } }),
  ]);
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);
  await untilWhole(lab);

  expect(new Set(controller.logged("SurgeRefused").map(({ pod }) => pod))).toEqual(
    new Set(["default/plain-0", "default/budgeted-0"]),
  );
  expect((await evicted(lab)).sort()).toEqual(["budgeted-0", "plain-0"]);
});

test("a HorizontalPodAutoscaler keeps its say during a surge, and its apps stay up", async ({ lab }) => {
  const [a, b] = await lab.group("blue");
  const loadMiB = await serveMetrics(lab);
  const apps = { steady: [a.node], rising: [a.node], falling: [a.node, b.node] };
  const target = { type: "AverageValue", averageValue: "100Mi" };
  await Promise.all(
    Object.entries(apps).map(async ([name, on]) => {
      loadMiB.set(name, 90 * on.length);
      await lab.apps.deployment(name, { on, strategy: { maxUnavailable: 0 }, ...STARTS_WHEN_TOLD });
      const spec = {
        scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name },
        maxReplicas: 3,
        metrics: [{ type: "Resource", resource: { name: "memory", target } }],
        behavior: { scaleDown: { stabilizationWindowSeconds: 0 } },
      };
      await lab.cluster.api.create({
        apiVersion: "autoscaling/v2",
        kind: "HorizontalPodAutoscaler",
        metadata: { name },
        spec,
      });
    }),
  );
  const replicasOf = async (name: string) => (await lab.cluster.api.get(deploymentPath(name))).spec.replicas;
  const sizes = () => Promise.all(Object.keys(apps).map(replicasOf));
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await Promise.all(Object.keys(apps).map((app) => untilStarting(lab, app)));
  loadMiB.set("rising", 290).set("falling", 20);
  await expect.poll(sizes).toEqual([1, 3, 1]);
  for (const app of Object.keys(apps)) startAll(lab, app);
  await lab.untilGone(a);

  await expect.poll(() => Object.keys(apps).map((app) => lab.cluster.podsOf(app).length)).toEqual([1, 3, 1]);
  expect(lowestReady(lab)).toEqual({ steady: 1, rising: 1, falling: 1 });
  expect(controller.logged("Surged")).toHaveLength(3);
  expect(controller.logged("SurgeRefused")).toEqual([]);
});
