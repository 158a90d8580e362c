import { isServing } from "../lab/kube/pods.ts";
import type { Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { blueWithWeb, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { outdatedEffect, routeRefreshEvents, startRefresh } from "./support/replacement.ts";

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

test("outdated nodes keep a DaemonSet through its updates, are not cordoned, and are passed over by the scheduler", async ({
  lab,
}) => {
  const old = await lab.group("blue", { desired: 2 });
  await lab.apps.daemonSet("logs");
  routeRefreshEvents(lab);
  await startRefresh(lab, LAUNCH_ONLY);
  await lab.startController();
  await until(() => lab.cluster.podsOf("logs").filter(isServing).length === 4);
  await until(() => old.every((each) => outdatedEffect(lab.node(each))));

  await setImage(lab, "v2");
  await expect.poll(() => imagesOn(lab, old)).toEqual([["v2"], ["v2"]]);
  await setImage(lab, "v3", { maxSurge: 4, maxUnavailable: 0 });
  await expect.poll(() => imagesOn(lab, old)).toEqual([["v3"], ["v3"]]);

  await lab.apps.deployment("web", { replicas: 8 });
  expect(old.flatMap((each) => servingOn(lab, "web", each))).toEqual([]);
  expect(old.map((each) => lab.node(each).spec.unschedulable)).toEqual([undefined, undefined]);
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
