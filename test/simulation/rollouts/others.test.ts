/** Rollouts among other actors and bad luck: autoscalers, people, broken images and full clusters. */
import { expect, test } from "vitest";
import { OUR_TAGS } from "../scenario.ts";
import { HOUR, MINUTE } from "../world/clock.ts";
import {
  clean,
  group,
  newVersion,
  outcomeOf,
  type RolloutFixture,
  refreshesOf,
  rolloutFixture,
  spoilVersion2,
  web,
} from "./fixture.ts";
import { aborting, type Command, cutover, Operator, pass, refresh, rotate, run } from "./operator.ts";

const ROTATE = rotate({ group: "blue" });
const REFRESH = refresh(["blue"], { version: "2" });
const blueAndGreen = (replicas = 4) =>
  rolloutFixture([group("blue"), group("green", { desired: 0 })], { apps: [web(replicas)] });

async function untilDraining(world: RolloutFixture, command: Command) {
  const operator = new Operator(world, command);
  await pass(world, HOUR, () => world.api.nodes.all().some(({ cordoned }) => cordoned));
  return operator;
}

test.for([
  ["refresh", REFRESH, 5],
  ["rotate", ROTATE, 5],
  ["rotate", ROTATE, 3],
] as const)("%s finishes at the size that someone else set midway (%#)", async ([, command, size]) => {
  const world = await rolloutFixture();
  const operator = await untilDraining(world, command);
  world.cloud.setDesired("blue", size);
  expect(await operator.ended()).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: expect.stringMatching(`^0/10/${size}( v\\d){${size}}$`) }));
});

test("a cutover's abort leaves green at the size that someone else set", async () => {
  const world = await blueAndGreen();
  (await untilDraining(world, cutover())).isDead = true;
  world.cloud.setDesired("green", 4);
  await run(world, aborting(cutover()));
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old old", green: "0/10/4 v1 v1 v1 v1" }));
});

test.for([
  ["rotate", ROTATE, "2s"],
  ["rotate", ROTATE, "5m"],
  ["cutover", cutover({ soak: "1h" }), "5m"],
] as const)("a running %s stops when it is aborted from another machine (%#)", async ([, command, pollInterval]) => {
  const world = await blueAndGreen();
  const first = await untilDraining(world, { ...command, typed: { ...command.typed, pollInterval } });
  expect(await run(world, aborting(command))).toMatchObject({ result: "done" });
  expect(await first.ended()).toMatchObject({ result: "error", reason: expect.stringMatching(/being aborted|ended/) });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old old", green: "0/10/0" }));
});

test("a rotation halts with every old node serving, though each machine that fails to join is replaced", async () => {
  const world = await rolloutFixture([group("blue", { launchTemplate: { version: "$Latest" } })]);
  spoilVersion2(world);
  world.cloud.on("poweredOn", ({ id }) => world.clock.after(4 * MINUTE, () => world.cloud.terminateInstance(id)));
  const ending = await run(world, rotate({ outdated: "true" }));
  expect(ending).toMatchObject({ result: "halted", reason: expect.stringContaining("after 10m") });
  expect(world.firstIds.map((id) => world.api.nodeOf(id)?.cordoned)).toEqual([false, false, false]);
});

test("a bad version costs one node, though an autoscaler removes the canary and lowers the size", async () => {
  const world = await rolloutFixture();
  spoilVersion2(world);
  const operator = new Operator(world, refresh(["blue"], { version: "2", joinTimeout: "1h" }));
  // cluster-autoscaler's own patience.
  await pass(world, 15 * MINUTE);
  expect(world.firstIds.map((id) => world.kubelets.isAlive(id))).toEqual([true, true, true]);
  world.cloud.scaleIn(world.instances().at(-1)?.id ?? "");
  await operator.ended();
  await run(world, refresh(["blue"], { rollback: "true" }));
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/2 old v1" }));
});

test("where AWS cannot roll back, the plan says so, and the rollback that it offers works", async () => {
  const world = await rolloutFixture([group("blue", { launchTemplate: { version: "$Latest" } })]);
  spoilVersion2(world);
  const ending = await run(world, refresh(["blue"]));
  const offer = expect.stringContaining("lastcall refresh blue --rollback");
  expect(ending).toMatchObject({
    result: "halted",
    findings: [{ code: "no-rollback", fix: offer }],
    advice: expect.arrayContaining([offer]),
  });

  expect(await run(world, refresh(["blue"], { rollback: "true" }))).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old v1" }));
});

test("with the brake off, a canary whose pods never turn Ready still costs one node, and the refresh goes on once they do", async () => {
  const world = await rolloutFixture(undefined, { policy: { onBadImage: "alert" } });
  world.workloads.apply({ name: "web", neverReady: true, budgets: [] });
  const operator = new Operator(world, REFRESH);
  await pass(world, HOUR);
  expect(world.firstIds.map((id) => world.cloud.instance(id).state)).toEqual([
    "Terminating:Wait",
    "InService",
    "InService",
  ]);

  world.workloads.apply({ name: "web", neverReady: false });

  expect(await operator.ended()).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v2 v2 v2" }));
});

test("--no-surge in a full cluster goes on, since the replacement is the room that pods wait for", async () => {
  const world = await rolloutFixture([group("blue")], { apps: [{ name: "web", replicas: 22 }] });
  expect(await run(world, rotate({ group: "blue", noSurge: "true" }))).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v1 v1 v1" }));
});

test("a rotation halts when a node is held for a pod that has nowhere to go, and the pod serves on", async () => {
  const apps = [{ name: "db", kind: "StatefulSet", replicas: 1, on: [0], nodeSelector: { disk: "fast" } }];
  const world = await rolloutFixture([group("blue")], { apps: [] });
  const [{ uid, labels }] = world.api.nodes.all();
  world.api.nodes.update(uid, { labels: { ...labels, disk: "fast" } });
  world.workloads.apply(apps[0]);
  await pass(world, MINUTE);

  expect(await run(world, rotate({ group: "blue", allow: "nowhere-to-go" }))).toMatchObject({
    result: "halted",
    reason: expect.stringMatching(/^after 10m, node-1: pod default\/db-0 fits no other node/),
  });
  expect(await outcomeOf(world)).toMatchObject({ harm: [] });
});

test("a cutover to too small a green halts with blue serving, and a rerun grows green", async () => {
  const world = await blueAndGreen(12);
  expect(await run(world, cutover({ size: "1" }))).toMatchObject({
    result: "halted",
    findings: [{ code: "too-small" }],
    reason: expect.stringContaining("cannot be scheduled"),
  });
  expect(await outcomeOf(world)).toMatchObject({ blue: "0/3/3 old old old", harm: [] });
  expect(await run(world, cutover())).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/0/0", green: "0/10/2 v1 v1" }));
});

test("a node that joins blue during the soak is emptied too, and both sides are protected from scale-down", async () => {
  const world = await blueAndGreen();
  const operator = await untilDraining(world, cutover({ soak: "20m" }));
  world.cloud.terminateInstance(world.firstIds[2]);
  await pass(world, 10 * MINUTE);
  const late = world.api.nodeOf(world.cloud.instancesOf("blue").at(-1)?.id ?? "");
  expect(world.firstIds).not.toContain(late?.instanceId);
  expect(late?.cordoned).toBe(true);
  const scaleDownDisabled = world.api.nodes
    .all()
    .map((node) => node.annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"]);
  expect(scaleDownDisabled).toEqual(Array(5).fill("true"));
  expect(await operator.ended()).toMatchObject({ result: "done" });
});

test("refresh attaches to a running refresh, and takes several groups at once", async () => {
  const world = await rolloutFixture([group("blue"), group("red", { desired: 2 })]);
  expect(await run(world, refresh(["blue"], { version: "2", noWait: "true" }))).toMatchObject({ result: "done" });
  expect(refreshesOf(world)).toEqual(["InProgress"]);
  expect(await run(world, refresh(["blue", "red"], { version: "2" }))).toMatchObject({ result: "done" });
  expect(refreshesOf(world)).toEqual(["Successful"]);
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v2 v2 v2", red: "0/10/2 v2 v2" }));
});

test("the tag of a refresh whose command was closed does not bar the next rollout", async () => {
  const world = await rolloutFixture();
  await new Operator(world, REFRESH, 2).ended();
  await pass(world, 20 * MINUTE);
  expect(await run(world, ROTATE)).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v2 v2 v2" }));
});

const AUTO = { tags: { ...OUR_TAGS, "lastcall/auto-refresh": "true" }, launchTemplate: { version: "$Latest" } };

test("the controller refreshes a drifted group that asks for it, and no other", async () => {
  const world = await rolloutFixture([group("blue", AUTO), group("red", { ...AUTO, tags: OUR_TAGS, desired: 1 })]);
  await pass(world, HOUR);
  expect(refreshesOf(world)).toEqual(["Successful"]);
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v2 v2 v2", red: "0/10/1 old" }));
});

test("the controller does not retry a version that failed, even after a restart, but takes the next", async () => {
  const world = await rolloutFixture([group("blue", AUTO)]);
  spoilVersion2(world);
  await pass(world, HOUR);
  world.leader()?.kill();
  await pass(world, HOUR);
  expect(refreshesOf(world)).toEqual(["Cancelled"]);
  expect(world.firstIds.filter((id) => world.kubelets.isAlive(id)).length).toBeGreaterThanOrEqual(2);

  newVersion(world, "blue");
  await pass(world, HOUR);
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v3 v3 v3" }));
});
