/** What really happened, read from the simulated servers. Nothing in this folder uses the product's own logic. */
import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { type HookEvent, TERMINATING } from "../../lab/aws/cloud.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { QUEUE_ARN } from "../world/queue.ts";
import { type Call, CLUSTER_NAME, type Replica } from "../world/replica.ts";
import type { World } from "../world/world.ts";
import { isReleasedByOperator } from "./controls.ts";
import { DrainRequests } from "./requests.ts";

export const LEAVING_TAINT = "lastcall/leaving";

/** A withdrawal that is only in the tag is seen at the next poll of the ASGs. */
const WITHDRAWAL_SEEN_MS = MINUTE;

const AT_REST = /^(Pending|InService|Warmed:Stopped)|Retained$/;

export interface OpenHook extends HookEvent {
  /** When its scaling activity began, which is a little before it opened. */
  activityAtMs: number;
  /** Earlier still if it follows another on one way out, as when the move to a warm pool turns into a termination. */
  drainFromMs: number;
  openedAtMs: number;
  beatAtMs: number;
  timeoutMs: number;
  capMs: number;
}

export const isFenced = (node: NodeView) => node.taints.some(({ key }) => key === LEAVING_TAINT);
const isHardFenced = (node: NodeView) =>
  node.cordoned && node.taints.some(({ key, effect }) => key === LEAVING_TAINT && effect === "NoSchedule");
const belongsToItsNode = ({ mirror, owner, annotations }: PodView) =>
  mirror || owner?.kind === "DaemonSet" || annotations["cluster-autoscaler.kubernetes.io/daemonset-pod"] === "true";
export const isWorkload = (pod: PodView) => pod.phase !== "finished" && !belongsToItsNode(pod);

export class Facts {
  /** Our hooks only, by token. */
  readonly hooks = new Map<string, OpenHook>();
  /** By node uid. */
  readonly fencedAtMs = new Map<string, number>();
  /** By node uid, for as long as the taint is NoSchedule. */
  readonly hardFencedAtMs = new Map<string, number>();
  /** By pod uid. */
  readonly boundAtMs = new Map<string, number>();
  /** By instance id: the earliest time at which AWS has said that it loses power, or at which it did. */
  readonly powerEndsAtMs = new Map<string, number>();
  readonly maintenanceAtMs = new Map<string, number>();
  readonly rebalanced = new Set<string>();
  /** By instance id: the last time that one of our terminate hooks held it. */
  readonly lastDrainHook = new Map<string, OpenHook>();
  /** By instance id, which AWS forgets once the instance has gone. */
  readonly groupOf = new Map<string | undefined, string | undefined>();
  readonly requests: DrainRequests;
  /** By node uid: when lastcall first tried to patch it, if no patch has taken effect since. */
  readonly #patchTriedAtMs = new Map<string, number>();
  /** By instance id: its first notice, and the first fence of its departure, which a reopening does not move. */
  readonly #noticedAtMs = new Map<string, number>();
  readonly #firstFencedAtMs = new Map<string | undefined, number>();
  readonly #leavingSinceMs = new Map<string, number>();
  readonly #freshReads = new Map<Replica, Map<string, number[]>>();
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
    this.requests = new DrainRequests(world);
    const { cloud, api, clock } = world;
    cloud.on("launched", ({ id, groupName }) => this.groupOf.set(id, groupName));
    cloud.on("hookOpened", (event) => this.#onHook(event));
    cloud.on("heartbeat", ({ token }) => Object.assign(this.hooks.get(token) ?? {}, { beatAtMs: clock.now() }));
    cloud.on("stateChanged", ({ id, state }) => AT_REST.test(state) && this.#leavingSinceMs.delete(id));
    cloud.on("message", ({ body }) => this.#onMessage(JSON.parse(body)));
    api.nodes.listeners.add(({ before, after, atMs }) => {
      if (after && after.annotations !== before?.annotations) this.#patchTriedAtMs.delete(after.uid);
      if (after && isFenced(after) && !(before && isFenced(before))) this.fencedAtMs.set(after.uid, atMs);
      if (after && !after.annotations["lastcall/departure"]) this.#firstFencedAtMs.delete(after.instanceId);
      else if (after && isFenced(after) && !this.#firstFencedAtMs.has(after.instanceId))
        this.#firstFencedAtMs.set(after.instanceId, atMs);
      if (after && !isHardFenced(after)) this.hardFencedAtMs.delete(after.uid);
      else if (after && !this.hardFencedAtMs.has(after.uid)) this.hardFencedAtMs.set(after.uid, atMs);
    });
    api.pods.listeners.add(({ before, after, atMs }) => {
      if (after?.nodeName && !before?.nodeName) this.boundAtMs.set(after.uid, atMs);
    });
    world.on("call", (call) => this.#onCall(call));
    world.on("attempt", ({ action, input, atMs }) => {
      if (action === "patch nodes" && !this.#patchTriedAtMs.has(input.node.uid))
        this.#patchTriedAtMs.set(input.node.uid, atMs);
    });
  }

  isOurHook(groupName: string, hookName: string) {
    const { tags, hooks } = this.#world.cloud.group(groupName);
    const isClaimed = hookName.startsWith("lastcall-") || hooks.get(hookName)?.targetArn === QUEUE_ARN;
    return tags.has(`kubernetes.io/cluster/${CLUSTER_NAME}`) && isClaimed;
  }

  isOurGroup(groupName = "") {
    return [...this.#world.cloud.group(groupName).hooks.keys()].some((name) => this.isOurHook(groupName, name));
  }

  drainHookOf(id: string | undefined) {
    const hook = this.lastDrainHook.get(id ?? "");
    return hook && this.hooks.get(hook.token);
  }

  /** The earliest that its present departure can be said to have begun. */
  leavingFromMs(instanceId: string) {
    const beginnings = [this.#noticedAtMs, this.#leavingSinceMs, this.#firstFencedAtMs];
    return Math.min(...beginnings.map((atMs) => atMs.get(instanceId) ?? Infinity));
  }

  wereLookupsThrottled(withinMs: number) {
    return this.#world.faults.lookupThrottles.some(({ untilMs }) => untilMs > this.#world.clock.now() - withinMs);
  }

  /** Whether a command wants the instance drained, or did so lately that the controller may not know better yet. */
  mayBeRequested(instanceId: string) {
    const lastAtMs = this.requests.lastAtMs(instanceId);
    return lastAtMs > -Infinity && this.longestCalmMs(lastAtMs, this.#world.clock.now(), "any") < WITHDRAWAL_SEEN_MS;
  }

  /** Whether it has been refusing lastcall's patches for a while, with its time running out. */
  isUnwritable({ uid, instanceId = "" }: NodeView) {
    const hasBeenRefusing = this.#world.clock.now() >= (this.#patchTriedAtMs.get(uid) ?? Infinity) + 10 * SECOND;
    const isHurried = this.earliestDeadlineMs(instanceId) < this.#world.clock.now() + HOUR;
    return hasBeenRefusing && (isHurried || isReleasedByOperator(this.#world, instanceId));
  }

  retains(groupName: string) {
    const { settings } = this.#world.cloud.group(groupName);
    return settings.InstanceLifecyclePolicy?.RetentionTriggers?.TerminateHookAbandon === "retain";
  }

  /** When this replica was last served a consistent list of `nodes`, or of the pods of the named node. */
  freshReadAtMs(replica: Replica, what: string, notAfterMs = Infinity) {
    return (
      this.#freshReads
        .get(replica)
        ?.get(what)
        ?.findLast((atMs) => atMs <= notAfterMs) ?? -Infinity
    );
  }

  /** The soonest that lastcall may treat as the instance's deadline. Messages round their times down. */
  earliestDeadlineMs(instanceId: string) {
    const hook = this.lastDrainHook.get(instanceId);
    const { drainDeadlineMs = Infinity } = this.#world.policy;
    const hookMs = hook ? hook.drainFromMs + Math.min(hook.capMs - MINUTE, drainDeadlineMs) : Infinity;
    const noticeMs = Math.min(
      ...[this.powerEndsAtMs, this.maintenanceAtMs].map((at) => at.get(instanceId) ?? Infinity),
    );
    const fencedAtMs = this.#firstFencedAtMs.get(instanceId) ?? Infinity;
    return Math.min(hookMs, noticeMs, noticeMs < Infinity ? fencedAtMs + drainDeadlineMs : Infinity) - SECOND;
  }

  /** The longest stretch between the two times with no trouble, or with none that stops heartbeats. */
  longestCalmMs(fromMs: number, untilMs: number, which: "any" | "silencing") {
    let [longestMs, sinceMs] = [0, fromMs];
    for (const trouble of this.#world.faults.troubles) {
      if (which === "silencing" && !trouble.silencing) continue;
      longestMs = Math.max(longestMs, Math.min(trouble.fromMs, untilMs) - sinceMs);
      sinceMs = Math.max(sinceMs, trouble.untilMs);
    }
    return Math.max(longestMs, untilMs - sinceMs);
  }

  hasBeenCalmFor(durationMs: number) {
    const nowMs = this.#world.clock.now();
    return this.longestCalmMs(nowMs - durationMs, nowMs, "any") >= durationMs;
  }

  #onHook(event: HookEvent) {
    if (!this.isOurHook(event.groupName, event.hookName)) return;
    const { cloud, clock } = this.#world;
    const timeoutMs = (cloud.group(event.groupName).hooks.get(event.hookName)?.timeoutSeconds ?? 0) * SECOND;
    const activityAtMs = Number(cloud.instance(event.instanceId).activity?.StartTime);
    const hook = {
      ...{ ...event, timeoutMs, capMs: Math.min(48 * HOUR, 100 * timeoutMs) },
      ...{ openedAtMs: clock.now(), beatAtMs: clock.now() },
      ...{ activityAtMs, drainFromMs: this.#leavingSinceMs.get(event.instanceId) ?? activityAtMs },
    };
    this.hooks.set(event.token, hook);
    if (event.transition !== TERMINATING) return;
    this.lastDrainHook.set(event.instanceId, hook);
    this.#leavingSinceMs.set(event.instanceId, hook.drainFromMs);
  }

  #onMessage({ "detail-type": type = "", detail = {} as Record<string, string>, resources = [""] }) {
    const nowMs = this.#world.clock.now();
    const lower = (times: Map<string, number>, id: string, atMs: number) =>
      times.set(id, Math.min(atMs, times.get(id) ?? Infinity));
    const id = detail["instance-id"];
    if (/Spot|Rebalance|Health/.test(type)) lower(this.#noticedAtMs, id ?? resources[0], nowMs);
    if (type.includes("Spot")) lower(this.powerEndsAtMs, id, nowMs + 2 * MINUTE);
    if (type.includes("Rebalance")) this.rebalanced.add(id);
    if (type.includes("Health")) lower(this.maintenanceAtMs, resources[0], Date.parse(detail.startTime));
    if (type.includes("State-change") && detail.state !== "running") lower(this.powerEndsAtMs, id, nowMs);
  }

  #onCall({ replica, action, input, atMs }: Call) {
    if (input.freshness !== "consistent") return;
    const reads = this.#freshReads.get(replica) ?? new Map();
    const what = input.nodeName ?? action.replace("list ", "");
    this.#freshReads.set(replica, reads.set(what, [...(reads.get(what) ?? []), atMs]));
  }
}
