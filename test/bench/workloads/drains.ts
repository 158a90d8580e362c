import type { KubeObject } from "../../lab/kube/api.ts";
import type { AppOptions } from "../../lab/kube/workloads.ts";
import type { Probes } from "../contenders/contender.ts";
import type { Trial } from "../trial.ts";
import { CPU, SAFETY, times, type Workload } from "./workload.ts";

const BRISK = { startMs: 500, stopMs: 500 };
const PODS_PER_LEAVING_NODE = 5;
const TIMED = ["seconds", "floorSeconds", ...SAFETY, "kubeCallsPerPod"];

/** Deals `podsPerNode` pods to each node, as Deployments of `replicas` whose pods are on different nodes. */
export async function deal(
  { lab }: Trial,
  nodes: string[],
  podsPerNode: number,
  replicas: number,
  options: AppOptions,
) {
  const seats = times(podsPerNode, () => nodes).flat();
  const apps = times(Math.ceil(seats.length / replicas), (app) => seats.slice(app * replicas, (app + 1) * replicas));
  await Promise.all(apps.map((on, app) => lab.apps.deployment(`app-${app}`, { on, ...options })));
  return { nodes: nodes.length, pods: seats.length };
}

export const oneNode: Workload = {
  name: "one-node",
  title: "One node, 30 pods that stop in 5 s",
  capSeconds: 60,
  columns: TIMED,
  async run(trial) {
    const { lab, stage } = trial;
    const [pods, stopMs] = [trial.sized(30), 5000];
    const { machines, nodes } = await stage.group(3);
    const on = nodes.slice(0, 2);
    await Promise.all(times(pods, (app) => lab.apps.deployment(`app-${app}`, { on, ...BRISK, stopMs })));
    await trial.startContender();
    const timing = await trial.timeRelease([machines[0]], () => lab.cloud.scaleIn(machines[0].id));
    return trial.finish({ ...timing, floorSeconds: stopMs / 1000 }, { nodes: 1, pods });
  },
};

export const budget: Workload = {
  name: "budget",
  title: "One node, 6 replicas under maxUnavailable: 1",
  capSeconds: 60,
  columns: TIMED,
  async run(trial) {
    const { lab, stage } = trial;
    const [pods, startMs, stopMs] = [trial.sized(6, 2), 1000, 200];
    const { machines, nodes } = await stage.group(3);
    const on = times(pods, () => nodes[0]);
    await lab.apps.deployment("web", { on, startMs, stopMs, budget: { maxUnavailable: 1 } });
    await trial.startContender();
    const timing = await trial.timeRelease([machines[0]], () => lab.cloud.scaleIn(machines[0].id));
    return trial.finish({ ...timing, floorSeconds: ((pods - 1) * startMs + stopMs) / 1000 }, { nodes: 1, pods });
  },
};

/** A group of 100 goes to zero. Each app has 20 replicas and no budget, and there is room for them elsewhere. */
export async function leaveAtOnce(trial: Trial, probes: Probes = {}) {
  const { lab, stage } = trial;
  if (stage.backdrop.nodeCount === 0) await stage.group(trial.sized(20, 2));
  const { name, machines, nodes } = await stage.group(trial.sized(100, 2));
  const work = await deal(trial, nodes, PODS_PER_LEAVING_NODE, Math.min(20, nodes.length), BRISK);
  await trial.startContender(probes);
  const timing = await trial.timeRelease(machines, () => lab.cloud.setDesired(name, 0));
  return trial.finish({ ...timing, floorSeconds: BRISK.stopMs / 1000 }, work);
}

export const mass: Workload = {
  name: "mass",
  title: "100 nodes with 500 pods leave at once",
  capSeconds: 75,
  columns: [...TIMED, "released", ...CPU],
  run: leaveAtOnce,
};

export const spot: Workload = {
  name: "spot",
  title: "50 Spot warnings at once, until all are fenced",
  capSeconds: 40,
  columns: ["seconds", "floorSeconds", "fenced", "podsLeft", ...SAFETY],
  async run(trial) {
    const { lab, stage } = trial;
    await stage.group(trial.sized(10, 2));
    const { machines, nodes } = await stage.group(trial.sized(50, 2), { spot: true, joinMs: 1000 });
    const work = await deal(trial, nodes, 2, Math.min(10, nodes.length), BRISK);
    await trial.startContender();

    const fencedAtMs = new Map<string, number>();
    const noteFence = (node: KubeObject) => {
      const name = node?.metadata.name;
      if (node?.spec.unschedulable && nodes.includes(name) && !fencedAtMs.has(name)) fencedAtMs.set(name, Date.now());
    };
    lab.cluster.nodes.on("change", noteFence);
    await trial.startMeters();
    for (const { id } of machines) lab.cloud.interruptSpot(id);
    // Nobody can act on the last warning before the lab has put it on the queue.
    const floor = lab.post.delivered().then(() => trial.elapsedSeconds());
    const seconds = await trial.secondsUntil(nodes.length, () => [...fencedAtMs.values()]);
    lab.cluster.nodes.off("change", noteFence);

    const podsLeft = () => lab.cluster.pods.all().filter(({ spec }) => nodes.includes(spec.nodeName)).length;
    await trial.race(() => podsLeft() === 0);
    return trial.finish({ seconds, floorSeconds: await floor, fenced: fencedAtMs.size, podsLeft: podsLeft() }, work);
  },
};

export const refresh: Workload = {
  name: "refresh",
  title: "Refresh of 50 nodes with budgets",
  capSeconds: 75,
  columns: [...TIMED, "released"],
  async run(trial) {
    const { lab, stage } = trial;
    const [waves, joinMs, warmupSeconds] = [5, 1500, 2];
    const size = waves * trial.sized(10);
    const { name, machines, nodes } = await stage.group(size, { joinMs });
    const work = await deal(trial, nodes, 3, Math.min(10, size), { ...BRISK, budget: { maxUnavailable: 1 } });
    await trial.startContender();
    const Preferences = {
      MinHealthyPercentage: 100 - 100 / waves,
      MaxHealthyPercentage: 100,
      InstanceWarmup: warmupSeconds,
    };
    const timing = await trial.timeRelease(machines, () =>
      lab.cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: name, Preferences }),
    );
    // Auto Scaling starts each wave one warm-up after the last, whatever the drainer does.
    return trial.finish({ ...timing, floorSeconds: (waves - 1) * warmupSeconds + BRISK.stopMs / 1000 }, work);
  },
};
