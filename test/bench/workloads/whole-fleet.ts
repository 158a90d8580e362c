import type { AppOptions } from "../../lab/kube/workloads.ts";
import { peakRssMiB } from "../stage/usage.ts";
import type { Trial } from "../trial.ts";
import { CPU, SAFETY, times, type Workload } from "./workload.ts";

const PODS_PER_NODE = 12;
const LAUNCHES_PER_FAILURE = 50;
const APPS_MADE_AT_ONCE = 10;
const BOOT_MS = 20_000;
const PACE = { startMs: 5000, stopMs: 5000 };
const SHAPES: (AppOptions & { kind?: "statefulSet" })[] = [
  { replicas: 40 },
  { replicas: 20, budget: { maxUnavailable: 2 } },
  { replicas: 10, budget: { maxUnavailable: 1 } },
  { replicas: 5, kind: "statefulSet" },
  { replicas: 3 },
  { replicas: 1 },
];

/** A stride that shares no factor with the fleet's size spreads each app over the batches. */
async function makeApps({ lab }: Trial, nodes: string[]) {
  const makers: (() => Promise<unknown>)[] = [];
  let pods = 0;
  while (pods < nodes.length * PODS_PER_NODE) {
    const { kind = "deployment", replicas, ...shape } = SHAPES[makers.length % SHAPES.length];
    const [name, on] = [`app-${makers.length}`, times(replicas, () => nodes[(pods++ * 1237) % nodes.length])];
    makers.push(() => lab.apps[kind](name, { on, cpu: "10m", ...PACE, ...shape }));
  }
  while (makers.length > 0) await Promise.all(makers.splice(0, APPS_MADE_AT_ONCE).map((make) => make()));
  return pods;
}

export const wholeFleet: Workload = {
  name: "whole-500",
  title: "All of 500 nodes and 6,000 pods are replaced",
  contenders: ["lastcall"],
  spendsBackground: true,
  capSeconds: 1500,
  columns: [
    "seconds",
    "released",
    ...SAFETY,
    "failedLaunches",
    "peakRssMiB",
    "kubeCallsPerNode",
    "awsCallsPerNode",
    ...CPU,
  ],
  async run(trial) {
    const { lab, stage } = trial;
    const { cloud } = lab;
    const { name, machines, nodes } = await stage.group(trial.sized(500, 10), { max: 1000 });
    const pods = await makeApps(trial, nodes);
    let launches = 0;
    // Ahead of the lab's own listener, which boots the machine.
    cloud.prependListener("poweredOn", () =>
      lab.machines.configure(name, { joinMs: ++launches % LAUNCHES_PER_FAILURE === 0 ? "never" : BOOT_MS }),
    );
    cloud.faults.rateLimit(20);
    const start = { flags: ["--join-timeout", "1m"] };
    await trial.startContender(start);

    let [releases, firstPeakRssMiB] = [0, 0];
    cloud.on("hookClosed", () => {
      if (++releases !== Math.floor(machines.length / 2)) return;
      firstPeakRssMiB = peakRssMiB(trial.running.child.process.pid);
      void trial.killAndRestart(start);
    });
    const Preferences = { MinHealthyPercentage: 100, MaxHealthyPercentage: 110, InstanceWarmup: BOOT_MS / 1000 };
    const timing = await trial.timeRelease(machines, () =>
      cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: name, Preferences }),
    );
    const failedLaunches = Math.floor(launches / LAUNCHES_PER_FAILURE);
    const sample = await trial.finish(
      { ...timing, nodesLeft: nodes.length - timing.released, failedLaunches },
      { nodes: nodes.length, pods },
    );
    sample.figures.peakRssMiB = Math.max(sample.figures.peakRssMiB, firstPeakRssMiB);
    return sample;
  },
};
