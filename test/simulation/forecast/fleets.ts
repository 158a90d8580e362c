/** Random fleets for judging forecasts. What no API shows, such as how long a process takes to exit, varies too. */
import * as fc from "fast-check";
import { apps as troubledApps } from "../random-apps.ts";
import { cutover, refresh, rotate } from "../rollouts/operator.ts";
import type { App } from "../world/app.ts";
import { SECOND } from "../world/clock.ts";
import { Random } from "../world/random.ts";

export type Fleet = Awaited<ReturnType<typeof fleetOf>>;

const pick = <Item>(random: Random, ...items: Item[]) => items[random.between(0, items.length - 1)];

function soundApp(random: Random, name: string, nodes: number): App {
  const isStateful = random.chance(0.2);
  const replicas = isStateful ? pick(random, 1, 2, 3, 3, 5) : pick(random, 1, 2, 2, 3, 4, 6, 10, 2 * nodes);
  const preStopSleepMs = pick(random, undefined, undefined, 5, 15, 30) * SECOND || undefined;
  const graceMs = preStopSleepMs > 15 * SECOND ? 60 * SECOND : 30 * SECOND;
  const ignoresSigterm = random.chance(0.15);
  const deployment = pick<Partial<App>>(
    random,
    ...[{}, {}, {}, {}, { kind: "Rollout" as const }, { recreates: true }],
    { maxUnavailable: { count: 0 }, maxSurge: { count: 1 } },
    { maxUnavailable: { count: 1 }, maxSurge: { count: 0 } },
  );
  return {
    ...{ name, replicas, preStopSleepMs, graceMs, startSpread: 0.25 },
    ...(isStateful ? { kind: "StatefulSet", volume: random.chance(0.6), parallel: random.chance(0.3) } : deployment),
    startMs: pick(random, 2, 5, 10, 20, 30, 60, 120) * SECOND,
    stopMs: ignoresSigterm ? graceMs : (preStopSleepMs ?? 0) + random.between(200, 10 * SECOND),
    minReadyMs: pick(random, 0, 0, 0, 10, 30) * SECOND,
    budgets: replicas > 1 ? pick(random, [], [], [1], [1], [2], [{ minAvailable: Math.ceil(replicas / 2) }]) : [],
  };
}

function commandOf(random: Random) {
  const typed = { force: "true" };
  const kind = pick(random, "refresh", "refresh", "rotate", "cutover");
  if (kind === "cutover") return { kind, command: cutover({ ...typed, soak: pick(random, "0s", "0s", "2m") }) };
  if (kind === "rotate") {
    const flags = { group: "blue", batch: pick(random, "1", "1", "2", "4"), noSurge: String(random.chance(0.15)) };
    return { kind, command: rotate({ ...typed, ...flags }) };
  }
  const flags = {
    batch: pick(random, "10%", "10%", "25%", "50%", "3"),
    canaryWait: pick(random, "1m", "1m", "0s", "5m"),
  };
  return { kind, command: refresh(["blue"], { ...typed, ...flags, version: "2" }) };
}

/**
 * A troubled fleet adds the apps of the other random runs: broken, pinned, best-effort, with local data and so on.
 * A hasty AWS gives the quicker answer to the two questions about a refresh's pace that its documents leave open.
 */
export const VARIETIES = ["sound", "troubled", "hasty-aws"] as const;

export async function fleetOf(seed: number, variety: (typeof VARIETIES)[number]) {
  const isTroubled = variety === "troubled";
  const random = new Random(Math.imul(seed, 2_654_435_761));
  const nodes = isTroubled ? random.between(2, 6) : pick(random, 3, 4, 6, 8, 12, 20, 30);
  const count = isTroubled ? random.between(0, 2) : random.between(2, 14);
  const sound = Array.from({ length: count }, (_, index) => soundApp(random, `sound${index}`, nodes));
  const troubled = isTroubled ? (await fc.sample(troubledApps, { seed, numRuns: 1, unbiased: true }))[0] : [];
  return {
    ...{ seed, nodes, isTroubled, apps: [...sound, ...troubled], ...commandOf(random) },
    bootMs: pick(random, 40, 60, 90, 120, 180) * SECOND,
    warmupSeconds: pick(random, 0, 60, 120, 300),
    gatesLaunch: random.chance(0.25),
    deregistrationSeconds: pick(random, undefined, undefined, undefined, 30, 120),
    switches: {
      pendingMs: random.between(5, 30) * SECOND,
      terminatingMs: random.between(0, 8) * SECOND,
      proceedMs: random.between(0, 3) * SECOND,
      refreshWaitsForHooks: random.chance(0.5),
      ...(variety === "hasty-aws" && { checkpointWaitsForHooks: false, refreshRoundsHigh: "up" }),
      victimOrder: pick(random, "oldestFirst", "newestFirst"),
    },
    /** How far into the forecast time `status` is asked. */
    statusShare: random.fraction() * 0.7,
  };
}
