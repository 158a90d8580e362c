/** Random fleets, workloads and settings, and how one run of them goes. */
import * as fc from "fast-check";
import { activePauses } from "../../src/core/controls/controls.ts";
import type { GroupOptions, HookOptions } from "../lab/aws/cloud.ts";
import { isFenced } from "./checker/facts.ts";
import { happen, type Incident, incidents, type Running } from "./incidents.ts";
import { mendHolds, mendMachines } from "./mending.ts";
import { apps } from "./random-apps.ts";
import { withOperators } from "./random-operators.ts";
import { Simulation } from "./simulation.ts";
import { HOUR, MINUTE, SECOND } from "./world/clock.ts";
import { brakesOf, controlsOf, overrule } from "./world/controls.ts";
import { type MessageQueue, QUEUE_ARN } from "./world/queue.ts";
import { CLUSTER_NAME } from "./world/replica.ts";
import type { Setup } from "./world/world.ts";

export interface Scenario {
  setup: Setup;
  post: MessageQueue["post"];
  incidents: Incident[];
  /** Whether people leave a hold alone for longer than `--room-timeout`. */
  isPatient: boolean;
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
      retains: fc.constantFrom("local data", "local data", "nothing", "nothing", "any node"),
      isBestEffort: fc.nat(11).map((roll) => roll === 7),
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
        retains,
        isBestEffort,
        hasWarmPool,
        isBalanced,
      }): GroupOptions => {
        const drain =
          byName || tags !== OUR_TAGS ? { name: "lastcall-drain" } : { name: "drain", targetArn: QUEUE_ARN };
        const hooks: HookOptions[] = [
          { ...drain, timeoutSeconds, defaultResult: retains === "any node" ? "ABANDON" : "CONTINUE" },
        ];
        if (hasForeignHook) hooks.unshift({ name: "backup", timeoutSeconds: 90, defaultResult: "CONTINUE" });
        if (gatesLaunch)
          hooks.push({ name: "lastcall-ready", transition: "launch", timeoutSeconds: 60, defaultResult: "CONTINUE" });
        return {
          name,
          tags: isBestEffort ? { ...tags, "lastcall/drain": "best-effort" } : tags,
          desired,
          hooks,
          retain: retains !== "nothing",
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

const SHORT_TIMEOUTS = { roomTimeoutMs: 2 * MINUTE, holdTimeoutMs: 3 * MINUTE, joinTimeoutMs: 2 * MINUTE };
const DEFAULT_TIMEOUTS = {};

const policy = fc
  .tuple(
    fc.constantFrom(
      SHORT_TIMEOUTS,
      DEFAULT_TIMEOUTS,
      DEFAULT_TIMEOUTS,
      { ...SHORT_TIMEOUTS, roomTimeoutMs: 0 },
      { ...SHORT_TIMEOUTS, drainDeadlineMs: 2 * MINUTE },
      { ...SHORT_TIMEOUTS, drainDeadlineMs: 5 * MINUTE },
    ),
    fc.constantFrom({}, { maxNodeAgeMs: 24 * HOUR, repairAfterMs: MINUTE, allowReplaceRequests: true }),
    fc.record({
      maxDraining: fc.constantFrom(undefined, { count: 1 }),
      releaseDelayMs: fc.constantFrom(0, 10 * SECOND),
      onRebalance: fc.constantFrom("ignore", "replace"),
      sharedQueue: rarely,
      surge: fc.constantFrom("auto", "auto", "auto", "auto", "auto", "annotated", "off"),
    }),
  )
  .map((parts): Setup["policy"] => Object.assign({}, ...parts));

export const scenarios: fc.Arbitrary<Scenario> = fc.record({
  setup: fc
    .record({
      groups,
      apps,
      seed: fc.noShrink(fc.nat()),
      replicas: fc.constantFrom(1, 2),
      inCluster: fc.boolean(),
      nodeSize: fc.record({ podsPerNode: fc.constantFrom(30, 30, 8) }),
      latencyMs: fc.constantFrom(20, 300),
      clockSkewMs: fc.constantFrom(0, 0, 0, 3 * SECOND, -20 * SECOND, 3 * MINUTE),
      policy,
      namespace: fc.oneof(
        { arbitrary: fc.constant({}), weight: 18 },
        { arbitrary: fc.constant({ annotations: { "lastcall/drain": "best-effort" } }), weight: 1 },
        { arbitrary: fc.constant({ labels: { "lastcall/local-data": "replaceable" } }), weight: 1 },
      ),
      switches: fc.record({
        hookOrder: fc.constantFrom("together", "oneByOne"),
        terminatingMs: fc.constantFrom(0, 8 * SECOND),
        proceedMs: fc.constantFrom(0, 3 * SECOND),
        healthCheckMs: fc.constantFrom(0, 30 * SECOND),
      }),
    })
    .map(withOperators),
  post: fc.record({
    loss: fc.constantFrom(0, 0, 0.3, 1),
    duplication: fc.constantFrom(0, 0.5),
    delayMs: fc.constantFrom(100, 5 * SECOND, 3 * MINUTE),
  }),
  incidents,
  isPatient: fc.boolean(),
});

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

const QUIET_MS = 40 * SECOND;
/** With nothing left to wait for, this is longer than any pod takes to stop and its successor to start. */
const STANDSTILL_MS = 4 * MINUTE;
/** Far more than the longest queue of drains that these fleets can make. */
const SETTLE_TIMEOUT_MS = 90 * MINUTE;

/** Mends whatever holds a node, and requires that every hook then ends. */
async function settle(simulation: Simulation) {
  const { world, facts } = simulation;
  const { api, clock, cloud, policy } = world;
  let [busyAtMs, movedAtMs] = [clock.now(), clock.now()];
  const moved = () => {
    movedAtMs = clock.now();
  };
  api.pods.listeners.add(moved);
  cloud.on("stateChanged", moved);
  const isOff = () =>
    cloud.groups().every(({ desired }) => desired === 0) &&
    api.nodes.view().every((node) => node.cordoned || isFenced(node) || !node.ready);
  const hasSettled = () => clock.now() >= busyAtMs + QUIET_MS;
  const isStuck = () =>
    clock.now() >= movedAtMs + STANDSTILL_MS + (isOff() ? policy.roomTimeoutMs : 0) &&
    facts.hasBeenCalmFor(STANDSTILL_MS);
  await simulation.pass(SETTLE_TIMEOUT_MS, () => {
    for (const { group, stage } of brakesOf(world)) if (stage === "stopped") overrule(world, group);
    if (facts.hooks.size > 0 || clock.now() < api.downUntilMs) busyAtMs = clock.now();
    if (facts.hooks.size > 0 && clock.now() >= api.downUntilMs) mendHolds(world, { isOff: isOff() });
    if (activePauses(controlsOf(world), clock.now()).length > 0 || facts.wereLookupsThrottled(0)) moved();
    // A pod is given its grace period, even on a machine that is off or behind a finalizer.
    if (api.pods.view().some(({ stopping }) => stopping?.dueAtMs > clock.now())) moved();
    return hasSettled() || isStuck();
  });
  if (hasSettled() || !facts.hasBeenCalmFor(STANDSTILL_MS) || looksLikeWrongCluster(simulation)) return;
  const open = [...facts.hooks.values()].map(({ hookName, instanceId }) => `${hookName} of ${instanceId}`);
  simulation.breach("every-hook-ends", `with every cause mended, hooks are still open: ${open}`);
  await simulation.pass(0);
}

/** Rejects with a `Breach` if lastcall breaks a promise. */
export async function play({ setup, post, incidents, isPatient }: Scenario) {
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
  mendMachines(world);
  await finishCommands(simulation, commands);
  // Long enough for a hold to stop being routine, and for a controller that gives up to do so.
  if (isPatient) await simulation.pass(world.policy.roomTimeoutMs + 2 * MINUTE, () => facts.hooks.size === 0);
  await settle(simulation);
  return simulation;
}
