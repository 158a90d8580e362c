/** A terminate hook cannot be taken back, so a refresh opens no more of them than it was asked to. */
import { expect, test } from "vitest";
import type { Switches } from "../../lab/aws/cloud.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { clean, group, outcomeOf, type RolloutFixture, refreshesOf, rolloutFixture, spoilVersion2 } from "./fixture.ts";
import { aborting, Operator, pass, refresh, run } from "./operator.ts";

/** Every node but the canary's predecessor has a job that holds it, each for longer than the last. */
function withHeldJobs(switches: Partial<Switches>) {
  const firstPodAnnotations = { "karpenter.sh/do-not-disrupt": "true" };
  const apps = [1, 2, 3, 4, 5].map((index) => ({ name: `job${index}`, replicas: 1, on: [index], firstPodAnnotations }));
  return rolloutFixture([group("blue", { desired: 6 })], { apps, switches, policy: { holdTimeoutMs: 5 * MINUTE } });
}

function watchHooks({ cloud }: RolloutFixture) {
  const seen = { most: 0 };
  cloud.on("hookOpened", () => {
    const waiting = cloud.instancesOf("blue").filter(({ state }) => state === "Terminating:Wait");
    seen.most = Math.max(seen.most, waiting.length);
  });
  return seen;
}

const LAUNCH = { pendingMs: 20 * SECOND };

test.for<[string, Partial<Switches>, Record<string, string>]>([
  ["waits for hooks", { refreshWaitsForHooks: true }, { batch: "1" }],
  ["waits for hooks and rounds up", { refreshWaitsForHooks: true, refreshRoundsHigh: "up" }, { batch: "1" }],
  ["waits only at a checkpoint", {}, { batch: "1" }],
  ["waits only at a checkpoint, and nobody watches", {}, { batch: "1", noWait: "true" }],
  ["never waits", { checkpointWaitsForHooks: false }, { batch: "1" }],
  ["never waits, in pairs", { checkpointWaitsForHooks: false, refreshRoundsHigh: "up" }, { batch: "2" }],
  ["has only the canary's checkpoint", LAUNCH, { batch: "1", canaryWait: "10m" }],
])("--batch holds where AWS %s", async ([, switches, flags]) => {
  const world = await withHeldJobs(switches);
  const hooks = watchHooks(world);
  expect(await run(world, refresh(["blue"], { version: "2", ...flags }))).toMatchObject({ result: "done" });
  await pass(world, HOUR, () => refreshesOf(world)[0] === "Successful");
  expect(hooks.most).toBe(Number(flags.batch));
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/12/6 v2 v2 v2 v2 v2 v2" }));
});

test("the controller keeps to the batches when the command has been killed, and the refresh finishes", async () => {
  const world = await withHeldJobs({ checkpointWaitsForHooks: false });
  const hooks = watchHooks(world);
  const operator = new Operator(world, refresh(["blue"], { version: "2", batch: "1" }));
  await pass(world, HOUR, () => world.cloud.instance(world.firstIds[1]).actions.size > 0);

  operator.kill();
  await pass(world, HOUR, () => refreshesOf(world)[0] === "Successful");

  expect([hooks.most, operator.writes]).toEqual([1, ["StartInstanceRefresh"]]);
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/12/6 v2 v2 v2 v2 v2 v2" }));
});

test.for([
  ["running it again", refresh(["blue"], { version: "2" }), "Successful"],
  ["--no-wait", refresh(["blue"], { noWait: "true" }), "Successful"],
  ["--abort", aborting(refresh(["blue"])), "RollbackSuccessful"],
] as const)(
  "a refresh whose stored tag says that a command has suspended it is freed by %s",
  async ([, command, status]) => {
    const world = await rolloutFixture();
    const onBlue = (action: string, input: object) =>
      world.cloud.apply("autoscaling", action, { AutoScalingGroupName: "blue", ...input });
    const Value = '{"v":1,"kind":"refresh","id":"refresh","at":1,"stage":"replace","suspended":"InstanceRefresh"}';
    onBlue("CreateOrUpdateTags", {
      Tags: [
        {
          ResourceId: "blue",
          ResourceType: "auto-scaling-group",
          Key: "lastcall/rollout",
          Value,
          PropagateAtLaunch: false,
        },
      ],
    });
    onBlue("SuspendProcesses", { ScalingProcesses: ["InstanceRefresh"] });
    onBlue("StartInstanceRefresh", {
      DesiredConfiguration: { LaunchTemplate: { LaunchTemplateName: "blue", Version: "2" } },
    });
    await pass(world, 20 * MINUTE);
    expect(refreshesOf(world)).toEqual(["InProgress"]);

    expect(await run(world, command)).toMatchObject({ result: "done" });
    await pass(world, HOUR, () => refreshesOf(world)[0] === status);
    expect(refreshesOf(world)).toEqual([status]);
    expect(await outcomeOf(world)).toMatchObject({ leftovers: [] });
  },
);

test.for([20, 150])("there is a canary when 2 of %i instances are outdated", async (size) => {
  const world = await rolloutFixture([group("blue", { desired: 2, max: size })], { switches: LAUNCH });
  const LaunchTemplate = { LaunchTemplateName: "blue", Version: "2" };
  const grow = { AutoScalingGroupName: "blue", LaunchTemplate, DesiredCapacity: size };
  world.cloud.apply("autoscaling", "UpdateAutoScalingGroup", grow);
  await pass(world, 3 * MINUTE);
  spoilVersion2(world);

  expect(await run(world, refresh(["blue"]))).toMatchObject({ result: "halted" });

  expect(world.firstIds.map((id) => world.cloud.instance(id).state)).toContain("InService");
});

const three = () => rolloutFixture(["system", "general", "gpu"].map((name) => group(name, { desired: 2 })));

function refreshesSeen({ cloud }: RolloutFixture) {
  const seen = new Set<string>();
  const refreshing = () => cloud.groups().flatMap(({ name, refresh }) => (refresh ? name : []));
  cloud.on("launched", () => seen.add(refreshing().join(" ")));
  return seen;
}

test.for([
  [{}, ["gpu", "system", "general"]],
  [{ parallel: "true" }, ["system general gpu"]],
] as const)("with %j, the ASGs are refreshed as %j", async ([flags, expected]) => {
  const world = await three();
  const seen = refreshesSeen(world);
  const ending = await run(world, refresh(["gpu", "system", "general"], { version: "2", ...flags }));
  expect(ending).toMatchObject({ result: "done" });
  expect([...seen].filter((names) => "parallel" in flags === (names.split(" ").length === 3))).toEqual(expected);
});

test("a bad version in the first ASG never reaches the next, and the halt says so", async () => {
  const world = await three();
  spoilVersion2(world);
  const { result, advice } = await run(world, refresh(["system", "general", "gpu"], { version: "2" }));
  expect(result).toBe("halted");
  expect([refreshesOf(world, "general"), refreshesOf(world, "gpu")]).toEqual([[], []]);
  expect(advice).toContain("The refresh of general, gpu has not started.");
});
