import type { Trial } from "../trial.ts";
import { deal, limitsOf, TIMED } from "./drains.ts";
import { floorMs, type Pace } from "./floor.ts";
import type { Workload } from "./workload.ts";

async function refreshInWaves(trial: Trial, pace: Pace) {
  const { lab, stage } = trial;
  const [waves, joinMs, warmupSeconds] = [5, 1500, 2];
  const size = waves * trial.sized(10);
  const replicas = Math.min(10, size);
  const { name, machines, nodes } = await stage.group(size, { joinMs });
  const work = await deal(trial, nodes, 3, replicas, { ...pace, budget: { maxUnavailable: 1 } });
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
  const limits = limitsOf(trial, replicas, 1);
  const floorSeconds = Math.max(...work.apps.map((on) => floorMs(on.map(mayGoAtMs), limits, pace))) / 1000;
  return trial.finish({ ...timing, floorSeconds }, work);
}

export const refresh: Workload = {
  name: "refresh",
  title: "Refresh of 50 nodes, with pods that start in 5 s",
  contenders: ["lastcall", "lastcall-no-trial", "lastcall-tuned", "kubectl-tuned", "nth-tuned"],
  capSeconds: 300,
  columns: [...TIMED, "released"],
  run: (trial) => refreshInWaves(trial, { startMs: 5000, stopMs: 5000 }),
};

export const slowRefresh: Workload = {
  ...refresh,
  name: "refresh-slow",
  title: "Refresh of 50 nodes, with pods that start in 15 s",
  contenders: ["lastcall", "kubectl-tuned", "nth-tuned"],
  run: (trial) => refreshInWaves(trial, { startMs: 15_000, stopMs: 5000 }),
};
