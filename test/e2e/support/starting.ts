import type { KubeObject } from "../../lab/kube/api.ts";
import { behaviourOf, hasCondition } from "../../lab/kube/pods.ts";
import type { Lab } from "../../lab/lab.ts";
import { until } from "./fixture.ts";

/** Longer than any test: a successor or a copy becomes Ready when the test calls `kubelet.start`. */
export const STARTS_WHEN_TOLD = { startMs: 600_000 };

function isStarting(pod: KubeObject) {
  const { running } = pod.status.containerStatuses?.[0].state ?? {};
  return !pod.metadata.deletionTimestamp && running && !hasCondition(pod, "Ready") && !behaviourOf(pod).fault;
}

/** Waits until at least this many of the app's pods are on a node and starting, and returns all that are. */
export function untilStarting(lab: Lab, app: string, count = 1): Promise<KubeObject[]> {
  const starting = () => lab.cluster.podsOf(app).filter(isStarting);
  return until(() => starting().length >= count && starting(), {
    what: `${count} pods of ${app} to be starting`,
    timeoutMs: 25_000,
  });
}

/** Waits for that many starting pods, makes them Ready together, and returns how many there were. */
export async function startWave(lab: Lab, app: string, count = 1): Promise<number> {
  const pods = await untilStarting(lab, app, count);
  for (const pod of pods) lab.cluster.kubelet.start(pod);
  await until(() =>
    pods.every(({ metadata }) => !isStarting(lab.cluster.pods.get(metadata.uid) ?? { metadata, status: {} })),
  );
  return pods.length;
}

/** Starts the app's pods as they come, from now on. */
export function startAll(lab: Lab, app: string) {
  const start = (pod: KubeObject) =>
    pod?.metadata.labels?.app === app && isStarting(pod) && lab.cluster.kubelet.start(pod);
  lab.cluster.pods.all().forEach(start);
  lab.cluster.pods.on("change", start);
  lab.onClose(() => lab.cluster.pods.off("change", start));
}

export const lowestReady = (lab: Lab) =>
  Object.fromEntries(lab.observer.apps.values().map((app) => [app.name, app.lowestReady]));
