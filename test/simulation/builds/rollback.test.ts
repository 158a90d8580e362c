/** `refresh --rollback` gets back to what the old nodes run, however the ASG names its build. */
import { expect, test } from "vitest";
import { DRAIN } from "../fixture.ts";
import { clean, group, leftoversIn, newVersion, outcomeOf, refreshesOf } from "../rollouts/fixture.ts";
import { Operator, pass, refresh, run } from "../rollouts/operator.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { brakesOf, historyOf } from "../world/controls.ts";
import { buildFixture, HALF_AT_ONCE, LAUNCH_FIRST } from "./fixture.ts";
import { ROLLBACK, useVersion, WAYS_BACK } from "./rollouts.ts";

const CRASHES = { as: "crash", afterMs: 20 * SECOND, apps: ["web"] } as const;
const ANSWERS = ["ends", "ignored", "refused"] as const;
const FIRST_AMI = "ami-00000000000000001";

/** Six nodes with room for one pod more each, and three hooks open under the brake. */
async function threeHooksOpen(switches = {}) {
  const setup = { apps: [{ name: "web", replicas: 18 }], nodeSize: { podsPerNode: 4 }, switches };
  const s = await buildFixture({ desired: 6, max: 6 }, setup);
  s.spoil(CRASHES);
  s.apply(HALF_AT_ONCE, "2");
  await s.untilSaid("BrakeApplied");
  expect(s.openHooks()).toBe(3);
  return s;
}

test("with three hooks open on a full group, it takes little longer than a boot, and the failed nodes go first", async () => {
  const s = await threeHooksOpen();

  const ending = await run(s.world, ROLLBACK);

  expect([ending.result, s.lowestReady.web]).toEqual(["done", 14]);
  expect(ending.elapsedSeconds).toBeLessThan(90);
  expect(await outcomeOf(s.world)).toEqual(clean({ blue: "0/6/6 old old old v1 v1 v1" }));
  const departures = historyOf(s.world).departures.toSorted((a, b) => a.at - b.at);
  expect(departures.map(({ cause }) => cause).join()).toBe("rollback,rollback,rollback,refresh,refresh,refresh");
});

test.for(ANSWERS)("a plain cancellation under the brake ends, when a second one is: %s", async (secondCancel) => {
  const s = await threeHooksOpen({ secondCancel });

  expect(await WAYS_BACK["revert in Terraform"](s.world)).toBeUndefined();
  await pass(s.world, HOUR);

  expect([refreshesOf(s.world), s.versions()]).toEqual([["Successful", "Cancelled"], Array(6).fill(3)]);
  expect([s.lowestReady.web, brakesOf(s.world), leftoversIn(s.world)]).toEqual([14, [], []]);
});

const mixed = (Overrides: object[], Version = "1") => ({
  MixedInstancesPolicy: {
    LaunchTemplate: { LaunchTemplateSpecification: { LaunchTemplateName: "blue", Version }, Overrides },
  },
});

test.for([
  [
    "a parameter that has moved",
    { launchTemplate: { version: "1", imageId: "resolve:ssm:/eks/ami" } },
    ({ cloud }) => cloud.apply("ssm", "PutParameter", { Name: "/eks/ami", Value: "ami-bad" }) && {},
  ],
  [
    "$Default",
    { launchTemplate: { version: "$Default" } },
    ({ cloud }) =>
      cloud.apply("ec2", "ModifyLaunchTemplate", { LaunchTemplateName: "blue", DefaultVersion: "2" }) && {},
  ],
  [
    "another launch template",
    {},
    ({ cloud }) => {
      cloud.apply("ec2", "CreateLaunchTemplate", {
        LaunchTemplateName: "next",
        LaunchTemplateData: { ImageId: "ami-bad" },
      });
      return { LaunchTemplate: { LaunchTemplateName: "next", Version: "1" } };
    },
  ],
  [
    "a launch configuration",
    { launchConfiguration: "first", launchTemplate: undefined },
    () => ({ LaunchConfigurationName: "next" }),
  ],
  [
    "an override's AMI",
    { overrides: [{ InstanceType: "m5.large", ImageId: "ami-good" }] },
    () => mixed([{ InstanceType: "m5.large", ImageId: "ami-bad" }]),
  ],
] as const)("it goes back from %s, and a second run has nothing to do", async ([, blue, change]) => {
  const s = await buildFixture(blue, { apps: [{ name: "web", replicas: 6 }] });
  const buildOf = ({ launchConfigurationName, imageId }) => launchConfigurationName ?? imageId;
  const images = () => s.world.instances().map(buildOf);
  const before = images();
  s.spoil(CRASHES, (instance) => buildOf(instance) !== before[0]);
  s.onBlue("UpdateAutoScalingGroup", change(s.world));
  s.apply(LAUNCH_FIRST);
  await s.untilSaid("BrakeApplied");

  expect(await run(s.world, ROLLBACK)).toMatchObject({ result: "done" });
  await pass(s.world, 15 * MINUTE);
  expect([images(), s.lowestReady.web, leftoversIn(s.world)]).toEqual([before, 5, []]);

  expect(await run(s.world, ROLLBACK)).toMatchObject({ result: "done", nodes: [] });
  s.world.cloud.setDesired("blue", 4);
  await pass(s.world, MINUTE);
  expect(images()).toEqual([...before, before[0]]);
});

test("--dry-run names the build and the instances, and changes nothing", async () => {
  const s = await threeHooksOpen();

  const plan = await run(s.world, refresh(["blue"], { rollback: "true", dryRun: "true" }));

  expect(JSON.stringify(plan)).toContain(`back to version 1 of blue with ${FIRST_AMI}`);
  expect([plan.nodes.length, refreshesOf(s.world), s.openHooks()]).toEqual([3, ["InProgress"], 3]);
});

test("--no-wait leaves nothing that needs the command", async () => {
  const s = await threeHooksOpen();

  await run(s.world, refresh(["blue"], { rollback: "true", noWait: "true" }));

  expect(await outcomeOf(s.world)).toEqual(clean({ blue: "0/6/6 old old old v1 v1 v1" }));
  expect(s.lowestReady.web).toBe(14);
});

test.for([
  ["that the rollback would end", { InstanceWarmup: 300 }, /node-4.*--allow local-data/],
  ["that the ASG sheds", LAUNCH_FIRST, /local data holds node-4/],
] as const)(
  "a failed node %s keeps the local data that it has taken, and is named",
  async ([, preferences, reason]) => {
    const s = await buildFixture({}, { apps: [{ name: "web", replicas: 6 }] });
    s.spoil(CRASHES);
    s.apply(preferences, "2");
    await pass(s.world, HOUR, () => s.said("Draining").length > 0);
    s.world.workloads.apply({ name: "db", kind: "StatefulSet", replicas: 1, disk: "local" });
    await s.untilSaid("BrakeApplied");

    const ending = await run(s.world, ROLLBACK);

    expect(ending).toMatchObject({ result: "halted", reason: expect.stringMatching(reason) });
    expect([s.world.disks.lost(), s.readyCount("db"), s.lowestReady.web]).toEqual([[], 1, 5]);
  },
);

const WEB = { name: "web", replicas: 6 };

/** The refresh has succeeded, and a person has found fault with it. */
async function afterSuccess(s: Awaited<ReturnType<typeof buildFixture>>, version?: string) {
  s.apply(LAUNCH_FIRST, version);
  await pass(s.world, HOUR, () => refreshesOf(s.world)[0] === "Successful");
  await pass(s.world, 3 * HOUR);
}

test("it undoes a refresh that ended hours ago, and finishes when it is run again long after it was killed", async () => {
  const s = await buildFixture({ desired: 4 }, { apps: [WEB] });
  await afterSuccess(s, "2");
  const first = new Operator(s.world, ROLLBACK);
  await pass(s.world, HOUR, () => s.versions().filter((version) => version === 1).length === 3);
  first.kill();
  await pass(s.world, HOUR);

  expect(await run(s.world, ROLLBACK)).toMatchObject({ result: "done", nodes: [expect.anything()] });
  expect(s.versions()).toEqual([1, 1, 1, 1]);
});

test.for([MINUTE, HOUR])("run again after %i ms, it does not undo its own pinning of an AMI", async (afterMs) => {
  const s = await buildFixture({ launchTemplate: { version: "1", imageId: "resolve:ssm:/eks/ami" } }, { apps: [WEB] });
  s.world.cloud.apply("ssm", "PutParameter", { Name: "/eks/ami", Value: "ami-bad" });
  await afterSuccess(s);
  await run(s.world, ROLLBACK);
  await pass(s.world, afterMs);

  expect(await run(s.world, ROLLBACK)).toMatchObject({ result: "done", nodes: [] });
  expect(s.world.instances().map(({ imageId }) => imageId)).toEqual(Array(3).fill(FIRST_AMI));
});

test("with no rollout on record it guesses nothing, though one node has an older build", async () => {
  const s = await buildFixture({ desired: 1 }, { apps: [WEB] });
  useVersion(s.world, "2");
  s.world.cloud.setDesired("blue", 6);
  await pass(s.world, HOUR);
  const refusal = { result: "error", reason: expect.stringMatching(/no earlier build is known.*--version/) };

  expect(await run(s.world, ROLLBACK)).toMatchObject(refusal);
  s.world.cloud.scaleIn(s.world.firstIds[0]);
  await pass(s.world, 5 * MINUTE);
  expect(await run(s.world, ROLLBACK)).toMatchObject(refusal);
});

test.for([2, 4])(
  "with %i of seven old nodes on an older build still, only the failed ones are replaced",
  async (desired) => {
    const s = await buildFixture({ desired }, { apps: [WEB] });
    useVersion(s.world, "2");
    s.world.cloud.setDesired("blue", 7);
    await pass(s.world, 5 * MINUTE);
    s.world.workloads.apply({ name: "web", replicas: 14 });
    await pass(s.world, 2 * HOUR);
    newVersion(s.world, "blue");
    s.spoil(CRASHES, ({ template }) => template.version === 3);
    s.apply(LAUNCH_FIRST, "3");
    await s.untilSaid("BrakeApplied");
    const failed = s.world.instances().filter(({ template }) => template.version === 3);

    const { nodes } = await run(s.world, refresh(["blue"], { rollback: "true", dryRun: "true" }));
    const { result } = await run(s.world, ROLLBACK);

    expect([result, nodes.map(({ instanceId }) => instanceId).sort()]).toEqual(["done", failed.map(({ id }) => id)]);
    expect([s.versions().includes(3), s.versions().length, s.readyCount("web")]).toEqual([false, 7, 14]);
  },
);

test("of several ASGs, one that the rollout never reached keeps its own last change", async () => {
  const s = await buildFixture({}, { apps: [WEB] }, [group("green")]);
  await run(s.world, refresh(["green"], { version: "2" }));
  await pass(s.world, 48 * HOUR);
  await afterSuccess(s, "2");

  const { result, summary } = await run(s.world, refresh(["blue", "green"], { rollback: "true" }));

  expect([result, summary]).toEqual(["done", expect.stringContaining("green was no part of that rollout")]);
  expect(await outcomeOf(s.world)).toEqual(clean({ blue: "0/20/3 v1 v1 v1", green: "0/10/3 v2 v2 v2" }));
});

test("it ends no node of an ASG that has lost its hook", async () => {
  const s = await buildFixture({}, { apps: [WEB] });
  await afterSuccess(s, "2");
  s.onBlue("DeleteLifecycleHook", { LifecycleHookName: DRAIN.name });

  expect(await run(s.world, ROLLBACK)).toMatchObject({ result: "blocked", findings: [{ code: "missing-hook" }] });
  expect(s.versions()).toEqual([2, 2, 2]);
});

test("it does not put the old AMI on instance types that came with the new one", async () => {
  const s = await buildFixture({ overrides: [{ InstanceType: "m5.large" }] }, { apps: [WEB] });
  s.spoil(CRASHES);
  s.onBlue("UpdateAutoScalingGroup", mixed([{ InstanceType: "m7g.large" }], "2"));
  s.apply(LAUNCH_FIRST);
  await s.untilSaid("BrakeApplied");

  expect((await run(s.world, ROLLBACK)).reason).toMatch(/were m5.large.*put its instance types back/);
  s.onBlue("UpdateAutoScalingGroup", mixed([{ InstanceType: "m5.large" }], "2"));
  expect(await run(s.world, ROLLBACK)).toMatchObject({ result: "done" });
  expect(new Set(s.world.instances().map(({ type, template }) => `${type} ${template.version}`))).toEqual(
    new Set(["m5.large 1"]),
  );
});
