import { ACCOUNT, type HookEvent } from "../../lab/aws/cloud.ts";
import type { Lab } from "../../lab/lab.ts";
import { sleep, until } from "../../lab/support/until.ts";
import { deal, leaveAtOnce } from "./drains.ts";
import { CPU, isClosed, SAFETY, type Workload } from "./workload.ts";

const count = (nodes: number) => nodes.toLocaleString("en");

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

/** A quick failure must not pass for a quick answer, so the output has to hold what was asked for. */
async function secondsToAnswer(lab: Lab, args: string[], expected: RegExp) {
  const startedAtMs = performance.now();
  const { code, stdout, stderr } = await lab.lastcall(args).exited;
  if (!expected.test(stdout)) throw new Error(`lastcall ${args.join(" ")} exited with ${code}:\n${stdout}${stderr}`);
  return (performance.now() - startedAtMs) / 1000;
}

const PROBE = new URL("usage-probe.mjs", import.meta.url);

/** The background's budgets allow no eviction, so each plan has a hold to forecast for every one of its apps. */
export const forecast: Workload = {
  name: "forecast",
  title: "Plans that replace 5,000 nodes with 60,000 pods",
  backgroundNodes: 5000,
  contenders: ["lastcall"],
  capSeconds: 120,
  columns: ["refreshCpuSeconds", "rotateCpuSeconds", "cutoverCpuSeconds", "planRssMiB"],
  async run(trial) {
    const { lab, stage } = trial;
    const groups = stage.background.groups.join(",");
    const green = await stage.group(0);
    const usageOf = async (...args: string[]) => {
      const env = { NODE_OPTIONS: `--import ${PROBE}` };
      const { stdout, stderr } = await lab.lastcall([...args, "--dry-run"], env).exited;
      if (!/team-\d+\/service-/.test(stdout)) throw new Error(`${args[0]} forecast no app:\n${stdout}${stderr}`);
      const [cpuSeconds, rssMiB] = String(/^usage (.*)/m.exec(stderr)?.[1])
        .split(" ")
        .map(Number);
      return { cpuSeconds, rssMiB };
    };
    await trial.startContender();
    await trial.startMeters();
    const refresh = await usageOf("refresh", groups, "--replace-all");
    const rotate = await usageOf("rotate", "--group", groups);
    const cutover = await usageOf("cutover", "--from", groups, "--to", green.name);
    return trial.finish({
      refreshCpuSeconds: refresh.cpuSeconds,
      rotateCpuSeconds: rotate.cpuSeconds,
      cutoverCpuSeconds: cutover.cpuSeconds,
      planRssMiB: Math.max(refresh.rssMiB, rotate.rssMiB, cutover.rssMiB),
    });
  },
};

export const commands: Workload = {
  name: "commands",
  title: "Commands at 5,000 nodes, while a budget blocks 100 drains",
  backgroundNodes: 5000,
  contenders: ["lastcall"],
  capSeconds: 120,
  columns: ["statusSeconds", "whySeconds", "whyNodeSeconds", "helpSeconds"],
  async run(trial) {
    const { lab, stage } = trial;
    const { name, nodes } = await stage.group(trial.sized(100, 2));
    await deal(trial, nodes, 1, nodes.length, { budget: { maxUnavailable: 0 } });
    await trial.startContender();
    lab.cloud.setDesired(name, 0);
    await until(() => nodes.every((node) => isClosed(lab.cluster.nodes.named(node))));
    await stage.untilQuiet();
    await trial.startMeters();
    const aLeavingNode = /ip-10-|i-0/;
    return trial.finish({
      statusSeconds: await secondsToAnswer(lab, ["status"], aLeavingNode),
      whySeconds: await secondsToAnswer(lab, ["why"], aLeavingNode),
      whyNodeSeconds: await secondsToAnswer(lab, ["why", nodes[0]], aLeavingNode),
      helpSeconds: await secondsToAnswer(lab, ["--help"], /Usage/),
    });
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
