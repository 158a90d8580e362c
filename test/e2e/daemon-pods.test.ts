import { onTestFinished } from "vitest";
import { isServing } from "../lab/kube/pods.ts";
import { blueWithWeb, evictions, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";

const CRITICAL = { priorityClassName: "system-node-critical" };
const TOLERANT = { spec: { tolerations: [{ operator: "Exists" }] } };

test("DaemonSet pods behind a Service stop after the workload and before the release, and one that comes back is evicted again", async ({
  lab,
}) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  lab.cloud.apply("autoscaling", "PutLifecycleHook", {
    ...{ AutoScalingGroupName: "blue", LifecycleHookName: "backup" },
    LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
  });
  for (const [name, options, kind] of [
    ["edge", UNTIL_TOLD, {}],
    ["mesh", { ...TOLERANT, stopMs: 300 }, {}],
    ["cni", { spec: { ...TOLERANT.spec, ...CRITICAL } }, { clusterIP: "None" }],
    ["dns", { spec: CRITICAL }, { internalTrafficPolicy: "Local" }],
  ] as const) {
    await lab.apps.daemonSet(name, options);
    const spec = { selector: { app: name }, ports: [{ port: 80 }], ...kind };
    await lab.cluster.api.create({ apiVersion: "v1", kind: "Service", metadata: { name }, spec });
    onTestFinished(() => lab.cluster.api.delete(`/api/v1/namespaces/default/services/${name}`));
  }
  const podsOnA = async (app: string) =>
    (await lab.cluster.listPodsOn(a.node)).filter(({ metadata }) => metadata.labels.app === app);
  const evicted = async (app: string) => (await evictions(lab)).filter(({ name }) => name.startsWith(app));
  await lab.startController();

  lab.cloud.scaleIn(a.id);
  const web = await untilStopping(lab, "web-0");
  expect((await evictions(lab)).map(({ name }) => name)).toEqual(["web-0"]);
  lab.cluster.kubelet.finish(web);

  const [{ metadata }] = await podsOnA("edge");
  const edge = await untilStopping(lab, metadata.name);
  await until(() => lab.node(a).metadata.annotations["lastcall/departure"].includes('"daemon-pod"'));
  expect(lab.observer.closedHooks).toEqual([]);
  lab.cluster.kubelet.finish(edge);
  await until(() => lab.observer.closedHooks.length === 1);

  // The other hook keeps the machine on.
  const atRelease = (await evicted("mesh")).length;
  await expect.poll(async () => (await evicted("mesh")).length).toBeGreaterThan(atRelease + 2);
  expect(await podsOnA("edge")).toEqual([]);
  expect([...(await podsOnA("cni")), ...(await podsOnA("dns"))].map(isServing)).toEqual([true, true]);
  expect([...(await evicted("cni")), ...(await evicted("dns"))]).toEqual([]);
});
