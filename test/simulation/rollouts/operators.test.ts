/** Operators take a cordon as the word to act, and pin helpers to nodes. */
import { expect, test } from "vitest";
import { app, group as plainGroup, policyFixture } from "../policy/fixture.ts";
import type { App } from "../world/app.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { clean, group, outcomeOf, rolloutFixture, web } from "./fixture.ts";
import { cutover, refresh, rotate, run } from "./operator.ts";

const OPERATED = { kind: "StatefulSet", parallel: true, restartsOnCordon: true, startMs: 20 * SECOND } as const;
const INTOLERANT: App = { name: "dns", kind: "DaemonSet", critical: true, avoidsTaints: true };
const BUDGETS = [
  ["no PDB", []],
  ["a PDB that leaves the move to its operator", [0]],
] as const;
const singles = (options: Partial<App> = {}) =>
  [0, 1, 2, 3].map((on) => app(`db${on}`, [on], { ...OPERATED, ...options }));

function lowestOf(s: Awaited<ReturnType<typeof policyFixture>>, apps: readonly App[]) {
  const count = () => apps.reduce((sum, { name }) => sum + s.readyCount(name), 0);
  const seen = { lowest: count() };
  s.world.api.pods.listeners.add(() => Object.assign(seen, { lowest: Math.min(seen.lowest, count()) }));
  return seen;
}

test("a refresh cordons no node before its turn, though a DaemonSet tolerates no taint", async () => {
  const apps = singles({ budgets: [0] });
  const s = await policyFixture({ groups: [plainGroup("blue", { desired: 4 })], apps: [...apps, INTOLERANT] });
  await s.pass(MINUTE);
  const seen = lowestOf(s, apps);
  s.startRefresh({ InstanceWarmup: 120, MinHealthyPercentage: 100, MaxHealthyPercentage: 110 });
  await s.until(() => s.cloud.group("blue").refreshes[0].Status === "Successful", HOUR);
  expect(seen.lowest).toBe(3);
});

test.for(BUDGETS)(
  "the members of a database with %s move one by one when all their nodes leave at once",
  async ([, budgets]) => {
    const db = app("db", [0, 1, 2], { ...OPERATED, budgets });
    const s = await policyFixture({ groups: [plainGroup("blue"), plainGroup("green")], apps: [db, INTOLERANT] });
    await s.pass(MINUTE);
    const seen = lowestOf(s, [db]);
    s.cloud.setDesired("blue", 0);
    await s.untilGone(...s.ids.slice(0, 3));
    expect(seen.lowest).toBe(2);
  },
);

test.for(BUDGETS)(
  "a database with %s and no room is not cordoned out of its node, until there is room",
  async ([, budgets]) => {
    const apps = singles({ budgets, cpuMillis: 3000 });
    const groups = [plainGroup("blue", { desired: 4 }), plainGroup("green", { desired: 1 })];
    const s = await policyFixture({ groups, apps: [...apps, app("big", [4], { cpuMillis: 3000 }), INTOLERANT] });
    await s.pass(MINUTE);
    const seen = lowestOf(s, apps);
    s.cloud.setDesired("blue", 0);
    await s.pass(30 * MINUTE);
    expect(seen.lowest).toBe(4);
    s.cloud.setDesired("green", 5);
    await s.untilGone(...s.ids.slice(0, 4));
  },
);

test("an operator that ignores its cordon keeps the database's other nodes waiting for two minutes only", async () => {
  const db = app("db", [0, 1, 2], { kind: "StatefulSet", budgets: [0] });
  const s = await policyFixture({ groups: [plainGroup("blue"), plainGroup("green")], apps: [db] });
  const cordons = () => s.world.api.nodes.all().filter(({ cordoned }) => cordoned).length;
  s.cloud.setDesired("blue", 0);
  await s.pass(110 * SECOND);
  expect(cordons()).toBe(1);
  await s.pass(20 * SECOND);
  expect(cordons()).toBe(2);
});

test("on Spot, a primary gets its cordon in time to switch over, though another pod there has yet to have its turn", async () => {
  const primary = app("primary", [0], { ...OPERATED, budgets: [0] });
  const s = await policyFixture({ apps: [primary, app("queue", [0, 1], { kind: "StatefulSet" })] });
  await s.pass(MINUTE);
  s.world.api.pods.update(s.podNamed("queue-1").uid, { ready: false });
  s.cloud.interruptSpot(s.ids[0]);
  await s.pass(55 * SECOND);
  expect(s.world.api.nodeOf(s.ids[0]).cordoned).toBe(false);
  await s.untilGone(s.ids[0]);
  expect(s.logged("ForcedDeletion")).toEqual([]);
});

const blueOnly = () => [group("blue")];

test.for([
  ["rotate", blueOnly, rotate({ group: "blue" })],
  ["refresh", blueOnly, refresh(["blue"])],
  ["cutover", () => [group("blue"), group("green", { desired: 0 })], cutover()],
] as const)("%s finishes although an operator pins a helper to each node", async ([, groups, command]) => {
  const world = await rolloutFixture(groups(), { apps: [web(4)], nodeApps: [{ name: "helper" }] });
  const ending = await run(world, {
    ...command,
    typed: { ...command.typed, ...(command.table.replaceAll && { replaceAll: "true" }) },
  });
  expect(ending).toMatchObject({ result: "done" });
  expect(ending.findings.filter(({ code }) => /nowhere|single/.test(code))).toMatchObject([
    { severity: "warning", text: expect.stringContaining("pinned to their nodes by name") },
  ]);
  expect(await outcomeOf(world)).toMatchObject(clean({}));
  expect(world.firstIds.filter((id) => world.api.nodeOf(id))).toEqual([]);
});
