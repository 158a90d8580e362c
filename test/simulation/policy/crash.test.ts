import { expect, test } from "vitest";
import { around, between } from "../fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { targetGroup } from "./balancer.ts";
import { app, CONTINUED, policyFixture } from "./fixture.ts";

/** The drain's clock, which its deadline is counted on, must have run from the hook's opening. */
async function expectFinishedOnOriginalClock(s) {
  const { elapsedMs } = await s.untilLogged("Released");
  await s.untilGone(s.ids[0]);
  expect(s.world.replicas.map(({ state }) => state)).toEqual(["dead", "running"]);
  expect(s.closedHooks).toMatchObject([CONTINUED]);
  expect(elapsedMs).toBeGreaterThan(s.endings(s.ids[0])[0].at * SECOND - 200);
  expect(s.cutOff).toEqual([]);
}

/** The first process never gets this call out, and `isReached` says that it has tried. */
function hangFirst(port: "fleet" | "cluster" | "balancers", method: string) {
  let isReached = false;
  let processes = 0;
  const hang = around(port, method, () => {
    isReached = true;
    return new Promise(() => {});
  });
  return { isReached: () => isReached, tamper: (ports) => (++processes === 1 ? hang(ports) : ports) };
}

test.for([
  ["the cordon", "cluster", "patchNode"],
  ["the first eviction", "cluster", "evict"],
  ["the hook's completion", "fleet", "complete"],
] as const)("after a crash just before %s, the next process finishes", async ([, port, method]) => {
  const { tamper, isReached } = hangFirst(port, method);
  const s = await policyFixture({ tamper });
  s.cloud.scaleIn(s.ids[0]);

  await s.until(isReached);
  s.world.leader().kill();

  await expectFinishedOnOriginalClock(s);
});

test("after a crash in the wait for room, the next process goes on waiting", async () => {
  const s = await policyFixture();
  s.stallBoots();
  s.replace(s.ids[0]);
  await s.untilLogged("Waiting", { blocker: "room" });

  s.world.leader().kill();
  await s.until(() => s.logged("Waiting", { blocker: "room" }).length === 2);
  await s.pass(MINUTE);
  expect(s.calls("evict pods")).toEqual([]);

  s.markReady(await s.untilLaunched());
  await expectFinishedOnOriginalClock(s);
});

test("a restart does not move the deadline", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1], { budgets: [0] })], flags: { drainDeadline: "1h" } });
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(10 * MINUTE);

  s.world.leader().kill();
  await s.pass(10 * MINUTE);

  expect(s.logged("Blocked", { blocker: "budget" })).toHaveLength(2);
  expect(await s.metric("time_to_deadline_seconds")).toEqual(between(40 * 60 - 1.5, 40 * 60 + 0.1));
});

test.for([
  ["before its target is deregistered", true],
  ["while its connections drain", false],
] as const)("after a crash %s, the node still outlives its connections", async ([, isEarly]) => {
  const { tamper, isReached } = hangFirst("balancers", "deregister");
  const s = await policyFixture(isEarly ? { tamper } : {});
  const { statesAtRelease } = targetGroup(s.world, s.ids, 120);
  s.cloud.scaleIn(s.ids[0]);
  await (isEarly ? s.until(isReached) : s.untilLogged("Waiting", { blocker: "balancer" }));

  s.world.leader().kill();

  await expectFinishedOnOriginalClock(s);
  expect(statesAtRelease).toEqual([undefined]);
});

test("a Spot notice outlives a crash, although its message is gone", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1], { budgets: [0] })] });
  s.cloud.interruptSpot(s.ids[0]);
  await s.pass(5 * SECOND);
  expect(s.world.queue.messages.size).toBe(0);

  s.world.leader().kill();
  s.world.workloads.apply({ name: "web", budgets: [1] });

  expect(await s.untilLogged("Drained", { instanceId: s.ids[0] })).toMatchObject({ cause: "spot" });
});

test("a hook that opened while no controller ran, and whose queue was purged, is adopted at the start", async () => {
  const s = await policyFixture();
  s.world.leader().kill();
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(SECOND / 2);
  s.world.queue.messages.clear();

  await s.untilGone(s.ids[0]);

  expect(s.said("HookAdopted")).toMatchObject([{ instanceId: s.ids[0], cause: "sweep" }]);
  expect(s.calls("CompleteLifecycleAction")).toHaveLength(1);
  expect(s.endings(s.ids[0])).toMatchObject([CONTINUED]);
});
