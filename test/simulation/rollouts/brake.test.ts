import { expect, test } from "vitest";
import { LAUNCH_FIRST } from "../fixture.ts";
import { HOUR, MINUTE } from "../world/clock.ts";
import { brakesOf, pause } from "../world/controls.ts";
import { clean, group, outcomeOf, refreshesOf, rolloutFixture } from "./fixture.ts";
import { aborting, cutover, pass, refresh, rotate, run } from "./operator.ts";

const HALTED = { result: "halted", reason: expect.stringContaining("the brake is on") };

/** Pods crash 20 s after they start on any machine of version 2. */
async function withBadVersion2(groups = [group("blue")]) {
  const world = await rolloutFixture(groups, { apps: [{ name: "web", replicas: 6 }] });
  const fault = { as: "crash", afterMs: 20_000, apps: ["web"] } as const;
  world.cloud.on(
    "poweredOn",
    ({ id, template }) => String(template?.version) === "2" && world.kubelets.podFaults.set(id, fault),
  );
  return world;
}

const ON_VERSION_2 = { AutoScalingGroupName: "blue", LaunchTemplate: { LaunchTemplateName: "blue", Version: "2" } };

test("lastcall refresh halts on the brake and rolls back, which leaves nothing of either", async () => {
  const world = await withBadVersion2();

  expect(await run(world, refresh(["blue"], { version: "2" }))).toMatchObject(HALTED);
  await pass(world, HOUR);

  expect([refreshesOf(world), brakesOf(world)]).toEqual([["RollbackSuccessful"], []]);
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old v1" }));
});

test("a cutover halts on the brake with every pod back on blue, and --abort leaves nothing of either", async () => {
  const world = await withBadVersion2();
  world.cloud.createGroup(group("green", { desired: 0 }));
  world.kubelets.podFault = { as: "crash", afterMs: 20_000, apps: ["web"] };

  expect(await run(world, cutover())).toMatchObject(HALTED);
  expect(await outcomeOf(world)).toMatchObject({ harm: [] });

  expect(await run(world, aborting(cutover()))).toMatchObject({ result: "done" });
  expect([await outcomeOf(world), brakesOf(world)]).toEqual([
    clean({ blue: "0/10/3 old old old", green: "0/10/0" }),
    [],
  ]);
});

test("a rotation halts on the brake, with no old node lost", async () => {
  const world = await withBadVersion2();
  world.cloud.apply("autoscaling", "UpdateAutoScalingGroup", ON_VERSION_2);

  expect(await run(world, rotate({ group: "blue" }))).toMatchObject(HALTED);

  expect(await outcomeOf(world)).toMatchObject({ blue: "0/10/4 old old old v2", harm: [] });
});

test("after a brake on someone else's refresh, --cancel and --version are the way back", async () => {
  const world = await withBadVersion2();
  world.cloud.apply("autoscaling", "UpdateAutoScalingGroup", ON_VERSION_2);
  world.cloud.apply("autoscaling", "StartInstanceRefresh", {
    AutoScalingGroupName: "blue",
    Preferences: { ...LAUNCH_FIRST, InstanceWarmup: 300 },
  });
  await pass(world, 30 * MINUTE);
  expect(brakesOf(world)).toMatchObject([{ stage: "stopped" }]);

  expect(await run(world, refresh(["blue"], { cancel: "true" }))).toMatchObject({ result: "done" });
  expect(await run(world, refresh(["blue"], { version: "1" }))).toMatchObject({ result: "done" });

  expect([await outcomeOf(world), brakesOf(world)]).toEqual([clean({ blue: expect.not.stringContaining("v2") }), []]);
});

test("a rollout does not start under a pause, or outside its ASG's window, unless that is allowed", async () => {
  const world = await rolloutFixture();
  const hourIn = (hours: number) => new Date(world.clock.now() + hours * HOUR).toISOString().slice(11, 16);
  const tag = {
    ResourceId: "blue",
    ResourceType: "auto-scaling-group",
    Key: "lastcall/window",
    Value: `${hourIn(5)}-${hourIn(6)}`,
  };
  world.cloud.apply("autoscaling", "CreateOrUpdateTags", { Tags: [{ ...tag, PropagateAtLaunch: false }] });
  const allowed = rotate({ group: "blue", allow: "outside-window" });

  expect(await run(world, rotate({ group: "blue" }))).toMatchObject({ result: "blocked" });
  pause(world, { forMs: 10 * MINUTE });
  expect(await run(world, allowed)).toMatchObject({ result: "blocked" });
  await pass(world, 10 * MINUTE);
  expect(await run(world, allowed)).toMatchObject({ result: "done" });
});
