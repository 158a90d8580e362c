import { RACERS } from "../contenders/contender.ts";
import { type Entry, type Results, summarize, type WorkloadResults } from "../results.ts";
import { COMMANDS } from "../workloads/commands.ts";
import type { Workload } from "../workloads/workload.ts";
import { format, formatMedian, markdownTable } from "./format.ts";
import { type Judgement, judge } from "./targets.ts";

const LABELS: Record<string, string> = {
  seconds: "Time, s",
  floorSeconds: "Floor, s",
  released: "Nodes released",
  fenced: "Nodes fenced",
  podsLeft: "Pods left at the end",
  cutOff: "Pods cut off, all runs",
  lowestAvailabilityPercent: "Fewest Ready of any app, %",
  mostPodsPercent: "Most pods of any app, %",
  movesPerPod: "Moves a pod",
  kubeCallsPerPod: "Kubernetes calls a pod",
  kubeCallsPerNode: "Kubernetes calls a node",
  awsCallsPerNode: "AWS calls a node",
  cpuMsPerNode: "CPU a node, ms",
  cpuSeconds: "Drainer's CPU, s",
  planeCpuSeconds: "Control plane's CPU, s",
  storeCpuSeconds: "Of that, etcd and the API server, s",
  listingSeconds: "Time with a consistent pod list under way, s",
  standInCpuSeconds: "Stand-ins' CPU, s",
  cpuSharePercent: "Drainer's share of CPU, %",
  peakRssMiB: "Peak RSS, MiB",
  readySeconds: "Ready after, s",
  loopP99Ms: "Event loop delay at p99, ms",
  corePercent: "Share of a core, %",
  awsCallsPerMinute: "AWS calls a minute",
  kubeCallsPerMinute: "Kubernetes calls a minute",
  awsCalls: "AWS calls",
  ...Object.fromEntries(Object.entries(COMMANDS).map(([figure, [args]]) => [figure, `\`${args}\`, s`])),
  refreshCpuSeconds: "`refresh --dry-run`, CPU s",
  rotateCpuSeconds: "`rotate --dry-run`, CPU s",
  cutoverCpuSeconds: "`cutover --dry-run`, CPU s",
  planRssMiB: "Peak RSS of the three, MiB",
  expired: "Hooks expired",
  closestToExpirySeconds: "Least time left on a hook, s",
  throttled: "Calls throttled",
  failedLaunches: "Launches that failed",
  passMs: "One pass, ms",
  twicePodsPassMs: "With twice the pods, ms",
  twiceBudgetsPassMs: "With twice the PDBs, ms",
};

function cell(entry: Entry | undefined, figure: string) {
  const summary = summarize(entry, figure);
  if (!entry || !summary) return "-";
  // A median would hide the one run that lost a pod.
  if (figure === "cutOff") return format(entry.samples.reduce((sum, { figures }) => sum + figures.cutOff, 0));
  const [min, max] = [format(summary.min), format(summary.max)];
  return `${formatMedian(summary)}${min === max ? "" : ` (${min} to ${max})`}`;
}

function runsCell(entry: Entry | undefined) {
  if (!entry) return "left out";
  const capped = entry.samples.filter(({ isCapped }) => isCapped).length;
  return `${entry.samples.length}${capped ? ` (${capped} capped)` : ""}`;
}

export function workloadTable({ name, title, columns, contenders }: Workload, results: WorkloadResults) {
  const names = contenders ?? RACERS;
  const rows = columns.map((figure) => [LABELS[figure], ...names.map((each) => cell(results[each], figure))]);
  const table = markdownTable(["", ...names], [...rows, ["Runs", ...names.map((each) => runsCell(results[each]))]]);
  const settings = Object.values(results).map(({ setting }) => setting);
  const notes = new Set(
    settings.map(
      ({ hardware, versions, scale }) => `${hardware}; ${versions}${scale === 1 ? "" : `; AT SCALE ${scale}`}.`,
    ),
  );

  return `### ${title} (\`${name}\`)\n\n${settings.length ? `${table}\n\n${[...notes].join(" ")}` : "Not measured."}`;
}

export function targetTable(workloads: Workload[], results: Results, isShown = (_: Judgement) => true) {
  const rows = judge(results)
    .filter(isShown)
    .filter(({ workload }) => workloads.some(({ name }) => name === workload))
    .map(({ workload, target, measured, verdict }) => [`\`${workload}\``, target, measured, verdict]);
  return markdownTable(["Workload", "Target", "Measured", "Verdict"], rows);
}
