import { type ContenderName, PEERS } from "../contenders/contender.ts";
import { type Results, summarize, type WorkloadResults } from "../results.ts";
import type { Workload } from "../workloads/workload.ts";
import { format, formatMedian, markdownTable } from "./format.ts";

const NAMES: Partial<Record<ContenderName, string>> = {
  kubectl: "`kubectl drain`",
  "kubectl-tuned": "`kubectl drain`, tuned",
  nth: "NTH",
  "nth-tuned": "NTH, tuned",
};

export function bestPeer(results: WorkloadResults = {}) {
  const secondsOf = (peer: ContenderName) => summarize(results[peer], "seconds")?.median ?? Infinity;
  return PEERS.filter((peer) => results[peer]).toSorted((a, b) => secondsOf(a) - secondsOf(b))[0];
}

function rowOf(title: string, results: WorkloadResults, contender: ContenderName) {
  const peer = bestPeer(results);
  const [ours, theirs] = [contender, peer].map((name) => summarize(results[name], "seconds"));
  const floor = summarize(results[contender], "floorSeconds");
  if (!ours || !theirs || !floor) return [];
  const range = (name: ContenderName) => {
    const [fewest, most] = ["lowestAvailabilityPercent", "mostPodsPercent"].map((each) =>
      summarize(results[name], each),
    );
    return `${Math.round(fewest?.min ?? 0)}% to ${Math.round(most?.max ?? 0)}%`;
  };
  const times = (ratio: number) => `${ratio.toFixed(2)}×`;
  return [
    [
      title,
      `${formatMedian(ours)} s`,
      times(ours.median / floor.median),
      `${formatMedian(theirs)} s (${NAMES[peer]})`,
      `${theirs.isLowerBound ? "more than " : ""}${times(theirs.median / ours.median)}`,
      `${range(contender)}; ${range(peer)}`,
    ],
  ];
}

/** Each drain's time beside the fastest peer's, with the worst that any app fared in any run. */
export function headlineTable(workloads: Workload[], results: Results) {
  const rows = workloads
    .filter(({ name }) => name !== "spot")
    .flatMap(({ name, title }) => [
      ...rowOf(title, results[name], "lastcall"),
      ...rowOf("The same, with `--trial-period 0s`", results[name], "lastcall-no-trial"),
      ...rowOf("The same, and `--max-draining 100`, as the peers have", results[name], "lastcall-tuned"),
    ]);
  const head = ["Workload", "lastcall", "Against the floor", "Fastest peer", "lastcall's speed against it"];
  return markdownTable([...head, "Fewest Ready to most pods: lastcall; peer"], rows);
}

const SIZES = [
  ["refresh", "A refresh of 50 nodes"],
  ["idle-500", "500 nodes, idle"],
  ["fleet-500", "100 nodes leave among 500"],
  ["whole-500", "All of 500 nodes are replaced"],
  ["idle-5000", "5,000 nodes, idle"],
  ["fleet-5000", "100 nodes leave among 5,000"],
  ["daemons", "A DaemonSet's pod restarts on a new node, among 5,000"],
  ["waiting", "5,000 instances wait at once"],
];

export function sizingTable(results: Results) {
  const rows = SIZES.flatMap(([name, title]) => {
    const read = (figure: string) => summarize(results[name].lastcall, figure);
    const cores = read("corePercent")
      ? read("corePercent").median / 100
      : read("cpuSeconds")?.median / read("seconds")?.median;
    return read("peakRssMiB") ? [[title, `${format(read("peakRssMiB").max)} MiB`, `${Math.round(1000 * cores)}m`]] : [];
  });
  return markdownTable(["Cluster", "Peak memory", "Average CPU"], rows);
}
