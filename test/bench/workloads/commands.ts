import { CLUSTER_TAG, type Lab } from "../../lab/lab.ts";
import { until } from "../../lab/support/until.ts";
import { deal } from "./drains.ts";
import { count, isClosed, type Workload } from "./workload.ts";

/** A quick failure must not pass for a quick answer, so the output has to hold what was asked for. */
async function secondsToAnswer(lab: Lab, args: string[], expected: RegExp) {
  const startedAtMs = performance.now();
  const { code, stdout, stderr } = await lab.lastcall(args).exited;
  if (!expected.test(stdout)) throw new Error(`lastcall ${args.join(" ")} exited with ${code}:\n${stdout}${stderr}`);
  return (performance.now() - startedAtMs) / 1000;
}

const PROBE = new URL("usage-probe.mjs", import.meta.url);

/** The background's budgets allow no eviction, so each plan has a hold to forecast for every one of its apps. */
export const forecast = (backgroundNodes: number): Workload => ({
  name: `forecast-${backgroundNodes}`,
  title: `Plans that replace ${count(backgroundNodes)} nodes with ${count(12 * backgroundNodes)} pods`,
  backgroundNodes,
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
});

const A_LEAVING_NODE = /ip-10-|i-0/;

/** By figure: the arguments, in which NODE and GROUP are leaving, and what the answer holds. */
export const COMMANDS: Record<string, [args: string, expected: RegExp]> = {
  statusSeconds: ["status", A_LEAVING_NODE],
  whySeconds: ["why", A_LEAVING_NODE],
  whyNodeSeconds: ["why NODE", A_LEAVING_NODE],
  waitSeconds: ["wait GROUP --timeout 1s --quiet-period 0s", /waiting|held|needs|timed out/i],
  historySeconds: ["history", /./],
  releaseSeconds: ["release NODE --dry-run", /app-0/],
  pauseSeconds: ["pause NODE --for 1h --yes", /Paused\./],
  resumeSeconds: ["resume NODE --yes", /Resumed\./],
  doctorSeconds: ["doctor", /rbac/],
  enrollSeconds: ["enroll fleet-0 --dry-run", /fleet-0/],
  growSeconds: ["grow fleet-0=1000 --dry-run", /fleet-0/],
  helpSeconds: ["--help", /Usage/],
};

export const commands = (backgroundNodes: number): Workload => ({
  name: `commands-${backgroundNodes}`,
  title: `Commands at ${count(backgroundNodes)} nodes, while a budget blocks ${backgroundNodes / 50} drains`,
  backgroundNodes,
  contenders: ["lastcall"],
  capSeconds: 120,
  columns: Object.keys(COMMANDS),
  async run(trial) {
    const { lab, stage } = trial;
    const { name, nodes } = await stage.group(trial.sized(backgroundNodes / 50, 2));
    await deal(trial, nodes, 1, nodes.length, { budget: { maxUnavailable: 0 } });
    await trial.startContender();
    lab.cloud.setDesired(name, 0);
    await until(() => nodes.every((node) => isClosed(lab.cluster.nodes.named(node))));
    await stage.untilQuiet();
    await trial.startMeters();
    const figures = {};
    for (const [figure, [args, expected]] of Object.entries(COMMANDS)) {
      const typed = args.replace("NODE", nodes[0]).replace("GROUP", name);
      figures[figure] = await secondsToAnswer(lab, typed.split(" "), expected);
    }
    return trial.finish(figures);
  },
});

export const enrolment = (groups: number): Workload => ({
  name: `enrolment-${groups}`,
  title: `${groups} tagged ASGs get their hooks from a new controller`,
  contenders: ["lastcall"],
  spendsBackground: true,
  capSeconds: 120,
  columns: ["seconds", "awsCalls"],
  async run(trial) {
    const { lab, stage } = trial;
    const tags = { [CLUSTER_TAG]: "owned", "lastcall/enroll": "true" };
    const names: string[] = [];
    while (names.length < trial.sized(groups)) names.push((await stage.group(0, { tags, hooks: [] })).name);
    await trial.startContender({ waitsForQuiet: false });
    await trial.startMeters();
    await trial.race(() => names.every((name) => lab.cloud.group(name).hooks.size > 0));
    return trial.finish({ seconds: trial.running.readySeconds + trial.elapsedSeconds() });
  },
});
