import type { KubeObject } from "../../lab/kube/api.ts";
import type { AppOptions } from "../../lab/kube/workloads.ts";
import type { Trial } from "../trial.ts";
import { floorMs, type Limits, type Pace, withCopies } from "./floor.ts";
import { isClosed, SAFETY, times, type Workload } from "./workload.ts";

const BRISK = { startMs: 500, stopMs: 500 };
/** With 125 pods in a wave, any shorter time measures how fast two cores can run the control plane. */
const UNHURRIED = { startMs: 10_000, stopMs: 10_000 };
const PODS_PER_LEAVING_NODE = 5;
/** A Deployment's `maxUnavailable`, which is rounded down, and its `maxSurge`, which is rounded up. */
const DEFAULT_SHARE = 0.25;
export const TIMED = ["seconds", "floorSeconds", ...SAFETY, "kubeCallsPerPod"];

/** No peer makes copies. */
export const limitsOf = ({ isPeer }: Trial, replicas: number, maxUnavailable: number): Limits =>
  isPeer ? { maxUnavailable, maxSurge: 0 } : withCopies(replicas, maxUnavailable);

const floorSecondsAtOnce = (replicas: number, limits: Limits, pace: Pace) =>
  floorMs(Array(replicas).fill(0), limits, pace) / 1000;

/** Deals `podsPerNode` pods to each node, as apps of `replicas` whose pods are on different nodes. */
export async function deal(
  { lab }: Trial,
  nodes: string[],
  podsPerNode: number,
  replicas: number,
  { kind = "deployment", ...options }: AppOptions & { kind?: "deployment" | "statefulSet" },
) {
  const seats = times(podsPerNode, () => nodes).flat();
  const apps = times(Math.ceil(seats.length / replicas), (app) => seats.slice(app * replicas, (app + 1) * replicas));
  await Promise.all(apps.map((on, app) => lab.apps[kind](`app-${app}`, { on, ...options })));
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
    const strategy = { maxUnavailable: 1 };
    const options = { on, ...BRISK, stopMs, strategy, ...(trial.isPeer && { budget: strategy }) };
    await Promise.all(times(pods, (app) => lab.apps.deployment(`app-${app}`, options)));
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
    const floorSeconds = floorSecondsAtOnce(pods, limitsOf(trial, pods, 1), { startMs, stopMs });
    return trial.finish({ ...timing, floorSeconds }, { nodes: 1, pods });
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
  const maxUnavailable = Math.max(1, Math.floor(replicas * DEFAULT_SHARE));
  const options = { ...UNHURRIED, ...(trial.isPeer && { budget: { maxUnavailable } }) };
  const work = await deal(trial, nodes, PODS_PER_LEAVING_NODE, replicas, options);
  await trial.startContender({ probesEventLoop: true });
  const timing = await trial.timeRelease(machines, () => lab.cloud.setDesired(name, 0));
  const floorSeconds = floorSecondsAtOnce(replicas, limitsOf(trial, replicas, maxUnavailable), UNHURRIED);
  return trial.finish({ ...timing, floorSeconds }, work);
}

/** A StatefulSet gets no copies, so lastcall has the peers' floor. */
export const stateful: Workload = {
  name: "stateful",
  title: "10 nodes with StatefulSets leave at once",
  contenders: ["lastcall", "kubectl-tuned", "nth-tuned"],
  capSeconds: 150,
  columns: TIMED,
  async run(trial) {
    const { lab, stage } = trial;
    const [replicas, pace] = [5, { startMs: 4000, stopMs: 2000 }];
    await stage.group(trial.sized(10));
    const { name, machines, nodes } = await stage.group(replicas * trial.sized(2));
    const budget = trial.isPeer ? { maxUnavailable: 1 } : undefined;
    const work = await deal(trial, nodes, PODS_PER_LEAVING_NODE, replicas, { kind: "statefulSet", ...pace, budget });
    await trial.startContender();
    const timing = await trial.timeRelease(machines, () => lab.cloud.setDesired(name, 0));
    const floorSeconds = floorSecondsAtOnce(replicas, { maxUnavailable: 1, maxSurge: 0, isStatefulSet: true }, pace);
    return trial.finish({ ...timing, floorSeconds }, work);
  },
};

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
