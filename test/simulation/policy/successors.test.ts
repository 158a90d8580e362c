import { expect, test } from "vitest";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { app, group, policyFixture } from "./fixture.ts";

/** Two nodes of four CPUs. The one that stays has two free. */
const besideCache = (db: object) =>
  policyFixture({
    groups: [group("blue", { desired: 2 })],
    apps: [app("db", [0], { kind: "StatefulSet", ...db }), app("cache", [1], { cpuMillis: 2000 })],
  });

test("a pod that was shrunk in place stays while its template fits no other node", async () => {
  const { cloud, ids, pass, evicted, logged } = await besideCache({ cpuMillis: 3000, resizedCpuMillis: 500 });

  cloud.scaleIn(ids[0]);
  await pass(20 * MINUTE);

  expect(evicted()).toEqual([]);
  expect(logged("Blocked")).toMatchObject([{ blocker: "room", app: "StatefulSet default/db" }]);
});

test("a pod that was grown in place moves to a node that only its template fits", async () => {
  const { cloud, ids, untilGone, readyCount } = await besideCache({ cpuMillis: 500, resizedCpuMillis: 3000 });

  cloud.scaleIn(ids[0]);
  await untilGone(ids[0]);

  expect(readyCount("db")).toBe(1);
});

test.each([
  ["OrderedReady", []],
  ["Parallel", ["db-2"]],
])("under %s, with db-0 down and a PDB that allows two, the evicted members are %j", async (policy, expected) => {
  const db = { parallel: policy === "Parallel", budgets: [2], broken: { as: "crash", replicas: 1 } } as const;
  const fixture = await policyFixture({ apps: [app("db", [0, 1, 2], { kind: "StatefulSet", ...db })] });
  const { world, cloud, ids } = fixture;

  cloud.scaleIn(ids[2]);
  await fixture.pass(20 * MINUTE);

  expect([fixture.evicted(), fixture.readyCount("db")]).toEqual([expected, 2]);
  world.workloads.apply({ name: "db", broken: undefined });
  await fixture.untilGone(ids[2]);
});

test("a Job that counts a pod only once it has stopped loses no more pods than it has retries", async () => {
  const job = { kind: "Job", workMs: HOUR, backoffLimit: 2, stopMs: 25 * SECOND, replacesOnlyFailed: true } as const;
  const { world, cloud, ids, pass, evicted } = await policyFixture({ apps: [app("report", [0, 0, 1, 1], job)] });

  cloud.scaleIn(ids[0]);
  await pass(10 * SECOND);
  expect([evicted().length, world.workloads.job("report").failedPods]).toEqual([2, 0]);
  cloud.scaleIn(ids[1]);
  await pass(10 * MINUTE);

  expect(evicted()).toHaveLength(2);
  expect(world.workloads.job("report")).toMatchObject({ failedPods: 2, isActive: true });
});

test("a PDB that fails to sync is named as the cause once, and the drain goes on when it is mended", async () => {
  const fixture = await policyFixture({ apps: [app("web", [0, 1, 2], { budgets: [1] })] });
  const { world, cloud, ids } = fixture;
  world.workloads.apply({ name: "web", budgetSelectsJob: true });

  cloud.scaleIn(ids[0]);
  await fixture.pass(20 * MINUTE);

  expect(fixture.logged("Blocked").map(({ text }) => text)).toEqual([
    expect.stringMatching(/SyncFailed: jobs.batch does not implement.*narrow the PDB's selector/),
  ]);
  world.workloads.apply({ name: "web", budgetSelectsJob: false });
  await fixture.untilGone(ids[0]);
});
