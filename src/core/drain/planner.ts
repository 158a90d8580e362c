import { marksPatch } from "../marks/patch.ts";
import type { Blocker } from "../model/blockers.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import { nameOf } from "../model/cluster.ts";
import { losesPowerNow } from "../model/notices.ts";
import type { Policy } from "../model/policy.ts";
import { type Ask, inquire } from "../model/queries.ts";
import type { Report, Reporter } from "../model/reports.ts";
import { earliest, formatDuration, formatTime, SECOND_MS } from "../model/time.ts";
import { timingMs } from "../model/timings.ts";
import type { Action } from "./actions.ts";
import { taskNameOf } from "./actions.ts";
import { unrecordedMoves } from "./apps/moves.ts";
import { cordonDueAtMs } from "./cordon.ts";
import { daemonEvictionFrom, daemonEvictionUnderWay } from "./daemon-pods.ts";
import { planEvictions } from "./evict.ts";
import { unlessLifted } from "./exceptions.ts";
import type { Hold } from "./hold.ts";
import { lookupHold, unlessOver, wakeTimesOf } from "./hold.ts";
import { isFenced, isHardFenced } from "./marks.ts";
import type { DrainPlan, Stage } from "./plan.ts";
import { isHeld, markFor, waitIn, workIn } from "./plan.ts";
import type { Phase } from "./record.ts";
import { isTakingPodsBack, recordOf } from "./record.ts";
import { awaitControlPlane, awaitTurnToFence } from "./rules/control-plane.ts";
import { stopDaemons, urgentDaemonStops } from "./rules/daemon-pods.ts";
import { dataHolds } from "./rules/data.ts";
import { endpointHolds } from "./rules/endpoints.ts";
import { ownNodeLast, ownSuccessor, releaseDelay, settle } from "./rules/release.ts";
import { keptOpen, stopOf, stopped } from "./rules/stop.ts";
import { successorHolds, takeBack, takeBackTimesMs } from "./rules/successors.ts";
import { handBacks } from "./rules/surge.ts";
import { connections, deregistration, lastTarget, urgentDeregistration } from "./rules/traffic.ts";
import { movedAppsTrial } from "./rules/trial.ts";
import { volumes } from "./rules/volumes.ts";
import { schedule } from "./schedule.ts";
import { planSoftTaint } from "./soft-taint.ts";
import { drainUnmarkedAtMs, mayReleaseUnmarked } from "./unmarked.ts";
import { workloadOf } from "./verdict.ts";
import type { DepartureView, NodeRule, PlanContext } from "./view.ts";
import { SILENT_TOOLS } from "./view.ts";
import { wantedRecord } from "./wanted-record.ts";

const LONGEST_RELIST_MS = 30 * SECOND_MS;
const LOOK_AGAIN_MS = 10 * SECOND_MS;
/** How long an empty node may take over its last check, at the deadline, before it is retained like any other. */
const LAST_CHECK_MS = 10 * SECOND_MS;

const UNCORDONED_DRAIN: Report = {
  event: "CordonFailed",
  text: "the node cannot be cordoned and time is running out, so its pods are evicted anyway and may land on it again",
};

/** Undefined means that the step is done. */
type Step = (context: PlanContext) => Stage | undefined;

function waitStep(phase: Phase, rule: NodeRule): Step {
  return (context) => {
    const hold = unlessOver(rule(context), context);
    return hold && waitIn(phase, hold);
  };
}

/** A wait for the applications' sake. It gives way to the deadline, and a node that is about to lose power skips it. */
function optionalStep(phase: Phase, rule: NodeRule): Step {
  return waitStep(phase, (context) => {
    const { interruption, deadline } = context.view;
    const hold = losesPowerNow(interruption) ? undefined : rule(context);
    if (hold === undefined || hold.untilMs === "deadline") return hold;
    return { ...hold, untilMs: Math.min(hold.untilMs, deadline?.atMs ?? Infinity) };
  });
}

type Protections = (context: PlanContext) => { hold: Hold; pod?: PodView }[];

function standingHolds(protections: Protections, context: PlanContext): Hold[] {
  return protections(context).flatMap(({ hold, pod }) => unlessLifted(hold, context, pod).hold ?? []);
}

/** A wait that only an exception lifts. */
function protectionStep(phase: Phase, protections: Protections): Step {
  return (context) => {
    const outcomes = protections(context).map(({ hold, pod }) => unlessLifted(hold, context, pod));
    const holds = outcomes.flatMap(({ hold }) => hold ?? []);
    if (holds.length > 0) return { phase, holds, actions: [], recheckAtMs: Infinity };
    for (const { lifted } of outcomes) if (lifted) context.note(lifted);
    return undefined;
  };
}

/** A node's way out, once it is fenced. */
const STEPS: readonly Step[] = [
  takeBack,
  waitStep("queue", stopped),
  queue,
  optionalStep("queue", currentPods),
  optionalStep("queue", lastTarget),
  optionalStep("queue", currentApps),
  beginDrain,
  optionalStep("traffic", deregistration),
  planEvictions,
  optionalStep("detach", connections),
  optionalStep("detach", volumes),
  awaitControlPlane,
  protectionStep("detach", dataHolds),
  protectionStep("detach", successorHolds),
  protectionStep("detach", endpointHolds),
  optionalStep("detach", movedAppsTrial),
  hardenFence,
  optionalStep("verify", releaseDelay),
  optionalStep("verify", ownSuccessor),
  waitStep("verify", ownNodeLast),
  stopDaemons("endpoint"),
  // A pod that is bound late needs its logs shipped, and DNS and the network in order to stop.
  waitStep("verify", settle),
  stopDaemons("collector"),
  stopDaemons("system"),
];

/** What to do about one leaving instance, now, and what has to be read in order to say more. */
export function planDrain(known: DepartureView, policy: Policy, nowMs: number): DrainPlan {
  const hopeful = planOnce(known, policy, nowMs);
  if (!isHeld(hopeful, nowMs)) return { ...hopeful, isHeld: false };
  // No pod may go for the sake of a removal that is not in sight. It then waits for room, which must not undo the finding.
  const plan = planOnce({ ...known, isHeld: true }, policy, nowMs);
  const wakeAtMs = Math.min(hopeful.wakeAtMs, plan.wakeAtMs);
  return { ...plan, isHeld: true, needs: [...hopeful.needs, ...plan.needs], wakeAtMs };
}

function planOnce(known: DepartureView, policy: Policy, nowMs: number): Omit<DrainPlan, "isHeld"> {
  const inquiry = inquire(known.answers);
  const notes: Report[] = [];
  const note = (report: Report): void => void notes.push(report);
  const awaitAnswer = (subject: string, pod?: PodView): Hold => {
    // One read often leads to the next, and their waits must not add up.
    const sinceMs = (pod && known.heldSinceMs("lookup", pod)) ?? nowMs;
    return lookupHold(subject, pod, Math.min(inquiry.givesUpAtMs(), sinceMs + timingMs("lookup", policy)));
  };
  const tools = { ...inquiry, policy, nowMs, note, awaitAnswer };
  const view = retainingLocalData(known, tools);
  const { phase, holds, actions, recheckAtMs } = stageOf(view, tools);
  // Begun now, the scan overlaps the fence.
  if (phase === "fence") inquiry.prefetch("balancers");

  const { node, deadline } = view;
  const { softTaint, wakeAtMs: hardenAtMs } = planSoftTaint(view, inquiry.ask, policy, nowMs);
  const planned = [...actions, ...holds.flatMap(({ action }) => action ?? [])];
  const stopsDaemons =
    planned.some(({ kind }) => kind === "evict-daemon") || holds.some(({ blocker }) => blocker.kind === "daemon-pod");
  const daemonEviction =
    daemonEvictionUnderWay(node, nowMs) ?? (stopsDaemons ? daemonEvictionFrom(nowMs, view.pods ?? []) : undefined);
  const record =
    node && wantedRecord(view, node, { phase, ask: inquiry.ask, softTaint, daemonEviction }, policy, nowMs);
  const cordonAtMs = record ? cordonDueAtMs(view, record, holds, nowMs) : Infinity;
  const patch = record && marksPatch(node, { drain: { ...record, cordons: nowMs >= cordonAtMs } });
  const marks: Action[] =
    node && patch && !planned.some(({ kind }) => kind === "reopen") ? [{ kind: "mark", node, patch }] : [];
  const deadlinesMs = deadline ? [deadline.atMs, deadline.atMs + LAST_CHECK_MS, deadline.hardAtMs] : [];
  const timesMs = [
    recheckAtMs,
    hardenAtMs,
    cordonAtMs,
    drainUnmarkedAtMs(view, nowMs),
    ...holds.flatMap(wakeTimesOf),
    ...deadlinesMs,
  ];
  return {
    phase,
    holds,
    notes,
    needs: inquiry.needs(),
    actions: [...marks, ...planned],
    wakeAtMs: earliest(timesMs.filter((atMs) => atMs > nowMs)),
  };
}

type Tools = Omit<PlanContext, "view">;

function contextOf(view: DepartureView, node: NodeView, tools: Tools): PlanContext {
  const isUnmarked = tools.nowMs >= drainUnmarkedAtMs(view, tools.nowMs);
  const drainStartedAtMs = recordOf(node)?.drainStartedAt ?? (isUnmarked ? view.unwritableSinceMs : undefined);
  const workload = workloadOf(view, tools.nowMs) ?? [];
  return { ...tools, view: { ...view, node, pods: view.pods ?? [], workload, drainStartedAtMs } };
}

/** For a question to one of the rules, outside any plan. */
export function contextToAsk(view: DepartureView, ask: Ask, policy: Policy, nowMs: number): PlanContext | undefined {
  return view.node && contextOf(view, view.node, { ...SILENT_TOOLS, ask, policy, nowMs });
}

/** A node that has local data, or may have, is abandoned at its deadline if its ASG would then keep it. */
function retainingLocalData(view: DepartureView, tools: Tools): DepartureView {
  const { node, pods, deadline } = view;
  if (node === undefined || !deadline?.mayRetain || deadline.retains) return view;
  const retaining = { ...view, deadline: { ...deadline, retains: true } };
  const holds = standingHolds(dataHolds, contextOf(retaining, node, tools));
  if (holds.some(({ blocker }) => blocker.kind === "local-data" || blocker.advice)) return retaining;
  // A read that has yet to fail, such as a new leader's first, gets all the time that AWS leaves.
  const atMs = deadline.hardAtMs + LAST_CHECK_MS;
  return pods === undefined || holds.length > 0 ? { ...view, deadline: { ...retaining.deadline, atMs } } : view;
}

function stageOf(view: DepartureView, tools: Tools): Stage {
  const { node, pods } = view;
  const { nowMs } = tools;
  const workload = workloadOf(view, nowMs);
  for (const pod of workload ?? []) warnOfLongGrace(pod, view, tools.note);
  const early = retain(view, workload?.length === 0, nowMs) ?? keptOpen(view, nowMs) ?? schedule(view, nowMs);
  if (early !== undefined) return early;
  if (node === undefined) return withoutNode(view, nowMs);
  const context = contextOf(view, node, tools);
  const open = (isTakingPodsBack(node) ? takeBack(context) : undefined) ?? awaitTurnToFence(context);
  if (open !== undefined) return open;
  if (!isFenced(node) && nowMs < drainUnmarkedAtMs(view, nowMs)) return markFor("fence");
  if (!isFenced(node)) tools.note(UNCORDONED_DRAIN);
  // Not even the deadline releases a node whose pods are unknown. AWS's own timeout ends this wait.
  if (pods === undefined || workload === undefined)
    return waitIn("queue", lookupHold("its pods", undefined, "deadline"));

  const stage =
    STEPS.values()
      .map((step) => step(context))
      .find(Boolean) ?? finish(view);
  const surges = handBacks(context, stopOf(view, nowMs) !== undefined);
  const daemons = urgentDaemonStops(context);
  const inHand = new Set(stage.holds.flatMap(({ action }) => (action ? taskNameOf(action) : [])));
  const daemonActions = daemons.actions.filter((action) => !inHand.has(taskNameOf(action)));
  // Local data is told of at once, whatever else the node waits for, since its refresh has to be suspended.
  const told = new Set(stage.holds.map(({ blocker }) => blocker.text));
  const data = standingHolds(dataHolds, context).filter(
    ({ blocker: { app, pod, text } }) => app && !told.has(text) && !(pod && stage.phase === "evict"),
  );
  return {
    ...stage,
    holds: [...stage.holds, ...data],
    actions: [...urgentDeregistration(context), ...daemonActions, ...surges.actions, ...stage.actions],
    recheckAtMs: earliest(
      [stage.recheckAtMs, daemons.recheckAtMs, surges.recheckAtMs, ...takeBackTimesMs(context)].filter(
        (ms) => ms > nowMs,
      ),
    ),
  };
}

function warnOfLongGrace(pod: PodView, { deadline, cause }: DepartureView, note: Reporter): void {
  if (deadline === undefined || pod.graceMs <= deadline.windowMs || cause === "stopped") return;
  const grace = `pod ${nameOf(pod)} has a grace period of ${formatDuration(pod.graceMs)}`;
  const text = `${grace}, which does not fit before the deadline at ${formatTime(deadline.atMs)}`;
  note({ event: "GraceTooLong", text, pod: nameOf(pod) });
}

/** Needs nothing from Kubernetes: keeping an instance is safe whatever is on it. */
function retain({ deadline }: DepartureView, looksEmpty: boolean, nowMs: number): Stage | undefined {
  if (!deadline?.retains || nowMs < deadline.atMs + (looksEmpty ? LAST_CHECK_MS : 0)) return undefined;
  return workIn("release", { kind: "abandon" });
}

function withoutNode({ unidentified, deadline }: DepartureView, nowMs: number): Stage {
  const action: Action = { kind: "release-if-no-node" };
  if (unidentified === undefined) return workIn("verify", action);
  const recheckAtMs = Math.min(deadline?.atMs ?? Infinity, unidentified.atMs + LOOK_AGAIN_MS);
  const blocker: Blocker = { kind: "unidentified-node", text: unidentified.doubt };
  return waitIn("verify", { blocker, untilMs: "deadline", ...(nowMs < recheckAtMs ? { recheckAtMs } : { action }) });
}

const UNDECIDED: Hold = {
  blocker: { kind: "slot", text: "it is waiting for a place in the drain queue" },
  untilMs: "deadline",
};

/** The drain queue ends its own waits, since the next one may follow. */
function queue({ view: { admission = UNDECIDED, drainStartedAtMs } }: PlanContext): Stage | undefined {
  return drainStartedAtMs !== undefined || admission === "admitted" ? undefined : waitIn("queue", admission);
}

/** A queued node's pods are listed only now and then, and one that was starting then may be serving by now. */
function currentPods({ view, nowMs }: PlanContext): Hold | undefined {
  return view.arePodsStale
    ? lookupHold("its pods", undefined, (view.admittedAtMs ?? nowMs) + LONGEST_RELIST_MS)
    : undefined;
}

/** The patch that begins the drain records its apps, which saves a second one. */
function currentApps({ view, nowMs, ask }: PlanContext): Hold | undefined {
  return view.drainStartedAtMs === undefined && unrecordedMoves(view, true, ask).includes("pending")
    ? lookupHold("its pods' workloads", undefined, (view.admittedAtMs ?? nowMs) + LONGEST_RELIST_MS)
    : undefined;
}

function beginDrain({ view }: PlanContext): Stage | undefined {
  return view.drainStartedAtMs === undefined ? markFor("traffic") : undefined;
}

function hardenFence({ view, nowMs }: PlanContext): Stage | undefined {
  return isHardFenced(view.node) || mayReleaseUnmarked(view, nowMs) ? undefined : markFor("verify");
}

function finish({ cause, verifiedEmpty, replaceable, interruption }: DepartureView): Stage {
  if (cause === "hook") return workIn("release", { kind: "verify-and-release" });
  if (!verifiedEmpty) return workIn("verify", { kind: "verify" });
  const isOursToEnd = cause !== "request" && !losesPowerNow(interruption) && replaceable !== "no";
  return isOursToEnd ? workIn("drained", { kind: "replace" }) : markFor("drained");
}
