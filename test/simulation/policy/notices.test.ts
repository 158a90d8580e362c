import { expect, test } from "vitest";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { app, CONTINUED, group, policyFixture, UNTIL_TOLD } from "./fixture.ts";

test("a Spot node is drained ahead of the line, with no wait for a slot or for room", async () => {
  const apps = [app("slow", [0], UNTIL_TOLD), app("web", [1, 2])];
  const s = await policyFixture({ groups: [group("blue", { desired: 4 })], apps, flags: { maxDraining: "1" } });
  const [a, b, c] = s.ids;
  s.world.kubelets.imageIsBad = true;
  s.cloud.scaleIn(a);
  await s.untilStopping("slow-1");
  s.replace(b);
  await s.untilLogged("Waiting", { instanceId: b });

  s.cloud.interruptSpot(c);
  await s.untilLogged("Drained", { instanceId: c, cause: "spot" });

  expect(s.calls("evict pods").map(({ name }) => name)).toEqual(["slow-1", "web-2"]);
  s.cloud.terminateInstance(c);
  await s.until(() => s.endings(c).length);
  expect(s.endings(c)).toMatchObject([CONTINUED]);
});

test("several notices for one instance merge under the earliest deadline", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1], { budgets: [0] })] });
  const [a] = s.ids;
  s.cloud.scaleIn(a);
  await s.untilLogged("Fenced");
  expect(await s.metric("time_to_deadline_seconds")).toBeGreaterThan(3600);

  s.cloud.interruptSpot(a);
  await s.pass(5 * SECOND);
  expect(JSON.parse(s.world.api.nodeOf(a).annotations["lastcall/departure"]).interruption.kind).toBe("spot");
  s.cloud.scheduleHealthEvent(a, { startsInMs: HOUR });
  await s.pass(5 * SECOND);

  expect(s.world.queue.messages.size).toBe(0);
  expect(await s.metric("time_to_deadline_seconds")).toBeLessThanOrEqual(120);
  expect(s.said("Fenced")).toHaveLength(1);
});

test("instances with scheduled maintenance are replaced ahead of the date, one at a time", async () => {
  const s = await policyFixture();
  const [a, b] = s.ids;
  s.stallBoots();

  s.cloud.scheduleHealthEvent(a);
  await s.untilLogged("Replacing", { instanceId: a, cause: "maintenance" });
  s.cloud.scheduleHealthEvent(b);
  await s.untilLogged("Waiting", { instanceId: a, blocker: "room" });
  await s.pass(2 * MINUTE);
  expect(s.cloud.instance(b).state).toBe("InService");
  expect(s.isFenced(b)).toBe(false);

  s.markReady(await s.untilLaunched());
  await s.untilGone(a, b);
  expect(s.cutOff).toEqual([]);
});

test("a rebalance recommendation leaves no mark by default", async () => {
  const s = await policyFixture();

  s.cloud.recommendRebalance(s.ids[1]);
  await s.pass(MINUTE);

  expect(s.world.queue.messages.size).toBe(0);
  expect(s.calls("patch nodes")).toEqual([]);
  expect(s.cloud.instance(s.ids[1]).state).toBe("InService");
});
