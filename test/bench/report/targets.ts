import type { ContenderName } from "../contenders/contender.ts";
import { type Results, summarize } from "../results.ts";
import { format, formatMedian } from "./format.ts";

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

/** Defaults against defaults, and tuned against tuned. */
function againstEachPeer(workload: string, claim: string, times = 1): Target[] {
  return (["kubectl", "nth", "kubectl-tuned", "nth-tuned"] as const).map((peer) => {
    const contender = peer.endsWith("-tuned") ? "lastcall-tuned" : "lastcall";
    return atMost(workload, `${contender} ${claim} ${peer}`, { contender }, { contender: peer, times });
  });
}

const flat = (kind: string, what: string, figure: string) =>
  atMost(
    `${kind}-5000`,
    `${what}: no growth from 500 nodes`,
    { figure },
    { workload: `${kind}-500`, times: GROWTH_ALLOWED },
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
  atMost("one-node", "Within 1.1 times the floor", {}, { figure: "floorSeconds", times: 1.1 }),
  ...againstEachPeer("budget", "4 times faster than", 1 / 4),
  atMost("mass", "lastcall 3 times faster than nth", {}, { contender: "nth", times: 1 / 3 }),
  ...againstEachPeer("mass", "no slower than"),
  atMost("mass", "At most 3.4 Kubernetes calls a pod", { figure: "kubeCallsPerPod" }, 3.4),
  atMost("spot", "All fenced within 2 s", {}, 2),
  atMost("refresh", "At most 1.05 moves a pod", { figure: "movesPerPod" }, 1.05),
  ...againstEachPeer("refresh", "faster than"),
  atMost("fleet-5000", "Peak RSS at most 256 MiB", { figure: "peakRssMiB" }, 256),
  atMost("fleet-5000", "Ready within 10 s", { figure: "readySeconds" }, 10),
  atMost("fleet-5000", "Event loop delay under 100 ms at p99", { figure: "loopP99Ms" }, 100),
  ...["fleet", "cached"].flatMap((kind) => [
    flat(kind, "Kubernetes calls a drained node", "kubeCallsPerNode"),
    flat(kind, "AWS calls a drained node", "awsCallsPerNode"),
    flat(kind, "CPU ms a drained node", "cpuMsPerNode"),
  ]),
  atMost("idle-5000", "Under 1% of a core", { figure: "corePercent" }, 1),
  flat("idle", "AWS calls a minute", "awsCallsPerMinute"),
  atMost("commands", "`status` within 5 s", { figure: "statusSeconds" }, 5),
  atMost("commands", "`why` within 5 s", { figure: "whySeconds" }, 5),
  atMost("commands", "`why NODE` within 5 s", { figure: "whyNodeSeconds" }, 5),
  atMost("commands", "`--help` within 0.3 s", { figure: "helpSeconds" }, 0.3),
  noHookExpires,
];

export const judge = (results: Results) => TARGETS.map((target) => target(results));
