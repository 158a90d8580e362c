/** Rollouts that go wrong, or are taken back, must cost no healthy node and claim no false success. */
import { expect, test } from "vitest";
import { explain } from "../../../src/commands/cli/advice.ts";
import { ApiError } from "../../../src/core/model/errors.ts";
import { READY } from "../fixture.ts";
import { HOUR, MINUTE } from "../world/clock.ts";
import { clean, group, outcomeOf, refreshesOf, rolloutFixture, spoilVersion2 } from "./fixture.ts";
import { aborting, cutover, Operator, pass, refresh, rotate, run } from "./operator.ts";

test("with the brake off, a cutover halts with blue alive when the moved pods are scheduled but cannot start", async () => {
  const world = await rolloutFixture([group("blue"), group("green", { desired: 0 })], {
    apps: [{ name: "solo" }],
    policy: { onBadImage: "alert" },
  });
  world.workloads.apply({ name: "solo", startMs: 10 * HOUR });

  expect(await run(world, cutover())).toMatchObject({
    result: "halted",
    reason: expect.stringContaining("not started"),
  });
  expect(await outcomeOf(world)).toMatchObject({ blue: "0/3/3 old old old" });
});

test("a cutover keeps blue when green fails during the soak", async () => {
  const world = await rolloutFixture([group("blue"), group("green", { desired: 0 })], { apps: [] });
  const operator = new Operator(world, cutover({ soak: "20m", size: "2" }));
  await pass(world, 15 * MINUTE);
  world.kubelets.kill(world.cloud.instancesOf("green")[0].id);

  expect(await operator.ended()).toMatchObject({ result: "halted", reason: expect.stringContaining("not Ready") });
  expect(await outcomeOf(world)).toMatchObject({ blue: "0/3/3 old old old" });
});

test("a cutover's abort removes the instances that it added, though green protects new ones", async () => {
  const world = await rolloutFixture([group("blue"), group("green", { desired: 0, protect: true })]);
  const operator = new Operator(world, cutover({ soak: "1h" }));
  await pass(world, 20 * MINUTE);
  operator.isDead = true;

  await run(world, aborting(cutover()));

  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old old", green: "0/10/0" }));
});

test("a rotation's abort ends the spare that is still in its launch hook, and no healthy node", async () => {
  const world = await rolloutFixture([group("blue", { launchTemplate: { version: "$Latest" } })]);
  const hook = { LifecycleHookName: READY.name, LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING" };
  world.cloud.apply("autoscaling", "PutLifecycleHook", { AutoScalingGroupName: "blue", ...hook });
  spoilVersion2(world);
  const operator = new Operator(world, rotate({ group: "blue" }));
  await pass(world, 2 * MINUTE);
  operator.isDead = true;

  await run(world, aborting(rotate({ group: "blue" })));

  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old old" }));
});

function protectFirst({ cloud }, AutoScalingGroupName: string) {
  const InstanceIds = [cloud.instancesOf(AutoScalingGroupName)[0].id];
  cloud.apply("autoscaling", "SetInstanceProtection", {
    AutoScalingGroupName,
    InstanceIds,
    ProtectedFromScaleIn: true,
  });
}

test("an instance left outdated in one group does not stop the refresh of another", async () => {
  const world = await rolloutFixture([group("red", { desired: 2 }), group("blue", { desired: 5 })]);
  protectFirst(world, "red");

  const ending = await run(world, refresh(["red", "blue"], { version: "2", protected: "ignore" }));

  expect(ending).toMatchObject({ result: "halted", reason: expect.stringContaining("of red is still outdated") });
  expect(refreshesOf(world)).toEqual(["Successful"]);
});

test("--replace-all does not succeed with one of the instances left", async () => {
  const world = await rolloutFixture();
  protectFirst(world, "blue");
  const ending = await run(world, refresh(["blue"], { replaceAll: "true", protected: "ignore" }));
  expect(ending).toMatchObject({ result: "halted", reason: expect.stringContaining(world.firstIds[0]) });
});

test("--abort rolls back the refresh that can be, beside a group that has none", async () => {
  const world = await rolloutFixture([group("blue"), group("red")]);
  await run(world, refresh(["blue"], { version: "2", noWait: "true" }));
  await pass(world, MINUTE);

  expect(await run(world, aborting(refresh(["red", "blue"])))).toMatchObject({ result: "done" });
  expect(refreshesOf(world)).toEqual(["RollbackSuccessful"]);
});

test("a canary that AWS launches and counts between two of the command's reads is not taken for a removed one", async () => {
  const world = await rolloutFixture();
  const launches = { AutoScalingGroupName: "blue", ScalingProcesses: ["Launch"] };
  const operator = new Operator(world, refresh(["blue"], { version: "2" }));
  const call = operator.call.bind(operator);
  let hasStalled = false;
  operator.call = async (service, action, input, serve) => {
    if (action === "StartInstanceRefresh") world.cloud.apply("autoscaling", "SuspendProcesses", launches);
    if (action === "DescribeInstanceRefreshes" && refreshesOf(world).length > 0 && !hasStalled) {
      hasStalled = true;
      world.cloud.apply("autoscaling", "ResumeProcesses", launches);
      await new Promise<void>((resolve) => world.cloud.on("poweredOff", () => resolve()));
    }
    return call(service, action, input, serve);
  };

  expect(await operator.ended()).toMatchObject({ result: "done" });
  expect(hasStalled).toBe(true);
});

test("--no-wait leaves no refresh suspended for a canary that nobody watches", async () => {
  const world = await rolloutFixture();
  const operator = new Operator(world, refresh(["blue"], { version: "2" }));
  await pass(world, HOUR, () => [...world.cloud.group("blue").suspended].length > 0);
  operator.isDead = true;

  await run(world, refresh(["blue"], { version: "2", noWait: "true" }));
  await pass(world, HOUR);

  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v2 v2 v2" }));
});

test("AWS's refusal of a group whose image is a parameter comes with a way that works", async () => {
  const world = await rolloutFixture([
    group("blue", { launchTemplate: { version: "1", imageId: "resolve:ssm:/eks/image" } }),
  ]);
  const { reason } = await run(world, refresh(["blue"], { version: "2" }));
  const action = "autoscaling:StartInstanceRefresh";
  const refusal = new ApiError({ service: "aws", action, kind: "rejected", code: "ValidationError" }, reason);
  expect(explain(refusal)).toContain("with --replace-all, and without --version");
  expect(await run(world, refresh(["blue"], { replaceAll: "true" }))).toMatchObject({ result: "done" });
});
