import { expect, test } from "vitest";
import { MINUTE, SECOND } from "../world/clock.ts";
import { app, policyFixture } from "./fixture.ts";

const SLOW = { startMs: 60 * MINUTE };

test("a surge is undone on time even if its pod has gone back to waiting for the node's other pods", async () => {
  const dns = app("dns", [0, 1], { critical: true, maxUnavailable: { count: 0 } });
  const apps = [dns, app("stuck", [0, 0], { budgets: [0] })];
  const s = await policyFixture({ apps, flags: { roomTimeout: "2m" } });
  s.world.workloads.apply({ name: "dns", ...SLOW });
  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Surged");
  await s.pass(110 * SECOND);

  s.finish("stuck-1");
  await s.pass(20 * SECOND);

  expect(s.podNamed("dns-1").owner).toMatchObject({ kind: "ReplicaSet" });
});

test("a pod under a PDB goes back to its ReplicaSet after --room-timeout, even with no node staying", async () => {
  const apps = [app("web", [0, 1], { budgets: [0], annotations: { "lastcall/surge": "true" } })];
  const s = await policyFixture({ apps, flags: { roomTimeout: "2m", surge: "annotated" } });
  s.world.workloads.apply({ name: "web", ...SLOW });
  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Surged");

  for (const id of s.ids.slice(1)) s.world.api.patchNode(s.world.api.nodeOf(id), { cordoned: true });
  await s.pass(3 * MINUTE);

  expect(s.podNamed("web-1").owner).toMatchObject({ kind: "ReplicaSet" });
});

test("a copy that is evicted from another leaving node does not end the surge while its successor is on the way", async () => {
  const s = await policyFixture({ apps: [app("solo", [0], { stopMs: 20 * SECOND })], flags: { roomTimeout: "2m" } });
  s.world.workloads.apply({ name: "solo", startMs: MINUTE });
  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Surged");
  await s.pass(35 * SECOND);

  s.cloud.scaleIn(s.world.api.nodeNamed(s.podNamed("solo-2").nodeName).instanceId);
  await s.untilGone(s.ids[0]);

  expect(s.lowestReady.solo).toBe(1);
});
