import type { KubeObject } from "../../lab/kube/api.ts";
import type { AppOptions } from "../../lab/kube/workloads.ts";
import type { Trial } from "../trial.ts";
import { floorMs } from "./floor.ts";
import { isClosed, SAFETY, times, type Workload } from "./workload.ts";

const BRISK = { startMs: 500, stopMs: 500 };
const STEADY = { startMs: 5000, stopMs: 5000 };
/** With 125 pods in a wave, any shorter time measures how fast two cores can run the control plane. */
const UNHURRIED = { startMs: 10_000, stopMs: 10_000 };
const PODS_PER_LEAVING_NODE = 5;
/** The share of a Deployment that its own rolling update takes down at a time. */
const DEFAULT_MAX_UNAVAILABLE = 0.25;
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
  return { nodes: nodes.length, pods: seats.length, apps };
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
  title: "One node, with 6 replicas under a PDB",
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
    return trial.finish(
      {
        ...timing,
        floorSeconds:
          floorMs(
            times(pods, () => 0),
            1,
            { startMs, stopMs },
          ) / 1000,
      },
      { nodes: 1, pods },
    );
  },
};

/**
 * A group of 100 goes to zero. Each app has 20 replicas, and there is room for them elsewhere. The peers get PDBs that
 * keep what lastcall keeps without one.
 */
export async function leaveAtOnce(trial: Trial) {
  const { lab, stage } = trial;
  const { name, machines, nodes } = await stage.group(trial.sized(100, 2));
  const replicas = Math.min(20, nodes.length);
  const maxUnavailable = Math.max(1, Math.floor(replicas * DEFAULT_MAX_UNAVAILABLE));
  const options = { ...UNHURRIED, ...(trial.isPeer && { budget: { maxUnavailable } }) };
  const work = await deal(trial, nodes, PODS_PER_LEAVING_NODE, replicas, options);
  await trial.startContender({ probesEventLoop: true });
  const timing = await trial.timeRelease(machines, () => lab.cloud.setDesired(name, 0));
  const floorSeconds =
    floorMs(
      times(replicas, () => 0),
      maxUnavailable,
      UNHURRIED,
    ) / 1000;
  return trial.finish({ ...timing, floorSeconds }, work);
}

export const spot: Workload = {
  name: "spot",
  title: "50 Spot warnings at once, until all are fenced",
  contenders: ["lastcall", "kubectl-tuned", "nth-tuned"],
  capSeconds: 40,
  columns: ["seconds", "floorSeconds", "fenced", "podsLeft", ...SAFETY],
  async run(trial) {
    const { lab, stage } = trial;
    await stage.group(trial.sized(10, 2));
    const { machines, nodes } = await stage.group(trial.sized(50, 2), { spot: true, joinMs: 1000 });
    const work = await deal(trial, nodes, 2, Math.min(10, nodes.length), {
      ...BRISK,
      ...(trial.isPeer && { budget: { maxUnavailable: 2 } }),
    });
    await trial.startContender();

    const fencedAtMs = new Map<string, number>();
    const noteFence = (node: KubeObject) => {
      const name = node?.metadata.name;
      if (node && isClosed(node) && nodes.includes(name) && !fencedAtMs.has(name)) fencedAtMs.set(name, Date.now());
    };
    lab.cluster.nodes.on("change", noteFence);
    await trial.startMeters();
    for (const { id } of machines) lab.cloud.interruptSpot(id);
    // Nobody can act on the last warning before the lab has put it on the queue.
    const floor = lab.router.delivered().then(() => trial.elapsedSeconds());
    const seconds = await trial.secondsUntil(nodes.length, () => [...fencedAtMs.values()]);
    lab.cluster.nodes.off("change", noteFence);

    const podsLeft = () => lab.cluster.pods.all().filter(({ spec }) => nodes.includes(spec.nodeName)).length;
    await trial.race(() => podsLeft() === 0);
    return trial.finish({ seconds, floorSeconds: await floor, fenced: fencedAtMs.size, podsLeft: podsLeft() }, work);
  },
};

export const refresh: Workload = {
  name: "refresh",
  title: "Refresh of 50 nodes",
  contenders: ["lastcall", "lastcall-no-trial", "kubectl-tuned", "nth-tuned"],
  capSeconds: 240,
  columns: [...TIMED, "released"],
  async run(trial) {
    const { lab, stage } = trial;
    const [waves, joinMs, warmupSeconds] = [5, 1500, 2];
    const size = waves * trial.sized(10);
    const { name, machines, nodes } = await stage.group(size, { joinMs });
    const work = await deal(trial, nodes, 3, Math.min(10, size), { ...STEADY, budget: { maxUnavailable: 1 } });
    await trial.startContender();
    const openedAtMs = new Map<string, number>();
    const noteHook = ({ instanceId }) =>
      openedAtMs.set(lab.machines.of({ id: instanceId }).node, 1000 * trial.elapsedSeconds());
    lab.cloud.on("hookOpened", noteHook);
    const Preferences = {
      MinHealthyPercentage: 100 - 100 / waves,
      MaxHealthyPercentage: 100,
      InstanceWarmup: warmupSeconds,
    };
    const timing = await trial.timeRelease(machines, () =>
      lab.cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: name, Preferences }),
    );
    lab.cloud.off("hookOpened", noteHook);
    // Auto Scaling starts each wave one warm-up after the last, unless it is suspended. No app is through its trial
    // sooner than one trial period from the start.
    const mayGoAtMs = (node: string) => Math.max(openedAtMs.get(node) ?? 0, trial.running.trialPeriodMs ?? 0);
    const floorSeconds = Math.max(...work.apps.map((on) => floorMs(on.map(mayGoAtMs), 1, STEADY))) / 1000;
    return trial.finish({ ...timing, floorSeconds }, work);
  },
};
