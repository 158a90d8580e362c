/** No mark outlives lastcall, and what a stopped rollout leaves is found. */
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { checkLeftovers } from "../../../src/commands/doctor/leftovers.ts";
import { surveyGroups } from "../../../src/commands/session/groups.ts";
import type { Session } from "../../../src/commands/session/session.ts";
import { diagnose } from "../../../src/core/diagnosis/diagnose.ts";
import { ApiError } from "../../../src/core/model/errors.ts";
import { OUR_TAGS } from "../scenario.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { pause, release } from "../world/controls.ts";
import {
  group,
  leftoversIn,
  type RolloutFixture,
  refreshesOf,
  rolloutFixture,
  spoilVersion2,
  uninstall,
} from "./fixture.ts";
import { aborting, type Command, cutover, enroll, Operator, pass, refresh, rotate, run } from "./operator.ts";

const ROTATE = rotate({ group: "blue", raiseMax: "true" });
const CUTOVER = cutover({ soak: "1h", size: "2" });
const REFRESH = refresh(["blue"], { version: "2", canaryWait: "1h" });
const REMOVE = enroll(["blue", "green"], { remove: "true" });

async function blueAndGreen(blue = {}, setup = {}) {
  const world = await rolloutFixture([group("blue", { max: 3, targetGroups: ["ingress"], ...blue })], setup);
  world.cloud.createGroup(group("green", { desired: 0, targetGroups: ["ingress"] }));
  const settings = { AutoScalingGroupName: "blue", HealthCheckType: "ELB", HealthCheckGracePeriod: 120 };
  world.cloud.apply("autoscaling", "UpdateAutoScalingGroup", settings);
  // The checker goes by an ASG's hooks, and marks are taken off after those have been deleted.
  world.simulation.facts.isOurGroup = () => true;
  return world;
}

async function killedAfter(world: RolloutFixture, command: Command, durationMs: number) {
  const operator = new Operator(world, command);
  await pass(world, durationMs, () => operator.isDead);
  operator.kill();
}

function reading<Result>(world: RolloutFixture, read: (session: Session, groups) => Promise<Result>): Promise<Result> {
  const start = async (_, session: Session, terminal) => {
    const listings = await session.fleet.groupsTagged(session.ownership.tag);
    terminal.result(await read(session, await surveyGroups(listings, world.api.nodes.all(), session)));
  };
  return run(world, { start, table: {}, typed: {} });
}

const doctor = (world: RolloutFixture) =>
  reading(world, async (session, groups) => (await checkLeftovers(groups, world.api.nodes.all(), session)).findings);

const why = (world: RolloutFixture) =>
  reading(world, async (_, groups) => {
    const nothing = { looseNodes: [], pendingPods: [], budgets: [], attachments: [], pods: new Map() };
    const input = { ...nothing, groups, nodes: world.api.nodes.all(), nowMs: world.clock.now(), activities: new Map() };
    const entries = diagnose({ ...input, controller: { running: true }, policy: world.policy } as never);
    return entries.filter(({ cause }) => cause.startsWith("rollout"));
  });

const ourTagsIn = ({ cloud }: RolloutFixture) =>
  cloud.groups().flatMap(({ tags }) => [...tags.keys()].filter((key) => key.startsWith("lastcall/")));

test("enroll --remove between a refresh's batches leaves no node tainted, though the controller goes at once", async () => {
  const world = await blueAndGreen();
  await killedAfter(world, REFRESH, 10 * MINUTE);
  expect(leftoversIn(world).join()).toContain("lastcall-outdated");

  expect(await run(world, REMOVE)).toMatchObject({ result: "done", findings: [{ code: "refreshing" }] });
  await uninstall(world);

  expect(leftoversIn(world)).toEqual([]);
});

test.for(["running", "uninstalled"])(
  "enroll --remove during a soak puts blue back in service at no cost, with the controller %s",
  async (controller) => {
    const world = await blueAndGreen({ max: 5 });
    await killedAfter(world, CUTOVER, 15 * MINUTE);
    if (controller === "uninstalled") await uninstall(world);

    expect(await run(world, REMOVE)).toMatchObject({ result: "done" });

    expect([leftoversIn(world), world.cloud.group("blue").max]).toEqual([[], 5]);
    await pass(world, 5 * MINUTE);
    expect(world.cloud.healthyTargets("ingress")).toEqual(expect.arrayContaining(world.firstIds));
    expect([leftoversIn(world), world.cutOff]).toEqual([[], []]);
  },
);

test.for(["running", "uninstalled"])(
  "enroll --remove takes a paused node's shield off, with the controller %s",
  async (controller) => {
    const world = await blueAndGreen();
    pause(world, { instanceId: world.firstIds[0] });
    await pass(world, MINUTE);
    expect([leftoversIn(world).includes("lastcall/shield"), await doctor(world)]).toEqual([true, []]);
    if (controller === "uninstalled") await uninstall(world);

    expect(await run(world, REMOVE)).toMatchObject({ result: "done" });

    expect(leftoversIn(world)).toEqual([]);
  },
);

test("enroll --remove cancels a refresh that the brake has suspended, and leaves none of the brake's marks", async () => {
  const world = await blueAndGreen({ max: 6 });
  world.kubelets.podFault = { as: "crash", apps: ["web"] };
  const Preferences = { MinHealthyPercentage: 100, MaxHealthyPercentage: 110, InstanceWarmup: 600 };
  world.cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: "blue", Preferences });
  await pass(world, 20 * MINUTE);
  expect([...world.cloud.group("blue").suspended]).toEqual(["InstanceRefresh"]);
  // Hooks that hold nodes cannot be deleted.
  for (const id of world.firstIds) release(world, id);
  await pass(world, 5 * MINUTE);

  expect(await run(world, REMOVE)).toMatchObject({ result: "done" });

  expect([leftoversIn(world), refreshesOf(world)]).toEqual([[], ["Cancelled"]]);
});

test("enroll --remove cancels a refresh that is held at its canary, which would otherwise go on with no drains", async () => {
  const world = await blueAndGreen();
  spoilVersion2(world);
  await killedAfter(world, refresh(["blue"], { version: "2", instanceWarmup: "2m" }), 5 * MINUTE);
  expect([...world.cloud.group("blue").suspended]).toEqual(["InstanceRefresh"]);

  expect(await run(world, REMOVE)).toMatchObject({ result: "done" });
  await pass(world, 10 * MINUTE);

  expect([leftoversIn(world), refreshesOf(world)]).toEqual([[], ["Cancelled"]]);
});

async function autoRefreshed() {
  const tags = { ...OUR_TAGS, "lastcall/auto-refresh": "true" };
  const world = await blueAndGreen({ tags, launchTemplate: { version: "$Latest" } });
  await pass(world, HOUR);
  expect(ourTagsIn(world)).toContain("lastcall/auto-refresh-tried");
  return world;
}

function intercept(operator: Operator, action: string, answer: () => Promise<unknown>) {
  const call = operator.call.bind(operator);
  operator.call = (service, name, input, serve) => (name === action ? answer() : call(service, name, input, serve));
  return operator.ended();
}

test("enroll --remove deletes the controller's tag, and leaves the user's", async () => {
  const world = await autoRefreshed();
  expect(await run(world, REMOVE)).toMatchObject({ result: "done" });
  expect(ourTagsIn(world)).toEqual(["lastcall/auto-refresh"]);
});

test("under an IAM policy that does not allow that, it fails and names the permission", async () => {
  const world = await autoRefreshed();
  const failure = { service: "aws", action: "autoscaling:DeleteTags", kind: "denied", code: "AccessDenied" } as const;

  const ending = await intercept(new Operator(world, REMOVE), "DeleteTags", () =>
    Promise.reject(new ApiError(failure, "no")),
  );

  expect(ending).toMatchObject({ result: "error", reason: expect.stringContaining("autoscaling:DeleteTags") });
});

test.for([
  ["enroll", "PutLifecycleHook", enroll(["blue"], { launchHook: "true" }), "add hook lastcall-ready"],
  ["enroll --remove", "DeleteLifecycleHook", REMOVE, "delete hook lastcall-drain"],
] as const)("%s is not done if AWS does not show its change", async ([, action, command, change]) => {
  const ending = await intercept(new Operator(await blueAndGreen(), command), action, async () => ({}));
  expect(ending).toMatchObject({ result: "halted", reason: expect.stringContaining(change) });
});

test("a halted rotation needs a person, until it is run again", async () => {
  const world = await blueAndGreen();
  const restore = world.cloud.failLaunches("blue");
  await run(world, { ...ROTATE, typed: { ...ROTATE.typed, joinTimeout: "1m" } });

  expect(await why(world)).toMatchObject([{ cause: "rollout-halted", routine: false }]);
  expect(await doctor(world)).toMatchObject([{ code: "rollout-halted", fix: expect.stringContaining("--abort") }]);

  restore();
  new Operator(world, ROTATE);
  await pass(world, MINUTE);
  expect([await why(world), await doctor(world)]).toMatchObject([[{ cause: "rollout", routine: true }], []]);
});

test("so does one whose command was killed, once it has stood still, but not a cutover that soaks", async () => {
  const [rotating, soaking] = [await blueAndGreen(), await blueAndGreen()];
  await killedAfter(rotating, ROTATE, 30 * SECOND);
  new Operator(soaking, CUTOVER);
  for (const world of [rotating, soaking]) await pass(world, 40 * MINUTE);

  expect(await why(rotating)).toMatchObject([{ cause: "rollout-halted", routine: false }]);
  expect(await why(soaking)).toMatchObject([{ routine: true }, { routine: true }]);
});

test("doctor finds the marks on an ASG that lost its hook and its tag by hand, and its fix removes them", async () => {
  const world = await blueAndGreen();
  await killedAfter(world, CUTOVER, 15 * MINUTE);
  await uninstall(world);
  const blue = world.cloud.group("blue");
  blue.hooks.clear();
  blue.tags.delete(Object.keys(OUR_TAGS)[0]);

  const findings = await doctor(world);

  expect(findings).toMatchObject([{ code: "leftover-marks", fix: "lastcall enroll --remove blue" }]);
  expect(findings[0].text).toMatch(/node-1.*HealthCheck.*ReplaceUnhealthy/);
  await run(world, REMOVE);
  expect([leftoversIn(world), await doctor(world)]).toEqual([[], []]);
});

const COMMANDS = {
  rotate: ROTATE,
  cutover: CUTOVER,
  refresh: REFRESH,
  "refresh --no-wait": refresh(["blue"], { version: "2", noWait: "true", canaryWait: "1h" }),
  "rotate --abort": aborting(ROTATE),
  "cutover --abort": aborting(CUTOVER),
  "refresh --cancel": refresh(["blue"], { cancel: "true" }),
  "refresh --abort": aborting(refresh(["blue"])),
  "enroll --remove": REMOVE,
};
const NAMES = Object.keys(COMMANDS);
const forMs = fc.constantFrom(0.1, 0.3, 1, 20, 75, 90, 130, 600).map((seconds) => seconds * SECOND);
const sequences = fc.record({
  first: fc.record({ name: fc.constantFrom(...NAMES.slice(0, 4)), forMs }),
  later: fc.array(fc.record({ name: fc.constantFrom(...NAMES, "uninstall"), forMs }), { maxLength: 4 }),
});

test("whatever was started, killed, aborted or uninstalled, doctor sees what is left and enroll --remove leaves nothing", async () => {
  const property = fc.asyncProperty(sequences, async ({ first, later }) => {
    const world = await blueAndGreen();
    for (const { name, forMs } of [first, ...later]) {
      const operator = name === "uninstall" ? await uninstall(world) : new Operator(world, COMMANDS[name]);
      await world.simulation.pass(forMs, () => !operator || operator.isDead, 50 * (forMs > SECOND ? 20 : 1));
      operator?.kill();
    }
    const isUnenrolled = world.cloud.groups().every(({ hooks }) => hooks.size === 0);
    if (isUnenrolled && leftoversIn(world).length > 0) {
      // A running controller may remove the last of them between the two looks.
      expect([...(await doctor(world)), ...(leftoversIn(world).length > 0 ? [] : ["gone"])]).not.toEqual([]);
    }

    // The uninstall guide says to wait until no node is leaving.
    let ending = await run(world, REMOVE);
    while (ending.result === "blocked") {
      await pass(world, MINUTE);
      ending = await run(world, REMOVE);
    }
    await uninstall(world);

    expect(ending).toMatchObject({ result: "done" });
    expect([leftoversIn(world), ourTagsIn(world), await doctor(world)]).toEqual([[], [], []]);
  });
  await fc.assert(property, { numRuns: 40, seed: 1 });
});
