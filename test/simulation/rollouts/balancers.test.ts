import { expect, test } from "vitest";
import { SECOND } from "../world/clock.ts";
import { clean, group, outcomeOf, rolloutFixture } from "./fixture.ts";
import { rotate, run } from "./operator.ts";

const ZONES = ["us-east-1a", "us-east-1b"];

/** Group `blue`, attached to a target group whose load balancer has only these zones enabled. */
async function behind(enabledZones: string[], blue = {}) {
  const world = await rolloutFixture([], { apps: [] });
  world.cloud.createTargetGroup({ name: "ingress", zones: enabledZones, deregistrationDelaySeconds: 5 });
  world.cloud.createGroup(group("blue", { desired: 2, zones: ZONES, targetGroups: ["ingress"], ...blue }));
  world.firstIds.push(...world.instances().map(({ id }) => id));
  await outcomeOf(world);
  return world;
}

const UNUSED = { severity: "warning", code: "unused-target", text: expect.stringContaining("ingress") };

test.for([
  ["no load balancer uses the target group", []],
  ["its load balancer has a zone switched off", [ZONES[0]]],
] as const)("a rollout warns and does not wait when %s", async ([, zones]) => {
  const world = await behind([...zones]);

  const ending = await run(world, rotate({ group: "blue" }));

  expect(ending).toMatchObject({ result: "done", findings: [UNUSED] });
  expect(await outcomeOf(world)).toEqual(clean({ blue: expect.stringMatching(/\/2 v1 v1$/) }));
});

test("a replacement that lands in a zone which is switched off is warned of at the end", async () => {
  const world = await behind([ZONES[0]], { desired: 1 });
  expect(await run(world, rotate({ group: "blue", dryRun: "true" }))).toMatchObject({ findings: [] });

  expect(await run(world, rotate({ group: "blue" }))).toMatchObject({ result: "done", warnings: [UNUSED] });
});

test("a rollout behind 20 target groups makes at most 2 ELB reads a second", async () => {
  const targetGroups = Array.from({ length: 20 }, (_, index) => `tg-${index}`);
  const world = await rolloutFixture([group("blue", { targetGroups })]);
  let reads = 0;
  world.on("attempt", ({ action }) => /^Describe(Target|LoadBalancer)/.test(action) && reads++);
  const fromMs = world.clock.now();

  expect(await run(world, rotate({ group: "blue" }))).toMatchObject({ result: "done" });

  expect((reads * SECOND) / (world.clock.now() - fromMs)).toBeLessThanOrEqual(2);
});
