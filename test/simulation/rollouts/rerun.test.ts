import { expect, test } from "vitest";
import { HOUR, MINUTE } from "../world/clock.ts";
import { clean, group, outcomeOf, type RolloutFixture, rolloutFixture, web } from "./fixture.ts";
import { aborting, type Command, cutover, Operator, pass, refresh, rotate, run } from "./operator.ts";

async function blueAndGreen() {
  const blue = group("blue", { min: 1, protect: true, targetGroups: ["ingress"] });
  const world = await rolloutFixture([blue], { apps: [web(18)] });
  world.cloud.createGroup(group("green", { desired: 0, max: 1, targetGroups: ["ingress"] }));
  return world;
}

const tightPair = () => rolloutFixture([group("blue", { max: 3 }), group("red", { desired: 1 })]);
const CUTOVER = cutover({ raiseMax: "true", soak: "1m" });
const PACED = cutover({ raiseMax: "true", size: "3", step: "1", interval: "1m" });
const ROTATION = rotate({ group: "blue,red", batch: "2", raiseMax: "true" });

/** Yields a fresh world for each of the command's writes, with the command killed just after that write. */
async function* killings(prepare: () => Promise<RolloutFixture>, command: Command) {
  const whole = new Operator(await prepare(), command);
  await whole.ended();
  expect(whole.writes.length).toBeGreaterThan(0);
  for (let count = 1; count <= whole.writes.length; count++) {
    const world = await prepare();
    const operator = new Operator(world, command, count);
    await operator.ended();
    // Odd ones are rerun at once, and even ones after the rest of the world has moved on.
    if (count % 2 === 0) await pass(world, 2 * MINUTE);
    yield {
      world,
      isLast: count === whole.writes.length,
      when: `killed after write ${count}, ${operator.writes.at(-1)}`,
    };
  }
}

async function midway(
  prepare: () => Promise<RolloutFixture>,
  command: Command,
  isMidway: (world: RolloutFixture) => boolean,
) {
  const world = await prepare();
  const operator = new Operator(world, command);
  await pass(world, 30 * MINUTE, () => isMidway(world));
  operator.isDead = true;
  return world;
}

const isDraining = ({ api }: RolloutFixture) => api.nodes.all().some(({ cordoned }) => cordoned);

test.for([
  ["refresh", () => rolloutFixture(), refresh(["blue"], { version: "2" }), { blue: "0/10/3 v2 v2 v2" }],
  ["rotate", tightPair, ROTATION, { blue: "0/3/3 v1 v1 v1", red: "0/10/1 v1" }],
  [
    "rotate --no-surge",
    () => rolloutFixture(),
    rotate({ group: "blue", noSurge: "true" }),
    { blue: "0/10/3 v1 v1 v1" },
  ],
  ["cutover", blueAndGreen, CUTOVER, { blue: "0/0/0", green: "0/3/3 v1 v1 v1" }],
  ["cutover in steps", blueAndGreen, PACED, { blue: "0/0/0", green: "0/3/3 v1 v1 v1" }],
] as const)(
  "%s ends the same when it is killed after any write and run again",
  async ([name, prepare, command, end]) => {
    for await (const { world, when, isLast } of killings(prepare, command)) {
      // A rotation's last write ends it, and the same command then asks for another.
      if (!(isLast && name.startsWith("rotate")))
        expect(await run(world, command), when).toMatchObject({ result: "done" });
      expect(await outcomeOf(world), when).toEqual(clean(end));
    }
  },
);

test("the canary is gated with the command killed, and a rerun goes back", async () => {
  const world = await rolloutFixture();
  world.kubelets.podFault = { as: "unready", apps: ["web"] };
  await new Operator(world, refresh(["blue"], { version: "2" }), 1).ended();
  await pass(world, HOUR);
  expect(world.firstIds.map((id) => world.cloud.instance(id).state)).toEqual([
    "Terminating:Wait",
    "InService",
    "InService",
  ]);
  world.kubelets.podFault = undefined;

  expect(await run(world, refresh(["blue"], { version: "2" }))).toMatchObject({ result: "halted" });
  await pass(world, 30 * MINUTE);

  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old v1" }));
});

test("--abort restores a rotation's sizes, whichever write it was killed after", async () => {
  for await (const { world, when } of killings(tightPair, ROTATION)) {
    expect(await run(world, rotate({ abort: "true" })), when).toMatchObject({ result: "done" });
    const sizes = { blue: expect.stringMatching(/^0\/3\/3( \w+){3}$/), red: expect.stringMatching(/^0\/10\/1 \w+$/) };
    expect(await outcomeOf(world), when).toEqual(clean(sizes));
  }
});

test.for([CUTOVER, PACED])(
  "--abort takes all of a cutover back, whichever write it was killed after, until blue is retired (%#)",
  async (command) => {
    for await (const { world, when } of killings(blueAndGreen, command)) {
      const tag = world.cloud.group("blue").tags.get("lastcall/rollout");
      const ending = await run(world, aborting(command));
      if (JSON.stringify(tag).includes("retire")) {
        expect(ending.reason, when).toContain("already being terminated");
        return;
      }
      expect(ending, when).toMatchObject({ result: "done" });
      expect(await outcomeOf(world), when).toEqual(clean({ blue: "1/10/3 old old old", green: "0/1/0" }));
    }
    expect.unreachable("the cutover never retired blue");
  },
);

test.for([
  ["refresh", () => rolloutFixture(), refresh(["blue"], { version: "2" }), { blue: "0/10/3 old old v1" }],
  ["rotate", tightPair, ROTATION, { blue: "0/3/3 old old old", red: "0/10/1 old" }],
  ["cutover", blueAndGreen, CUTOVER, { blue: "1/10/3 old old old", green: "0/1/0" }],
] as const)("%s --abort ends the same when it is itself killed after any write", async ([, prepare, command, end]) => {
  for await (const { world, when } of killings(() => midway(prepare, command, isDraining), aborting(command))) {
    expect(await run(world, aborting(command)), when).toMatchObject({ result: "done" });
    expect(await outcomeOf(world), when).toEqual(clean(end));
  }
});
