import { nodePath } from "../lab/kube/api.ts";
import { CONTROLLER_USER } from "../lab/kube/audit.ts";
import { isFenced, nodeWrites } from "../lab/observer/node-history.ts";
import { blueWithWeb, evictions, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";

test("the taint and the record are stored in one patch, and the cordon with the start of the drain, before any eviction", async ({
  lab,
}) => {
  const { a } = await blueWithWeb(lab);
  await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  const [first, ...later] = nodeWrites(await lab.plane.audit.calls({ user: CONTROLLER_USER }));
  expect(first.response.spec.taints).toEqual([
    { key: "lastcall/leaving", effect: "PreferNoSchedule" },
    { key: "status-taint.cluster-autoscaler.kubernetes.io/lastcall-leaving", effect: "NoSchedule" },
  ]);
  const cordon = later.find(({ response }) => isFenced(response));
  expect(cordon.response.metadata.annotations["lastcall/departure"]).toContain("drainStartedAt");
  expect(first.response.metadata.annotations["lastcall/departure"]).toContain(a.id);
  expect((await evictions(lab))[0].atMs).toBeGreaterThanOrEqual(cordon.atMs);
});

test("while the fence is forbidden nothing is evicted, the hook is kept alive and the reason is shown", async ({
  lab,
}) => {
  const [a] = await lab.group("blue", { hooks: [lab.drainHook({ timeoutSeconds: 4 })] });
  await lab.apps.deployment("web", { on: [a.node] });
  await lab.cluster.grant([
    { apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch", "create"] },
    { apiGroups: ["*"], resources: ["leases", "events", "pods"], verbs: ["*"] },
  ]);
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  const blocked = await controller.untilLogged("Blocked", { instanceId: a.id });
  await until(() => lab.awsCalls("RecordLifecycleActionHeartbeat").length >= 2);

  expect(blocked.msg).toMatch(/cannot patch resource "nodes"/);
  expect(await evictions(lab)).toEqual([]);
  await lab.cluster.grant();
  await lab.untilGone(a);
});

test("a fence that loses two races is retried, and keeps the taints that won them", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  const rivals = ["rival-1", "rival-2"];
  await lab.startController({
    async intercept({ method, url }) {
      const key = method === "PATCH" && url.startsWith(nodePath(a.node)) && rivals.shift();
      if (key) await lab.cluster.taint(a.node, { key, effect: "NoSchedule" });
    },
  });

  lab.cloud.scaleIn(a.id);
  const pod = await untilStopping(lab, "web-0");

  const { spec } = await lab.cluster.api.get(nodePath(a.node));
  expect(spec.taints.map(({ key }) => key)).toEqual(expect.arrayContaining(["lastcall/leaving", "rival-1", "rival-2"]));
  expect(await lab.plane.audit.calls({ user: CONTROLLER_USER, resource: "nodes", status: 409 })).not.toEqual([]);
  lab.cluster.kubelet.finish(pod);
  await lab.untilGone(a);
});

test("a pod that the watch has not shown is found by the final read", async ({ lab }) => {
  const [a] = await lab.group("blue");
  const isFinalRead = (url: string) => url.includes("/pods?") && !/resourceVersion|watch/.test(url);
  const spec = { nodeName: a.node, containers: [{ name: "main", image: "stand-in" }] };
  const latecomers = [{ apiVersion: "v1", kind: "Pod", metadata: { name: "latecomer" }, spec }];
  await lab.startController({
    async intercept({ url }) {
      if (isFinalRead(url) && url.includes(a.node) && latecomers.length > 0)
        await lab.cluster.api.create(latecomers.pop());
    },
  });

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(await evictions(lab)).toMatchObject([{ name: "latecomer", status: 201 }]);
});
