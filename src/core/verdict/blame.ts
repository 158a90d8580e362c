/** Whether the new nodes are at fault: the same revision fails there, and is healthy on the old ones. */

import type { App } from "../drain/apps/app.ts";
import { appOf, appOwnedBy, appText, asOwner } from "../drain/apps/app.ts";
import { targetStateOf } from "../drain/apps/target-gates.ts";
import { ownerOf } from "../drain/surge-record.ts";
import { isWorkload } from "../drain/verdict.ts";
import { type NodeView, nameOf, type Owner, type PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { timingMs } from "../model/timings.ts";
import { hasStarted } from "../scheduling/usable.ts";
import { hasLasted } from "./app-trial.ts";
import type { FailedWorkload } from "./brake.ts";
import type { Evidence } from "./evidence.ts";
import { revisionOf } from "./evidence.ts";
import type { MisfitFacts } from "./misfit.ts";
import { looksDifferent, misfitOfBuild } from "./misfit.ts";
import { hasFailedLate, isInDoubt, isSteady, startOf, troubleOf, usualStartMs } from "./trouble.ts";

export interface AppRef {
  namespace: string;
  owner: Owner;
}

export interface BlameFacts {
  /** The new nodes whose pods are all read. */
  sample: readonly NodeView[];
  /** The apps whose pods are read, wherever they are. */
  apps: readonly AppRef[];
  /** Another rollout's new nodes are neither, and say nothing about the pods. */
  ageOf(nodeName: string | undefined): "new" | "old" | undefined;
  /** From the old nodes that have begun to drain. */
  evidenceOf(revision: string): Evidence | undefined;
  /** A pod that failed before the rollout began, or that it did not move, may be none of its business. */
  isJudged(pod: PodView): boolean;
  /** By owner uid, since when an app has had failing pods on the new nodes and none that lasted. */
  troubledSinceMs: ReadonlyMap<string, number>;
  /** Undefined where the new nodes are not meant to be like the old ones. */
  fit: MisfitFacts | undefined;
  /** Some of the old nodes that are still there. */
  remaining: readonly NodeView[];
}

export interface Blame {
  failed: FailedWorkload[];
  doubted: FailedWorkload[];
  /** The uids of the owners of which a pod has been Ready on a new node for the trial period. */
  lasted: Set<string>;
  /** Those of the sample. */
  pods: PodView[];
  /** Some pod is still starting, or has yet to be read. */
  isSettling: boolean;
  wakeAtMs: number;
}

interface Context extends BlameFacts {
  ask: Ask;
  policy: Policy;
  nowMs: number;
}

interface Finding {
  pod: PodView;
  app: App;
  symptom: string;
  doubtedAtMs: number;
  provenAtMs: number;
  more: Pick<FailedWorkload, "startSeconds" | "failingBefore" | "doesNotFit">;
}

const WATCHED_AT_EACH_END = 5;
export const SAMPLE_TURN_MS = 30 * SECOND_MS;

/** The oldest nodes show slow failures, and the newest have the pods just moved. Those in between take turns. */
export function sampleOf(nodes: readonly NodeView[], nowMs: number): NodeView[] {
  const started = nodes.filter(hasStarted).sort((a, b) => a.createdAtMs - b.createdAtMs);
  const between = started.slice(WATCHED_AT_EACH_END, -WATCHED_AT_EACH_END);
  const turn = Math.floor(nowMs / SAMPLE_TURN_MS) % Math.ceil(between.length / WATCHED_AT_EACH_END || 1);
  const theirTurn = between.slice(turn * WATCHED_AT_EACH_END, (turn + 1) * WATCHED_AT_EACH_END);
  return [...new Set([...started.slice(0, WATCHED_AT_EACH_END), ...theirTurn, ...started.slice(-WATCHED_AT_EACH_END)])];
}

function failureOf(pod: PodView, app: App, context: Context): Finding | undefined {
  const { ageOf, evidenceOf, troubledSinceMs, policy, nowMs } = context;
  const revision = revisionOf(pod);
  const siblings = app.pods.filter((other) => !other.stopping && revisionOf(other) === revision);
  const { new: onNew = [], old: onOld = [] } = Object.groupBy(siblings, ({ nodeName }) => ageOf(nodeName) ?? "neither");
  if (onNew.some((other) => isSteady(other, policy, nowMs))) return undefined;

  const before = evidenceOf(revision);
  const elsewhere = app.pods.filter(({ nodeName }) => ageOf(nodeName) !== "new");
  const usualMs = Math.max(usualStartMs(elsewhere), before?.startMs ?? 0);
  const trouble = troubleOf(pod, policy, nowMs, usualMs);
  const failing = (pods: readonly PodView[], atMs: number): number =>
    pods.filter((other) => isInDoubt(other, policy, atMs, usualMs)).length;
  // The pods that are still on the old nodes are the better witnesses, since whatever they all depend on may have failed.
  const remembered = hasFailedLate(pod, policy, nowMs) ? 0 : (before?.ready ?? 0);
  const healthy = onOld.length > 0 ? onOld.filter(({ ready }) => ready).length : remembered;
  const broken = failing(onOld, nowMs) + (before?.broken ?? 0);
  if (trouble === undefined || healthy <= broken) return undefined;
  if (nowMs >= trouble.doubtedAtMs && failing(onNew, nowMs) <= broken) return undefined;
  // The old pods were registered long ago, so their health is no sign that the controller works. No check has failed yet.
  if (targetStateOf(pod) === "unchecked")
    return { pod, app, symptom: trouble.symptom, doubtedAtMs: Infinity, provenAtMs: Infinity, more: {} };
  // A pod that fails its probe every half minute is never down for long.
  const sinceMs = Math.max(troubledSinceMs.get(ownerOf(pod)?.uid ?? "") ?? Infinity, startOf(pod) + 2 * usualMs);
  const provenAtMs = Math.min(trouble.provenAtMs, pod.ready ? Infinity : sinceMs + timingMs("slowStart", policy));
  return {
    pod,
    app,
    ...trouble,
    provenAtMs,
    more: { startSeconds: Math.round(usualMs / SECOND_MS), failingBefore: broken || undefined },
  };
}

/** A label may come from an agent that needs minutes to start. */
function misfitIn(app: App, { owner }: AppRef, { fit, policy }: Context): Finding | undefined {
  const pod = app.pods.find((each) => !each.stopping && ownerOf(each)?.uid === owner.uid);
  const symptom = pod && fit && misfitOfBuild(pod, fit);
  if (!symptom) return undefined;
  const provenAtMs = earliest(fit.fresh.map((node) => node.readyChangedAtMs)) + timingMs("slowStart", policy);
  return { pod, app, symptom, doubtedAtMs: 0, provenAtMs, more: { doesNotFit: true } };
}

/** Such an app would otherwise show only when its turn came, and have no old node but its own by then. */
function misfitsAhead({ fit, remaining, ask }: Context): AppRef[] {
  if (fit === undefined || !looksDifferent(fit)) return [];
  const lists = remaining.map(({ name }) => ask("pods", { on: "node", nodeName: name }));
  return lists
    .flatMap((list) => (typeof list === "string" ? [] : list))
    .flatMap((pod) => {
      const owner = isWorkload(pod) && !pod.runsToCompletion ? ownerOf(pod) : undefined;
      return owner && misfitOfBuild(pod, fit) ? { namespace: pod.namespace, owner } : [];
    });
}

export function blameOf(facts: BlameFacts, ask: Ask, policy: Policy, nowMs: number): Blame {
  const context = { ...facts, ask, policy, nowMs };
  const lists = facts.sample.map(({ name }) => ask("pods", { on: "node", nodeName: name }));
  const sampled = lists.flatMap((list) => (typeof list === "string" ? [] : list));
  const refs = new Map([...facts.apps, ...misfitsAhead(context)].map((ref) => [ref.owner.uid, ref]));
  const apps = [...refs.values()].flatMap((ref) => {
    const app = appOwnedBy(ref.namespace, ref.owner, ask);
    return typeof app === "string" ? [] : { ref, app };
  });
  const moved = apps.flatMap(({ app }) => app.pods.filter(({ nodeName }) => facts.ageOf(nodeName) === "new"));
  // Two watches can disagree for a moment. The one that is kept whatever is found comes last, and counts.
  const pods = new Map([...moved, ...sampled].map((pod) => [pod.uid, pod]));

  const findings = apps.flatMap(({ ref, app }) => misfitIn(app, ref, context) ?? []);
  const lasted = new Set<string>();
  const timesMs: number[] = [];
  let isSettling = lists.includes("pending");
  for (const pod of pods.values()) {
    const owner = ownerOf(pod);
    if (owner === undefined || pod.mirror || pod.runsToCompletion) continue;
    if (hasLasted(pod, policy, nowMs)) lasted.add(owner.uid);
    const { readyChangedAtMs, lastRun } = pod;
    const confirmMs = timingMs("confirmation", policy);
    timesMs.push(
      readyChangedAtMs + policy.trialPeriodMs,
      readyChangedAtMs + confirmMs,
      (lastRun?.endedAtMs ?? 0) + confirmMs,
    );
    // Most pods turn Ready, and their apps need never be read.
    const suspectedAtMs = troubleOf(pod, policy, nowMs, 0)?.doubtedAtMs ?? Infinity;
    timesMs.push(suspectedAtMs);
    const app = nowMs >= suspectedAtMs && facts.isJudged(pod) ? appOf(pod, ask) : undefined;
    const failure = typeof app === "object" ? failureOf(pod, app, context) : undefined;
    isSettling ||= (nowMs < suspectedAtMs && suspectedAtMs < Infinity) || app === "pending" || failure !== undefined;
    if (failure) findings.push(failure);
  }

  const failed = new Map<string, FailedWorkload>();
  const doubted = new Map<string, FailedWorkload>();
  for (const { pod, app, symptom, doubtedAtMs, provenAtMs, more } of findings) {
    const owner = ownerOf(pod);
    timesMs.push(doubtedAtMs, provenAtMs);
    if (owner === undefined || nowMs < doubtedAtMs) continue;
    const deployment = app.deployment && asOwner(app);
    const workload = {
      namespace: pod.namespace,
      owner,
      deployment,
      name: appText(app),
      symptom,
      pod: nameOf(pod),
      ...more,
    };
    if (nowMs >= provenAtMs) failed.set(owner.uid, workload);
    else if (!doubted.has(owner.uid)) doubted.set(owner.uid, workload);
  }
  return {
    ...{ failed: [...failed.values()], doubted: [...doubted.values()], lasted, isSettling, pods: sampled },
    wakeAtMs: earliest(timesMs.filter((atMs) => atMs > nowMs)),
  };
}
