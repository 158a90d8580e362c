import { ACCOUNT, type HookEvent } from "../../lab/aws/cloud.ts";
import { type KubeObject, podPath } from "../../lab/kube/api.ts";
import { CONTROLLER_USER } from "../../lab/kube/audit.ts";
import { isServing, statusAt } from "../../lab/kube/pods.ts";
import { sleep, until } from "../../lab/support/until.ts";
import { deal, leaveAtOnce } from "./drains.ts";
import { CPU, count, SAFETY, type Workload } from "./workload.ts";

export const fleet = (backgroundNodes: number): Workload => ({
  name: `fleet-${backgroundNodes}`,
  title: `100 nodes leave at once, among ${count(backgroundNodes)}`,
  backgroundNodes,
  contenders: ["lastcall", "kubectl-tuned", "nth-tuned"],
  capSeconds: 300,
  columns: [
    ...["seconds", "floorSeconds", "released", ...SAFETY, "peakRssMiB", "readySeconds", "loopP99Ms"],
    ...["kubeCallsPerNode", "awsCallsPerNode", "cpuMsPerNode", "listingSeconds", ...CPU],
  ],
  run: leaveAtOnce,
});

/** With the lab's etcd, the API server cannot answer a consistent list from its cache. */
export const onOldEtcd = (backgroundNodes: number): Workload => ({
  ...fleet(backgroundNodes),
  name: `old-etcd-${backgroundNodes}`,
  title: `100 nodes leave at once, among ${count(backgroundNodes)}, on the lab's own etcd`,
  contenders: ["lastcall"],
  usesLabEtcd: true,
});

export const idle = (backgroundNodes: number): Workload => ({
  name: `idle-${backgroundNodes}`,
  title: `A minute idle at ${count(backgroundNodes)} nodes`,
  backgroundNodes,
  contenders: ["lastcall"],
  capSeconds: 120,
  columns: ["corePercent", "awsCallsPerMinute", "kubeCallsPerMinute", "peakRssMiB"],
  async run(trial) {
    await trial.startContender();
    // The first sweep belongs to the start. The minute that follows holds two more.
    await sleep(trial.sized(8000, 1000));
    await trial.startMeters();
    await sleep(trial.sized(60_000, 1000));
    const minutes = trial.elapsedSeconds() / 60;
    const sample = await trial.finish({});
    const { cpuSeconds, awsCalls, kubeCalls } = sample.figures;
    Object.assign(sample.figures, {
      corePercent: (100 * cpuSeconds) / (60 * minutes),
      awsCallsPerMinute: Math.round(awsCalls / minutes),
      kubeCallsPerMinute: Math.round(kubeCalls / minutes),
    });
    return sample;
  },
});

/** The brake compares such a pod with its DaemonSet's others, of which there is one on every node. */
export const daemons: Workload = {
  name: "daemons",
  title: "A DaemonSet's pod restarts on a new node, among 5,000 nodes with three DaemonSets",
  backgroundNodes: 5000,
  contenders: ["lastcall"],
  capSeconds: 180,
  columns: ["peakRssMiB", "loopP99Ms", "cpuSeconds"],
  async run(trial) {
    const { lab, stage } = trial;
    const { pods, api, kubelet } = lab.cluster;
    await stage.background.addDaemonSets(["network", "proxy", "logs"]);
    const { name, machines, nodes } = await stage.group(2);
    await deal(trial, nodes, 2, 4, {});
    await trial.startContender({ probesEventLoop: true });
    const restartOnePod = async () => {
      const isOnNewNode = (pod: KubeObject) =>
        pod.metadata.labels.app === "logs" && isServing(pod) && !nodes.includes(pod.spec.nodeName);
      const pod = await until(() => pods.all().find(isOnNewNode), { timeoutMs: 120_000 });
      await api.patch(`${podPath(pod)}/status`, { status: statusAt("crashing", pod) });
      await sleep(trial.sized(20_000, 3000));
      kubelet.start(pod);
    };
    const Preferences = { MinHealthyPercentage: 100, MaxHealthyPercentage: 200, InstanceWarmup: 2 };
    const [timing] = await Promise.all([
      trial.timeRelease(machines, () =>
        lab.cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: name, Preferences }),
      ),
      restartOnePod(),
    ]);
    const lists = await lab.plane.audit.calls({ user: CONTROLLER_USER, verb: "list", resource: "pods" });
    if (!lists.some(({ uri }) => /labelSelector=(app%3Dlogs|&)/.test(uri)))
      throw new Error("lastcall never read the DaemonSet's pods, so their cost was not measured");
    return trial.finish(timing);
  },
};

/**
 * Every instance waits, and budgets block every pod. The hooks start a quarter of their timeout old, which is when
 * lastcall first beats: that skips a wait in which nothing is at risk, and leaves it to fence and beat at once.
 */
export const waiting: Workload = {
  name: "waiting",
  title: "5,000 instances wait, with Auto Scaling throttled to 20 calls a second",
  backgroundNodes: 5000,
  spendsBackground: true,
  contenders: ["lastcall"],
  capSeconds: 1400,
  columns: ["seconds", "floorSeconds", "expired", "closestToExpirySeconds", "throttled", "peakRssMiB", ...CPU],
  async run(trial) {
    const { lab, stage } = trial;
    const { cloud } = lab;
    const { groups, nodeCount } = stage.background;
    const callsPerSecond = 20;
    const role = `arn:aws:iam::${ACCOUNT}:role/lifecycle-hook`;
    const enrolment = await lab.lastcall(["enroll", ...groups, "--yes", "--role-arn", role]).exited;
    if (enrolment.code !== 0) throw new Error(`enroll failed:\n${enrolment.stdout}${enrolment.stderr}`);
    const timeoutMs = 1000 * Number(cloud.group(groups[0]).hooks.get("lastcall-drain")?.timeoutSeconds);

    const expiresAtMs = new Map<string, number>();
    const reachedAtMs = new Map<string, number>();
    let closestMs = timeoutMs;
    let expired = 0;
    const extend = ({ instanceId }: HookEvent) => expiresAtMs.set(instanceId, cloud.clock.now() + timeoutMs);
    const reach = ({ instanceId }: HookEvent) => {
      closestMs = Math.min(closestMs, Number(expiresAtMs.get(instanceId)) - Date.now());
      if (!reachedAtMs.has(instanceId)) reachedAtMs.set(instanceId, Date.now());
    };
    cloud.on("hookOpened", extend).on("heartbeat", reach).on("heartbeat", extend);
    cloud.on("hookClosed", (hook) => {
      reach(hook);
      expiresAtMs.delete(hook.instanceId);
      if (hook.how !== "completed") expired++;
    });

    await stage.untilQuiet();
    stage.clock.behindMs = timeoutMs / 4;
    for (const group of groups) cloud.setDesired(group, 0);
    await until(() => expiresAtMs.size === nodeCount, { what: "every hook to open" });
    stage.clock.behindMs = 0;
    cloud.faults.rateLimit(callsPerSecond);
    await trial.startContender({ waitsForQuiet: false });
    await trial.startMeters();
    const seconds = await trial.secondsUntil(nodeCount, () => [...reachedAtMs.values()]);
    return trial.finish({
      seconds: seconds + trial.running.readySeconds,
      floorSeconds: (nodeCount - callsPerSecond) / callsPerSecond,
      expired,
      closestToExpirySeconds: Math.min(closestMs, Math.min(...expiresAtMs.values()) - Date.now()) / 1000,
      throttled: lab.awsCalls().filter(({ error }) => error === cloud.switches.throttleCode).length,
    });
  },
};
