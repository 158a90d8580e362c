import type { Action } from "../../core/drain/actions.ts";
import { taskNameOf } from "../../core/drain/actions.ts";
import { groupWarnings } from "../../core/drain/annotations.ts";
import { mayHaveOperator } from "../../core/drain/cordon.ts";
import { daemonEvictionUnderWay } from "../../core/drain/daemon-pods.ts";
import { cappedWait } from "../../core/drain/hold.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { NOTHING_OBSERVED, observe } from "../../core/drain/observations.ts";
import type { DrainPlan } from "../../core/drain/plan.ts";
import { planDrain } from "../../core/drain/planner.ts";
import type { QueueEntry } from "../../core/drain/queue.ts";
import { isAwaitingReplicas, queueEntryOf } from "../../core/drain/queue-entry.ts";
import type { Phase } from "../../core/drain/record.ts";
import { isTakingPodsBack, recordOf } from "../../core/drain/record.ts";
import type { DrainTrigger } from "../../core/drain/trigger.ts";
import { workloadOf } from "../../core/drain/verdict.ts";
import type { DepartureView } from "../../core/drain/view.ts";
import { UNSTARTED_DRAIN } from "../../core/drain/view.ts";
import type { Blocker } from "../../core/model/blockers.ts";
import type { BudgetView, NodeView } from "../../core/model/cluster.ts";
import { messageOf } from "../../core/model/errors.ts";
import type { Report } from "../../core/model/reports.ts";
import { plainText } from "../../core/model/text.ts";
import { earliest, SECOND_MS } from "../../core/model/time.ts";
import { timingMs } from "../../core/model/timings.ts";
import { selects } from "../../core/scheduling/selectors.ts";
import { Logbook } from "../history/logbook.ts";
import { ProgressReporter } from "../telemetry/progress-reporter.ts";
import { perform } from "./actions.ts";
import type { ActionContext, DrainDeps } from "./deps.ts";
import { NodePods } from "./node-pods.ts";
import { PodsAtRisk } from "./pods-at-risk.ts";

/** At once, for the nodes that have yet to drain. Thousands more would go stale, with a Spot node's behind them. */
const MOST_QUEUED_MARKS = 64;
/** At once. The proof that a node is empty would go stale while its release queued behind thousands more. */
const MOST_RELEASES = 64;
const SLOW_WORK_MS = 10 * SECOND_MS;
const API_QUEUE: Blocker = {
  kind: "api-queue",
  text: "its next call to AWS or Kubernetes is queued behind others, or has yet to be answered",
};

/** All that the rest of the controller may know of a departure. It is as of the last reconcile. */
export interface DepartureStatus {
  phase: Phase;
  blockers: readonly Blocker[];
  trigger: DrainTrigger;
  entry: QueueEntry;
  hasReplacementTurn: boolean;
}

function gistOf(admission: DepartureView["admission"]): string | undefined {
  return typeof admission === "object" ? admission.blocker.text : admission;
}

/** A patch that goes with another action may be its only record, and cannot be put off. */
function mostAtOnceOf({ kind }: Action, onlyMarks: boolean, { draining, losesPower }: QueueEntry): number {
  if (losesPower) return Infinity;
  if (kind === "verify-and-release") return MOST_RELEASES;
  return onlyMarks && !draining ? MOST_QUEUED_MARKS : Infinity;
}

/** One leaving instance: gathers what is known of it, has the core plan, and starts what the plan asks for. */
export class Departure {
  readonly instanceId: string;
  readonly #deps: DrainDeps;
  readonly #progress: ProgressReporter;
  readonly #logbook: Logbook;
  readonly #atRisk = new PodsAtRisk();
  #trigger: DrainTrigger;
  #entry: QueueEntry;
  #phase: Phase = "fence";
  #blockers: readonly Blocker[] = [];
  #observed = NOTHING_OBSERVED;
  #queued: Pick<DepartureView, "admission" | "admittedAtMs" | "hasReplacementTurn"> = {
    admission: undefined,
    admittedAtMs: undefined,
    hasReplacementTurn: false,
  };
  #pods: NodePods | undefined;
  /** Set once this process has taken the node out of its balancers. */
  #leftBalancers: Pick<DepartureView, "connectionsEndAtMs" | "deregistered"> | undefined;
  #unidentified: DepartureView["unidentified"];
  #markFailingSinceMs: number | undefined;
  /** Since when it has had work to do, and nothing else to wait for. */
  #workingSinceMs: number | undefined;
  #lastNode: NodeView | undefined;
  #plannedAtMs = 0;

  constructor(instanceId: string, trigger: DrainTrigger, deps: DrainDeps) {
    this.instanceId = instanceId;
    this.#trigger = trigger;
    this.#deps = deps;
    const record = this.#node && recordOf(this.#node);
    this.#progress = new ProgressReporter(this.#report, record?.progress);
    this.#logbook = new Logbook(instanceId, record, deps);
    this.#entry = queueEntryOf(this.#view(), deps.inventory.instance(instanceId), deps.clock.now());
  }

  get status(): DepartureStatus {
    const { hasReplacementTurn } = this.#queued;
    return {
      phase: this.#phase,
      blockers: this.#blockers,
      trigger: this.#trigger,
      entry: this.#entry,
      hasReplacementTurn,
    };
  }

  /** It is fenced and its pods are known, so the drain queue can decide on it. */
  get isQueueable(): boolean {
    return this.#node !== undefined && isFenced(this.#node) && this.#pods?.informer.items !== undefined;
  }

  isDrainingUnder(budgets: readonly BudgetView[]): boolean {
    return (
      this.#entry.draining &&
      !!this.#pods?.informer.items?.values().some((pod) => budgets.some((budget) => selects(budget, pod)))
    );
  }

  /** Takes the drain queue's decision. Undefined leaves the last one standing. */
  decide(admission: DepartureView["admission"]): void {
    const before = this.#queued.admission;
    const nowMs = this.#deps.clock.now();
    this.#queued.admission = admission ?? before;
    if (admission === "admitted") {
      const isPastCap = nowMs >= this.#trigger.startedAtMs + timingMs("routine", this.#deps.policy);
      if (typeof before === "object" && before.blocker.kind === "room" && isPastCap)
        this.#progress.once(cappedWait(before.blocker));
      this.#entry = { ...this.#entry, draining: true };
      this.#queued.admittedAtMs ??= nowMs;
    }
    if (gistOf(this.#queued.admission) !== gistOf(before) || this.#entry.hostsController) this.#wake();
  }

  grantReplacement(): void {
    if (!this.#queued.hasReplacementTurn) this.#wake();
    this.#queued.hasReplacementTurn = true;
  }

  /** Returns when to reconcile again. */
  reconcile(trigger: DrainTrigger): number {
    const { reconciler, cache, budgets, hooks, policy, clock } = this.#deps;
    const nowMs = clock.now();
    this.#plannedAtMs = nowMs;
    this.#trigger = trigger;
    this.#followNode();
    const view = this.#observe(nowMs);
    const plan = planDrain(view, policy, nowMs);
    const workload = workloadOf(view, nowMs);
    this.#atRisk.note(view, workload, plan.phase, hooks.open(this.instanceId, "terminate"));
    if (view.node && workload?.length) this.#deps.conditions.note(view.node, "workload");
    if (!plan.actions.some(({ kind }) => kind === "mark")) this.#markFailingSinceMs = undefined;
    if (plan.phase !== this.#phase) this.#wake();
    this.#phase = plan.phase;
    this.#entry.isAwaitingReplicas = isAwaitingReplicas(plan);
    this.#entry.isHeld = plan.isHeld;
    const slowAtMs = this.#noteBlockers(plan, nowMs);
    this.#logbook.notePlan(trigger, plan.phase, this.#blockers);
    this.#pods?.noteHolds(plan.holds, nowMs);

    if (plan.actions.some((action) => action.kind === "mark" && action.patch.cordoned))
      this.#deps.noteCordon(workload?.filter(mayHaveOperator) ?? []);
    const isUnpublished = this.#progress.published === undefined;
    const publishAtMs = this.#progress.publish(plan.phase, this.#blockers, trigger.deadline?.atMs, nowMs);
    const onlyMarks = plan.actions.every(({ kind }) => kind === "mark");
    // The next plan follows at once, and its patch has the first progress too.
    for (const action of onlyMarks && isUnpublished ? [] : plan.actions) {
      const mostAtOnce = mostAtOnceOf(action, onlyMarks, this.#entry);
      reconciler.start(this.instanceId, taskNameOf(action), () => this.#run(action), { mostAtOnce });
    }
    // A scan made without the Nodes would take no balancer for the cluster's, and that answer would be kept.
    cache.need(this.wakeSoon, this.#deps.nodes.known ? plan.needs : []);
    budgets.queueAt(
      this.#entry,
      plan.holds.flatMap(({ wantsBudget }) => wantsBudget ?? []),
    );
    const group = this.#deps.inventory.group(this.#entry.groupName)?.group;
    for (const note of [...plan.notes, ...groupWarnings(group)]) this.#progress.once(note);
    const tellAtMs = this.#progress.tell(this.#blockers, nowMs, trigger.deadline?.atMs);
    const tellOfHoldsAtMs = this.#logbook.tellOfHolds(this.#blockers, view);
    return earliest([plan.wakeAtMs, tellAtMs, publishAtMs, slowAtMs, tellOfHoldsAtMs]);
  }

  end(): void {
    const warning = this.#atRisk.warning();
    if (warning !== undefined) this.#report(warning);
    this.#logbook.close(this.#trigger, this.#node ?? this.#lastNode);
    this.#pods?.stop();
    this.#deps.cache.need(this.wakeSoon, []);
    this.#deps.budgets.queueAt(this.#entry, []);
    this.#deps.reconciler.forget(this.instanceId);
  }

  readonly #wake = (): void => this.#deps.reconciler.enqueue(this.instanceId);

  /** For a change that may concern many nodes. */
  readonly wakeSoon = (): void => {
    const { reconciler, clock, replanGapMs } = this.#deps;
    reconciler.enqueue(this.instanceId, Math.max(clock.now(), this.#plannedAtMs + replanGapMs()));
  };

  readonly #report = (report: Report): void => {
    const about = { instanceId: this.instanceId, group: this.#entry.groupName, node: this.#node ?? this.#lastNode };
    this.#logbook.noteReport({ ...about, ...report }, () => this.#view());
    this.#deps.report({ ...about, ...report });
  };

  get #node(): NodeView | undefined {
    return this.#deps.nodes.of(this.instanceId);
  }

  /** An instance can lose its Node, or come back under another. */
  #followNode(): void {
    const node = this.#node;
    this.#lastNode = node ?? this.#lastNode;
    if (this.#pods !== undefined && this.#pods.nodeUid !== node?.uid) {
      this.#pods.stop();
      this.#pods = undefined;
      this.#observed = NOTHING_OBSERVED;
    }
    if (node !== undefined && (this.#phase !== "scheduled" || isTakingPodsBack(node)))
      this.#pods ??= new NodePods(node, this.#deps, this.#wake);
  }

  #observe(nowMs: number): DepartureView {
    const { instanceId } = this;
    const before = this.#view();
    this.#observed = observe(
      before,
      { node: before.node, workload: workloadOf(before, nowMs), phase: this.#phase },
      nowMs,
    );
    const view = { ...before, ...this.#observed };
    this.#entry = queueEntryOf(view, this.#deps.inventory.instance(instanceId), nowMs);
    // A release may queue for its consistent list, which finds whatever a watch would have brought meanwhile.
    // A DaemonSet's next pod would be serving by then.
    const needsWatch = this.#phase !== "release" || daemonEvictionUnderWay(view.node, nowMs) !== undefined;
    this.#pods?.informer.follow(this.#entry.draining && needsWatch);
    return {
      ...view,
      arePodsStale: !!this.#pods?.informer.isCatchingUp,
      othersWaiting: this.#entry.hostsController && this.#deps.othersWaiting(instanceId),
    };
  }

  #view(): DepartureView {
    const { nodes, budgets, traffic, disruptions, surges, verdicts, identity, outlook, hasBegunToLeave } = this.#deps;
    const node = this.#node;
    const record = node && recordOf(node);
    return {
      ...UNSTARTED_DRAIN,
      ...this.#trigger,
      ...this.#observed,
      ...this.#queued,
      ...this.#pods?.history,
      ...(this.#leftBalancers ?? { connectionsEndAtMs: record?.connectionsEndAt, deregistered: record?.deregistered }),
      instanceId: this.instanceId,
      node,
      pods: budgets.settled ? this.#pods?.list() : undefined,
      answers: this.#deps.cache,
      unidentified: this.#unidentified,
      unwritableSinceMs: this.#markFailingSinceMs && nodes.reachableSinceMs(this.#markFailingSinceMs),
      areBudgetsKnown: budgets.known,
      budgetsOf: (pod) => budgets.turnsOf(pod, this.#entry),
      isEvicted: (pod) =>
        disruptions.of(pod) !== undefined ||
        surges.of(pod) === "retiring" ||
        (pod.nodeName !== node?.name && this.#deps.cordons.of(pod) !== undefined),
      isSurging: (pod) => surges.of(pod) === "surging",
      moved: this.#deps.moves.all,
      brake: verdicts.holdOf(this.instanceId),
      trial: verdicts.trialOf(this.instanceId),
      isBoundToFail: verdicts.brakes.isBoundToFail,
      outlook: outlook(),
      lastBalancerScan: traffic.lastScan,
      targetFacts: () => traffic.targetFacts(hasBegunToLeave, outlook().capacityComing),
      ownPod: identity.pod,
      progress: this.#progress.published,
      tally: this.#logbook.publishedAlong(this.#progress.published),
    };
  }

  async #run(action: Action): Promise<void> {
    const pods = this.#pods;
    const context: ActionContext = {
      deps: this.#deps,
      instanceId: this.instanceId,
      trigger: () => this.#trigger,
      entry: () => this.#entry,
      viewOf: (node) => ({ ...this.#view(), node }),
      report: this.#report,
      reportOnce: (report) => this.#progress.once(report),
    };
    pods?.noteStart(action);
    const performed = perform(action, context).finally(() => pods?.noteEnd(action));
    const result = await performed.catch(async (error: unknown) => {
      const { reconciler, clock } = this.#deps;
      if (action.kind === "mark") this.#markFailingSinceMs ??= clock.now();
      await pods?.noteFailure(action, error, reconciler.errorOf(this.instanceId, taskNameOf(action)) !== undefined);
      throw error;
    });
    if (action.kind === "mark") this.#markFailingSinceMs = undefined;
    if ("pod" in result) pods?.noteResult(result);
    if (result.kind === "answered" && result.answer.kind === "accepted" && action.kind !== "evict-daemon")
      this.#logbook.noteMoved(result.pod, action.kind === "evict" && !action.lifted, () => this.#view());
    if (result.kind === "left-balancers")
      this.#leftBalancers = { connectionsEndAtMs: result.connectionsEndAtMs, deregistered: result.deregistered };
    if (result.kind === "reopened") {
      this.#leftBalancers = undefined;
      pods?.forgetReturns();
      this.#queued = { ...this.#queued, admission: undefined, admittedAtMs: undefined };
    }
    if (result.kind === "doubted") this.#unidentified = { atMs: this.#deps.clock.now(), doubt: result.doubt };
    if (result.kind === "empty") this.#observed = { ...this.#observed, verifiedEmpty: true };
    if (result.kind === "occupied") await this.#pods?.informer.reload();
  }

  /** Returns when to look again. */
  #noteBlockers(plan: DrainPlan, nowMs: number): number | undefined {
    const named = [...plan.holds.map(({ blocker }) => blocker), ...this.#errorsBehind(plan)];
    const isWorking = named.length === 0 && plan.actions.some(({ kind }) => kind !== "mark");
    this.#workingSinceMs = isWorking ? (this.#workingSinceMs ?? nowMs) : undefined;
    const slowAtMs = (this.#workingSinceMs ?? Infinity) + SLOW_WORK_MS;
    this.#blockers = nowMs < slowAtMs ? named : [API_QUEUE];
    return nowMs < slowAtMs ? slowAtMs : undefined;
  }

  #errorsBehind({ actions, needs, holds }: DrainPlan): Blocker[] {
    const { reconciler, cache } = this.#deps;
    const awaited = holds.some(({ blocker }) => blocker.kind === "lookup")
      ? needs.filter(({ isPrefetch }) => !isPrefetch)
      : [];
    const errors = [
      this.#pods?.informer.error,
      ...actions.map((action) => reconciler.errorOf(this.instanceId, taskNameOf(action))),
      ...awaited.map((need) => cache.errorOf(need)),
    ];
    const texts = errors.filter((error) => error !== undefined).map((error) => plainText(messageOf(error), 300));
    return [...new Set(texts)].map((text) => ({ kind: "api-error", text }));
  }
}
