import { expect, test } from "vitest";
import { DRAIN, LAUNCH_FIRST, READY } from "../fixture.ts";
import { app, group, policyFixture } from "../policy/fixture.ts";
import { newVersion, refreshesOf, rolloutFixture } from "../rollouts/fixture.ts";
import { Operator, pass, rotate } from "../rollouts/operator.ts";
import { HOUR, MINUTE } from "../world/clock.ts";
import { brakesOf } from "../world/controls.ts";
import { HAS_GPU, NEEDS_GPU, type Pool } from "../world/pools.ts";

const KINDS = ["gpu", "readiness", "csi"] as const;

async function lateFixture(late: Pool["late"], hooks = [DRAIN], setup = {}) {
  const pool: Pool = { late, lateMs: 4 * MINUTE };
  const s = await policyFixture({ groups: [group("blue", { hooks })], pools: { blue: pool }, ...setup });
  await s.pass(15 * MINUTE);
  return { ...s, pool };
}

test.for(KINDS)("a node whose %s is late is no room until it comes", async (late) => {
  const s = await lateFixture(late);

  s.replace(s.ids[0]);
  await s.pass(4 * MINUTE);
  expect(s.evicted()).toEqual([]);
  await s.pass(MINUTE);

  expect(s.evicted()).toEqual(["web-1"]);
  expect(s.said("Blocked")).toEqual([]);
});

test.for(KINDS)("a node whose %s is late stays in its launch hook until it comes", async (late) => {
  const s = await lateFixture(late, [DRAIN, READY]);

  s.cloud.setDesired("blue", 4);
  const id = await s.untilLaunched();
  await s.pass(4 * MINUTE);
  expect(s.isWaiting(id)).toBe(true);
  await s.pass(MINUTE);

  expect(s.logged("Joined", { instanceId: id })).toHaveLength(1);
});

test.for([
  ["with", [DRAIN, READY]],
  ["without", [DRAIN]],
])("a build that has no GPU on purpose is waited for once, %s a launch hook", async ([, hooks]) => {
  const s = await lateFixture("gpu", hooks);
  s.pool.late = undefined;
  newVersion(s.world, "blue");

  s.startRefresh(LAUNCH_FIRST);
  await s.until(() => refreshesOf(s.world)[0] === "Successful", 30 * MINUTE);

  expect([...s.said("JoinFailed"), ...s.said("Blocked"), ...brakesOf(s.world)]).toEqual([]);
  expect(s.closedHooks.filter(({ outcome }) => outcome !== "completed CONTINUE")).toEqual([]);
});

test("a CSI driver that runs on only some nodes of an ASG is not waited for", async () => {
  const pool: Pool = { late: "csi", gains: ({ name }) => ["node-1", "node-4"].includes(name) };
  const s = await policyFixture({ groups: [group("blue", { hooks: [DRAIN, READY] })], pools: { blue: pool } });
  s.cloud.setDesired("blue", 4);
  await s.pass(15 * MINUTE);

  s.replace(s.ids[1]);
  await s.pass(2 * MINUTE);

  expect(s.evicted()).toEqual(["web-2"]);
});

test("a node that policy replaces is not held for good by a resource that never comes", async () => {
  const s = await lateFixture("gpu", [DRAIN], { flags: { maxNodeAge: "1h" } });
  s.pool.late = undefined;

  await s.until(() => s.closedHooks.length > 0, HOUR);

  expect(s.said("Blocked")).toEqual([]);
});

test("a refresh onto nodes whose GPUs take minutes trips no brake, and keeps the app whole", async () => {
  const s = await lateFixture("gpu", [DRAIN], {
    apps: [app("model", [0, 1, 2], { ...NEEDS_GPU, nodeSelector: HAS_GPU })],
  });
  s.pool.lateMs = 8 * MINUTE;
  newVersion(s.world, "blue");

  s.startRefresh(LAUNCH_FIRST);
  await s.until(() => refreshesOf(s.world)[0] === "Successful" || brakesOf(s.world).length > 0, HOUR);

  expect(brakesOf(s.world)).toEqual([]);
  expect(s.lowestReady.model).toBe(3);
});

test("an old node that gets a readiness taint back is replaced by policy first, and stalls no other", async () => {
  const s = await lateFixture("readiness", [DRAIN], { flags: { maxNodeAge: "1h" } });
  const taints = [{ key: "readiness.k8s.io/NetworkReady", effect: "NoSchedule" }];
  s.world.api.nodes.update(s.world.api.nodeOf(s.ids[2]).uid, { taints });

  await s.until(() => s.closedHooks.length === 3, 2 * HOUR);

  expect(s.closedHooks[0].instanceId).toBe(s.ids[2]);
});

test("rotate cordons no node until its spare has a CSI driver", async () => {
  const world = await rolloutFixture([group("blue", { max: 9 })], {
    pools: { blue: { late: "csi", lateMs: 4 * MINUTE } },
  });

  const operator = new Operator(world, rotate({ group: "blue" }));
  await pass(world, 4 * MINUTE);
  expect(world.simulation.reports.filter(({ event }) => event === "Fenced")).toEqual([]);

  expect(await operator.ended()).toMatchObject({ result: "done" });
});
