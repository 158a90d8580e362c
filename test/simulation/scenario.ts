/** Random fleets, workloads and settings, and how one run of them goes. */
import * as fc from "fast-check";
import type { GroupOptions, HookOptions } from "../lab/aws/cloud.ts";
import { happen, type Incident, incidents, type Running } from "./incidents.ts";
import { apps } from "./random-apps.ts";
import { Simulation } from "./simulation.ts";
import { MINUTE, SECOND } from "./world/clock.ts";
import { brakesOf, overrule } from "./world/controls.ts";
import { type MessageQueue, QUEUE_ARN } from "./world/queue.ts";
import { CLUSTER_NAME } from "./world/replica.ts";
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

/** It has the cluster's tag, for a load balancer controller perhaps, and nobody has asked lastcall to look after it. */
const untended = group("untended", OUR_TAGS).map((options) => ({ ...options, hooks: [], retain: false }));

const groups = fc
  .tuple(
    group("blue", OUR_TAGS),
    fc.option(group("green", OUR_TAGS), { freq: 2 }),
    fc.oneof(fc.constant(null), fc.constant(null), group("theirs", { "kubernetes.io/cluster/other": "owned" })),
    fc.oneof({ arbitrary: fc.constant(null), weight: 4 }, { arbitrary: untended, weight: 1 }),
  )
  .map((each) => each.filter((options) => options !== null));

export const scenarios: fc.Arbitrary<Scenario> = fc.record({
  setup: fc.record({
    groups,
    apps,
    seed: fc.noShrink(fc.nat()),
    replicas: fc.constantFrom(1, 2),
    inCluster: fc.boolean(),
    nodeSize: fc.record({ podsPerNode: fc.constantFrom(30, 30, 8) }),
    latencyMs: fc.constantFrom(20, 300),
    clockSkewMs: fc.constantFrom(0, 0, 0, 3 * SECOND, -20 * SECOND, 3 * MINUTE),
    policy: fc.record({
      drainDeadlineMs: fc.constantFrom(undefined, 2 * MINUTE, 5 * MINUTE),
      maxDraining: fc.constantFrom(undefined, { count: 1 }),
      releaseDelayMs: fc.constantFrom(0, 10 * SECOND),
      roomTimeoutMs: fc.constant(2 * MINUTE),
      holdTimeoutMs: fc.constant(3 * MINUTE),
      joinTimeoutMs: fc.constant(2 * MINUTE),
      onRebalance: fc.constantFrom("ignore", "replace"),
      sharedQueue: rarely,
      surge: fc.constantFrom("auto", "auto", "auto", "auto", "annotated", "all"),
      withoutPdb: rarely.map((isEarlier) => (isEarlier ? "keep-one" : "rolling-update")),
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
const SETTLE_TIMEOUT_MS = 45 * MINUTE;
const QUIET_MS = 40 * SECOND;

/** What people would do in the end: fix the image and the machines that stay, and drop PDBs that no deadline ends. */
function repair({ world }: Simulation) {
  const { kubelets, workloads, faults, policy, setup } = world;
  faults.disarm();
  kubelets.imageIsBad = false;
  kubelets.podFault = undefined;
  for (const instance of world.instances()) {
    const stays = /^(InService|Pending)/.test(instance.state) && instance.ec2State === "running";
    if (stays && !kubelets.isAlive(instance.id)) kubelets.start(instance);
  }
  if (policy.drainDeadlineMs === undefined) for (const { name } of setup.apps) workloads.apply({ name, budgets: [] });
}

const COMMAND_TIMEOUT_MS = 10 * MINUTE;

/** A command that still runs after this is killed, so that it opens no more hooks. */
async function finishCommands(simulation: Simulation, commands: readonly Running[]) {
  for (const { cancel } of commands) cancel();
  const operators = commands.flatMap(({ operators }) => operators);
  await simulation.pass(COMMAND_TIMEOUT_MS, () => operators.every(({ isDead }) => isDead));
  for (const operator of operators) operator.kill();
  simulation.commandEndings.push(...operators.flatMap(({ ending }) => ending ?? []));
}

/** Nothing tells this from another cluster's kubeconfig, under which a release would cut off a node's pods. */
function looksLikeWrongCluster({ world, facts }: Simulation) {
  const ours = world
    .instances()
    .filter(({ groupName, state }) => facts.isOurGroup(groupName) && !/^(Warmed|Terminated)/.test(state));
  return ours.length >= 3 && world.api.nodes.all().length > 0 && !ours.some(({ id }) => world.api.nodeOf(id));
}

/** Rejects with a `Breach` if lastcall breaks a promise. */
export async function play({ setup, post, incidents }: Scenario) {
  const simulation = await Simulation.start(setup);
  const { world, facts } = simulation;
  world.queue.post = post;
  const commands: Running[] = [];
  for (const incident of incidents) {
    await simulation.pass(incident.afterMs);
    simulation.note(`INCIDENT ${JSON.stringify(incident)}`);
    commands.push(...[happen(world, incident) ?? []].flat());
  }
  await simulation.pass(world.kubelets.imageIsBad || world.kubelets.podFault ? 6 * MINUTE : 2 * MINUTE);
  repair(simulation);
  await finishCommands(simulation, commands);

  let busyAtMs = world.clock.now();
  const hasSettled = () => {
    for (const { group, stage } of brakesOf(world)) if (stage === "stopped") overrule(world, group);
    if (facts.hooks.size > 0 || world.clock.now() < world.api.downUntilMs) busyAtMs = world.clock.now();
    return world.clock.now() >= busyAtMs + QUIET_MS;
  };
  // An app whose pods get no successors gives up one pod for each grace period and --room-timeout.
  const isInching = () =>
    world.api.pods
      .all()
      .some(({ stopping }) => stopping && world.clock.now() <= stopping.dueAtMs + world.policy.roomTimeoutMs + MINUTE);
  const isOver =
    (await simulation.pass(SETTLE_TIMEOUT_MS, hasSettled)) ||
    (isInching() && (await simulation.pass(2 * SETTLE_TIMEOUT_MS, hasSettled)));
  if (!isOver && facts.hasBeenCalmFor(5 * MINUTE) && !looksLikeWrongCluster(simulation)) {
    const open = [...facts.hooks.values()].map(({ hookName, instanceId }) => `${hookName} of ${instanceId}`);
    simulation.breach("every-hook-ends", `long after the last fault, hooks are still open: ${open}`);
    await simulation.pass(0);
  }
  return simulation;
}
