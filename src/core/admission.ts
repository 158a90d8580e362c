import type { Blocker } from "./blockers.ts";
import type { Capacity } from "./capacity.ts";
import type { Displaced } from "./displacement.ts";
import type { Limit, Policy } from "./policy.ts";
import { earliest, MINUTE_MS, SECOND_MS } from "./time.ts";

/** A node that has only waited for this long, on a budget or a job, gives its slot to the next. It drains on. */
export const PARK_AFTER_MS = 30 * SECOND_MS;

export interface Candidate {
  instanceId: string;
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
}

export interface GroupOutlook extends Capacity {
  failingToJoin: boolean;
  /** Set while it is too early to tell whether they fail. */
  undecidedUntilMs: number | undefined;
}

export interface AdmissionFacts {
  candidates: readonly Candidate[];
  groups: ReadonlyMap<string, GroupOutlook>;
  nodeCount: number;
  /** The pod of ours that has been unschedulable longest, unless there is nowhere for any pod to go. */
  displaced: Displaced | "unknown" | undefined;
  /** Set while outdated nodes are still being tainted. */
  taintingSinceMs: number | undefined;
  /** Whether some node is about to be fenced, or some hook's message is still being confirmed. */
  isFencing: boolean;
}

export interface Admissions {
  /** For each candidate that is not draining yet. */
  decisions: Map<string, "admitted" | Blocker>;
  wakeAtMs: number;
}

type Urgency = Pick<Candidate, "instanceId" | "losesPower" | "hostsController" | "deadlineAtMs">;

export function byUrgency(a: Urgency, b: Urgency): number {
  return (
    Number(b.losesPower) - Number(a.losesPower) ||
    Number(a.hostsController) - Number(b.hostsController) ||
    a.deadlineAtMs - b.deadlineAtMs ||
    (a.instanceId < b.instanceId ? -1 : 1)
  );
}

function slotsUnder(limit: Limit, nodeCount: number): number {
  return "count" in limit ? limit.count : Math.max(1, Math.floor((nodeCount * limit.percent) / 100));
}

/** What has been handed out so far, as `admit` goes down the line. */
interface Tally {
  slots: number;
  slotsByZone: Map<string | undefined, number>;
  /** Per group: how many nodes are still in the line, this one included. */
  inLine: Map<string | undefined, number>;
}

interface Context extends AdmissionFacts {
  policy: Policy;
  nowMs: number;
  tally: Tally;
}

type Rule = (candidate: Candidate, context: Context) => { blocker: Blocker; untilMs?: number } | undefined;

/** Each missing replacement keeps one node waiting, counted from the back of the line. */
const roomFirst: Rule = (candidate, { groups, tally, policy, nowMs }) => {
  const { groupName } = candidate;
  const group = groups.get(groupName ?? "");
  if (group === undefined || (tally.inLine.get(groupName) ?? 0) > group.shortfall) return undefined;
  if (group.failingToJoin || candidate.heldForRoom) {
    const text = `replacements in ${groupName} fail to join, so this node keeps its pods until there is room or its deadline comes`;
    return { blocker: { kind: "failed-join", text } };
  }
  const untilMs = Math.max(candidate.startedAtMs + policy.roomTimeoutMs, group.undecidedUntilMs ?? 0);
  if (nowMs >= untilMs) return undefined;
  return { blocker: { kind: "room", text: `its replacement in ${groupName} is not Ready yet` }, untilMs };
};

const LONGEST_TAINTING_MS = 2 * MINUTE_MS;

/** A pod evicted before then could land on a node that is itself about to leave. */
const taintsFirst: Rule = (_, { taintingSinceMs, policy, nowMs }) => {
  const untilMs = (taintingSinceMs ?? -Infinity) + Math.min(policy.roomTimeoutMs, LONGEST_TAINTING_MS);
  if (nowMs >= untilMs) return undefined;
  return { blocker: { kind: "outdated-taint", text: "the other outdated nodes are being tainted first" }, untilMs };
};

const LONGEST_FENCING_MS = 10 * SECOND_MS;

/** Likewise on a scale-in, where nothing says which nodes will leave until each one's message arrives. */
const fencesFirst: Rule = ({ fenceSeenAtMs }, { isFencing, nowMs }) => {
  const untilMs = (fenceSeenAtMs ?? nowMs) + LONGEST_FENCING_MS;
  if (!isFencing || nowMs >= untilMs) return undefined;
  return { blocker: { kind: "fencing", text: "the other leaving nodes are being fenced first" }, untilMs };
};

/** No new drain while pods that we displaced have nowhere to run; past the cap, one at a time. */
const displacedFirst: Rule = ({ startedAtMs }, { displaced, tally, policy, nowMs }) => {
  if (displaced === undefined) return undefined;
  if (displaced === "unknown") {
    const untilMs = startedAtMs + policy.roomTimeoutMs;
    const text = "it is not known yet whether the pods of earlier drains were scheduled";
    return nowMs < untilMs ? { blocker: { kind: "pending-pods", text }, untilMs } : undefined;
  }
  const text = `pod ${displaced.pod}, displaced by a drain, cannot be scheduled`;
  const blocker: Blocker = { kind: "pending-pods", text, pod: displaced.pod };
  const untilMs = displaced.sinceMs + policy.roomTimeoutMs;
  if (nowMs < untilMs) return { blocker, untilMs };
  return tally.slots > 0 ? { blocker } : undefined;
};

const freeSlot: Rule = ({ zone }, { tally, policy, nodeCount }) => {
  const slots = policy.maxDraining
    ? slotsUnder(policy.maxDraining, nodeCount)
    : Math.max(10, Math.floor(nodeCount / 10));
  if (tally.slots >= slots) return { blocker: { kind: "slot", text: "as many nodes drain as --max-draining allows" } };
  const zoneSlots = policy.maxDrainingPerZone ? slotsUnder(policy.maxDrainingPerZone, nodeCount) : Infinity;
  if ((tally.slotsByZone.get(zone) ?? 0) < zoneSlots) return undefined;
  return { blocker: { kind: "slot", text: `as many nodes drain in ${zone} as --max-draining-per-zone allows` } };
};

const RULES: readonly Rule[] = [roomFirst, taintsFirst, fencesFirst, displacedFirst, freeSlot];

function add<Key>(counts: Map<Key, number>, key: Key, amount: number): void {
  counts.set(key, (counts.get(key) ?? 0) + amount);
}

function takeSlot(tally: Tally, { zone, empty, losesPower }: Candidate): void {
  if (empty || losesPower) return;
  tally.slots += 1;
  add(tally.slotsByZone, zone, 1);
}

/** Which of the fenced nodes may start to drain. */
export function admit(facts: AdmissionFacts, policy: Policy, nowMs: number): Admissions {
  const tally: Tally = { slots: 0, slotsByZone: new Map(), inLine: new Map() };
  const context = { ...facts, policy, nowMs, tally };
  const decisions: Admissions["decisions"] = new Map();
  const wakesMs: (number | undefined)[] = [];

  for (const candidate of facts.candidates.filter(({ draining }) => draining)) {
    const parksAtMs = (candidate.idleSinceMs ?? Infinity) + PARK_AFTER_MS;
    if (nowMs >= parksAtMs) continue;
    takeSlot(tally, candidate);
    wakesMs.push(parksAtMs);
  }

  const line = facts.candidates.filter(({ draining }) => !draining).sort(byUrgency);
  for (const { groupName } of line) add(tally.inLine, groupName, 1);
  for (const candidate of line) {
    const skipsLine = candidate.losesPower || candidate.empty || nowMs >= candidate.mustStartAtMs;
    const wait = skipsLine
      ? undefined
      : RULES.values()
          .map((rule) => rule(candidate, context))
          .find(Boolean);
    decisions.set(candidate.instanceId, wait?.blocker ?? "admitted");
    add(tally.inLine, candidate.groupName, -1);
    if (wait === undefined) takeSlot(tally, candidate);
    else wakesMs.push(wait.untilMs, candidate.mustStartAtMs);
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
