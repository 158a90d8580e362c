import type { Controls } from "../controls/controls.ts";
import { pausedUntilMs } from "../controls/controls.ts";
import { type ControlPlane, isAtRest } from "../drain/control-plane.ts";
import { slotsUnder } from "../drain/queue.ts";
import type { GroupState, Member } from "../model/capacity.ts";
import { capacityOf } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { isInService, isRefreshActive } from "../model/fleet.ts";
import type { Policy } from "../model/policy.ts";
import type { Report } from "../model/reports.ts";
import { listOf } from "../model/text.ts";
import { latest, SECOND_MS } from "../model/time.ts";
import { nodesOf } from "../rollout/snapshot.ts";
import { liveRolloutOf } from "../rollout/state.ts";
import { opensAtMs } from "./calendar.ts";
import type { Due } from "./due.ts";
import { dueTimesOf, isEpidemic, mostPressingFirst } from "./due.ts";
import type { Objection } from "./obstacles.ts";
import type { StartedReplacement } from "./record.ts";
import type { GroupRules } from "./rules.ts";

/** Which replacements to start now. */

export interface GroupWork extends GroupState {
  rules: GroupRules;
  hasDrainHook: boolean;
  /** Auto-refresh would start a refresh, or has yet to find out. */
  drift: "drifted" | "pending" | undefined;
  /** The brake is on, or pods on its newest nodes have yet to show that they work. */
  isBraked: boolean;
  /** The brake is on because of its nodes, and a refresh to another image is the way out. */
  hasFailedNodes: boolean;
  /** When a replacement was last seen under way. */
  busyAtMs: number;
}

export interface PolicyFacts {
  groups: readonly GroupWork[];
  started: readonly StartedReplacement[];
  controls: Controls;
  isClusterIll: boolean;
  controlPlane: ControlPlane;
  /** Found undrainable lately, and not to be looked at again yet. */
  isPassedOver(instanceId: string): boolean;
  objectionTo(member: Member, state: GroupState): Objection;
}

export interface ReplacementPlan {
  replace: (Due & { group: string })[];
  refresh: string[];
  passOver: (Due & { objection: string })[];
  /** Every instance that the policy wants replaced, whatever stands in the way. */
  due: Due[];
  notes: Report[];
  wakeAtMs: number;
}

/** Each one's pods are read, so a long run of nodes that cannot drain is looked at a few at a time. */
const MOST_EXAMINED = 5;
/** The end of a soak, or of a new pod's start, wakes nobody. */
const LOOK_AGAIN_MS = 15 * SECOND_MS;

interface Context extends PolicyFacts {
  policy: Policy;
  nowMs: number;
  plan: ReplacementPlan;
  wakeAt(atMs: number): void;
}

function dueIn({ members, rules }: GroupWork, { policy, nowMs, wakeAt }: Context): Due[] {
  const wishes = { ...policy, maxNodeAgeMs: rules.maxNodeAgeMs };
  const times = members.map((member) => dueTimesOf(member, wishes));
  for (const { atMs } of times.flat()) wakeAt(atMs);
  return times.flatMap((own) => own.find(({ atMs }) => nowMs >= atMs) ?? []).sort(mostPressingFirst);
}

/** Whether the ASG's windows, the freezes and a pause let work start in it now. */
function isOpen({ rules }: GroupWork, { controls, nowMs, wakeAt }: Context): boolean {
  const atMs = Math.max(opensAtMs(rules, nowMs), pausedUntilMs(controls));
  wakeAt(atMs);
  return rules.faults.length === 0 && nowMs >= atMs;
}

function isTaken({ group, refresh }: GroupWork): boolean {
  return isRefreshActive(refresh) || liveRolloutOf(group, refresh) !== undefined;
}

/** A node that keeps a startup taint, or has been given it again, is of no more use than one that is not Ready. */
function deadNodesOf({ members }: GroupWork, { policy, nowMs }: Context): NodeView[] {
  const afterMs = Math.min(policy.repairAfterMs ?? Infinity, policy.joinTimeoutMs);
  const isUnable = ({ instance, node, startup }: Member): boolean =>
    isInService(instance) && (!node?.ready || !!startup?.failsJoin);
  return nodesOf(members.filter(isUnable)).filter((node) => nowMs >= node.readyChangedAtMs + afterMs);
}

/** Whatever else takes a node from the ASG uses up a slot. For a repair, or for one of themselves, dead nodes do not. */
function isDown(node: NodeView, dead: readonly NodeView[]): boolean {
  return !node.ready || dead.includes(node);
}

function freeSlots(work: GroupWork, { cause, node }: Due, context: Context): number {
  const { group, members } = work;
  const { started, policy } = context;
  const { terminating, shortfall } = capacityOf(group, members);
  const staying = members.filter(({ instance }) => isInService(instance));
  const asked = staying.filter(({ instance }) => started.some(({ instanceId }) => instanceId === instance.id)).length;
  const dead = deadNodesOf(work, context);
  const missing = shortfall - (cause === "repair" || isDown(node, dead) ? dead.length : 0);
  return slotsUnder(policy.maxReplacing, group.desired) - asked - Math.max(terminating, missing);
}

function noteDeadMember({ group: { name: group } }: GroupWork, { controlPlane, policy, nowMs, plan }: Context): void {
  const dead = controlPlane.members.find(
    ({ node }) => node?.ready === false && nowMs >= node.readyChangedAtMs + policy.joinTimeoutMs,
  );
  if (dead?.node === undefined) return;
  const text = `no healthy node of ${group} is replaced while the control plane's ${dead.node.name} is not Ready; replace that, or set --repair-after`;
  plan.notes.push({ event: "PassedOver", group, text });
}

/** The drain keeps the quorum by itself, but AWS takes an instance out of its load balancers before its hook opens. */
function controlPlaneSlots({ group }: GroupWork, { controlPlane, groups, started, plan }: Context): number {
  const isOfControlPlane = (name: string): boolean => controlPlane.groups.some((each) => each.name === name);
  if (!isOfControlPlane(group.name)) return Infinity;
  const busy = [
    ...[...started, ...plan.replace].map((each) => each.group),
    ...plan.refresh,
    ...groups.filter(isTaken).map((each) => each.group.name),
  ];
  return Number(isAtRest(controlPlane) && !busy.some(isOfControlPlane));
}

function choose(work: GroupWork, candidates: readonly Due[], context: Context): void {
  const { plan, objectionTo } = context;
  const chosen: ReplacementPlan["replace"] = [];
  const taken = plan.replace.filter(({ group }) => group === work.group.name).length;
  const [first] = candidates;
  if (first === undefined) return;
  // A member that is down already costs the quorum nothing, and has to be replaced before any other can be.
  const costsNothing = taken === 0 && isDown(first.node, deadNodesOf(work, context));
  const inControlPlane = Math.max(controlPlaneSlots(work, context), Number(costsNothing));
  const slots = Math.min(freeSlots(work, first, context) - taken, inControlPlane);
  if (inControlPlane === 0) noteDeadMember(work, context);
  for (const due of candidates.slice(0, slots + MOST_EXAMINED)) {
    const member = work.members.find(({ instance }) => instance.id === due.instanceId);
    if (member === undefined || chosen.length >= slots) break;
    const objection = work.hasDrainHook
      ? objectionTo(member, work)
      : { reason: "its ASG has no terminate hook of lastcall's" };
    // A batch starts as one, since a soak would otherwise come between its nodes.
    if (objection === "pending") return;
    if (objection) plan.passOver.push({ ...due, objection: objection.reason });
    else chosen.push({ ...due, group: work.group.name });
  }
  plan.replace.push(...chosen);
}

function planRepairs(work: GroupWork, repairs: readonly Due[], context: Context): void {
  const { policy, nowMs, plan, isClusterIll } = context;
  const group = work.group.name;
  if (repairs.length === 0 || isTaken(work) || work.isBraked) return;
  const where = isEpidemic(nodesOf(work.members), policy, nowMs) ? group : isClusterIll && "the cluster";
  if (!where) choose(work, repairs, context);
  else
    plan.notes.push({
      event: "RepairStopped",
      group,
      text: `more than 20% of the nodes of ${where} are unhealthy, so none of ${group} is repaired`,
    });
}

/** Dead nodes that are due go first. Those that are not due use up slots, until someone deals with them. */
function despiteDeadNodes(work: GroupWork, due: readonly Due[], context: Context): readonly Due[] {
  const dead = deadNodesOf(work, context);
  const dueAndDead = due.filter(({ node }) => dead.includes(node));
  const { name: group, desired } = work.group;
  if (dueAndDead.length > 0) return dueAndDead;
  if (due.length === 0 || dead.length < slotsUnder(context.policy.maxReplacing, desired)) return due;
  const text = `no healthy node of ${group} is replaced while ${listOf(dead.map(({ name }) => name))} is not Ready or has a startup taint; replace that, or set --repair-after`;
  context.plan.notes.push({ event: "PassedOver", group, text });
  return [];
}

function hasSoaked({ members, busyAtMs }: GroupWork, { policy: { soakMs }, nowMs }: Context): boolean {
  return (
    soakMs === 0 || nowMs >= latest([busyAtMs, ...nodesOf(members).map(({ createdAtMs }) => createdAtMs)]) + soakMs
  );
}

/** Returns whether the ASGs that come later in the order have to wait for this one. */
function planGroup(work: GroupWork, hasTurn: boolean, context: Context): boolean {
  const { plan, started, controls, nowMs, isPassedOver, wakeAt } = context;
  const due = dueIn(work, context);
  plan.due.push(...due);
  plan.notes.push(...work.rules.faults.map((text) => ({ event: "InvalidTag", group: work.group.name, text }) as const));
  const free = due.filter(({ instanceId }) => {
    wakeAt(pausedUntilMs(controls, instanceId));
    return (
      nowMs >= pausedUntilMs(controls, instanceId) &&
      !isPassedOver(instanceId) &&
      !started.some((each) => each.instanceId === instanceId)
    );
  });
  const { repairs = [], others = [] } = Object.groupBy(free, ({ cause }) =>
    cause === "repair" ? "repairs" : "others",
  );
  const routine = despiteDeadNodes(work, others, context);
  planRepairs(work, repairs, context);

  const isAble = (routine.length > 0 || work.drift !== undefined) && isOpen(work, context);
  if (isAble || repairs.length > 0) wakeAt(nowMs + LOOK_AGAIN_MS);
  const isReplacing = started.some(({ group, cause }) => group === work.group.name && cause !== "repair");
  if (isAble && hasTurn && !isTaken(work)) {
    const mayRefresh = work.hasFailedNodes || (!isReplacing && !work.isBraked && controlPlaneSlots(work, context) > 0);
    if (work.drift === "drifted" && mayRefresh) plan.refresh.push(work.group.name);
    else if (work.drift === undefined && !work.isBraked && hasSoaked(work, context)) choose(work, routine, context);
  }
  return isAble || isReplacing || isTaken(work) || work.isBraked;
}

export function planReplacements(facts: PolicyFacts, policy: Policy, nowMs: number): ReplacementPlan {
  const plan: ReplacementPlan = { replace: [], refresh: [], passOver: [], due: [], notes: [], wakeAtMs: Infinity };
  const wakeAt = (atMs: number): void => {
    if (atMs > nowMs) plan.wakeAtMs = Math.min(plan.wakeAtMs, atMs);
  };
  const context = { ...facts, policy, nowMs, plan, wakeAt };
  let busyOrder = Infinity;
  for (const work of facts.groups.toSorted((a, b) => a.rules.order - b.rules.order))
    if (planGroup(work, work.rules.order <= busyOrder, context)) busyOrder = Math.min(busyOrder, work.rules.order);
  return plan;
}
