import { mounting } from "../lab/kube/attacher.ts";
import { CONTROLLER_USER } from "../lab/kube/audit.ts";
import type { Lab } from "../lab/lab.ts";
import { blueWithWeb, expect, test, until } from "./support/fixture.ts";
import { evicted, untilWhole } from "./support/replacement.ts";

const NOT_SAFE_TO_EVICT = { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" };
const DO_NOT_DISRUPT = { "karpenter.sh/do-not-disrupt": "true" };

async function blueWithStuckDisk(lab: Lab) {
  const [a] = await lab.group("blue");
  await lab.disks.create("data-db-0", { detachMs: "never" });
  await lab.apps.statefulSet("db", { on: [a.node], withDisks: true });
  return a;
}

test("the instance is held until its evicted pod's volume has detached, but not for a DaemonSet's", async ({ lab }) => {
  const a = await blueWithStuckDisk(lab);
  await lab.disks.create("cache", { accessMode: "ReadWriteMany" });
  await lab.apps.daemonSet("agent", { spec: mounting("cache") });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  const { msg } = await controller.untilLogged("Waiting", { blocker: "volume" });
  expect(msg).toBe("volume data-db-0 is still attached");
  expect(lab.isWaiting(a)).toBe(true);
  expect(lab.disks.attachedTo(a.node)).toEqual(["data-db-0", "cache"]);

  lab.disks.detach("data-db-0", a.node);
  await lab.untilGone(a);
});

test("--detach-timeout ends the wait for a volume, and its attachment is left alone", async ({ lab }) => {
  const a = await blueWithStuckDisk(lab);
  const controller = await lab.startController({ flags: ["--detach-timeout", "2s"] });

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(controller.logged("WaitCapped", { blocker: "volume" })).toHaveLength(1);
  const calls = await lab.plane.audit.calls({ user: CONTROLLER_USER, resource: "volumeattachments" });
  expect(new Set(calls.map(({ verb }) => verb))).toEqual(new Set(["list", "watch"]));
});

test("workloads with no budget keep a Ready replica when all their nodes leave at once", async ({ lab }) => {
  const blue = await lab.group("blue");
  const on = blue.map(({ node }) => node);
  await Promise.all([
    lab.apps.deployment("spread", { on, startMs: 2000 }),
    lab.apps.deployment("together", { on: [on[0], on[0]], startMs: 2000 }),
    lab.apps.statefulSet("db", { on, startMs: 2000 }),
    lab.group("green"),
  ]);
  const controller = await lab.startController();

  lab.cloud.setDesired("blue", 0);
  await lab.untilGone(...blue);

  expect([...lab.observer.apps.values()].map((app) => app.lowestReady)).toEqual([1, 1, 1]);
  expect(controller.logged("Waiting", { blocker: "last-replica" })).toHaveLength(3);
});

test("--room-timeout ends the wait for a replica that does not start", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node, a.node], startMs: 600_000 });
  const controller = await lab.startController({ flags: ["--room-timeout", "2s"] });

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(controller.logged("WaitCapped", { blocker: "last-replica" })).toHaveLength(1);
});

test("the last replica is not kept when the whole cluster is scaled to zero", async ({ lab }) => {
  const { a, b, c } = await blueWithWeb(lab);
  await lab.startController();

  lab.cloud.setDesired("blue", 0);
  await lab.untilGone(a, b, c);

  expect(lab.observer.cutOff).toEqual([]);
});

test("jobs that ask to be left alone finish while the other pods move, unless they cannot start", async ({ lab }) => {
  const { a } = await blueWithWeb(lab);
  await Promise.all([
    lab.apps.job("report", { on: a.node, annotations: NOT_SAFE_TO_EVICT }),
    lab.apps.job("backup", { on: a.node, annotations: DO_NOT_DISRUPT }),
    lab.apps.pod("stillborn", { on: a.node, annotations: NOT_SAFE_TO_EVICT, fault: "never-starts" }),
  ]);
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await until(() => controller.logged("Blocked", { blocker: "held-job" }).length === 2);
  await untilWhole(lab);
  for (const job of ["report", "backup"]) lab.cluster.kubelet.finish(lab.cluster.podsOf(job)[0]);
  await lab.untilGone(a);

  expect((await evicted(lab)).sort()).toEqual(["stillborn", "web-0"]);
});

test.for(["--hold-timeout", "--drain-deadline"])(
  "%s ends the hold of a pod that never finishes",
  async (flag, { lab }) => {
    const [a] = await lab.group("blue");
    await lab.apps.deployment("worker", { on: [a.node], annotations: DO_NOT_DISRUPT, graceSeconds: 1 });
    const controller = await lab.startController({ flags: [flag, "4s"] });

    lab.cloud.scaleIn(a.id);
    await lab.untilGone(a);

    expect(controller.logged("Blocked", { blocker: "held-job" })).toHaveLength(1);
    expect(await evicted(lab)).toEqual(["worker-0"]);
  },
);

test("a pod that tolerates the fence is evicted once, and named when it comes back", async ({ lab }) => {
  const [a] = await lab.group("blue");
  const spec = { tolerations: [{ operator: "Exists" }], nodeSelector: { "kubernetes.io/hostname": a.node } };
  await lab.apps.deployment("sticky", { on: [a.node], spec, stopMs: 1000 });
  const controller = await lab.startController();
  lab.observer.allow("returned-pod");

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(await evicted(lab)).toEqual(["sticky-0"]);
  expect(controller.logged("ReleaseException")).toMatchObject([
    { exception: "returned-pod", pod: expect.stringMatching(/^default\/sticky-first-/) },
  ]);
});
