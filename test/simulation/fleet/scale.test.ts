import { expect, test } from "vitest";
import { DRAIN } from "../fixture.ts";
import { app, CONTINUED, group, policyFixture } from "../policy/fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { replaceWholeFleet } from "./whole-fleet.ts";

test("a whole fleet is replaced close to the floor, and each pod moves once", { tags: "slow" }, async () => {
  const result = await replaceWholeFleet(60, 10, 8 * MINUTE);

  expect(result.nodesLeft).toBe(0);
  expect(result.leadersKilled).toBeGreaterThan(0);
  expect(result.failedLaunches).toBeGreaterThan(0);
  expect(result.timesTheFloor).toBeLessThanOrEqual(1.1);
  expect(result.movesPerPod).toBeLessThanOrEqual(1.05);
});

test("among 2,000 ASGs, a 30 s hook that opens during the first sweep is served", async () => {
  // With a target, each of these hooks would send a test notification.
  const quiet = { desired: 0, hooks: [{ ...DRAIN, targetArn: undefined }] };
  const others = Array.from({ length: 1999 }, (_, index) => group(`a-${index}`, quiet));
  const last = group("z", { hooks: [{ ...DRAIN, timeoutSeconds: 30 }] });
  const s = await policyFixture({ groups: [...others, last], limitsCalls: true });
  const [id] = s.ids;

  s.cloud.scaleIn(id);
  await s.until(() => s.endings(id).length > 0);

  expect(s.endings(id)).toMatchObject([CONTINUED]);
  expect(s.calls("DescribeLifecycleHooks").length, "most of the sweep was still to come").toBeGreaterThan(1000);
  expect(s.evicted()).toEqual(["web-1"]);
});

test("a node that only waits on a PDB keeps no other node from its slot", async () => {
  const apps = [app("db", [0], { kind: "StatefulSet", budgets: [0] }), app("web", [1, 2])];
  const s = await policyFixture({ apps, flags: { maxDraining: "1" } });
  const [blocked, free] = s.ids;
  s.cloud.scaleIn(blocked);
  await s.pass(SECOND);

  s.cloud.scaleIn(free);
  await s.pass(5 * SECOND);

  expect(s.evicted()).toEqual(["web-1"]);
  expect(s.isWaiting(blocked)).toBe(true);
});

test("a queued node takes a blocked node's slot as soon as its own PDB has room again", async () => {
  const apps = [
    app("db", [0], { kind: "StatefulSet", budgets: [0] }),
    app("web", [1, 2, 3], { budgets: [1], startMs: 8 * SECOND }),
  ];
  const s = await policyFixture({ apps, groups: [group("blue", { desired: 5 })], flags: { maxDraining: "1" } });
  const [blocked, first, second] = s.ids;
  s.cloud.scaleIn(blocked);
  await s.pass(SECOND);
  s.cloud.scaleIn(first);
  await s.pass(4 * SECOND);
  s.cloud.scaleIn(second);

  await s.pass(12 * SECOND);

  expect(s.evicted()).toEqual(["web-1", "web-2"]);
});
