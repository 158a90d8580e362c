import { CONTROLLER_USER } from "../lab/kube/audit.ts";
import { denyPodUpdates } from "../lab/kube/extensions.ts";
import { deploymentPath } from "../lab/kube/workloads.ts";
import type { Lab } from "../lab/lab.ts";
import { expect, test, until } from "./support/fixture.ts";
import { evicted, untilWhole } from "./support/replacement.ts";
import { STARTS_WHEN_TOLD, untilStarting } from "./support/starting.ts";

const patchesOf = (lab: Lab, name: string) =>
  lab.plane.audit.calls({ user: CONTROLLER_USER, verb: "patch", resource: "pods", name });

test.for([
  ["with a PDB", { maxUnavailable: 1 }],
  ["with no PDB", undefined],
] as const)("a surge that a full quota stops is undone before a plain eviction, %s", async ([, budget], { lab }) => {
  lab.observer.allow("no-copy");
  const [a] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node], budget });
  await lab.create({
    apiVersion: "v1",
    kind: "ResourceQuota",
    metadata: { name: "full" },
    spec: { hard: { pods: "1" } },
  });
  await until(
    async () => (await lab.cluster.api.get("/api/v1/namespaces/default/resourcequotas/full")).status.used.pods === "1",
  );
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);
  await untilWhole(lab);

  expect(controller.logged("SurgeRefused")).toMatchObject([{ msg: expect.stringContaining("exceeded quota") }]);
  expect(await evicted(lab)).toEqual(["web-0"]);
  // The ReplicaSet had its pod back, and so had stopped backing off from the copy.
  expect(lab.cluster.kubelet.stops[0].pod.metadata.ownerReferences).toMatchObject([{ name: "web-first" }]);
});

test("a pod goes promptly when its Deployment is scaled, deleted or rolled out during its surge", async ({ lab }) => {
  const [a, b] = await lab.group("blue");
  const solo = { on: [a.node], ...STARTS_WHEN_TOLD };
  const budget = { maxUnavailable: 1 };
  const toZero = (app: string) => lab.apps.change(app, { replicas: 0 });
  const remove = (app: string) => lab.cluster.api.delete(deploymentPath(app));
  const cases = {
    zero: { options: solo, act: toZero, podsLeft: 0 },
    "zero-pdb": { options: { ...solo, budget }, act: toZero, podsLeft: 0 },
    deleted: { options: solo, act: remove, podsLeft: 0 },
    "deleted-pdb": { options: { ...solo, budget }, act: remove, podsLeft: 0 },
    rolled: { options: solo, act: (app: string) => lab.apps.rollOut(app), podsLeft: 1 },
    "rolled-pdb": {
      options: { ...solo, budget: { minAvailable: 1 } },
      act: (app: string) => lab.apps.rollOut(app),
      podsLeft: 1,
    },
    shrunk: {
      options: { ...solo, on: [a.node, b.node], strategy: { maxUnavailable: 0 } },
      act: (app: string) => lab.apps.change(app, { replicas: 1 }),
      podsLeft: 1,
    },
  };
  const entries = Object.entries(cases);
  await Promise.all(entries.map(([app, { options }]) => lab.apps.deployment(app, options)));
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await Promise.all(entries.map(([app, { act }]) => untilStarting(lab, app).then(() => act(app))));

  await expect
    .poll(() => lab.cluster.podsOn(a.node).map(({ metadata }) => metadata.name), { timeout: 20_000 })
    .toEqual([]);
  await lab.untilGone(a);
  await expect
    .poll(() => entries.map(([app]) => [app, lab.cluster.podsOf(app).length]))
    .toEqual(entries.map(([app, { podsLeft }]) => [app, podsLeft]));
  for (const app of ["rolled", "rolled-pdb", "shrunk"]) expect(lab.observer.app(app).lowestReady, app).toBe(1);
  expect(controller.logged("Surged")).toHaveLength(entries.length);
});

test("a webhook that denies the surge is asked once, whatever its words, and the pod is evicted", async ({ lab }) => {
  lab.observer.allow("no-copy");
  const [a] = await lab.group("blue");
  const message = "containers must run with a UID above 1000";
  const codes = [400, 403, 422];
  await Promise.all(
    codes.map(async (code) => {
      await lab.apps.deployment(`web${code}`, { on: [a.node] });
      await denyPodUpdates(lab, `web${code}`, { code, message });
    }),
  );
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  for (const code of codes) {
    expect(controller.logged("SurgeRefused", { pod: `default/web${code}-0` })).toMatchObject([
      { msg: expect.stringContaining(message) },
    ]);
    expect(await patchesOf(lab, `web${code}-0`)).toMatchObject([{ status: code }]);
  }
  expect(await evicted(lab)).toHaveLength(codes.length);
});

test("with a fail-closed webhook down, the surge is given up after a few tries and the pod is evicted", async ({
  lab,
}) => {
  lab.observer.allow("no-copy");
  const [a] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node] });
  (await denyPodUpdates(lab, "web", { message: "still up" })).stop();
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  const { msg } = await controller.untilLogged("SurgeRefused");
  await lab.untilGone(a);

  expect(msg).toContain("failed calling webhook");
  expect((await patchesOf(lab, "web-0")).length).toBeLessThanOrEqual(10);
  expect(await evicted(lab)).toEqual(["web-0"]);
});
