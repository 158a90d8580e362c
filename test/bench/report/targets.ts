import type { ContenderName } from "../contenders/contender.ts";
import { type Results, summarize } from "../results.ts";
import { COMMANDS } from "../workloads/commands.ts";
import { format, formatMedian } from "./format.ts";
import { bestPeer } from "./headline.ts";

type Verdict = "met" | "missed" | "not measured" | "undecided: a run was capped";
export type Judgement = { workload: string; target: string; measured: string; verdict: Verdict };
type Target = (results: Results) => Judgement;

/** What "does not grow" allows for noise between two measurements. */
const GROWTH_ALLOWED = 1.1;

type Source = { workload?: string; contender?: ContenderName; figure?: string };
type Bound = number | (Source & { times?: number });

/** Holds when lastcall's median is at most the bound: a number, or a multiple of another median. */
function atMost(workload: string, target: string, subject: Source, bound: Bound): Target {
  const { contender = "lastcall", figure = "seconds" } = subject;
  return (results) => {
    const read = (source: Source) =>
      summarize(results[source.workload ?? workload]?.[source.contender ?? contender], source.figure ?? figure);
    const ours = read(subject);
    const isFixed = typeof bound === "number";
    const theirs = isFixed ? { median: bound, min: bound, max: bound, isLowerBound: false } : read(bound);
    if (!ours || !theirs) return { workload, target, measured: "", verdict: "not measured" };
    const limit = theirs.median * (isFixed ? 1 : (bound.times ?? 1));
    const isWithin = ours.median <= limit;
    const isUndecided = isWithin ? ours.isLowerBound : theirs.isLowerBound;
    const against = isFixed ? "" : ` against ${formatMedian(theirs)}`;
    const measured = `${formatMedian(ours)}${against}${limit === theirs.median ? "" : `; limit ${format(limit)}`}`;
    return {
      workload,
      target,
      measured,
      verdict: isUndecided ? "undecided: a run was capped" : isWithin ? "met" : "missed",
    };
  };
}

const about = (contender: ContenderName | undefined, target: string) =>
  contender ? `\`${contender}\`: ${target}` : target[0].toUpperCase() + target.slice(1);

const nearFloor = (workload: string, times: number) =>
  atMost(workload, `Within ${times} times the floor`, {}, { figure: "floorSeconds", times });

const aheadOfPeers =
  (workload: string, times: number, contender?: ContenderName): Target =>
  (results) => {
    const bound = { contender: bestPeer(results[workload]) ?? "kubectl", times: 1 / times };
    const pace = times === 1 ? "at least as fast" : `${times} times as fast`;
    return atMost(workload, about(contender, `${pace} as the fastest peer`), { contender }, bound)(results);
  };

const flat = (kind: string, what: string, figure: string) =>
  atMost(
    `${kind}-5000`,
    `${what}: no growth from 500 nodes`,
    { figure },
    { workload: `${kind}-500`, times: GROWTH_ALLOWED },
  );

const linear = (what: string, figure: string) =>
  atMost(
    "planning",
    `At most twice the time for twice the ${what}`,
    { figure },
    { figure: "passMs", times: 2 * GROWTH_ALLOWED },
  );

/** Judged by the worst run, and a run that did not reach every hook proves nothing. */
const noHookExpires: Target = (results) => {
  const entry = results.waiting?.lastcall;
  const [expired, closest] = [summarize(entry, "expired"), summarize(entry, "closestToExpirySeconds")];
  const subject = { workload: "waiting", target: "No hook expires" };
  if (!expired || !closest) return { ...subject, measured: "", verdict: "not measured" };
  const measured = `${expired.max} expired; the closest had ${format(closest.min)} s left`;
  if (expired.max > 0) return { ...subject, measured, verdict: "missed" };
  const isCapped = entry?.samples.some((sample) => sample.isCapped);
  return { ...subject, measured, verdict: isCapped ? "undecided: a run was capped" : "met" };
};

const TARGETS: Target[] = [
  atMost("planning", "A pass under 50 ms", { figure: "passMs" }, 50),
  linear("pods", "twicePodsPassMs"),
  linear("PDBs", "twiceBudgetsPassMs"),
  nearFloor("one-node", 1.1),
  aheadOfPeers("budget", 8),
  nearFloor("stateful", 1.1),
  atMost("spot", "All fenced within 2 s", {}, 2),
  ...(["lastcall-no-trial", "lastcall-tuned"] as const).flatMap((contender) => [
    aheadOfPeers("refresh", 2, contender),
    atMost("refresh", about(contender, "each pod moves once"), { contender, figure: "movesPerPod" }, 1),
  ]),
  aheadOfPeers("refresh-slow", 1),
  atMost("whole-500", "No old node is left", { figure: "nodesLeft" }, 0),
  atMost("whole-500", "Peak RSS at most 256 MiB", { figure: "peakRssMiB" }, 256),
  ...["fleet-500", "fleet-5000"].flatMap((workload) => [nearFloor(workload, 1.25), aheadOfPeers(workload, 2)]),
  nearFloor("old-etcd-500", 1.25),
  nearFloor("old-etcd-5000", 1.25),
  atMost("fleet-5000", "Peak RSS at most 256 MiB", { figure: "peakRssMiB" }, 256),
  atMost("fleet-5000", "Ready within 10 s", { figure: "readySeconds" }, 10),
  atMost("fleet-5000", "Event loop delay under 100 ms at p99", { figure: "loopP99Ms" }, 100),
  flat("fleet", "Kubernetes calls a drained node", "kubeCallsPerNode"),
  flat("fleet", "AWS calls a drained node", "awsCallsPerNode"),
  flat("fleet", "CPU ms a drained node", "cpuMsPerNode"),
  atMost("idle-5000", "Under 1% of a core", { figure: "corePercent" }, 1),
  flat("idle", "AWS calls a minute", "awsCallsPerMinute"),
  ...["refresh", "rotate", "cutover"].map((command) =>
    atMost("forecast-5000", `\`${command} --dry-run\` within 10 s of CPU`, { figure: `${command}CpuSeconds` }, 10),
  ),
  atMost("forecast-5000", "Peak RSS at most 512 MiB", { figure: "planRssMiB" }, 512),
  ...Object.entries(COMMANDS).map(([figure, [args]]) => {
    // Like a plan, `doctor` reads every pod.
    const seconds = { "--help": 0.3, doctor: 10 }[args] ?? 5;
    return atMost("commands-5000", `\`${args}\` within ${seconds} s`, { figure }, seconds);
  }),
  atMost("daemons", "Peak RSS at most 256 MiB", { figure: "peakRssMiB" }, 256),
  noHookExpires,
  atMost("waiting", "Peak RSS at most 320 MiB", { figure: "peakRssMiB" }, 320),
];

export const judge = (results: Results) => TARGETS.map((target) => target(results));
