import { isServing } from "../lab/kube/pods.ts";
import type { Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { blueWithWeb, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { HARD, outdatedEffect, routeRefreshEvents, startRefresh } from "./support/replacement.ts";

/** Launches new machines, and terminates none within the test's time. */
const LAUNCH_ONLY = { MinHealthyPercentage: 100, MaxHealthyPercentage: 200, InstanceWarmup: 600 };

const servingOn = (lab: Lab, app: string, { node }: Machine) =>
  lab.cluster.podsOf(app).filter((pod) => pod.spec.nodeName === node && isServing(pod));
const imagesOn = (lab: Lab, machines: Machine[]) =>
  machines.map((machine) => servingOn(lab, "logs", machine).map(({ spec }) => spec.containers[0].image));

function setImage(lab: Lab, image: string, rollingUpdate = { maxSurge: 0, maxUnavailable: 1 }) {
  return lab.cluster.api.patch("/apis/apps/v1/namespaces/default/daemonsets/logs", {
    spec: { updateStrategy: { rollingUpdate }, template: { spec: { containers: [{ name: "main", image }] } } },
  });
}

test("outdated nodes keep a DaemonSet through its updates, take no other pod, and are open again afterwards", async ({
  lab,
}) => {
  const old = await lab.group("blue", { desired: 2 });
  await lab.apps.daemonSet("logs");
  routeRefreshEvents(lab);
  await startRefresh(lab, LAUNCH_ONLY);
  await lab.startController();
  await until(() => old.map((each) => lab.node(each)).every((n) => n.spec.unschedulable || outdatedEffect(n) === HARD));

  await setImage(lab, "v2");
  await expect.poll(() => imagesOn(lab, old)).toEqual([["v2"], ["v2"]]);
  await setImage(lab, "v3", { maxSurge: 4, maxUnavailable: 0 });
  await expect.poll(() => imagesOn(lab, old)).toEqual([["v3"], ["v3"]]);

  const nodeSelector = { "kubernetes.io/hostname": old[0].node };
  await lab.cluster.api.create({
    ...{ apiVersion: "v1", kind: "Pod", metadata: { name: "late", labels: { app: "late" } } },
    spec: { nodeSelector, containers: [{ name: "main", image: "stand-in" }] },
  });
  await until(() => lab.cluster.podsOf("late")[0]?.status.conditions?.some(({ reason }) => reason === "Unschedulable"));

  lab.cloud.apply("autoscaling", "SuspendProcesses", { AutoScalingGroupName: "blue", ScalingProcesses: ["Terminate"] });
  lab.cloud.apply("autoscaling", "CancelInstanceRefresh", { AutoScalingGroupName: "blue" });
  await until(() => servingOn(lab, "late", old[0]).length === 1);
  await expect.poll(() => old.map((each) => lab.node(each).metadata.annotations)).toEqual([undefined, undefined]);
});

test("a draining node keeps a DaemonSet through an update and a deletion, until its workload has left", async ({
  lab,
}) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  await lab.apps.daemonSet("logs");
  await lab.startController();
  lab.cloud.scaleIn(a.id);
  const web = await untilStopping(lab, "web-0");

  await setImage(lab, "v2");
  await expect.poll(() => imagesOn(lab, [a])).toEqual([["v2"]]);
  const { name } = servingOn(lab, "logs", a)[0].metadata;
  await lab.cluster.api.delete(`/api/v1/namespaces/default/pods/${name}`);
  await until(() => servingOn(lab, "logs", a).some(({ metadata }) => metadata.name !== name));

  lab.cluster.kubelet.finish(web);
  await lab.untilGone(a);
});
