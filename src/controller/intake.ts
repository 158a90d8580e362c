import { isLate } from "../core/drain/interruptions.ts";
import type { HookNotice, InstanceNotice, Notice } from "../core/notices.ts";
import { hasOwnTag } from "../core/ownership.ts";
import type { Delivery } from "../core/ports.ts";
import { formatTime, MINUTE_MS } from "../core/time.ts";
import { backoffMs, sleep } from "../runtime/clock.ts";
import { reportFailure } from "./context.ts";
import type { Departures } from "./drain/departures.ts";
import type { World } from "./world.ts";

/** Several long polls, each with its retries. */
const STALL_AFTER_MS = 5 * MINUTE_MS;

/** `foreign` is for another consumer of the queue, if there is one. */
type Disposition = "handled" | "foreign";

/** Turns messages into work. Each is handled in the background, so that none delays the next poll. */
export function takeMessages(departures: Departures, world: World): void {
  const { queue, inventory, hooks, clock, signal, report, policy } = world;
  const beat = world.pulse.watch("queue", STALL_AFTER_MS, signal);
  /** By message id. A redelivery only brings a newer receipt. */
  const inHand = new Map<string, Delivery>();
  let pollFailures = 0;

  async function onHook(notice: HookNotice): Promise<Disposition> {
    const { groupName, hookName, instanceId } = notice;
    await hooks.confirm(notice);
    const known = inventory.group(groupName);
    if (known?.ourHooks.some(({ name }) => name === hookName)) return "handled";
    if (known !== undefined && notice.transition === "terminate") {
      const text = `hook ${hookName} on ${groupName} is not ours, so it is not answered; if it should be, add it to --hook-name`;
      report({ event: "UnclaimedHook", text, instanceId, group: groupName });
    }
    const node = world.nodes.of(instanceId);
    if (known === undefined && node !== undefined && notice.transition === "terminate") {
      const text = `a node of this cluster is leaving undrained, because ${groupName} lacks the cluster's tag; run lastcall enroll`;
      report({ event: "UnclaimedHook", text, instanceId, group: groupName, node });
    }
    return "foreign";
  }

  async function isOurs(instanceId: string): Promise<boolean> {
    if (inventory.instance(instanceId) === undefined) await inventory.rereadInstance(instanceId);
    if (inventory.isOurs(inventory.instance(instanceId)?.groupName)) return true;
    return (
      world.ownership.tagIsExplicit &&
      hasOwnTag((await world.fleet.machine(instanceId))?.tags ?? {}, world.ownership.tag)
    );
  }

  async function isStillTrue({ instanceId, interruption }: InstanceNotice): Promise<boolean> {
    if (isLate(interruption, clock.now())) return false;
    if (interruption.kind === "rebalance") return policy.onRebalance === "replace" && !!inventory.instance(instanceId);
    if (interruption.kind !== "stopped") return true;
    if (world.nodes.known && world.nodes.of(instanceId) === undefined) return false;
    const state = (await world.fleet.machine(instanceId))?.state;
    return state !== "running" && state !== "pending";
  }

  async function onInterruption(notice: InstanceNotice): Promise<Disposition> {
    const { instanceId, interruption } = notice;
    if (!(await isOurs(instanceId))) return "foreign";
    if (!(await isStillTrue(notice))) return "handled";
    const { kind, atMs } = interruption;
    const text = `received a ${kind} notice, for ${formatTime(atMs)}`;
    report({ event: "NoticeReceived", text, instanceId, node: world.nodes.of(instanceId), cause: kind });
    await departures.interrupt(instanceId, interruption);
    return "handled";
  }

  async function onNotice(notice: Notice): Promise<Disposition> {
    if (notice.kind === "hook") return onHook(notice);
    if (notice.kind === "interruption") return onInterruption(notice);
    await inventory.rereadGroup(notice.groupName);
    return inventory.isOurs(notice.groupName) ? "handled" : "foreign";
  }

  async function dispositionOf({ decoded }: Delivery): Promise<Disposition> {
    if (decoded.kind === "test") {
      const group = decoded.groupName;
      report({ event: "TestNotification", text: "a hook's test message arrived", group });
      if (group !== undefined) await inventory.rereadGroup(group);
      return "handled";
    }
    const dispositions = await Promise.all(decoded.kind === "notices" ? decoded.notices.map(onNotice) : []);
    if (dispositions.includes("handled")) return "handled";
    report({ event: "IgnoredMessage", text: "a message was not for us" });
    return "foreign";
  }

  /** Retries here rather than through redelivery, which would count towards the dead-letter queue. */
  async function handle(first: Delivery): Promise<void> {
    let disposition: Disposition | undefined;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        disposition ??= await dispositionOf(first);
        const newest = inHand.get(first.id) ?? first;
        await (disposition === "foreign" && policy.sharedQueue ? newest.handBack() : newest.delete());
        return;
      } catch (error) {
        reportFailure(world, error, failures);
        // The work is done. A message that could not be deleted comes round again.
        if (disposition !== undefined) return;
        await sleep(clock, backoffMs(failures), signal);
      }
    }
  }

  function onDelivery(delivery: Delivery): void {
    const { id, decoded } = delivery;
    if (decoded.kind === "unreadable") {
      report({ event: "UnreadableMessage", text: `left message ${id} for the dead-letter queue: ${decoded.reason}` });
      return;
    }
    const isNew = !inHand.has(id);
    inHand.set(id, delivery);
    if (isNew) void handle(delivery).finally(() => inHand.delete(id));
  }

  function onPoll(error?: unknown): void {
    beat();
    pollFailures = error === undefined ? 0 : pollFailures + 1;
    if (error !== undefined) reportFailure(world, error, pollFailures);
  }

  queue.consume({ onDelivery, onPoll }, signal);
}
