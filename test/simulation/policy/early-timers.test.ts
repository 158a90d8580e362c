import { expect, test } from "vitest";
import { OUTDATED_TAINT_KEY } from "../../../src/core/rollout/marks.ts";
import { selectorFor } from "../../../src/core/scheduling/selectors.ts";
import { LAUNCH_FIRST } from "../fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import type { Replica } from "../world/replica.ts";
import { app, FOREVER_MS, group, policyFixture } from "./fixture.ts";

/** Enough to put the tick between any two readings that one decision makes. */
const READINGS = Array.from({ length: 12 }, (_, index) => index + 1);

/** Node's timers can fire a millisecond early, and the moment waited for then comes in the middle of a decision. */
function fireEarly({ ownClock }: Replica, forReadings: number) {
  const { now, after } = ownClock;
  let earlyReadings = 0;
  ownClock.now = () => now() - (earlyReadings-- > 0 ? 1 : 0);
  ownClock.after = (delayMs, task) =>
    after(delayMs, () => {
      earlyReadings = delayMs > 1 ? forReadings : 0;
      task();
      earlyReadings = 0;
    });
}

test.for(READINGS)("only the zone of a stuck pod's disk is softened (the clock ticks after reading %i)", async (n) => {
  const placement = [selectorFor({ "topology.kubernetes.io/zone": "us-east-1b" })];
  const s = await policyFixture({
    groups: [group("blue", { desired: 2 })],
    apps: [],
    tamper: (ports) => ({ ...ports, cluster: { ...ports.cluster, volumePlacement: async () => placement } }),
  });
  fireEarly(s.world.leader(), n);
  s.world.kubelets.cpuMillis = 500;
  s.startRefresh({ MinHealthyPercentage: 100, MaxHealthyPercentage: 200, InstanceWarmup: 3600 });
  await s.pass(MINUTE);

  s.world.workloads.apply({ name: "db", cpuMillis: 1000, volume: true, fits: ({ zone }) => zone === "us-east-1b" });
  await s.until(() => s.readyCount("db") === 1);

  const effects = s.ids.map((id) => s.world.api.nodeOf(id).taints.find(({ key }) => key === OUTDATED_TAINT_KEY).effect);
  expect(effects).toEqual(["NoSchedule", "PreferNoSchedule"]);
});

async function secondsUntilBraked(earlyForReadings: number) {
  const s = await policyFixture({ apps: [app("web", [0, 1, 2, 0, 1, 2])] });
  fireEarly(s.world.leader(), earlyForReadings);
  s.world.kubelets.podFault = { as: "unready", apps: ["web"] };
  const startedAtMs = s.world.clock.now();
  s.startRefresh(LAUNCH_FIRST);
  const { atMs } = await s.until(() => s.logged("BrakeApplied")[0], 20 * MINUTE);
  return (atMs - startedAtMs) / SECOND;
}

test.for(READINGS)("the brake comes on no later (the clock ticks after reading %i)", async (n) => {
  expect(await secondsUntilBraked(n)).toBeLessThanOrEqual((await secondsUntilBraked(0)) + 1);
});

test.for(READINGS)("a node that outlives its warning serves again (the clock ticks after reading %i)", async (n) => {
  const s = await policyFixture();
  const [id] = s.ids;
  fireEarly(s.world.leader(), n);
  s.cloud.interruptSpot(id, { reclaimAfterMs: FOREVER_MS });
  await s.until(() => s.isFenced(id));

  await s.pass(8 * MINUTE);

  expect(s.isFenced(id)).toBe(false);
});
