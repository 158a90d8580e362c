import { floorMs as appFloorMs, type Limits, withCopies } from "../../bench/workloads/floor.ts";
import { Cloud } from "../../lab/aws/cloud.ts";
import { DRAIN } from "../fixture.ts";
import { OUR_TAGS } from "../scenario.ts";
import { Simulation } from "../simulation.ts";
import type { App } from "../world/app.ts";
import { MINUTE, SECOND, SimulatedClock } from "../world/clock.ts";

/** Every node of a large fleet is replaced by plain instance refreshes, with the controller at its defaults. */

const PODS_PER_NODE = 12;
const BOOT = { registerMs: MINUTE, readyMs: 90 * SECOND };
const PACE = { startMs: 10 * SECOND, stopMs: 5 * SECOND };
const JOIN_TIMEOUT_MS = 10 * MINUTE;
const READY = { name: "lastcall-ready", transition: "launch", timeoutSeconds: 600, defaultResult: "CONTINUE" } as const;

export type Course = {
  batchPercent: number;
  /** Without it no launch fails, and the ASGs have a warm-up in place of a launch hook. */
  launchesPerFailure?: number;
  killEveryMs: number;
};

const SHAPES: Omit<App, "name">[] = [
  { replicas: 40 },
  { replicas: 20, budgets: [2] },
  { replicas: 10, budgets: [1] },
  { replicas: 5, kind: "StatefulSet" },
  { replicas: 3 },
  { replicas: 1 },
  { replicas: 1, budgets: [{ minAvailable: 1 }] },
];

function groupsFor(nodes: number, { launchesPerFailure }: Course) {
  const count = Math.ceil(nodes / 500);
  return Array.from({ length: count }, (_, index) => ({
    ...{ name: `group-${index}`, tags: OUR_TAGS, desired: nodes / count, max: nodes },
    hooks: [{ ...DRAIN, timeoutSeconds: 1800 }, ...(launchesPerFailure ? [READY] : [])],
    targetGroups: [`ingress-${index}`],
  }));
}

/** A stride that shares no factor with the fleet's size spreads each app over the ASGs. */
function appsFor(nodes: number): App[] {
  const apps: App[] = [];
  for (let pods = 0; pods < nodes * PODS_PER_NODE; pods += apps.at(-1)?.replicas ?? 0) {
    const shape = SHAPES[apps.length % SHAPES.length];
    const on = Array.from({ length: shape.replicas ?? 0 }, (_, index) => ((pods + index) * 1237) % nodes);
    apps.push({ name: `app${apps.length}`, ...shape, ...PACE, on });
  }
  return apps;
}

function refreshAll(cloud: Cloud, { batchPercent, launchesPerFailure }: Course) {
  const InstanceWarmup = launchesPerFailure ? 0 : BOOT.readyMs / SECOND;
  const Preferences = { MinHealthyPercentage: 100, MaxHealthyPercentage: 100 + batchPercent, InstanceWarmup };
  for (const { name } of cloud.groups())
    cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: name, Preferences });
}

function limitsOf({ replicas, kind, budgets: [budget] = [] }: App): Limits {
  if (kind === "StatefulSet") return { maxUnavailable: 1, maxSurge: 0, isStatefulSet: true };
  return withCopies(replicas, typeof budget === "number" ? budget : Math.floor(replicas / 4));
}

/** The same refreshes with every hook answered at the first possible moment, and then the slowest app's moves. */
async function floorMs(nodes: number, course: Course) {
  const clock = new SimulatedClock();
  const cloud = new Cloud({ clock });
  for (const group of groupsFor(nodes, course)) {
    cloud.createTargetGroup({
      name: group.targetGroups[0],
      deregistrationDelaySeconds: 20,
      healthyAfterMs: 40 * SECOND,
    });
    cloud.createGroup(group);
  }
  await clock.advance(0);
  let launches = 0;
  const openedAtMs = new Map<string, number>();
  cloud.on("hookOpened", ({ instanceId, groupName, hookName }) => {
    const isLaunch = hookName === READY.name;
    const fails = isLaunch && ++launches % course.launchesPerFailure === 0;
    const hook = { AutoScalingGroupName: groupName, LifecycleHookName: hookName, InstanceId: instanceId };
    const delayMs = fails ? JOIN_TIMEOUT_MS - 1 : isLaunch ? BOOT.readyMs : 0;
    clock.after(delayMs, () =>
      cloud.apply("autoscaling", "CompleteLifecycleAction", {
        ...hook,
        LifecycleActionResult: fails ? "ABANDON" : "CONTINUE",
      }),
    );
    if (old.has(instanceId)) openedAtMs.set(instanceId, clock.now() - clock.startMs);
  });
  const old = new Set(cloud.groups().flatMap(({ members }) => [...members].map(({ id }) => id)));
  refreshAll(cloud, course);
  while (openedAtMs.size < nodes) await clock.advance(MINUTE);
  const byNode = [...old].map((id) => openedAtMs.get(id));
  return Math.max(
    ...appsFor(nodes).map((app) =>
      appFloorMs(
        app.on.map((node) => byNode[node]),
        limitsOf(app),
        PACE,
      ),
    ),
  );
}

export async function replaceWholeFleet(nodes: number, course: Course, onProgress = (_: string) => {}) {
  const { launchesPerFailure = Infinity, killEveryMs } = course;
  const apps = appsFor(nodes);
  const simulation = await Simulation.start({
    groups: groupsFor(nodes, course),
    apps,
    boot: BOOT,
    replicas: 2,
    limitsCalls: true,
    nodeSize: { podsPerNode: 30 },
  });
  const { world } = simulation;
  const { cloud, clock, api, kubelets } = world;
  // Every pod starts at the same moment.
  clock.mostTimersAtOneMoment += 10 * nodes * PODS_PER_NODE;
  await simulation.pass(2 * MINUTE, undefined, MINUTE);
  const old = new Set(world.instances().map(({ id }) => id));
  const [startMs, pods] = [clock.now(), api.pods.all().length];
  const counts = { launches: 0, moves: 0, kills: 0, awsCalls: 0, kubeCalls: 0 };
  let endMs = startMs;

  cloud.on("poweredOn", ({ id }) => ++counts.launches % launchesPerFailure === 0 && kubelets.kill(id));
  cloud.on("hookClosed", ({ instanceId }) => {
    if (old.delete(instanceId)) endMs = clock.now();
  });
  api.pods.listeners.add(
    ({ before, after }) => before?.nodeName && !before.stopping && after?.stopping && counts.moves++,
  );
  world.on("call", ({ action }) => counts[/^[A-Z]/.test(action) ? "awsCalls" : "kubeCalls"]++);
  const kill = () => {
    counts.kills++;
    world.leader()?.kill();
    clock.after(killEveryMs, kill);
  };
  clock.after(killEveryMs, kill);

  refreshAll(cloud, course);
  const isOver = () =>
    old.size === 0 || cloud.groups().some(({ refreshes }) => /Cancel|Fail/.test(refreshes[0].Status ?? ""));
  for (let minutes = 0; minutes < 12 * 60 && !isOver(); minutes += 5) {
    await simulation.pass(5 * MINUTE, isOver, 30 * SECOND);
    simulation.trace.splice(0, simulation.trace.length - 5000);
    onProgress(`minute ${minutes + 5}: ${old.size} old nodes are left, after ${Math.round(process.uptime())} s`);
  }
  const floor = await floorMs(nodes, course);
  return {
    ...{ nodes, pods, nodesLeft: old.size, minutes: (endMs - startMs) / MINUTE, floorMinutes: floor / MINUTE },
    ...{ timesTheFloor: (endMs - startMs) / floor, movesPerPod: counts.moves / pods, leadersKilled: counts.kills },
    ...{
      failedLaunches: Math.floor(counts.launches / launchesPerFailure),
      awsCallsPerNode: counts.awsCalls / nodes,
      kubeCallsPerNode: counts.kubeCalls / nodes,
    },
  };
}
