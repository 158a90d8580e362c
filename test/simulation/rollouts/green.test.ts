import { expect, test } from "vitest";
import { HOUR, MINUTE } from "../world/clock.ts";
import { clean, group, outcomeOf, rolloutFixture, spoilVersion2, web } from "./fixture.ts";
import { aborting, cutover, Operator, pass, run } from "./operator.ts";

const blueAndGreen = () => rolloutFixture([group("blue"), group("green", { desired: 0 })], { apps: [web(4)] });
const PACED = cutover({ size: "5", step: "2", interval: "10m" });

test("green grows in steps, and its nodes are protected from scale-down meanwhile", async () => {
  const world = await blueAndGreen();
  const operator = new Operator(world, PACED);
  for (const size of [2, 4]) {
    await pass(world, 9 * MINUTE);
    const scaleDownDisabled = world.cloud
      .instancesOf("green")
      .map(({ id }) => world.api.nodeOf(id)?.annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"]);
    expect(scaleDownDisabled).toEqual(Array(size).fill("true"));
  }
  expect(await operator.ended()).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/0/0", green: "0/10/5 v1 v1 v1 v1 v1" }));
});

test("an abort from another machine ends the growth, and takes it back", async () => {
  const world = await blueAndGreen();
  const first = new Operator(world, PACED);
  await pass(world, 5 * MINUTE);
  expect(await run(world, aborting(PACED))).toMatchObject({ result: "done" });
  expect(await first.ended()).toMatchObject({ result: "error" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old old", green: "0/10/0" }));
});

test("a rerun with a smaller --size stops there", async () => {
  const world = await blueAndGreen();
  const first = new Operator(world, PACED);
  await pass(world, 5 * MINUTE);
  first.isDead = true;
  expect(await run(world, cutover({ size: "3" }))).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/0/0", green: "0/10/3 v1 v1 v1" }));
});

test("green's failed machines are replaced, and the cutover halts with blue untouched when they all fail", async () => {
  const world = await rolloutFixture([
    group("blue"),
    group("green", { desired: 0, launchTemplate: { version: "$Latest" } }),
  ]);
  spoilVersion2(world);
  const launched = [];
  world.cloud.on("poweredOn", ({ id }) => launched.push(id));
  const operator = new Operator(world, cutover({ size: "3" }));
  await pass(world, HOUR, () => operator.isDead);
  expect(operator.ending).toMatchObject({ result: "halted", reason: expect.stringContaining("6 of its last 6") });
  expect(launched).toHaveLength(6);
  expect(world.firstIds.map((id) => world.api.nodeOf(id)?.cordoned)).toEqual([false, false, false]);
});
