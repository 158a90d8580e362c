import { expect, test } from "vitest";
import { DRAIN } from "../fixture.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { app, FOREVER_MS, group, policyFixture } from "./fixture.ts";

const isElb = (action: string) => /Target|LoadBalancer|InstanceHealth/.test(action);

/** 400 target groups. The first 20 hold every node, and the rest hold another cluster's. */
async function crowdedAccount(nodes: number, setup: Parameters<typeof policyFixture>[0] = {}) {
  const groups = [group("blue", { desired: nodes, max: nodes + 5, hooks: [{ ...DRAIN, timeoutSeconds: 1800 }] })];
  const s = await policyFixture({ groups, apps: [], ...setup });
  const { cloud, world } = s;
  const register = ({ arn }, ids: string[]) =>
    cloud.apply("elbv2", "RegisterTargets", { TargetGroupArn: arn, Targets: ids.map((Id) => ({ Id })) });
  const all = Array.from({ length: 400 }, (_, index) => cloud.createTargetGroup({ name: `tg-${index}` }));
  for (const model of all.slice(0, 20)) register(model, s.ids);
  // Every instance that the simulator makes would join this cluster.
  const stranger = new Map([[80, { id: "i-stranger", port: 80, state: "healthy" as const, onDrained: [] }]]);
  for (const model of all.slice(20)) model.targets.set("i-stranger", stranger);

  const holding = (id: string) => all.filter(({ targets }) => targets.has(id)).map(({ name }) => name);
  /** The target groups in which an instance still had connections as it was released. */
  const cutOffIn: string[] = [];
  cloud.on("hookClosed", ({ instanceId }) => cutOffIn.push(...holding(instanceId)));
  const reads: number[] = [];
  world.on("attempt", ({ action, atMs }) => isElb(action) && action.startsWith("Describe") && reads.push(atMs));
  let throttled = 0;
  const throttles = cloud.faults.throttles.bind(cloud.faults);
  cloud.faults.throttles = (call) => throttles(call) && ++throttled > 0;
  const readsPerSecondSince = (fromMs: number) =>
    (reads.filter((atMs) => atMs >= fromMs).length * SECOND) / (world.clock.now() - fromMs);
  async function leave(ids: string[]) {
    for (const id of ids) cloud.scaleIn(id);
    await s.until(() => ids.every((id) => s.endings(id).length > 0), HOUR);
  }
  return { ...s, all, register, cutOffIn, reads, leave, readsPerSecondSince, throttled: () => throttled };
}

test("100 nodes leave 20 of 400 target groups in batches, on at most 2 reads a second and with no throttling", async () => {
  const s = await crowdedAccount(102);
  const fromMs = s.world.clock.now();

  await s.leave(s.ids.slice(0, 100));

  expect(s.cutOffIn).toEqual([]);
  expect(s.readsPerSecondSince(fromMs)).toBeLessThanOrEqual(2);
  expect(s.calls("DeregisterTargets").length).toBeLessThanOrEqual(60);
  expect(s.throttled()).toBe(0);
});

test("a long wait for another healthy target costs at most 2 reads a second", async () => {
  const s = await crowdedAccount(1);
  for (const model of s.all) model.healthyAfterMs = FOREVER_MS;
  s.register(s.all[0], [s.cloud.createInstance().id]);
  await s.pass(3 * MINUTE);
  const fromMs = s.world.clock.now();

  s.cloud.scaleIn(s.ids[0]);
  await s.pass(8 * MINUTE);

  expect(s.logged("Draining")).toEqual([]);
  expect(s.readsPerSecondSince(fromMs)).toBeLessThanOrEqual(2);
});

test("a Spot warning does not have to wait for 400 target groups to be read", async () => {
  const s = await crowdedAccount(3);
  await s.pass(HOUR);

  s.cloud.interruptSpot(s.ids[0]);
  await s.pass(15 * SECOND);

  expect(s.logged("Deregistered")).toHaveLength(1);
  expect(s.reads.length).toBeLessThan(3600 / 2);
});

test("a drain that a new leader takes over outlasts its first scan, and is deregistered", async () => {
  const s = await crowdedAccount(3, { apps: [app("web", [0, 1])] });
  s.world.on("call", ({ action, replica }) => {
    if (action === "DescribeTargetGroupAttributes" && replica === s.world.replicas[0]) replica.kill();
  });

  await s.leave([s.ids[0]]);

  expect([s.world.replicas.length, s.cutOffIn]).toEqual([2, []]);
});

test("a scan that some calls fail goes on from where it was", async () => {
  const s = await crowdedAccount(3);
  s.cloud.scaleIn(s.ids[0]);
  await s.until(() => s.reads.length > 200);
  s.world.faults.disturb("aws", "throttle", 20 * SECOND, { share: 0.3 });

  await s.until(() => s.endings(s.ids[0]).length > 0, HOUR);

  expect(s.cutOffIn).toEqual([]);
});

test.for([
  ["one that is new, at once", 0, true],
  ["one that held only strangers, within 20 minutes", 20 * MINUTE, false],
] as const)("a target group that comes to hold the nodes is found: %s", async ([, waitMs, isNew]) => {
  const s = await crowdedAccount(3);
  await s.pass(30 * MINUTE);
  if (isNew) s.all.push(s.cloud.createTargetGroup({ name: "new" }));
  s.register(s.all.at(-1), s.ids);
  await s.pass(waitMs);

  await s.leave([s.ids[0]]);

  expect(s.cutOffIn).toEqual([]);
});

test("a node that leaves just after it has joined is not missed by a reading from before then", async () => {
  const s = await crowdedAccount(3, { boot: { registerMs: 0, readyMs: SECOND } });
  await s.pass(3 * MINUTE);
  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Deregistered");
  s.cloud.setDesired("blue", 3);
  const id = await s.untilLaunched();
  await s.until(() => s.world.api.nodeOf(id)?.ready);
  for (const model of s.all.slice(0, 20)) s.register(model, [id]);

  await s.leave([id]);

  expect(s.cutOffIn).toEqual([]);
});

test.for([true, false])(
  "an instance that has gone does not keep the rest of its batch registered (AWS ignores it: %s)",
  async (deregisterIgnoresGoneTargets) => {
    const s = await crowdedAccount(8, { switches: { deregisterIgnoresGoneTargets } });
    const [gone, ...others] = s.ids.slice(0, 6);
    s.world.on("attempt", ({ action }) => {
      if (action === "DeregisterTargets" && s.cloud.instance(gone).ec2State === "running")
        s.cloud.terminateInstance(gone);
    });
    s.cloud.scaleIn(gone);

    await s.leave(others);

    expect(s.logged("Deregistered").map(({ instanceId }) => instanceId)).toEqual(expect.arrayContaining(others));
    expect(others.filter((id) => s.all.some(({ targets }) => targets.has(id)))).toEqual([]);
  },
);
