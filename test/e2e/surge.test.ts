import { mounting } from "../lab/kube/attacher.ts";
import { CONTROLLER_USER } from "../lab/kube/audit.ts";
import type { Lab } from "../lab/lab.ts";
import { expect, test, until } from "./support/fixture.ts";
import { evicted } from "./support/replacement.ts";

const annotations = { "lastcall/surge": "true" };

async function expectOneReplicaThroughout(lab: Lab, app: string) {
  await expect
    .poll(() => lab.cluster.podsOf(app))
    .toMatchObject([{ metadata: { ownerReferences: [{ name: `${app}-first` }] } }]);
  expect(lab.observer.app(app).lowestReady, app).toBe(1);
  expect(lab.observer.app(app).moves, app).toHaveLength(1);
}

test("with --surge annotated, a copy is Ready first for those that ask, under any PDB, and no Deployment is written", async ({
  lab,
}) => {
  const [a] = await lab.group("blue");
  const budgets = {
    none: undefined,
    one: { minAvailable: 1 },
    all: { minAvailable: "100%" },
    zero: { maxUnavailable: 0 },
  };
  const options = { on: [a.node], annotations, startMs: 1500 };
  await Promise.all(Object.entries(budgets).map(([app, budget]) => lab.apps.deployment(app, { ...options, budget })));
  await lab.apps.deployment("plain", { on: [a.node], startMs: 1500 });
  lab.observer.allow("no-copy");
  const controller = await lab.startController({ flags: ["--surge", "annotated"] });

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  for (const app of Object.keys(budgets)) await expectOneReplicaThroughout(lab, app);
  expect(lab.observer.app("plain").lowestReady).toBe(0);
  expect(controller.logged("Waiting", { blocker: "surge" })).toHaveLength(4);
  // So an autoscaler or a GitOps tool has nothing to undo.
  const calls = await lab.plane.audit.calls({ user: CONTROLLER_USER });
  expect(calls.filter(({ uri, verb }) => uri.startsWith("/apis/apps/") && !["get", "list"].includes(verb))).toEqual([]);
});

test("where two copies are unsafe, the pod is evicted without one and the reason is given", async ({ lab }) => {
  const [a] = await lab.group("blue");
  const options = { on: [a.node], annotations };
  lab.observer.allow("no-copy");
  await lab.disks.create("data");
  await Promise.all([
    lab.apps.deployment("recreate", { ...options, strategy: "Recreate" }),
    lab.apps.deployment("paused", options),
    lab.apps.deployment("disk", { ...options, spec: mounting("data") }),
    lab.apps.statefulSet("db", options),
  ]);
  await lab.apps.change("paused", { paused: true });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(Object.fromEntries(controller.logged("SurgeRefused").map(({ pod, msg }) => [pod, msg]))).toEqual({
    "default/recreate-0": expect.stringContaining("Recreate"),
    "default/paused-0": expect.stringContaining("rollout is paused"),
    "default/disk-0": expect.stringContaining("ReadWriteOnce"),
    "default/db-0": expect.stringContaining("StatefulSet"),
  });
  expect(await lab.plane.audit.calls({ user: CONTROLLER_USER, resource: "pods", verb: "patch" })).toEqual([]);
  expect(await evicted(lab)).toHaveLength(4);
});

test("a controller killed in the middle of a surge leaves no stray pod", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node], startMs: 3000, budget: { minAvailable: 1 } });
  // A restarted container keeps its pod's name, and so takes its own Lease back at once.
  const flags = ["--pod-name", "lastcall-0", "--ownerless", "hold"];
  const first = await lab.startController({ flags });

  lab.cloud.scaleIn(a.id);
  await until(() => lab.cluster.podsOf("web").length === 2);
  await first.kill();
  const second = await lab.startController({ flags });
  await lab.untilGone(a);

  await expectOneReplicaThroughout(lab, "web");
  expect(second.logged("Evicted")).toMatchObject([{ pod: "default/web-0" }]);
});

test("a Deployment that is scaled up during a surge keeps its new size", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node], startMs: 1000 });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await controller.untilLogged("Surged");
  await lab.apps.change("web", { replicas: 2 });
  await lab.untilGone(a);

  await until(() => lab.cluster.podsOf("web").length === 2 && lab.cluster.readyCount("web") === 2);
  expect(lab.observer.app("web").lowestReady).toBe(1);
});
