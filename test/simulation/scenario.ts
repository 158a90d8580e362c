/** Random fleets, workloads and settings, and how one run of them goes. */
import * as fc from "fast-check";
import type { GroupOptions, HookOptions } from "../lab/aws/cloud.ts";
import { happen, type Incident, incidents } from "./incidents.ts";
import { Simulation } from "./simulation.ts";
import { MINUTE, SECOND } from "./world/clock.ts";
import { type MessageQueue, QUEUE_ARN } from "./world/queue.ts";
import { CLUSTER_NAME } from "./world/replica.ts";
import type { App } from "./world/workloads.ts";
import type { Setup } from "./world/world.ts";

export interface Scenario {
  setup: Setup;
  post: MessageQueue["post"];
  incidents: Incident[];
}

export const OUR_TAGS = { [`kubernetes.io/cluster/${CLUSTER_NAME}`]: "owned" };

const rarely = fc.constantFrom(false, false, false, false, true);

const group = (name: string, tags: Record<string, string>) =>
  fc
    .record({
      desired: fc.integer({ min: 1, max: 4 }),
      timeoutSeconds: fc.constantFrom(300, 30, 60, 1800),
      byName: fc.boolean(),
      gatesLaunch: fc.boolean(),
      hasForeignHook: rarely,
      retain: rarely,
      hasWarmPool: rarely,
      isBalanced: rarely,
    })
    .map(
      ({
        desired,
        timeoutSeconds,
        byName,
        gatesLaunch,
        hasForeignHook,
        retain,
        hasWarmPool,
        isBalanced,
      }): GroupOptions => {
        const drain =
          byName || tags !== OUR_TAGS ? { name: "lastcall-drain" } : { name: "drain", targetArn: QUEUE_ARN };
        const hooks: HookOptions[] = [{ ...drain, timeoutSeconds, defaultResult: retain ? "ABANDON" : "CONTINUE" }];
        if (hasForeignHook) hooks.unshift({ name: "backup", timeoutSeconds: 90, defaultResult: "CONTINUE" });
        if (gatesLaunch)
          hooks.push({ name: "lastcall-ready", transition: "launch", timeoutSeconds: 60, defaultResult: "CONTINUE" });
        return {
          name,
          tags,
          desired,
          hooks,
          retain,
          targetGroups: isBalanced ? [name] : [],
          ...(hasWarmPool && { warmPool: { maxPrepared: desired + 1, reuse: true } }),
        };
      },
    );

const groups = fc
  .tuple(
    group("blue", OUR_TAGS),
    fc.option(group("green", OUR_TAGS), { freq: 2 }),
    fc.oneof(fc.constant(null), fc.constant(null), group("theirs", { "kubernetes.io/cluster/other": "owned" })),
  )
  .map((each) => each.filter((options) => options !== null));

const app = fc.record({
  kind: fc.constantFrom<App["kind"]>("ReplicaSet", "ReplicaSet", "ReplicaSet", "DaemonSet", "Static", "Bare", "Job"),
  graceMs: fc.constantFrom(30 * SECOND, SECOND, 150 * SECOND),
  stopMs: fc.constantFrom(SECOND, 20 * SECOND, 100 * SECOND),
  startMs: fc.constantFrom(2 * SECOND, 15 * SECOND),
  replicas: fc.integer({ min: 1, max: 4 }),
  budgets: fc.constantFrom<number[]>([], [], [1], [1], [2], [0], [1, 1]),
  annotations: fc.constantFrom({}, {}, {}, { "lastcall/surge": "true" }, { "karpenter.sh/do-not-disrupt": "true" }),
  quirk: fc.constantFrom("", "", "", "", "critical", "toleratesAll", "finalizer", "neverReady", "volume"),
});

const apps = fc.array(app, { minLength: 1, maxLength: 4 }).map((list) =>
  list.map(({ quirk, ...rest }, index): App => {
    const name = `app${index}`;
    return rest.kind === "ReplicaSet"
      ? { name, ...rest, ...(quirk && { [quirk]: true }) }
      : { name, ...rest, budgets: [] };
  }),
);

export const scenarios: fc.Arbitrary<Scenario> = fc.record({
  setup: fc.record({
    groups,
    apps,
    seed: fc.noShrink(fc.nat()),
    replicas: fc.constantFrom(1, 2),
    inCluster: fc.boolean(),
    latencyMs: fc.constantFrom(20, 300),
    policy: fc.record({
      drainDeadlineMs: fc.constantFrom(undefined, 2 * MINUTE, 5 * MINUTE),
      maxDraining: fc.constantFrom(undefined, { count: 1 }),
      releaseDelayMs: fc.constantFrom(0, 10 * SECOND),
      roomTimeoutMs: fc.constant(2 * MINUTE),
      holdTimeoutMs: fc.constant(3 * MINUTE),
      joinTimeoutMs: fc.constant(2 * MINUTE),
      onRebalance: fc.constantFrom("ignore", "replace"),
      sharedQueue: rarely,
      surge: fc.constantFrom("annotated", "all"),
    }),
    switches: fc.record({
      hookOrder: fc.constantFrom("together", "oneByOne"),
      terminatingMs: fc.constantFrom(0, 8 * SECOND),
      proceedMs: fc.constantFrom(0, 3 * SECOND),
      healthCheckMs: fc.constantFrom(0, 30 * SECOND),
    }),
  }),
  post: fc.record({
    loss: fc.constantFrom(0, 0, 0.3, 1),
    duplication: fc.constantFrom(0, 0.5),
    delayMs: fc.constantFrom(100, 5 * SECOND, 3 * MINUTE),
  }),
  incidents,
});

/** Far more than the longest queue of drains that these fleets can make. */
const PATIENCE_MS = 45 * MINUTE;
const QUIET_MS = 40 * SECOND;

/** What people would do in the end: fix the image and the machines that stay, and drop budgets that no deadline ends. */
function mend({ world }: Simulation) {
  const { kubelets, workloads, faults, policy, setup } = world;
  faults.disarm();
  kubelets.imageIsBad = false;
  for (const instance of world.instances()) {
    const stays = /^(InService|Pending)/.test(instance.state) && instance.ec2State === "running";
    if (stays && !kubelets.isAlive(instance.id)) kubelets.start(instance);
  }
  if (policy.drainDeadlineMs === undefined) for (const { name } of setup.apps) workloads.apply({ name, budgets: [] });
}

/** Rejects with a `Breach` if lastcall breaks a promise. */
export async function play({ setup, post, incidents }: Scenario) {
  const simulation = await Simulation.start(setup);
  const { world, facts } = simulation;
  world.queue.post = post;
  for (const incident of incidents) {
    await simulation.pass(incident.afterMs);
    simulation.note(`INCIDENT ${JSON.stringify(incident)}`);
    happen(world, incident);
  }
  await simulation.pass(world.kubelets.imageIsBad ? 6 * MINUTE : 2 * MINUTE);
  mend(simulation);

  let busyAtMs = world.clock.now();
  const hasSettled = () => {
    if (facts.hooks.size > 0 || world.clock.now() < world.api.downUntilMs) busyAtMs = world.clock.now();
    return world.clock.now() >= busyAtMs + QUIET_MS;
  };
  if (!(await simulation.pass(PATIENCE_MS, hasSettled)) && facts.hasBeenCalmFor(5 * MINUTE)) {
    const open = [...facts.hooks.values()].map(({ hookName, instanceId }) => `${hookName} of ${instanceId}`);
    simulation.breach("every-hook-ends", `long after the last fault, hooks are still open: ${open}`);
    await simulation.pass(0);
  }
  return simulation;
}
