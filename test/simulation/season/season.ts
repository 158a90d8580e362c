import { parseFreezes, parseWindows } from "../../../src/core/replacement/calendar.ts";
import { DRAIN } from "../fixture.ts";
import { OUR_TAGS } from "../scenario.ts";
import { Simulation } from "../simulation.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { brakesOf } from "../world/controls.ts";
import type { World } from "../world/world.ts";

/** A fleet that is left to its replacement policy for a long time, with Spot losses, crashes and one bad AMI. */

export interface Season {
  nodes: number;
  days: number;
  maxAgeDays: number;
  /** The first and the last day of the freeze, counted from the start. */
  freezeDays: [number, number];
  badImageDay: number;
}

const DAY = 24 * HOUR;
/** In UTC, so that the checks below share no code with the calendar that they check. */
const [OPENS_HOUR, CLOSES_HOUR] = [22, 4];
/** How long the operator takes to see the alert and to fix the image. */
const FIX_AFTER_MS = 8 * HOUR;
const GROUP_NAMES = ["system", "general", "batch", "memory"];

const dayOf = (atMs: number) => new Date(atMs).toISOString().slice(0, 10);

function appsFor(nodes: number) {
  const shapes = [
    { replicas: 12 },
    { replicas: 6, budgets: [1] },
    { replicas: 1 },
    { replicas: 3, kind: "StatefulSet" as const },
  ];
  const pace = { startMs: 15 * SECOND, stopMs: 5 * SECOND };
  return Array.from({ length: Math.ceil(nodes / 10) * 4 }, (_, index) => ({
    name: `app${index}`,
    ...shapes[index % 4],
    ...pace,
  }));
}

function newImage({ cloud }: World, LaunchTemplateName: string) {
  cloud.apply("ec2", "CreateLaunchTemplateVersion", {
    LaunchTemplateName,
    LaunchTemplateData: { ImageId: `ami-${cloud.clock.now()}` },
  });
}

export async function playSeason(
  { nodes, days, maxAgeDays, freezeDays, badImageDay }: Season,
  onDay = (_: number) => {},
) {
  const apps = appsFor(nodes);
  const groups = GROUP_NAMES.map((name, index) => ({
    ...{ name, desired: nodes / 4, max: nodes, hooks: [DRAIN], launchTemplate: { version: "$Latest" } },
    tags: { ...OUR_TAGS, "lastcall/order": String(Math.min(index, 1)) },
  }));
  const policy = {
    maxNodeAgeMs: maxAgeDays * DAY,
    windows: parseWindows(`${OPENS_HOUR}:00-${CLOSES_HOUR}:00`),
    freezes: [],
  };
  const boot = { registerMs: MINUTE, readyMs: 90 * SECOND };
  const simulation = await Simulation.start({ groups, apps, policy, boot, replicas: 1, nodeSize: { podsPerNode: 30 } });
  const { world } = simulation;
  const { clock, cloud, api, kubelets, random } = world;
  const startMs = clock.now();
  const [firstFrozen, lastFrozen] = freezeDays.map((day) => dayOf(startMs + day * DAY));
  world.policy.freezes = parseFreezes(`${firstFrozen}..${lastFrozen}`);

  const isOpen = (atMs: number) => {
    const hour = new Date(atMs).getUTCHours();
    return (hour >= OPENS_HOUR || hour < CLOSES_HOUR) && (dayOf(atMs) < firstFrozen || dayOf(atMs) > lastFrozen);
  };
  const result = {
    replaced: 0,
    startedOutside: 0,
    spotLosses: 0,
    crashes: 0,
    brakes: 0,
    oldestDays: 0,
    longestIdleMs: 0,
    mostOpenHoursOverdue: 0,
  };
  const openMsOverdue = new Map<string, number>();
  let busyAtMs = startMs;
  let watchedAtMs = 0;

  world.on("call", ({ action, input, atMs }) => {
    if (action !== "TerminateInstanceInAutoScalingGroup") return;
    // The operator's refresh after the bad AMI is not the policy's work, nor is the room that lastcall makes for it.
    if (cloud.group(cloud.instance(input.InstanceId).groupName).refresh) return;
    result.replaced++;
    // A start is saved on the Lease first, which takes a renewal.
    if (!isOpen(atMs) && !isOpen(atMs - 5 * SECOND)) result.startedOutside++;
    if (random.chance(0.02)) clock.after(random.between(0, 3 * MINUTE), crash);
  });
  world.on("report", ({ event, group = "" }) => {
    if (event !== "BrakeApplied") return;
    result.brakes++;
    clock.after(FIX_AFTER_MS, () => {
      spoiledVersion = undefined;
      newImage(world, group);
      const Preferences = {
        MinHealthyPercentage: 100,
        MaxHealthyPercentage: 110,
        InstanceWarmup: 120,
        SkipMatching: true,
      };
      cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: group, Preferences });
    });
  });

  function crash() {
    result.crashes++;
    world.leader()?.kill();
  }

  let spoiledVersion: string | undefined;
  const fault = { as: "crash", afterMs: 30 * SECOND, apps: apps.map(({ name }) => name) } as const;
  cloud.on(
    "poweredOn",
    ({ id, groupName, template }) =>
      groupName === "general" && String(template?.version) === spoiledVersion && kubelets.podFaults.set(id, fault),
  );
  clock.after(badImageDay * DAY, () => {
    newImage(world, "general");
    spoiledVersion = "2";
  });

  /** The fleet is idle while a window is open and a node is overdue, and nothing is leaving, joining or braked. */
  function watchAges() {
    const nowMs = clock.now();
    if (nowMs < watchedAtMs + MINUTE) return false;
    watchedAtMs = nowMs;
    const overdue = api.nodes.all().filter(({ createdAtMs }) => nowMs >= createdAtMs + maxAgeDays * DAY);
    const isBraked = brakesOf(world).length > 0;
    const isBusy =
      isBraked ||
      world.instances().some(({ state }) => state !== "InService") ||
      api.nodes.all().some(({ ready }) => !ready);
    if (isBusy || overdue.length === 0 || !isOpen(nowMs)) busyAtMs = nowMs;
    result.longestIdleMs = Math.max(result.longestIdleMs, nowMs - busyAtMs);
    for (const { uid, createdAtMs } of overdue) {
      if (isOpen(nowMs) && !isBraked) openMsOverdue.set(uid, (openMsOverdue.get(uid) ?? 0) + MINUTE);
      result.oldestDays = Math.max(result.oldestDays, (nowMs - createdAtMs) / DAY);
      result.mostOpenHoursOverdue = Math.max(result.mostOpenHoursOverdue, (openMsOverdue.get(uid) ?? 0) / HOUR);
    }
    return false;
  }

  for (let hour = 0; hour < days * 24; hour++) {
    if (hour % 24 === 0) onDay(hour / 24);
    // One instance in two hundred, a day.
    if (random.chance(Math.max(nodes / 200, 1) / 24)) {
      const candidates = cloud.instancesOf("batch").filter(({ state }) => state === "InService");
      cloud.interruptSpot(candidates[Math.floor(random.between(0, candidates.length - 1))].id);
      result.spotLosses++;
    }
    if (random.chance(1 / 48)) crash();
    await simulation.pass(HOUR, watchAges, MINUTE);
    simulation.trace.splice(0, simulation.trace.length - 5000);
  }
  const unready = api.pods.all().filter(({ ready }) => !ready).length;
  return { ...result, unready };
}
