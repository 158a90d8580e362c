import type { Blocker } from "../model/blockers.ts";
import type { Capacity } from "../model/capacity.ts";
import type { Limit, PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { timingMs } from "../model/timings.ts";
import type { Unplaced } from "./displacement.ts";
import type { Hold } from "./hold.ts";
import { wakeTimesOf } from "./hold.ts";

/** A node that has only waited for this long, on a budget or a job, gives its slot to the next. It drains on. */
export const PARK_AFTER_MS = 30 * SECOND_MS;

/** One that only waits for its apps to allow an eviction gives its slot up this soon, though only to a node with a pod that can go. */
const YIELD_AFTER_MS = SECOND_MS / 2;
/** Each draining node costs a watch and has left its load balancers, which is of no use while it cannot evict. */
const MOST_BLOCKED_DRAINS = 200;

export interface QueueEntry {
  instanceId: string;
  nodeName: string | undefined;
  /** A function, so that a change of a pod does not count as a change of the entry. */
  workload(): readonly PodView[];
  groupName: string | undefined;
  zone: string | undefined;
  startedAtMs: number;
  fenceSeenAtMs: number | undefined;
  deadlineAtMs: number;
  mustStartAtMs: number;
  losesPower: boolean;
  hostsController: boolean;
  empty: boolean;
  draining: boolean;
  /** Since when it has had no pod stopping. */
  idleSinceMs: number | undefined;
  heldForRoom: boolean;
  /** By a pause or the brake. It takes no slot, and no place in the line. */
  isStopped?: boolean;
  /** By uid, the PDBs of its pods, where none of the pods can go without one's consent. */
  guardedBy?: readonly string[] | undefined;
  /** Each of its pods waits for other replicas of its app. Only the plan of a draining node shows this. */
  isAwaitingReplicas?: boolean;
  /** It waits for a person, or for work to finish, and not for room. Only its plan shows this. */
  isHeld?: boolean;
  /** lastcall chose to replace it, and nothing is wrong with it. So it never drains without room. */
  isLeavingByChoice?: boolean;
  isBestEffort?: boolean;
  /** It is reserved for the control plane. Under kOps, its replacement cannot join until it has given up etcd's volumes. */
  precedesReplacement?: boolean;
}

export interface GroupOutlook extends Capacity {
  failingToJoin: boolean;
  /** Set while it is too early to tell whether they fail. */
  undecidedUntilMs: number | undefined;
}

export interface QueueFacts {
  entries: readonly QueueEntry[];
  groups: ReadonlyMap<string, GroupOutlook>;
  nodeCount: number;
  /** Asked afresh, because a queued node is not planned again at each change of a PDB. */
  allowsEviction(budgetUid: string): boolean;
  /** The pods of ours that are unschedulable, longest waiting first, unless there is nowhere for any pod to go. */
  displaced: readonly Unplaced[] | "unknown" | undefined;
  /** Set while outdated nodes are still being tainted. */
  taintingSinceMs: number | undefined;
  /** Whether some node is about to be fenced, or some hook's message is still being confirmed. */
  isFencing: boolean;
}

export interface QueuePlan {
  /** For each entry that is not draining yet. */
  decisions: Map<string, "admitted" | Hold>;
  wakeAtMs: number;
}

type Urgency = Pick<QueueEntry, "instanceId" | "losesPower" | "hostsController" | "deadlineAtMs">;

export function byUrgency(a: Urgency, b: Urgency): number {
  return (
    Number(b.losesPower) - Number(a.losesPower) ||
    Number(a.hostsController) - Number(b.hostsController) ||
    a.deadlineAtMs - b.deadlineAtMs ||
    (a.instanceId < b.instanceId ? -1 : 1)
  );
}

export function slotsUnder(limit: Limit, nodeCount: number): number {
  return "count" in limit ? limit.count : Math.max(1, Math.floor((nodeCount * limit.percent) / 100));
}

export function drainSlotsOf({ maxDraining }: Policy, nodeCount: number): number {
  return maxDraining ? slotsUnder(maxDraining, nodeCount) : Math.max(10, Math.floor(nodeCount / 10));
}

/** What has been handed out so far, as `planQueue` goes down the line. */
interface Tally {
  /** The nodes that have a slot. */
  holders: QueueEntry[];
  /** Of those, the ones that a node with a pod that can go may have. */
  yielded: number;
  /** Draining nodes that are blocked, with or without a slot. */
  blocked: number;
  slotsByZone: Map<string | undefined, number>;
  /** Per group: how many nodes are still in the line, this one included. */
  inLine: Map<string | undefined, number>;
}

interface Context extends QueueFacts {
  policy: Policy;
  nowMs: number;
  tally: Tally;
}

type Rule = (entry: QueueEntry, context: Context) => Hold | undefined;

/** Each missing replacement keeps one node waiting, counted from the back of the line. */
const roomFirst: Rule = (entry, { groups, tally, policy, nowMs }) => {
  const { groupName } = entry;
  const group = groups.get(groupName ?? "");
  if (group === undefined || entry.precedesReplacement) return undefined;
  if ((tally.inLine.get(groupName) ?? 0) > group.shortfall) return undefined;
  const untilMs = Math.max(entry.startedAtMs + timingMs("routine", policy), group.undecidedUntilMs ?? 0);
  if (group.failingToJoin || entry.heldForRoom || (entry.isLeavingByChoice && nowMs >= untilMs)) {
    const text = `replacements in ${groupName} fail to join, so this node keeps its pods until there is room or its deadline comes`;
    return { blocker: { kind: "failed-join", text }, untilMs: "deadline" };
  }
  if (nowMs >= untilMs) return undefined;
  return { blocker: { kind: "room", text: `its replacement in ${groupName} is not Ready yet` }, untilMs };
};

/** A pod evicted before then could land on a node that is itself about to leave. */
const taintsFirst: Rule = (_, { taintingSinceMs, policy, nowMs }) => {
  const untilMs = (taintingSinceMs ?? -Infinity) + timingMs("tainting", policy);
  if (nowMs >= untilMs) return undefined;
  return { blocker: { kind: "outdated-taint", text: "the other outdated nodes are being tainted first" }, untilMs };
};

const LONGEST_FENCING_MS = 10 * SECOND_MS;

/** Likewise on a scale-in, where nothing says which nodes will leave until each one's message arrives. */
const fencesFirst: Rule = ({ fenceSeenAtMs }, { isFencing, nowMs }) => {
  const untilMs = (fenceSeenAtMs ?? nowMs) + LONGEST_FENCING_MS;
  if (!isFencing || nowMs >= untilMs) return undefined;
  return {
    blocker: { kind: "fencing", text: "the other leaving nodes are being cordoned and tainted first" },
    untilMs,
  };
};

/** No new drain into the room that a pod which we displaced is waiting for; past the cap, one at a time. */
const displacedFirst: Rule = (entry, { displaced = [], tally, policy, nowMs }) => {
  if (displaced === "unknown") {
    const untilMs = entry.startedAtMs + timingMs("lookup", policy);
    const text = "it is not known yet whether the pods of earlier drains were scheduled";
    return nowMs < untilMs ? { blocker: { kind: "pending-pods", text }, untilMs } : undefined;
  }
  const isRival = (each: QueueEntry, unplaced: Unplaced): boolean =>
    unplaced.isRivalledBy(each.workload(), each.nodeName);
  const first = displaced.find((unplaced) => isRival(entry, unplaced));
  if (first === undefined) return undefined;
  const text = `pod ${first.pod}, displaced by a drain, cannot be scheduled`;
  const blocker: Blocker = { kind: "pending-pods", text, pod: first.pod };
  const untilMs = first.sinceMs + timingMs("routine", policy);
  if (nowMs < untilMs) return { blocker, untilMs };
  return tally.holders.some((each) => isRival(each, first)) ? { blocker, untilMs: "deadline" } : undefined;
};

function isKeptByBudgets({ guardedBy }: QueueEntry, { allowsEviction }: QueueFacts): boolean {
  return guardedBy !== undefined && !guardedBy.some((uid) => allowsEviction(uid));
}

const freeSlot: Rule = (entry, context) => {
  const { tally, policy, nodeCount } = context;
  const { zone } = entry;
  const isBlocked = isKeptByBudgets(entry, context);
  if (isBlocked && tally.blocked >= MOST_BLOCKED_DRAINS)
    return {
      blocker: { kind: "slot", text: "PDBs keep all its pods, and many other nodes are waiting on PDBs already" },
      untilMs: "deadline",
    };
  if (tally.holders.length - (isBlocked ? 0 : tally.yielded) >= drainSlotsOf(policy, nodeCount))
    return { blocker: { kind: "slot", text: "the --max-draining limit is reached" }, untilMs: "deadline" };
  const zoneSlots = policy.maxDrainingPerZone ? slotsUnder(policy.maxDrainingPerZone, nodeCount) : Infinity;
  if ((tally.slotsByZone.get(zone) ?? 0) < zoneSlots) return undefined;
  return {
    blocker: { kind: "slot", text: `the --max-draining-per-zone limit is reached in ${zone}` },
    untilMs: "deadline",
  };
};

const RULES: readonly Rule[] = [roomFirst, taintsFirst, fencesFirst, displacedFirst, freeSlot];
const BEST_EFFORT_RULES: readonly Rule[] = [taintsFirst, fencesFirst, freeSlot];

function add<Key>(counts: Map<Key, number>, key: Key, amount: number): void {
  counts.set(key, (counts.get(key) ?? 0) + amount);
}

function takeSlot(tally: Tally, entry: QueueEntry): void {
  if (entry.empty || entry.losesPower) return;
  tally.holders.push(entry);
  add(tally.slotsByZone, entry.zone, 1);
}

/** Which of the fenced nodes may start to drain. */
export function planQueue(facts: QueueFacts, policy: Policy, nowMs: number): QueuePlan {
  const tally: Tally = {
    holders: [],
    yielded: 0,
    blocked: 0,
    slotsByZone: new Map(),
    inLine: new Map(),
  };
  const context = { ...facts, policy, nowMs, tally };
  const decisions: QueuePlan["decisions"] = new Map();
  const wakesMs: (number | undefined)[] = [];

  const entries = facts.entries.filter(({ isStopped }) => !isStopped);
  const underWay = entries.filter(({ draining }) => draining);
  // Without a PDB, nothing shows that a queued node would only wait too. So these give way only while they are few.
  const areFewAwaiting = underWay.filter(({ isAwaitingReplicas }) => isAwaitingReplicas).length < MOST_BLOCKED_DRAINS;
  for (const entry of underWay) {
    const parksAtMs = (entry.idleSinceMs ?? Infinity) + PARK_AFTER_MS;
    const isBlocked = isKeptByBudgets(entry, facts);
    const yields = isBlocked || (areFewAwaiting && entry.isAwaitingReplicas);
    const yieldsAtMs = yields ? (entry.idleSinceMs ?? Infinity) + YIELD_AFTER_MS : Infinity;
    tally.blocked += Number(isBlocked);
    if (nowMs >= parksAtMs) continue;
    if (nowMs < yieldsAtMs) wakesMs.push(yieldsAtMs);
    else if (!entry.losesPower) tally.yielded += 1;
    takeSlot(tally, entry);
    wakesMs.push(parksAtMs);
  }

  const line = entries.filter(({ draining }) => !draining).sort(byUrgency);
  // An empty node needs no room, and so cannot be the one that waits for a missing replacement.
  for (const { groupName, empty } of line) add(tally.inLine, groupName, Number(!empty));
  for (const entry of line) {
    const skipsLine = entry.losesPower || entry.empty || nowMs >= entry.mustStartAtMs;
    const wait = skipsLine
      ? undefined
      : (entry.isBestEffort ? BEST_EFFORT_RULES : RULES)
          .values()
          .map((rule) => rule(entry, context))
          .find(Boolean);
    decisions.set(entry.instanceId, wait ?? "admitted");
    add(tally.inLine, entry.groupName, -Number(!entry.empty));
    if (wait === undefined && isKeptByBudgets(entry, facts)) tally.blocked += 1;
    if (wait === undefined) takeSlot(tally, entry);
    else wakesMs.push(...wakeTimesOf(wait), entry.mustStartAtMs);
  }
  return { decisions, wakeAtMs: earliest(wakesMs) };
}

/** Instances that we replace by choice go one to a group, and only while the group is whole. */
export function replacementTurns(
  scheduled: readonly (Urgency & { groupName: string })[],
  groups: ReadonlyMap<string, Capacity>,
): string[] {
  return [...Map.groupBy(scheduled.toSorted(byUrgency), ({ groupName }) => groupName)].flatMap(([name, [first]]) => {
    const group = groups.get(name);
    return first && group?.shortfall === 0 && group.terminating === 0 ? [first.instanceId] : [];
  });
}
