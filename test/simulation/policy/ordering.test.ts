import { expect, test } from "vitest";
import { between } from "../fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { OWN_APP } from "../world/hosting.ts";
import { app, policyFixture } from "./fixture.ts";

test("every pod under a PDB that allows nothing is asked at once, since an operator may act on the request", async () => {
  const apps = [app("kafka", [0, 0, 0], { kind: "StatefulSet", budgets: [0] })];
  const { cloud, ids, pass, calls } = await policyFixture({ apps });

  cloud.scaleIn(ids[0]);
  await pass(20 * SECOND);
  expect(
    calls("evict pods")
      .map(({ name }) => name)
      .sort(),
  ).toEqual(["kafka-0", "kafka-1", "kafka-2"]);

  await pass(4 * MINUTE);
  expect(calls("evict pods").length).toBeLessThan(3 + 10);
});

test.for([
  ["a PDB", { budgets: [1] }],
  ["no PDB", {}],
] as const)(
  "with %s, a pod whose eviction keeps failing does not hold up the app's other pods",
  async ([, options]) => {
    const { world, cloud, ids, pass, podsOn } = await policyFixture({ apps: [app("web", [0, 0, 0, 1], options)] });
    world.api.isEvictionWebhookDown = ({ name }) => name === "web-1";

    cloud.scaleIn(ids[0]);
    await pass(5 * MINUTE);

    expect(podsOn(ids[0]).map(({ name }) => name)).toEqual(["web-1"]);
  },
);

test("a system-critical pod waits out the whole grace period of a pod that is stopping", async () => {
  const slow = app("slow", [0, 1], { graceMs: 10 * MINUTE, stopMs: 5 * MINUTE });
  const apps = [slow, app("dns", [0, 1], { critical: true })];
  const { cloud, ids, pass, calls } = await policyFixture({ apps, flags: { roomTimeout: "2m" } });

  cloud.scaleIn(ids[0]);
  await pass(6 * MINUTE);

  expect(calls("evict pods")).toMatchObject([{ name: "slow-1" }, { name: "dns-1", at: between(300, 310) }]);
});

async function leaveWhileTheOtherReplicaStarts(successor: object) {
  const fixture = await policyFixture({ replicas: 2, inCluster: true, apps: [] });
  const { world, cloud, pass } = fixture;
  const own = world.api.pods.get(world.leader().podUid);
  const ownId = world.api.nodeNamed(own.nodeName).instanceId;
  world.workloads.apply({ name: OWN_APP, ...successor });
  world.api.deletePod(world.workloads.podsOf(OWN_APP).find(({ uid }) => uid !== own.uid).uid);
  await pass(3 * SECOND);
  cloud.scaleIn(ownId);
  await pass(4 * MINUTE);
  return { ...fixture, ownId };
}

test("lastcall's own node waits for a replica that is still starting, and hands over to it", async () => {
  const { endings, ownId, logged } = await leaveWhileTheOtherReplicaStarts({ startMs: 30 * SECOND });

  expect(logged("ReleaseException")).toEqual([]);
  expect(logged("HandingOver")).toHaveLength(1);
  expect(endings(ownId)).toMatchObject([{ at: between(30, 70) }]);
});

test("it does not wait long for a replica that never becomes Ready", async () => {
  const { endings, ownId, logged } = await leaveWhileTheOtherReplicaStarts({ neverReady: true });

  expect(logged("ReleaseException")).toMatchObject([{ exception: "own-replica" }]);
  expect(endings(ownId)).toMatchObject([{ at: between(120, 135) }]);
});
