import { recordOf } from "../../core/drain/record.ts";
import { isWorkload } from "../../core/drain/verdict.ts";
import { lacksOnlyUnplacedPods } from "../../core/join/joining.ts";
import type { GroupState, Member } from "../../core/model/capacity.ts";
import type { NodeView, PodView } from "../../core/model/cluster.ts";
import { isStaying } from "../../core/model/fleet.ts";
import type { Ask } from "../../core/model/queries.ts";
import { earliest, HOUR_MS, SECOND_MS } from "../../core/model/time.ts";
import { isShiftedAway, shiftedAwayAmong } from "../../core/model/zonal-shift.ts";
import { nodesOf } from "../../core/rollout/snapshot.ts";
import { hasStarted } from "../../core/scheduling/usable.ts";
import { hasLasted, longestTrialMs } from "../../core/verdict/app-trial.ts";
import type { AppRef, Blame, BlameFacts } from "../../core/verdict/blame.ts";
import { blameOf, SAMPLE_TURN_MS, sampleOf } from "../../core/verdict/blame.ts";
import type { Brake } from "../../core/verdict/brake.ts";
import { isApplied, isSuspect } from "../../core/verdict/brake.ts";
import type { Conviction } from "../../core/verdict/brake-stages.ts";
import { isExcused } from "../../core/verdict/brake-stages.ts";
import type { Revisions } from "../../core/verdict/evidence.ts";
import { evidenceOf, revisionOf } from "../../core/verdict/evidence.ts";
import { isBeingDrained, LINGER_MS, membersOf } from "../../core/verdict/find-rollouts.ts";
import type { RolloutRecord } from "../../core/verdict/rollout-record.ts";
import { concerns, isNewIn, isOldIn, isWithinGroup } from "../../core/verdict/rollout-record.ts";
import type { VerdictFacts } from "../../core/verdict/verdict.ts";
import type { LeaderDeps } from "../leader/deps.ts";

/** Enough to tell a label that every old node has from one that was put on a few by hand. */
const MOST_OLD_NODES = 10;
const LONG_SERVICE_MS = HOUR_MS;

export interface Scene {
  groups: ReadonlyMap<string, GroupState>;
  brake: Brake | undefined;
  /** The names of every rollout's new nodes and every brake's suspects, which are no witnesses. */
  doubtful: ReadonlySet<string>;
  ask: Ask;
}

export interface Findings extends Conviction, Pick<VerdictFacts, "leaving" | "passed"> {
  doubted: Blame["doubted"];
  isSettling: boolean;
  hasJoined: boolean;
  /** Until a pod has lasted on the new nodes, the one instance whose apps may go down for their trial. */
  first: string | "nobody" | "anybody";
  wakeAtMs: number;
}

/** Gathers the facts about the apps on one rollout's new nodes, and remembers those that the nodes do not. */
export class Hearing {
  readonly #deps: LeaderDeps;
  /** By instance id. It outlasts the drained Nodes, whose records it came from. */
  readonly #revisions = new Map<string, Revisions>();
  readonly #oldNodes = new Map<string, NodeView>();
  /** These two are by owner uid. */
  readonly #passed = new Set<string>();
  readonly #troubledSinceMs = new Map<string, number>();
  #troubled: readonly AppRef[] = [];
  #first: { instanceId: string; untilMs: number } | undefined;
  #isProven = false;
  #hasJoined = false;
  #haveServed: boolean | undefined;

  constructor(deps: LeaderDeps) {
    this.#deps = deps;
  }

  hear(rollout: RolloutRecord, scene: Scene): Findings {
    const { groups, brake, ask } = scene;
    const { policy, clock } = this.#deps;
    const nowMs = clock.now();
    const isEarlierSuspect = (member: Member): boolean =>
      !!brake && isApplied(brake) && brake.trial !== rollout.id && isSuspect(member, brake);
    const members = membersOf([rollout.group], groups).filter(
      (member) =>
        isNewIn(rollout, member) && isStaying(member.instance) && !member.leaving && !isEarlierSuspect(member),
    );
    const old = membersOf(rollout.holds, groups).filter((member) => isOldIn(rollout, member));
    const leaving = old.filter(isBeingDrained);
    this.#remember(old.filter((member) => !isEarlierSuspect(member)));

    const moves = nodesOf(leaving).flatMap((node) => recordOf(node)?.moves ?? []);
    const untried = moves.filter(({ owner }) => !this.#passed.has(owner.uid));
    const apps = [...untried, ...this.#troubled];
    // No suspension stops a rolling update, so an app that it has not reached is no reason to hold another's node.
    const remaining = rollout.cause === "rolling-update" ? [] : sampleOf(nodesOf(old), nowMs);
    // What fails in an impaired zone says nothing of a build, on a new node or an old one.
    const judged = members.filter(({ node }) => node && !isShiftedAway(node));
    const fresh = nodesOf(judged);
    const started = nodesOf(judged.filter(({ startup }) => startup === undefined));
    const sample = sampleOf(started, nowMs);
    const blame = blameOf({ ...this.#factsOf(rollout, fresh, sample, scene), apps, remaining }, ask, policy, nowMs);
    const { lasted, pods } = blame;
    const { failed, doubted } = isExcused(rollout, brake) ? { failed: [], doubted: [] } : blame;

    this.#troubled = [...failed, ...doubted];
    for (const { owner } of this.#troubled)
      if (!this.#troubledSinceMs.has(owner.uid)) this.#troubledSinceMs.set(owner.uid, nowMs);
    for (const uid of lasted) this.#troubledSinceMs.delete(uid);
    for (const { owner } of untried) if (lasted.has(owner.uid)) this.#passed.add(owner.uid);
    const served = pods.filter((pod) => isWorkload(pod) && !pod.runsToCompletion && hasLasted(pod, policy, nowMs));
    this.#isProven ||= served.length + this.#passed.size > 0 || rollout.passedAt !== undefined;
    const joinsByMs = earliest(sample.map(({ createdAtMs }) => createdAtMs)) + policy.joinTimeoutMs;
    this.#hasJoined ||= rollout.passedAt !== undefined || nowMs >= joinsByMs || this.#haveJoined(sample, ask);

    const first = this.#firstAmong(leaving, nowMs);
    const nextTurnMs = started.filter(hasStarted).length > sample.length ? nowMs + SAMPLE_TURN_MS : Infinity;
    const timesMs = [
      blame.wakeAtMs,
      nextTurnMs,
      joinsByMs,
      earliest(members.map(({ startup }) => startup?.untilMs)),
      this.#first?.untilMs ?? 0,
      (rollout.endedAt ?? Infinity) + LINGER_MS,
    ];
    // Within an ASG, an earlier node of the same gradual rollout has not served for long.
    const beforeMs = rollout.at - (isWithinGroup(rollout) ? LONG_SERVICE_MS : SECOND_MS);
    const isEarlier = (pod: PodView): boolean => isWorkload(pod) && pod.ready && pod.createdAtMs < beforeMs;
    if (pods.length > 0) this.#haveServed ||= pods.some(isEarlier);
    return {
      ...{ rollout, members, leaving, failed, doubted, first },
      ...{ passed: this.#passed, isSettling: blame.isSettling, hasJoined: this.#hasJoined },
      haveServed: !!this.#haveServed,
      wakeAtMs: earliest(timesMs.filter((atMs) => atMs > nowMs)),
    };
  }

  #remember(old: readonly Member[]): void {
    for (const node of nodesOf(old)) {
      const { instanceId, revisions } = recordOf(node) ?? {};
      if (instanceId && revisions) this.#revisions.set(instanceId, revisions);
      if (node.ready && this.#oldNodes.size < MOST_OLD_NODES) this.#oldNodes.set(node.name, node);
    }
  }

  #factsOf(
    rollout: RolloutRecord,
    fresh: readonly NodeView[],
    sample: readonly NodeView[],
    { doubtful }: Scene,
  ): Omit<BlameFacts, "apps" | "remaining"> {
    const { nodes, inventory } = this.#deps;
    const names = new Set<string | undefined>(fresh.map(({ name }) => name));
    const evidence = (revision: string): ReturnType<typeof evidenceOf> =>
      evidenceOf(revision, this.#revisions.values());
    const isOutside = ({ instanceId }: NodeView): boolean =>
      !concerns(rollout, inventory.instance(instanceId)?.groupName ?? "");
    const others = (): NodeView[] => nodes.all().filter((node) => node.ready && !recordOf(node) && isOutside(node));
    // A gradual rollout may tell its new nodes by their build only once it has launched one.
    const old = [...this.#oldNodes.values()].filter(({ name }) => !names.has(name));
    // Pods are moving, and the ASG has nothing else to do.
    const isMeantForPods = this.#first !== undefined && this.#haveServed === false;
    const noWitnesses = doubtful.union(shiftedAwayAmong(nodes.all()).nodeNames);
    return {
      sample,
      ageOf: (name) => (names.has(name) ? "new" : name === undefined || noWitnesses.has(name) ? undefined : "old"),
      evidenceOf: evidence,
      isJudged(pod: PodView): boolean {
        if (rollout.cause === "scale-to-zero")
          return pod.owner?.kind === "DaemonSet" ? isMeantForPods : evidence(revisionOf(pod)) !== undefined;
        return rollout.cause !== "rolling-update" || pod.createdAtMs > rollout.at - LINGER_MS;
      },
      troubledSinceMs: this.#troubledSinceMs,
      fit: isWithinGroup(rollout) ? { old, fresh: sample, others } : undefined,
    };
  }

  /** By the launch hook's own rule, whether or not the ASG has that hook. */
  #haveJoined(sample: readonly NodeView[], ask: Ask): boolean {
    const daemonSets = sample.length > 0 ? ask("daemonSets") : "pending";
    if (typeof daemonSets === "string") return daemonSets === "unavailable";
    return sample.some((node) => {
      const pods = ask("pods", { on: "node", nodeName: node.name });
      return (
        typeof pods === "object" && lacksOnlyUnplacedPods({ node, pods, daemonSets, unsettledNodes: () => sample })
      );
    });
  }

  #firstAmong(leaving: readonly Member[], nowMs: number): Findings["first"] {
    const begun = nodesOf(leaving).flatMap((node) => {
      const { instanceId = "", drainStartedAt, moves = [] } = recordOf(node) ?? {};
      return drainStartedAt && moves.length > 0 ? { instanceId, drainStartedAt } : [];
    });
    const [next] = this.#first ? [] : begun.sort((a, b) => a.drainStartedAt - b.drainStartedAt);
    if (next) this.#first = { ...next, untilMs: next.drainStartedAt + longestTrialMs(this.#deps.policy) };
    const first = this.#first;
    // Its pods may all have gone to other nodes, or it may be held for a reason of its own.
    this.#isProven ||=
      !!first && (nowMs >= first.untilMs || !leaving.some(({ instance }) => instance.id === first.instanceId));
    return this.#isProven ? "anybody" : (first?.instanceId ?? "nobody");
  }
}
