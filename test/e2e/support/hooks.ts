import type { HookOptions } from "../../lab/aws/cloud.ts";
import type { Lab } from "../../lab/lab.ts";
import type { Machine } from "../../lab/machines.ts";
import { until } from "../../lab/support/until.ts";

export const CONTINUED = { how: "completed", result: "CONTINUE" };

/** Its default kills the instance, so a launch that lastcall fails to answer cannot pass for a success. */
export const readyHook = (lab: Lab, changes: Partial<HookOptions> = {}) =>
  lab.drainHook({ name: "lastcall-ready", transition: "launch", defaultResult: "ABANDON", ...changes });

/** How the machine's hooks have ended so far, oldest first. */
export const endingsOf = (lab: Lab, { id }: Machine) =>
  lab.observer.closedHooks.filter(({ instanceId }) => instanceId === id);

export const heartbeatsOf = (lab: Lab, { id }: Machine) =>
  lab
    .awsCalls("RecordLifecycleActionHeartbeat")
    .filter(({ input, error }) => !error && "InstanceId" in input && input.InstanceId === id);

/** Waits for this many more heartbeats on each machine. It is also how a test lets time pass under a hook. */
export function untilHeartbeats(lab: Lab, count: number, ...machines: Machine[]) {
  const goals = machines.map((machine) => heartbeatsOf(lab, machine).length + count);
  return until(() => machines.every((machine, index) => heartbeatsOf(lab, machine).length >= goals[index]), {
    what: `${count} heartbeats on ${machines.map(({ node }) => node)}`,
  });
}

export async function untilQueueIsEmpty(lab: Lab) {
  await lab.router.delivered();
  await until(async () => (await lab.queue.depth()) === 0, { what: "every message to be deleted" });
}

/** What lastcall has written on the machine's Node, if anything. */
export const recordOn = (lab: Lab, machine: Machine) =>
  JSON.parse(lab.node(machine)?.metadata.annotations?.["lastcall/departure"] ?? "null");

/** Terminates the instance through its group, which launches another. */
export function replace(lab: Lab, { id }: Machine) {
  const input = { InstanceId: id, ShouldDecrementDesiredCapacity: false };
  lab.cloud.apply("autoscaling", "TerminateInstanceInAutoScalingGroup", input);
}

/** The machine that a group launches after the `count` that it has had so far. */
export const untilLaunched = (lab: Lab, group: string, count: number) =>
  until(() => lab.machinesOf(group).find(({ node }) => node === `${group}-${count + 1}`));
