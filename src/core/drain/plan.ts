import type { Blocker } from "../blockers.ts";
import type { NodeView } from "../cluster.ts";
import { ownerKeyOf } from "../displacement.ts";
import type { Policy } from "../policy.ts";
import type { Report, Reporter } from "../reports.ts";
import { earliest, formatDuration, SECOND_MS } from "../time.ts";
import { losesPowerNow } from "./deadline.ts";
import { planEvictions } from "./evict.ts";
import { DRAIN_IN_PLACE_LEAD_MS, MAINTENANCE_LEAD_MS } from "./interruptions.ts";
import { isFenced, markPatch } from "./marks.ts";
import { type DepartureRecord, type Phase, recordOf } from "./record.ts";
import { connections, traffic, urgentDeregistration } from "./traffic.ts";
import { isOwnPod, isWorkload, verdictFor } from "./verdict.ts";
import { type DepartureView, type DrainView, type Plan, planOf } from "./view.ts";
import { volumes } from "./volumes.ts";

const LOOK_AGAIN_MS = 10 * SECOND_MS;
/** How long an empty node may take over its last check, at the deadline, before it is retained like any other. */
const LAST_CHECK_MS = 10 * SECOND_MS;

/** Undefined means that the step is done. */
type Step = (view: DrainView, policy: Policy, nowMs: number, note: Reporter) => Plan | undefined;

/** A node's way out, once it is fenced. */
const STEPS: readonly Step[] = [queue, traffic, planEvictions, connections, volumes, settle, releaseDelay, ownNodeLast];

/** What to do about one leaving instance, now. */
export function planDeparture(view: DepartureView, policy: Policy, nowMs: number): Plan {
  const plan = nextStep(view, policy, nowMs);
  const { node, deadline } = view;
  const patch = node && markPatch(node, wantedRecord(view, node, plan.phase, nowMs));
  const deadlinesMs = deadline ? [deadline.atMs, deadline.atMs + LAST_CHECK_MS, deadline.hardAtMs] : [];
  return {
    ...plan,
    actions: node && patch ? [{ kind: "mark", node, patch }, ...plan.actions] : plan.actions,
    wakeAtMs: earliest([plan.wakeAtMs, ...deadlinesMs.filter((atMs) => atMs > nowMs)]),
  };
}

function nextStep(view: DepartureView, policy: Policy, nowMs: number): Plan {
  const { node, pods } = view;
  const workload = node && pods?.filter((pod) => verdictFor(pod, { ...view, node }, nowMs) === "workload");
  const early = retain(view, workload?.length === 0, nowMs) ?? schedule(view, nowMs);
  if (early !== undefined) return early;
  if (node === undefined) return withoutNode(view, nowMs);
  if (!isFenced(node)) return planOf("fence");
  if (pods === undefined || workload === undefined) return planOf("queue");
  const draining = { ...view, node, pods, workload, drainStartedAtMs: recordOf(node)?.drainStartedAt };
  const notes: Report[] = [];
  const plan =
    STEPS.values()
      .map((step) => step(draining, policy, nowMs, (report) => notes.push(report)))
      .find(Boolean) ?? finish(view);
  return { ...plan, actions: [...urgentDeregistration(draining), ...plan.actions], notes: [...notes, ...plan.notes] };
}

/** Needs nothing from Kubernetes: keeping an instance is safe whatever is on it. */
function retain({ deadline }: DepartureView, looksEmpty: boolean, nowMs: number): Plan | undefined {
  if (!deadline?.retains || nowMs < deadline.atMs + (looksEmpty ? LAST_CHECK_MS : 0)) return undefined;
  return planOf("release", { actions: [{ kind: "abandon" }] });
}

/** Maintenance and rebalancing leave time. Where a hook can cover the drain, have the group replace the instance. */
function schedule(view: DepartureView, nowMs: number): Plan | undefined {
  const { interruption } = view;
  if (view.cause === "hook" || view.cause === "request" || !interruption || losesPowerNow(interruption))
    return undefined;
  const dateMs = interruption.kind === "maintenance" ? interruption.atMs : Infinity;
  const dueAtMs = dateMs - MAINTENANCE_LEAD_MS;
  const isDue = view.hasReplacementTurn || nowMs >= dueAtMs;
  const hasBegun = view.node !== undefined && recordOf(view.node)?.fencedAt !== undefined;
  if (!isDue && !hasBegun) return planOf("scheduled", { wakeAtMs: dueAtMs });
  const wakeAtMs = dateMs - DRAIN_IN_PLACE_LEAD_MS;
  if (view.replaceable !== "with-hook" || nowMs >= wakeAtMs) return undefined;
  return planOf("scheduled", { actions: [{ kind: "replace" }], wakeAtMs });
}

function withoutNode({ unidentified, deadline }: DepartureView, nowMs: number): Plan {
  const lookAtMs = Math.min(deadline?.atMs ?? Infinity, (unidentified?.atMs ?? -Infinity) + LOOK_AGAIN_MS);
  const blockers: Blocker[] = unidentified ? [{ kind: "unidentified-node", text: unidentified.doubt }] : [];
  return planOf(
    "verify",
    nowMs < lookAtMs ? { blockers, wakeAtMs: lookAtMs } : { blockers, actions: [{ kind: "release-if-no-node" }] },
  );
}

function queue({ admission, drainStartedAtMs }: DrainView): Plan | undefined {
  if (drainStartedAtMs !== undefined || admission === "admitted") return undefined;
  return planOf("queue", { blockers: admission ? [admission] : [] });
}

/** The scheduler may yet bind a pod that it placed before it saw the fence. Not even the deadline skips this. */
function settle({ fenceSeenAtMs }: DrainView, { settleMs }: Policy, nowMs: number): Plan | undefined {
  const wakeAtMs = (fenceSeenAtMs ?? nowMs) + settleMs;
  if (nowMs >= wakeAtMs) return undefined;
  const text = `the fence has stood for less than ${formatDuration(settleMs)}`;
  return planOf("verify", { wakeAtMs, blockers: [{ kind: "settle", text }] });
}

function releaseDelay(view: DrainView, { releaseDelayMs }: Policy, nowMs: number): Plan | undefined {
  const wakeAtMs = Math.min((view.emptySinceMs ?? nowMs) + releaseDelayMs, view.deadline?.atMs ?? Infinity);
  if (nowMs >= wakeAtMs || view.cause !== "hook" || losesPowerNow(view.interruption)) return undefined;
  const text = `the node is empty, and DaemonSets get ${formatDuration(releaseDelayMs)} to flush`;
  return planOf("verify", { wakeAtMs, blockers: [{ kind: "release-delay", text }] });
}

function ownNodeLast(view: DrainView, _: Policy, nowMs: number): Plan | undefined {
  const isOwn = view.pods.some((pod) => isOwnPod(pod, view.ownPod));
  if (!isOwn || !view.othersWaiting || view.cause !== "hook") return undefined;
  if (nowMs >= (view.deadline?.atMs ?? Infinity)) return undefined;
  const text = "lastcall's last replica runs here, and other instances still need it";
  return planOf("verify", { blockers: [{ kind: "own-node", text }] });
}

function finish({ cause, verifiedEmpty, replaceable, interruption }: DepartureView): Plan {
  if (cause === "hook") return planOf("release", { actions: [{ kind: "verify-and-release" }] });
  if (!verifiedEmpty) return planOf("verify", { actions: [{ kind: "verify" }] });
  const isOursToEnd = cause !== "request" && !losesPowerNow(interruption) && replaceable !== "no";
  return planOf("drained", { actions: isOursToEnd ? [{ kind: "replace" }] : [] });
}

function wantedRecord(
  view: DepartureView,
  node: NodeView,
  phase: Phase,
  nowMs: number,
): Omit<DepartureRecord, "marks"> {
  const stored = recordOf(node);
  const { instanceId, cause, interruption, admission } = view;
  const isHeld = typeof admission === "object" && admission.kind === "failed-join";
  return {
    v: 1,
    instanceId,
    cause,
    hookOpenedAt: view.hookOpenedAtMs,
    interruption: interruption && { kind: interruption.kind, at: interruption.atMs },
    fencedAt: stored?.fencedAt ?? (phase === "scheduled" ? undefined : nowMs),
    drainStartedAt: stored?.drainStartedAt ?? (phase === "traffic" ? nowMs : undefined),
    displaces: stored?.displaces ?? (phase === "traffic" ? displacedOwners(view) : undefined),
    connectionsEndAt: view.connectionsEndAtMs || undefined,
    deregistered: view.deregistered,
    heldForRoom: stored?.heldForRoom ?? (isHeld || undefined),
    progress: view.progress,
  };
}

function displacedOwners({ pods = [] }: DepartureView): string[] {
  return [...new Set(pods.filter(isWorkload).flatMap((pod) => ownerKeyOf(pod) ?? []))];
}
