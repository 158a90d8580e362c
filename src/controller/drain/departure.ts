import type { Candidate } from "../../core/admission.ts";
import { type Blocker, cappedWait } from "../../core/blockers.ts";
import { type NodeView, nameOf, type PodView } from "../../core/cluster.ts";
import { losesPowerNow, mustStartAtMs } from "../../core/drain/deadline.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { planDeparture } from "../../core/drain/plan.ts";
import { recordOf } from "../../core/drain/record.ts";
import { isOwnPod, type VerdictFacts, verdictFor } from "../../core/drain/verdict.ts";
import type { Surroundings } from "../../core/drain/view.ts";
import { type Action, type DepartureView, type Plan, planOf } from "../../core/drain/view.ts";
import { messageOf } from "../../core/errors.ts";
import type { Report } from "../../core/reports.ts";
import { plainText } from "../../core/text.ts";
import { earliest, formatDuration, formatTime } from "../../core/time.ts";
import { Effects } from "../../runtime/effects.ts";
import { reportFailure } from "../context.ts";
import type { World } from "../world.ts";
import { perform } from "./actions.ts";
import type { Budgets } from "./budgets.ts";
import { Narrator } from "./narrator.ts";
import type { Neighbourhood } from "./neighbourhood.ts";
import { NodePods } from "./node-pods.ts";
import type { Reasons } from "./reasons.ts";
import type { Traffic } from "./traffic.ts";

/** What departures share with one another. */
export interface DrainWorld extends World {
  budgets: Budgets;
  neighbourhood: Neighbourhood;
  traffic: Traffic;
  outlook(): { somewhereToGo: boolean; capacityComing: boolean };
  wake(instanceId: string, atMs?: number): void;
  othersWaiting(instanceId: string): boolean;
}

function keyOf(action: Action): string {
  // The Node can go before AWS has replied to the release, which must not start a second.
  if (action.kind === "verify-and-release" || action.kind === "release-if-no-node") return "release";
  return "pod" in action ? `${action.kind} ${action.pod.uid}` : action.kind;
}

/** One leaving instance: gathers what is known of it, has the core plan, and starts what the plan asks for. */
export class Departure {
  readonly instanceId: string;
  readonly world: DrainWorld;
  readonly narrator = new Narrator((report) => this.report(report));
  reasons: Reasons;
  plan: Plan = planOf("fence");
  pods: NodePods | undefined;
  /** Set once this process has taken the node out of its balancers. */
  leftBalancers: Pick<DepartureView, "connectionsEndAtMs" | "deregistered"> | undefined;
  unidentified: DepartureView["unidentified"];
  hasReplacementTurn = false;
  verifiedEmpty = false;
  fenceSeenAtMs: number | undefined;
  candidate: Candidate;

  readonly #effects: Effects;
  readonly #around: Surroundings;
  #admission: DepartureView["admission"];
  #admittedAtMs: number | undefined;
  #emptySinceMs: number | undefined;
  #idleSinceMs: number | undefined;
  #lastNode: NodeView | undefined;

  constructor(instanceId: string, reasons: Reasons, world: DrainWorld) {
    this.instanceId = instanceId;
    this.reasons = reasons;
    this.world = world;
    this.narrator.published = this.node && recordOf(this.node)?.progress;
    this.candidate = this.#asCandidate(undefined);
    this.#effects = new Effects({
      clock: world.clock,
      wake: (atMs) => world.wake(instanceId, atMs),
      onError: (_, error, failures) => reportFailure(world, error, failures, { instanceId, node: this.node }),
    });
    this.#around = {
      ...world.neighbourhood.seenBy(this.wake),
      memberships: () => world.traffic.membershipsOf(instanceId, () => world.outlook().capacityComing, this.wake),
      hasSomewhereToGo: () => world.outlook().somewhereToGo,
    };
    // Begun now, the scan overlaps the fence.
    world.traffic.clusterBalancers(this.wake);
  }

  readonly wake = (): void => this.world.wake(this.instanceId);

  /** Undefined leaves the last decision standing. */
  decide(admission: DepartureView["admission"]): void {
    const hasChanged = admission !== undefined && JSON.stringify(admission) !== JSON.stringify(this.#admission);
    const before = this.#admission;
    const isPastCap = this.world.clock.now() >= this.reasons.startedAtMs + this.world.policy.roomTimeoutMs;
    if (admission === "admitted" && typeof before === "object" && before.kind === "room" && isPastCap) {
      this.narrator.once(cappedWait(before));
    }
    this.#admission = admission ?? this.#admission;
    if (admission === "admitted") {
      this.candidate.draining = true;
      this.#admittedAtMs ??= this.world.clock.now();
    }
    if (hasChanged || this.candidate.hostsController) this.wake();
  }

  grantReplacement(): void {
    if (!this.hasReplacementTurn) this.wake();
    this.hasReplacementTurn = true;
  }

  get node(): NodeView | undefined {
    return this.world.nodes.of(this.instanceId);
  }

  report(report: Report): void {
    const { instanceId, candidate } = this;
    this.world.report({ instanceId, group: candidate.groupName, node: this.node ?? this.#lastNode, ...report });
  }

  verdictFacts(node: NodeView): VerdictFacts {
    const returns = this.pods?.returns ?? new Map<string, number>();
    return { node, deadline: this.reasons.deadline, ownPod: this.world.identity.pod, returns };
  }

  pass(reasons: Reasons): void {
    const { world, instanceId } = this;
    const nowMs = world.clock.now();
    this.reasons = reasons;
    const pods = this.#observe(nowMs);
    const plan = planDeparture(this.#view(pods), world.policy, nowMs);
    const blockers = [...plan.blockers, ...this.#errors(plan)];
    if (plan.phase !== this.plan.phase) this.wake();
    this.plan = { ...plan, blockers };
    this.pods?.noteBlockers(blockers, nowMs);
    for (const action of plan.actions) this.#effects.start(keyOf(action), () => perform(action, this));
    world.budgets.standInLine(this.candidate, plan.wants);

    for (const note of plan.notes) this.narrator.once(note);
    const tellAtMs = this.narrator.tell(blockers, nowMs);
    const publishAtMs = this.narrator.publish(plan.phase, blockers, reasons.deadline?.atMs, nowMs);
    world.wake(instanceId, earliest([plan.wakeAtMs, tellAtMs, publishAtMs]));
  }

  end(): void {
    this.pods?.stop();
    this.world.neighbourhood.release(this.wake);
    this.world.budgets.standInLine(this.candidate, []);
  }

  /** Keeps the times at which this process first saw each thing. None of them is worth carrying over a restart. */
  #observe(nowMs: number): PodView[] | undefined {
    const { node, world } = this;
    this.#lastNode = node ?? this.#lastNode;
    if (this.pods !== undefined && this.pods.nodeUid !== node?.uid) {
      this.pods.stop();
      this.pods = undefined;
      this.fenceSeenAtMs = undefined;
    }
    if (node !== undefined && this.plan.phase !== "scheduled") {
      this.pods ??= new NodePods(node, world, this.wake);
    }
    this.fenceSeenAtMs = node && isFenced(node) ? (this.fenceSeenAtMs ?? nowMs) : undefined;

    const pods = world.budgets.settled ? this.pods?.list() : undefined;
    const workload = node && pods?.filter((pod) => verdictFor(pod, this.verdictFacts(node), nowMs) === "workload");
    const isEmpty = workload?.length === 0;
    this.#emptySinceMs = isEmpty ? (this.#emptySinceMs ?? nowMs) : undefined;
    this.verifiedEmpty &&= isEmpty && this.fenceSeenAtMs !== undefined;
    // Nodes that wait on their balancers keep their slots, or they would all start together when the wait ended.
    const hasBegun = !["fence", "queue", "traffic"].includes(this.plan.phase);
    const isIdle = hasBegun && !workload?.some(({ stopping }) => stopping && nowMs < stopping.dueAtMs);
    this.#idleSinceMs = isIdle ? (this.#idleSinceMs ?? nowMs) : undefined;
    this.candidate = this.#asCandidate(workload, pods);
    // A release may queue for its consistent list, which finds whatever a watch would have brought meanwhile.
    this.pods?.mirror.follow(this.candidate.draining && this.plan.phase !== "release");
    if (isEmpty) world.neighbourhood.releaseSiblings(this.wake);
    // Asked for now, the volumes are known by the time that the pods have gone.
    if (this.plan.phase === "evict") world.neighbourhood.prepareVolumes(this.wake);
    for (const pod of workload ?? []) this.#warnOfLongGrace(pod);
    return pods;
  }

  #warnOfLongGrace(pod: PodView): void {
    const { deadline } = this.reasons;
    if (deadline === undefined || pod.graceMs <= deadline.windowMs || this.reasons.cause === "stopped") return;
    const grace = `pod ${nameOf(pod)} has a grace period of ${formatDuration(pod.graceMs)}`;
    const text = `${grace}, which does not fit before the deadline at ${formatTime(deadline.atMs)}`;
    this.narrator.once({ event: "GraceTooLong", text, pod: nameOf(pod) });
  }

  #asCandidate(workload: readonly PodView[] | undefined, pods: readonly PodView[] = []): Candidate {
    const { instanceId, node, reasons, world } = this;
    const record = node && recordOf(node);
    const instance = world.inventory.instance(instanceId);
    return {
      instanceId,
      groupName: instance?.groupName,
      zone: node?.zone ?? instance?.zone,
      startedAtMs: reasons.startedAtMs,
      fenceSeenAtMs: this.fenceSeenAtMs,
      deadlineAtMs: reasons.deadline?.atMs ?? Number.MAX_SAFE_INTEGER,
      mustStartAtMs: mustStartAtMs(workload ?? [], reasons.deadline),
      losesPower: losesPowerNow(reasons.interruption),
      hostsController: pods.some((pod) => isOwnPod(pod, world.identity.pod)),
      empty: workload?.length === 0,
      draining: this.#admission === "admitted" || record?.drainStartedAt !== undefined,
      idleSinceMs: this.#idleSinceMs,
      heldForRoom: record?.heldForRoom ?? false,
    };
  }

  #view(pods: readonly PodView[] | undefined): DepartureView {
    const { instanceId, world, candidate, node } = this;
    const record = node && recordOf(node);
    return {
      ...this.reasons,
      ...(this.leftBalancers ?? { connectionsEndAtMs: record?.connectionsEndAt, deregistered: record?.deregistered }),
      instanceId,
      pods,
      node,
      hasReplacementTurn: this.hasReplacementTurn,
      unidentified: this.unidentified,
      fenceSeenAtMs: this.fenceSeenAtMs,
      emptySinceMs: this.#emptySinceMs,
      verifiedEmpty: this.verifiedEmpty,
      admission: this.#admission,
      admittedAtMs: this.#admittedAtMs,
      around: this.#around,
      surgeFailures: this.pods?.surgeFailures ?? new Map(),
      attempts: this.pods?.attempts ?? new Map(),
      returns: this.pods?.returns ?? new Map(),
      lastReplicaSinceMs: this.pods?.lastReplicaSinceMs ?? new Map(),
      budgetsOf: (pod) => world.budgets.turnsOf(pod, candidate),
      ownPod: world.identity.pod,
      othersWaiting: candidate.hostsController && world.othersWaiting(instanceId),
      progress: this.narrator.published,
    };
  }

  #errors({ actions }: Plan): Blocker[] {
    const errors = [this.pods?.mirror.error, ...actions.map((action) => this.#effects.errorOf(keyOf(action)))];
    const texts = errors.filter((error) => error !== undefined).map((error) => plainText(messageOf(error), 300));
    return [...new Set(texts)].map((text) => ({ kind: "api-error", text }));
  }
}
