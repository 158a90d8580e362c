/** Rollouts on ASGs with ELB health checks, where an instance that has left its target group counts as unhealthy. */
import { expect, test } from "vitest";
import { HOUR, MINUTE } from "../world/clock.ts";
import { clean, group, outcomeOf, rolloutFixture } from "./fixture.ts";
import { aborting, cutover, Operator, pass, rotate, run } from "./operator.ts";

const CUTOVER = cutover({ soak: "1h", size: "2" });
const RESTORED = clean({ blue: "0/10/3 old old old", green: "0/10/0" });

async function checkedByElb() {
  const world = await rolloutFixture([group("blue", { targetGroups: ["ingress"] })]);
  world.cloud.createGroup(group("green", { desired: 0, targetGroups: ["ingress"] }));
  const onBlue = (action: string, input: object) =>
    world.cloud.apply("autoscaling", action, { AutoScalingGroupName: "blue", ...input });
  onBlue("UpdateAutoScalingGroup", { HealthCheckType: "ELB", HealthCheckGracePeriod: 120 });
  return Object.assign(world, { onBlue });
}

async function soaking(prepare: (world: Awaited<ReturnType<typeof checkedByElb>>) => unknown = () => {}) {
  const world = await checkedByElb();
  prepare(world);
  const operator = new Operator(world, CUTOVER);
  await pass(world, 15 * MINUTE);
  operator.kill();
  return world;
}

test("cutover --abort costs blue no instance, and shrinks green only once blue's targets are healthy", async () => {
  const world = await soaking();
  const abort = new Operator(world, aborting(CUTOVER));
  await pass(world, HOUR, () => world.cloud.group("green").desired === 0);

  expect(world.cloud.healthyTargets("ingress")).toEqual(expect.arrayContaining(world.firstIds));
  expect(await abort.ended()).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(RESTORED);
});

test("a HealthCheck process that someone else suspended stays suspended", async () => {
  const world = await soaking(({ onBlue }) => onBlue("SuspendProcesses", { ScalingProcesses: ["HealthCheck"] }));
  await run(world, aborting(CUTOVER));
  expect(await outcomeOf(world)).toEqual({ ...RESTORED, leftovers: ["HealthCheck"] });
});

test("cutover --abort halts while sound blue instances are marked Unhealthy, and says how to clear that", async () => {
  const world = await soaking();
  const [InstanceId] = world.firstIds;
  world.onBlue("SetInstanceHealth", { InstanceId, HealthStatus: "Unhealthy" });

  const { result, reason } = await run(world, aborting(CUTOVER));

  expect([result, world.cloud.group("green").desired]).toEqual(["halted", 2]);
  expect(reason).toContain(`set-instance-health --health-status Healthy --instance-id ${InstanceId}`);
  world.onBlue("SetInstanceHealth", { InstanceId, HealthStatus: "Healthy" });
  expect(await run(world, aborting(CUTOVER))).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(RESTORED);
});

test("a blue instance that died during the soak is replaced before green shrinks", async () => {
  const world = await soaking();
  world.cloud.stopInstance(world.firstIds[0]);
  await pass(world, 2 * MINUTE);
  const abort = new Operator(world, aborting(CUTOVER));
  await pass(world, HOUR, () => world.cloud.group("green").desired === 0);

  const blues = world.cloud.instancesOf("blue").filter(({ state }) => state === "InService");
  expect(blues.map(({ id }) => world.api.nodeOf(id)?.ready)).toEqual([true, true, true]);
  expect(await abort.ended()).toMatchObject({ result: "done" });
});

test("a rotation ends at its original size, though AWS may replace a node that is draining", async () => {
  const world = await checkedByElb();
  expect(await run(world, rotate({ group: "blue" }))).toMatchObject({ result: "done" });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v1 v1 v1", green: "0/10/0" }));
});
