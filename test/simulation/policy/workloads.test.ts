import { expect, test } from "vitest";
import { continued } from "../fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { app, policyFixture } from "./fixture.ts";

const DO_NOT_DISRUPT = { "karpenter.sh/do-not-disrupt": "true" };

test("--detach-timeout ends the wait for a volume", async () => {
  const s = await policyFixture({ apps: [app("db", [0], { volume: true })], flags: { detachTimeout: "4s" } });

  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);

  expect(s.logged("WaitCapped", { blocker: "volume" })).toHaveLength(1);
  expect(s.endings(s.ids[0])).toEqual([continued(4, 9)]);
});

test.for(["holdTimeout", "drainDeadline"])("%s ends the hold of a pod that never finishes", async (flag) => {
  const worker = app("worker", [0], { firstPodAnnotations: DO_NOT_DISRUPT, graceMs: SECOND });
  const s = await policyFixture({ apps: [worker], flags: { [flag]: "2m" } });

  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);

  expect(s.logged("Blocked", { blocker: "held-job" })).toHaveLength(1);
  expect(s.evicted()).toEqual(["worker-1"]);
  expect(s.endings(s.ids[0])).toEqual([continued(90, 125)]);
});

test("a pod that tolerates the taint is evicted once, and named when it comes back", async () => {
  const s = await policyFixture({ apps: [app("sticky", [0], { toleratesAll: true, stopMs: 5 * SECOND })] });
  s.world.workloads.apply({ name: "sticky", fits: ({ instanceId }) => instanceId === s.ids[0] });

  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);

  expect(s.evicted()).toEqual(["sticky-1"]);
  expect(s.said("ReleaseException")).toMatchObject([{ exception: "returned-pod", pod: "default/sticky-2" }]);
});

test("DaemonSets outlive the applications, and --release-delay counts from the last pod's exit", async () => {
  const apps = [app("web", [0, 1], { stopMs: 25 * SECOND }), { name: "logs", kind: "DaemonSet" as const }];
  const s = await policyFixture({ apps, flags: { releaseDelay: "15s" } });
  const [a] = s.ids;

  s.cloud.scaleIn(a);
  await s.pass(20 * SECOND);
  expect(s.world.api.nodeOf(a).taints.map(({ effect }) => effect)).toEqual(["NoSchedule"]);
  await s.pass(19 * SECOND);
  expect(s.podsOn(a)).toMatchObject([{ labels: { app: "logs" }, stopping: undefined }]);
  await s.until(() => s.endings(a).length);

  expect(s.evicted()).toEqual(["web-1", "logs-1"]);
  expect(s.endings(a)).toEqual([continued(40, 45)]);
});

test("with --ownerless hold, a pod with no owner holds its node until a person removes it", async () => {
  const apps = [app("web", [0, 1]), app("debug", [0], { kind: "Bare" })];
  const s = await policyFixture({ apps, flags: { ownerless: "hold" } });

  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Blocked", { blocker: "ownerless", pod: "default/debug-1" });
  await s.pass(5 * MINUTE);

  expect(s.isWaiting(s.ids[0])).toBe(true);
  s.world.api.deletePod(s.podNamed("debug-1").uid);
  await s.untilGone(s.ids[0]);
  expect(s.calls("evict pods")).toMatchObject([{ name: "web-1" }]);
});

test("an eviction that a PDB refuses is not polled, and is retried as soon as the PDB allows", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1], { budgets: [0] })] });

  s.cloud.scaleIn(s.ids[0]);
  await s.pass(5 * SECOND);
  expect(s.logged("Blocked", { blocker: "budget" })).toHaveLength(1);
  expect(s.calls("evict pods").length).toBeLessThanOrEqual(2);

  s.world.workloads.apply({ name: "web", budgets: [1] });
  await s.pass(SECOND);
  expect(s.evicted()).toEqual(["web-1"]);
});

const SURGE = { annotations: { "lastcall/surge": "true" } };

test.for([
  { surge: "auto", surged: ["default/asks-1", "default/plain-1", "default/pair-1"] },
  { surge: "off", surged: [] },
])("--surge $surge decides which pods get a copy", async ({ surge, surged }) => {
  const declines = app("declines", [0], { annotations: { "lastcall/surge": "false" } });
  const apps = [app("plain", [0]), app("asks", [0], SURGE), declines, app("pair", [0, 1])];
  const s = await policyFixture({ apps, flags: { surge } });

  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);

  expect(new Set(s.said("Surged").map(({ pod }) => pod))).toEqual(new Set(surged));
});
