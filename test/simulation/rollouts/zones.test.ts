/** AWS rebalances an ASG whose zones differ by two instances, and chooses for itself which node goes. */
import { describe, expect, test } from "vitest";
import { REBALANCED } from "../../lab/aws/model/scaling.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import type { Setup } from "../world/world.ts";
import { clean, group, outcomeOf, type RolloutFixture, rolloutFixture } from "./fixture.ts";
import { aborting, cutover, Operator, pass, rotate, run } from "./operator.ts";

const zones = ["us-east-1a", "us-east-1b", "us-east-1c"];

const rebalanced = ({ cloud }: RolloutFixture) =>
  cloud.groups().flatMap(({ activities }) => activities.filter(({ Cause }) => Cause.includes(REBALANCED))).length;
const launches = ({ cloud, firstIds }: RolloutFixture) =>
  cloud.group("blue").activities.filter(({ Description }) => Description.startsWith("Launching")).length -
  firstIds.length;
const survivors = ({ cloud, firstIds }: RolloutFixture) =>
  firstIds.filter((id) => cloud.instancesOf("blue").some((instance) => instance.id === id));
const onBlue = ({ cloud }: RolloutFixture, action: string, input: object) =>
  cloud.apply("autoscaling", action, { AutoScalingGroupName: "blue", ...input });
const suspendRebalancing = (world: RolloutFixture) =>
  onBlue(world, "SuspendProcesses", { ScalingProcesses: ["AZRebalance"] });

describe.for<Setup["switches"]>([
  { zoneTies: "first", rebalanceAfterMs: 0 },
  { zoneTies: "last", rebalanceAfterMs: MINUTE },
])("with ties going to the $zoneTies zone, and rebalancing after $rebalanceAfterMs ms", (switches) => {
  const start = (desired: number, setup: Partial<Setup> = {}) =>
    rolloutFixture([group("blue", { zones, desired })], { switches, ...setup });

  test.for([
    [3, [0], {}],
    [3, [2], {}],
    [4, [1], {}],
    [4, [0, 2], { batch: "2" }],
    [6, [1, 4], { batch: "2" }],
    [6, [1, 4], {}],
    [3, [1], { noSurge: "true" }],
  ] as const)("of %i nodes, rotating %j takes no other (%j)", async ([desired, indexes, flags]) => {
    const world = await start(desired);
    const chosen = indexes.map((index) => world.firstIds[index]);

    expect(await run(world, rotate(flags, chosen))).toMatchObject({ result: "done" });
    await pass(world, 10 * MINUTE);

    expect([rebalanced(world), survivors(world)]).toEqual([0, world.firstIds.filter((id) => !chosen.includes(id))]);
    expect(await outcomeOf(world)).toMatchObject(clean({}));
    expect(world.cloud.group("blue").desired).toBe(desired);
  });

  test.for([3, 4, 5, 6])(
    "rotating all of %i nodes launches that many, and leaves nothing to rebalance",
    async (size) => {
      const world = await start(size);
      expect(await run(world, rotate({ group: "blue" }))).toMatchObject({ result: "done" });
      await pass(world, 10 * MINUTE);
      expect([rebalanced(world), launches(world), survivors(world)]).toEqual([0, size, []]);
    },
  );

  test("replacement by age leaves nothing to rebalance", async () => {
    const world = await start(4, { policy: { maxNodeAgeMs: HOUR } });
    await pass(world, 1.5 * HOUR);
    expect([rebalanced(world), launches(world), survivors(world)]).toEqual([0, 4, []]);
  });
});

const switches = { rebalanceAfterMs: 10 * SECOND };

test("a rotation that is killed after any write and run again takes no other node", async () => {
  for (let lastWrite = 1; ; lastWrite++) {
    const world = await rolloutFixture([group("blue", { zones })], { switches });
    const command = rotate({}, [world.firstIds[2]]);
    if (await new Operator(world, command, lastWrite).ended()) return expect(lastWrite).toBeGreaterThan(8);
    await pass(world, 2 * MINUTE);
    await run(world, rotate({}, [world.firstIds[2]]));
    expect([lastWrite, await outcomeOf(world), rebalanced(world)]).toEqual([
      lastWrite,
      clean({ blue: "0/10/3 old old v1" }),
      0,
    ]);
  }
});

test("where AZRebalance is suspended, the spare is kept in whatever zone it is in", async () => {
  const world = await rolloutFixture([group("blue", { zones })], { switches });
  suspendRebalancing(world);
  await run(world, rotate({}, [world.firstIds[2]]));
  expect([launches(world), [...world.cloud.group("blue").suspended]]).toEqual([1, ["AZRebalance"]]);
});

test("a rotation ends while the ASG is shifted away from the old node's zone", async () => {
  const world = await rolloutFixture([group("blue", { zones, zonalShift: "IgnoreUnhealthy" })], { switches });
  world.cloud.startZonalShift(zones[2]);
  expect(await run(world, rotate({}, [world.firstIds[2]]))).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old v1" }));
});

describe("a cutover whose blue has lost a zone's only instance", () => {
  const CUTOVER = cutover({ soak: "1h", size: "3" });

  async function soaking(prepare: (world: RolloutFixture) => unknown = () => {}) {
    const groups = [group("blue", { zones, desired: 4 }), group("green", { zones, desired: 0 })];
    const world = await rolloutFixture(groups, { switches });
    prepare(world);
    const operator = new Operator(world, CUTOVER);
    await pass(world, 15 * MINUTE);
    world.cloud.scaleIn(world.firstIds[1]);
    await pass(world, 15 * MINUTE);
    operator.kill();
    return world;
  }

  test("launches nothing in blue, and resumes AZRebalance at the end", async () => {
    const world = await soaking();
    expect(await run(world, CUTOVER)).toMatchObject({ result: "done" });
    expect([launches(world), await outcomeOf(world)]).toEqual([0, clean({ blue: "0/0/0", green: "0/10/3 v1 v1 v1" })]);
  });

  test("resumes AZRebalance when it is aborted", async () => {
    const world = await soaking();
    expect([...world.cloud.group("blue").suspended]).toEqual(["AZRebalance"]);
    expect(await run(world, aborting(CUTOVER))).toMatchObject({ result: "done" });
    expect([...world.cloud.group("blue").suspended]).toEqual([]);
  });

  test("leaves someone else's suspension alone", async () => {
    const world = await soaking(suspendRebalancing);
    await run(world, aborting(CUTOVER));
    expect(await outcomeOf(world)).toMatchObject({ leftovers: ["AZRebalance"] });
  });
});
